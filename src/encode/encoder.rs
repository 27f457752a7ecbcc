//! The fitted encoder, as the model file holds it.

use super::RowColumns;
use serde::{Deserialize, Serialize};

/// The level of an empty cell, and the name of the feature that marks a missing number.
pub const MISSING: &str = "(missing)";
/// The level that rare levels are pooled into.
pub const POOLED: &str = "(other)";

/// How data becomes features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Encoder {
    /// Each column is a feature.
    Array {
        /// The index that LIBSVM text gives the first feature.
        first_index: u32,
    },
    /// Columns are found by name, and each has a rule.
    Table(TableEncoder),
}

impl Encoder {
    /// The encoder of a table, if it is one.
    pub fn table(&self) -> Option<&TableEncoder> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The index that LIBSVM text gives a feature.
    pub fn index_of(&self, feature: usize) -> usize {
        feature + if let Self::Array { first_index } = self { *first_index as usize } else { 1 }
    }
}

/// The encoder of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableEncoder {
    /// Whether the training file named its columns.
    pub header: bool,
    /// The number of columns that it had.
    pub width: usize,
    /// The columns that describe a row, not its features.
    #[serde(flatten)]
    pub row_columns: RowColumns,
    /// The user's spellings of a missing value.
    pub missing_tokens: Vec<String>,
    /// The columns that give features, in the features' order.
    pub columns: Vec<ColumnRule>,
}

/// One column's features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnRule {
    /// The column's name.
    pub name: String,
    /// Its features.
    #[serde(flatten)]
    pub rule: Rule,
}

/// How a cell becomes features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Rule {
    /// One feature with the value, then one that marks a gap if training had any.
    Number {
        /// Stands in for a gap.
        mean: f64,
        /// Whether there is a second feature.
        has_gaps: bool,
        /// The pattern, if the value is a date in days since 1970.
        date_format: Option<String>,
    },
    /// One feature for each level.
    Levels {
        /// The levels, in the features' order.
        levels: Vec<String>,
        /// Each level's share of the training weight. A new level gets the mean effect, weighted by these.
        shares: Vec<f64>,
        /// The rare spellings that count as the level `(other)`.
        pooled: Vec<String>,
    },
}

impl ColumnRule {
    /// The names of this column's features.
    pub fn feature_names(&self) -> Vec<String> {
        let of_level = |level: &str| format!("{}={level}", self.name);
        match &self.rule {
            Rule::Number { has_gaps, .. } => {
                [self.name.clone()].into_iter().chain(has_gaps.then(|| of_level(MISSING))).collect()
            }
            Rule::Levels { levels, .. } => levels.iter().map(|level| of_level(level)).collect(),
        }
    }

    /// The number of this column's features.
    pub fn width(&self) -> usize {
        match &self.rule {
            Rule::Number { has_gaps, .. } => 1 + usize::from(*has_gaps),
            Rule::Levels { levels, .. } => levels.len(),
        }
    }
}
