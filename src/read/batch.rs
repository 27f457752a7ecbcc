//! Some rows of a table, as typed columns.

use super::number::{self, Cell};
use super::{DateFormat, Dialect};
use crate::error::quoted;
use crate::matrix::{Dense, Order, with_values};
use arrow_array::ArrayRef;
use indexmap::IndexSet;
use std::ops::Range;
use std::sync::Arc;

/// How to read a column.
#[derive(Clone, Debug, PartialEq)]
pub enum Parse {
    /// As numbers.
    Number,
    /// As numbers, with true for 1 and false for 0.
    Flag,
    /// As numbers: days since 1970.
    Date(DateFormat),
    /// As lists of this many numbers.
    Vector(usize),
    /// As levels, without their padding.
    Text,
    /// As text, exactly as it was written.
    Verbatim,
    /// As Arrow values of this type. Only a typed format can give them.
    Stored(arrow_schema::DataType),
}

/// Consecutive rows.
pub struct Batch {
    /// The number of rows.
    pub rows: usize,
    /// The columns that were asked for, in that order.
    pub columns: Vec<Column>,
    /// Where the rows came from.
    pub place: Place,
    /// For each row, whether a split has given it to its other side. Empty without a split.
    pub set_aside: Vec<bool>,
}

/// Where a batch's rows are in their file.
#[derive(Clone)]
pub struct Place {
    /// The file's name.
    pub file: Arc<str>,
    /// Its position among the table's parts.
    pub part: usize,
    /// "line" or "row".
    pub unit: &'static str,
    /// Each row's number, from 1.
    pub numbers: Vec<u64>,
}

impl Place {
    /// "data.csv, line 7"
    pub fn of_row(&self, row: usize) -> String {
        format!("{}, {} {}", self.file, self.unit, self.numbers[row])
    }

    /// "data.csv, line 7, column "age""
    pub fn of(&self, row: usize, column: &str) -> String {
        format!("{}, column {}", self.of_row(row), quoted(column))
    }

    /// The row with this number, unless it has been removed.
    pub fn row(&self, number: u64) -> Option<usize> {
        self.numbers.binary_search(&number).ok()
    }
}

/// One column of a batch.
pub enum Column {
    /// Read as numbers, flags or dates.
    Numbers(Numbers),
    /// A row for each list. That of a gap is all NaN.
    Vectors(Dense),
    /// Read as levels, or verbatim.
    Text(Text),
    /// Read as they are stored.
    Stored(ArrayRef),
}

/// A column of numbers.
#[derive(Default)]
pub struct Numbers {
    /// NaN where the cell is missing or is a stray.
    pub values: Vec<f64>,
    /// The cells that are neither missing nor finite numbers, each after the number of its row or line.
    pub strays: Vec<(u64, Arc<str>)>,
    /// Whether a cell has thousands separators, a currency sign or a percent sign.
    pub is_formatted: bool,
    /// Whether a cell may be a code rather than a number.
    pub has_codes: bool,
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
    /// Panics on other columns, since the reader gives each the type that was asked for.
    pub fn numbers(&self) -> &Numbers {
        let Self::Numbers(numbers) = self else { panic!("the column was not read as numbers") };
        numbers
    }

    /// Panics on other columns, likewise.
    pub fn text(&self) -> &Text {
        let Self::Text(text) = self else { panic!("the column was not read as text") };
        text
    }

    /// Reads each distinct cell once.
    pub(super) fn of_text(text: Text, parse: &Parse, dialect: &Dialect, place: &Place) -> Self {
        if matches!(parse, Parse::Text | Parse::Verbatim) {
            return Self::Text(text);
        }
        let mut numbers = Numbers::default();
        let mut distinct = Vec::new();
        for cell in &text.levels {
            distinct.push(numbers.read_cell(cell, parse, dialect).ok_or_else(|| Arc::<str>::from(cell.as_str())));
        }
        for (&code, &number) in text.codes.iter().zip(&place.numbers) {
            numbers.values.push(*distinct[code as usize].as_ref().unwrap_or(&f64::NAN));
            if let Err(cell) = &distinct[code as usize] {
                numbers.strays.push((number, cell.clone()));
            }
        }
        Self::Numbers(numbers)
    }

    /// A copy of some rows. Text keeps all its levels, and numbers all their strays.
    fn select(&mut self, rows: &[usize]) {
        fn selected<T: Copy>(values: &[T], rows: &[usize], width: usize) -> Vec<T> {
            rows.iter().flat_map(|row| &values[row * width..][..width]).copied().collect()
        }
        match self {
            Self::Numbers(numbers) => numbers.values = rows.iter().map(|&row| numbers.values[row]).collect(),
            Self::Text(text) => text.codes = rows.iter().map(|&row| text.codes[row]).collect(),
            Self::Vectors(dense) => {
                let width = dense.columns;
                *dense = with_values!(&dense.values, values => {
                    Dense::new(selected(values, rows, width), rows.len(), width, Order::RowMajor)
                });
            }
            Self::Stored(array) => {
                let rows = arrow_array::UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64));
                *array = arrow_select::take::take(array, &rows, None).expect("rows of the array");
            }
        }
    }

    fn slice(&self, rows: Range<usize>, numbers: &[u64]) -> Self {
        match self {
            Self::Numbers(all) => {
                let first = all.strays.partition_point(|(number, _)| *number < numbers[0]);
                let end = all.strays.partition_point(|(number, _)| *number <= numbers[numbers.len() - 1]);
                Self::Numbers(Numbers {
                    values: all.values[rows].to_vec(),
                    strays: all.strays[first..end].to_vec(),
                    ..*all
                })
            }
            Self::Text(all) => {
                let mut used = IndexSet::<u32, foldhash::fast::RandomState>::default();
                let codes = all.codes[rows].iter().map(|&code| used.insert_full(code).0 as u32).collect();
                Self::Text(Text { codes, levels: used.iter().map(|&code| all.levels[code as usize].clone()).collect() })
            }
            Self::Vectors(all) => {
                let values = all.values.slice(rows.start * all.columns..rows.end * all.columns);
                Self::Vectors(Dense::new(values, rows.len(), all.columns, Order::RowMajor))
            }
            Self::Stored(all) => Self::Stored(all.slice(rows.start, rows.len())),
        }
    }
}

impl Numbers {
    /// The value of a cell in any spelling, NaN for a gap, or `None` for a stray. Notes what is unusual about it.
    pub(super) fn read_cell(&mut self, text: &str, parse: &Parse, dialect: &Dialect) -> Option<f64> {
        let special = match parse {
            Parse::Date(format) => format.days_or_iso(text),
            Parse::Flag => number::truth(text).map(f64::from),
            _ => None,
        };
        if special.is_some() && !dialect.is_token(text) {
            return special;
        }
        let cell = dialect.classify(text);
        self.is_formatted |= matches!(cell, Cell::Formatted(_));
        self.has_codes |= matches!(cell, Cell::Code(_));
        match (cell, parse) {
            (Cell::Missing, _) => Some(f64::NAN),
            (_, Parse::Date(_)) => None,
            _ => cell.value(),
        }
    }

    /// Makes gaps of these values.
    pub(super) fn blank_out(&mut self, missing_values: &[f64]) {
        for missing in missing_values {
            for value in &mut self.values {
                *value = if value == missing { f64::NAN } else { *value };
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
    pub(super) fn new(mut columns: Vec<Column>, plan: &[(usize, Parse)], place: Place) -> Self {
        for pair in columns.iter_mut().zip(plan) {
            if let (Column::Text(text), (_, Parse::Text)) = pair {
                *text = std::mem::take(text).tidied();
            }
        }
        Self { rows: place.numbers.len(), columns, place, set_aside: Vec::new() }
    }

    /// A copy of some rows, of which there must be one. It has only their levels and their strays.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let numbers = self.place.numbers[rows.clone()].to_vec();
        Self {
            rows: rows.len(),
            columns: self.columns.iter().map(|column| column.slice(rows.clone(), &numbers)).collect(),
            place: Place { file: self.place.file.clone(), numbers, ..self.place },
            set_aside: self.set_aside.get(rows).unwrap_or_default().to_vec(),
        }
    }

    /// Removes the rows that are marked, and returns their number. Levels and strays stay listed.
    pub fn remove(&mut self, marks: &[bool]) -> usize {
        if !marks.contains(&true) {
            return 0;
        }
        let rows = Vec::from_iter((0..self.rows).filter(|&row| !marks[row]));
        for column in &mut self.columns {
            column.select(&rows);
        }
        self.place.numbers = rows.iter().map(|&row| self.place.numbers[row]).collect();
        self.set_aside = rows.iter().filter_map(|&row| self.set_aside.get(row)).copied().collect();
        self.rows = rows.len();
        marks.len() - rows.len()
    }

    /// Removes the rows that a split has given to its other side, and returns their number.
    pub fn remove_set_aside(&mut self) -> usize {
        let marks = std::mem::take(&mut self.set_aside);
        self.remove(&marks)
    }
}
