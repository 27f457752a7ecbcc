//! The step under L1 on a Gram matrix, for two classes: the working columns' part of it, with the BFGS updates.
//!
//! Columns are centred, which splits off the intercept. That is coordinate 0.

use super::hessian::Hessian;
use super::lbfgs::Memory;
use crate::linalg::{add_scaled, dot};
use crate::solve::Problem;
use crate::solve::curvature::proximal::{self, Coordinate, NEAR_LEAVING, Quadratic, Stop};
use crate::solve::curvature::{Limits, Step};
use crate::solve::objective::Point;

/// The shares of [`Stop`]. The model is cheap to minimise, next to a pass.
const ROUGH: f64 = 1e-2;
const CAREFUL: f64 = 2e-3;
/// A step that met under this share of the expected curvature is mostly rounding, and makes no update.
const LEAST_CURVATURE_SHARE: f64 = 1e-3;

pub fn step(hessian: &Hessian, memory: &Memory, point: &Point, problem: &Problem, limits: Limits) -> Step {
    let mut working = WorkingSet { parameters: vec![0], means: vec![0.0] };
    for (j, &mean) in (1..).zip(&hessian.mean) {
        let may_leave_zero = (point.gradient[j] - mean * point.gradient[0]).abs() > NEAR_LEAVING * problem.lasso[j];
        let has_moved = memory.pairs().any(|pair| pair.step[j] != 0.0);
        if !problem.held[j] && (point.theta[j] != 0.0 || may_leave_zero || has_moved) {
            working.parameters.push(j);
            working.means.push(mean);
        }
    }
    let mut matrix = Square::of(hessian, problem, &working, limits.noise);
    for pair in memory.pairs() {
        matrix.update(&working.centred_step(&pair.step), &working.centred_gradient(&pair.change));
    }

    let mut coordinates = Vec::new();
    for (i, gradient) in working.centred_gradient(&point.gradient).into_iter().enumerate() {
        let j = working.parameters[i];
        let curvature = if problem.held[j] { 0.0 } else { matrix.row(i)[i] };
        coordinates.push(Coordinate { theta: point.theta[j], gradient, lasso: problem.lasso[j], curvature });
    }
    let solved = proximal::minimise(
        &mut matrix,
        &coordinates,
        Stop { share: ROUGH, small_gain: limits.allowed_gap, careful_share: CAREFUL },
    );

    let mut direction = vec![0.0; point.theta.len()];
    for (&j, &change) in working.parameters.iter().zip(&solved.step) {
        direction[j] = change;
    }
    direction[0] -= dot(&working.means, &solved.step);
    let slope = dot(&point.gradient, &direction) + problem.lasso_change(&point.theta, &direction);
    Step { direction, slope, gap: solved.gain, is_truncated: solved.is_truncated, work: 0.0 }
}

/// The parameters that may move, and their columns' means.
struct WorkingSet {
    parameters: Vec<usize>,
    means: Vec<f64>,
}

impl WorkingSet {
    fn centred_gradient(&self, full: &[f64]) -> Vec<f64> {
        self.parameters.iter().zip(&self.means).map(|(&j, mean)| full[j] - mean * full[0]).collect()
    }

    fn centred_step(&self, full: &[f64]) -> Vec<f64> {
        let mut step: Vec<f64> = self.parameters.iter().map(|&j| full[j]).collect();
        step[0] += dot(&step, &self.means);
        step
    }
}

/// B as a full square, and B·s.
struct Square {
    side: usize,
    values: Vec<f64>,
    product: Vec<f64>,
}

impl Square {
    /// `jitter` keeps a rounded Gram matrix definite.
    fn of(hessian: &Hessian, problem: &Problem, working: &WorkingSet, jitter: f64) -> Self {
        let side = working.parameters.len();
        let mut values = vec![0.0; side * side];
        values[0] = (1.0 + jitter) * hessian.total;
        for (a, &j) in working.parameters.iter().enumerate().skip(1) {
            for (b, &other) in working.parameters.iter().enumerate().skip(a) {
                let entry = hessian.between(j - 1, other - 1);
                values[a * side + b] = entry;
                values[b * side + a] = entry;
            }
            values[a * side + a] += problem.ridge[j] + jitter * hessian.groups[j - 1].uncentred;
        }
        Self { side, values, product: vec![0.0; side] }
    }

    fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.side..][..self.side]
    }

    /// BFGS: B ← B − Bs(Bs)ᵀ/(sᵀBs) + yyᵀ/(sᵀy), for a step s that changed the gradient by y.
    fn update(&mut self, step: &[f64], change: &[f64]) {
        let expected: Vec<f64> = (0..self.side).map(|i| dot(self.row(i), step)).collect();
        let modelled = dot(step, &expected);
        let seen = dot(step, change);
        if modelled > 0.0 && seen > LEAST_CURVATURE_SHARE * modelled {
            for (i, row) in self.values.chunks_mut(self.side).enumerate() {
                add_scaled(-expected[i] / modelled, &expected, row);
                add_scaled(change[i] / seen, change, row);
            }
        }
    }
}

impl Quadratic for Square {
    fn product_at(&self, i: usize) -> f64 {
        self.product[i]
    }

    fn shift(&mut self, i: usize, change: f64) {
        add_scaled(change, &self.values[i * self.side..][..self.side], &mut self.product);
    }

    fn square(&self, step: &[f64]) -> f64 {
        dot(step, &self.product)
    }
}
