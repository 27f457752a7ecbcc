//! Matrix products on views of slices.

use super::PARALLEL_SIDE;
use crate::simd::Real;
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

/// How many threads an operation may use.
#[derive(Clone, Copy)]
pub enum Threads {
    /// For callers that share out the work themselves.
    One,
    /// All of the current pool.
    All,
}

impl Threads {
    /// What suits a square matrix with this many rows.
    pub fn for_side(side: usize) -> Self {
        if side >= PARALLEL_SIDE { Self::All } else { Self::One }
    }

    pub(super) fn par(self) -> Par {
        match self {
            Self::One => Par::Seq,
            Self::All => Par::rayon(0),
        }
    }
}

/// A row-major matrix, whose rows lie `stride` apart.
pub fn view<T>(values: &[T], rows: usize, columns: usize, stride: usize) -> MatRef<'_, T> {
    MatRef::from_column_major_slice_with_stride(values, columns, rows, stride).transpose()
}

/// The same, to write to.
pub fn view_mut<T>(values: &mut [T], rows: usize, columns: usize, stride: usize) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_with_stride_mut(values, columns, rows, stride).transpose_mut()
}

/// out ← left·right
pub fn multiply<T: Real>(out: MatMut<T>, left: MatRef<T>, right: MatRef<T>, threads: Threads) {
    matmul(out, Accum::Replace, left, right, T::of(1.0), threads.par());
}

/// out ← left·upper, where only the upper triangle counts. On one thread.
pub fn multiply_by_upper(out: MatMut<f64>, left: MatRef<f64>, upper: MatRef<f64>) {
    use faer::linalg::matmul::triangular::{
        self,
        BlockStructure::{Rectangular, TriangularUpper},
    };
    triangular::matmul(out, Rectangular, Accum::Replace, left, Rectangular, upper, TriangularUpper, 1.0, Par::Seq);
}

/// out ← out + left·right
pub fn add_product<T: Real>(out: MatMut<T>, left: MatRef<T>, right: MatRef<T>, threads: Threads) {
    matmul(out, Accum::Add, left, right, T::of(1.0), threads.par());
}

/// Replaces the rows of a row-major matrix by an orthonormal basis that spans them. They are no more than its columns.
pub fn orthonormal_rows(values: &mut [f32], columns: usize) {
    let rows = values.len() / columns;
    let basis = view(values, rows, columns, columns).transpose().qr().compute_thin_Q();
    view_mut(values, rows, columns, columns).copy_from(basis.transpose());
}
