//! What a preconditioner knows of the correlations between the head's columns, once they are standardised.

use super::members::{Member, Members};
use super::preconditioner::{Preconditioner, Scaling};
use crate::linalg::{self, Cholesky, RUN, Symmetric, Threads, view, view_mut};
use crate::random;
use crate::solve::costs;
use rayon::prelude::*;

/// The leading eigenvectors that are kept, and the members that they are found from.
pub const SUBSPACE_RANK: usize = 128;
pub const SUBSPACE_ROWS: usize = 2_048;
/// A block is made from this many members for each column.
pub const BLOCK_ROWS_PER_COLUMN: usize = 3;
/// Rows of a Gram matrix that are standardised at a time.
const TILE_ROWS: usize = 512;
/// Each is tried in turn on the unit diagonal, until rounding no longer makes a block indefinite.
const JITTERS: [f64; 3] = [2e-6, 1e-4, 1e-2];
/// No eigenvalue is taken to be below this, since a sample understates the small ones.
const LEAST_EIGENVALUE: f32 = 1e-4;
/// The directions outside the subspace are taken to have this share of its least eigenvalue.
const REMAINING_SHARE: f32 = 0.5;
const SUBSPACE_ITERATIONS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Nothing.
    Diagonal,
    /// One matrix for all outputs together: on the host, by its leading eigenvectors.
    Subspace,
    /// A Cholesky factor for each output.
    Blocks,
}

pub enum Correlation {
    Diagonal,
    Subspace(Subspace),
    /// An output whose factorisation failed has none.
    Blocks(Vec<Option<Cholesky<f32>>>),
}

impl Correlation {
    pub fn new(kind: Kind, members: &Members, preconditioner: &Preconditioner) -> Self {
        match kind {
            Kind::Diagonal => Self::Diagonal,
            Kind::Subspace => Self::Subspace(Subspace::new(members, preconditioner)),
            Kind::Blocks => {
                let outputs = (0..members.outputs()).into_par_iter().with_max_len(1);
                Self::Blocks(outputs.map(|output| block(members, output, &preconditioner.scaling(output))).collect())
            }
        }
    }

    /// Solves for each row of `heads`, which has one of `width` values for each output.
    pub fn solve(&self, heads: &mut [f32], width: usize) {
        match self {
            Self::Diagonal => {}
            Self::Subspace(subspace) => subspace.solve(heads, width),
            Self::Blocks(factors) => {
                let outputs = heads.par_chunks_mut(width).zip(factors).with_min_len(RUN.div_ceil(width * width));
                outputs.for_each(|(head, factor)| {
                    if let Some(factor) = factor {
                        factor.solve(head);
                    }
                });
            }
        }
    }

    /// The work of [`Self::solve`].
    pub fn work(&self, outputs: usize, width: usize) -> f64 {
        match self {
            Self::Diagonal => 0.0,
            Self::Subspace(_) => costs::subspace_solves(outputs as f64, width as f64, SUBSPACE_RANK as f64),
            Self::Blocks(_) => 0.5 * outputs as f64 * costs::triangular_solves(width as f64),
        }
    }
}

/// About `count` members, drawn systematically in proportion to their curvature. Theirs is reweighted.
fn thinned(list: &[Member], count: usize) -> Vec<Member> {
    if list.len() <= count {
        return list.to_vec();
    }
    // The heavy members are certain, which leaves more draws for the rest than a plain share would.
    let mut floor = list.iter().map(|member| f64::from(member.curvature)).sum::<f64>() / count as f64;
    for _ in 0..3 {
        let expected: f64 = list.iter().map(|member| (f64::from(member.curvature) / floor).min(1.0)).sum();
        floor *= expected / count as f64;
    }
    let mut kept = Vec::new();
    let mut position = 0.5;
    for member in list {
        position += (f64::from(member.curvature) / floor).min(1.0);
        if position >= 1.0 {
            position -= 1.0;
            kept.push(Member { curvature: member.curvature.max(floor as f32), ..*member });
        }
    }
    kept
}

/// Writes a row of √curvature·(x − mean)·scale for each member.
fn standardise(members: &Members, list: &[Member], scaling: &Scaling, out: &mut [f32]) {
    #[inline(always)]
    fn write(members: &Members, list: &[Member], scaling: &Scaling, out: &mut [f32]) {
        let mut x = vec![0.0; members.stride];
        for (position, (member, out)) in list.iter().zip(out.chunks_mut(scaling.scale.len())).enumerate() {
            members.packed_head(list.get(position + 1).unwrap_or(member)).prefetch();
            members.unpack_head(member, &mut x);
            let root = member.curvature.sqrt();
            for ((out, x), (mean, scale)) in out.iter_mut().zip(&x).zip(scaling.mean.iter().zip(scaling.scale)) {
                *out = root * (x - mean) * scale;
            }
        }
    }
    fearless_simd::dispatch!(crate::simd::level(), _ => write(members, list, scaling, out));
}

fn block(members: &Members, output: usize, scaling: &Scaling) -> Option<Cholesky<f32>> {
    let width = scaling.scale.len();
    let threads = if members.outputs() == 1 { Threads::for_side(width) } else { Threads::One };
    let mut gram = Symmetric::zeros(width);
    let mut tile = Vec::new();
    let mut scratch = Vec::new();
    let count = (BLOCK_ROWS_PER_COLUMN * width).max(TILE_ROWS);
    for list in thinned(&members.by_output[output], count).chunks(4 * TILE_ROWS) {
        tile.resize(list.len() * width, 0.0);
        standardise(members, list, scaling, &mut tile);
        gram.add_gram(&tile, width, width, &mut scratch, threads);
    }
    Some(factorise(gram, |j| scaling.data_share(j), threads)?.narrowed())
}

/// Adds the ridge's share to a Gram matrix of standardised columns, and factorises it.
pub fn factorise(mut gram: Symmetric, data_share: impl Fn(usize) -> f32, threads: Threads) -> Option<Cholesky> {
    let width = gram.side;
    // A column that thinning has largely missed still has its own curvature.
    for j in 0..width {
        let data_share = f64::from(data_share(j));
        let entry = &mut gram.row_mut(j)[0];
        *entry += super::missed_curvature(data_share, *entry) + 1.0 - data_share;
    }
    for jitter in JITTERS {
        let mut lifted = gram.clone();
        for j in 0..width {
            lifted.row_mut(j)[0] += jitter;
        }
        if let Some(factor) = lifted.cholesky(threads) {
            return Some(factor);
        }
    }
    None
}

/// Output k's matrix is taken to be ρₖ·C + (1 − ρₖ)·I, where C is the pooled correlation and ρₖ the data's share.
/// C is known along its leading eigenvectors, and has one value for all other directions.
pub struct Subspace {
    /// The eigenvectors, as rows.
    basis: Vec<f32>,
    /// For each output: its inverse outside the subspace, and a row with what each eigenvector adds to that.
    outside: Vec<f32>,
    corrections: Vec<f32>,
}

impl Subspace {
    fn new(members: &Members, preconditioner: &Preconditioner) -> Self {
        let width = preconditioner.head_width();
        let sample = pooled_sample(members, preconditioner);
        let (basis, eigenvalues) = leading_eigenvectors(&sample, width);
        // Scaled so that the eigenvalues of all directions have the mean 1.
        let mean = (linalg::dot(&sample, &sample) / width as f64).max(f64::MIN_POSITIVE);
        let eigenvalues: Vec<f32> =
            eigenvalues.iter().map(|value| ((value / mean) as f32).max(LEAST_EIGENVALUE)).collect();
        let remaining = REMAINING_SHARE * eigenvalues[0];

        let mut outside = Vec::new();
        let mut corrections = Vec::new();
        for output in 0..members.outputs() {
            let share = preconditioner.scaling(output).mean_data_share();
            let inverse = |eigenvalue: f32| 1.0 / (share * eigenvalue + 1.0 - share);
            outside.push(inverse(remaining));
            corrections.extend(eigenvalues.iter().map(|&eigenvalue| inverse(eigenvalue) - inverse(remaining)));
        }
        Self { basis, outside, corrections }
    }

    fn solve(&self, heads: &mut [f32], width: usize) {
        let rank = self.basis.len() / width;
        let basis = view(&self.basis, rank, width, width);
        let together = self.outside.len().div_ceil(rayon::current_num_threads()).max(16);
        heads.par_chunks_mut(together * width).enumerate().for_each(|(number, heads)| {
            let first = number * together;
            let outputs = heads.len() / width;
            let mut along = vec![0.0; outputs * rank];
            linalg::multiply(
                view_mut(&mut along, outputs, rank, rank),
                view(heads, outputs, width, width),
                basis.transpose(),
                Threads::One,
            );
            for (along, correction) in along.iter_mut().zip(&self.corrections[first * rank..]) {
                *along *= correction;
            }
            for (head, outside) in heads.chunks_mut(width).zip(&self.outside[first..]) {
                for entry in head {
                    *entry *= outside;
                }
            }
            linalg::add_product(
                view_mut(heads, outputs, width, width),
                view(&along, outputs, rank, rank),
                basis,
                Threads::One,
            );
        });
    }
}

/// Standardised rows, with about as many from each output.
fn pooled_sample(members: &Members, preconditioner: &Preconditioner) -> Vec<f32> {
    let width = preconditioner.head_width();
    let count = SUBSPACE_ROWS.div_ceil(members.outputs());
    let of_output = |(output, list): (usize, &Vec<Member>)| {
        let drawn = thinned(list, count);
        let mut rows = vec![0.0; drawn.len() * width];
        standardise(members, &drawn, &preconditioner.scaling(output), &mut rows);
        rows
    };
    members.by_output.par_iter().enumerate().map(of_output).collect::<Vec<_>>().concat()
}

/// The leading eigenvectors of YᵀY as rows, and their eigenvalues from the smallest up, by randomised subspace iteration.
fn leading_eigenvectors(y: &[f32], width: usize) -> (Vec<f32>, Vec<f64>) {
    let rows = y.len() / width;
    let rank = SUBSPACE_RANK.min(width).min(rows / 4).max(1);
    let y = view(y, rows, width, width);
    let threads = Threads::for_side(width);
    let mut mixture: Vec<f32> = (0..rank * rows).map(|i| random::uniform(1, i) - 0.5).collect();
    let mut basis = vec![0.0; rank * width];
    for _ in 0..SUBSPACE_ITERATIONS {
        linalg::multiply(view_mut(&mut basis, rank, width, width), view(&mixture, rank, rows, rows), y, threads);
        linalg::orthonormal_rows(&mut basis, width);
        linalg::multiply(
            view_mut(&mut mixture, rank, rows, rows),
            view(&basis, rank, width, width),
            y.transpose(),
            threads,
        );
    }
    let mut projected = vec![0.0; rank * rank];
    let mixture = view(&mixture, rank, rows, rows);
    linalg::multiply(view_mut(&mut projected, rank, rank, rank), mixture, mixture.transpose(), Threads::One);
    let projected = Symmetric { side: rank, values: projected.into_iter().map(f64::from).collect() };

    let mut eigenvalues = vec![0.0; rank];
    let mut rotation = vec![0.0; rank * rank];
    for (i, (value, vector)) in projected.eigenpairs().into_iter().enumerate() {
        eigenvalues[i] = value;
        for (out, entry) in rotation[i * rank..].iter_mut().zip(vector) {
            *out = entry as f32;
        }
    }
    let mut eigenvectors = vec![0.0; rank * width];
    let out = view_mut(&mut eigenvectors, rank, width, width);
    linalg::multiply(out, view(&rotation, rank, rank, rank), view(&basis, rank, width, width), threads);
    (eigenvectors, eigenvalues)
}
