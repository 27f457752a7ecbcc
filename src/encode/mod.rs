//! From columns to features. The fitted encoder is kept in the model, and used again to predict.

mod array;
mod assemble;
mod classes;
mod compact;
mod finish;
mod kind;
mod roles;
mod stage;
mod survey;
mod table;

pub use classes::{ClassNames, value_of};
pub use finish::Blueprint;
pub use roles::{RowColumns, RowFacts, TrialTotals};
pub use stage::StagedBatch;
pub use survey::{Reading, Survey};
pub use table::{Rows, encode as encode_table};

use crate::Result;
use crate::engine::Cancel;
use crate::matrix::Matrix;
use crate::read::Source;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The level of an empty cell, and the name of the feature that marks a missing number.
pub const MISSING: &str = "(missing)";
/// The level that rare levels are pooled into.
pub const POOLED: &str = "(other)";

/// What to do with a row that has a gap among its features.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Missing {
    /// Fill in the mean or the level (missing), and let the model see the gap
    #[default]
    Impute,
    /// Leave the row out
    Drop,
    /// Stop, and say where it is
    Error,
}

/// Which columns of a table play which part.
#[derive(Clone, Debug, Default)]
pub struct ColumnOptions {
    /// The column to predict.
    pub target: Option<String>,
    /// The only columns to use. Empty means all.
    pub features: Vec<String>,
    /// Columns not to use.
    pub ignore: Vec<String>,
    /// Columns to read as levels, whatever they hold.
    pub categorical: Vec<String>,
    /// (column, level): the level that an unpenalised fit holds at zero.
    pub references: Vec<(String, String)>,
    /// The class that the coefficients score.
    pub positive: Option<String>,
    /// Levels with fewer rows than this are pooled.
    pub min_count: usize,
    /// A column of frequencies.
    pub weights: Option<String>,
    /// A column that is added to the logit.
    pub offset: Option<String>,
    /// A column of trials. The target then counts successes.
    pub trials: Option<String>,
    /// What a gap does.
    pub missing: Missing,
    /// A `strftime` pattern for dates.
    pub date_format: Option<String>,
}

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

/// The matrix columns of one categorical column.
#[derive(Clone, Debug)]
pub struct Factor {
    /// One for each level, in sort order.
    pub columns: Range<usize>,
    /// The reference level that the user chose.
    pub reference: Option<usize>,
    /// The level `(missing)`.
    pub missing: Option<usize>,
}

/// Data that is ready to be fitted.
#[derive(Clone)]
pub struct Encoded {
    /// The design matrix.
    pub matrix: std::sync::Arc<Matrix>,
    /// How it was made.
    pub encoder: Encoder,
    /// The classes, in order.
    pub classes: Vec<String>,
    /// The features' names, if they have any.
    pub feature_names: Option<Vec<String>>,
    /// The number of features. One that has no column in the matrix is zero throughout.
    pub features: usize,
    /// The feature that each column of the matrix holds.
    pub feature_of_column: Vec<u32>,
    /// The categorical columns.
    pub factors: Vec<Factor>,
    /// What the likelihood needs if rows count trials.
    pub totals: TrialTotals,
    /// Whether values were narrowed to f32.
    pub narrowed: bool,
    /// How the data was read, and what was left out.
    pub notes: Vec<String>,
}

impl Encoded {
    /// The name of a matrix column. Without names, its index as LIBSVM would write it.
    pub fn column_name(&self, column: usize) -> String {
        let feature = self.feature_of_column[column] as usize;
        self.feature_names
            .as_ref()
            .map_or_else(|| self.encoder.index_of(feature).to_string(), |names| names[feature].clone())
    }
}

/// Reads and encodes training data. With `keep_f64`, large tables are not narrowed to f32.
pub fn encode(
    source: &Source,
    options: &ColumnOptions,
    keep_f64: bool,
    spill: &std::sync::Arc<crate::matrix::Spill>,
    cancel: &Cancel,
) -> Result<Encoded> {
    match source {
        Source::Table(table) => table::encode(
            &**table,
            &mut table::Local { table: &**table, spill, cancel, staged: Default::default() },
            options,
            keep_f64,
            cancel,
        ),
        Source::Array(array) => array::encode(array, options, spill),
        Source::Libsvm(text) => {
            let encoded = array::encode(&text.read(keep_f64, spill, cancel)?, options, spill)?;
            let is_f32 = |sparse: &crate::matrix::Sparse| matches!(sparse.values(), Some(crate::Values::F32(_)));
            Ok(Encoded {
                narrowed: encoded.matrix.blocks().iter().filter_map(|block| block.sparse.as_ref()).any(is_f32),
                ..encoded
            })
        }
    }
}
