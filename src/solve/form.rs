//! The names of the forms of curvature.

use serde::{Deserialize, Serialize};

/// A form of curvature.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Form {
    /// The Gram matrix of sums of sparse columns, from a sample of the rows, with the exact diagonal.
    GroupedGram,
    /// The Gram matrix of a sample of the rows.
    SampledGram,
    /// Conjugate gradients on a sketch, preconditioned by each class's diagonal.
    DiagonalSketch,
    /// The same, with the leading eigenvectors of all classes together.
    SubspaceSketch,
    /// The same, with a Cholesky factor for each class.
    BlockSketch,
    /// Coordinate descent on a sketch's columns, under L1.
    ColumnSketch,
    /// The whole Hessian, from every row.
    Exact,
    /// None: the rows are visited one at a time, before or in place of Newton's method.
    DualAscent,
}

impl Form {
    pub(super) fn is_sketch(self) -> bool {
        matches!(self, Self::DiagonalSketch | Self::SubspaceSketch | Self::BlockSketch | Self::ColumnSketch)
    }
}
