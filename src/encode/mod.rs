//! Reads training data once, learns its design, and applies that to make the matrix.

mod array;
mod assemble;
mod coding;
mod columns;
mod compact;
mod finish;
mod interner;
mod notes;
mod options;
mod outline;
mod reading;
mod stage;
mod survey;
mod table;

pub use columns::{Factor, Fill};
pub use finish::{Blueprint, Products, join_products};
pub use options::{ColumnOptions, Missing};
pub use reading::{Reading, Staged};
pub use survey::Survey;
pub use table::{Rows, encode as encode_table};

use crate::design::{Design, TableDesign, TrialTotals};
use crate::matrix::{Matrix, Spill};
use crate::read::Source;
use crate::{Cancel, Result};
use std::sync::Arc;

/// Data that is ready to be fitted.
#[derive(Clone)]
pub struct Encoded {
    /// The design matrix.
    pub matrix: Arc<Matrix>,
    /// How it was made.
    pub design: Arc<Design>,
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
    /// Whether the rows have clusters.
    pub has_clusters: bool,
    /// Whether the weights are not counts, by the user's word or since some is no whole number.
    pub has_sampling_weights: bool,
    /// Whether values were narrowed to f32.
    pub narrowed: bool,
    /// How the data was read, and what was left out.
    pub notes: Vec<String>,
}

impl Encoded {
    /// Whether anything is added to the logit.
    pub fn has_offset(&self) -> bool {
        self.design.table().is_some_and(TableDesign::has_offset)
    }

    /// The name of a matrix column. Without names, its index as LIBSVM would write it.
    pub fn column_name(&self, column: usize) -> String {
        let feature = self.feature_of_column[column] as usize;
        self.feature_names
            .as_ref()
            .map_or_else(|| self.design.index_of(feature).to_string(), |names| names[feature].clone())
    }
}

/// Reads and encodes training data. With `keep_f64`, large tables are not narrowed to f32.
pub fn encode(
    source: &Source,
    options: &ColumnOptions,
    keep_f64: bool,
    spill: &Arc<Spill>,
    cancel: &Cancel,
) -> Result<Encoded> {
    let mut encoded = match source {
        Source::Table(table) => {
            table::encode(table, &mut table::Local { table, spill, cancel, staged: None }, options, keep_f64, cancel)?
        }
        Source::Array(array) => array::encode(array, options, spill)?,
        Source::Libsvm(text) => {
            let encoded = array::encode(&text.read(keep_f64, spill, cancel)?, options, spill)?;
            let is_f32 = |sparse: &crate::matrix::Sparse| matches!(sparse.values(), Some(crate::Values::F32(_)));
            let narrowed = encoded.matrix.blocks().iter().filter_map(|block| block.sparse.as_ref()).any(is_f32);
            Encoded { narrowed, ..encoded }
        }
    };
    encoded.notes.extend(source.note());
    Ok(encoded)
}
