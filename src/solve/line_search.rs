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
    /// The curvature that the step met, over that which would have made the whole step the best.
    pub curvature_ratio: f64,
}

/// A length that was tried, with how far F had fallen there and its slope.
#[derive(Clone, Copy)]
struct Probe {
    length: f64,
    fall: f64,
    slope: f64,
}

/// `slope` is ∇F·step at `from`, with the L1 term's change over the whole step, and negative.
/// Returns `None` if no length helps.
pub fn search(
    objective: &mut Objective,
    from: &Point,
    step: &[f64],
    slope: f64,
    want: Want,
) -> Result<Option<Accepted>> {
    let noise = objective.noise() * from.value;
    let lasso = objective.problem.lasso_change(&from.theta, step);
    let mut length = 1.0;
    let mut short = Probe { length: 0.0, fall: 0.0, slope };
    let mut long = None;
    let mut best = None;
    for attempt in 0..60 {
        let point = objective.at(tabulate(step.len(), |j| from.theta[j] + length * step[j]), want)?;
        if !point.is_finite() {
            length = short.length + 1e-3 * (length - short.length);
            continue;
        }
        let here = Probe { length, fall: from.value - point.value, slope: dot(&point.gradient, step) + lasso };
        let expected = -slope * length;
        let gain = if expected > 30.0 * noise {
            (here.fall >= (1e-4 * expected).max(short.fall - noise)).then_some(here.fall)
        } else {
            (here.fall >= -noise && here.slope <= -0.9 * slope).then_some(-0.5 * length * (slope + here.slope))
        };
        if let Some(gain) = gain {
            short = here;
            best = Some(Accepted { point, length, gain, curvature_ratio: (here.slope - slope) / expected });
        } else if attempt >= 3 && best.is_none() && here.fall.abs() <= noise && expected <= 30.0 * noise {
            break;
        } else {
            long = Some(here);
        }
        // Short of a wall, F is as steep as ever and the next Hessian would be as blind to it. So go up to it.
        let Some(long) = long.filter(|long| short.slope < 0.9 * slope && short.length < (1.0 - 1e-12) * long.length)
        else {
            break;
        };
        length = between(short, long, attempt, noise);
    }
    Ok(best)
}

/// The minimum of the parabola with both slopes. Where F is a wall, the kink where its tangents meet.
fn between(short: Probe, long: Probe, attempt: usize, noise: f64) -> f64 {
    let (width, rise) = (long.length - short.length, short.fall - long.fall);
    let parabola = short.slope / (short.slope - long.slope);
    let kink = (long.slope - rise / width) / (long.slope - short.slope);
    let share = if short.length > 0.0 {
        if kink > 0.0 && kink < 1.0 && attempt % 4 != 3 { kink } else { 0.5 }
    } else {
        let guess = if rise > 10.0 * (-short.slope * width).max(noise) && kink < 0.2 { kink } else { parabola };
        if guess > 0.0 { guess.clamp(if attempt < 2 { 1e-3 } else { 0.05 }, 0.6) } else { 0.1 }
    };
    short.length + share * width
}
