//! Corrects a first guess of the inverse Hessian by the last few steps.

use crate::linalg::{add_scaled, dot, tabulate};
use crate::solve::objective::Point;
use std::collections::VecDeque;

const MEMORY: usize = 20;
/// With this many parameters, the work on each pair begins to rival a pass.
const LONG: usize = 200_000;
const SHORT_MEMORY: usize = 4;

pub struct Pair {
    pub step: Vec<f64>,
    /// The change of the gradient over the step.
    pub change: Vec<f64>,
    /// step·change
    curvature: f64,
}

#[derive(Default)]
pub struct Memory {
    pairs: VecDeque<Pair>,
}

impl Memory {
    pub fn clear(&mut self) {
        self.pairs.clear();
    }

    /// From the oldest on.
    pub fn pairs(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter()
    }

    pub fn remember(&mut self, from: &Point, to: &Point) {
        let mut step = tabulate(from.theta.len(), |j| to.theta[j] - from.theta[j]);
        let mut change = tabulate(step.len(), |j| to.gradient[j] - from.gradient[j]);
        let mut curvature = dot(&step, &change);
        if curvature.is_nan() || curvature <= 0.0 {
            return;
        }
        // Where F is nearly quadratic, make the pair conjugate to the last. That gives the steps of an exact
        // line search, as in conjugate gradients, without the passes that one would take.
        if let Some(last) = self.pairs.back() {
            let (across, back) = (dot(&step, &last.change), dot(&change, &last.step));
            let left = curvature - across * back / last.curvature;
            if (across - back).powi(2) < 0.01 * left * last.curvature && left > 0.01 * curvature {
                add_scaled(-across / last.curvature, &last.step, &mut step);
                add_scaled(-back / last.curvature, &last.change, &mut change);
                curvature = left;
            }
        }
        let memory = if step.len() > LONG { SHORT_MEMORY } else { MEMORY };
        if self.pairs.len() >= memory {
            self.pairs.pop_front();
        }
        self.pairs.push_back(Pair { step, change, curvature });
    }

    /// The factor, at most 1, that makes the first guess agree with the last step.
    pub fn shrinkage(&self, first_guess: impl Fn(&mut [f64])) -> f64 {
        let Some(last) = self.pairs.back() else { return 1.0 };
        let mut image = last.change.clone();
        first_guess(&mut image);
        let factor = last.curvature / dot(&image, &last.change);
        if factor > 0.0 && factor < 1.0 { factor } else { 1.0 }
    }

    /// −H⁻¹·gradient, by the two-loop recursion. `first_guess` multiplies by the first guess of H⁻¹.
    pub fn step(&self, gradient: &[f64], first_guess: impl Fn(&mut [f64]), scale: f64) -> Vec<f64> {
        let mut step = tabulate(gradient.len(), |j| -gradient[j]);
        let mut shares = Vec::new();
        for pair in self.pairs.iter().rev() {
            let share = dot(&pair.step, &step) / pair.curvature;
            add_scaled(-share, &pair.change, &mut step);
            shares.push(share);
        }
        first_guess(&mut step);
        if scale != 1.0 {
            crate::linalg::scale(scale, &mut step);
        }
        for (pair, share) in self.pairs.iter().zip(shares.into_iter().rev()) {
            add_scaled(share - dot(&pair.change, &step) / pair.curvature, &pair.step, &mut step);
        }
        step
    }
}
