//! The optima under a falling penalty, each found from those before it.

use super::dual::DualAscent;
use super::newton::Solver;
use super::objective::{Objective, Point};
use super::{Problem, Settings, Status, start};
use crate::Result;
use crate::engine::Engine;
use crate::linalg::{dot, tabulate};
use std::ops::ControlFlow;

/// On large data a point of the path only has to be much nearer to its optimum than the last one is. Its gap may be
/// this share of that one's, and at most this share of F.
const SHARE_OF_FIRST_GAP: f64 = 0.03;
const LARGEST_GAP: f64 = 2e-3;
/// The duality gap that a sweep meets is several times what it leaves of F − min F.
const LARGEST_DUALITY_GAP: f64 = 1e-2;
/// θ grows as 1/λ at first and as ln(1/λ) later. Its pace in ln λ is taken to change by no more than these factors.
const PACE_CHANGES: [f64; 2] = [0.5, 2.5];

/// One point of a path.
pub struct Waypoint<'a> {
    /// θ.
    pub coefficients: &'a [f64],
    /// The summed loss of the rows that the engine holds out.
    pub held_out_loss: f64,
    /// Why the solver stopped there.
    pub status: Status,
}

impl<'a> Waypoint<'a> {
    fn at(point: &'a Point, status: Status) -> Self {
        Self { coefficients: &point.theta, held_out_loss: point.held_out_loss, status }
    }
}

/// Gets near the optimum with the penalty multiplied by each of `strengths` in turn, from the largest down.
pub fn follow_path(
    engine: &dyn Engine,
    problem: &Problem,
    strengths: &[f64],
    settings: Settings,
    mut visit: impl FnMut(Waypoint) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let is_small = engine.shape().is_small();
    let mut objective = Objective::new(engine, &problem.scaled(strengths[0]), settings);
    let mut start = start::intercept_only(&objective);
    let mut reached = 0;
    if let Some(mut dual) = DualAscent::new(&objective) {
        let enough =
            |first_gap: f64| if is_small { 0.0 } else { f64::min(SHARE_OF_FIRST_GAP * first_gap, LARGEST_DUALITY_GAP) };
        while dual.ascend(&mut objective, enough)? {
            let point = objective.value_at(dual.theta(&objective))?;
            reached += 1;
            if visit(Waypoint::at(&point, Status::Converged))?.is_break() || reached == strengths.len() {
                return Ok(());
            }
            start.theta = point.theta;
            dual.weaken_penalty(strengths[reached] / strengths[reached - 1]);
        }
    }

    let mut solver = Solver::new(objective, start)?;
    let mut trend = Trend::default();
    for &strength in &strengths[reached..] {
        solver.change_penalty(problem.scaled(strength));
        let before = solver.point().value;
        if let Some(guess) = trend.guess(strength, &problem.lasso) {
            solver.move_towards(&guess)?;
        }
        let is_near = |value: f64, gap: f64| {
            !is_small && gap <= f64::min(SHARE_OF_FIRST_GAP * (before - value), LARGEST_GAP * value)
        };
        let (theta, status) = solver.approach(is_near)?;
        trend.add(strength, theta);
        if visit(Waypoint::at(solver.point(), status))?.is_break() {
            break;
        }
    }
    Ok(())
}

/// How the optimum has moved with ln λ.
#[derive(Default)]
struct Trend {
    strength: f64,
    theta: Vec<f64>,
    /// The change of θ for each unit by which ln λ fell, and its length before that.
    velocity: Vec<f64>,
    earlier_speed: f64,
}

impl Trend {
    fn add(&mut self, strength: f64, theta: Vec<f64>) {
        if !self.theta.is_empty() && strength < self.strength {
            let fall = (self.strength / strength).ln();
            self.earlier_speed = dot(&self.velocity, &self.velocity).sqrt();
            self.velocity = tabulate(theta.len(), |j| (theta[j] - self.theta[j]) / fall);
        }
        self.strength = strength;
        self.theta = theta;
    }

    /// `None` until three optima are known. Under L1, no parameter leaves or crosses zero.
    fn guess(&self, strength: f64, lasso: &[f64]) -> Option<Vec<f64>> {
        if self.earlier_speed == 0.0 {
            return None;
        }
        let change = dot(&self.velocity, &self.velocity).sqrt() / self.earlier_speed;
        let reach = (self.strength / strength).ln() * change.clamp(PACE_CHANGES[0], PACE_CHANGES[1]);
        Some(tabulate(self.theta.len(), |j| {
            let guess = self.theta[j] + reach * self.velocity[j];
            let has_kink = !lasso.is_empty() && lasso[j % lasso.len()] > 0.0;
            if has_kink && guess * self.theta[j] <= 0.0 { 0.0 } else { guess }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(strengths: [f64; 3], optimum: impl Fn(f64) -> Vec<f64>) -> Trend {
        let mut trend = Trend::default();
        for strength in strengths {
            assert!(trend.guess(strength, &[]).is_none());
            trend.add(strength, optimum(strength));
        }
        trend
    }

    #[test]
    fn the_guess_follows_both_kinds_of_growth() {
        let inverse = after([8.0, 4.0, 2.0], |strength| vec![3.0 / strength]);
        assert!((inverse.guess(1.0, &[]).unwrap()[0] - 3.0).abs() < 1e-12);
        let logarithmic = after([8.0, 4.0, 1.0], |strength| vec![5.0 - strength.ln()]);
        assert!((logarithmic.guess(0.1, &[]).unwrap()[0] - (5.0 + 10f64.ln())).abs() < 1e-12);
    }

    #[test]
    fn under_l1_the_guess_stops_at_zero() {
        let trend = after([8.0, 4.0, 2.0], |strength| vec![strength.log2() - 0.5; 2]);
        let guess = trend.guess(1.0, &[0.0, 1.0]).unwrap();
        assert!((guess[0] + 0.5).abs() < 1e-12);
        assert_eq!(guess[1], 0.0);
    }
}
