//! One shard's part of a sketch, and the products with it.

use super::super::context::dropped_work;
use super::super::kernel::{Kernel, MEMBER_RUN, MOST_LANES, WORKGROUP};
use super::super::params::Params;
use super::super::recorder::{Recorder, Scratch};
use super::super::results::Ticket;
use super::super::sums::{Records, lanes_for};
use super::super::upload::Shard;
use crate::Result;
use std::ops::Range;
use wgpu::Buffer;

/// A strip of `member_sums` is one line of the cache.
const STRIP: usize = 8;

/// The pairs that a shard has drawn.
pub struct Listed {
    pub pairs: Buffer,
    pub count: usize,
    /// As `shaders/sketch/ranks.wgsl` leaves it.
    pub table: Buffer,
    /// Where each class's members start, and where the last one's end.
    pub starts: Vec<u32>,
}

pub struct Part {
    /// With the pairs as its rows.
    params: Params,
    outputs: usize,
    pub x: Buffer,
    pairs: Buffer,
    links: Buffer,
    pub members: Buffer,
    starts: Vec<u32>,
    starts_on_device: Buffer,
    /// How far the last vector moved the logit of each pair.
    moves: Buffer,
}

impl Part {
    /// Softens the pairs, and lists them by class.
    pub fn new(recorder: &mut Recorder, shard: &Shard, listed: Listed, params: Params, outputs: usize) -> Result<Self> {
        let Listed { pairs, count, table, starts } = listed;
        // They differ if the table was not cleared. The members would then overrun their buffer.
        if starts[params.classes] as usize != count {
            return Err(dropped_work());
        }
        let part = Self {
            params: Params { rows: count, words: shard.rows.len().div_ceil(32), ..params },
            outputs,
            x: shard.x.clone(),
            pairs,
            links: recorder.zeros(8 * count),
            members: recorder.zeros(8 * count),
            starts_on_device: recorder.filled(&starts),
            starts,
            moves: recorder.zeros(4 * count),
        };
        let buffers = [&part.pairs, &shard.facts, &table, &part.starts_on_device, &part.links, &part.members];
        recorder.dispatch(Kernel::Members { detailed: shard.detailed }, part.params, &buffers, part.groups());
        Ok(part)
    }

    pub fn members_of(&self, class: usize) -> Range<usize> {
        self.starts[class] as usize..self.starts[class + 1] as usize
    }

    /// Workgroups with a thread for each pair.
    fn groups(&self) -> usize {
        self.params.rows.div_ceil(WORKGROUP)
    }

    /// The traffic of reading each pair's row.
    fn bytes(&self) -> usize {
        16 * self.params.rows * self.params.vectors
    }

    /// Finds the moves of the vector at `first`. In an iteration, that is skipped once the solve has ended.
    pub fn find_moves(&self, recorder: &mut Recorder, vectors: &Buffer, first: usize, is_iteration: bool) {
        let lanes = self.params.vectors.div_ceil(8).next_power_of_two().min(MOST_LANES);
        let progress = recorder.scratch(Scratch::Progress, 0);
        recorder.expect(self.bytes(), 0);
        let params = Params { first, lanes, is_iteration, ..self.params };
        let buffers = [&self.x, &self.pairs, vectors, &progress, &self.moves];
        recorder.dispatch(Kernel::Moves, params, &buffers, self.params.rows.div_ceil(WORKGROUP / lanes));
    }

    /// Adds this part's Hessian times the vector at `first` to the vector at `output`.
    pub fn add_product(&self, recorder: &mut Recorder, vectors: &Buffer, first: usize, output: usize) -> Result<()> {
        self.find_moves(recorder, vectors, first, true);
        let progress = recorder.scratch(Scratch::Progress, 0);
        let responses = recorder.scratch(Scratch::Responses, 4 * self.params.rows);
        let buffers = [&self.pairs, &self.links, &self.moves, &progress, &responses];
        recorder.dispatch(Kernel::Respond, self.params, &buffers, self.groups());
        self.add_member_sums(recorder, Kernel::MemberSums { moment: false, square: false }, vectors, output)
    }

    /// Adds what a variant of `member_sums` finds for each output to the vector at `output`.
    pub fn add_member_sums(
        &self,
        recorder: &mut Recorder,
        kernel: Kernel,
        target: &Buffer,
        output: usize,
    ) -> Result<()> {
        let Params { rows: pairs, classes, vectors, .. } = self.params;
        let count = pairs / MEMBER_RUN + classes;
        let bytes = 16 * count * (1 + vectors);
        if bytes > recorder.context.adapter.largest_buffer() {
            return Err(recorder.context.out_of_memory());
        }
        let records = recorder.scratch(Scratch::Partials, bytes);
        let responses = recorder.scratch(Scratch::Responses, 0);
        let progress = recorder.scratch(Scratch::Progress, 0);
        let lanes = vectors.next_power_of_two().min(STRIP);
        recorder.expect(self.bytes(), 0);
        let buffers = [&self.x, &self.members, &self.starts_on_device, &responses, &progress, &records];
        let groups = count.div_ceil(WORKGROUP / lanes) * vectors.div_ceil(lanes);
        recorder.dispatch(kernel, Params { rows: count, lanes, ..self.params }, &buffers, groups);

        let longest = (0..classes).map(|class| self.members_of(class).len()).max().expect("classes");
        let lanes = lanes_for(1 + vectors, longest / MEMBER_RUN / 4);
        let buffers = [&records, &self.starts_on_device, target];
        let groups = self.outputs * (1 + vectors).div_ceil(lanes);
        recorder.dispatch(Kernel::ClassSums, Params { output, lanes, ..self.params }, &buffers, groups);
        Ok(())
    }

    /// The first and second derivative at this length along the last moves.
    pub fn derivatives(&self, recorder: &mut Recorder, length: f64) -> Ticket {
        let records = recorder.scratch(Scratch::Partials, 16 * self.groups());
        recorder.expect(40 * self.params.rows, 0);
        let buffers = [&self.pairs, &self.moves, &records];
        recorder.dispatch(Kernel::Along, Params { length, ..self.params }, &buffers, self.groups());
        Records::new(&records, self.groups(), 1).sum(recorder)
    }
}
