//! One adapter's share of the rows. What fits stays on it, and the rest streams through on each pass.

use super::budget::Budget;
use super::pass::Pass;
use super::runner::Runner;
use super::upload::{self, Shard};
use super::uploader::Uploader;
use super::{Context, Tuning};
use crate::engine::{Request, Sums};
use crate::matrix::Matrix;
use crate::{Cancel, Error, Result};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Card {
    pub runner: Arc<Runner>,
    /// Whether all data so far was within the range of the kernels.
    pub in_range: AtomicBool,
    matrix: Arc<Matrix>,
    rows: Range<usize>,
    tuning: Tuning,
    placement: Mutex<Placement>,
}

/// Where the rows are.
pub struct Placement {
    budget: Budget,
    pub resident: Vec<Shard>,
    pub streamed: Vec<Range<usize>>,
}

impl Card {
    pub fn new(context: &'static Context, matrix: Arc<Matrix>, rows: Range<usize>, tuning: Tuning) -> Result<Self> {
        let budget = Budget::new(&matrix, &rows, context.adapter, tuning);
        let card = Self {
            runner: Arc::new(Runner::new(context, tuning.subgroups && context.has_subgroups())),
            in_range: AtomicBool::new(true),
            matrix,
            rows,
            tuning,
            placement: Mutex::new(Placement { budget, resident: Vec::new(), streamed: Vec::new() }),
        };
        card.place(&mut card.placement())?;
        Ok(card)
    }

    pub fn context(&self) -> &'static Context {
        self.runner.context
    }

    pub fn placement(&self) -> MutexGuard<'_, Placement> {
        self.placement.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Uploads what is to stay. There is no asking how much memory a GPU has, so running out is how it is found.
    fn place(&self, placement: &mut Placement) -> Result<()> {
        loop {
            let mut shards = placement.budget.split(&self.matrix, self.rows.clone())?;
            placement.streamed = shards.split_off(placement.budget.staying(&self.matrix, &shards));
            match self.upload(&shards, &mut placement.resident) {
                Err(error @ Error::GpuMemory(_)) => self.make_room(placement, error)?,
                outcome => return outcome,
            }
        }
    }

    /// Empties the device and lowers the budget. Fails with `error` if that cannot go lower.
    fn make_room(&self, placement: &mut Placement, error: Error) -> Result<()> {
        let held = placement.resident.drain(..).map(|shard| shard.bytes()).sum();
        self.runner.workspace().release();
        self.context().guard(|| self.context().wait(None))?;
        placement.budget = placement.budget.lowered(held).ok_or(error)?;
        Ok(())
    }

    fn upload(&self, ranges: &[Range<usize>], shards: &mut Vec<Shard>) -> Result<()> {
        let mut uploader = Uploader::new(self.context(), self.tuning);
        for rows in ranges {
            shards.push(self.context().guard(|| upload::shard(&mut uploader, &self.matrix, rows.clone()))?);
        }
        self.in_range.fetch_and(uploader.in_range, Relaxed);
        self.context().guard(|| uploader.confirm())
    }

    /// A sketch stays on the device only with `keeps_sketches`, and if no rows stream.
    pub fn sums(&self, requests: &[Request], keeps_sketches: bool, cancel: &Cancel) -> Result<Vec<Sums>> {
        let mut placement = self.placement();
        loop {
            match self.sums_as_placed(&placement, requests, keeps_sketches, cancel) {
                Err(error @ Error::GpuMemory(_)) => self.make_room(&mut placement, error)?,
                outcome => return outcome,
            }
            self.place(&mut placement)?;
        }
    }

    /// While one shard is summed, the next is uploaded.
    fn sums_as_placed(
        &self,
        placement: &Placement,
        requests: &[Request],
        keeps_sketches: bool,
        cancel: &Cancel,
    ) -> Result<Vec<Sums>> {
        let sum = |shards: &[Shard]| {
            if shards.is_empty() {
                return Ok(Vec::new());
            }
            let keeps_sketches = keeps_sketches && placement.streamed.is_empty();
            let scratch_bytes = placement.budget.scratch_bytes();
            Pass { runner: &self.runner, matrix: &self.matrix, shards, scratch_bytes, keeps_sketches, cancel }
                .sums(requests)
        };
        let mut totals = Vec::new();
        let mut arrived: Option<Vec<Shard>> = None;
        for rows in placement.streamed.chunks(1) {
            cancel.check()?;
            let mut next = Vec::new();
            let current = arrived.as_ref().unwrap_or(&placement.resident);
            let (uploaded, sums) = rayon::join(|| self.upload(rows, &mut next), || sum(current));
            Sums::add_each(&mut totals, sums?);
            uploaded?;
            arrived = Some(next);
        }
        Sums::add_each(&mut totals, sum(arrived.as_ref().unwrap_or(&placement.resident))?);
        Ok(totals)
    }
}
