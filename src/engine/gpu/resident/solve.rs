//! Conjugate gradients on a sketch. Many iterations are recorded at a time, and the device itself sees when to stop.

use super::super::kernel::{CONSTANT_VECTORS, Kernel, Outcome, Stage, Vector};
use super::super::params::Params;
use super::super::recorder::{Recorder, Scratch};
use super::super::sums::{Fold, Records};
use super::{Factors, ResidentSketch};
use crate::Result;
use crate::linalg::conjugate::{Solved, Stop};
use wgpu::Buffer;

/// The first wait comes after this many iterations more than were expected. Those past the end cost little.
const SPARE_ITERATIONS: usize = 4;

/// (H + diag(ridge))·x = descent, and how each output's columns are standardised to precondition it.
pub struct System(Vec<f32>);

impl System {
    /// All are vectors of the sketch. In `scale`, an intercept has its inverse curvature.
    pub fn new(ridge: &[f32], mean: &[f32], scale: &[f32], descent: &[f32]) -> Self {
        let vectors: [_; CONSTANT_VECTORS.len()] = [ridge, mean, scale, descent];
        Self(vectors.concat())
    }

    pub(super) fn send(&self, recorder: &mut Recorder) -> Buffer {
        recorder.sent(Scratch::Constants, &self.0)
    }
}

/// As `shaders/sketch/layout.wgsl` has it.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Progress {
    scalars: [f32; 4],
    steps: u32,
    outcome: u32,
}

impl Progress {
    fn outcome(self) -> Outcome {
        Outcome::ALL[self.outcome as usize]
    }
}

struct Solve<'a> {
    sketch: &'a ResidentSketch,
    factors: Option<&'a Factors>,
    params: Params,
    constants: Buffer,
    vectors: Buffer,
    sums: Buffer,
    progress: Buffer,
}

impl ResidentSketch {
    /// Solves as [`conjugate::solve`](crate::linalg::conjugate::solve) does, with one wait for about `expected_steps`.
    pub fn solve(
        &self,
        system: &System,
        factors: Option<&Factors>,
        stop: Stop,
        expected_steps: usize,
    ) -> Result<Solved> {
        let ((solution, progress), mut results) = self.run(|recorder| {
            let solve = Solve {
                sketch: self,
                factors,
                params: Params { rounds: stop.most_steps(), floor: stop.small_gain, ..self.params },
                constants: system.send(recorder),
                vectors: recorder.scratch(Scratch::Vectors, 16 * Vector::ALL.len() * self.length()),
                sums: recorder.scratch(Scratch::Sums, 16 * (self.params.segment + self.outputs)),
                progress: recorder.scratch(Scratch::Progress, size_of::<Progress>()),
            };
            solve.stage(recorder, Stage::Start);
            let mut done = 0;
            let mut batch = expected_steps + SPARE_ITERATIONS;
            loop {
                for _ in 0..batch.min(stop.most_steps() - done) {
                    solve.iterate(recorder)?;
                }
                // The solution and its moves come with each wait, in case that is the last.
                for part in &self.parts {
                    part.find_moves(recorder, &solve.vectors, solve.place_of(Vector::Solution), false);
                }
                let solution = recorder.read(&solve.vectors, 4 * self.length());
                let progress = recorder.read(&solve.progress, size_of::<Progress>() / 4);
                recorder.wait()?;
                let progress: Progress = recorder.results.cast(progress)[0];
                if progress.outcome() != Outcome::Running {
                    return Ok((solution, progress));
                }
                // It is not the last, so its memory is freed.
                recorder.results.take(solution);
                done += batch;
                batch = done;
            }
        })?;
        let is_truncated = progress.outcome() == Outcome::Truncated;
        Ok(Solved { x: results.take(solution), steps: progress.steps as usize, is_truncated })
    }

    /// The sketch's part of the first and second derivative, at this length along the last solution.
    pub fn derivatives(&self, length: f64) -> Result<[f64; 2]> {
        let (tickets, results) =
            self.run(|recorder| Ok(Vec::from_iter(self.parts.iter().map(|part| part.derivatives(recorder, length)))))?;
        Ok(results.sum(&tickets).first_chunk().copied().unwrap_or_default())
    }
}

impl Solve<'_> {
    fn place_of(&self, vector: Vector) -> usize {
        vector as usize * self.sketch.length()
    }

    fn stage(&self, recorder: &mut Recorder, stage: Stage) {
        let groups = if matches!(stage, Stage::Turn | Stage::Judge) { 1 } else { self.sketch.outputs };
        let buffers = [&self.constants, &self.vectors, &self.sums, &self.progress];
        recorder.dispatch(Kernel::Conjugate(stage), self.params, &buffers, groups);
    }

    fn iterate(&self, recorder: &mut Recorder) -> Result<()> {
        // The stages read and write about twenty vectors in all.
        recorder.expect(20 * 16 * self.sketch.length(), 0);
        self.stage(recorder, Stage::Standardise);
        if let Some(factors) = self.factors {
            let places = [self.place_of(Vector::Standardised), self.place_of(Vector::Product)];
            factors.solve(recorder, self.params, &self.vectors, places);
        }
        self.stage(recorder, Stage::Restore);
        let segments = Records::new(&self.vectors, self.sketch.outputs, self.params.segment);
        Records { first: self.place_of(Vector::Preconditioned), ..segments }.fold(recorder, Fold::Sum, &self.sums);
        for stage in [Stage::Centre, Stage::Turn, Stage::Direct] {
            self.stage(recorder, stage);
        }
        for part in &self.sketch.parts {
            part.add_product(
                recorder,
                &self.vectors,
                self.place_of(Vector::Direction),
                self.place_of(Vector::Product),
            )?;
        }
        for stage in [Stage::Measure, Stage::Judge, Stage::Advance] {
            self.stage(recorder, stage);
        }
        Ok(())
    }
}
