//! The GPU engine: WGSL kernels through wgpu, on any vendor's adapter.

mod adapter;
mod gram;
mod kernel;
mod pass;
mod recorder;
mod softmax;
mod sparse;
mod upload;

pub use adapter::{Adapter, AdapterKind, Context, adapter, adapters, is_forked};
pub use kernel::{Fused, Kernel, Softmax};

use super::cpu::Cpu;
use super::{Cancel, Engine, Precision, Request, Sums};
use crate::Result;
use crate::matrix::{Matrix, Shape};
use recorder::{Recorder, Workspace};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use upload::{Shard, Uploader};

impl AdapterKind {
    /// A cautious guess of the bytes per second that a pass reads on an adapter of this kind.
    pub fn bandwidth(self) -> f64 {
        match self {
            Self::Discrete => 400e9,
            Self::Integrated | Self::Virtual => 50e9,
            Self::Software => 1e9,
        }
    }
}

/// Ways to use less than an adapter offers, so that one adapter can test the paths that others need.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Exchange values through subgroups, where there are any.
    pub subgroups: bool,
    /// Write to the device's buffers directly, where it shares the host's memory.
    pub upload_in_place: bool,
    /// The most bytes of data in one buffer.
    pub buffer_bytes: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { subgroups: true, upload_in_place: true, buffer_bytes: usize::MAX }
    }
}

/// A matrix on a GPU.
pub struct Gpu {
    context: &'static Context,
    subgroups: bool,
    matrix: Arc<Matrix>,
    shards: Vec<Shard>,
    detailed: bool,
    /// Whether the data is within the range of the kernels. If not, the host does every pass.
    in_range: bool,
    host: Cpu,
    workspace: Mutex<Workspace>,
}

impl Gpu {
    /// Uploads the matrix.
    pub fn new(context: &'static Context, matrix: Arc<Matrix>, tuning: Tuning) -> Result<Self> {
        let mut uploader = Uploader::new(context, tuning.upload_in_place);
        let buffer_bytes = tuning.buffer_bytes.min(context.adapter.largest_buffer());
        let shards = context.guard(|| upload::shards(&mut uploader, &matrix, buffer_bytes))?;
        let layout = softmax::Layout::of(matrix.shape());
        let within_budget = context.adapter.kind != AdapterKind::Software || layout.trips() <= 2 * softmax::TRIP_BUDGET;
        let fits = matrix.shape().outputs() == 1
            || (within_budget && layout.largest_buffer() <= context.adapter.largest_buffer());
        Ok(Self {
            context,
            subgroups: tuning.subgroups && context.subgroups,
            shards,
            detailed: upload::is_detailed(&matrix),
            in_range: uploader.in_range && fits,
            host: Cpu::new(matrix.clone()),
            matrix,
            workspace: Mutex::default(),
        })
    }

    /// The number of buffers that the rows are split across.
    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// The bytes that a pass reads.
    pub fn bytes(&self) -> usize {
        self.shards
            .iter()
            .map(|shard| {
                shard.x.size()
                    + shard.facts.size()
                    + shard.sparse.iter().flatten().map(|sparse| sparse.bytes()).sum::<u64>()
            })
            .sum::<u64>() as usize
    }

    /// Waits until the upload has arrived.
    pub fn settled(self) -> Result<Self> {
        self.context.guard(|| self.context.wait()).map(|()| self)
    }

    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the device time each pass from now on, if it has a clock.
    pub fn start_timing(&self) {
        self.workspace().start_timing(self.context);
    }

    /// The device's own measure of the last pass.
    pub fn last_pass_seconds(&self) -> Option<f64> {
        self.workspace().seconds
    }

    /// Records every request, submits them together, and collects their sums.
    fn run<'a, Pending>(
        &self,
        requests: &'a [Request<'a>],
        record: fn(&Self, &mut Recorder, &'a Request<'a>, usize) -> Pending,
        collect: impl Fn(Pending, &recorder::Results) -> Result<Sums>,
    ) -> Result<Vec<Sums>> {
        let (pending, results) = self.context.guard(|| {
            let mut workspace = self.workspace();
            let mut recorder = Recorder::new(self.context, self.subgroups, &mut workspace);
            let pending =
                requests.iter().enumerate().map(|(number, request)| record(self, &mut recorder, request, number));
            Ok((pending.collect::<Vec<_>>(), recorder.finish()?))
        })?;
        pending.into_iter().map(|pending| collect(pending, &results)).collect()
    }

    fn can_answer(&self, request: &Request) -> bool {
        self.in_range && request.precision == Precision::Single && request.coefficients.iter().all(|w| w.abs() < 1e15)
    }
}

impl Engine for Gpu {
    fn shape(&self) -> &Shape {
        self.matrix.shape()
    }

    fn name(&self) -> String {
        match self.in_range {
            true => format!("gpu ({})", self.context.adapter.info.name),
            false => "cpu (the data is out of the GPU's range)".into(),
        }
    }

    fn speed(&self) -> f64 {
        (self.context.adapter.kind.bandwidth() / AdapterKind::Integrated.bandwidth()).max(1.0)
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        cancel.check()?;
        if !requests.iter().all(|request| self.can_answer(request)) {
            return self.host.sums(requests, cancel);
        }
        match self.shape().outputs() {
            1 => self.run(requests, pass::Pending::record, |pending, results| pending.collect(self, results, cancel)),
            _ => {
                self.run(requests, softmax::Pending::record, |pending, results| pending.collect(self, results, cancel))
            }
        }
    }
}
