//! The step under an L1 penalty: the minimum of g·s + ½sᵀBs + Σ lassoⱼ|θⱼ + sⱼ|, with exact zeros.
//!
//! Coordinate descent finds which parameters are zero. Conjugate gradients then settle the others, however correlated.
//! Only a working set takes part: the gradient of each pass shows which other columns must join it.

use super::hessian::Hessian;
use super::lbfgs::Memory;
use super::objective::Point;
use super::quadratic::{Image, Quadratic};
use super::{Problem, groups};
use crate::linalg::{add_scaled, dot};

/// The step, and the fall of F that the model expects of it.
pub fn step(
    hessian: &Hessian,
    problem: &Problem,
    point: &Point,
    memory: &Memory,
    jitter: f64,
    may_move: impl Fn(usize) -> bool,
) -> (Vec<f64>, f64) {
    let width = problem.held.len();
    let has_moved = |j: usize| memory.pairs().any(|pair| pair.step[j..].iter().step_by(width).any(|&step| step != 0.0));
    let matters = |j: usize| groups::pull(point, problem, hessian.mean[j - 1], j) > 0.8 || has_moved(j);
    let parameters = (0..width).filter(|&j| j == 0 || (!problem.held[j] && may_move(j) && matters(j))).collect();
    let model = Quadratic::new(hessian, problem, parameters, memory, jitter);
    let (gradient, theta) = (model.centred_gradient(&point.gradient), model.restrict(&point.theta));
    let parameter = |index: usize| model.parameters[index % model.parameters.len()];
    let lasso = (0..theta.len()).map(|index| problem.lasso[parameter(index)]).collect();
    let diagonal = (0..theta.len())
        .map(|index| if problem.held[parameter(index)] { 0.0 } else { model.diagonal(index) })
        .collect();
    let mut search = Search { step: model.zero(), model: &model, gradient, theta, lasso, diagonal };

    let mut total = 0.0;
    for round in 0..500 {
        let (mut gain, signs_changed) = search.sweep();
        let settles = !signs_changed || round % 8 == 7 || gain <= 1e-4 * total;
        if settles {
            gain += search.settle(1e-5 * (total + gain));
        }
        total += gain;
        if settles && gain <= 1e-4 * total {
            break;
        }
    }
    (model.expand(&search.step.vector), total)
}

struct Search<'a> {
    model: &'a Quadratic<'a>,
    step: Image,
    gradient: Vec<f64>,
    theta: Vec<f64>,
    lasso: Vec<f64>,
    /// Zero for a coordinate that must not move.
    diagonal: Vec<f64>,
}

impl Search<'_> {
    fn value(&self, index: usize) -> f64 {
        self.theta[index] + self.step.vector[index]
    }

    fn slope(&self, index: usize) -> f64 {
        self.gradient[index] + self.model.entry(&self.step, index)
    }

    fn shift(&mut self, index: usize, change: f64, to_zero: bool) {
        self.model.add(&mut self.step, index, change);
        if to_zero {
            self.step.vector[index] = -self.theta[index];
        }
    }

    /// Minimises along each coordinate in turn. Returns the gain, and whether any sign changed.
    fn sweep(&mut self) -> (f64, bool) {
        let (mut gain, mut signs_changed) = (0.0, false);
        for index in 0..self.theta.len() {
            let (curvature, value, lasso) = (self.diagonal[index], self.value(index), self.lasso[index]);
            if curvature <= 0.0 {
                continue;
            }
            let slope = self.slope(index);
            let pull = curvature * value - slope;
            let (to_zero, sign) = (pull.abs() <= lasso, pull.signum());
            let change = if to_zero { -value } else { -(slope + lasso * sign) / curvature };
            if change != 0.0 {
                // Written so that a small change keeps its digits.
                let kept_sign = !to_zero && value * sign > 0.0;
                let penalty = if kept_sign { sign * change } else { (value + change).abs() - value.abs() };
                gain -= change * (slope + 0.5 * curvature * change) + lasso * penalty;
                signs_changed |= lasso > 0.0 && !kept_sign;
                self.shift(index, change, to_zero);
            }
        }
        (gain.max(0.0), signs_changed)
    }

    /// Conjugate gradients on the non-zero coordinates, until one of them reaches zero. Returns the gain.
    fn settle(&mut self, negligible: f64) -> f64 {
        let all = 0..self.theta.len();
        let is_free =
            |index: usize| self.diagonal[index] > 0.0 && (self.value(index) != 0.0 || self.lasso[index] == 0.0);
        let scaling: Vec<f64> =
            all.clone().map(|index| if is_free(index) { 1.0 / self.diagonal[index] } else { 0.0 }).collect();
        let mut residual: Vec<f64> =
            all.clone().map(|index| -self.slope(index) - self.lasso[index] * self.value(index).signum()).collect();
        let (mut direction, mut moved) = (vec![0.0; all.len()], vec![0.0; all.len()]);
        let (mut size, mut gain, mut zeroed, mut idle) = (f64::INFINITY, 0.0, None, 0);
        for _ in 0..200 {
            let before =
                std::mem::replace(&mut size, residual.iter().zip(&scaling).map(|(r, scaling)| r * r * scaling).sum());
            all.clone().for_each(|index| {
                direction[index] = residual[index] * scaling[index] + size / before * direction[index]
            });
            let product = self.model.times(&direction);
            let curvature = dot(&direction, &product);
            if !(size > 0.0 && curvature > 0.0) {
                break;
            }
            let mut length = size / curvature;
            for index in
                all.clone().filter(|&index| self.lasso[index] > 0.0 && self.value(index) * direction[index] < 0.0)
            {
                let to_zero = -(self.value(index) + moved[index]) / direction[index];
                (length, zeroed) = if to_zero < length { (to_zero, Some(index)) } else { (length, zeroed) };
            }
            add_scaled(length, &direction, &mut moved);
            add_scaled(-length, &product, &mut residual);
            let fall = length * (size - 0.5 * length * curvature);
            (gain, idle) = (gain + fall, if fall > negligible { 0 } else { idle + 1 });
            if zeroed.is_some() || idle == 4 {
                break;
            }
        }
        all.filter(|&index| moved[index] != 0.0)
            .for_each(|index| self.shift(index, moved[index], zeroed == Some(index)));
        gain
    }
}
