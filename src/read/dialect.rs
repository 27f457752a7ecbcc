//! How a table writes its numbers and its gaps.

use super::number::{self, Cell, Decimal};
use serde::{Deserialize, Serialize};

/// Spellings of a gap among numbers, in any letter case.
pub const USUAL_GAPS: [&str; 12] = ["", "na", "n/a", "n.a.", "nan", "-nan", "null", "?", "#n/a", "#na", "<na>", "\\n"];
/// Marks that stand where a number is absent.
pub const MARKS_OF_GAPS: [&str; 5] = [".", "-", "--", "–", "—"];
/// These mean a gap among numbers, and are values among words.
pub const WORDS_FOR_GAPS: [&str; 3] = ["none", "nil", "nat"];

/// Whether a cell is one of these, in any letter case.
pub fn is_one_of(spellings: &[&str], cell: &str) -> bool {
    spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(cell))
}

/// How a table writes its numbers and its gaps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    /// The character between fields, if the table is text of several columns.
    pub delimiter: Option<char>,
    /// The decimal mark, if anything showed it.
    pub decimal: Option<Decimal>,
    /// The user's spellings of a missing value.
    pub missing_tokens: Vec<String>,
}

impl Dialect {
    /// The decimal mark to read with.
    pub fn mark(&self) -> Decimal {
        self.decimal.unwrap_or_default()
    }

    /// The value of a number without ornament, with this dialect's mark or as programs print it.
    pub fn plain_value(&self, cell: &str) -> Option<f64> {
        let bytes = cell.as_bytes();
        let with_comma = || (self.mark() == Decimal::Comma).then(|| number::plain(bytes, Decimal::Comma)).flatten();
        // Beside decimal commas, a point may separate thousands.
        let is_grouped =
            || self.mark() == Decimal::Comma && matches!(number::parse(cell, Decimal::Comma), Cell::Formatted(_));
        let value = number::plain(bytes, Decimal::Point).filter(|_| !is_grouped()).or_else(with_comma);
        value.filter(|value| value.is_finite() && !number::is_padded(bytes))
    }

    /// The user's tokens that are numbers.
    pub fn missing_values(&self) -> Vec<f64> {
        self.missing_tokens.iter().filter_map(|token| self.plain_value(token)).collect()
    }

    /// Whether a cell is one of the user's tokens, as it is spelt or by its value.
    pub fn is_token(&self, cell: &str) -> bool {
        self.missing_tokens.iter().any(|token| {
            token == cell || self.plain_value(token).is_some_and(|value| self.plain_value(cell) == Some(value))
        })
    }

    /// Reads a cell of a numeric column.
    pub fn classify(&self, cell: &str) -> Cell {
        let cell = cell.trim();
        let is_gap =
            is_one_of(&USUAL_GAPS, cell) || is_one_of(&MARKS_OF_GAPS, cell) || is_one_of(&WORDS_FOR_GAPS, cell);
        if is_gap || self.is_token(cell) { Cell::Missing } else { number::parse(cell, self.mark()) }
    }
}
