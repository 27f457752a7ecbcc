//! The Gram matrix of drawn rows with dense columns, summed on the device.

use super::kernel::{BUSY_GROUPS, GRAM_BATCH, Kernel, MAX_FUSED_VECTORS};
use super::params::Params;
use super::recorder::{Recorder, Scratch};
use super::results::{Results, Ticket};
use super::sums::Records;
use super::upload::Shard;
use crate::engine::Gram;
use crate::linalg::Symmetric;
use crate::matrix::Shape;
use wgpu::Buffer;

/// The rows that one workgroup adds to its record in a dispatch.
const SHORTEST_SLICE: usize = 4 * GRAM_BATCH;
const LONGEST_SLICE: usize = 4_096;

/// A Gram matrix that is being recorded, shard by shard.
pub struct PendingGram {
    /// vec4s in a row, without the intercept's.
    vectors: usize,
    /// vec4s along one side of a tile.
    side: usize,
    tiles: usize,
    /// Slices that are worked on at once, each into a record of its own.
    slices: usize,
    records: Buffer,
    sum: Option<Ticket>,
}

impl PendingGram {
    /// `None` if the host has to sum it. `number` tells it from others that are in use.
    pub fn new(
        recorder: &mut Recorder,
        shape: &Shape,
        gram: Gram,
        number: usize,
        scratch_bytes: usize,
    ) -> Option<Self> {
        let vectors = shape.dense_columns.div_ceil(4);
        if gram.groups.is_some() || shape.sparse_columns() > 0 || !(1..=MAX_FUSED_VECTORS).contains(&vectors) {
            return None;
        }
        let side = if vectors < 8 { 8 } else { 16 };
        let across = (vectors + 1).div_ceil(side);
        let tiles = across * (across + 1) / 2;
        let record_bytes = 64 * tiles * side * side;
        let slices = BUSY_GROUPS.div_ceil(tiles).min(shape.rows.div_ceil(SHORTEST_SLICE));
        let slices = slices.min(scratch_bytes / record_bytes).max(1);
        let records = recorder.cleared(Scratch::Gram(number), slices * record_bytes);
        Some(Self { vectors, side, tiles, slices, records, sum: None })
    }

    fn record_width(&self) -> usize {
        self.tiles * self.side * self.side * 4
    }

    /// Where entry (i, j) lies in a record, for i ≤ j.
    fn index(&self, i: usize, j: usize) -> usize {
        let (tile_row, tile_column) = (i / 4 / self.side, j / 4 / self.side);
        let tile = tile_column * (tile_column + 1) / 2 + tile_row;
        let patch = (tile * self.side + i / 4 % self.side) * self.side + j / 4 % self.side;
        16 * patch + 4 * (i % 4) + j % 4
    }

    /// Adds the rows of a shard that `pairs` lists.
    pub fn add(&self, recorder: &mut Recorder, shard: &Shard, pairs: &Buffer, count: usize) {
        let rounds = count.div_ceil(self.slices).clamp(SHORTEST_SLICE, LONGEST_SLICE);
        for first in (0..count).step_by(rounds * self.slices) {
            let rows = (count - first).min(rounds * self.slices);
            recorder.expect(0, 4 * rows * self.record_width());
            let params = Params { rows: count, first, rounds, width: self.tiles, ..shard.params };
            let groups = self.tiles * rows.div_ceil(rounds);
            recorder.dispatch(Kernel::Gram { side: self.side }, params, &[&shard.x, pairs, &self.records], groups);
        }
    }

    /// Call after the last shard.
    pub fn close(&mut self, recorder: &mut Recorder) {
        self.sum = Some(Records::new(&self.records, self.slices, self.record_width()).sum(recorder));
    }

    pub fn collect(self, results: &Results, shape: &Shape) -> Symmetric {
        let sums = results.floats(self.sum.expect("a closed Gram matrix"));
        // On the device the intercept comes last.
        let intercept = 4 * self.vectors;
        Symmetric::from_rows(1 + shape.columns, |i, row| {
            for (j, entry) in (i..).zip(row) {
                let index = match (i, j) {
                    (0, 0) => self.index(intercept, intercept),
                    (0, j) => self.index(j - 1, intercept),
                    (i, j) => self.index(i - 1, j - 1),
                };
                *entry = sums[index].into();
            }
        })
    }
}
