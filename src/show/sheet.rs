//! Tables and remarks, in each format that people read.

use super::{escape, table};
use crate::error::printable;

/// The format of a summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum SummaryFormat {
    /// Aligned columns
    #[default]
    Text,
    /// Tables with bars
    Markdown,
    /// The coefficients alone, with all their digits
    Csv,
    /// A tabular for each table, which needs no package
    Latex,
}

/// A table under a row of headings.
pub struct Sheet {
    /// So many of the first columns hold names, and the others numbers.
    pub names: usize,
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    /// From columns, each with its heading.
    pub fn of_columns(names: usize, columns: Vec<(&str, Vec<String>)>) -> Self {
        let mut rows = vec![Vec::new(); 1 + columns[0].1.len()];
        for (heading, cells) in columns {
            for (row, cell) in rows.iter_mut().zip([heading.to_owned()].into_iter().chain(cells)) {
                row.push(cell);
            }
        }
        Self { names, rows }
    }

    pub fn write(&self, format: SummaryFormat) -> String {
        let lines = |escape: fn(&str) -> String, [start, between, end]: [&str; 3]| {
            let line = |row: &Vec<String>| {
                format!("{start}{}{end}\n", Vec::from_iter(row.iter().map(|cell| escape(cell))).join(between))
            };
            Vec::from_iter(self.rows.iter().map(line))
        };
        let numbers = self.rows[0].len() - self.names;
        match format {
            SummaryFormat::Text => table(self.names, self.rows.iter().cloned()),
            SummaryFormat::Csv => lines(escape::csv, ["", ",", ""]).concat(),
            SummaryFormat::Markdown => {
                let mut lines = lines(escape::markdown, ["| ", " | ", " |"]);
                lines.insert(1, format!("|{}{}\n", "---|".repeat(self.names), "--:|".repeat(numbers)));
                lines.concat()
            }
            SummaryFormat::Latex => {
                let mut lines = lines(escape::latex, ["", " & ", " \\\\"]);
                lines.insert(1, "\\hline\n".into());
                let alignment = "l".repeat(self.names) + &"r".repeat(numbers);
                format!("\\begin{{tabular}}{{{alignment}}}\n\\hline\n{}\\hline\n\\end{{tabular}}\n", lines.concat())
            }
        }
    }
}

pub fn remark(text: &str, format: SummaryFormat) -> String {
    match format {
        SummaryFormat::Markdown => escape::markdown(text) + "\n",
        SummaryFormat::Latex => escape::latex(text) + "\n",
        SummaryFormat::Text | SummaryFormat::Csv => printable(text) + "\n",
    }
}

/// How a column of numbers is written: all with the same decimals, or all with an exponent.
#[derive(Clone, Copy)]
pub struct Notation(Option<usize>);

impl Notation {
    /// Decimals that show three digits of the least of these sizes, if that takes no more than nine.
    pub fn for_sizes(sizes: impl Iterator<Item = f64>) -> Self {
        let (least, greatest) = sizes
            .map(f64::abs)
            .filter(|size| size.is_normal())
            .fold((1.0, 1.0), |(a, b), size| (size.min(a), size.max(b)));
        let decimals = (2.0 - f64::floor(f64::log10(least))).max(4.0) as usize;
        Self((decimals <= 9 && greatest < 1e7).then_some(decimals))
    }

    /// The same decimals, if they also suit these values.
    pub fn unless_outside(self, mut values: impl Iterator<Item = f64>) -> Self {
        Self(self.0.filter(|&decimals| values.all(|value| (10f64.powi(1 - decimals as i32)..1e7).contains(&value))))
    }

    /// Nothing for `None`.
    pub fn write(self, value: Option<f64>) -> String {
        match (value, self.0) {
            (None, _) => String::new(),
            (Some(value), Some(decimals)) => format!("{value:.decimals$}"),
            (Some(value), None) => format!("{value:.4e}"),
        }
    }
}

pub fn p_value(p: Option<f64>) -> String {
    p.map_or(String::new(), |p| if p < 1e-4 { "<0.0001".into() } else { format!("{p:.4}") })
}

pub fn two_decimals(value: Option<f64>) -> String {
    value.map_or(String::new(), |value| format!("{value:.2}"))
}
