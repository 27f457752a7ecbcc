//! A column that a design reads, and what it holds.

use super::Matching;
use crate::read::dialect::{MARKS_OF_GAPS, USUAL_GAPS, WORDS_FOR_GAPS, is_one_of};
use crate::read::{DateFormat, Dialect, Parse};
use serde::{Deserialize, Serialize};

/// What R, pandas, databases and spreadsheets write for a gap in text. Only the first can be a country.
const GAPS_OF_PROGRAMS: [&str; 7] = ["NA", "<NA>", "NaN", "nan", "NULL", "\\N", "#N/A"];

/// A column that a design reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// The column's name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// Words among its numbers that stood only in rows which training did not use. They count as gaps.
    pub strays: Vec<String>,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Numbers.
    Number,
    /// True and false, or 1 and 0.
    Flag,
    /// Dates or times in this pattern.
    Date(DateFormat),
    /// Lists of this many numbers.
    Vector(usize),
    /// Categories.
    Levels {
        /// When two cells are one level.
        matching: Matching,
        /// Which cells are gaps.
        gaps: Gaps,
    },
    /// Prose.
    Text,
}

impl Kind {
    /// How to read such a column.
    pub fn parse(&self) -> Parse {
        match self {
            Self::Number => Parse::Number,
            Self::Flag => Parse::Flag,
            Self::Date(format) => Parse::Date(format.clone()),
            Self::Vector(length) => Parse::Vector(*length),
            Self::Levels { .. } => Parse::Text,
            Self::Text => Parse::Verbatim,
        }
    }

    /// Whether a cell gives one number.
    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Number | Self::Flag | Self::Date(_))
    }

    /// Whether its cells are read as text.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Levels { .. } | Self::Text)
    }

    /// Which of its cells are gaps, if they are read as text.
    pub fn gaps(&self) -> Gaps {
        if let Self::Levels { gaps, .. } = self { *gaps } else { Gaps::AmongWords }
    }

    /// The pattern of its dates, whether they are numbers or levels.
    pub fn date_format(&mut self) -> Option<&mut DateFormat> {
        match self {
            Self::Date(format) | Self::Levels { matching: Matching::Date(format), .. } => Some(format),
            _ => None,
        }
    }
}

/// Which cells of a column of text are gaps. That depends on what else it holds. Each has all those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gaps {
    /// Only an empty cell.
    Empty,
    /// The user's tokens, and what programs write. But `NA` is Namibia.
    AmongCountries,
    /// `NA` too.
    AmongWords,
    /// Most values are numbers: `?`, `n/a`, `-` and the like too.
    AmongCodes,
    /// All values are: `none` too.
    AmongNumbers,
}

impl Gaps {
    /// Whether a feature's cell is a gap.
    pub fn has(self, cell: &str, dialect: &Dialect) -> bool {
        cell.is_empty()
            || (self >= Self::AmongCountries && (GAPS_OF_PROGRAMS[1..].contains(&cell) || dialect.is_token(cell)))
            || (self >= Self::AmongWords && cell == GAPS_OF_PROGRAMS[0])
            || (self >= Self::AmongCodes && (is_one_of(&USUAL_GAPS, cell) || is_one_of(&MARKS_OF_GAPS, cell)))
            || (self >= Self::AmongNumbers && is_one_of(&WORDS_FOR_GAPS, cell))
    }

    /// Whether a label means that its row has none. `?` and `n/a` are never classes, and `none` always is.
    pub fn has_label(self, label: &str, dialect: &Dialect) -> bool {
        match (self, label) {
            (_, "none" | "Na" | "Nan") | (Self::AmongCountries, "NA") => dialect.is_token(label),
            (Self::AmongNumbers, _) => self.has(label, dialect),
            _ => is_one_of(&USUAL_GAPS, label) || dialect.is_token(label),
        }
    }
}
