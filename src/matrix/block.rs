//! Consecutive rows, with all that is known of each.

use super::{Buffer, Dense, Sparse, Values};

/// Consecutive rows.
#[derive(Clone)]
pub struct Block {
    /// The dense columns, which come first.
    pub dense: Dense,
    /// The sparse columns.
    pub sparse: Option<Sparse>,
    /// The class's number. With two classes and weights, the share of the second class, in [0, 1].
    pub labels: Buffer<f32>,
    /// Frequencies. Without them each row counts once.
    pub weights: Option<Buffer<f64>>,
    /// Added to every logit of the row.
    pub offsets: Option<Buffer<f64>>,
    /// Each row's fold, for cross-validation.
    pub folds: Option<Buffer<u8>>,
}

impl Block {
    /// Rows of weight one, with no offsets and no folds.
    pub fn new(dense: Dense, sparse: Option<Sparse>, labels: Buffer<f32>) -> Self {
        assert_eq!(dense.rows, labels.len());
        assert!(sparse.as_ref().is_none_or(|sparse| sparse.rows() == dense.rows));
        Self { dense, sparse, labels, weights: None, offsets: None, folds: None }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.dense.rows
    }

    /// The memory that a pass reads.
    pub fn memory(&self) -> impl Iterator<Item = &[u8]> {
        let of_sparse = |sparse| {
            [
                bytemuck::cast_slice(Sparse::starts(sparse)),
                bytemuck::cast_slice(sparse.indices()),
                sparse.values().map_or(&[][..], Values::bytes),
            ]
        };
        let of_rows = self.weights.iter().chain(&self.offsets).map(|values| bytemuck::cast_slice(values));
        [self.dense.values.bytes(), bytemuck::cast_slice(&self.labels)]
            .into_iter()
            .chain(self.sparse.iter().flat_map(of_sparse))
            .chain(of_rows)
    }

    /// One row's weight.
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// Whether a row is in this fold.
    pub fn is_in(&self, fold: Option<u8>, row: usize) -> bool {
        self.folds.as_ref().is_some_and(|folds| Some(folds[row]) == fold)
    }

    /// One row's offset.
    pub fn offset(&self, row: usize) -> f64 {
        self.offsets.as_ref().map_or(0.0, |offsets| offsets[row])
    }
}
