//! Dense algebra. The only module that calls faer, and the home of the solver's vector loops.

use crate::simd::Real;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::householder;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

/// Matrices at least this wide are worth several threads.
pub const PARALLEL_SIDE: usize = 384;
/// Long vectors are split into runs of this length, whatever the number of threads.
pub const RUN: usize = 1 << 15;

fn threads_for(side: usize) -> Par {
    if side >= PARALLEL_SIDE { Par::rayon(0) } else { Par::Seq }
}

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
    pub fn add_gram<T: Real>(&mut self, x: &[T], width: usize, stride: usize, scratch: &mut Vec<T>) {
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
            threads_for(width),
        );
        for (i, products) in scratch.chunks(width).enumerate() {
            for (sum, product) in self.row_mut(i).iter_mut().zip(&products[i..]) {
                *sum += product.wide();
            }
        }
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
    pub fn cholesky(mut self) -> Option<Cholesky> {
        let (side, threads) = (self.side, threads_for(self.side));
        let needs = llt::factor::cholesky_in_place_scratch::<f64>(side, threads, Default::default());
        llt::factor::cholesky_in_place(
            MatMut::from_column_major_slice_mut(&mut self.values, side, side),
            Default::default(),
            threads,
            MemStack::new(&mut MemBuffer::new(needs)),
            Default::default(),
        )
        .ok()?;
        Some(Cholesky { upper: self })
    }
}

/// U with UᵀU = A.
pub struct Cholesky {
    upper: Symmetric,
}

impl Cholesky {
    /// The least variance that any column keeps once the earlier ones are regressed out.
    pub fn smallest_pivot(&self) -> f64 {
        (0..self.upper.side).map(|i| self.upper.at(i, i).powi(2)).fold(1.0, f64::min)
    }

    /// U⁻¹, whose rows' dot products are the entries of A⁻¹.
    pub fn inverse_factor(&self) -> Symmetric {
        let (side, mut inverse) = (self.upper.side, Symmetric::zeros(self.upper.side));
        faer::linalg::triangular_inverse::invert_lower_triangular(
            MatMut::from_column_major_slice_mut(&mut inverse.values, side, side),
            MatRef::from_column_major_slice(&self.upper.values, side, side),
            threads_for(side),
        );
        inverse
    }

    /// x ← A⁻¹x
    pub fn solve(&self, x: &mut [f64]) {
        for i in 0..x.len() {
            let row = self.upper.row(i);
            x[i] /= row[0];
            add_scaled(-x[i], &row[1..], &mut x[i + 1..]);
        }
        for i in (0..x.len()).rev() {
            let row = self.upper.row(i);
            x[i] = (x[i] - dot(&row[1..], &x[i + 1..])) / row[0];
        }
    }
}

/// A = QR, for a matrix with at least as many rows as columns.
pub struct Qr {
    /// Column by column: R from the diagonal up, and Q's reflections below it.
    packed: Vec<f64>,
    blocks: faer::Mat<f64>,
}

impl Qr {
    /// `columns` has A's columns one after another, each `height` long.
    pub fn new(mut columns: Vec<f64>, height: usize) -> Self {
        let (width, threads) = (columns.len() / height, threads_for(columns.len().isqrt()));
        let mut blocks = faer::Mat::zeros(qr::recommended_block_size::<f64>(height, width), width);
        let needs = qr::qr_in_place_scratch::<f64>(height, width, blocks.nrows(), threads, Default::default());
        qr::qr_in_place(
            MatMut::from_column_major_slice_mut(&mut columns, height, width),
            blocks.as_mut(),
            threads,
            MemStack::new(&mut MemBuffer::new(needs)),
            Default::default(),
        );
        Self { packed: columns, blocks }
    }

    fn height(&self) -> usize {
        self.packed.len() / self.blocks.ncols()
    }

    /// Column `j` of R, down to the diagonal.
    pub fn r(&self, j: usize) -> &[f64] {
        &self.packed[j * self.height()..][..=j]
    }

    /// Q·v
    pub fn times_q(&self, v: &[f64]) -> Vec<f64> {
        let (height, mut product) = (self.height(), v.to_vec());
        product.resize(height, 0.0);
        let needs = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>;
        householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
            MatRef::from_column_major_slice(&self.packed, height, v.len()),
            self.blocks.as_ref(),
            faer::Conj::No,
            MatMut::from_column_major_slice_mut(&mut product, height, 1),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(needs(height, self.blocks.nrows(), 1))),
        );
        product
    }
}

/// a·b, summed in an order that depends only on the length.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    if a.len() > RUN {
        let runs: Vec<f64> = a.par_chunks(RUN).zip(b.par_chunks(RUN)).map(|(a, b)| dot(a, b)).collect();
        return runs.iter().sum();
    }
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// y ← y + factor·x
pub fn add_scaled(factor: f64, x: &[f64], y: &mut [f64]) {
    if x.len() > RUN {
        return x.par_chunks(RUN).zip(y.par_chunks_mut(RUN)).for_each(|(x, y)| add_scaled(factor, x, y));
    }
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}

/// The vector of `entry(i)`, in parallel when it is long.
pub fn tabulate<T: Send>(len: usize, entry: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    if len <= RUN {
        return (0..len).map(entry).collect();
    }
    (0..len).into_par_iter().with_min_len(RUN).map(entry).collect()
}

/// Calls `visit(first index, run)` on runs of `values`, in parallel, and adds the results in order.
pub fn sum_runs<T: Send>(values: &mut [T], visit: impl Fn(usize, &mut [T]) -> f64 + Sync) -> f64 {
    if values.len() <= RUN {
        return visit(0, values);
    }
    let runs: Vec<f64> = values.par_chunks_mut(RUN).enumerate().map(|(i, run)| visit(i * RUN, run)).collect();
    runs.iter().sum()
}

/// Σ values
#[inline]
pub fn sum(values: &[f64]) -> f64 {
    let (groups, rest) = values.as_chunks::<8>();
    let sums = groups.iter().fold([0.0; 8], |sums, group| std::array::from_fn(|lane| sums[lane] + group[lane]));
    sums.iter().chain(rest).sum()
}

/// out ← left·right, or leftᵀ·right if its flag is set. All are row-major, and `out` and `right` are `width` wide.
pub fn multiply(out: &mut [f64], (left, transposed): (&[f64], bool), right: &[f64], width: usize) {
    let (rows, inner) = (out.len() / width, right.len() / width);
    let left = match transposed {
        true => MatRef::from_column_major_slice(left, rows, inner),
        false => MatRef::from_row_major_slice(left, rows, inner),
    };
    let (out, right) =
        (MatMut::from_row_major_slice_mut(out, rows, width), MatRef::from_row_major_slice(right, inner, width));
    faer::linalg::matmul::matmul(out, Accum::Replace, left, right, 1.0, threads_for(width / 16));
}
