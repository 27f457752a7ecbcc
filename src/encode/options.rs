//! What a user may say about the columns of a table.

use crate::read::{Source, Strata};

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

impl Source {
    /// As [`Self::split`], with `fraction` of each class of a table's target. Every class keeps a row to train on.
    pub fn split_by_class(&self, fraction: f64, seed: u64, columns: &ColumnOptions) -> crate::Result<[Source; 2]> {
        // With trials the target is a count, and a row has both classes.
        let target = if columns.trials.is_none() { columns.target.as_ref() } else { None };
        self.split_strata(fraction, seed, Strata { target, weights: columns.weights.as_ref() })
    }
}
