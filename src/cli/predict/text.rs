//! Predictions as CSV or JSON.

use super::Cells;
use crate::error::printable;
use crate::show::escape::{csv_field, is_formula};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How to write users' text so that it stays text.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub json: bool,
    pub for_terminal: bool,
    pub verbatim: bool,
}

pub struct TextRows {
    dialect: Dialect,
    /// What stands before the first row, before each cell, and after the last row.
    pub opening: String,
    leads: Vec<String>,
    pub closing: &'static str,
    classes: Vec<String>,
    /// Whether any formula had to be made harmless.
    pub guarded: AtomicBool,
}

impl TextRows {
    pub fn new(dialect: Dialect, names: &[String], classes: &[String]) -> Self {
        let mut rows = Self {
            dialect,
            opening: "[".into(),
            leads: Vec::new(),
            closing: "\n]\n",
            classes: Vec::new(),
            guarded: false.into(),
        };
        rows.classes = classes.iter().map(|class| rows.cell(class)).collect();
        let names: Vec<String> = names.iter().map(|name| rows.cell(name)).collect();
        if dialect.json {
            rows.leads = names.iter().map(|name| format!(",{name}:")).collect();
            rows.leads[0] = format!(",\n{{{}:", names[0]);
        } else {
            (rows.opening, rows.leads, rows.closing) = (names.join(",") + "\n", vec![",".into(); names.len()], "");
            rows.leads[0].clear();
        }
        rows
    }

    /// In JSON each row starts with a comma, which the very first must lose.
    pub fn format(&self, columns: &[Cells]) -> String {
        let rows = columns[0].rows();
        let spellings = Vec::from_iter(columns.iter().map(|cells| match cells {
            Cells::Column(column) => column.text().levels.iter().map(|cell| self.cell(cell)).collect(),
            _ => Vec::new(),
        }));
        let mut text = String::with_capacity(24 * rows * self.leads.len());
        let mut digits = zmij::Buffer::new();
        for row in 0..rows {
            let mut leads = self.leads.iter();
            let mut push = |cell: &str| {
                match leads.next().expect("a column").as_str() {
                    "," => text.push(','),
                    lead => text.push_str(lead),
                }
                text.push_str(cell);
            };
            for (cells, spellings) in columns.iter().zip(&spellings) {
                match cells {
                    Cells::Column(column) => push(&spellings[column.text().codes[row] as usize]),
                    Cells::Classes(classes) => push(&self.classes[classes[row] as usize]),
                    Cells::Probabilities(values, width) => {
                        for &p in &values[row * width..][..*width] {
                            push(digits.format_finite(p));
                        }
                    }
                }
            }
            text.push(if self.dialect.json { '}' } else { '\n' });
        }
        text
    }

    fn cell(&self, cell: &str) -> String {
        let mut cell = if self.dialect.for_terminal { printable(cell) } else { cell.to_owned() };
        if self.dialect.json {
            return serde_json::to_string(&cell).expect("a string");
        }
        if !self.dialect.verbatim && is_formula(&cell) {
            self.guarded.store(true, Relaxed);
            cell.insert(0, '\'');
        }
        csv_field(cell)
    }
}
