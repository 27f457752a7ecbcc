//! A sparse matrix on the device, cut into short runs so that long rows cost no more than their entries.

use super::kernel::{Kernel, WORKGROUP};
use super::params::Params;
use super::recorder::{Recorder, Scratch};
use super::uploader::Uploader;
use crate::Result;
use crate::matrix::{Sparse, with_values};
use crate::simd::Real;
use wgpu::Buffer;

/// The most entries that one thread adds up, where several share a run and where one has it alone.
const PER_LANE: usize = 16;
const PER_SINGLE_LANE: usize = 64;
/// The most vec4s that one read of an entry serves.
const MOST_ACROSS: usize = 64;
/// With more outputs than this, they give a team enough threads without sharing out a run's entries.
const MANY_OUTPUTS: usize = 16;

/// One dispatch: it turns the entries, or the sums of the round before, into one sum for each run.
struct Round {
    starts: Buffer,
    runs: usize,
    lanes: usize,
}

pub struct DeviceSparse {
    indices: Buffer,
    values: Option<Buffer>,
    entries: usize,
    /// The last has one run for each row.
    rounds: Vec<Round>,
}

impl DeviceSparse {
    /// The matrix's entries must start at zero. It is to be multiplied for this many outputs.
    pub fn upload(uploader: &mut Uploader, sparse: &Sparse, outputs: usize) -> Result<Self> {
        let mut words =
            |words: &[u32]| uploader.upload(words.len(), 1, |part, out: &mut [u32]| out.copy_from_slice(&words[part]));
        let indices = words(sparse.indices())?;
        let mut lengths: Vec<usize> = sparse.starts().windows(2).map(|pair| (pair[1] - pair[0]) as usize).collect();
        let mut rounds = Vec::new();
        while rounds.last().is_none_or(|round: &Round| round.runs > lengths.len()) {
            let lanes = match lengths.iter().sum::<usize>() / lengths.len().max(1) {
                _ if outputs > MANY_OUTPUTS => 1,
                0..8 => 2,
                8..64 => 8,
                _ => 32,
            };
            let longest = if lanes == 1 { PER_SINGLE_LANE } else { lanes * PER_LANE };
            let mut starts = vec![0];
            for length in &mut lengths {
                let first = starts[starts.len() - 1] as usize;
                let runs = length.div_ceil(longest).max(1);
                starts.extend((1..=runs).map(|run| (first + (run * longest).min(*length)) as u32));
                *length = runs;
            }
            rounds.push(Round { starts: words(&starts)?, runs: starts.len() - 1, lanes });
        }
        let values = sparse.values().map(|values| {
            with_values!(values, values => uploader.upload(values.len(), 1, |part, out: &mut [f32]| {
                out.iter_mut().zip(&values[part]).for_each(|(out, value)| *out = value.wide() as f32);
            }))
        });
        Ok(Self { indices, values: values.transpose()?, entries: sparse.entries(), rounds })
    }

    pub fn bytes(&self) -> u64 {
        self.indices.size() + self.values.as_ref().map_or(0, Buffer::size) + self.rounds[0].starts.size()
    }

    /// Multiplies by `params.width` vec4s of each row of the source, into the target. `params` places both, as
    /// `shaders/sparse.wgsl` says. The sums of runs take about `scratch_bytes` at most.
    pub fn multiply(
        &self,
        recorder: &mut Recorder,
        params: Params,
        [source, target]: [&Buffer; 2],
        square_third: bool,
        scratch_bytes: usize,
    ) {
        let lanes = self.rounds.iter().map(|round| round.lanes).max().expect("a round");
        let mut across = params.width.next_power_of_two().min(MOST_ACROSS).min(WORKGROUP / lanes);
        while across > 1 && self.rounds.len() > 1 && 16 * across * self.rounds[0].runs > scratch_bytes {
            across /= 2;
        }
        for done in (0..params.width).step_by(across) {
            let width = across.min(params.width - done);
            // A gather costs at least a sector of the cache.
            recorder.expect(self.entries * (16 * width).max(32), 0);
            let strip = Params { first: params.first + done, output: params.output + done, width, across, ..params };
            self.multiply_strip(recorder, strip, [source, target], square_third);
        }
    }

    fn multiply_strip(
        &self,
        recorder: &mut Recorder,
        strip: Params,
        [source, target]: [&Buffer; 2],
        square_third: bool,
    ) {
        let mut source = source.clone();
        for (number, round) in self.rounds.iter().enumerate() {
            let mut params = Params { rows: round.runs, lanes: round.lanes, ..strip };
            let gather = number == 0;
            if !gather {
                params.first = 0;
                params.stride = strip.width;
            }
            let mut sums = target.clone();
            if number + 1 < self.rounds.len() {
                sums = recorder.scratch(Scratch::Runs(number % 2), 16 * round.runs * strip.width);
                params = Params { output: 0, output_stride: strip.width, adds: false, ..params };
            }
            let has_values = gather && self.values.is_some();
            let kernel = Kernel::Sparse { gather, has_values, square_third: has_values && square_third };
            let buffers = [&round.starts, &self.indices, self.values.as_ref().unwrap_or(&self.indices), &source, &sums];
            recorder.dispatch(kernel, params, &buffers, round.runs.div_ceil(WORKGROUP / (round.lanes * strip.across)));
            source = sums;
        }
    }
}
