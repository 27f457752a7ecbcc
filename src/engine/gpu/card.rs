//! One adapter's share of the rows. What fits stays on it, and the rest streams through on each pass.

use super::Context;
use super::recorder::{Recorder, Results, Workspace};
use super::upload::{self, Shard};
use super::uploader::Uploader;
use super::{Tuning, pass, softmax};
use crate::Cancel;
use crate::engine::{Request, Sums};
use crate::matrix::Matrix;
use crate::{Error, Result};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Streaming needs room for the shard at work, the one on its way, and their working buffers.
const STREAMING_SHARDS: usize = 3;

pub struct Card {
    pub context: &'static Context,
    pub matrix: Arc<Matrix>,
    pub detailed: bool,
    pub resident: Vec<Shard>,
    pub streamed: Vec<Range<usize>>,
    /// Whether all data so far was within the range of the kernels.
    pub in_range: AtomicBool,
    tuning: Tuning,
    workspace: Mutex<Workspace>,
}

impl Card {
    pub fn new(context: &'static Context, matrix: Arc<Matrix>, rows: Range<usize>, tuning: Tuning) -> Result<Self> {
        let (detailed, in_range) = (upload::is_detailed(&matrix), AtomicBool::new(true));
        let mut card = Self {
            context,
            matrix,
            detailed,
            resident: Vec::new(),
            streamed: Vec::new(),
            in_range,
            tuning,
            workspace: Mutex::default(),
        };
        let bytes = |rows: &Range<usize>| upload::bytes(&card.matrix, rows);
        let fits = bytes(&rows).saturating_add(bytes(&rows) / 8) <= tuning.memory;
        let largest = if fits { usize::MAX } else { tuning.memory / (2 * STREAMING_SHARDS) };
        let mut ranges = upload::split(
            &card.matrix,
            rows.clone(),
            tuning.buffer_bytes.min(context.adapter.largest_buffer()),
            largest,
        )?;
        let mut room = if fits { usize::MAX } else { tuning.memory / 2 };
        let staying = ranges
            .iter()
            .take_while(|rows| room.checked_sub(bytes(rows)).inspect(|left| room = *left).is_some())
            .count();

        let mut uploader = Uploader::new(context, tuning);
        for rows in &ranges[..staying] {
            match card.upload(&mut uploader, rows) {
                Ok(shard) => card.resident.push(shard),
                // There is no asking how much memory a GPU has, so running out is how it is found.
                Err(Error::GpuMemory(_)) if card.resident.len() >= STREAMING_SHARDS => {
                    card.resident.truncate(card.resident.len() - STREAMING_SHARDS);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        card.streamed = ranges.split_off(card.resident.len());
        Ok(card)
    }

    fn upload(&self, uploader: &mut Uploader, rows: &Range<usize>) -> Result<Shard> {
        let shard = self.context.guard(|| upload::shard(uploader, &self.matrix, rows.clone(), self.detailed))?;
        self.in_range.fetch_and(uploader.in_range, Relaxed);
        Ok(shard)
    }

    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While one shard is summed, the next is uploaded.
    pub fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        if self.streamed.is_empty() {
            return self.sums_over(&self.resident, requests, cancel);
        }
        let mut uploader = Uploader::new(self.context, self.tuning);
        let (mut totals, mut current): (Vec<Sums>, Option<Shard>) = (Vec::new(), None);
        for next in self.streamed.iter().map(Some).chain([None]) {
            cancel.check()?;
            let shards = current.as_ref().map_or(&self.resident[..], std::slice::from_ref);
            let sum = || if shards.is_empty() { Ok(Vec::new()) } else { self.sums_over(shards, requests, cancel) };
            let (uploaded, sums) = rayon::join(|| next.map(|rows| self.upload(&mut uploader, rows)).transpose(), sum);
            Sums::add_each(&mut totals, sums?);
            current = uploaded?;
        }
        Ok(totals)
    }

    fn sums_over(&self, shards: &[Shard], requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        match self.matrix.shape().outputs() {
            1 => self.run(shards, requests, pass::Pending::record, |pending, results| {
                pending.collect(self, results, cancel)
            }),
            _ => self.run(shards, requests, softmax::Pending::record, |pending, results| {
                pending.collect(self, results, cancel)
            }),
        }
    }

    /// Records every request, submits them together, and collects their sums.
    fn run<'a, Pending>(
        &self,
        shards: &[Shard],
        requests: &'a [Request<'a>],
        record: fn(&Self, &[Shard], &mut Recorder, &'a Request<'a>, usize) -> Pending,
        collect: impl Fn(Pending, &Results) -> Result<Sums>,
    ) -> Result<Vec<Sums>> {
        let (pending, results) = self.context.guard(|| {
            let mut workspace = self.workspace();
            let mut recorder =
                Recorder::new(self.context, self.tuning.subgroups && self.context.subgroups, &mut workspace);
            let pending = requests
                .iter()
                .enumerate()
                .map(|(number, request)| record(self, shards, &mut recorder, request, number));
            Ok((pending.collect::<Vec<_>>(), recorder.finish()?))
        })?;
        pending.into_iter().map(|pending| collect(pending, &results)).collect()
    }
}
