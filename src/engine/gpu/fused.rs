//! The fused route: one request with two classes and dense columns, in one read of the rows.

use super::drawing::Drawing;
use super::kernel::{BUSY_GROUPS, Fused, Kernel, MAX_FUSED_VECTORS};
use super::params::Params;
use super::pass::Pass;
use super::recorder::{Recorder, Scratch};
use super::results::{Results, Ticket};
use super::sums::Records;
use super::upload::Shard;
use crate::Result;
use crate::engine::{Request, Sums, Want};
use crate::matrix::Shape;
use wgpu::Buffer;

/// The rows that a thread adds up in f32 before sums are combined as a tree. It takes fewer to fill the device.
const SHORTEST_RUN: usize = 16;
const LONGEST_RUN: usize = 64;

pub fn takes(shape: &Shape) -> bool {
    let vectors = shape.dense_columns.div_ceil(4);
    shape.outputs() == 1 && shape.sparse_columns() == 0 && (1..=MAX_FUSED_VECTORS).contains(&vectors)
}

/// A request that has been recorded.
pub struct Pending<'a> {
    pass: Pass<'a>,
    request: &'a Request<'a>,
    fused: Fused,
    /// One for each shard.
    records: Vec<Ticket>,
    drawing: Option<Drawing<'a>>,
}

impl<'a> Pending<'a> {
    pub fn record(pass: Pass<'a>, recorder: &mut Recorder, request: &'a Request<'a>) -> Result<Self> {
        let vectors = pass.matrix.shape().dense_columns.div_ceil(4);
        let mut theta = vec![0f32; 4 * (1 + vectors)];
        theta[0] = request.coefficients[0] as f32;
        for (short, &exact) in theta[4..].iter_mut().zip(&request.coefficients[1..]) {
            *short = exact as f32;
        }
        let theta = recorder.sent(Scratch::Theta, &theta);

        let drawing = Drawing::new(pass, recorder, request, 0);
        let logits_only = matches!(request.want, Want::LargestLogit);
        let fused = Fused {
            vectors,
            curvature: request.want.has_curvature(),
            detailed: pass.shards[0].detailed,
            keep_rows: logits_only || drawing.is_some(),
            logits_only,
        };
        let mut pending = Self { pass, request, fused, records: Vec::new(), drawing };
        for shard in pass.shards {
            pending.add_shard(recorder, shard, &theta)?;
        }
        if let Some(drawing) = &mut pending.drawing {
            drawing.close(recorder);
        }
        Ok(pending)
    }

    fn add_shard(&mut self, recorder: &mut Recorder, shard: &Shard, theta: &Buffer) -> Result<()> {
        let fused = self.fused;
        let rows = shard.rows.len();
        let turns = rows.div_ceil(fused.rows_per_turn());
        let [fewest, most] = [SHORTEST_RUN, LONGEST_RUN].map(|run| run / fused.rows_at_once());
        let rounds = (turns / (2 * BUSY_GROUPS)).clamp(fewest, most);
        let groups = turns.div_ceil(rounds);
        let per_row = recorder.scratch(Scratch::Scores, if fused.keep_rows { 16 * rows } else { 0 });
        let partials = recorder.scratch(Scratch::Partials, 16 * groups * fused.record_width());
        let params = Params { rounds, stride: 1, held_out: self.request.held_out, ..shard.params };
        recorder.expect(16 * rows * fused.vectors, 0);
        recorder.dispatch(Kernel::Fused(fused), params, &[&shard.x, theta, &shard.facts, &per_row, &partials], groups);
        self.records.push(match fused.logits_only {
            true => Records::new(&per_row, rows, 1).maximum(recorder),
            false => Records::new(&partials, groups, fused.record_width()).sum(recorder),
        });

        if let Some(drawing) = &mut self.drawing {
            let counted = drawing.count(recorder, shard, &per_row, params);
            recorder.wait()?;
            drawing.list(recorder, shard, &per_row, counted)?;
        }
        Ok(())
    }

    pub fn collect(self, results: &mut Results) -> Result<Sums> {
        let shape = self.pass.matrix.shape();
        let mut sums = Sums::default();
        if self.fused.logits_only {
            sums.largest_logit = results.largest(&self.records, 0);
            return Ok(sums);
        }
        let record = results.sum(&self.records);
        sums.loss = record[0];
        sums.held_out_loss = record[3];
        // Each part of the record has its intercept's sum among the first four floats.
        let part = |number: usize, intercept: usize| {
            let columns = &record[4 * (1 + number * self.fused.vectors)..][..shape.columns];
            [&[record[intercept]], columns].concat()
        };
        sums.gradient = part(0, 1);
        if self.fused.curvature {
            sums.hx = part(1, 2);
            sums.hxx = part(2, 2);
        }
        if let Some(drawing) = self.drawing {
            drawing.collect(results, &mut sums)?;
        }
        Ok(sums)
    }
}
