//! One pass: fixed pieces of rows in parallel, each a tile at a time, added up in order.

use super::dense::{self, ROW_GROUP, Tile};
use super::gram::{self, Pick};
use super::link::{self, Rows};
use super::sparse;
use crate::engine::{Cancel, Request, Sums, Want};
use crate::matrix::{Matrix, Order, Span};
use crate::simd::{MAX_LANES, Real};
use crate::{Result, linalg, random};
use fearless_simd::{Level, Simd, dispatch};
use std::ops::Range;

/// Sums in `T` move to f64 after this many tiles.
const TILES_PER_FLUSH: usize = 16;
const MAX_TILE_ROWS: usize = 128;
/// A tile of this size stays in the first-level cache beside the next one.
const TILE_BYTES: usize = 14 << 10;

/// A request, with its coefficients in the kernels' type and layout.
struct Job<'a, T> {
    request: &'a Request<'a>,
    dense: Vec<T>,
    sparse: Vec<T>,
}

/// One request's running sums over one piece.
struct Partial<'a, T> {
    sums: Sums,
    /// Σ r·x, Σ h·x and Σ h·x² of the dense columns since the last flush.
    recent: [Vec<T>; 3],
    /// With curvature, the sparse columns' sums lie side by side until the end, so that an entry touches one cache line.
    /// One-hot columns need Σ r·x and Σ h·x. Others also need Σ h·x².
    one_hot: Vec<[f64; 2]>,
    valued: Vec<[f64; 4]>,
    picks: Vec<Pick<'a>>,
}

pub fn run<T: Real>(matrix: &Matrix, level: Level, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
    let shape = matrix.shape();
    let jobs: Vec<Job<T>> = (requests.iter())
        .map(|request| {
            assert_eq!(request.coefficients.len(), shape.parameters());
            let (dense, sparse) = request.coefficients[1..].split_at(shape.dense_columns);
            Job { request, dense: padded(dense), sparse: linalg::tabulate(sparse.len(), |j| T::of(sparse[j])) }
        })
        .collect();
    let pieces =
        matrix.map_pieces(matrix.pieces_for(shape.parameters()), |spans| piece(matrix, level, &jobs, &spans, cancel));

    let mut pieces = pieces.into_iter();
    let mut totals = pieces.next().expect("at least one piece")?;
    for partials in pieces {
        for (total, partial) in totals.iter_mut().zip(partials?) {
            total.sums.add(&partial.sums);
            total.picks.extend(partial.picks);
        }
    }
    let finish = |(mut total, request): (Partial<T>, &Request)| {
        if let Some(gram) = request.want.gram().filter(|_| total.sums.gram.side == 0) {
            total.sums.gram = gram::of_picks::<T>(matrix, &total.picks, gram, cancel)?;
        }
        Ok(total.sums)
    };
    totals.into_iter().zip(requests).map(finish).collect()
}

fn padded<T: Real>(values: &[f64]) -> Vec<T> {
    let mut padded: Vec<T> = values.iter().map(|&value| T::of(value)).collect();
    padded.resize(values.len().next_multiple_of(MAX_LANES), T::of(0.0));
    padded
}

fn piece<'a, T: Real>(
    matrix: &Matrix,
    level: Level,
    jobs: &[Job<T>],
    spans: &[Span<'a>],
    cancel: &Cancel,
) -> Result<Vec<Partial<'a, T>>> {
    let shape = matrix.shape();
    let (columns, width) = (shape.dense_columns, shape.dense_columns.next_multiple_of(MAX_LANES));
    let mut partials: Vec<_> = (jobs.iter())
        .map(|job| Partial {
            sums: Sums::zeros(shape, job.request.want),
            recent: std::array::from_fn(|_| vec![T::of(0.0); width]),
            one_hot: Vec::new(),
            valued: Vec::new(),
            picks: Vec::new(),
        })
        .collect();
    let mut rows = Rows::new(MAX_TILE_ROWS);
    let mut staged = Vec::new();
    let as_staged = [padded(&vec![1.0; columns]), padded(&vec![0.0; columns])];

    for span in spans {
        let dense = &span.block.dense;
        let affine = dense.frame.to(matrix.frame());
        let units = [padded(&affine.factor), padded(&affine.term)];
        let in_range = |(short, &exact): (&T, &f64)| short.wide() == exact;
        let in_place = dense.as_rows_of::<T>().filter(|_| units[0].iter().zip(&affine.factor).all(in_range));
        let height = match TILE_BYTES / (size_of::<T>() * columns).max(1) {
            _ if dense.order == Order::ColumnMajor => MAX_TILE_ROWS,
            ..MAX_LANES => 2 * ROW_GROUP,
            fitting => (fitting / MAX_LANES * MAX_LANES).min(MAX_TILE_ROWS),
        };

        for (number, top) in span.rows.clone().step_by(height).enumerate() {
            let part = Span { rows: top..span.rows.end.min(top + height), ..*span };
            let count = part.rows.len().next_multiple_of(ROW_GROUP);
            let whole = in_place.filter(|_| count == part.rows.len());
            let tile =
                match whole.and_then(|values| Tile::new(&values[top * columns..], columns, count, columns, &units)) {
                    Some(tile) => tile,
                    None => {
                        staged.resize(count * width, T::of(0.0));
                        dense.tile(part.rows.clone(), &affine, &mut staged, width);
                        Tile::new(&staged, width, count, columns, &as_staged).expect("padded rows").without_prefetch()
                    }
                };
            for (job, partial) in jobs.iter().zip(&mut partials) {
                dispatch!(level, simd => add_tile(simd, &part, tile, job, &mut rows, partial));
            }
            if (number + 1) % TILES_PER_FLUSH == 0 || part.rows.end == span.rows.end {
                cancel.check()?;
                partials.iter_mut().for_each(|partial| partial.flush(columns));
            }
        }
    }

    // A narrow Gram matrix is cheap to keep for each piece, and its rows are still in cache.
    for (job, partial) in jobs.iter().zip(&mut partials) {
        partial.flush_sparse(columns);
        if let Some(gram) = job.request.want.gram().filter(|gram| gram.side(shape) < linalg::PARALLEL_SIDE / 3) {
            partial.sums.gram = gram::of_picks::<T>(matrix, &std::mem::take(&mut partial.picks), gram, cancel)?;
        }
    }
    Ok(partials)
}

impl<T: Real> Partial<'_, T> {
    fn flush_sparse(&mut self, dense_columns: usize) {
        let (one_hot, valued) = (std::mem::take(&mut self.one_hot), std::mem::take(&mut self.valued));
        let one_hot = one_hot.into_iter().map(|[rx, hx]| [rx, hx, hx, 0.0]);
        for (j, [rx, hx, hxx, _]) in (1 + dense_columns..).zip(one_hot).chain((1 + dense_columns..).zip(valued)) {
            self.sums.gradient[j] += rx;
            self.sums.hx[j] += hx;
            self.sums.hxx[j] += hxx;
        }
    }

    fn flush(&mut self, columns: usize) {
        let totals = [&mut self.sums.gradient, &mut self.sums.hx, &mut self.sums.hxx];
        for (totals, recent) in totals.into_iter().zip(&mut self.recent).filter(|(totals, _)| !totals.is_empty()) {
            totals[1..=columns].iter_mut().zip(&*recent).for_each(|(total, recent)| *total += recent.wide());
            recent.fill(T::of(0.0));
        }
    }
}

#[inline(always)]
fn add_tile<'a, S: Simd, T: Real>(
    simd: S,
    span: &Span<'a>,
    tile: Tile<T>,
    job: &Job<T>,
    rows: &mut Rows<T>,
    partial: &mut Partial<'a, T>,
) {
    let (request, sums) = (job.request, &mut partial.sums);
    let count = span.rows.len().next_multiple_of(MAX_LANES);
    load_rows(span, request, rows, count);
    dense::add_logits(simd, tile, &job.dense, &mut rows.z);
    if let Some(entries) = &span.block.sparse {
        sparse::add_logits(entries, span.rows.clone(), &job.sparse, &mut rows.z);
    }
    if matches!(request.want, Want::LargestLogit) {
        let sizes = rows.z[..count].iter().zip(&rows.s).map(|(z, s)| if s.wide() > 0.0 { z.wide().abs() } else { 0.0 });
        // The bits of non-negative floats order as the floats do, and integers' maxima vectorise.
        sums.largest_logit = f64::from_bits(sizes.map(f64::to_bits).fold(sums.largest_logit.to_bits(), u64::max));
        return;
    }

    let [loss, held_out_loss, r, h] = link::logistic(simd, rows, count);
    sums.loss += loss;
    sums.held_out_loss += held_out_loss;
    sums.gradient[0] += r;
    if request.want.has_curvature() {
        sums.hx[0] += h;
        sums.hxx[0] += h;
        dense::add_column_sums::<S, T, true>(simd, tile, (&rows.z, &rows.h), &mut partial.recent);
    } else {
        dense::add_column_sums::<S, T, false>(simd, tile, (&rows.z, &rows.h), &mut partial.recent);
    }

    if let Some(entries) = &span.block.sparse {
        let (range, terms) = (span.rows.clone(), |i: usize| (rows.z[i].wide(), rows.h[i].wide()));
        if !request.want.has_curvature() {
            let gradient = sums.gradient[1 + span.block.dense.columns..].as_chunks_mut().0;
            sparse::add_column_sums(entries, range, gradient, |i| [terms(i).0]);
        } else if entries.values().is_none() {
            partial.one_hot.resize(job.sparse.len(), [0.0; 2]);
            sparse::add_column_sums(entries, range, &mut partial.one_hot, |i| terms(i).into());
        } else {
            partial.valued.resize(job.sparse.len(), [0.0; 4]);
            sparse::add_column_sums(entries, range, &mut partial.valued, |i| [terms(i).0, terms(i).1, terms(i).1, 0.0]);
        }
    }

    if let Want::Gram(gram) = request.want {
        let mut chances = [0f32; MAX_TILE_ROWS];
        chances.iter_mut().zip(&rows.h).for_each(|(chance, h)| *chance = (gram.rate * h.wide()) as f32);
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

/// Fills in labels and weights, and starts each logit at the intercept plus the offset.
#[inline(always)]
fn load_rows<T: Real>(span: &Span, request: &Request, rows: &mut Rows<T>, count: usize) {
    #[inline(always)]
    fn fill<U: Copy, T>(out: &mut [T], values: &[U], rows: &Range<usize>, convert: impl Fn(U) -> T) {
        out.iter_mut().zip(&values[rows.clone()]).for_each(|(out, &value)| *out = convert(value));
    }
    let (block, intercept) = (span.block, request.coefficients[0]);
    fill(&mut rows.y, &block.labels, &span.rows, |y| T::of(y.into()));
    match &block.weights {
        Some(weights) => fill(&mut rows.s, weights, &span.rows, T::of),
        None => rows.s[..count].fill(T::of(1.0)),
    }
    rows.s[span.rows.len()..count].fill(T::of(0.0));
    rows.z[..count].fill(T::of(intercept));
    if let Some(offsets) = block.offsets.as_ref().filter(|_| !matches!(request.want, Want::LargestLogit)) {
        fill(&mut rows.z, offsets, &span.rows, |offset| T::of(intercept + offset));
    }
    rows.held_out[..count].fill(T::of(0.0));
    if let (Some(folds), Some(held_out)) = (&block.folds, request.held_out) {
        for ((s, aside), &fold) in rows.s.iter_mut().zip(&mut rows.held_out).zip(&folds[span.rows.clone()]) {
            (*s, *aside) = if fold == held_out { (T::of(0.0), *s) } else { (*s, T::of(0.0)) };
        }
    }
}
