//! Preconditioned conjugate gradients, truncated by Nash and Sofer's rule.

use super::{add_scaled, dot, for_runs};

/// The kth step is the last if it gains under this share, divided by k, of what all have gained.
pub const ROUGH: f64 = 0.2;
/// The same while the gain is so small that the fit would end on it.
pub const CAREFUL: f64 = 0.03;
const LEAST_STEP_LIMIT: usize = 10;
const MOST_STEPS: usize = 1_000;

/// When a solve ends.
#[derive(Clone, Copy)]
pub struct Stop {
    /// A total gain below this gets the careful rule.
    pub small_gain: f64,
    /// The steps after which to give up.
    pub steps: usize,
}

impl Stop {
    /// `steps`, within its limits.
    pub fn most_steps(self) -> usize {
        self.steps.clamp(LEAST_STEP_LIMIT, MOST_STEPS)
    }
}

/// Where it ended.
pub struct Solved {
    /// The solution.
    pub x: Vec<f32>,
    /// The steps that it took.
    pub steps: usize,
    /// Whether it was cut off.
    pub is_truncated: bool,
}

/// Minimises ½xᵀAx − b·x. `multiply(v, out)` writes A·v, and `precondition(r, out)` an estimate of A⁻¹r.
pub fn solve(
    multiply: impl Fn(&[f32], &mut [f32]),
    mut precondition: impl FnMut(&[f32], &mut [f32]),
    b: Vec<f32>,
    stop: Stop,
) -> Solved {
    let mut x = vec![0.0; b.len()];
    let mut direction = vec![0.0; b.len()];
    let mut preconditioned = vec![0.0; b.len()];
    let mut product = vec![0.0; b.len()];
    let mut residual = b;
    let mut size = f64::INFINITY;
    let mut total = 0.0;
    let most = stop.most_steps();
    for steps in 1..=most {
        precondition(&residual, &mut preconditioned);
        let before = size;
        size = dot(&residual, &preconditioned);
        if size <= 0.0 {
            return Solved { x, steps, is_truncated: false };
        }
        let kept = (size / before) as f32;
        for_runs(&mut direction, |first, run| {
            for (entry, z) in run.iter_mut().zip(&preconditioned[first..]) {
                *entry = z + kept * *entry;
            }
        });
        multiply(&direction, &mut product);
        let length = size / dot(&direction, &product);
        if !(length > 0.0 && length.is_finite()) {
            return Solved { x, steps, is_truncated: true };
        }
        add_scaled(length, &direction, &mut x);
        add_scaled(-length, &product, &mut residual);
        let gain = 0.5 * length * size;
        total += gain;
        let share = if total <= stop.small_gain { CAREFUL } else { ROUGH };
        if steps as f64 * gain <= share * total {
            return Solved { x, steps, is_truncated: false };
        }
    }
    Solved { x, steps: most, is_truncated: true }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scaling(factors: &[f32]) -> impl Fn(&[f32], &mut [f32]) {
        move |v, out| {
            for ((out, v), factor) in out.iter_mut().zip(v).zip(factors) {
                *out = v * factor;
            }
        }
    }

    #[test]
    fn it_takes_a_step_for_each_distinct_eigenvalue() {
        let stop = Stop { small_gain: f64::INFINITY, steps: 100 };
        let matrix = [1.0, 100.0, 100.0, 1.0];
        let plain = solve(scaling(&matrix), scaling(&[1.0; 4]), vec![1.0, 10.0, 20.0, 2.0], stop);
        let exact = solve(scaling(&matrix), scaling(&[1.0, 0.01, 0.01, 1.0]), vec![1.0, 10.0, 20.0, 2.0], stop);
        for (solved, steps) in [(plain, 3), (exact, 2)] {
            assert_eq!((solved.steps, solved.is_truncated), (steps, false));
            assert!(solved.x.iter().zip([1.0, 0.1, 0.2, 2.0]).all(|(x, expected)| (x - expected).abs() < 1e-4));
        }
    }

    #[test]
    fn a_solve_that_is_cut_off_says_so() {
        let matrix: Vec<f32> = (1..=500).map(|i| (i * i) as f32).collect();
        let stop = Stop { small_gain: 0.0, steps: 0 };
        assert!(solve(scaling(&matrix), scaling(&[1.0; 500]), vec![1.0; 500], stop).is_truncated);
        assert!(solve(scaling(&[0.0]), scaling(&[1.0]), vec![1.0], stop).is_truncated);
    }
}
