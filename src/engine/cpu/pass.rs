//! One pass: fixed pieces of rows in parallel, each a tile at a time, added up in order.

use super::dense::{ROW_GROUP, Tile};
use super::gram;
use super::link::Rows;
use super::tile::{Job, MAX_TILE_ROWS, Partial, add_tile, padded};
use crate::Cancel;
use crate::engine::{Request, Sums, classes};
use crate::matrix::{Matrix, Order, Span};
use crate::simd::{MAX_LANES, Real};
use crate::{Result, linalg};
use fearless_simd::{Level, dispatch};

/// Sums in `T` move to f64 after this many tiles.
const TILES_PER_FLUSH: usize = 16;
/// A tile of this size stays in the first-level cache beside the next one.
const TILE_BYTES: usize = 14 << 10;

pub fn run<T: Real>(matrix: &Matrix, level: Level, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
    let shape = matrix.shape();
    let jobs: Vec<Job<T>> = requests.iter().map(|request| Job::new(request, shape)).collect();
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
        if let Some(gram) = request.want.gram(shape).filter(|_| total.sums.gram.side == 0) {
            total.sums.gram = gram::of_picks::<T>(matrix, &total.picks, gram, cancel)?;
        }
        classes::complete::<T>(matrix, request, &mut total.sums, cancel)?;
        Ok(total.sums)
    };
    totals.into_iter().zip(requests).map(finish).collect()
}

fn piece<'a, T: Real>(
    matrix: &'a Matrix,
    level: Level,
    jobs: &[Job<T>],
    spans: &[Span<'a>],
    cancel: &Cancel,
) -> Result<Vec<Partial<'a, T>>> {
    let shape = matrix.shape();
    let (columns, width) = (shape.dense_columns, shape.dense_columns.next_multiple_of(MAX_LANES));
    let mut partials: Vec<_> = jobs.iter().map(|job| Partial::new(shape, job.request.want)).collect();
    let mut rows = Rows::new(MAX_TILE_ROWS, shape.outputs());
    let (mut staged, mut trail) = (Vec::new(), matrix.trail());
    let as_staged = [padded(&vec![1.0; columns]), padded(&vec![0.0; columns])];

    for span in spans {
        let dense = &span.block.dense;
        let affine = dense.frame.to(matrix.frame());
        let units = [padded(&affine.factor), padded(&affine.term)];
        let in_range = |(short, &exact): (&T, &f64)| short.wide() == exact;
        let in_place = dense.as_rows_of::<T>().filter(|_| units[0].iter().zip(&affine.factor).all(in_range));
        let height = match TILE_BYTES / (size_of::<T>() * columns).max(1) {
            _ if dense.order == Order::ColumnMajor => MAX_TILE_ROWS,
            // Several outputs read a tile again and again, so a taller one repays the second-level cache.
            ..32 if shape.outputs() > 1 => 32,
            ..MAX_LANES => 2 * ROW_GROUP,
            fitting => (fitting / MAX_LANES * MAX_LANES).min(MAX_TILE_ROWS),
        };

        for (number, top) in span.rows.clone().step_by(height).enumerate() {
            let part = Span { rows: top..span.rows.end.min(top + height), ..*span };
            trail.visit(span.block, part.rows.clone());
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
                partials.iter_mut().for_each(|partial| partial.flush(shape));
            }
        }
    }

    drop(trail);

    // A narrow Gram matrix is cheap to keep for each piece, and its rows are still in cache.
    for (job, partial) in jobs.iter().zip(&mut partials) {
        partial.flush_sparse(shape);
        if let Some(gram) = job.request.want.gram(shape).filter(|gram| gram.side(shape) < linalg::PARALLEL_SIDE / 3) {
            partial.sums.gram = gram::of_picks::<T>(matrix, &std::mem::take(&mut partial.picks), gram, cancel)?;
        }
    }
    Ok(partials)
}
