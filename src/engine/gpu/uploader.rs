//! Fills device buffers from several threads.

use super::context::{Context, dropped_work, failure};
use crate::Result;
use rayon::prelude::*;
use std::ops::Range;
use wgpu::{Buffer, BufferUsages, MapMode};

/// Staging buffers in the ring. One is filled while the others are copied.
const RING: usize = 3;
const STAGING_BYTES: usize = 32 << 20;
/// What one thread converts at a time: it stays in cache on its way to the mapped memory.
const PIECE_BYTES: usize = 256 << 10;
/// It follows the data in a staging buffer.
const RECEIPT: [u8; 4] = [1; 4];

/// Writes through a ring of staging buffers or in place.
pub struct Uploader<'a> {
    pub context: &'a Context,
    in_place: bool,
    ring: std::collections::VecDeque<(Buffer, Option<wgpu::SubmissionIndex>)>,
    /// Each copy also puts [`RECEIPT`] into one of these, which shows that it ran.
    receipts: Vec<Buffer>,
    /// Whether every f32 so far was small enough for the kernels, which have no defined answer to an overflow.
    pub in_range: bool,
}

/// A four-byte value that can be uploaded.
pub trait Word: bytemuck::Pod + Send {
    fn in_range(self) -> bool;
}

impl Word for f32 {
    /// Sums of squares stay finite.
    fn in_range(self) -> bool {
        self.abs() < 1e15
    }
}

impl Word for u32 {
    fn in_range(self) -> bool {
        true
    }
}

impl<'a> Uploader<'a> {
    /// Buffers are mapped and written directly if the device shares the host's memory.
    pub fn new(context: &'a Context, tuning: super::Tuning) -> Self {
        let in_place =
            tuning.upload_in_place && context.device.features().contains(wgpu::Features::MAPPABLE_PRIMARY_BUFFERS);
        Self { context, in_place, ring: Default::default(), receipts: Vec::new(), in_range: true }
    }

    /// A buffer of `rows * width` words. `fill` writes a range of rows into zeros.
    pub fn upload<T: Word>(
        &mut self,
        rows: usize,
        width: usize,
        fill: impl Fn(Range<usize>, &mut [T]) + Sync,
    ) -> Result<Buffer> {
        let (context, row_bytes) = (self.context, 4 * width);
        let route = if self.in_place { BufferUsages::MAP_WRITE } else { BufferUsages::COPY_DST };
        let target = context.buffer(rows * row_bytes, BufferUsages::STORAGE | route);
        if self.in_place {
            self.write(&target, 0..rows, width, &fill)?;
            target.unmap();
            return Ok(target);
        }
        if width == 0 {
            return Ok(target);
        }
        let height = (STAGING_BYTES / row_bytes).max(1);
        for first in (0..rows).step_by(height) {
            let part = first..rows.min(first + height);
            let bytes = part.len() * row_bytes;
            let staging = self.staging(bytes + RECEIPT.len())?;
            self.write(&staging, part, width, &fill)?;
            let mut view = staging.get_mapped_range_mut(..).map_err(failure)?;
            view.slice(bytes..bytes + RECEIPT.len()).copy_from_slice(&RECEIPT);
            drop(view);
            staging.unmap();

            let receipt = context.buffer(RECEIPT.len(), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
            let mut encoder = context.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&staging, 0, &target, (first * row_bytes) as u64, bytes as u64);
            encoder.copy_buffer_to_buffer(&staging, bytes as u64, &receipt, 0, RECEIPT.len() as u64);
            self.ring.push_back((staging, context.queue.submit([encoder.finish()])));
            self.receipts.push(receipt);
        }
        Ok(target)
    }

    /// Waits until all has arrived.
    pub fn confirm(self) -> Result<()> {
        self.context.map(&self.receipts, MapMode::Read, None)?;
        for receipt in &self.receipts {
            if !receipt.get_mapped_range(..).map_err(failure)?.starts_with(&RECEIPT) {
                return Err(dropped_work());
            }
        }
        Ok(())
    }

    /// A mapped buffer: the oldest of the ring once its copy is done, or else a new one.
    fn staging(&mut self, bytes: usize) -> Result<Buffer> {
        if self.ring.len() == RING
            && let Some((oldest, last_use)) = self.ring.pop_front()
            && oldest.size() >= bytes as u64
        {
            self.context.map(std::slice::from_ref(&oldest), MapMode::Write, last_use)?;
            return Ok(oldest);
        }
        Ok(self.context.buffer(bytes, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC))
    }

    /// Fills the start of a mapped buffer.
    fn write<T: Word>(
        &mut self,
        buffer: &Buffer,
        rows: Range<usize>,
        width: usize,
        fill: &(impl Fn(Range<usize>, &mut [T]) + Sync),
    ) -> Result<()> {
        if width == 0 {
            return Ok(());
        }
        let mut view = buffer.get_mapped_range_mut(..).map_err(failure)?;
        let mut rest = view.slice(..);
        let height = (PIECE_BYTES / (4 * width)).max(32);
        let pieces = rows.clone().step_by(height).map(|first| first..rows.end.min(first + height));
        let pieces: Vec<_> =
            pieces.map(|rows| (rest.split_off(..4 * rows.len() * width).expect("room"), rows)).collect();
        let checks = pieces.into_par_iter().map_init(Vec::new, |words, (mut out, rows)| {
            words.clear();
            words.resize(rows.len() * width, T::zeroed());
            fill(rows, words);
            out.copy_from_slice(bytemuck::cast_slice(words));
            words.iter().fold(true, |fine, word| fine & word.in_range())
        });
        self.in_range &= checks.reduce(|| true, |a, b| a & b);
        Ok(())
    }
}
