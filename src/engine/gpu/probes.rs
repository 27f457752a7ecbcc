//! Work that has no use but to try a device: the self-test, and its limits of memory and of arithmetic.

use super::Context;
use super::kernel::{Kernel, PEAK_CHAINS, PEAK_LINKS, WORKGROUP};
use super::params::Params;
use super::recorder::Scratch;
use super::runner::Runner;
use crate::Result;
use wgpu::BufferUsages;

/// Enough copies in one submission to hide its latency.
const COPIES: usize = 8;
const COPY_BYTES: usize = 256 << 20;
/// The measure of arithmetic is sized to take about this long, in this many workgroups at most.
const PEAK_SECONDS: f64 = 0.05;
const PEAK_GROUPS: usize = 4_096;
const LEAST_PEAK_ROUNDS: usize = 16;

impl Context {
    /// Whether threads that exchange values through subgroups get the right sums.
    pub(super) fn passes_self_test(&'static self) -> bool {
        const LANES: usize = 16;
        let echoed = Runner::new(self, true).run(|recorder| {
            let (buffer, ticket) = recorder.result(4);
            recorder.dispatch(Kernel::Echo, Params { lanes: LANES, ..Params::default() }, &[&buffer], 1);
            Ok(ticket)
        });
        let Ok((ticket, results)) = echoed else { return false };
        let teams = (0..WORKGROUP).step_by(LANES).map(|first| (first..first + LANES).sum::<usize>().pow(2) as f32);
        let echo = results.floats(ticket);
        (echo[0] / teams.sum::<f32>() - 1.0).abs() < 1e-6 && echo[1] == WORKGROUP as f32
    }

    /// Gives work that copies memory within the device, waits, and returns the bytes that it read and wrote.
    pub fn copying(&'static self) -> Result<impl Fn() -> Result<f64>> {
        let bytes = COPY_BYTES.min(self.adapter.largest_buffer());
        let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffers = self.guard(|| Ok([self.buffer(bytes, usage), self.buffer(bytes, usage)]))?;
        Ok(move || {
            self.guard(|| {
                let mut encoder = self.device.create_command_encoder(&Default::default());
                for copy in 0..COPIES {
                    encoder.copy_buffer_to_buffer(&buffers[copy % 2], 0, &buffers[1 - copy % 2], 0, None);
                }
                self.wait(self.queue.submit([encoder.finish()]))?;
                Ok((2 * COPIES * bytes) as f64)
            })
        })
    }

    /// Gives work that does nothing but multiply-adds, waits, and returns their number.
    pub fn multiplying(&'static self) -> impl Fn() -> Result<f64> {
        let per_round = WORKGROUP * 4 * PEAK_CHAINS * PEAK_LINKS;
        let all_rounds = (PEAK_SECONDS * self.adapter.power().multiply_adds) as usize / per_round;
        let groups = all_rounds.div_ceil(LEAST_PEAK_ROUNDS).min(PEAK_GROUPS);
        let rounds = all_rounds / groups;
        let runner = Runner::new(self, false);
        move || {
            runner.run(|recorder| {
                let results = recorder.scratch(Scratch::Partials, 16 * groups * WORKGROUP);
                // With this factor the values stay finite for thousands of links.
                let params = Params { rounds, floor: 1e-6, ..Params::default() };
                recorder.dispatch(Kernel::Peak, params, &[&results], groups);
                Ok(())
            })?;
            Ok((groups * rounds * per_round) as f64)
        }
    }
}
