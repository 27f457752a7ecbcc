//! One read of some shards: chooses a route for the requests, records it, and collects their sums.

use super::runner::Runner;
use super::scores::Layout;
use super::upload::Shard;
use super::{fused, products};
use crate::engine::{Request, Sums, Want};
use crate::matrix::Matrix;
use crate::{Cancel, Result};
use std::sync::Arc;

/// On the products route, a model's scores cost about this much traffic for each row.
const SCORE_BYTES: usize = 200;

/// What every route works with.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub runner: &'a Arc<Runner>,
    pub matrix: &'a Matrix,
    pub shards: &'a [Shard],
    /// The most that one working buffer should take.
    pub scratch_bytes: usize,
    /// Whether a sketch may stay on the device.
    pub keeps_sketches: bool,
    pub cancel: &'a Cancel,
}

impl<'a> Pass<'a> {
    pub fn sums(self, requests: &'a [Request<'a>]) -> Result<Vec<Sums>> {
        if self.suits_fused(requests) {
            let (pending, mut results) = self.runner.run(|recorder| {
                requests
                    .iter()
                    .map(|request| fused::Pending::record(self, recorder, request))
                    .collect::<Result<Vec<_>>>()
            })?;
            return pending.into_iter().map(|pending| pending.collect(&mut results)).collect();
        }
        let (batches, mut results) = self.runner.run(|recorder| {
            let batches = requests.chunks(self.models_at_once());
            batches.map(|requests| products::Pending::record(self, recorder, requests)).collect::<Result<Vec<_>>>()
        })?;
        let mut answers = Vec::new();
        for batch in batches {
            answers.extend(batch.collect(&mut results)?);
        }
        Ok(answers)
    }

    /// The fused kernel reads the rows once for each request, and the products twice for all of them.
    fn suits_fused(self, requests: &[Request]) -> bool {
        let shape = self.matrix.shape();
        let row_bytes = 4 * shape.dense_columns;
        let is_cheaper = requests.len() * row_bytes <= 2 * row_bytes + requests.len() * SCORE_BYTES;
        let draws_pairs = requests.iter().any(|request| matches!(request.want, Want::Sketch(_)));
        fused::takes(shape) && is_cheaper && !draws_pairs
    }

    fn models_at_once(self) -> usize {
        let shape = self.matrix.shape();
        let rows = self.shards.iter().map(|shard| shard.rows.len()).max().unwrap_or(0);
        let mut layout = Layout::fullest(shape);
        while layout.models > 1 && layout.bytes_by_column(shape).max(16 * rows * layout.stride()) > self.scratch_bytes {
            layout.models -= 1;
        }
        layout.models
    }
}
