//! The Gram matrix of the rows that a pass has drawn.

use crate::Cancel;
use crate::Result;
use crate::engine::{Gram, Groups};
use crate::linalg::{PARALLEL_SIDE, Symmetric, Threads};
use crate::matrix::{Block, Matrix, Trail, with_values};
use crate::simd::{MAX_LANES, Real};
use rayon::prelude::*;

/// A drawn row.
#[derive(Clone, Copy)]
pub struct Pick<'a> {
    pub block: &'a Block,
    pub row: usize,
    pub weight: f64,
}

/// Σ weight·xxᵀ over the picks, which are in row order.
pub fn of_picks<T: Real>(matrix: &Matrix, picks: &[Pick], gram: Gram, cancel: &Cancel) -> Result<Symmetric> {
    let side = gram.side(matrix.shape());
    let width = 1 + gram.groups.map_or(matrix.shape().dense_columns, |groups| groups.dense);
    // A wide product uses every thread by itself. Otherwise the rows are shared out.
    let most = if side >= PARALLEL_SIDE { rayon::current_num_threads().min(8) } else { 16 };
    let parts = if width >= PARALLEL_SIDE { 1 } else { (picks.len() * side / (1 << 21)).clamp(1, most) };
    if parts == 1 {
        return of_part::<T>(matrix, picks, gram, width, cancel);
    }
    let parts = picks.par_chunks(picks.len().div_ceil(parts));
    let parts: Vec<_> = parts.map(|picks| of_part::<T>(matrix, picks, gram, width, cancel)).collect::<Result<_>>()?;
    let add = |mut total: Symmetric, part: Symmetric| {
        crate::linalg::add_scaled(1.0, &part.values, &mut total.values);
        total
    };
    Ok(parts.into_iter().reduce(add).expect("several parts"))
}

fn of_part<T: Real>(matrix: &Matrix, picks: &[Pick], gram: Gram, width: usize, cancel: &Cancel) -> Result<Symmetric> {
    let mut total = Symmetric::zeros(gram.side(matrix.shape()));
    let stride = width.next_multiple_of(MAX_LANES);
    let (mut tile, mut scratch, mut entries) = (Vec::new(), Vec::new(), Default::default());
    let mut trail = matrix.trail();
    for picks in picks.chunks(if total.side >= PARALLEL_SIDE { 2048 } else { 512 }) {
        cancel.check()?;
        tile.resize(picks.len() * stride, T::of(0.0));
        if width >= PARALLEL_SIDE {
            let strips = picks.par_chunks(128).zip(tile.par_chunks_mut(128 * stride));
            strips.for_each(|(picks, tile)| gather(matrix, picks, gram.groups, (tile, stride), &mut matrix.trail()));
        } else {
            gather(matrix, picks, gram.groups, (&mut tile, stride), &mut trail);
        }
        total.add_gram(&tile, width, stride, &mut scratch, Threads::for_side(width));
        if width < total.side {
            super::sparse_gram::add(&mut total, picks, gram.groups, (&tile, width, stride), &mut entries, &mut trail);
        }
    }
    Ok(total)
}

/// Writes √weight·[1, dense columns or their groups] for each pick.
fn gather<'a, T: Real>(
    matrix: &Matrix,
    picks: &[Pick<'a>],
    groups: Option<&Groups>,
    (tile, stride): (&mut [T], usize),
    trail: &mut Trail<'a>,
) {
    let columns = matrix.shape().dense_columns;
    let grouped = groups.iter().flat_map(|groups| &groups.of_column[..columns]).enumerate();
    let members =
        Vec::from_iter(grouped.filter(|(_, group)| **group != Groups::NONE).map(|(j, &group)| (j, 1 + group as usize)));
    let mut done = 0;
    let stretch = if matrix.is_paged() { (1usize << 20).div_ceil(columns.max(1)) } else { usize::MAX };
    for picks in picks.chunk_by(|a, b| std::ptr::eq(a.block, b.block) && a.row / stretch == b.row / stretch) {
        trail.visit(picks[0].block, picks[0].row..picks[picks.len() - 1].row + 1);
        let dense = &picks[0].block.dense;
        let (rows, affine) = (picks.iter().map(|pick| pick.row), dense.frame.to(matrix.frame()));
        let tile = &mut tile[done * stride..][..picks.len() * stride];
        done += picks.len();
        if groups.is_none() {
            dense.gather(rows, &affine, &mut tile[1..], stride);
            continue;
        }
        tile.fill(T::of(0.0));
        let (row_stride, column_stride) = dense.strides();
        with_values!(&dense.values, values => for (row, out) in rows.zip(tile.chunks_mut(stride)) {
            for &(j, place) in &members {
                let stored = values[row * row_stride + j * column_stride].wide();
                out[place] += T::of(stored * affine.factor[j] + affine.term[j]);
            }
        });
    }
    #[inline(always)]
    fn weigh<T: Real>(picks: &[Pick], tile: &mut [T], stride: usize) {
        for (pick, row) in picks.iter().zip(tile.chunks_mut(stride)) {
            let root = T::of(pick.weight.sqrt());
            row.as_chunks_mut::<MAX_LANES>().0.iter_mut().for_each(|lanes| *lanes = lanes.map(|x| x * root));
            row[0] = root;
        }
    }
    fearless_simd::dispatch!(crate::simd::level(), _ => weigh(picks, tile, stride));
}
