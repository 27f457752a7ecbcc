//! One request on one tile: logits, the link, then the column sums while the rows are still in cache.

use super::dense::{self, Tile};
use super::gram::Pick;
use super::link::{self, Rows};
use super::sparse;
use crate::engine::{Request, Sums, Want};
use crate::matrix::{Shape, Span, Sparse};
use crate::simd::{MAX_LANES, Real};
use crate::{linalg, random};
use fearless_simd::Simd;
use std::ops::Range;

pub const MAX_TILE_ROWS: usize = 128;

/// A request, with its coefficients in the kernels' type and layout.
pub struct Job<'a, T> {
    pub request: &'a Request<'a>,
    shape: &'a Shape,
    /// For each output.
    dense: Vec<Vec<T>>,
    /// With all outputs of one column side by side.
    sparse: Vec<T>,
}

/// One request's running sums over one piece.
pub struct Partial<'a, T> {
    pub sums: Sums,
    /// Since the last flush, for the dense columns: Σ r·x of each output, then Σ h·x and Σ h·x².
    recent: Vec<Vec<T>>,
    /// The sparse columns' sums lie side by side until the end, so that an entry touches one cache line:
    /// Σ r·x and Σ h·x for one-hot columns, also Σ h·x² for others, and Σ r·x of each class.
    one_hot: Vec<[f64; 2]>,
    valued: Vec<[f64; 4]>,
    by_class: Vec<f64>,
    pub picks: Vec<Pick<'a>>,
}

pub fn padded<T: Real>(values: &[f64]) -> Vec<T> {
    let mut padded: Vec<T> = values.iter().map(|&value| T::of(value)).collect();
    padded.resize(values.len().next_multiple_of(MAX_LANES), T::of(0.0));
    padded
}

impl<'a, T: Real> Job<'a, T> {
    pub fn new(request: &'a Request<'a>, shape: &'a Shape) -> Self {
        assert_eq!(request.coefficients.len(), shape.parameters());
        let (theta, width, first, outputs) =
            (request.coefficients, 1 + shape.columns, 1 + shape.dense_columns, shape.outputs());
        let sparse = match outputs {
            1 => linalg::tabulate(width - first, |j| T::of(theta[first + j])),
            _ => {
                linalg::tabulate((width - first) * outputs, |i| T::of(theta[i % outputs * width + first + i / outputs]))
            }
        };
        Self { request, shape, dense: theta.chunks(width).map(|output| padded(&output[1..first])).collect(), sparse }
    }
}

impl<T: Real> Partial<'_, T> {
    pub fn new(shape: &Shape, want: Want) -> Self {
        let recent = vec![vec![T::of(0.0); shape.dense_columns.next_multiple_of(MAX_LANES)]; shape.outputs() + 2];
        Self {
            sums: Sums::zeros(shape, want),
            recent,
            one_hot: Vec::new(),
            valued: Vec::new(),
            by_class: Vec::new(),
            picks: Vec::new(),
        }
    }

    /// Moves the dense columns' recent sums to f64.
    pub fn flush(&mut self, shape: &Shape) {
        let totals =
            self.sums.gradient.chunks_mut(1 + shape.columns).chain([&mut self.sums.hx[..], &mut self.sums.hxx]);
        for (totals, recent) in totals.zip(&mut self.recent).filter(|(totals, _)| !totals.is_empty()) {
            totals[1..=shape.dense_columns]
                .iter_mut()
                .zip(&*recent)
                .for_each(|(total, recent)| *total += recent.wide());
            recent.fill(T::of(0.0));
        }
    }

    pub fn flush_sparse(&mut self, shape: &Shape) {
        let (first, outputs) = (1 + shape.dense_columns, shape.outputs());
        let one_hot = std::mem::take(&mut self.one_hot).into_iter().map(|[rx, hx]| [rx, hx, hx, 0.0]);
        for (j, [rx, hx, hxx, _]) in (first..).zip(one_hot).chain((first..).zip(std::mem::take(&mut self.valued))) {
            self.sums.gradient[j] += rx;
            self.sums.hx[j] += hx;
            self.sums.hxx[j] += hxx;
        }
        for (j, sums) in (first..).zip(std::mem::take(&mut self.by_class).chunks(outputs)) {
            sums.iter().enumerate().for_each(|(k, sum)| self.sums.gradient[k * (1 + shape.columns) + j] += sum);
        }
    }

    #[inline(always)]
    fn add_sparse(&mut self, entries: &Sparse, range: Range<usize>, job: &Job<T>, rows: &Rows<T>) {
        let (outputs, columns) = (job.dense.len(), job.shape.sparse_columns());
        if outputs > 1 {
            self.by_class.resize(job.sparse.len(), 0.0);
            sparse::add_class_sums(entries, range.clone(), &mut self.by_class, &rows.z, outputs);
        }
        let terms = |i: usize| (if outputs == 1 { rows.z[i].wide() } else { 0.0 }, rows.h[i].wide());
        match (job.request.want.has_curvature(), entries.values()) {
            (false, _) if outputs > 1 => {}
            (false, _) => {
                let gradient = self.sums.gradient[1 + job.shape.dense_columns..].as_chunks_mut().0;
                sparse::add_column_sums(entries, range, gradient, |i| [terms(i).0]);
            }
            (true, None) => {
                self.one_hot.resize(columns, [0.0; 2]);
                sparse::add_column_sums(entries, range, &mut self.one_hot, |i| terms(i).into());
            }
            (true, Some(_)) => {
                self.valued.resize(columns, [0.0; 4]);
                sparse::add_column_sums(entries, range, &mut self.valued, |i| {
                    [terms(i).0, terms(i).1, terms(i).1, 0.0]
                });
            }
        }
    }
}

#[inline(always)]
pub fn add_tile<'a, S: Simd, T: Real>(
    simd: S,
    span: &Span<'a>,
    tile: Tile<T>,
    job: &Job<T>,
    rows: &mut Rows<T>,
    partial: &mut Partial<'a, T>,
) {
    let (request, sums, outputs) = (job.request, &mut partial.sums, job.dense.len());
    let count = span.rows.len().next_multiple_of(MAX_LANES);
    load_rows(span, request, rows, count);
    // Only one output's kernels fetch the next tile.
    let tile_of = |output: usize| if output + 1 == outputs { tile } else { tile.without_prefetch() };
    for (output, (w, z)) in job.dense.iter().zip(rows.z.chunks_mut(MAX_TILE_ROWS)).enumerate() {
        dense::add_logits(simd, tile_of(output), w, z);
    }
    match &span.block.sparse {
        Some(entries) if outputs == 1 => sparse::add_logits(entries, span.rows.clone(), &job.sparse, &mut rows.z),
        Some(entries) => sparse::add_class_logits(entries, span.rows.clone(), &job.sparse, &mut rows.z, outputs),
        None => {}
    }
    if matches!(request.want, Want::LargestLogit) {
        sums.largest_logit = sums.largest_logit.max(largest_spread(rows, count));
        return;
    }

    let [loss, held_out_loss, h] =
        if outputs == 1 { link::logistic(simd, rows, count) } else { link::softmax(simd, rows, count) };
    sums.loss += loss;
    sums.held_out_loss += held_out_loss;
    if request.want.has_curvature() {
        sums.hx[0] += h;
        sums.hxx[0] += h;
    }
    for (output, r) in rows.z.chunks(MAX_TILE_ROWS).enumerate() {
        sums.gradient[output * (1 + job.shape.columns)] += crate::simd::sum(simd, &r[..count]);
        if request.want.has_curvature() && output + 1 == outputs {
            dense::add_column_sums::<S, T, true>(simd, tile, (r, &rows.h), &mut partial.recent[output..]);
        } else {
            dense::add_column_sums::<S, T, false>(simd, tile_of(output), (r, &rows.h), &mut partial.recent[output..]);
        }
    }
    if let Some(entries) = &span.block.sparse {
        partial.add_sparse(entries, span.rows.clone(), job, rows);
    }

    if let Some(gram) = request.want.gram(job.shape) {
        let mut chances = [0f32; MAX_TILE_ROWS];
        chances.iter_mut().zip(&rows.h[..count]).for_each(|(chance, h)| *chance = (gram.rate * h.wide()) as f32);
        let least = 1.0 / gram.rate;
        random::for_each_drawn(gram.seed, span.base + span.rows.start, &chances[..span.rows.len()], |i| {
            partial.picks.push(Pick {
                block: span.block,
                row: span.rows.start + i,
                weight: rows.h[i].wide().max(least),
            });
        });
    }
}

/// The largest spread of a row's logits. With one output, the other class's logit is zero.
#[inline(always)]
fn largest_spread<T: Real>(rows: &Rows<T>, count: usize) -> f64 {
    let first = |i: usize| if rows.z.len() == MAX_TILE_ROWS { 0.0 } else { rows.z[i].wide() };
    let (mut low, mut high) = ([0.0; MAX_TILE_ROWS], [0.0; MAX_TILE_ROWS]);
    for z in rows.z.chunks(MAX_TILE_ROWS) {
        for (i, z) in z[..count].iter().enumerate() {
            (low[i], high[i]) = (f64::min(low[i], z.wide() - first(i)), f64::max(high[i], z.wide() - first(i)));
        }
    }
    // The bits of non-negative floats order as the floats do, and integers' maxima vectorise.
    f64::from_bits(
        (0..count).map(|i| if rows.s[i].wide() > 0.0 { (high[i] - low[i]).to_bits() } else { 0 }).fold(0, u64::max),
    )
}

/// Fills in labels and weights, and starts each logit at the intercept plus the offset.
#[inline(always)]
fn load_rows<T: Real>(span: &Span, request: &Request, rows: &mut Rows<T>, count: usize) {
    #[inline(always)]
    fn fill<U: Copy, T>(out: &mut [T], values: &[U], rows: &Range<usize>, convert: impl Fn(U) -> T) {
        out.iter_mut().zip(&values[rows.clone()]).for_each(|(out, &value)| *out = convert(value));
    }
    let (block, outputs) = (span.block, rows.z.len() / MAX_TILE_ROWS);
    fill(&mut rows.y, &block.labels, &span.rows, |y| T::of(y.into()));
    match &block.weights {
        Some(weights) => fill(&mut rows.s, weights, &span.rows, T::of),
        None => rows.s[..count].fill(T::of(1.0)),
    }
    rows.s[span.rows.len()..count].fill(T::of(0.0));
    for (z, output) in
        rows.z.chunks_mut(MAX_TILE_ROWS).zip(request.coefficients.chunks(request.coefficients.len() / outputs))
    {
        z[..count].fill(T::of(output[0]));
        if let Some(offsets) =
            block.offsets.as_ref().filter(|_| outputs == 1 && !matches!(request.want, Want::LargestLogit))
        {
            fill(z, offsets, &span.rows, |offset| T::of(output[0] + offset));
        }
    }
    rows.held_out[..count].fill(T::of(0.0));
    if let (Some(folds), Some(held_out)) = (&block.folds, request.held_out) {
        for ((s, aside), &fold) in rows.s.iter_mut().zip(&mut rows.held_out).zip(&folds[span.rows.clone()]) {
            (*s, *aside) = if fold == held_out { (T::of(0.0), *s) } else { (*s, T::of(0.0)) };
        }
    }
}
