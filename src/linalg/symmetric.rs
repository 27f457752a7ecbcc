//! Symmetric matrices and their factorisations.

use super::{PARALLEL_SIDE, SparseVector, Threads, add_scaled, dot, sparse_dot};
use crate::simd::Real;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef};
use rayon::prelude::*;

/// A symmetric matrix. Only entries (i, j) with i ≤ j are kept, at `i * side + j`.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Symmetric {
    /// Rows, and columns.
    pub side: usize,
    /// The upper triangle, in a row-major square.
    pub values: Vec<f64>,
}

impl Symmetric {
    /// All zeros.
    pub fn zeros(side: usize) -> Self {
        Self { side, values: vec![0.0; side * side] }
    }

    /// Entry (i, j), in either order.
    #[inline]
    pub fn at(&self, i: usize, j: usize) -> f64 {
        self.values[i.min(j) * self.side + i.max(j)]
    }

    /// Row `i`, from the diagonal on.
    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.side + i..(i + 1) * self.side]
    }

    /// Row `i`, from the diagonal on.
    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.values[i * self.side + i..(i + 1) * self.side]
    }

    /// Builds the rows in parallel. `fill` gets `i`, and row `i` from the diagonal on.
    pub fn from_rows(side: usize, fill: impl Fn(usize, &mut [f64]) + Sync) -> Self {
        let mut matrix = Self::zeros(side);
        let rows = matrix.values.par_chunks_mut(side.max(1)).with_min_len(PARALLEL_SIDE / 2);
        rows.enumerate().for_each(|(i, row)| fill(i, &mut row[i..]));
        matrix
    }

    /// Adds XᵀX to the leading `width` rows and columns. The rows of X lie `stride` apart.
    pub fn add_gram<T: Real>(&mut self, x: &[T], width: usize, stride: usize, scratch: &mut Vec<T>, threads: Threads) {
        let x = MatRef::from_row_major_slice_with_stride(x, x.len() / stride, width, stride);
        scratch.resize(width * width, T::of(0.0));
        triangular::matmul(
            MatMut::from_column_major_slice_mut(scratch, width, width),
            BlockStructure::TriangularLower,
            Accum::Replace,
            x.transpose(),
            BlockStructure::Rectangular,
            x,
            BlockStructure::Rectangular,
            T::of(1.0),
            threads.par(),
        );
        for (i, products) in scratch.chunks(width).enumerate() {
            for (sum, product) in self.row_mut(i).iter_mut().zip(&products[i..]) {
                *sum += product.wide();
            }
        }
    }

    /// VᵀAV, where V has these columns.
    pub fn between(&self, vectors: &[SparseVector]) -> Self {
        // Most vectors have one entry, and need no product.
        let image = |vector: &SparseVector| (vector.len() > 1).then(|| self.times_sparse(vector));
        let images: Vec<_> = vectors.par_iter().with_min_len(PARALLEL_SIDE / 4).map(image).collect();
        let firsts = Vec::from_iter(vectors.iter().map(|vector| vector[0]));
        Self::from_rows(vectors.len(), |a, row| {
            let (i, value) = firsts[a];
            for (b, entry) in (a..).zip(row) {
                *entry = match (&images[a], &images[b]) {
                    (Some(image), _) => sparse_dot(&vectors[b], image),
                    (None, Some(image)) => value * image[i],
                    (None, None) => value * firsts[b].1 * self.at(i, firsts[b].0),
                };
            }
        })
    }

    fn times_sparse(&self, vector: &SparseVector) -> Vec<f64> {
        let mut product = vec![0.0; self.side];
        for &(i, value) in vector {
            add_scaled(value, &self.row(i)[1..], &mut product[i + 1..]);
        }
        for (j, entry) in product.iter_mut().enumerate() {
            let row = &self.values[j * self.side..];
            *entry += vector.iter().filter(|&&(i, _)| i >= j).map(|&(i, value)| value * row[i]).sum::<f64>();
        }
        product
    }

    /// The eigenvalues and their unit vectors, from the smallest up.
    pub fn eigenpairs(&self) -> Vec<(f64, Vec<f64>)> {
        let eigen =
            MatRef::from_column_major_slice(&self.values, self.side, self.side).self_adjoint_eigen(faer::Side::Lower);
        let pairs = eigen
            .iter()
            .flat_map(|eigen| (0..self.side).map(|i| (eigen.S()[i], eigen.U().col(i).iter().copied().collect())));
        pairs.collect()
    }

    /// The Cholesky factor, if the matrix is positive definite.
    pub fn cholesky(mut self, threads: Threads) -> Option<Cholesky> {
        let side = self.side;
        let threads = threads.par();
        let needs = llt::factor::cholesky_in_place_scratch::<f64>(side, threads, Default::default());
        llt::factor::cholesky_in_place(
            MatMut::from_column_major_slice_mut(&mut self.values, side, side),
            Default::default(),
            threads,
            MemStack::new(&mut MemBuffer::new(needs)),
            Default::default(),
        )
        .ok()?;
        Some(Cholesky { side, upper: self.values })
    }
}

/// U with UᵀU = A, laid out as a [`Symmetric`] is.
pub struct Cholesky<T = f64> {
    side: usize,
    upper: Vec<T>,
}

impl Cholesky {
    /// U⁻¹, whose rows' dot products are the entries of A⁻¹.
    pub fn inverse_factor(&self) -> Symmetric {
        let mut inverse = Symmetric::zeros(self.side);
        faer::linalg::triangular_inverse::invert_lower_triangular(
            MatMut::from_column_major_slice_mut(&mut inverse.values, self.side, self.side),
            MatRef::from_column_major_slice(&self.upper, self.side, self.side),
            Threads::for_side(self.side).par(),
        );
        inverse
    }

    /// ln det A
    pub fn log_determinant(&self) -> f64 {
        (0..self.side).map(|i| 2.0 * self.row(i)[0].ln()).sum()
    }

    /// The same in f32, which is enough for a preconditioner.
    pub fn narrowed(&self) -> Cholesky<f32> {
        Cholesky { side: self.side, upper: self.upper.iter().map(|&entry| entry as f32).collect() }
    }
}

impl<T: Real> Cholesky<T> {
    fn row(&self, i: usize) -> &[T] {
        &self.upper[i * self.side + i..(i + 1) * self.side]
    }

    /// The least variance that any column keeps once the earlier ones are regressed out.
    pub fn smallest_pivot(&self) -> f64 {
        (0..self.side).map(|i| self.row(i)[0].wide().powi(2)).fold(1.0, f64::min)
    }

    /// x ← A⁻¹x
    pub fn solve(&self, x: &mut [T]) {
        for i in 0..x.len() {
            let row = self.row(i);
            let solved = x[i].wide() / row[0].wide();
            x[i] = T::of(solved);
            add_scaled(-solved, &row[1..], &mut x[i + 1..]);
        }
        for i in (0..x.len()).rev() {
            let row = self.row(i);
            x[i] = T::of((x[i].wide() - dot(&row[1..], &x[i + 1..])) / row[0].wide());
        }
    }
}
