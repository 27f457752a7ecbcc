//! Records the dispatches of one pass, submits them, and brings their results back in one small read.

use super::context::{Context, failure};
use super::kernel::{ECHO_LANES, FAN_IN, Kernel, MAX_GROUPS, Params, WORKGROUP};
use crate::Result;
use std::collections::HashMap;
use wgpu::{Buffer, BufferUsages};

/// Each dispatch's [`Params`] start at a multiple of this.
const PARAMS_STRIDE: usize = 256;
const DISPATCHES_PER_SUBMISSION: usize = 256;

/// Working memory, by purpose. Dispatches run in order, so one buffer of each serves every request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scratch {
    Params,
    Theta(usize),
    Logits,
    PerRow,
    Runs(usize),
    Picks,
    Counts,
    Partials,
    WidePartials,
    GramPartials,
    /// The results of a pass, in the order that they were asked for.
    Result(usize),
    Readback,
}

/// Buffers that are kept from one pass to the next.
#[derive(Default)]
pub struct Workspace {
    buffers: HashMap<Scratch, Buffer>,
    sequence: u32,
    timestamps: Option<(wgpu::QuerySet, Buffer)>,
    /// The device's own measure of the last pass, if it has a clock and was asked to use it.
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
}

/// Where to find a result once the pass is done.
#[derive(Clone, Copy)]
pub struct Ticket {
    start: usize,
    records: usize,
    /// Floats in a record.
    width: usize,
}

/// What came back from the device.
pub struct Results(Vec<f32>);

impl Results {
    pub fn records(&self, ticket: Ticket) -> std::slice::Chunks<'_, f32> {
        self.0[ticket.start..][..ticket.records * ticket.width].chunks(ticket.width)
    }

    /// The last few records are added here, in f64.
    pub fn sum(&self, ticket: Ticket) -> Vec<f64> {
        let mut sums = vec![0.0; ticket.width];
        for record in self.records(ticket) {
            sums.iter_mut().zip(record).for_each(|(sum, &part)| *sum += f64::from(part));
        }
        sums
    }
}

pub struct Recorder<'a> {
    context: &'a Context,
    subgroups: bool,
    workspace: &'a mut Workspace,
    encoder: wgpu::CommandEncoder,
    params: Vec<u8>,
    /// Result buffers, and the floats in each.
    results: Vec<(Buffer, usize)>,
    /// The work in this submission, as bytes of memory traffic.
    work: f64,
    dispatched: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(context: &'a Context, subgroups: bool, workspace: &'a mut Workspace) -> Self {
        let encoder = context.device.create_command_encoder(&Default::default());
        Self {
            context,
            subgroups,
            workspace,
            encoder,
            params: Vec::new(),
            results: Vec::new(),
            work: 0.0,
            dispatched: false,
        }
    }

    /// A buffer of at least this size. It holds whatever it held last.
    pub fn scratch(&mut self, purpose: Scratch, bytes: usize) -> Buffer {
        let usage = match purpose {
            Scratch::Params => BufferUsages::UNIFORM,
            Scratch::Readback => BufferUsages::MAP_READ,
            _ => BufferUsages::STORAGE | BufferUsages::COPY_SRC,
        };
        let buffers = &mut self.workspace.buffers;
        if buffers.get(&purpose).is_none_or(|buffer| buffer.size() < bytes as u64) {
            buffers.insert(purpose, self.context.buffer(bytes, usage | BufferUsages::COPY_DST));
        }
        buffers[&purpose].clone()
    }

    /// A scratch buffer that holds `values`. Each purpose may be written once in a pass.
    pub fn send<T: bytemuck::Pod>(&mut self, purpose: Scratch, values: &[T]) -> Buffer {
        let buffer = self.scratch(purpose, size_of_val(values));
        self.context.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(values));
        buffer
    }

    pub fn clear(&mut self, buffer: &Buffer) {
        self.encoder.clear_buffer(buffer, 0, None);
    }

    /// Announces work. Drivers reset a GPU that is busy for seconds, so long passes are split.
    pub fn expect(&mut self, bytes: f64) {
        if self.work > 0.0 && self.work + bytes > 0.1 * self.context.adapter.kind.bandwidth() {
            self.submit();
        }
        self.work += bytes;
    }

    /// Binds `buffers` from binding 1 on, and runs a kernel.
    pub fn dispatch(&mut self, kernel: Kernel, params: Params, buffers: &[&Buffer], groups: [usize; 3]) {
        if self.params.len() == DISPATCHES_PER_SUBMISSION * PARAMS_STRIDE {
            self.submit();
        }
        let offset = self.params.len();
        self.params.extend_from_slice(bytemuck::bytes_of(&params));
        self.params.resize(offset + PARAMS_STRIDE, 0);
        let uniforms = self.scratch(Scratch::Params, DISPATCHES_PER_SUBMISSION * PARAMS_STRIDE);
        let size = wgpu::BufferSize::new(size_of::<Params>() as u64);
        let params =
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &uniforms, offset: offset as u64, size });
        let resources = std::iter::once(params).chain(buffers.iter().map(|buffer| buffer.as_entire_binding()));
        let entries: Vec<_> =
            (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
        let pipeline = self.context.pipeline(kernel, self.subgroups);
        let layout = &pipeline.get_bind_group_layout(0);
        let bindings = self.context.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        });

        let (first, last) = (!std::mem::replace(&mut self.dispatched, true), kernel == Kernel::Echo);
        let timestamp_writes = self.workspace.timestamps.as_ref().filter(|_| first || last).map(|(query_set, _)| {
            wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: first.then_some(0),
                end_of_pass_write_index: last.then_some(1),
            }
        });
        let mut pass = self.encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(groups[0] as u32, groups[1] as u32, groups[2] as u32);
    }

    /// A buffer for `records` records of `width` vec4s, which the host will read.
    pub fn result(&mut self, records: usize, width: usize) -> (Buffer, Ticket) {
        let buffer = self.scratch(Scratch::Result(self.results.len()), records * width * 16);
        let start = self.results.iter().map(|(_, floats)| floats).sum();
        self.results.push((buffer.clone(), records * width * 4));
        (buffer, Ticket { start, records, width: width * 4 })
    }

    /// Folds records of `width` vec4s into a few, for the host to read.
    pub fn reduce(&mut self, source: &Buffer, records: usize, width: usize, maximum: bool) -> Ticket {
        let lanes = if width < 8 { 1 } else { 8 };
        let (groups, folded) = (width.div_ceil(lanes), records.div_ceil(FAN_IN));
        let (output, ticket) = self.result(folded, width);
        let params = Params { rows: records as u32, width: width as u32, ..Params::default() };
        let groups = [groups.min(MAX_GROUPS), folded, groups.div_ceil(MAX_GROUPS)];
        self.dispatch(Kernel::Reduce { lanes, maximum }, params, &[source, &output], groups);
        ticket
    }

    fn submit(&mut self) -> Option<wgpu::SubmissionIndex> {
        let params = std::mem::take(&mut self.params);
        self.send(Scratch::Params, &params);
        self.work = 0.0;
        let next = self.context.device.create_command_encoder(&Default::default());
        self.context.queue.submit([std::mem::replace(&mut self.encoder, next).finish()])
    }

    /// Runs what was recorded, and waits for it.
    pub fn finish(mut self) -> Result<Results> {
        self.workspace.sequence = self.workspace.sequence % 1_000_000 + 1;
        let (buffer, echo) = self.result(1, 1);
        self.dispatch(Kernel::Echo, Params { seed: self.workspace.sequence, ..Params::default() }, &[&buffer], [1; 3]);
        if let Some((queries, resolved)) = &self.workspace.timestamps {
            self.encoder.resolve_query_set(queries, 0..2, resolved, 0);
            self.results.push((resolved.clone(), 4));
        }
        let bytes = 4 * self.results.iter().map(|(_, floats)| floats).sum::<usize>();
        let readback = self.scratch(Scratch::Readback, bytes);
        let mut offset = 0;
        for (buffer, floats) in &self.results {
            self.encoder.copy_buffer_to_buffer(buffer, 0, &readback, offset, 4 * *floats as u64);
            offset += 4 * *floats as u64;
        }
        let submission = self.submit();
        self.context.map(&readback, bytes, wgpu::MapMode::Read, submission)?;
        let results =
            Results(bytemuck::pod_collect_to_vec(&readback.get_mapped_range(..bytes as u64).map_err(failure)?));
        readback.unmap();

        if self.workspace.timestamps.is_some() {
            let [start, end]: [u64; 2] =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(&results.0[results.0.len() - 4..]));
            let nanoseconds = end.saturating_sub(start) as f64 * f64::from(self.context.queue.get_timestamp_period());
            self.workspace.seconds = Some(nanoseconds * 1e-9).filter(|&seconds| seconds > 0.0);
        }
        let teams =
            (0..WORKGROUP).step_by(ECHO_LANES).map(|first| (first..first + ECHO_LANES).sum::<usize>().pow(2) as f64);
        let (expected, echoed) = (teams.sum::<f64>(), results.sum(echo));
        let sound = (echoed[1] / expected - 1.0).abs() < 1e-6 && echoed[2] == WORKGROUP as f64;
        if !(sound && echoed[0] == f64::from(self.workspace.sequence)) {
            return Err(failure("it reported work as done that it had not done"));
        }
        Ok(results)
    }
}
