//! An open device: its compiled kernels, its buffers, and the ways that it can fail.

use super::adapter::{Adapter, AdapterKind};
use super::kernel::Kernel;
use super::recorder::Recorder;
use crate::{Error, Result};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use wgpu::Features;

/// An open device, with the kernels that have been compiled for it.
pub struct Context {
    /// The adapter that it was opened on.
    pub adapter: &'static Adapter,
    /// Whether subgroups are offered, and passed the self-test.
    pub subgroups: bool,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pipelines: Mutex<HashMap<(Kernel, bool), wgpu::ComputePipeline>>,
    loss: Arc<OnceLock<String>>,
}

impl Context {
    pub(super) fn new(adapter: &'static Adapter) -> Result<Self> {
        let mut wanted = Features::SUBGROUP | Features::TIMESTAMP_QUERY;
        wanted.set(
            Features::MAPPABLE_PRIMARY_BUFFERS,
            matches!(adapter.kind, AdapterKind::Integrated | AdapterKind::Software),
        );
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.adapter.features() & wanted,
            required_limits: adapter.adapter.limits(),
            ..Default::default()
        };
        let opened = pollster::block_on(adapter.adapter.request_device(&descriptor));
        let (device, queue) = opened.map_err(|error| Error::Gpu(error.to_string()))?;
        let loss = Arc::new(OnceLock::new());
        let record = loss.clone();
        device.set_device_lost_callback(move |_, message| drop(record.set(message)));
        let mut context = Self { adapter, subgroups: false, device, queue, pipelines: Mutex::default(), loss };
        let echoes = |subgroups| context.guard(|| Recorder::new(&context, subgroups, &mut Default::default()).finish());
        context.subgroups = adapter.has_subgroups() && echoes(true).is_ok();
        Ok(context)
    }

    /// Runs device work, and turns each way that wgpu reports a failure into an error.
    pub(super) fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        // Polling a lost device panics.
        let outcome = crate::error::catch_panic(work);
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        let cause = match (errors.first(), self.loss.get(), outcome) {
            (Some(wgpu::Error::OutOfMemory { .. }), ..) => {
                return Err(Error::GpuMemory(self.adapter.info.name.clone()));
            }
            (_, Some(message), _) => format!("was lost ({message})"),
            (Some(error), ..) => format!("failed ({error})"),
            (None, None, None) => "failed".into(),
            (None, None, Some(result)) => return result,
        };
        Err(Error::Gpu(format!("{} {cause}", self.adapter.info.name)))
    }

    pub(super) fn pipeline(&self, kernel: Kernel, subgroups: bool) -> wgpu::ComputePipeline {
        let mut pipelines = self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        pipelines.entry((kernel, subgroups)).or_insert_with(|| self.compile(kernel, subgroups)).clone()
    }

    fn compile(&self, kernel: Kernel, subgroups: bool) -> wgpu::ComputePipeline {
        let label = format!("{kernel:?}");
        let source = wgpu::ShaderSource::Wgsl(kernel.source(subgroups).into());
        // A software adapter runs on the host's own memory, and is what the tests use: it keeps every check.
        let checks = match self.adapter.kind {
            AdapterKind::Software => wgpu::ShaderRuntimeChecks::checked(),
            _ => wgpu::ShaderRuntimeChecks::unchecked(),
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(&label), source };
        // SAFETY: every kernel clamps its indices to sizes that the host passes, and bounds its loops by them.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&label),
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }

    pub(super) fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let size = bytes.next_multiple_of(16).max(16) as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub(super) fn wait(&self) -> Result<()> {
        self.device.poll(wgpu::PollType::Wait { submission_index: None, timeout: None }).map(drop).map_err(failure)
    }

    /// Two buffers of this size, for measuring the device's bandwidth.
    pub fn copier(&self, bytes: usize) -> Result<Copier<'_>> {
        let buffer = || self.buffer(bytes, wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST);
        self.guard(|| Ok(Copier { context: self, buffers: [buffer(), buffer()], bytes: COPIES * bytes }))
    }

    /// Maps the start of a buffer. Waits for the submission that last used it, or else for all.
    pub(super) fn map(
        &self,
        buffer: &wgpu::Buffer,
        bytes: usize,
        mode: wgpu::MapMode,
        last_use: Option<wgpu::SubmissionIndex>,
    ) -> Result<()> {
        let (sender, receiver) = std::sync::mpsc::channel();
        buffer.map_async(mode, ..bytes as u64, move |result| drop(sender.send(result)));
        self.device.poll(wgpu::PollType::Wait { submission_index: last_use, timeout: None }).map_err(failure)?;
        receiver.recv().map_err(failure)?.map_err(failure)
    }
}

pub(super) fn failure(cause: impl std::fmt::Display) -> Error {
    Error::Gpu(format!("the GPU failed ({cause})"))
}

/// Enough copies in one submission to hide its latency.
const COPIES: usize = 8;

/// Copies memory within a device.
pub struct Copier<'a> {
    context: &'a Context,
    buffers: [wgpu::Buffer; 2],
    /// The bytes that one run copies.
    pub bytes: usize,
}

impl Copier<'_> {
    /// Copies, and waits.
    pub fn run(&self) -> Result<()> {
        self.context.guard(|| {
            let mut encoder = self.context.device.create_command_encoder(&Default::default());
            (0..COPIES).for_each(|i| {
                encoder.copy_buffer_to_buffer(&self.buffers[i % 2], 0, &self.buffers[1 - i % 2], 0, None)
            });
            self.context.queue.submit([encoder.finish()]);
            self.context.wait()
        })
    }
}
