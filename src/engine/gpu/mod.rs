//! The GPU engine: WGSL kernels through wgpu, on any vendor's adapter.

mod adapter;
mod budget;
mod card;
mod context;
mod drawing;
mod drawn;
mod fused;
mod gram;
mod kernel;
mod params;
mod pass;
mod power;
mod probes;
mod products;
mod recorder;
mod resident;
mod results;
mod runner;
mod scores;
mod source;
mod sparse;
mod sums;
mod tile;
mod upload;
mod uploader;

pub use adapter::{Adapter, AdapterKind, adapter, adapters, hidden_card, is_forked};
pub use context::Context;
pub use kernel::{Fused, Kernel, Stage};
pub use power::Power;
pub use resident::{Factors, ResidentSketch, System};
pub use tile::Tile;

use super::cpu::Cpu;
use super::{Cancel, Engine, Precision, Processor, Request, Sums, Want, outer};
use crate::Result;
use crate::matrix::{Matrix, Shape};
use card::Card;
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A thread of the logits' product makes a loop trip for every 8 or 16 columns, and the software adapter silently
/// leaves its loops after 65,535.
const MOST_DENSE_COLUMNS: usize = 400_000;
/// The kernels have no defined answer to an overflow, so coefficients and the weights of pairs stay below these.
const LARGEST_COEFFICIENT: f64 = 1e15;
const LARGEST_PAIR_WEIGHT: f64 = 1e25;
/// The solver's costs are those of a CPU with about this many ordinary threads.
const THREADS_OF_COSTS: usize = 4;

/// Ways to use less than an adapter offers. With them, one adapter can also test the paths that others need.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Exchange values through subgroups, where there are any.
    pub subgroups: bool,
    /// Write to the device's buffers directly, where it shares the host's memory.
    pub upload_in_place: bool,
    /// The most bytes of data in one buffer.
    pub buffer_bytes: usize,
    /// The most bytes to use on each adapter. Rows that do not fit stream through it on each pass.
    pub memory: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { subgroups: true, upload_in_place: true, buffer_bytes: usize::MAX, memory: usize::MAX }
    }
}

/// A matrix on one or more GPUs.
pub struct Gpu {
    /// None, if the model is past the adapters' limits.
    cards: Vec<Card>,
    matrix: Arc<Matrix>,
    host: Cpu,
    passes: AtomicUsize,
    /// The passes that ran on the host, wholly or for their Gram matrix.
    passes_on_host: AtomicUsize,
}

impl Gpu {
    /// Uploads the matrix.
    pub fn new(context: &'static Context, matrix: Arc<Matrix>, tuning: Tuning) -> Result<Self> {
        Self::across(&[context], matrix, tuning)
    }

    /// Gives each adapter an equal share of the rows.
    pub fn across(contexts: &[&'static Context], matrix: Arc<Matrix>, tuning: Tuning) -> Result<Self> {
        let rows = matrix.shape().rows;
        let mut cards = Vec::new();
        if contexts.iter().all(|context| takes(context.adapter, &matrix)) {
            for (number, &context) in contexts.iter().enumerate() {
                let share = number * rows / contexts.len()..(number + 1) * rows / contexts.len();
                if !share.is_empty() {
                    cards.push(Card::new(context, matrix.clone(), share, tuning)?);
                }
            }
        }
        Ok(Self { cards, host: Cpu::new(matrix.clone()), matrix, passes: 0.into(), passes_on_host: 0.into() })
    }

    /// The number of buffers that the rows are split across.
    pub fn shards(&self) -> usize {
        let shards = self.cards.iter().map(Card::placement);
        shards.map(|placement| placement.resident.len() + placement.streamed.len()).sum()
    }

    /// The bytes that stay on the adapters.
    pub fn bytes(&self) -> usize {
        self.cards.iter().map(|card| card.placement().resident.iter().map(upload::Shard::bytes).sum::<usize>()).sum()
    }

    /// Has the first adapter time each pass from now on, if it has a clock.
    pub fn start_timing(&self) {
        if let Some(card) = self.cards.first() {
            card.runner.workspace().start_timing(card.context());
        }
    }

    /// Its own measure of the last pass.
    pub fn last_pass_seconds(&self) -> Option<f64> {
        self.cards.first()?.runner.workspace().seconds.filter(|_| !self.streams())
    }

    /// Whether some rows did not fit.
    pub fn streams(&self) -> bool {
        self.cards.iter().any(|card| !card.placement().streamed.is_empty())
    }

    /// If the data or the model is out of the kernels' range, the host does every pass.
    fn is_usable(&self) -> bool {
        !self.cards.is_empty() && self.cards.iter().all(|card| card.in_range.load(Relaxed))
    }

    fn suits(&self, request: &Request) -> bool {
        let rate = if let Want::Sketch(sampling) = request.want { sampling.rate } else { 0.0 };
        let largest = request.coefficients.iter().map(|w| w.abs().to_bits()).fold(0, u64::max);
        request.precision == Precision::Single
            && f64::from_bits(largest) < LARGEST_COEFFICIENT
            && rate * self.shape().weight() < LARGEST_PAIR_WEIGHT
    }

    fn sums_on_cards(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        let keeps_sketches = self.processor().keeps_sketches;
        let cards = self.cards.par_iter().with_max_len(1);
        let shares: Vec<_> = cards.map(|card| card.sums(requests, keeps_sketches, cancel)).collect::<Result<_>>()?;
        let mut totals = Vec::new();
        for sums in shares {
            Sums::add_each(&mut totals, sums);
        }
        Ok(totals)
    }
}

/// Whether the kernels take this matrix, and its model fits the adapter's buffers.
fn takes(adapter: &Adapter, matrix: &Matrix) -> bool {
    let shape = matrix.shape();
    // Sums of sparse runs take a vec4 for each column, and at most as many again.
    let bytes = scores::Layout { models: 1, outputs: shape.outputs() }.bytes_by_column(shape).max(32 * shape.columns);
    let excludes_classes = matrix.blocks().iter().any(|block| block.excluded.is_some());
    bytes <= adapter.largest_buffer() && shape.dense_columns <= MOST_DENSE_COLUMNS && !excludes_classes
}

impl Engine for Gpu {
    fn shape(&self) -> &Shape {
        self.matrix.shape()
    }

    fn name(&self) -> String {
        if !self.is_usable() {
            return "cpu (the data is out of the GPU's range)".into();
        }
        let names: Vec<&str> = self.cards.iter().map(|card| card.context().adapter.info.name.as_str()).collect();
        let gpu = format!("gpu ({})", names.join(" + "));
        match (self.passes_on_host.load(Relaxed), self.passes.load(Relaxed)) {
            (0, _) => gpu,
            (on_host, all) if on_host == all => "cpu (every pass needed f64 or the whole Hessian)".into(),
            (on_host, all) => format!("{gpu}, with {on_host} of {all} passes on the cpu"),
        }
    }

    fn processor(&self) -> Processor {
        if !self.is_usable() || self.streams() {
            return Processor { is_gpu: self.is_usable(), ..Processor::CPU };
        }
        let shape = self.shape();
        let adapter = self.cards[0].context().adapter;
        let seconds = adapter.power().pass_seconds(shape, 1) / self.cards.len() as f64;
        let has_room = !self.cards[0].runner.is_cramped.load(Relaxed);
        Processor {
            is_gpu: true,
            speed: (Power::of_cpu(THREADS_OF_COSTS).pass_seconds(shape, 1) / seconds).max(1.0),
            keeps_sketches: self.cards.len() == 1 && has_room && resident::takes(shape, adapter.largest_buffer()),
        }
    }

    fn room(&self) -> usize {
        self.host.room()
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        cancel.check()?;
        self.passes.fetch_add(1, Relaxed);
        let mut totals = Vec::new();
        if self.is_usable() && requests.iter().all(|request| self.suits(request)) {
            totals = self.sums_on_cards(requests, cancel)?;
        }
        // Streamed rows are only checked on their way.
        if totals.is_empty() || !self.is_usable() {
            self.passes_on_host.fetch_add(1, Relaxed);
            return self.host.sums(requests, cancel);
        }
        if requests.iter().any(|request| outer::is_wanted(request.want, self.shape())) {
            self.passes_on_host.fetch_add(1, Relaxed);
        }
        for (request, sums) in requests.iter().zip(&mut totals) {
            outer::complete::<f32>(&self.matrix, request, sums, cancel)?;
        }
        Ok(totals)
    }
}
