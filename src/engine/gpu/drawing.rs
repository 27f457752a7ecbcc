//! Draws a request's rows or pairs on the device, shard by shard.
//!
//! A shard's draws are first counted. After a wait, they are listed into a buffer of just their size.

use super::drawn::{self, DrawnPair};
use super::gram::PendingGram;
use super::kernel::{Kernel, WORKGROUP};
use super::params::Params;
use super::pass::Pass;
use super::recorder::{Recorder, Scratch};
use super::resident::{Listed, PendingSketch};
use super::results::{Results, Ticket};
use super::upload::Shard;
use crate::Result;
use crate::engine::{Gram, Request, Sampling, Sums, Want};
use wgpu::Buffer;

pub struct Drawing<'a> {
    pass: Pass<'a>,
    /// Tells its buffers from those of the other models in a batch.
    number: usize,
    seed: u32,
    seed_of_pairs: u32,
    rate: f64,
    purpose: Purpose<'a>,
    /// For the host: each shard's pairs.
    lists: Vec<Ticket>,
}

enum Purpose<'a> {
    DeviceGram(PendingGram),
    HostGram(Gram<'a>),
    DeviceSketch(Box<PendingSketch>),
    HostSketch(Sampling<'a>),
}

/// A shard whose count has been recorded.
pub struct Counted {
    params: Params,
    offsets: Buffer,
    table: Buffer,
    totals: Ticket,
    /// The members of each class, for a sketch that stays.
    sizes: Option<Ticket>,
}

impl<'a> Drawing<'a> {
    /// `None` if the request draws nothing.
    pub fn new(pass: Pass<'a>, recorder: &mut Recorder, request: &Request<'a>, number: usize) -> Option<Self> {
        let shape = pass.matrix.shape();
        let (purpose, rate, seed, seed_of_pairs);
        if let Want::Sketch(sampling) = request.want {
            purpose = if pass.keeps_sketches && sampling.may_stay {
                Purpose::DeviceSketch(PendingSketch::new(pass, recorder, sampling).into())
            } else {
                Purpose::HostSketch(sampling)
            };
            rate = sampling.rate;
            seed = sampling.seed;
            seed_of_pairs = sampling.seed_of_pairs();
        } else {
            let gram = request.want.gram(shape)?;
            let on_device = PendingGram::new(recorder, shape, gram, number, pass.scratch_bytes);
            purpose = on_device.map_or(Purpose::HostGram(gram), Purpose::DeviceGram);
            rate = gram.rate;
            seed = gram.seed;
            seed_of_pairs = 0;
        }
        Some(Self { pass, number, seed, seed_of_pairs, rate, purpose, lists: Vec::new() })
    }

    fn kernel(&self, shard: &Shard) -> Kernel {
        let sketch = matches!(self.purpose, Purpose::DeviceSketch(_) | Purpose::HostSketch(_));
        Kernel::Draw { detailed: shard.detailed, sketch }
    }

    /// `params` places the model's scores.
    pub fn count(&self, recorder: &mut Recorder, shard: &Shard, scores: &Buffer, params: Params) -> Counted {
        let stays = matches!(self.purpose, Purpose::DeviceSketch(_));
        let words = if stays { params.rows.div_ceil(32) } else { 0 };
        let params =
            Params { seed: self.seed, seed_of_pairs: self.seed_of_pairs, floor: 1.0 / self.rate, words, ..params };
        let groups = params.rows.div_ceil(WORKGROUP);
        let offsets = recorder.scratch(Scratch::Offsets(self.number), 4 * groups * WORKGROUP);
        let table = recorder.cleared(Scratch::Table(self.number), 8 * words * params.classes);
        let (totals_buffer, totals) = recorder.result(groups);
        let no_pairs = recorder.scratch(Scratch::Pairs, 0);
        let buffers = [scores, &shard.facts, &offsets, &totals_buffer, &no_pairs, &table];
        recorder.dispatch(self.kernel(shard), params, &buffers, groups);
        let mut sizes = None;
        if stays {
            let (buffer, ticket) = recorder.result(params.classes);
            recorder.dispatch(Kernel::Ranks, params, &[&table, &buffer], params.classes);
            sizes = Some(ticket);
        }
        Counted { params, offsets, table, totals, sizes }
    }

    /// Call once the count has been waited for, with the scores as they were.
    pub fn list(&mut self, recorder: &mut Recorder, shard: &Shard, scores: &Buffer, counted: Counted) -> Result<()> {
        let starts = starts_of(recorder.results.cast(counted.totals));
        let groups = starts.len() - 1;
        let count = starts[groups] as usize;
        let bytes = count * size_of::<DrawnPair>();
        if bytes > recorder.context.adapter.largest_buffer() {
            // Smaller shards will do.
            return Err(recorder.context.out_of_memory());
        }
        let pairs = match self.purpose {
            Purpose::DeviceGram(_) => recorder.scratch(Scratch::Pairs, bytes),
            Purpose::DeviceSketch(_) => recorder.zeros(bytes),
            Purpose::HostGram(_) | Purpose::HostSketch(_) => {
                let (buffer, ticket) = recorder.result(bytes / 4);
                self.lists.push(ticket);
                buffer
            }
        };
        let starts = recorder.sent(Scratch::Totals(self.number), &starts);
        let buffers = [scores, &shard.facts, &counted.offsets, &starts, &pairs, &counted.table];
        recorder.dispatch(self.kernel(shard), Params { lists: true, ..counted.params }, &buffers, groups);

        if let Purpose::DeviceGram(gram) = &self.purpose {
            gram.add(recorder, shard, &pairs, count);
        }
        if let (Purpose::DeviceSketch(sketch), Some(sizes)) = (&mut self.purpose, counted.sizes) {
            let starts = starts_of(recorder.results.cast(sizes));
            sketch.add(recorder, shard, Listed { pairs, count, table: counted.table, starts })?;
        }
        Ok(())
    }

    /// Call after the last shard.
    pub fn close(&mut self, recorder: &mut Recorder) {
        match &mut self.purpose {
            Purpose::DeviceGram(gram) => gram.close(recorder),
            Purpose::DeviceSketch(sketch) => sketch.close(recorder),
            Purpose::HostGram(_) | Purpose::HostSketch(_) => {}
        }
    }

    /// Fills in the Gram matrix or the sketch.
    pub fn collect(self, results: &mut Results, sums: &mut Sums) -> Result<()> {
        let Pass { matrix, shards, cancel, .. } = self.pass;
        let lists = shards.iter().zip(&self.lists).map(|(shard, &list)| (shard.rows.start, results.cast(list)));
        match self.purpose {
            Purpose::DeviceGram(gram) => sums.gram = gram.collect(results, matrix.shape()),
            Purpose::HostGram(gram) => sums.gram = drawn::gram(matrix, lists, gram, cancel)?,
            Purpose::DeviceSketch(sketch) => sums.resident = Some(sketch.collect(results).into()),
            Purpose::HostSketch(sampling) => sums.sketch = drawn::sketch(matrix, lists, sampling.head),
        }
        Ok(())
    }
}

/// Where stretches of these lengths start, and where the last one ends.
fn starts_of(lengths: &[u32]) -> Vec<u32> {
    let mut starts = vec![0];
    for length in lengths {
        starts.push(starts[starts.len() - 1] + length);
    }
    starts
}
