//! Some rows of a table, as typed columns.

use super::number::{Cell, Style};
use crate::error::quoted;
use indexmap::IndexSet;
use std::sync::Arc;

/// How to read a column.
#[derive(Clone, Debug, PartialEq)]
pub enum Parse {
    /// As numbers.
    Number,
    /// As numbers: days since 1970.
    Date(super::DateFormat),
    /// As levels, without their padding.
    Text,
    /// As text, exactly as it was written.
    Verbatim,
}

/// Consecutive rows.
pub struct Batch {
    /// The number of rows.
    pub rows: usize,
    /// The columns that were asked for, in that order.
    pub columns: Vec<Column>,
    /// Where the rows came from.
    pub place: Place,
}

/// Where a batch's rows are in their file.
#[derive(Clone)]
pub struct Place {
    /// The file's name.
    pub file: Arc<str>,
    /// "line" or "row".
    pub unit: &'static str,
    /// Each row's number, from 1.
    pub numbers: Vec<u64>,
}

impl Place {
    /// "data.csv, line 7, column "age""
    pub fn of(&self, row: usize, column: &str) -> String {
        self.numbered(self.numbers[row], column)
    }

    /// The same, given the line's own number.
    pub fn numbered(&self, number: u64, column: &str) -> String {
        format!("{}, {} {number}, column {}", self.file, self.unit, quoted(column))
    }
}

/// One column of a batch.
pub enum Column {
    /// Read with [`Parse::Number`] or [`Parse::Date`].
    Numbers(Numbers),
    /// Read with [`Parse::Text`] or [`Parse::Verbatim`].
    Text(Text),
}

/// A column of numbers.
#[derive(Default)]
pub struct Numbers {
    /// NaN where the cell is missing or is a stray.
    pub values: Vec<f64>,
    /// The first cell that is neither missing nor a finite number: its index or, in a batch, its line, and its text.
    pub stray: Option<(u64, String)>,
    /// A cell with thousands separators, a currency sign or a percent sign.
    pub formatted: Option<String>,
}

/// A column of text, as codes.
#[derive(Default)]
pub struct Text {
    /// Each row's index into `levels`.
    pub codes: Vec<u32>,
    /// The distinct cells. An empty or null cell is the empty string.
    pub levels: Vec<String>,
}

impl Column {
    /// Panics on text, since the reader gives each column the type that was asked for.
    pub fn numbers(&self) -> &Numbers {
        let Self::Numbers(numbers) = self else { panic!("the column was read as text") };
        numbers
    }

    /// Panics on numbers, likewise.
    pub fn text(&self) -> &Text {
        let Self::Text(text) = self else { panic!("the column was read as numbers") };
        text
    }
}

impl Numbers {
    /// The value of a cell in any spelling. Notes what is unusual about it.
    pub fn read_cell(&mut self, row: usize, text: &str, parse: &Parse, style: &Style) -> f64 {
        let cell = match parse {
            Parse::Date(format) => format.days(text).map_or_else(
                || if style.classify(text) == Cell::Missing { Cell::Missing } else { Cell::Word },
                Cell::Plain,
            ),
            _ => style.classify(text),
        };
        match cell {
            Cell::Plain(value) => value,
            Cell::Formatted(value) => {
                self.formatted.get_or_insert_with(|| text.into());
                value
            }
            Cell::Missing => f64::NAN,
            Cell::Infinite | Cell::Word => {
                self.stray.get_or_insert_with(|| (row as u64, text.into()));
                f64::NAN
            }
        }
    }
}

/// Collects a column of text.
#[derive(Default)]
pub struct TextBuilder {
    codes: Vec<u32>,
    levels: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
}

impl TextBuilder {
    /// Adds a row, and returns its code.
    #[inline]
    pub fn push(&mut self, cell: &[u8]) -> u32 {
        let code = self.levels.get_index_of(cell).unwrap_or_else(|| self.levels.insert_full(cell.into()).0);
        self.repeat(code as u32);
        code as u32
    }

    /// Adds a row like an earlier one.
    #[inline]
    pub fn repeat(&mut self, code: u32) {
        self.codes.push(code);
    }

    /// Fails with the first row that is not UTF-8.
    pub fn finish(self) -> Result<Text, usize> {
        let first_row = |code: usize| self.codes.iter().position(|&other| other as usize == code).unwrap_or(0);
        let decode = |(code, bytes): (usize, Box<[u8]>)| String::from_utf8(bytes.into()).map_err(|_| first_row(code));
        let levels = self.levels.into_iter().enumerate().map(decode).collect::<Result<_, _>>()?;
        Ok(Text { codes: self.codes, levels })
    }
}

/// One spelling for text that looks the same: accents composed, plain spaces, and no padding or invisible marks.
pub fn tidy(text: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    if text.is_ascii() {
        return text.trim().into();
    }
    let visible = text.nfc().filter(|letter| !matches!(letter, '\u{200b}' | '\u{2060}' | '\u{feff}'));
    visible
        .map(|letter| if matches!(letter, '\u{a0}' | '\u{202f}') { ' ' } else { letter })
        .collect::<String>()
        .trim()
        .into()
}

impl Text {
    /// Joins the levels that differ only in what [`tidy`] removes.
    pub fn tidied(mut self) -> Self {
        if self.levels.iter().all(|level| level.is_ascii()) {
            return self;
        }
        let mut levels = IndexSet::<String>::new();
        let code_of: Vec<u32> = self.levels.iter().map(|level| levels.insert_full(tidy(level)).0 as u32).collect();
        self.codes.iter_mut().for_each(|code| *code = code_of[*code as usize]);
        Self { levels: levels.into_iter().collect(), ..self }
    }
}

impl Batch {
    /// Joins columns that have one entry for each row of `place`.
    pub fn new(mut columns: Vec<Column>, plan: &[(usize, Parse)], place: Place) -> Self {
        for pair in columns.iter_mut().zip(plan) {
            match pair {
                (Column::Numbers(Numbers { stray: Some((row, _)), .. }), _) => *row = place.numbers[*row as usize],
                (Column::Text(text), (_, Parse::Text)) => *text = std::mem::take(text).tidied(),
                _ => {}
            }
        }
        Self { rows: place.numbers.len(), columns, place }
    }

    /// A copy of some rows. It has only their levels, and no stray that comes after them.
    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let numbers = self.place.numbers[rows.clone()].to_vec();
        let slice = |column: &Column| match column {
            Column::Numbers(all) => Column::Numbers(Numbers {
                values: all.values[rows.clone()].to_vec(),
                stray: all.stray.clone().filter(|(line, _)| numbers.last().is_some_and(|last| line <= last)),
                formatted: all.formatted.clone(),
            }),
            Column::Text(all) => {
                let mut used = IndexSet::<u32, foldhash::fast::RandomState>::default();
                let codes = all.codes[rows.clone()].iter().map(|&code| used.insert_full(code).0 as u32).collect();
                Column::Text(Text {
                    codes,
                    levels: used.iter().map(|&code| all.levels[code as usize].clone()).collect(),
                })
            }
        };
        let columns = self.columns.iter().map(slice).collect();
        Self { rows: rows.len(), columns, place: Place { file: self.place.file.clone(), numbers, ..self.place } }
    }

    /// Keeps the rows that are marked.
    pub fn retain(&mut self, keep: &[bool]) {
        fn retain<T>(values: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter();
            values.retain(|_| keep.next() == Some(&true));
        }
        for column in &mut self.columns {
            match column {
                Column::Numbers(numbers) => retain(&mut numbers.values, keep),
                Column::Text(text) => retain(&mut text.codes, keep),
            }
        }
        retain(&mut self.place.numbers, keep);
        self.rows = self.place.numbers.len();
    }
}
