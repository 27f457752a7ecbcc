//! The null space of a Gram matrix, from a Cholesky factorisation with pivoting.

use super::{Symmetric, Threads};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt_pivoting::factor as pivoted;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Mat, MatMut};

/// (index, value) for each entry that is not zero.
pub type SparseVector = Vec<(usize, f64)>;

/// An entry of a null vector below this, in units of size 1, is rounding.
const LEAST_ENTRY: f64 = 1e-12;
/// Rounding puts null vectors off by about this over the smallest pivot. Their error is taken to be within these bounds.
const ROUNDING: f64 = 1e-14;
const ERRORS: [f64; 2] = [1e-9, 1e-5];
/// The most that is left of a free column in one row is about this many times the root mean square.
const PEAK_RESIDUAL: f64 = 5.0;
/// A preferred column is taken to be this many times longer.
const PREFERENCE: f64 = 3.0;

/// a·b
pub fn sparse_dot(a: &[(usize, f64)], b: &[f64]) -> f64 {
    a.iter().map(|&(index, value)| value * b[index]).sum()
}

/// What `rewrite` makes of the vector, written out to this length.
pub fn rewritten(vector: &[(usize, f64)], length: usize, rewrite: impl Fn(&mut [f64])) -> SparseVector {
    let mut dense = vec![0.0; length];
    for &(index, value) in vector {
        dense[index] = value;
    }
    rewrite(&mut dense);
    dense.into_iter().enumerate().filter(|&(_, value)| value != 0.0).collect()
}

/// Splits columns into independent ones, and free ones that those determine.
pub struct NullSpace {
    /// In ascending order.
    pub independent: Vec<usize>,
    /// A null vector for each free column. Its first entry is a 1 for that column, and the others are independent ones.
    pub vectors: Vec<SparseVector>,
    /// About the length of each column.
    pub sizes: Vec<f64>,
    /// A bound on the relative error of the vectors.
    pub error: f64,
}

impl NullSpace {
    /// Over the given columns. A column is free if the independent ones leave less than the share `least_pivot` of its
    /// square. Preferred columns are the first to become independent. `None` if the matrix is not finite.
    pub fn of(
        gram: &Symmetric,
        columns: &[usize],
        is_preferred: impl Fn(usize) -> bool,
        least_pivot: f64,
    ) -> Option<Self> {
        let sizes = Vec::from_iter(
            (0..gram.side).map(|j| gram.at(j, j).sqrt() / if is_preferred(j) { PREFERENCE } else { 1.0 }),
        );
        let (live, zeros): (Vec<usize>, Vec<usize>) = columns.iter().partition(|&&j| sizes[j] != 0.0);
        let side = live.len();
        let mut scaled = Symmetric::from_rows(side, |a, row| {
            for (entry, &other) in row.iter_mut().zip(&live[a..]) {
                *entry = gram.at(live[a], other) / sizes[live[a]] / sizes[other];
            }
        });
        let threads = Threads::for_side(side).par();
        let mut order = vec![0usize; side];
        let mut factor = MatMut::from_column_major_slice_mut(&mut scaled.values, side, side);
        let needs = pivoted::cholesky_in_place_scratch::<usize, f64>(side, threads, Default::default());
        let mut scratch = MemBuffer::new(needs);
        let stack = MemStack::new(&mut scratch);
        let most = pivoted::cholesky_in_place(
            factor.as_mut(),
            &mut order,
            &mut vec![0; side],
            threads,
            stack,
            Default::default(),
        )
        .ok()?
        .0
        .rank;
        let pivot = |j: usize| factor[(j, j)].powi(2);
        let rank = (0..most).find(|&j| pivot(j) < least_pivot).unwrap_or(most);
        let smallest_pivot = if rank > 0 { pivot(rank - 1) } else { 1.0 };
        // A free column may be determined only to the digits with which it was saved.
        let mut residual = 0.0;
        for (row, &place) in (rank..).zip(&order[rank..]) {
            let j = live[place];
            residual = f64::max(
                residual,
                gram.at(j, j) / sizes[j].powi(2) - factor.as_ref().get(row, ..rank).squared_norm_l2(),
            );
        }
        let error = f64::max(ROUNDING / smallest_pivot, PEAK_RESIDUAL * residual.sqrt()).clamp(ERRORS[0], ERRORS[1]);

        // The free columns are the independent ones times L₁₁⁻ᵀ·L₂₁ᵀ.
        let mut coefficients: Mat<f64> = factor.as_ref().get(rank.., ..rank).transpose().to_owned();
        solve_upper_triangular_in_place(
            factor.as_ref().get(..rank, ..rank).transpose(),
            coefficients.as_mut(),
            threads,
        );
        let mut independent = Vec::from_iter(order[..rank].iter().map(|&place| live[place]));
        let mut vectors = Vec::from_iter(zeros.into_iter().map(|j| vec![(j, 1.0)]));
        for (&place, coefficients) in order[rank..].iter().zip(coefficients.col_iter()) {
            let free = live[place];
            let mut vector = vec![(free, 1.0)];
            for (&j, &coefficient) in independent.iter().zip(coefficients.iter()) {
                if coefficient.abs() > LEAST_ENTRY {
                    vector.push((j, -coefficient * sizes[free] / sizes[j]));
                }
            }
            vectors.push(vector);
        }
        independent.sort_unstable();
        Some(Self { independent, vectors, sizes, error })
    }

    /// Subtracts the null vector that makes every free entry zero.
    pub fn clear_free(&self, x: &mut [f64]) {
        for vector in &self.vectors {
            let share = x[vector[0].0];
            for &(j, value) in vector {
                x[j] -= share * value;
            }
        }
    }
}
