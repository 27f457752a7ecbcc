//! Finishes a step under L1 exactly, by the active-set method.
//!
//! Where columns nearly repeat, coordinate descent can look settled far from the minimum. With the signs fixed the model
//! is a plain quadratic, which a Cholesky factor solves whatever its condition.

use crate::linalg::{Symmetric, Threads, dot};
use crate::solve::curvature::proximal::{Coordinate, Solved, growth};

/// It gives up after about this many multiply-adds, or this many solves if that is more.
const WORK: f64 = 1e9;
const LEAST_SOLVES: usize = 4;
const SOLVES_PER_COORDINATE: usize = 8;

/// Improves `solved`. `matrix` is B as a full square. Returns the smallest pivot that it met.
pub fn refine(matrix: &[f64], coordinates: &[Coordinate], solved: &mut Solved) -> f64 {
    let side = coordinates.len();
    let row = |i: usize| &matrix[i * side..][..side];
    let most_solves = ((WORK / (side as f64).powi(3)) as usize).min(SOLVES_PER_COORDINATE * side).max(LEAST_SOLVES);
    let mut step = solved.step.clone();
    let mut smallest_pivot = 1.0;
    let mut is_optimal_on_support = false;
    let mut is_optimal = false;
    for _ in 0..most_solves {
        let values = Vec::from_iter((0..side).map(|i| coordinates[i].theta + step[i]));
        let slopes = Vec::from_iter((0..side).map(|i| coordinates[i].gradient + dot(row(i), &step)));
        let movable = (0..side).filter(|&i| coordinates[i].curvature > 0.0);
        let (mut active, zeros): (Vec<usize>, Vec<usize>) =
            movable.partition(|&i| values[i] != 0.0 || coordinates[i].lasso == 0.0);
        if is_optimal_on_support {
            let violation = |i: usize| (slopes[i].abs() - coordinates[i].lasso) / coordinates[i].curvature.sqrt();
            let worst = zeros
                .into_iter()
                .filter(|&i| violation(i) > 0.0)
                .max_by(|&a, &b| violation(a).total_cmp(&violation(b)));
            is_optimal = worst.is_none();
            let Some(worst) = worst else { break };
            active.push(worst);
        }

        let sign = |i: usize| if values[i] == 0.0 { -slopes[i].signum() } else { values[i].signum() };
        let scales = Vec::from_iter(active.iter().map(|&i| coordinates[i].curvature.powf(-0.5)));
        let scaled = Symmetric::from_rows(active.len(), |a, out| {
            for (b, entry) in (a..).zip(out) {
                *entry = row(active[a])[active[b]] * scales[a] * scales[b];
            }
        });
        let Some(factor) = scaled.cholesky(Threads::for_side(active.len())) else {
            smallest_pivot = 0.0;
            break;
        };
        smallest_pivot = factor.smallest_pivot().min(smallest_pivot);
        let descent = |(&i, scale): (&usize, &f64)| -(slopes[i] + coordinates[i].lasso * sign(i)) * scale;
        let mut changes = Vec::from_iter(active.iter().zip(&scales).map(descent));
        factor.solve(&mut changes);

        // The move ends where the first coordinate reaches zero.
        let mut length = 1.0;
        let mut blocking = None;
        for ((change, scale), &i) in changes.iter_mut().zip(&scales).zip(&active) {
            *change *= scale;
            if coordinates[i].lasso > 0.0 && sign(i) * (values[i] + length * *change) < 0.0 {
                length = -values[i] / *change;
                blocking = Some(i);
            }
        }
        for (&i, change) in active.iter().zip(changes) {
            step[i] = if blocking == Some(i) { -coordinates[i].theta } else { step[i] + length * change };
        }
        is_optimal_on_support = blocking.is_none();
    }

    let mut gain = 0.0;
    for (i, &Coordinate { theta, gradient, lasso, .. }) in coordinates.iter().enumerate() {
        gain -= step[i] * (gradient + 0.5 * dot(row(i), &step)) + lasso * growth(theta, step[i]);
    }
    solved.is_truncated &= !is_optimal;
    if gain > solved.gain {
        solved.step = step;
        solved.gain = gain;
    }
    smallest_pivot
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The columns are all but equal, and the second pulls harder by a millionth.
    #[test]
    fn the_weight_crosses_a_long_valley() {
        let correlation = 1.0 - 1e-12;
        let coordinates = [(5.0, -1.0), (0.0, -1.000_001)].map(|(theta, gradient)| Coordinate {
            theta,
            gradient,
            lasso: 1.0,
            curvature: 1.0,
        });
        let mut solved = Solved { step: vec![0.0; 2], gain: 0.0, is_truncated: true };
        let pivot = refine(&[1.0, correlation, correlation, 1.0], &coordinates, &mut solved);
        assert!(pivot < 1e-11 && !solved.is_truncated);
        assert_eq!(solved.step[0], -5.0);
        assert!((solved.step[1] - 5.000_001).abs() < 1e-9 && (solved.gain - 5e-6).abs() < 1e-9);
    }
}
