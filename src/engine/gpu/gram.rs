//! The Gram matrix of the drawn rows: on the device for dense columns, else from a list of rows on the host.

use super::kernel::{Kernel, MAX_FUSED_VECTORS, Params, SEGMENT};
use super::recorder::{Recorder, Results, Scratch, Ticket};
use super::upload::Shard;
use crate::Cancel;
use crate::Result;
use crate::engine::Gram;
use crate::engine::cpu::gram::{self, Pick};
use crate::linalg::Symmetric;
use crate::matrix::Matrix;
use wgpu::Buffer;

/// Enough workgroups in one dispatch to fill a large card.
const BUSY_GROUPS: usize = 1_024;

/// A Gram matrix that is being recorded, shard by shard.
pub struct PendingGram<'a> {
    gram: Gram<'a>,
    route: Route,
}

enum Route {
    Device {
        tiling: Tiling,
        records: Buffer,
        sum: Option<Ticket>,
    },
    /// For each shard, its first row and the tickets of its picks and counts.
    Host(Vec<(usize, Ticket, Ticket)>),
}

#[derive(Clone, Copy)]
struct Tiling {
    /// vec4s in a row, without the intercept's.
    vectors: usize,
    /// vec4s along one side of a tile.
    side: usize,
    tiles: usize,
    /// Segments that are worked on at once, each into a record of its own.
    records: usize,
}

impl Tiling {
    fn record_width(self) -> usize {
        self.tiles * self.side * self.side * 4
    }

    /// Where entry (i, j) lies in a record, for i ≤ j.
    fn index(self, i: usize, j: usize) -> usize {
        let (tile_row, tile_column) = (i / 4 / self.side, j / 4 / self.side);
        let tile = tile_column * (tile_column + 1) / 2 + tile_row;
        let patch = (tile * self.side + i / 4 % self.side) * self.side + j / 4 % self.side;
        16 * patch + 4 * (i % 4) + j % 4
    }
}

impl<'a> PendingGram<'a> {
    pub fn new(recorder: &mut Recorder, matrix: &Matrix, gram: Gram<'a>) -> Self {
        let shape = matrix.shape();
        let vectors = shape.dense_columns.div_ceil(4);
        if gram.groups.is_some() || shape.columns > shape.dense_columns || !(1..=MAX_FUSED_VECTORS).contains(&vectors) {
            return Self { gram, route: Route::Host(Vec::new()) };
        }
        let side = if vectors < 8 { 8 } else { 16 };
        let across = (vectors + 1).div_ceil(side);
        let tiles = across * (across + 1) / 2;
        let tiling =
            Tiling { vectors, side, tiles, records: BUSY_GROUPS.div_ceil(tiles).min(shape.rows.div_ceil(SEGMENT)) };
        let records = recorder.scratch(Scratch::GramPartials, 16 * tiling.records * tiling.record_width());
        recorder.clear(&records);
        Self { gram, route: Route::Device { tiling, records, sum: None } }
    }

    /// Adds a shard whose curvatures are in `per_row`.
    pub fn add_shard(&mut self, recorder: &mut Recorder, shard: &Shard, per_row: &Buffer) {
        let segments = shard.rows.len().div_ceil(SEGMENT);
        let (picks, counts) = match &mut self.route {
            Route::Device { .. } => (
                recorder.scratch(Scratch::Picks, 8 * segments * SEGMENT),
                recorder.scratch(Scratch::Counts, 4 * segments),
            ),
            Route::Host(lists) => {
                let (picks, counts) =
                    (recorder.result(segments, SEGMENT / 2), recorder.result(1, segments.div_ceil(4)));
                lists.push((shard.rows.start, picks.1, counts.1));
                (picks.0, counts.0)
            }
        };
        let params = Params {
            rows: shard.rows.len() as u32,
            first: shard.rows.start as u32,
            seed: self.gram.seed,
            floor: (1.0 / self.gram.rate).min(1e30) as f32,
            ..Params::default()
        };
        recorder.dispatch(Kernel::Pick, params, &[per_row, &picks, &counts], [segments, 1, 1]);

        let Route::Device { tiling, records, .. } = &self.route else { return };
        for first in (0..segments).step_by(tiling.records) {
            let batch = tiling.records.min(segments - first);
            // A GPU does about five multiply-adds in the time that it reads a byte. A sample is rarely over a tenth.
            let share = if self.gram.rate.is_finite() { 0.1 } else { 1.0 };
            recorder.expect(share * (batch * SEGMENT * 4 * tiling.record_width()) as f64 / 5.0);
            let params = Params { width: tiling.vectors as u32, first: first as u32, ..Params::default() };
            let kernel = Kernel::Gram { side: tiling.side };
            recorder.dispatch(kernel, params, &[&shard.x, &picks, &counts, records], [tiling.tiles, batch, 1]);
        }
    }

    /// Call after the last shard.
    pub fn close(&mut self, recorder: &mut Recorder) {
        if let Route::Device { tiling, records, sum } = &mut self.route {
            *sum = Some(recorder.reduce(records, tiling.records, tiling.record_width(), false));
        }
    }

    pub fn collect(self, results: &Results, matrix: &Matrix, cancel: &Cancel) -> Result<Symmetric> {
        match self.route {
            Route::Device { tiling, sum, .. } => {
                let sums = results.sum(sum.expect("a closed Gram matrix"));
                // On the device the intercept comes last.
                let intercept = 4 * tiling.vectors;
                Ok(Symmetric::from_rows(1 + matrix.shape().columns, |i, row| {
                    for (j, entry) in (i..).zip(row) {
                        *entry = sums[match (i, j) {
                            (0, 0) => tiling.index(intercept, intercept),
                            (0, j) => tiling.index(j - 1, intercept),
                            (i, j) => tiling.index(i - 1, j - 1),
                        }];
                    }
                }))
            }
            Route::Host(lists) => {
                let mut picks = Vec::new();
                for (first_row, listed, counts) in lists {
                    for (segment, count) in results.records(listed).zip(results.records(counts).flatten()) {
                        for [row, weight] in &segment.as_chunks().0[..count.to_bits() as usize] {
                            let (block, row) = matrix.locate(first_row + row.to_bits() as usize);
                            picks.push(Pick { block, row, weight: f64::from(*weight) });
                        }
                    }
                }
                gram::of_picks::<f32>(matrix, &picks, self.gram, cancel)
            }
        }
    }
}
