//! Puts a matrix on the device: in working units, as f32, split into shards that each fit one buffer.

use super::adapter::{Context, failure};
use super::kernel::{MAX_FUSED_VECTORS, MAX_GROUPS, RUN};
use super::sparse::DeviceSparse;
use crate::matrix::{Matrix, Span, Sparse};
use crate::{Error, Result};
use rayon::prelude::*;
use std::ops::Range;
use wgpu::{Buffer, BufferUsages, MapMode};

/// Staging buffers in the ring. One is filled while the others are copied.
const RING: usize = 3;
const STAGING_BYTES: usize = 32 << 20;
/// What one thread converts at a time: it stays in cache on its way to the mapped memory.
const PIECE_BYTES: usize = 256 << 10;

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
            return Err(Error::Gpu(format!(
                "one row needs more of the GPU's memory than may be used{}",
                super::ADVICE
            )));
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
        return Err(Error::Gpu(format!("the data is too wide for this GPU's largest buffer{}", super::ADVICE)));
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
            *out = [block.labels[row], block.weight(row) as f32, block.offset(row) as f32, fold.into()];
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

/// Fills device buffers from several threads, through a ring of staging buffers or in place.
pub struct Uploader<'a> {
    context: &'a Context,
    in_place: bool,
    ring: std::collections::VecDeque<(Buffer, Option<wgpu::SubmissionIndex>)>,
    /// Whether every f32 so far was small enough for the kernels, which have no defined answer to an overflow.
    pub in_range: bool,
}

/// A four-byte value that can be uploaded.
pub trait Word: bytemuck::Pod + Send {
    fn in_range(self) -> bool;
}

impl Word for f32 {
    /// Sums of squares stay finite.
    fn in_range(self) -> bool {
        self.abs() < 1e15
    }
}

impl Word for u32 {
    fn in_range(self) -> bool {
        true
    }
}

impl<'a> Uploader<'a> {
    /// Buffers are mapped and written directly if the device shares the host's memory.
    pub fn new(context: &'a Context, tuning: super::Tuning) -> Self {
        let in_place =
            tuning.upload_in_place && context.device.features().contains(wgpu::Features::MAPPABLE_PRIMARY_BUFFERS);
        Self { context, in_place, ring: Default::default(), in_range: true }
    }

    /// A buffer of `rows * width` words. `fill` writes a range of rows into zeros.
    pub fn upload<T: Word>(
        &mut self,
        rows: usize,
        width: usize,
        fill: impl Fn(Range<usize>, &mut [T]) + Sync,
    ) -> Result<Buffer> {
        let (context, row_bytes) = (self.context, 4 * width);
        let route = if self.in_place { BufferUsages::MAP_WRITE } else { BufferUsages::COPY_DST };
        let target = context.buffer(rows * row_bytes, BufferUsages::STORAGE | route);
        if rows * width == 0 {
            return Ok(target);
        }
        if self.in_place {
            self.write(&target, None, 0..rows, width, &fill)?;
            return Ok(target);
        }
        let height = (STAGING_BYTES / row_bytes).max(1);
        for first in (0..rows).step_by(height) {
            let part = first..rows.min(first + height);
            let bytes = part.len() * row_bytes;
            let reused = (self.ring.len() == RING).then(|| self.ring.pop_front()).flatten();
            let (staging, last_use) = reused
                .filter(|(staging, _)| staging.size() >= bytes as u64)
                .unwrap_or_else(|| (context.buffer(bytes, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC), None));
            self.write(&staging, last_use, part, width, &fill)?;
            let mut encoder = context.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&staging, 0, &target, (first * row_bytes) as u64, bytes as u64);
            self.ring.push_back((staging, context.queue.submit([encoder.finish()])));
        }
        Ok(target)
    }

    fn write<T: Word>(
        &mut self,
        buffer: &Buffer,
        last_use: Option<wgpu::SubmissionIndex>,
        rows: Range<usize>,
        width: usize,
        fill: &(impl Fn(Range<usize>, &mut [T]) + Sync),
    ) -> Result<()> {
        let bytes = (4 * rows.len() * width).next_multiple_of(16);
        self.context.map(buffer, bytes, MapMode::Write, last_use)?;
        let mut view = buffer.get_mapped_range_mut(..bytes as u64).map_err(failure)?;
        let mut rest = view.slice(..);
        let height = (PIECE_BYTES / (4 * width)).max(32);
        let pieces = rows.clone().step_by(height).map(|first| first..rows.end.min(first + height));
        let pieces: Vec<_> =
            pieces.map(|rows| (rest.split_off(..4 * rows.len() * width).expect("room"), rows)).collect();
        let checks = pieces.into_par_iter().map_init(Vec::new, |words, (mut out, rows)| {
            words.clear();
            words.resize(rows.len() * width, T::zeroed());
            fill(rows, words);
            out.copy_from_slice(bytemuck::cast_slice(words));
            words.iter().fold(true, |fine, word| fine & word.in_range())
        });
        self.in_range &= checks.reduce(|| true, |a, b| a & b);
        drop(view);
        buffer.unmap();
        Ok(())
    }
}
