//! Decides what a column holds, from its distinct cells and their counts.

use super::{Cells, FEW, Judge, dates, levels, rows_of};
use crate::design::Kind;
use crate::read::Dialect;
use crate::read::number::{self, Cell};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

/// What a format says of a column's cells.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hint {
    /// Nothing, or that they are values such as numbers and dates.
    Values,
    /// They are strings.
    Strings,
    /// They are categories, with strings for names.
    Categories,
    /// They are categories, with values for names.
    CategoriesOfValues,
}

impl Hint {
    pub fn of(data_type: Option<&DataType>) -> Self {
        match data_type {
            Some(DataType::Dictionary(_, values)) if values.is_string() => Self::Categories,
            Some(DataType::Dictionary(..)) => Self::CategoriesOfValues,
            Some(data_type) if data_type.is_string() => Self::Strings,
            _ => Self::Values,
        }
    }
}

/// What the user's flags or formula need a column to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Wanted {
    Anything,
    /// Numbers, flags or dates.
    Numbers,
    Levels,
    Text,
}

/// Why a column has no clear kind.
pub enum Doubt {
    /// Mostly numbers or dates, but not this cell.
    Stray { cell: String, among: &'static str },
    /// This cell is a number only with the other decimal mark.
    OtherDecimal(String),
    /// Two patterns fit every cell, and read this one differently.
    DateOrder { cell: String, patterns: [String; 2] },
}

/// The cells that would not be gaps among numbers, sorted by what they are.
#[derive(Default)]
struct Sorted<'a> {
    all: Vec<(&'a str, usize)>,
    words: Vec<(&'a str, usize)>,
    infinity: Option<&'a str>,
    /// Distinct cells such as `007`, and such as `1935-`.
    padded: usize,
    open_ended: usize,
}

impl<'a> Sorted<'a> {
    fn of(cells: &Cells<'a>, dialect: &Dialect) -> Self {
        let mut sorted = Self::default();
        for &(cell, rows) in cells {
            match dialect.classify(cell) {
                Cell::Missing => continue,
                Cell::Word => sorted.words.push((cell, rows)),
                Cell::Infinite => sorted.infinity = sorted.infinity.max(Some(cell)),
                Cell::Code(_) if cell.ends_with('-') => sorted.open_ended += 1,
                Cell::Code(_) => sorted.padded += 1,
                Cell::Plain(_) | Cell::Formatted(_) => {}
            }
            sorted.all.push((cell, rows));
        }
        sorted
    }
}

/// With `is_sample`, these are the cells of the first rows only.
pub fn decide(cells: &Cells, hint: Hint, wanted: Wanted, judge: &Judge, is_sample: bool) -> Result<Kind, Doubt> {
    let dialect = judge.dialect;
    let as_levels = || Ok(levels::kind_of(cells, hint, judge));
    let needs_numbers = wanted == Wanted::Numbers;
    if wanted == Wanted::Levels {
        return as_levels();
    }
    let Sorted { all, words, infinity, padded, open_ended } = Sorted::of(cells, dialect);
    if levels::are_flags(&all, dialect) {
        return Ok(Kind::Flag);
    } else if all.is_empty() && (hint == Hint::Values || !is_sample) {
        return Ok(Kind::Number);
    } else if matches!(hint, Hint::Categories | Hint::CategoriesOfValues) && !needs_numbers {
        return as_levels();
    } else if let Some(format) = dates::pattern(&all, judge.date_format.as_ref(), words.is_empty(), is_sample)? {
        return Ok(Kind::Date(format));
    }

    let stray = |cell: &str| Err(Doubt::Stray { cell: cell.into(), among: "numbers" });
    let are_few = all.len() <= FEW;
    let rows = rows_of(&all);
    let wordy_rows = rows_of(&words);
    if let Some(cell) = infinity.filter(|_| 2 * wordy_rows < rows) {
        return stray(cell);
    }
    let Some(&(word, _)) = words.iter().min() else {
        let are_periods = open_ended > 0 && (are_few || open_ended == all.len());
        let are_codes = padded > 0 || are_periods || (hint == Hint::Strings && are_few);
        return if are_codes && !needs_numbers { as_levels() } else { Ok(Kind::Number) };
    };
    let has_other_mark = |cell: &str| number::parse(cell, dialect.mark().other()).value().is_some();
    let is_code = |cell: &str| cell.contains(char::is_numeric) && !cell.contains(char::is_whitespace);
    if (hint == Hint::Values || !are_few) && words.iter().all(|(cell, _)| has_other_mark(cell)) {
        return Err(Doubt::OtherDecimal(word.into()));
    }
    let are_codes = padded > 0 || (words.len() > 3 && words.iter().all(|(cell, _)| is_code(cell)));
    let are_slips = 20 * wordy_rows < rows || (2 * wordy_rows < rows && words.len() <= 3);
    if needs_numbers || (are_slips && !are_few && !are_codes) { stray(word) } else { as_levels() }
}
