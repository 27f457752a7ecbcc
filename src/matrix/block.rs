//! Consecutive rows, with all that is known of each.

use super::{Buffer, Dense, Sparse, Values};

/// Consecutive rows.
#[derive(Clone)]
pub struct Block {
    /// The dense columns, which come first.
    pub dense: Dense,
    /// The sparse columns.
    pub sparse: Option<Sparse>,
    /// The class's number. For a row that counts trials, the commoner outcome.
    pub labels: Buffer<f32>,
    /// For rows that count trials, the share of the other outcome. It keeps digits that 1 − share would lose.
    pub minorities: Option<Buffer<f64>>,
    /// Frequencies. Without them each row counts once.
    pub weights: Option<Buffer<f64>>,
    /// Added to every logit of the row.
    pub offsets: Option<Buffer<f64>>,
    /// Rows that have the same number here stay in one fold.
    pub groups: Option<Buffer<u64>>,
    /// Rows that have the same number here may depend on each other. The numbers are spread evenly.
    pub clusters: Option<Buffer<u64>>,
    /// Each row's fold, for cross-validation.
    pub folds: Option<Buffer<u8>>,
    /// With many classes: for each row and class, 1 if the softmax leaves that class out.
    pub excluded: Option<Buffer<u8>>,
}

/// The label and the minority of a row whose two classes have these weights.
pub fn label_and_minority([first, second]: [f64; 2]) -> (f32, f64) {
    let minority = first.min(second);
    (f32::from(second > first), if minority > 0.0 { minority / (first + second) } else { 0.0 })
}

/// The share of each of two classes.
pub fn shares(label: f32, minority: f64) -> [f64; 2] {
    if label == 0.0 { [1.0 - minority, minority] } else { [minority, 1.0 - minority] }
}

impl Block {
    /// Rows of weight one, with no offsets and no folds.
    pub fn new(dense: Dense, sparse: Option<Sparse>, labels: Buffer<f32>) -> Self {
        assert_eq!(dense.rows, labels.len());
        assert!(sparse.as_ref().is_none_or(|sparse| sparse.rows() == dense.rows));
        Self {
            dense,
            sparse,
            labels,
            minorities: None,
            weights: None,
            offsets: None,
            groups: None,
            clusters: None,
            folds: None,
            excluded: None,
        }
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
        let of_rows = self.numbers_of_rows().map(|values| bytemuck::cast_slice(values));
        [self.dense.values.bytes(), bytemuck::cast_slice(&self.labels)]
            .into_iter()
            .chain(self.sparse.iter().flat_map(of_sparse))
            .chain(of_rows)
    }

    pub(super) fn numbers_of_rows(&self) -> impl Iterator<Item = &Buffer<f64>> {
        [&self.minorities, &self.weights, &self.offsets].into_iter().flatten()
    }

    /// With two classes, the share of each in a row.
    pub fn shares(&self, row: usize) -> [f64; 2] {
        shares(self.labels[row], self.minorities.as_ref().map_or(0.0, |minorities| minorities[row]))
    }

    /// The classes that a row has: its label or, if its trials went both ways, both.
    #[inline]
    pub fn classes_of(&self, row: usize) -> std::ops::Range<usize> {
        let label = self.labels[row] as usize;
        if self.minorities.as_ref().is_some_and(|minorities| minorities[row] > 0.0) { 0..2 } else { label..label + 1 }
    }

    /// A row's part of `excluded`, or nothing.
    #[inline]
    pub fn exclusions(&self, row: usize, classes: usize) -> &[u8] {
        self.excluded.as_ref().map_or(&[], |excluded| &excluded[row * classes..][..classes])
    }

    /// Both shares in one number, for the kernels: the second class's share y or, between ½ and 1, y − 1.
    pub fn packed_label(&self, row: usize) -> f64 {
        let Some(minorities) = &self.minorities else { return self.labels[row].into() };
        if self.labels[row] == 0.0 {
            minorities[row]
        } else if minorities[row] as f32 > 0.0 {
            -minorities[row]
        } else {
            1.0
        }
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
