//! A sparse matrix on the device, cut into short runs so that long rows cost no more than their entries.

use super::kernel::{Kernel, MAX_GROUPS, Params, WORKGROUP};
use super::recorder::{Recorder, Scratch};
use super::uploader::Uploader;
use crate::Result;
use crate::matrix::{Sparse, with_values};
use crate::simd::Real;
use wgpu::Buffer;

/// The most entries that one thread adds up.
const PER_LANE: usize = 16;

/// One dispatch: it turns the entries, or the sums of the round before, into one sum for each run.
struct Round {
    starts: Buffer,
    runs: usize,
    lanes: usize,
}

pub struct DeviceSparse {
    indices: Buffer,
    values: Option<Buffer>,
    /// The last has one run for each row.
    rounds: Vec<Round>,
}

impl DeviceSparse {
    /// The matrix's entries must start at zero.
    pub fn upload(uploader: &mut Uploader, sparse: &Sparse) -> Result<Self> {
        let mut words =
            |words: &[u32]| uploader.upload(words.len(), 1, |part, out: &mut [u32]| out.copy_from_slice(&words[part]));
        let indices = words(sparse.indices())?;
        let mut lengths: Vec<usize> = sparse.starts().windows(2).map(|pair| (pair[1] - pair[0]) as usize).collect();
        let mut rounds = Vec::new();
        while rounds.last().is_none_or(|round: &Round| round.runs > lengths.len()) {
            let mean = lengths.iter().sum::<usize>() / lengths.len().max(1);
            let lanes = if mean < 8 {
                2
            } else if mean < 64 {
                8
            } else {
                32
            };
            let mut starts = vec![0];
            for length in &mut lengths {
                let (first, runs) = (starts[starts.len() - 1] as usize, length.div_ceil(lanes * PER_LANE).max(1));
                starts.extend((1..=runs).map(|run| (first + (run * lanes * PER_LANE).min(*length)) as u32));
                *length = runs;
            }
            rounds.push(Round { starts: words(&starts)?, runs: starts.len() - 1, lanes });
        }
        let values = sparse.values().map(|values| {
            with_values!(values, values => uploader.upload(values.len(), 1, |part, out: &mut [f32]| {
                out.iter_mut().zip(&values[part]).for_each(|(out, value)| *out = value.wide() as f32);
            }))
        });
        Ok(Self { indices, values: values.transpose()?, rounds })
    }

    pub fn bytes(&self) -> u64 {
        self.indices.size() + self.values.as_ref().map_or(0, Buffer::size) + self.rounds[0].starts.size()
    }

    /// Multiplies by the vec4s from `source[first]` on, into `target` from vec4 `output` on.
    pub fn multiply(
        &self,
        recorder: &mut Recorder,
        (source, first): (&Buffer, usize),
        (target, output): (&Buffer, usize),
        how: Product,
    ) {
        // Each gathered value costs a cache line's worth of traffic.
        recorder.expect(8.0 * self.indices.size() as f64);
        let mut source = source.clone();
        for (number, round) in self.rounds.iter().enumerate() {
            let is_last = number + 1 == self.rounds.len();
            let sums =
                if is_last { target.clone() } else { recorder.scratch(Scratch::Runs(number % 2), 16 * round.runs) };
            let gather = number == 0;
            let has_values = gather && self.values.is_some();
            let kernel = Kernel::Sparse {
                lanes: round.lanes,
                gather,
                has_values,
                square_third: has_values && how == Product::WithSquares,
            };
            let params = Params {
                rows: round.runs as u32,
                first: first as u32,
                output: if is_last { output as u32 } else { 0 },
                adds: u32::from(is_last && how == Product::Added),
                ..Params::default()
            };
            let groups = round.runs.div_ceil(WORKGROUP / round.lanes);
            let buffers = [&round.starts, &self.indices, self.values.as_ref().unwrap_or(&self.indices), &source, &sums];
            recorder.dispatch(kernel, params, &buffers, [groups.min(MAX_GROUPS), groups.div_ceil(MAX_GROUPS), 1]);
            source = sums;
        }
    }
}

/// What a product does.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Plain,
    /// Adds to what the target holds.
    Added,
    /// The third component takes each value's square.
    WithSquares,
}
