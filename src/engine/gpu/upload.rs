//! Puts a matrix on the device: in working units, as f32, split into shards that each fit one buffer.

use super::kernel::{MAX_FUSED_VECTORS, MAX_GROUPS, RUN};
use super::sparse::DeviceSparse;
use super::uploader::Uploader;
use crate::matrix::{Matrix, Span, Sparse};
use crate::{Error, Result};
use std::ops::Range;
use wgpu::Buffer;

/// Consecutive rows on the device.
pub struct Shard {
    pub rows: Range<usize>,
    /// Row-major, each row padded with zeros to whole vec4s.
    pub x: Buffer,
    /// As `shaders/shared/facts.wgsl` lays them out.
    pub facts: Buffer,
    /// The sparse columns, by row and then by column.
    pub sparse: Option<[DeviceSparse; 2]>,
}

/// Whether rows carry more than a label.
pub fn is_detailed(matrix: &Matrix) -> bool {
    matrix.blocks().iter().any(|block| block.weights.is_some() || block.offsets.is_some() || block.folds.is_some())
}

fn sparse_runs<'a>(
    matrix: &'a Matrix,
    rows: &Range<usize>,
) -> impl Iterator<Item = (&'a Sparse, Range<usize>)> + Clone + use<'a> {
    matrix.spans(rows.clone()).into_iter().filter_map(|span| Some((span.block.sparse.as_ref()?, span.rows)))
}

fn entries(matrix: &Matrix, rows: &Range<usize>) -> usize {
    sparse_runs(matrix, rows)
        .map(|(sparse, rows)| if rows.len() == sparse.rows() { sparse.entries() } else { sparse.span(rows).len() })
        .sum()
}

/// About what some rows take on the device.
pub fn bytes(matrix: &Matrix, rows: &Range<usize>) -> usize {
    let shape = matrix.shape();
    16 * (rows.len() * (1 + shape.dense_columns.div_ceil(4)) + entries(matrix, rows)) + 8 * shape.sparse_columns()
}

/// Splits rows into shards of at most `shard_bytes`, none of whose buffers exceeds `buffer_bytes`.
pub fn split(
    matrix: &Matrix,
    rows: Range<usize>,
    buffer_bytes: usize,
    shard_bytes: usize,
) -> Result<Vec<Range<usize>>> {
    let vectors = matrix.shape().dense_columns.div_ceil(4);
    // Keeps every dispatch over the rows of a shard within one axis.
    let most_rows = if vectors > MAX_FUSED_VECTORS { 4 * MAX_GROUPS } else { RUN * MAX_GROUPS };
    let height = (buffer_bytes / (16 * vectors.max(2 + matrix.shape().outputs() / 3))).min(most_rows);
    let (mut ranges, mut first) = (Vec::new(), rows.start);
    while first < rows.end {
        let mut range = first..rows.end.min(first + height);
        while !range.is_empty() && (4 * entries(matrix, &range) > buffer_bytes || bytes(matrix, &range) > shard_bytes) {
            range.end = first + range.len() * 7 / 8;
        }
        if range.is_empty() {
            return Err(Error::Gpu("one row needs more of the GPU's memory than may be used".into()));
        }
        first = range.end;
        ranges.push(range);
    }
    Ok(ranges)
}

pub fn shard(uploader: &mut Uploader, matrix: &Matrix, rows: Range<usize>, detailed: bool) -> Result<Shard> {
    let (vectors, sparse_columns) = (matrix.shape().dense_columns.div_ceil(4), matrix.shape().sparse_columns());
    // Sums of runs take a vec4 for each column, and at most as many again.
    if 32 * (vectors + sparse_columns) > uploader.context.adapter.largest_buffer() {
        return Err(Error::Gpu("the data is too wide for this GPU's largest buffer".into()));
    }
    let mut sparse = None;
    if sparse_columns > 0 {
        let by_row = Sparse::join(sparse_runs(matrix, &rows));
        sparse = Some([
            DeviceSparse::upload(uploader, &by_row)?,
            DeviceSparse::upload(uploader, &by_row.transposed(sparse_columns))?,
        ]);
    }
    let x = upload_rows(uploader, matrix, &rows, 4 * vectors, |span, out| {
        let dense = &span.block.dense;
        dense.tile(span.rows.clone(), &dense.frame.to(matrix.frame()), out, 4 * vectors);
    })?;
    let facts = upload_rows(uploader, matrix, &rows, if detailed { 4 } else { 1 }, |Span { block, rows, .. }, out| {
        if !detailed {
            return out.copy_from_slice(&block.labels[rows.clone()]);
        }
        for (row, out) in rows.clone().zip(out.as_chunks_mut().0) {
            let fold = block.folds.as_ref().map_or(u16::MAX, |folds| folds[row].into());
            *out = [block.packed_label(row) as f32, block.weight(row) as f32, block.offset(row) as f32, fold.into()];
        }
    })?;
    Ok(Shard { rows, x, facts, sparse })
}

/// Uploads `width` floats for each row, which `fill` writes one span at a time.
fn upload_rows(
    uploader: &mut Uploader,
    matrix: &Matrix,
    rows: &Range<usize>,
    width: usize,
    fill: impl Fn(&Span, &mut [f32]) + Sync,
) -> Result<Buffer> {
    uploader.upload(rows.len(), width, |part, mut out: &mut [f32]| {
        let mut trail = matrix.trail();
        for span in matrix.spans(rows.start + part.start..rows.start + part.end) {
            trail.visit(span.block, span.rows.clone());
            fill(&span, out.split_off_mut(..span.rows.len() * width).expect("room for every row"));
        }
    })
}
