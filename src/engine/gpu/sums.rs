//! Sums over rows, which several kinds of work share: folding records, and the product Xᵀ·R.

use super::kernel::{BUSY_GROUPS, FAN_IN, Kernel, WORKGROUP};
use super::params::Params;
use super::recorder::{Recorder, Scratch};
use super::results::Ticket;
use super::tile::Tile;
use wgpu::Buffer;

/// A slice of a product has at least this many rows. With fewer, its record costs more traffic than they do.
const SHORTEST_SLICE: usize = 64;
/// The most rows that are added one after another in f32. Squares all have one sign, so their rounding grows faster.
const LONGEST_SLICE: usize = 2_048;
const LONGEST_SLICE_OF_SQUARES: usize = 256;

/// Consecutive records in a buffer.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub buffer: &'a Buffer,
    /// Where they start, and the length of each, in vec4s.
    pub first: usize,
    pub width: usize,
    pub count: usize,
}

impl<'a> Records<'a> {
    pub fn new(buffer: &'a Buffer, count: usize, width: usize) -> Self {
        Self { buffer, first: 0, width, count }
    }

    /// Their sum, for the host to read.
    pub fn sum(self, recorder: &mut Recorder) -> Ticket {
        let (result, ticket) = recorder.result(4 * self.width);
        self.fold(recorder, Fold::Sum, &result);
        ticket
    }

    /// The same with the largest value of each place.
    pub fn maximum(self, recorder: &mut Recorder) -> Ticket {
        let (result, ticket) = recorder.result(4 * self.width);
        self.fold(recorder, Fold::Maximum, &result);
        ticket
    }

    /// Folds them into one record, at the start of `target`.
    pub fn fold(self, recorder: &mut Recorder, fold: Fold, target: &Buffer) {
        let mut source = self.buffer.clone();
        let mut params = Params { first: self.first, width: self.width, rows: self.count, ..Params::default() };
        for level in 0.. {
            let folded = params.rows.div_ceil(FAN_IN).max(1);
            let output = match folded {
                1 => target.clone(),
                _ => recorder.scratch(Scratch::Folded(level % 2), 16 * folded * self.width),
            };
            params.adds = folded == 1 && fold == Fold::Added;
            params.lanes = lanes_for(self.width, params.rows.min(FAN_IN));
            let groups = folded * self.width.div_ceil(params.lanes);
            recorder.dispatch(Kernel::Reduce { maximum: fold == Fold::Maximum }, params, &[&source, &output], groups);
            if folded == 1 {
                break;
            }
            source = output;
            params.first = 0;
            params.rows = folded;
        }
    }
}

/// The threads that go side by side when a workgroup adds up `count` records: each should get about eight values.
pub fn lanes_for(width: usize, count: usize) -> usize {
    let teams = count.div_ceil(8).next_power_of_two().min(WORKGROUP / 8);
    (WORKGROUP / teams).min(width.next_power_of_two())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Sum,
    /// The sum is added to what the target holds.
    Added,
    Maximum,
}

impl Fold {
    /// The first shard replaces what a buffer holds, and the others add to it.
    pub fn of_shard(number: usize) -> Self {
        if number == 0 { Self::Sum } else { Self::Added }
    }
}

/// Xᵀ·R, as `shaders/column_sums.wgsl` takes it.
pub struct ColumnSums<'a> {
    pub x: &'a Buffer,
    pub right: &'a Buffer,
    /// The sizes of both.
    pub params: Params,
    pub square_third: bool,
}

impl ColumnSums<'_> {
    /// The result starts `target`. Partial sums take at most `scratch_bytes`, or one record.
    pub fn record(&self, recorder: &mut Recorder, fold: Fold, target: &Buffer, scratch_bytes: usize) {
        let Params { rows, columns, vectors, width, .. } = self.params;
        let tile = Tile::covering(width);
        let tiles = tile.count(columns, width);
        let longest = if self.square_third { LONGEST_SLICE_OF_SQUARES } else { LONGEST_SLICE };
        let busy = (rows / BUSY_GROUPS.div_ceil(tiles)).clamp(SHORTEST_SLICE, longest) / tile.depth() * tile.depth();
        let most_slices = (scratch_bytes / (16 * columns * width)).max(1);
        let rounds = busy.max(rows.div_ceil(most_slices).next_multiple_of(tile.depth()));
        let slices = rows.div_ceil(rounds);

        let partials = recorder.scratch(Scratch::Partials, 16 * slices * columns * width);
        recorder.expect(16 * rows * (vectors + width), 4 * rows * columns * width);
        let kernel = Kernel::ColumnSums { tile, square_third: self.square_third };
        recorder.dispatch(kernel, Params { rounds, ..self.params }, &[self.x, self.right, &partials], slices * tiles);
        Records::new(&partials, slices, columns * width).fold(recorder, fold, target);
    }
}
