//! Two classes on one tile: logits, the link, then the column sums while the rows are still in cache.

use super::dense::{self, ROW_GROUP, padded};
use super::draws::Draws;
use super::link::{self, Rows, TILE_ROWS, Totals};
use super::pass::{Kernel, Partial, Step};
use super::sparse;
use crate::engine::{Request, Sampling, Sums, Want};
use crate::linalg;
use crate::matrix::{Shape, Span};
use crate::simd::{self, MAX_LANES, Real};
use fearless_simd::Simd;

/// A tile of this size stays in the first-level cache beside the next one.
const TILE_BYTES: usize = 14 << 10;

/// A request, with its coefficients in the kernels' type.
pub struct Binary<'a, T> {
    request: &'a Request<'a>,
    shape: &'a Shape,
    dense: Vec<T>,
    sparse: Vec<T>,
}

/// Running sums over the columns.
pub struct Columns<T> {
    /// Σ r·x, Σ h·x and Σ h·x² of the dense columns, since the last flush.
    recent: [Vec<T>; 3],
    /// The same before it, each after the intercept's place.
    dense: [Vec<f64>; 3],
    /// A sparse column's sums lie side by side, so that an entry touches one cache line:
    /// Σ r·x alone, with Σ h·x for one-hot columns, or also with Σ h·x² for others.
    plain: Vec<[f64; 1]>,
    one_hot: Vec<[f64; 2]>,
    valued: Vec<[f64; 4]>,
}

impl<'a, T: Real> Kernel<'a, T> for Binary<'a, T> {
    type Columns = Columns<T>;
    const READS_IN_PLACE: bool = true;

    fn new(request: &'a Request<'a>, shape: &'a Shape) -> Self {
        let (dense, sparse) = request.coefficients[1..].split_at(shape.dense_columns);
        Self { request, shape, dense: padded(dense), sparse: linalg::tabulate(sparse.len(), |j| T::of(sparse[j])) }
    }

    fn tile_rows(shape: &Shape) -> usize {
        match TILE_BYTES / (size_of::<T>() * shape.dense_columns).max(1) {
            ..MAX_LANES => 2 * ROW_GROUP,
            fitting => (fitting / MAX_LANES * MAX_LANES).min(TILE_ROWS),
        }
    }

    fn no_columns(&self) -> Columns<T> {
        Columns {
            recent: std::array::from_fn(|_| vec![T::of(0.0); self.dense.len()]),
            dense: std::array::from_fn(|_| vec![0.0; 1 + self.shape.dense_columns]),
            plain: Vec::new(),
            one_hot: Vec::new(),
            valued: Vec::new(),
        }
    }

    #[inline(always)]
    fn add_tile<S: Simd>(
        &self,
        simd: S,
        step: &Step<'a, '_, T>,
        rows: &mut Rows<T>,
        partial: &mut Partial<'a, Columns<T>>,
    ) {
        let Step { span, tile, .. } = step;
        let want = self.request.want;
        rows.load(span, self.request);
        dense::add_logits(simd, *tile, &self.dense, &mut rows.z);
        if let Some(entries) = &span.block.sparse {
            sparse::add_logits(entries, span.rows.clone(), &self.sparse, &mut rows.z);
        }
        let totals = match want {
            Want::LargestLogit => return partial.add_spread(rows.largest_spread()),
            Want::Sketch(sampling) => link_and_draw(simd, step, rows, &mut partial.draws, sampling),
            _ => link::logistic(simd, rows),
        };
        partial.add_totals(totals);
        if let Want::Gram(gram) = want {
            partial.draws.add_picks(span, rows, gram);
        }
        if !step.sums_columns {
            return;
        }

        let columns = &mut partial.columns;
        columns.dense[0][0] += simd::sum(simd, &rows.z[..rows.count]);
        if want.has_curvature() {
            dense::add_column_sums::<S, T, true>(simd, *tile, (&rows.z, &rows.h), &mut columns.recent);
        } else {
            dense::add_column_sums::<S, T, false>(simd, *tile, (&rows.z, &rows.h), &mut columns.recent);
        }
        self.add_sparse_sums(span, rows, columns);
    }

    fn flush(&self, columns: &mut Columns<T>) {
        for (totals, recent) in columns.dense.iter_mut().zip(&mut columns.recent) {
            dense::flush(recent, &mut totals[1..]);
        }
    }

    fn add_up(&self, pieces: &[Columns<T>], sums: &mut Sums) {
        let first = 1 + self.shape.dense_columns;
        for (which, totals) in [&mut sums.gradient, &mut sums.hx, &mut sums.hxx].into_iter().enumerate() {
            if totals.is_empty() {
                continue;
            }
            for piece in pieces {
                linalg::add_scaled(1.0, &piece.dense[which], totals);
            }
            linalg::for_runs(&mut totals[first..], |start, totals| {
                for piece in pieces {
                    sparse::add_component(&piece.plain, start, which, totals);
                    // A one-hot column's squares are its values.
                    sparse::add_component(&piece.one_hot, start, which.min(1), totals);
                    sparse::add_component(&piece.valued, start, which, totals);
                }
            });
        }
    }
}

/// It stays out of line, so that the other passes keep their registers.
#[inline(never)]
fn link_and_draw<S: Simd, T: Real>(
    simd: S,
    step: &Step<T>,
    rows: &mut Rows<T>,
    draws: &mut Draws,
    sampling: Sampling,
) -> Totals {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut logits = [T::of(0.0); TILE_ROWS];
            logits.copy_from_slice(rows.of_class(0));
            let totals = link::logistic(simd, rows);
            draws.add_pairs_of_two(&step.span, rows, &logits, sampling);
            draws.copy_rows(&step.span, step.affine, sampling);
            totals
        },
    )
}

impl<T: Real> Binary<'_, T> {
    #[inline(always)]
    fn add_sparse_sums(&self, span: &Span, rows: &Rows<T>, columns: &mut Columns<T>) {
        let Some(entries) = &span.block.sparse else { return };
        let range = span.rows.clone();
        let r = |i: usize| rows.z[i].wide();
        let h = |i: usize| rows.h[i].wide();
        if !self.request.want.has_curvature() {
            columns.plain.resize(self.sparse.len(), [0.0]);
            sparse::add_column_sums(entries, range, &mut columns.plain, |i| [r(i)]);
        } else if entries.values().is_none() {
            columns.one_hot.resize(self.sparse.len(), [0.0; 2]);
            sparse::add_column_sums(entries, range, &mut columns.one_hot, |i| [r(i), h(i)]);
        } else {
            columns.valued.resize(self.sparse.len(), [0.0; 4]);
            sparse::add_column_sums(entries, range, &mut columns.valued, |i| [r(i), h(i), h(i), 0.0]);
        }
    }
}
