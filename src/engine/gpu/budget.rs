//! How the memory of a device is shared out, and the shards that follow from that.

use super::recorder::SUBMISSION_SECONDS;
use super::scores::Layout;
use super::{Adapter, Power, Tuning, upload};
use crate::matrix::Matrix;
use crate::{Error, Result};
use std::ops::Range;

/// A shard is large enough to fill a card with one dispatch, and small enough to stream.
const MOST_SHARD_BYTES: usize = 512 << 20;
/// The limits of one working buffer.
const MOST_SCRATCH_BYTES: usize = 256 << 20;
const LEAST_SCRATCH_BYTES: usize = 1 << 20;
/// Work takes about this many working buffers and, where rows stream, as many shards.
const BUFFERS_AT_WORK: usize = 3;
/// A shard or a working buffer takes at most the memory divided by this.
const SHARE: usize = 4 * BUFFERS_AT_WORK;
/// A device that fails with less than this is given up.
const LEAST_MEMORY: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Budget {
    memory: usize,
    /// What all rows take, and their scores for the models that share a product.
    data_bytes: usize,
    score_bytes: usize,
    rows: usize,
    /// The adapter's limit, and the one for data.
    largest_buffer: usize,
    buffer_bytes: usize,
    /// One product must not run into a driver's watchdog.
    most_rows: usize,
}

impl Budget {
    pub fn new(matrix: &Matrix, rows: &Range<usize>, adapter: &Adapter, tuning: Tuning) -> Self {
        let shape = matrix.shape();
        let mut layout = Layout::fullest(shape);
        let folds = matrix.blocks().iter().filter_map(|block| block.folds.as_ref()?.iter().max()).max();
        // Each fold has a model, and so have all rows.
        layout.models = layout.models.min(folds.map_or(1, |&last| usize::from(last) + 2));
        let multiply_adds = SUBMISSION_SECONDS * adapter.power().multiply_adds.max(Power::INTEGRATED.multiply_adds);
        Self {
            memory: tuning.memory,
            data_bytes: upload::bytes(matrix, rows),
            score_bytes: 16 * layout.stride() * rows.len(),
            rows: rows.len(),
            largest_buffer: adapter.largest_buffer(),
            buffer_bytes: tuning.buffer_bytes.min(adapter.largest_buffer()),
            most_rows: multiply_adds as usize / (4 * layout.logits() * shape.dense_columns.max(1)),
        }
    }

    /// The most that one working buffer should take.
    pub fn scratch_bytes(self) -> usize {
        (self.memory / SHARE).clamp(LEAST_SCRATCH_BYTES, MOST_SCRATCH_BYTES).min(self.largest_buffer)
    }

    fn shard_bytes(self) -> usize {
        if self.needed() <= self.memory { MOST_SHARD_BYTES } else { (self.memory / SHARE).min(MOST_SHARD_BYTES) }
    }

    /// What it takes for all rows to stay.
    fn needed(self) -> usize {
        self.data_bytes + BUFFERS_AT_WORK * self.scratch_bytes().min(self.score_bytes.max(self.data_bytes / 16))
    }

    /// The next to try after running out of memory, with this many bytes of rows on the device.
    pub fn lowered(self, held: usize) -> Option<Self> {
        let tried = self.memory.min(self.needed());
        let memory = held.clamp(tried / 4, tried / 4 * 3);
        (memory >= LEAST_MEMORY).then_some(Self { memory, ..self })
    }

    /// How many of the shards stay on the device.
    pub fn staying(self, matrix: &Matrix, shards: &[Range<usize>]) -> usize {
        if self.needed() <= self.memory {
            return shards.len();
        }
        let at_work = BUFFERS_AT_WORK * (self.shard_bytes() + self.scratch_bytes());
        let room = self.memory - at_work.min(self.memory / 2);
        let mut bytes = 0;
        for (number, rows) in shards.iter().enumerate() {
            bytes += upload::bytes(matrix, rows);
            if bytes > room {
                return number;
            }
        }
        shards.len()
    }

    /// Splits rows into shards, which are of about equal height unless their sparse entries differ.
    pub fn split(self, matrix: &Matrix, rows: Range<usize>) -> Result<Vec<Range<usize>>> {
        let row_bytes = 16 * matrix.shape().dense_columns.div_ceil(4).max(1);
        let for_data = (self.buffer_bytes / row_bytes).min(self.shard_bytes() / (16 + row_bytes));
        let for_scores = self.scratch_bytes() / (self.score_bytes / self.rows);
        let most = for_data.min(for_scores).min(self.most_rows).max(1);
        let height = rows.len().div_ceil(rows.len().div_ceil(most));

        let is_too_large = |rows: &Range<usize>| {
            4 * upload::entries(matrix, rows) > self.buffer_bytes || upload::bytes(matrix, rows) > self.shard_bytes()
        };
        let mut shards = Vec::new();
        let mut first = rows.start;
        while first < rows.end {
            let mut shard = first..rows.end.min(first + height);
            while !shard.is_empty() && is_too_large(&shard) {
                shard.end = first + shard.len() * 7 / 8;
            }
            if shard.is_empty() {
                return Err(Error::Gpu("one row needs more of the GPU's memory than may be used".into()));
            }
            first = shard.end;
            shards.push(shard);
        }
        Ok(shards)
    }
}
