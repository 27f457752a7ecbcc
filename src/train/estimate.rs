//! The cost model behind `auto`: the seconds that a fit is expected to take on the CPU and on a GPU.
//! It has only constants, so that a choice never depends on a clock.

use super::{Options, Penalty};
use crate::engine::gpu::{AdapterKind, Power};
use crate::matrix::Shape;
use crate::read::Source;
use crate::solve::suits_dual_ascent;

/// Opening a device and compiling the kernels.
const START_SECONDS: f64 = 0.4;
/// Bytes a second: what one thread converts for the upload, what a bus carries, and what one thread reads of a table.
const CONVERSION: f64 = 4e9;
const BUS: f64 = 12e9;
const READING: f64 = 0.5e9;
/// A sparse value is also transposed on its way, which costs as much as this many dense ones.
const TRANSPOSITION: f64 = 10.0;
/// A fit with many classes takes this many passes, and as much again three times over on its sketches.
const PASSES_OF_MANY: f64 = 12.0;
const SKETCH_WORK: f64 = 3.0;
/// The host's own work for each parameter, in each pass.
const PARAMETER_SECONDS: f64 = 1.5e-8;
/// A cross-validated path takes this many times the passes of one fit.
const PATH_FITS: f64 = 4.0;

/// What a fit's cost follows from.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    shape: &'a Shape,
    /// The fits that share each pass.
    models: usize,
    has_lasso: bool,
    /// Whether the rows would not fit the GPU, and cross to it in every pass.
    streams: bool,
    threads: usize,
}

impl<'a> Job<'a> {
    pub fn new(shape: &'a Shape, options: &Options) -> Self {
        let models = if let Penalty::CrossValidated { folds, .. } = options.penalty { folds + 1 } else { 1 };
        Self { shape, models, has_lasso: options.l1_ratio > 0.0, streams: false, threads: rayon::current_num_threads() }
    }

    /// The same job, with rows that stream or stay.
    pub fn streaming(self, streams: bool) -> Self {
        Self { streams, ..self }
    }

    /// Whether the best kind of adapter would win.
    pub fn may_suit_a_gpu(self) -> bool {
        self.is_quicker_on(AdapterKind::Integrated, Power::DISCRETE)
    }

    /// With start-up and upload counted.
    pub fn is_quicker_on(self, kind: AdapterKind, gpu: Power) -> bool {
        let shape = self.shape;
        if suits_dual_ascent(shape) {
            return false;
        }
        let cpu = Power::of_cpu(self.threads);
        // Only a dense sketch without L1, over rows that stay, is solved on the device.
        let solver = if shape.sparse_columns() == 0 && !self.has_lasso && !self.streams { gpu } else { cpu };
        let values = (shape.rows * shape.dense_columns) as f64 + TRANSPOSITION * shape.sparse_values as f64;
        let conversion = (CONVERSION * self.threads as f64).min(0.5 * cpu.bandwidth);
        let upload = 4.0 * values / if kind == AdapterKind::Discrete { conversion.min(BUS) } else { conversion };
        let on_host = self.passes() * PARAMETER_SECONDS * (self.models * shape.parameters()) as f64;
        let uploads = if self.streams { self.passes() } else { 1.0 };
        START_SECONDS + uploads * upload + on_host + self.seconds(gpu, solver) < self.seconds(cpu, cpu)
    }

    fn passes(self) -> f64 {
        // With two classes, Gram matrices count as further passes.
        let for_grams = (self.shape.dense_columns as f64 / 80.0).min(25.0);
        let for_sparse = if self.shape.sparse_values > 0 { 8.0 } else { 0.0 };
        let of_fit = if self.shape.outputs() > 1 { PASSES_OF_MANY } else { 5.0 + for_grams + for_sparse };
        if self.models > 1 { PATH_FITS * of_fit } else { of_fit }
    }

    /// `solver` works on the sketches.
    fn seconds(self, passes: Power, solver: Power) -> f64 {
        let mut seconds = passes.pass_seconds(self.shape, self.models);
        if self.shape.outputs() > 1 {
            // A sketch has some pairs for each parameter, so past some number of rows it grows no more.
            let rows = self.shape.rows.min(4 * self.shape.parameters());
            let sparse_values = (rows as f64 * self.shape.entries_per_row()) as usize;
            let sketched = Shape { rows, sparse_values, ..self.shape.clone() };
            seconds += SKETCH_WORK * solver.pass_seconds(&sketched, self.models);
        }
        self.passes() * seconds
    }
}

/// Whether to start a GPU before the data is read. A table's classes are not known until then, so it must be large
/// enough for its reading to hide the start.
pub fn is_worth_starting(source: &Source, options: &Options) -> bool {
    let is_slow_to_read = |bytes: u64| bytes as f64 > START_SECONDS * READING * rayon::current_num_threads() as f64;
    match source {
        Source::Table(table) => is_slow_to_read(table.bytes()),
        Source::Libsvm(text) => is_slow_to_read(text.bytes()),
        Source::Array(array) => {
            let sparse_values = array.parts.iter().filter_map(|part| Some(part.sparse.as_ref()?.entries())).sum();
            let classes = array.labels.as_ref().map_or(2, |labels| labels.names.len().max(2));
            let plain = Shape::plain(array.rows(), array.columns, classes);
            let shape = Shape { dense_columns: array.parts[0].dense.columns, sparse_values, ..plain };
            Job::new(&shape, options).may_suit_a_gpu()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AdapterKind::{Discrete, Integrated};
    use super::*;

    #[test]
    fn a_gpu_is_for_fits_that_are_heavy_in_arithmetic() {
        let adapters = [
            (Discrete, "NVIDIA GeForce RTX 4070"),
            (Integrated, "Apple M3 Max"),
            (Integrated, "Apple M2"),
            (Integrated, "Intel(R) UHD Graphics 630"),
        ];
        for (rows, columns, classes, models, choices) in [
            (1_000, 20, 3, 1, [false; 4]),
            (4_000_000, 28, 2, 1, [false; 4]),
            (18_000, 384, 150, 1, [false; 4]),
            (1_000_000, 768, 100, 1, [true, true, true, false]),
            (1_000_000, 768, 1_000, 1, [true, true, true, false]),
            (18_000, 384, 150, 6, [true, true, true, false]),
        ] {
            let shape = Shape::plain(rows, columns, classes);
            let job = Job { shape: &shape, models, has_lasso: false, streams: false, threads: 12 };
            let found = adapters.map(|(kind, name)| job.is_quicker_on(kind, Power::of_adapter(kind, 0, name)));
            assert_eq!(found, choices, "{rows} × {columns}, {classes} classes, {models} models");
        }
    }
}
