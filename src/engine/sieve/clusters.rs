//! The gradient of each cluster of rows, for clustered standard errors.

use super::{Pairs, Part};
use crate::engine::wide_rows::for_each_run;
use crate::engine::{Request, Want, outer};
use crate::matrix::Span;
use crate::simd::{self, Real};
use crate::{Cancel, Result, linalg};
use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

const TILE_ROWS: usize = 256;
/// The rows are shared out in this many pieces, each with its own totals.
pub const PIECES_OF_CLUSTERS: usize = 8;

/// Asks for the gradients of some clusters. Their numbers are hashes, so a range of them is a random share.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClusterRequest {
    /// Where the gradients are taken.
    pub theta: Vec<f64>,
    /// Each gradient is divided by this.
    pub unit: f64,
    /// The clusters.
    pub numbers: RangeInclusive<u64>,
}

/// The summed gradient of each cluster that has some weight. These add up.
#[derive(Default, Serialize, Deserialize)]
pub struct ClusterSums {
    /// Each cluster's position.
    positions: foldhash::HashMap<u64, usize>,
    /// One after the other, each laid out as θ.
    pub gradients: Vec<f64>,
}

impl ClusterSums {
    fn gradient_of(&mut self, cluster: u64, length: usize) -> &mut [f64] {
        let count = self.positions.len();
        let position = *self.positions.entry(cluster).or_insert(count);
        self.gradients.resize(self.positions.len() * length, 0.0);
        &mut self.gradients[position * length..][..length]
    }

    /// That of each gradient, if there is one.
    fn length(&self) -> usize {
        self.gradients.len() / self.count()
    }

    /// The number of clusters.
    pub fn count(&self) -> usize {
        self.positions.len()
    }
}

impl std::ops::AddAssign for ClusterSums {
    fn add_assign(&mut self, more: Self) {
        if self.positions.is_empty() {
            *self = more;
            return;
        }
        // A fixed order keeps later sums the same from run to run.
        let mut clusters = Vec::from_iter(more.positions);
        clusters.sort_unstable_by_key(|&(_, position)| position);
        for ((cluster, _), gradient) in clusters.into_iter().zip(more.gradients.chunks(self.length())) {
            linalg::add_scaled(1.0, gradient, self.gradient_of(cluster, gradient.len()));
        }
    }
}

impl Pairs {
    /// Over what the kept cuts leave.
    pub fn cluster_sums(
        &self,
        ClusterRequest { theta, unit, numbers }: &ClusterRequest,
        cancel: &Cancel,
    ) -> Result<ClusterSums> {
        let matrix = &self.part(Part::Rest)?;
        let width = 1 + matrix.shape().columns;
        let request = Request::in_f64(theta, Want::Scores { unit: *unit, counts_rows: false });
        let of_piece = |spans: Vec<Span>| -> Result<ClusterSums> {
            let mut sums = ClusterSums::default();
            for_each_run(matrix, &spans, TILE_ROWS, |rows| {
                let block = rows.span.block;
                let clusters = &block.clusters.as_ref().expect("rows with clusters")[..];
                let residuals = outer::factors(&request, &rows, f64::EXP_LIMIT);
                let each_row = rows.span.rows.clone().zip(residuals.chunks(theta.len() / width)).enumerate();
                dispatch!(simd::level(), _ => for (i, (row, residuals)) in each_row {
                    if numbers.contains(&clusters[row]) && block.weight(row) > 0.0 {
                        for (gradient, &residual) in sums.gradient_of(clusters[row], theta.len()).chunks_mut(width).zip(residuals) {
                            rows.add_to(i, residual, gradient);
                        }
                    }
                });
                cancel.check()
            })?;
            Ok(sums)
        };
        let mut total = ClusterSums::default();
        for sums in matrix.map_pieces(PIECES_OF_CLUSTERS, of_piece) {
            total += sums?;
        }
        Ok(total)
    }
}
