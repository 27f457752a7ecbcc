//! The correlations between the columns, within groups of outputs: their Gram matrices, and their inverses on the device.

use super::super::kernel::{Kernel, WORKGROUP};
use super::super::params::Params;
use super::super::recorder::{Recorder, Scratch};
use super::super::results::Ticket;
use super::super::sums::{ColumnSums, Fold, lanes_for};
use super::{ResidentSketch, System};
use crate::Result;
use crate::linalg::Symmetric;
use std::sync::OnceLock;
use wgpu::Buffer;

/// As `shaders/sketch/standardise.wgsl` has it.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Sampled {
    member: u32,
    output: u32,
    weight: f32,
}

impl ResidentSketch {
    /// The most groups whose matrices fit one buffer.
    pub fn most_groups(&self) -> usize {
        self.runner.context.adapter.largest_buffer() / (4 * self.params.vectors).pow(2) / size_of::<f32>()
    }

    /// For each group, the mean over its outputs of Σ curvature·yyᵀ, where y is a row as the output standardises it.
    /// Each is estimated from about `rows` members.
    pub fn correlations(&self, system: &System, groups: &[Vec<usize>], rows: usize) -> Result<Vec<Symmetric>> {
        let Params { columns, vectors, .. } = self.params;
        let rows = rows.min(self.runner.context.adapter.largest_buffer() / (32 * vectors));
        let (tickets, results) = self.run(|recorder| {
            let constants = system.send(recorder);
            let mut tickets = Vec::new();
            for outputs in groups {
                tickets.push(self.record_gram(recorder, &constants, self.sample(outputs, rows)));
            }
            Ok(tickets)
        })?;
        let symmetric = |ticket| {
            Symmetric::from_rows(columns, |i, row| {
                for (entry, &sum) in row.iter_mut().zip(&results.floats(ticket)[4 * vectors * i + i..]) {
                    *entry = sum.into();
                }
            })
        };
        Ok(tickets.into_iter().map(symmetric).collect())
    }

    /// For each part: evenly spaced members, as many from each output if it has them.
    fn sample(&self, outputs: &[usize], rows: usize) -> Vec<Vec<Sampled>> {
        let mut by_part = vec![Vec::new(); self.parts.len()];
        for &output in outputs {
            let spacing = (self.members_of(output) as f64 / rows.div_ceil(outputs.len()) as f64).max(1.0);
            let weight = (spacing / outputs.len() as f64) as f32;
            let mut position = 0.5 * spacing;
            for (part, sample) in self.parts.iter().zip(&mut by_part) {
                let members = part.members_of(self.class_of(output));
                while position < members.len() as f64 {
                    sample.push(Sampled {
                        member: members.start as u32 + position as u32,
                        output: output as u32,
                        weight,
                    });
                    position += spacing;
                }
                position -= members.len() as f64;
            }
        }
        by_part
    }

    fn record_gram(&self, recorder: &mut Recorder, constants: &Buffer, by_part: Vec<Vec<Sampled>>) -> Ticket {
        let Params { columns, vectors, .. } = self.params;
        let sample = by_part.concat();
        let rows = recorder.scratch(Scratch::Scores, 16 * sample.len() * vectors);
        let listed = recorder.sent(Scratch::Pairs, &sample);
        let mut output = 0;
        for (part, sample) in self.parts.iter().zip(&by_part) {
            recorder.expect(32 * sample.len() * vectors, 0);
            let params = Params { rows: sample.len(), output, ..self.params };
            let buffers = [&part.x, &part.members, &listed, constants, &rows];
            recorder.dispatch(Kernel::Standardise, params, &buffers, (sample.len() * vectors).div_ceil(WORKGROUP));
            output += sample.len();
        }
        let (gram, ticket) = recorder.result(4 * columns * vectors);
        let params = Params { rows: sample.len(), width: vectors, stride: vectors, ..self.params };
        let product = ColumnSums { x: &rows, right: &rows, params, square_third: false };
        product.record(recorder, Fold::Sum, &gram, self.scratch_bytes);
        ticket
    }
}

/// What solves with each output's correlation. It goes to the device when it is first used, and outlasts the sketch.
pub struct Factors {
    /// As `shaders/sketch/relate.wgsl` has them.
    matrices: Vec<f32>,
    matrix_of_output: Vec<u32>,
    on_device: OnceLock<[Buffer; 2]>,
}

impl Factors {
    /// `inverses` has U⁻¹ for each group of outputs, where UᵀU is its correlation.
    pub fn new(groups: &[Vec<usize>], inverses: &[Symmetric]) -> Self {
        let side = inverses[0].side.next_multiple_of(4);
        let mut matrices = vec![0.0; groups.len() * side * side];
        let mut matrix_of_output = vec![0; groups.iter().map(Vec::len).sum()];
        for (number, (matrix, inverse)) in matrices.chunks_mut(side * side).zip(inverses).enumerate() {
            for i in 0..inverse.side {
                for (j, &entry) in (i..).zip(inverse.row(i)) {
                    matrix[i * side + j] = entry as f32;
                    matrix[j * side + i] = entry as f32;
                }
            }
            for &output in &groups[number] {
                matrix_of_output[output] = number as u32;
            }
        }
        Self { matrices, matrix_of_output, on_device: OnceLock::new() }
    }

    /// Solves for the columns of the vector at `place`, by way of the one at `spare`.
    pub(super) fn solve(&self, recorder: &mut Recorder, params: Params, vectors: &Buffer, [place, spare]: [usize; 2]) {
        let [matrices, numbers] =
            self.on_device.get_or_init(|| [recorder.filled(&self.matrices), recorder.filled(&self.matrix_of_output)]);
        let progress = recorder.scratch(Scratch::Progress, 0);
        let outputs = self.matrix_of_output.len();
        let lanes = lanes_for(params.vectors, params.vectors);
        recorder.expect(64 * outputs * params.vectors.pow(2), 0);
        for (upper, first, output) in [(true, place, spare), (false, spare, place)] {
            let params = Params { first, output, lanes, ..params };
            let groups = outputs * params.vectors.div_ceil(lanes);
            recorder.dispatch(Kernel::Relate { upper }, params, &[matrices, numbers, &progress, vectors], groups);
        }
    }
}
