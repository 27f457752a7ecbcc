//! Dual coordinate ascent, for sparse rows under a ridge.
//!
//! Each row has probabilities α, and the coefficients are kept at −Σ s·(α − y)·x / (S·ridge). A visit to a row makes
//! its α agree with the logits that result. Rows of text share few columns, so a few sweeps settle them all.
//! The duality gap is Σ s·KL(α ‖ p), which bounds S·(F − min F).
//!
//! The intercept has no ridge, and needs Σ s·(α − y) = 0 instead. That is met by an augmented Lagrangian.

mod logistic;
mod rows;
mod softmax;

use super::objective::Objective;
use super::start;
use crate::{Result, linalg, random};
use logistic::Logistic;
use rayon::prelude::*;
use rows::ScaledRows;
use softmax::Softmax;

/// The rounding of f32 shows in a gap below this share of F.
const LEAST_TOLERANCE: f64 = 1e-7;
/// A row whose squared length is this many times the usual one can be thrown far by the visits after its own, which
/// the gap of a sweep does not show.
const OUTLIER: f64 = 1e3;
/// Newton's method costs about as much as this many sweeps, each with its partial ones.
const MOST_SWEEPS: f64 = 120.0;
/// A partial sweep has at most this share of the rows.
const PARTIAL_SHARE: f64 = 0.15;
const MOST_PARTIAL_SWEEPS: usize = 50;
/// The rate of convergence is measured over this many sweeps.
const PACE_SWEEPS: usize = 5;
/// The intercept acts as a column with at least this share of a row's squared length.
const INTERCEPT_SHARE: f64 = 0.05;
/// Its part of the gap is an estimate, which a rare class can exceed by about this factor.
const INTERCEPT_CAUTION: f64 = 10.0;
/// A row's Newton iteration ends once the error of its last step, in logits, is about this.
const ROW_TOLERANCE: f32 = 0.1;
const MOST_ROW_STEPS: usize = 20;
/// α starts at the label, with this logit.
const CERTAIN: f32 = 40.0;

/// The rows' probabilities, for two classes or many.
trait Probabilities: Sync {
    /// Visits the rows in this order.
    fn sweep(&mut self, rows: &ScaledRows, order: &[u32], primal: &mut Primal) -> Sweep;
    /// Multiplies every α − y by a share of at most 1.
    fn shrink_residuals(&mut self, rows: &ScaledRows, share: f32);
}

/// Sums over the rows of a sweep, each taken as the row was met.
#[derive(Default)]
struct Sweep {
    gap: f64,
    /// The loss under α, or less.
    loss: f64,
    /// For each visit, how much another one is expected to bring.
    urgencies: Vec<f32>,
}

impl Sweep {
    /// Takes a row's gap, loss and α(1 − α), all weighted.
    #[inline(always)]
    fn add(&mut self, gap: f32, loss: f32, variance: f32) {
        self.gap += f64::from(gap);
        self.loss += f64::from(loss);
        self.urgencies.push(gap.sqrt() * variance);
    }
}

/// The coefficients that go with α.
struct Primal {
    /// In the units of the scaled rows, with `stride` values for each column.
    weights: Vec<f32>,
    stride: usize,
    /// The first penalty over the current one.
    weakness: f32,
    /// An intercept is its multiplier, less `intercept_reach` times its Σ s·(α − y).
    multipliers: Vec<f32>,
    residual_sums: Vec<f32>,
    intercept_reach: f32,
}

pub struct DualAscent {
    rows: ScaledRows,
    probabilities: Box<dyn Probabilities>,
    primal: Primal,
    order: Vec<u32>,
    seeds_used: u32,
}

impl DualAscent {
    /// `None` unless the problem is of this kind, and the rows are at hand.
    pub fn new(objective: &Objective) -> Option<Self> {
        let shape = objective.shape();
        let outputs = shape.outputs();
        let stride = if outputs == 1 { 1 } else { outputs.next_multiple_of(crate::simd::MAX_LANES) };
        let is_ridge = objective.problem.lasso.is_empty() && !objective.has_free_column;
        let bytes = 8 * shape.sparse_values + (40 + 4 * stride) * shape.rows;
        if !is_ridge
            || !shape.suits_f32()
            || !super::ladder::suits_dual_ascent(shape)
            || bytes > 2 * objective.engine.room()
        {
            return None;
        }
        let rows = ScaledRows::new(&objective.engine.local_rows()?, &objective.problem, shape.weight());
        let probabilities: Box<dyn Probabilities> =
            if outputs == 1 { Box::new(Logistic::new(&rows)) } else { Box::new(Softmax::new(&rows, stride)) };

        // The classes that only pad a vector have no probability.
        let mut multipliers = vec![-1e4; stride];
        for (multiplier, intercept) in multipliers.iter_mut().zip(start::intercepts(objective)) {
            *multiplier = intercept as f32;
        }
        let primal = Primal {
            weights: vec![0.0; shape.columns * stride],
            stride,
            weakness: 1.0,
            multipliers,
            residual_sums: vec![0.0; stride],
            intercept_reach: 0.0,
        };
        Some(Self { order: (0..rows.list.len() as u32).collect(), rows, probabilities, primal, seeds_used: 0 })
    }

    /// Goes on from the same coefficients, with the penalty multiplied by a share of at most 1.
    pub fn weaken_penalty(&mut self, share: f64) {
        self.probabilities.shrink_residuals(&self.rows, share as f32);
        linalg::scale(share, &mut self.primal.residual_sums);
        self.primal.weakness /= share as f32;
    }

    /// Returns whether the tolerance is known to be met. If not, Newton's method should go on from here.
    /// `enough` gives a larger gap that will do, from that of the first sweep. Both are shares of F.
    pub fn ascend(&mut self, objective: &mut Objective, enough: impl Fn(f64) -> f64) -> Result<bool> {
        let settings = objective.settings;
        self.primal.intercept_reach = self.intercept_reach(objective) as f32;
        let mut gaps = Vec::new();
        let mut chances = Vec::new();
        loop {
            settings.cancel.check()?;
            random::shuffle(self.next_seed(settings.seed), &mut self.order);
            let sweep = self.probabilities.sweep(&self.rows, &self.order, &mut self.primal);
            objective.passes += 1.0;

            let Primal { weights, weakness, residual_sums, intercept_reach, .. } = &self.primal;
            let value = sweep.loss + 0.5 * linalg::dot(weights, weights) / f64::from(*weakness);
            let of_intercepts = 0.5 * f64::from(*intercept_reach) * linalg::dot(residual_sums, residual_sums);
            let gap = (sweep.gap + INTERCEPT_CAUTION * of_intercepts) / value;
            gaps.push(gap);
            let allowed_gap = settings.tolerance.max(LEAST_TOLERANCE).max(enough(gaps[0]));
            if gap <= allowed_gap {
                let has_outlier = self.rows.largest_squared_length > OUTLIER * self.rows.median_squared_length;
                return Ok(settings.tolerance >= LEAST_TOLERANCE && !has_outlier);
            }
            if is_too_slow(&gaps, allowed_gap) {
                return Ok(false);
            }
            linalg::add_scaled(-f64::from(*intercept_reach), &self.primal.residual_sums, &mut self.primal.multipliers);
            // The first sweep's gaps say nothing, since α starts at the labels.
            if gaps.len() > 1 {
                self.update_chances(&sweep.urgencies, &mut chances);
                objective.passes += self.revisit(&chances, settings.seed);
            }
        }
    }

    fn next_seed(&mut self, seed: u64) -> u32 {
        self.seeds_used += 1;
        random::derive(seed, self.seeds_used)
    }

    /// Each row's chance of being in a partial sweep. A single visit's urgency is noisy, so the earlier ones count too.
    fn update_chances(&self, urgencies: &[f32], chances: &mut Vec<f32>) {
        let mean = urgencies.iter().map(|&urgency| f64::from(urgency)).sum::<f64>() / urgencies.len() as f64;
        let factor = (PARTIAL_SHARE / mean) as f32;
        let kept = if chances.is_empty() { 0.0 } else { 0.5 };
        chances.resize(urgencies.len(), 0.0);
        for (&row, urgency) in self.order.iter().zip(urgencies) {
            let chance = &mut chances[row as usize];
            *chance = kept * *chance + (1.0 - kept) * factor * urgency;
        }
    }

    /// Most of the gap is in a few rows that resemble each other. This spends about a sweep's work on partial sweeps
    /// over those, and returns the work in sweeps.
    fn revisit(&mut self, chances: &[f32], seed: u64) -> f64 {
        let mut work = 0.0;
        let mut order = Vec::new();
        for _ in 0..MOST_PARTIAL_SWEEPS {
            order.clear();
            random::for_each_drawn(self.next_seed(seed), 0, chances, |row| order.push(row as u32));
            random::shuffle(self.next_seed(seed), &mut order);
            self.probabilities.sweep(&self.rows, &order, &mut self.primal);
            work += order.len() as f64 / chances.len() as f64;
            if work + PARTIAL_SHARE / 2.0 >= 1.0 {
                break;
            }
        }
        work
    }

    /// A class's intercept has a curvature of about its weight over 4 + s·‖x‖², once the columns have made way for it.
    /// The multipliers converge quickly if the reach is the inverse of that, or more.
    fn intercept_reach(&self, objective: &Objective) -> f64 {
        if objective.problem.held[0] {
            return 0.0;
        }
        let shape = objective.shape();
        let length = f64::from(self.primal.weakness) * self.rows.median_squared_length;
        let mean_weight = shape.weight() / self.rows.list.len() as f64;
        let rarest = shape.class_weights.iter().fold(f64::INFINITY, |least, &weight| least.min(weight));
        f64::max(INTERCEPT_SHARE * length, (4.0 + mean_weight * length) / rarest.max(mean_weight))
    }

    pub fn theta(&self, objective: &Objective) -> Vec<f64> {
        // A cache line of the weights holds this many classes of a column.
        const LINE: usize = 16;
        const STRIP: usize = 256;
        let Primal { weights, stride, multipliers, residual_sums, intercept_reach, .. } = &self.primal;
        let shape = objective.shape();
        let width = 1 + shape.columns;
        let mut theta = vec![0.0; shape.parameters()];
        theta.par_chunks_mut(LINE * width).enumerate().for_each(|(line, outputs)| {
            for first in (0..shape.columns).step_by(STRIP) {
                for (class, output) in (line * LINE..).zip(outputs.chunks_mut(width)) {
                    for j in first..shape.columns.min(first + STRIP) {
                        output[1 + j] = f64::from(weights[j * stride + class]) * self.rows.scales[j];
                    }
                }
            }
        });
        for (class, output) in theta.chunks_mut(width).enumerate() {
            output[0] = f64::from(multipliers[class]) - f64::from(intercept_reach * residual_sums[class]);
        }
        theta
    }
}

/// Whether the sweeps still needed at the recent pace cost more than Newton's method, or those so far twice as much.
fn is_too_slow(gaps: &[f64], allowed_gap: f64) -> bool {
    let latest = gaps[gaps.len() - 1];
    if !latest.is_finite() {
        return true;
    }
    let Some(earlier) = gaps.len().checked_sub(PACE_SWEEPS + 1) else { return false };
    let pace = (gaps[earlier] / latest).ln() / PACE_SWEEPS as f64;
    (latest / allowed_gap).ln() >= pace * MOST_SWEEPS || gaps.len() as f64 >= 2.0 * MOST_SWEEPS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_up_when_its_pace_would_take_too_long() {
        let gaps = |contraction: f64, sweeps: i32| Vec::from_iter((0..sweeps).map(|sweep| contraction.powi(sweep)));
        assert!(!is_too_slow(&gaps(0.5, 8), 1e-6));
        assert!(is_too_slow(&gaps(0.95, 8), 1e-6));
        assert!(!is_too_slow(&gaps(0.95, 8), 0.1));
        assert!(!is_too_slow(&gaps(1.1, 3), 1e-6));
        assert!(is_too_slow(&gaps(1.1, 8), 1e-6));
        assert!(is_too_slow(&[f64::NAN], 1e-6));
    }
}
