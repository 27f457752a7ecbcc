//! Finds how much of a step to take. The full step is tried first, and nearly always kept.

use super::objective::{Objective, Point};
use crate::Result;
use crate::engine::Want;
use crate::linalg::{dot, tabulate};

pub struct Accepted {
    pub point: Point,
    /// The share of the step that was taken.
    pub length: f64,
    /// How far F fell. From the slopes where the values are too close to tell.
    pub gain: f64,
}

/// `slope` is ∇F·step at `from`, with the L1 term's change over the whole step, and negative. Returns `None` if no length helps.
pub fn search(
    objective: &mut Objective,
    from: &Point,
    step: &[f64],
    slope: f64,
    want: Want,
) -> Result<Option<Accepted>> {
    let noise = objective.noise() * from.value;
    let (mut length, lasso) = (1.0, objective.problem.lasso_change(&from.theta, step));
    for attempt in 0..40 {
        let point = objective.at(tabulate(step.len(), |j| from.theta[j] + length * step[j]), want)?;
        if !point.is_finite() {
            length *= 1e-3;
            continue;
        }
        let (fall, end_slope) = (from.value - point.value, dot(&point.gradient, step) + lasso);
        let expected = -slope * length;
        if expected > 30.0 * noise {
            if fall >= 1e-4 * expected {
                return Ok(Some(Accepted { point, length, gain: fall }));
            }
        } else if fall >= -noise && end_slope <= -0.9 * slope {
            return Ok(Some(Accepted { point, length, gain: -0.5 * length * (slope + end_slope) }));
        } else if attempt >= 3 && fall.abs() <= noise {
            break;
        }
        // The minimum of the parabola with both slopes. Where F is a wall, the kink where its tangents meet.
        let parabola = slope / (slope - end_slope);
        let kink = (fall / length + end_slope) / (end_slope - slope);
        let guess = if -fall > 10.0 * expected.max(noise) && kink < 0.2 { kink } else { parabola };
        length *= if guess > 0.0 { guess.clamp(if attempt < 2 { 1e-3 } else { 0.05 }, 0.6) } else { 0.1 };
    }
    Ok(None)
}
