//! The GPU engine: WGSL kernels through wgpu, on any vendor's adapter.

mod adapter;
mod card;
mod context;
mod gram;
mod kernel;
mod pass;
mod recorder;
mod softmax;
mod sparse;
mod upload;
mod uploader;

pub use adapter::{Adapter, AdapterKind, adapter, adapters, is_forked};
pub use context::Context;
pub use kernel::{Fused, Kernel, Softmax};

use super::cpu::Cpu;
use super::{Cancel, Engine, Precision, Request, Sums, Want};
use crate::Result;
use crate::matrix::{Matrix, Shape};
use card::Card;
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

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

/// Ways to use less than an adapter offers. With them, one adapter can also test the paths that others need.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Exchange values through subgroups, where there are any.
    pub subgroups: bool,
    /// Write to the device's buffers directly, where it shares the host's memory.
    pub upload_in_place: bool,
    /// The most bytes of data in one buffer.
    pub buffer_bytes: usize,
    /// The most bytes of data on each adapter. The rest streams through it on each pass.
    pub memory: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { subgroups: true, upload_in_place: true, buffer_bytes: usize::MAX, memory: usize::MAX }
    }
}

/// A matrix on one or more GPUs.
pub struct Gpu {
    cards: Vec<Card>,
    matrix: Arc<Matrix>,
    /// Whether the model is within the adapters' limits.
    fits: bool,
    host: Cpu,
}

impl Gpu {
    /// Uploads the matrix.
    pub fn new(context: &'static Context, matrix: Arc<Matrix>, tuning: Tuning) -> Result<Self> {
        Self::across(&[context], matrix, tuning)
    }

    /// Gives each adapter an equal share of the rows.
    pub fn across(contexts: &[&'static Context], matrix: Arc<Matrix>, tuning: Tuning) -> Result<Self> {
        let (shape, layout) = (matrix.shape(), softmax::Layout::of(matrix.shape()));
        let takes_classes = |context: &&Context| {
            let within_budget =
                context.adapter.kind != AdapterKind::Software || layout.trips() <= 2 * softmax::TRIP_BUDGET;
            within_budget && layout.largest_buffer() <= context.adapter.largest_buffer()
        };
        let shares = contexts
            .iter()
            .enumerate()
            .map(|(i, &context)| (context, i * shape.rows / contexts.len()..(i + 1) * shape.rows / contexts.len()));
        let cards = shares
            .filter(|(_, rows)| !rows.is_empty())
            .map(|(context, rows)| Card::new(context, matrix.clone(), rows, tuning));
        let excludes_classes = matrix.blocks().iter().any(|block| block.excluded.is_some());
        let fits = shape.outputs() == 1 || (contexts.iter().all(takes_classes) && !excludes_classes);
        Ok(Self { cards: cards.collect::<Result<_>>()?, fits, host: Cpu::new(matrix.clone()), matrix })
    }

    /// The number of buffers that the rows are split across.
    pub fn shards(&self) -> usize {
        self.cards.iter().map(|card| card.resident.len() + card.streamed.len()).sum()
    }

    /// The bytes that stay on the adapters.
    pub fn bytes(&self) -> usize {
        let sparse = |shard: &upload::Shard| shard.sparse.iter().flatten().map(|sparse| sparse.bytes()).sum::<u64>();
        self.cards
            .iter()
            .flat_map(|card| &card.resident)
            .map(|shard| shard.x.size() + shard.facts.size() + sparse(shard))
            .sum::<u64>() as usize
    }

    /// Waits until the upload has arrived.
    pub fn settled(self) -> Result<Self> {
        self.cards.iter().try_for_each(|card| card.context.guard(|| card.context.wait())).map(|()| self)
    }

    /// Has the first adapter time each pass from now on, if it has a clock.
    pub fn start_timing(&self) {
        self.cards[0].workspace().start_timing(self.cards[0].context);
    }

    /// Its own measure of the last pass.
    pub fn last_pass_seconds(&self) -> Option<f64> {
        self.cards[0].workspace().seconds.filter(|_| self.cards[0].streamed.is_empty())
    }

    /// If the data or the model is out of the kernels' range, the host does every pass.
    fn is_usable(&self) -> bool {
        self.fits && self.cards.iter().all(|card| card.in_range.load(Relaxed))
    }
}

impl Engine for Gpu {
    fn shape(&self) -> &Shape {
        self.matrix.shape()
    }

    fn name(&self) -> String {
        let names: Vec<&str> = self.cards.iter().map(|card| card.context.adapter.info.name.as_str()).collect();
        if self.is_usable() {
            format!("gpu ({})", names.join(" + "))
        } else {
            "cpu (the data is out of the GPU's range)".into()
        }
    }

    fn speed(&self) -> f64 {
        let of = |card: &Card| if card.streamed.is_empty() { card.context.adapter.kind.bandwidth() } else { 0.0 };
        (self.cards.iter().map(of).sum::<f64>() / AdapterKind::Integrated.bandwidth()).max(1.0)
    }

    fn room(&self) -> usize {
        self.host.room()
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        cancel.check()?;
        let suits = |request: &Request| {
            request.precision == Precision::Single && request.coefficients.iter().all(|w| w.abs() < 1e15)
        };
        let mut totals = Vec::new();
        if self.is_usable() && requests.iter().all(suits) {
            let shares: Vec<_> =
                self.cards.par_iter().with_max_len(1).map(|card| card.sums(requests, cancel)).collect::<Result<_>>()?;
            shares.into_iter().for_each(|sums| Sums::add_each(&mut totals, sums));
        }
        // Streamed rows are only checked on their way.
        if totals.is_empty() || !self.is_usable() {
            return self.host.sums(requests, cancel);
        }
        for (request, sums) in requests.iter().zip(&mut totals) {
            super::outer::complete::<f32>(&self.matrix, request, sums, cancel)?;
            if let Want::Sketch(_) = request.want {
                sums.sketch = self.host.sketch(request, cancel)?;
            }
        }
        Ok(totals)
    }
}
