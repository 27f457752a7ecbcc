//! From columns to features. The fitted encoder is kept in the model, and used again to predict.

mod array;
mod assemble;
mod classes;
mod compact;
mod encoder;
mod finish;
mod kind;
mod levels;
mod options;
mod roles;
mod stage;
mod survey;
mod table;

pub use classes::{ClassNames, value_of};
pub use encoder::{ColumnRule, Encoder, MISSING, POOLED, Rule, TableEncoder};
pub use finish::Blueprint;
pub use options::{ColumnOptions, Missing};
pub use roles::{RowColumns, TrialTotals};
pub use stage::StagedBatch;
pub use survey::{Reading, Survey};
pub use table::{Rows, encode as encode_table};

use crate::Cancel;
use crate::Result;
use crate::matrix::Matrix;
use crate::read::Source;
use std::ops::Range;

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

/// A dense column whose gaps were filled.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    /// The matrix column.
    pub column: usize,
    /// The column that marks the gaps.
    pub mark: usize,
    /// What they were filled with.
    pub mean: f64,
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
    /// The numeric columns that had gaps.
    pub fills: Vec<Fill>,
    /// What the likelihood needs if rows count trials.
    pub totals: TrialTotals,
    /// Whether some weight is not a whole number, so that weights cannot be counts.
    pub has_fractional_weights: bool,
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
