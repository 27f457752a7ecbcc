//! One request with two classes, as dispatches over every shard, and its sums out of their results.

use super::card::Card;
use super::gram::PendingGram;
use super::kernel::{Fused, Kernel, MAX_FUSED_VECTORS, MAX_GROUPS, Params, RUN, WORKGROUP};
use super::recorder::{Recorder, Results, Scratch, Ticket};
use super::sparse::Product;
use super::upload::Shard;
use crate::Cancel;
use crate::Result;
use crate::engine::{Request, Sums, Want};
use crate::linalg::add_scaled;
use crate::matrix::Shape;
use wgpu::Buffer;

/// Threads take shorter runs of rows if that is needed to have this many workgroups.
const BUSY_GROUPS: usize = 2_048;

/// A request that has been recorded.
pub struct Pending<'a> {
    request: &'a Request<'a>,
    fused: Fused,
    /// From the fused kernel, one for each shard.
    records: Vec<Ticket>,
    /// Column sums of rows too wide for it.
    wide: Vec<Ticket>,
    /// (Σ r·x, Σ h·x, Σ h·x², 0) of each sparse column.
    sparse: Vec<Ticket>,
    sparse_columns: usize,
    gram: Option<PendingGram<'a>>,
}

impl<'a> Pending<'a> {
    /// `number` tells this request from the others of the pass.
    pub fn record(
        card: &Card,
        shards: &[Shard],
        recorder: &mut Recorder,
        request: &'a Request<'a>,
        number: usize,
    ) -> Self {
        let shape = card.matrix.shape();
        let vectors = shape.dense_columns.div_ceil(4);
        let (is_wide, sparse_columns) = (vectors > MAX_FUSED_VECTORS, shape.sparse_columns());
        let logits_only = matches!(request.want, Want::LargestLogit);
        let gram = request.want.gram(shape).map(|gram| PendingGram::new(recorder, &card.matrix, gram));
        let fused = Fused {
            vectors: if is_wide { 0 } else { vectors },
            curvature: request.want.has_curvature(),
            detailed: card.detailed,
            more_logits: is_wide || sparse_columns > 0,
            keep_rows: is_wide || sparse_columns > 0 || logits_only || gram.is_some(),
            logits_only,
        };
        // A vec4 for the intercept, the dense coefficients, then a vec4 for each sparse one.
        let mut theta = vec![0f32; 4 * (1 + vectors + sparse_columns)];
        theta[0] = request.coefficients[0] as f32;
        let (dense, sparse) = request.coefficients[1..].split_at(shape.dense_columns);
        theta[4 + 4 * vectors..].iter_mut().step_by(4).zip(sparse).for_each(|(short, &exact)| *short = exact as f32);
        theta[4..].iter_mut().zip(dense).for_each(|(short, &exact)| *short = exact as f32);
        let theta = recorder.send(Scratch::Theta(number), &theta);

        let mut pending =
            Self { request, fused, records: Vec::new(), wide: Vec::new(), sparse: Vec::new(), sparse_columns, gram };
        for shard in shards {
            recorder.expect(shard.x.size() as f64 * if is_wide { 2.0 } else { 1.0 });
            pending.add_shard(recorder, shard, &theta, vectors);
        }
        pending.gram.iter_mut().for_each(|gram| gram.close(recorder));
        pending
    }

    fn add_shard(&mut self, recorder: &mut Recorder, shard: &Shard, theta: &Buffer, vectors: usize) {
        let (fused, rows) = (self.fused, shard.rows.len());
        let params = params(self.request, rows, vectors);
        let logits = recorder.scratch(Scratch::Logits, if fused.more_logits { 16 * rows } else { 0 });
        let per_row = recorder.scratch(Scratch::PerRow, if fused.keep_rows { 16 * rows } else { 0 });
        if vectors > fused.vectors {
            recorder.dispatch(Kernel::WideLogits, params, &[&shard.x, theta, &logits], [rows.div_ceil(4), 1, 1]);
        }
        if let Some([by_row, _]) = &shard.sparse {
            by_row.multiply(
                recorder,
                (theta, 1 + vectors),
                (&logits, 0),
                if vectors > fused.vectors { Product::Added } else { Product::Plain },
            );
        }

        let turns = rows.div_ceil(fused.rows_per_turn());
        let rounds = (turns / BUSY_GROUPS).max(16 / fused.rows_at_once()).min(RUN / fused.rows_at_once());
        let groups = turns.div_ceil(rounds);
        assert!(groups <= MAX_GROUPS);
        let partials = recorder.scratch(Scratch::Partials, 16 * groups * fused.record_width());
        let x = if fused.vectors > 0 { &shard.x } else { theta };
        let buffers = [x, theta, &shard.facts, &logits, &per_row, &partials];
        recorder.dispatch(Kernel::Fused(fused), Params { rounds: rounds as u32, ..params }, &buffers, [groups, 1, 1]);
        if fused.logits_only {
            return self.records.push(recorder.reduce(&per_row, rows, 1, true));
        }
        self.records.push(recorder.reduce(&partials, groups, fused.record_width(), false));

        if vectors > fused.vectors {
            let (runs, width) = (rows.div_ceil(RUN), vectors * if fused.curvature { 3 } else { 1 });
            let partials = recorder.scratch(Scratch::WidePartials, 16 * runs * width);
            let (kernel, params) =
                (Kernel::WideGradient { curvature: fused.curvature }, Params { rounds: RUN as u32, ..params });
            recorder.dispatch(kernel, params, &[&shard.x, &per_row, &partials], [vectors.div_ceil(WORKGROUP), runs, 1]);
            self.wide.push(recorder.reduce(&partials, runs, width, false));
        }
        if let Some([_, by_column]) = &shard.sparse {
            let (sums, ticket) = recorder.result(1, self.sparse_columns);
            by_column.multiply(recorder, (&per_row, 0), (&sums, 0), Product::WithSquares);
            self.sparse.push(ticket);
        }
        if let Some(gram) = &mut self.gram {
            gram.add_shard(recorder, shard, &per_row);
        }
    }

    pub fn collect(self, card: &Card, results: &Results, cancel: &Cancel) -> Result<Sums> {
        let shape = card.matrix.shape();
        let mut sums = Sums::zeros(shape, self.request.want);
        if self.fused.logits_only {
            return Ok(Sums { largest_logit: largest(results, &self.records), ..sums });
        }
        let padded = shape.dense_columns.next_multiple_of(4).max(4);
        let add_columns = |sums: &mut Sums, record: &[f64]| {
            for (total, part) in
                [&mut sums.gradient, &mut sums.hx, &mut sums.hxx].into_iter().zip(record.chunks(padded))
            {
                add_scaled(1.0, &part[..shape.dense_columns], &mut total[1..=shape.dense_columns]);
            }
        };
        for &ticket in &self.records {
            let record = results.sum(ticket);
            sums.loss += record[0];
            sums.gradient[0] += record[1];
            sums.hx.first_mut().into_iter().chain(sums.hxx.first_mut()).for_each(|total| *total += record[2]);
            sums.held_out_loss += record[3];
            add_columns(&mut sums, &record[4..]);
        }
        self.wide.iter().for_each(|&ticket| add_columns(&mut sums, &results.sum(ticket)));
        for &ticket in &self.sparse {
            add_sparse_sums(results, ticket, shape, [&mut sums.gradient[..], &mut sums.hx, &mut sums.hxx].into_iter());
        }
        if let Some(gram) = self.gram {
            sums.gram = gram.collect(results, &card.matrix, cancel)?;
        }
        Ok(sums)
    }
}

pub fn params(request: &Request, rows: usize, vectors: usize) -> Params {
    Params {
        rows: rows as u32,
        width: vectors as u32,
        held_out: request.held_out.map_or(u32::MAX, u32::from),
        ..Params::default()
    }
}

pub fn largest(results: &Results, tickets: &[Ticket]) -> f64 {
    tickets
        .iter()
        .flat_map(|&ticket| results.records(ticket).flatten())
        .fold(0.0, |largest, &size| largest.max(size.into()))
}

/// Adds each component of the sparse columns' vec4s to one of `totals`, which have an entry for every parameter.
pub fn add_sparse_sums<'a>(
    results: &Results,
    ticket: Ticket,
    shape: &Shape,
    totals: impl Iterator<Item = &'a mut [f64]>,
) {
    let record = results.records(ticket).next().expect("one record").as_chunks::<4>().0;
    for (component, totals) in totals.take(4).enumerate() {
        totals
            .iter_mut()
            .skip(1 + shape.dense_columns)
            .zip(record)
            .for_each(|(total, parts)| *total += f64::from(parts[component]));
    }
}
