//! A sketch that stays on the device, where conjugate gradients solve on it. Its rows are not copied: its pairs point
//! into the shards. `shaders/sketch/layout.wgsl` has the layouts.

mod correlation;
mod part;
mod solve;

pub use correlation::Factors;
pub use part::Listed;
pub use solve::System;

use super::kernel::{Kernel, Vector};
use super::params::Params;
use super::pass::Pass;
use super::recorder::Recorder;
use super::results::{Results, Ticket};
use super::runner::Runner;
use super::upload::Shard;
use crate::engine::Sampling;
use crate::engine::packed::ROW_MULTIPLE;
use crate::engine::sketch::HEAD;
use crate::matrix::Shape;
use crate::{Error, Result};
use part::Part;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wgpu::Buffer;

/// Whether the kernels take a sketch of this shape, given the adapter's largest buffer.
pub fn takes(shape: &Shape, buffer_bytes: usize) -> bool {
    let segment = HEAD + shape.dense_columns.next_multiple_of(ROW_MULTIPLE);
    let bytes = Vector::ALL.len() * size_of::<f32>() * shape.outputs() * segment;
    shape.dense_columns > 0 && shape.sparse_columns() == 0 && bytes <= buffer_bytes
}

/// A sketch on a device. All its columns are dense, and its vectors have [`HEAD`] + stride floats for each output.
pub struct ResidentSketch {
    runner: Arc<Runner>,
    /// One for each shard that has pairs.
    parts: Vec<Part>,
    /// The sizes that all its kernels share.
    params: Params,
    outputs: usize,
    scratch_bytes: usize,
    /// Σ curvature·x and Σ curvature·x² over each output's members, as vectors.
    moments: [Vec<f32>; 2],
}

impl ResidentSketch {
    /// Σ curvature·x and Σ curvature·x² over each output's members, as vectors.
    pub fn moments(&self) -> &[Vec<f32>; 2] {
        &self.moments
    }

    /// The pairs whose class is an output.
    pub fn pairs(&self) -> usize {
        (0..self.outputs).map(|output| self.members_of(output)).sum()
    }

    fn members_of(&self, output: usize) -> usize {
        self.parts.iter().map(|part| part.members_of(self.class_of(output)).len()).sum()
    }

    fn class_of(&self, output: usize) -> usize {
        output + self.params.classes - self.outputs
    }

    /// The vec4s of a vector.
    fn length(&self) -> usize {
        self.outputs * self.params.segment
    }

    /// If memory runs out, later sketches go to the host.
    fn run<T>(&self, record: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<(T, Results)> {
        let outcome = self.runner.run(record);
        if matches!(outcome, Err(Error::GpuMemory(_))) {
            self.runner.is_cramped.store(true, Relaxed);
        }
        outcome
    }
}

impl std::fmt::Debug for ResidentSketch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "a sketch of {} pairs on a GPU", self.pairs())
    }
}

/// Sketches are compared by what the host can see of them.
impl PartialEq for ResidentSketch {
    fn eq(&self, other: &Self) -> bool {
        self.pairs() == other.pairs() && self.moments == other.moments
    }
}

/// One that is being recorded, shard by shard.
pub struct PendingSketch {
    sketch: ResidentSketch,
    moments: [Buffer; 2],
    tickets: Vec<Ticket>,
}

impl PendingSketch {
    pub fn new(pass: Pass, recorder: &mut Recorder, sampling: Sampling) -> Self {
        let segment = (HEAD + sampling.head.stride()) / 4;
        let sketch = ResidentSketch {
            runner: pass.runner.clone(),
            parts: Vec::new(),
            params: Params { segment, softening: sampling.softening, ..pass.shards[0].params },
            outputs: pass.matrix.shape().outputs(),
            scratch_bytes: pass.scratch_bytes,
            moments: Default::default(),
        };
        let moments = [(); 2].map(|()| recorder.zeros(16 * sketch.length()));
        Self { sketch, moments, tickets: Vec::new() }
    }

    pub fn add(&mut self, recorder: &mut Recorder, shard: &Shard, listed: Listed) -> Result<()> {
        if listed.count == 0 {
            return Ok(());
        }
        let part = Part::new(recorder, shard, listed, self.sketch.params, self.sketch.outputs)?;
        for (square, target) in [false, true].into_iter().zip(&self.moments) {
            part.add_member_sums(recorder, Kernel::MemberSums { moment: true, square }, target, 0)?;
        }
        self.sketch.parts.push(part);
        Ok(())
    }

    /// Call after the last shard.
    pub fn close(&mut self, recorder: &mut Recorder) {
        for moment in &self.moments {
            self.tickets.push(recorder.read(moment, 4 * self.sketch.length()));
        }
    }

    pub fn collect(self, results: &mut Results) -> ResidentSketch {
        ResidentSketch { moments: [0, 1].map(|moment| results.take(self.tickets[moment])), ..self.sketch }
    }
}
