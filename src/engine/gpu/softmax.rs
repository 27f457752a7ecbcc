//! One request with many classes, as dispatches over every shard, and its sums out of their results.

use super::card::Card;
use super::gram::PendingGram;
use super::kernel::{Kernel, Params, Softmax, WORKGROUP};
use super::pass::{add_sparse_sums, largest};
use super::recorder::{Recorder, Results, Scratch, Ticket};
use super::sparse::Product;
use super::upload::Shard;
use crate::Cancel;
use crate::Result;
use crate::engine::{Request, Sums, Want};
use crate::linalg::add_scaled;
use crate::matrix::Shape;

/// The loop trips that one thread may make. The software adapter silently leaves its loops at 65,535.
pub const TRIP_BUDGET: usize = 20_000;
const MOST_RECORDS: usize = 2_048;
const RECORD_BYTES: usize = 96 << 20;

/// The sizes that `shaders/softmax.wgsl` works with.
#[derive(Clone, Copy)]
pub struct Layout {
    groups: usize,
    vectors: usize,
    tile: usize,
    sparse_columns: usize,
}

impl Layout {
    pub fn of(shape: &Shape) -> Self {
        let (groups, vectors) = (shape.outputs().div_ceil(4), shape.dense_columns.div_ceil(4));
        Self { groups, vectors, tile: Softmax::tile(shape.outputs()), sparse_columns: shape.sparse_columns() }
    }

    /// The loop trips of the busiest thread, for one tile.
    pub fn trips(self) -> usize {
        let Self { groups, vectors, tile, .. } = self;
        let patches = ((groups + 1) * vectors).div_ceil(WORKGROUP) + (groups + 1).div_ceil(WORKGROUP);
        (tile * groups).div_ceil(WORKGROUP) * (vectors + 2) + 6 * groups + patches * (tile + 2) + 10
    }

    /// vec4s of θ before those of the sparse columns.
    fn dense_theta(self) -> usize {
        self.groups * (1 + 4 * self.vectors)
    }

    /// The bytes of the largest working buffer.
    pub fn largest_buffer(self) -> usize {
        16 * (self.record_width() + self.groups * self.sparse_columns)
    }

    fn record_width(self) -> usize {
        1 + 2 * self.vectors + self.dense_theta()
    }
}

/// A request that has been recorded.
pub struct Pending<'a> {
    request: &'a Request<'a>,
    records: Vec<Ticket>,
    /// The sums of the sparse columns: for a group of classes, or else their curvature.
    sparse: Vec<(Option<usize>, Ticket)>,
    gram: Option<PendingGram<'a>>,
}

impl<'a> Pending<'a> {
    pub fn record(
        card: &Card,
        shards: &[Shard],
        recorder: &mut Recorder,
        request: &'a Request<'a>,
        number: usize,
    ) -> Self {
        let shape = card.matrix.shape();
        let layout @ Layout { groups, vectors, tile, sparse_columns } = Layout::of(shape);
        let mut theta = vec![0f32; 4 * (layout.dense_theta() + groups * sparse_columns)];
        for (class, output) in request.coefficients.chunks(1 + shape.columns).enumerate() {
            let (dense, sparse) = output[1..].split_at(shape.dense_columns);
            theta[class] = output[0] as f32;
            theta[4 * (groups + class * vectors)..]
                .iter_mut()
                .zip(dense)
                .for_each(|(short, &exact)| *short = exact as f32);
            let places = theta.iter_mut().skip(4 * (layout.dense_theta() + class / 4 * sparse_columns) + class % 4);
            places.step_by(4).zip(sparse).for_each(|(short, &exact)| *short = exact as f32);
        }
        let theta = recorder.send(Scratch::Theta(number), &theta);
        let (logits_only, curvature) = (matches!(request.want, Want::LargestLogit), request.want.has_curvature());
        let softmax = Softmax {
            classes: shape.outputs(),
            curvature,
            detailed: card.detailed,
            more_logits: sparse_columns > 0,
            logits_only,
        };
        let gram = request.want.gram(shape).map(|gram| PendingGram::new(recorder, &card.matrix, gram));
        let mut pending = Self { request, records: Vec::new(), sparse: Vec::new(), gram };

        for shard in shards {
            let rows = shard.rows.len();
            let sparse_rows = if softmax.more_logits { groups * rows } else { 0 };
            let (logits, per_row) = (
                recorder.scratch(Scratch::Logits, 16 * sparse_rows),
                recorder.scratch(Scratch::PerRow, 16 * (rows + sparse_rows)),
            );
            for ([by_row, _], group) in
                shard.sparse.iter().flat_map(|sparse| (0..groups).map(move |group| (sparse, group)))
            {
                by_row.multiply(
                    recorder,
                    (&theta, layout.dense_theta() + group * sparse_columns),
                    (&logits, group * rows),
                    Product::Plain,
                );
            }
            let tiles = rows.div_ceil(tile);
            let count = (RECORD_BYTES / (16 * layout.record_width())).clamp(1, MOST_RECORDS).min(tiles);
            let rounds = (TRIP_BUDGET / layout.trips()).clamp(1, 8).min(tiles.div_ceil(count));
            let records = recorder.scratch(Scratch::Partials, 16 * count * layout.record_width());
            recorder.clear(&records);
            for first in (0..tiles).step_by(count * rounds) {
                recorder.expect((count * rounds * tile * 16 * (1 + vectors) * (1 + groups)) as f64);
                let params = Params {
                    rounds: rounds as u32,
                    first: first as u32,
                    ..super::pass::params(request, rows, vectors)
                };
                let buffers = [&shard.x, &theta, &shard.facts, &logits, &per_row, &records];
                recorder.dispatch(Kernel::Softmax(softmax), params, &buffers, [count, 1, 1]);
            }
            if logits_only {
                pending.records.push(recorder.reduce(&per_row, rows, 1, true));
                continue;
            }
            pending.records.push(recorder.reduce(&records, count, layout.record_width(), false));
            if let Some([_, by_column]) = &shard.sparse {
                for group in (0..groups).map(Some).chain(curvature.then_some(None)) {
                    let (sums, ticket) = recorder.result(1, sparse_columns);
                    let (first, how) =
                        group.map_or((0, Product::WithSquares), |group| ((1 + group) * rows, Product::Plain));
                    by_column.multiply(recorder, (&per_row, first), (&sums, 0), how);
                    pending.sparse.push((group, ticket));
                }
            }
            pending.gram.iter_mut().for_each(|gram| gram.add_shard(recorder, shard, &per_row));
        }
        pending.gram.iter_mut().for_each(|gram| gram.close(recorder));
        pending
    }

    pub fn collect(self, card: &Card, results: &Results, cancel: &Cancel) -> Result<Sums> {
        let shape = card.matrix.shape();
        let (Layout { groups, vectors, .. }, dense, width) =
            (Layout::of(shape), shape.dense_columns, 1 + shape.columns);
        let mut sums = Sums::zeros(shape, self.request.want);
        if matches!(self.request.want, Want::LargestLogit) {
            return Ok(Sums { largest_logit: largest(results, &self.records), ..sums });
        }
        for &ticket in &self.records {
            let record = results.sum(ticket);
            sums.loss += record[0];
            sums.held_out_loss += record[3];
            for (part, totals) in
                [&mut sums.hx, &mut sums.hxx].into_iter().enumerate().filter(|(_, totals)| !totals.is_empty())
            {
                totals[0] += record[2];
                add_scaled(1.0, &record[4 * (1 + part * vectors)..][..dense], &mut totals[1..=dense]);
            }
            let (intercepts, columns) = record[4 * (1 + 2 * vectors)..].split_at(4 * groups);
            for (class, output) in sums.gradient.chunks_mut(width).enumerate() {
                output[0] += intercepts[class];
                add_scaled(1.0, &columns[4 * class * vectors..][..dense], &mut output[1..=dense]);
            }
        }
        for &(group, ticket) in &self.sparse {
            match group {
                Some(group) => add_sparse_sums(results, ticket, shape, sums.gradient.chunks_mut(width).skip(4 * group)),
                None => add_sparse_sums(results, ticket, shape, [&mut [][..], &mut sums.hx, &mut sums.hxx].into_iter()),
            }
        }
        if let Some(gram) = self.gram {
            sums.gram = gram.collect(results, &card.matrix, cancel)?;
        }
        Ok(sums)
    }
}
