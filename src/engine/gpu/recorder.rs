//! Records dispatches, submits them as it goes, and brings their results back. It checks that all of them ran.

use super::context::{Context, dropped_work, failure};
use super::kernel::Kernel;
use super::params::Params;
use super::results::{Results, Ticket};
use crate::{Error, Result};
use std::collections::HashMap;
use wgpu::{Buffer, BufferUsages};

/// Each dispatch's [`Params`] start at a multiple of this.
const PARAMS_STRIDE: usize = 256;
/// After a wait the device is idle, so the first submission is short. Each later one is twice as long, up to a limit.
const FIRST_DISPATCHES: usize = 8;
const MOST_DISPATCHES: usize = 256;
/// Drivers reset a GPU that is busy for seconds, so a submission is kept to about this long.
pub const SUBMISSION_SECONDS: f64 = 0.1;
/// Workgroups along one axis of a dispatch.
const MAX_GROUPS: usize = 65_535;

/// Working memory, by purpose. Dispatches run in order, so one buffer of each serves every shard.
/// A number tells apart those that are in use together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scratch {
    Params,
    Marks,
    Sent(usize),
    Theta,
    Scores,
    Partials,
    Folded(usize),
    Runs(usize),
    ColumnSums(usize),
    Offsets(usize),
    Totals(usize),
    Table(usize),
    Pairs,
    Gram(usize),
    Constants,
    Vectors,
    Sums,
    Progress,
    Responses,
    Result(usize),
    Readback(usize),
}

/// What is kept from one piece of work to the next.
#[derive(Default)]
pub struct Workspace {
    buffers: HashMap<Scratch, Buffer>,
    submissions: u32,
    /// What the counter of `shaders/shared/mark.wgsl` must show once all that was recorded has run. It is never reset,
    /// so a stale copy of it cannot pass.
    marks: u32,
    timestamps: Option<(wgpu::QuerySet, Buffer)>,
    /// The device's own measure of the last piece of work, if it has a clock and was asked to use it.
    pub seconds: Option<f64>,
}

impl Workspace {
    pub fn start_timing(&mut self, context: &Context) {
        if context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
            let resolved = context.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
            self.timestamps = Some((context.device.create_query_set(&descriptor), resolved));
        }
    }

    /// Lets go of all buffers.
    pub fn release(&mut self) {
        self.buffers.clear();
        self.marks = 0;
    }
}

pub struct Recorder<'a> {
    pub context: &'a Context,
    /// All that has been waited for.
    pub results: Results,
    subgroups: bool,
    workspace: &'a mut Workspace,
    submission: Submission,
    most_dispatches: usize,
    /// What the next wait is to read: buffers, and the floats in each.
    wanted: Vec<(Buffer, usize)>,
    has_dispatched: bool,
    is_idle: bool,
    /// What the next wait is to fail with.
    failure: Option<Error>,
}

/// What has been recorded and not yet submitted.
struct Submission {
    /// Copies from the host. They run first. The params come last among them, so the marks vouch for all.
    sends: wgpu::CommandEncoder,
    /// Dropped before its encoder.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: wgpu::CommandEncoder,
    params: Vec<u32>,
    seconds: f64,
}

impl Submission {
    fn new(context: &Context) -> Self {
        let encoder = || context.device.create_command_encoder(&Default::default());
        Self { sends: encoder(), pass: None, encoder: encoder(), params: Vec::new(), seconds: 0.0 }
    }

    fn dispatches(&self) -> usize {
        size_of_val(&self.params[..]) / PARAMS_STRIDE
    }

    /// The encoder, for a command that is no dispatch.
    fn between_passes(&mut self) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        &mut self.encoder
    }
}

impl<'a> Recorder<'a> {
    pub fn new(context: &'a Context, subgroups: bool, workspace: &'a mut Workspace) -> Self {
        Self {
            context,
            results: Results::default(),
            subgroups,
            workspace,
            submission: Submission::new(context),
            most_dispatches: FIRST_DISPATCHES,
            wanted: Vec::new(),
            has_dispatched: false,
            is_idle: true,
            failure: None,
        }
    }

    /// A buffer of at least this size. It holds whatever it held last.
    pub fn scratch(&mut self, purpose: Scratch, bytes: usize) -> Buffer {
        if self.workspace.buffers.get(&purpose).is_none_or(|buffer| buffer.size() < bytes as u64) {
            // The old one goes first, so that its memory can serve the new one.
            self.workspace.buffers.remove(&purpose);
            let buffer = match purpose {
                Scratch::Params => self.context.buffer(bytes, BufferUsages::UNIFORM | BufferUsages::COPY_DST),
                Scratch::Readback(_) => self.context.buffer(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
                _ => self.zeros(bytes),
            };
            self.workspace.buffers.insert(purpose, buffer);
        }
        self.workspace.buffers[&purpose].clone()
    }

    /// A new buffer, for the caller to keep.
    pub fn zeros(&self, bytes: usize) -> Buffer {
        self.context.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    /// The same, with `values` in it.
    pub fn filled<T: bytemuck::Pod>(&mut self, values: &[T]) -> Buffer {
        let buffer = self.zeros(size_of_val(values));
        self.send(&buffer, values);
        buffer
    }

    /// A scratch buffer that starts with this many bytes of zeros.
    pub fn cleared(&mut self, purpose: Scratch, bytes: usize) -> Buffer {
        let buffer = self.scratch(purpose, bytes);
        self.submission.between_passes().clear_buffer(&buffer, 0, Some(bytes as u64));
        buffer
    }

    /// A scratch buffer that starts with `values`.
    pub fn sent<T: bytemuck::Pod>(&mut self, purpose: Scratch, values: &[T]) -> Buffer {
        let buffer = self.scratch(purpose, size_of_val(values));
        self.send(&buffer, values);
        buffer
    }

    /// Writes the start of a buffer, after all that has been recorded.
    fn send<T: bytemuck::Pod>(&mut self, buffer: &Buffer, values: &[T]) {
        if self.submission.dispatches() > 0 {
            self.submit();
        }
        self.stage(buffer, bytemuck::cast_slice(values));
    }

    fn stage(&mut self, buffer: &Buffer, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let staging = self.context.buffer(bytes.len(), BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
        match staging.get_mapped_range_mut(..) {
            Ok(mut view) => view.slice(..bytes.len()).copy_from_slice(bytes),
            Err(cause) => self.failure = Some(failure(cause)),
        }
        staging.unmap();
        self.submission.sends.copy_buffer_to_buffer(&staging, 0, buffer, 0, bytes.len() as u64);
    }

    /// Announces work. What has been recorded is submitted first, if that is enough for one submission.
    pub fn expect(&mut self, bytes: usize, multiply_adds: usize) {
        let seconds = self.context.adapter.power().seconds(bytes as f64, multiply_adds as f64);
        if self.submission.dispatches() > 0 && self.submission.seconds + seconds > SUBMISSION_SECONDS {
            self.submit();
        }
        self.submission.seconds += seconds;
    }

    /// Binds `buffers` from binding 2 on, and runs a kernel in this many workgroups.
    pub fn dispatch(&mut self, kernel: Kernel, params: Params, buffers: &[&Buffer], groups: usize) {
        if groups == 0 {
            return;
        }
        if self.submission.dispatches() == self.most_dispatches {
            self.submit();
        }
        // An odd stamp has no multiple that wraps to zero.
        let stamp = self.workspace.submissions.wrapping_mul(2) + 1;
        self.workspace.marks = self.workspace.marks.wrapping_add(stamp.wrapping_mul(groups as u32));
        let rows_of_groups = groups.div_ceil(MAX_GROUPS);
        let groups_per_row = groups.div_ceil(rows_of_groups);
        let offset = self.submission.dispatches() * PARAMS_STRIDE;
        self.submission.params.extend(Params { groups, groups_per_row, stamp: stamp as usize, ..params }.words());
        self.submission.params.resize((offset + PARAMS_STRIDE) / size_of::<u32>(), 0);

        let pipeline = self.context.pipeline(kernel, self.subgroups);
        let bindings = self.bind(&pipeline.bindings, offset, buffers);
        let pass = self.pass();
        pass.set_pipeline(&pipeline.compiled);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(groups_per_row as u32, rows_of_groups as u32, 1);
        self.is_idle = false;
    }

    fn params_buffer(&mut self) -> Buffer {
        self.scratch(Scratch::Params, MOST_DISPATCHES * PARAMS_STRIDE)
    }

    fn bind(&mut self, layout: &wgpu::BindGroupLayout, offset: usize, buffers: &[&Buffer]) -> wgpu::BindGroup {
        let params = self.params_buffer();
        let marks = self.scratch(Scratch::Marks, size_of::<u32>());
        let size = wgpu::BufferSize::new(PARAMS_STRIDE as u64);
        let params =
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &params, offset: offset as u64, size });
        let mut entries = vec![wgpu::BindGroupEntry { binding: 0, resource: params }];
        for buffer in [&marks].iter().chain(buffers) {
            entries.push(wgpu::BindGroupEntry { binding: entries.len() as u32, resource: buffer.as_entire_binding() });
        }
        self.context.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }

    fn pass(&mut self) -> &mut wgpu::ComputePass<'static> {
        let is_first = !std::mem::replace(&mut self.has_dispatched, true);
        let Submission { pass, encoder, .. } = &mut self.submission;
        pass.get_or_insert_with(|| {
            let timestamps = self.workspace.timestamps.as_ref();
            let timestamp_writes = timestamps.map(|(query_set, _)| wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: is_first.then_some(0),
                end_of_pass_write_index: Some(1),
            });
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes }).forget_lifetime()
        })
    }

    /// Has the next wait read the first floats of a buffer, as they are then.
    pub fn read(&mut self, buffer: &Buffer, floats: usize) -> Ticket {
        self.wanted.push((buffer.clone(), floats));
        self.is_idle = false;
        Ticket(self.results.0.len() + self.wanted.len() - 1)
    }

    /// A buffer that the next wait will read.
    pub fn result(&mut self, floats: usize) -> (Buffer, Ticket) {
        let buffer = self.scratch(Scratch::Result(self.wanted.len()), 4 * floats);
        let ticket = self.read(&buffer, floats);
        (buffer, ticket)
    }

    fn submit(&mut self) -> Option<wgpu::SubmissionIndex> {
        let params = std::mem::take(&mut self.submission.params);
        let buffer = self.params_buffer();
        self.stage(&buffer, bytemuck::cast_slice(&params));
        self.submission.pass = None;
        let Submission { sends, encoder, .. } = std::mem::replace(&mut self.submission, Submission::new(self.context));
        self.workspace.submissions = self.workspace.submissions.wrapping_add(1);
        self.most_dispatches = (2 * self.most_dispatches).min(MOST_DISPATCHES);
        self.context.queue.submit([sends.finish(), encoder.finish()])
    }

    /// Runs all that was recorded, and adds what was asked for to [`Self::results`].
    pub fn wait(&mut self) -> Result<()> {
        let clock = self.workspace.timestamps.clone().filter(|_| self.has_dispatched).map(|(queries, resolved)| {
            self.submission.between_passes().resolve_query_set(&queries, 0..2, &resolved, 0);
            self.read(&resolved, 4)
        });
        let marks = self.scratch(Scratch::Marks, size_of::<u32>());
        let marks = self.read(&marks, 1);
        self.read_back()?;
        self.most_dispatches = FIRST_DISPATCHES;
        self.is_idle = true;
        if self.results.cast::<u32>(marks) != [self.workspace.marks] {
            return Err(dropped_work());
        }
        if let Some(clock) = clock {
            let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(self.results.cast(clock));
            let nanoseconds = end.saturating_sub(start) as f64 * f64::from(self.context.queue.get_timestamp_period());
            self.workspace.seconds = Some(nanoseconds * 1e-9).filter(|&seconds| seconds > 0.0);
        }
        Ok(())
    }

    /// Copies what is wanted into as few buffers as the adapter's limit allows, and reads those.
    fn read_back(&mut self) -> Result<()> {
        let mut sizes = vec![0];
        let mut places = Vec::new();
        for (_, floats) in &self.wanted {
            if sizes[sizes.len() - 1] + 4 * floats > self.context.adapter.largest_buffer() {
                sizes.push(0);
            }
            let last = sizes.len() - 1;
            places.push((last, sizes[last]..sizes[last] + 4 * floats));
            sizes[last] += 4 * floats;
        }
        let mut readbacks = Vec::new();
        for (number, &bytes) in sizes.iter().enumerate() {
            readbacks.push(self.scratch(Scratch::Readback(number), bytes));
        }
        let encoder = self.submission.between_passes();
        for ((buffer, _), (number, bytes)) in self.wanted.drain(..).zip(&places) {
            encoder.copy_buffer_to_buffer(&buffer, 0, &readbacks[*number], bytes.start as u64, bytes.len() as u64);
        }

        let submission = self.submit();
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        self.context.map(&readbacks, wgpu::MapMode::Read, submission)?;
        for (number, bytes) in places {
            let mapped = readbacks[number].get_mapped_range(..).map_err(failure)?;
            self.results.0.push(bytemuck::cast_slice(&mapped[bytes]).to_vec());
        }
        for readback in readbacks {
            readback.unmap();
        }
        Ok(())
    }

    /// Waits for whatever has not been waited for.
    pub fn finish(mut self) -> Result<Results> {
        if !self.is_idle {
            self.wait()?;
        }
        Ok(self.results)
    }
}
