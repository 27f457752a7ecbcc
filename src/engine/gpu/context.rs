//! An open device: its compiled kernels, its buffers, and the ways that it can fail.

use super::adapter::{Adapter, AdapterKind};
use super::kernel::Kernel;
use crate::{Error, Result};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use wgpu::{Buffer, BufferUsages, Features};

/// An open device, with the kernels that have been compiled for it.
pub struct Context {
    /// The adapter that it was opened on.
    pub adapter: &'static Adapter,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// Whether subgroups are offered, and passed the self-test.
    pub(super) subgroups: OnceLock<bool>,
    pipelines: Mutex<HashMap<(Kernel, bool), Pipeline>>,
    loss: Arc<OnceLock<String>>,
}

#[derive(Clone)]
pub(super) struct Pipeline {
    pub compiled: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroupLayout,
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
            // Small blocks, so that a card with little free memory can use what it has.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let opened = pollster::block_on(adapter.adapter.request_device(&descriptor));
        let (device, queue) = opened.map_err(|error| Error::Gpu(error.to_string()))?;
        let loss = Arc::new(OnceLock::new());
        let record = loss.clone();
        device.set_device_lost_callback(move |_, message| drop(record.set(message)));
        Ok(Self { adapter, device, queue, subgroups: OnceLock::new(), pipelines: Mutex::default(), loss })
    }

    /// Whether subgroups are offered, and passed the self-test.
    pub fn has_subgroups(&self) -> bool {
        self.subgroups.get() == Some(&true)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.loss.get().is_some()
    }

    /// Runs device work, and turns each way that wgpu reports a failure into an error.
    pub(super) fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        // Polling a lost device panics.
        let outcome = crate::panics::catch(work);
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        let cause = match (self.loss.get(), errors.first(), outcome) {
            (Some(message), ..) => format!("was lost ({message})"),
            (None, Some(wgpu::Error::OutOfMemory { .. }), _) => return Err(self.out_of_memory()),
            (None, Some(error), _) => format!("failed ({error})"),
            // The device has no complaint, so the fault is ours.
            (None, None, Err(message)) => panic!("{message}"),
            (None, None, Ok(result)) => return result,
        };
        Err(Error::Gpu(format!("{} {cause}", self.adapter.info.name)))
    }

    pub(super) fn out_of_memory(&self) -> Error {
        Error::GpuMemory(self.adapter.info.name.clone())
    }

    pub(super) fn pipeline(&self, kernel: Kernel, subgroups: bool) -> Pipeline {
        let mut pipelines = self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        pipelines.entry((kernel, subgroups)).or_insert_with(|| self.compile(kernel, subgroups)).clone()
    }

    fn compile(&self, kernel: Kernel, subgroups: bool) -> Pipeline {
        let label = format!("{kernel:?}");
        let source = wgpu::ShaderSource::Wgsl(kernel.source(subgroups).into());
        // A software adapter runs on the host's own memory, so it keeps every check.
        let checks = match self.adapter.kind {
            AdapterKind::Software => wgpu::ShaderRuntimeChecks::checked(),
            _ => wgpu::ShaderRuntimeChecks::unchecked(),
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(&label), source };
        // SAFETY: the host sizes each buffer from the numbers that it passes to the kernel, and those bound every loop.
        // Other indices are data: labels and sparse columns, which a `Matrix` keeps in range, and drawn pairs, whose
        // buffers are sized from counts that the host has read back. The tests also run these unchecked shaders, on a
        // software adapter that poses as a card.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let compiled = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&label),
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Pipeline { bindings: compiled.get_bind_group_layout(0), compiled }
    }

    /// A buffer of zeros. One that the host can write comes mapped. wgpu's own staging is never used, since running
    /// out of memory there loses the device.
    pub(super) fn buffer(&self, bytes: usize, usage: BufferUsages) -> Buffer {
        // Every kernel can bind the smallest buffer, whatever it takes its elements to be.
        let size = bytes.next_multiple_of(16).max(32) as u64;
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation })
    }

    /// Waits for a submission, or else for all.
    pub(super) fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None }).map(drop).map_err(failure)
    }

    /// Maps buffers, with one wait: for the submission that last used them, or else for all.
    pub(super) fn map(
        &self,
        buffers: &[Buffer],
        mode: wgpu::MapMode,
        last_use: Option<wgpu::SubmissionIndex>,
    ) -> Result<()> {
        let mut receivers = Vec::new();
        for buffer in buffers {
            let (sender, receiver) = std::sync::mpsc::channel();
            buffer.map_async(mode, .., move |result| drop(sender.send(result)));
            receivers.push(receiver);
        }
        self.wait(last_use)?;
        for receiver in receivers {
            let mapped = receiver.recv().map_err(|_| failure("a buffer was never mapped"))?;
            mapped.map_err(failure)?;
        }
        Ok(())
    }
}

pub(super) fn failure(cause: impl std::fmt::Display) -> Error {
    Error::Gpu(format!("the GPU failed ({cause})"))
}

pub(super) fn dropped_work() -> Error {
    failure("it reported work as done that it had not done")
}
