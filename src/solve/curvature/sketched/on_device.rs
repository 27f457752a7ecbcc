//! The inner solve on a sketch that has stayed on its device. The host only inverts the correlations.
//!
//! A device multiplies by a whole matrix for next to nothing, so it has no use for a subspace. Outputs that the ridge
//! rules to a like degree share one matrix instead.

use super::correlation::{self, Kind};
use super::operator::Operator;
use super::preconditioner::Preconditioner;
use crate::Result;
use crate::engine::ResidentSketch;
use crate::engine::gpu::{Factors, System};
use crate::engine::sketch::HEAD;
use crate::linalg::conjugate::{Solved, Stop};
use crate::linalg::{self, Symmetric, Threads};
use rayon::prelude::*;
use std::sync::Arc;

/// The most matrices that all outputs share.
pub const POOLED_GROUPS: usize = 4;
/// Within a group, the odds of the ridge's share differ by about this factor. Outside these limits all are alike.
const ODDS_PER_GROUP: f32 = 4.0;
const LEAST_ODDS: f32 = 1e-4;
const MOST_ODDS: f32 = 10.0;
/// A matrix is made from this many members for each column.
pub const DEVICE_ROWS_PER_COLUMN: usize = 16;

#[derive(Default)]
pub struct OnDevice {
    /// `None` while the sketch is on the host.
    pub sketch: Option<Arc<ResidentSketch>>,
    /// `None` until the next step has made them.
    pub factors: Option<Factors>,
    /// The next solve is expected to take as many steps as the last.
    last_steps: usize,
}

impl OnDevice {
    pub fn solve(
        &mut self,
        kind: Kind,
        preconditioner: &Preconditioner,
        descent: &[f32],
        stop: Stop,
    ) -> Result<Solved> {
        let sketch = self.sketch.as_ref().expect("a sketch on the device");
        let system = preconditioner.system(descent);
        if self.factors.is_none() && kind != Kind::Diagonal && sketch.most_groups() > 0 {
            let groups = groups(kind, preconditioner, sketch.most_groups());
            self.factors = Some(factors(sketch, &system, preconditioner, &groups)?);
        }
        let mut solved = sketch.solve(&system, self.factors.as_ref(), stop, self.last_steps + self.last_steps / 2)?;
        self.last_steps = solved.steps;
        // An overflow on a device has no defined result.
        if !linalg::dot(&solved.x, &solved.x).is_finite() {
            solved.x.fill(0.0);
            solved.is_truncated = true;
        }
        Ok(solved)
    }
}

/// Σ curvature·x² over all members, for the intercept and each column.
pub fn squares_by_column(operator: &Operator) -> Vec<f32> {
    let mut total = vec![0.0; operator.tail_start()];
    for output in 0..operator.outputs() {
        linalg::add_scaled(1.0, &operator.squares[operator.segment(output)], &mut total);
    }
    [&total[..1], &total[HEAD..][..operator.head_width()]].concat()
}

/// The outputs that share each matrix.
fn groups(kind: Kind, preconditioner: &Preconditioner, most: usize) -> Vec<Vec<usize>> {
    let outputs = preconditioner.outputs();
    if kind == Kind::Blocks && outputs <= most {
        return (0..outputs).map(|output| vec![output]).collect();
    }
    let mut log_odds = Vec::new();
    for output in 0..outputs {
        let share = preconditioner.scaling(output).mean_data_share();
        log_odds.push(((1.0 - share) / share).clamp(LEAST_ODDS, MOST_ODDS).ln());
    }
    let least = log_odds.iter().copied().fold(f32::INFINITY, f32::min);
    let range = log_odds.iter().copied().fold(least, f32::max) - least;
    let count = ((range / ODDS_PER_GROUP.ln()).ceil() as usize).clamp(1, POOLED_GROUPS.min(most));
    let mut groups = vec![Vec::new(); count];
    for (output, log_odds) in log_odds.iter().enumerate() {
        let group = ((log_odds - least) / range * count as f32) as usize;
        groups[group.min(count - 1)].push(output);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

fn factors(
    sketch: &ResidentSketch,
    system: &System,
    preconditioner: &Preconditioner,
    groups: &[Vec<usize>],
) -> Result<Factors> {
    let width = preconditioner.head_width();
    let grams = sketch.correlations(system, groups, DEVICE_ROWS_PER_COLUMN * width)?;
    let threads = if groups.len() == 1 { Threads::for_side(width) } else { Threads::One };
    let invert = |(gram, outputs): (Symmetric, &Vec<usize>)| {
        let mut data_shares = vec![0.0; width];
        for &output in outputs {
            let scaling = preconditioner.scaling(output);
            for (j, share) in data_shares.iter_mut().enumerate() {
                *share += scaling.data_share(j) / outputs.len() as f32;
            }
        }
        match correlation::factorise(gram, |j| data_shares[j], threads) {
            Some(factor) => factor.inverse_factor(),
            None => Symmetric::from_rows(width, |_, row| row[0] = 1.0),
        }
    };
    let inverses: Vec<Symmetric> = grams.into_par_iter().zip(groups).with_max_len(1).map(invert).collect();
    Ok(Factors::new(groups, &inverses))
}
