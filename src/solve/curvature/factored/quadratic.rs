//! The step under L1 on a formed Hessian: the working parameters' part of it, with the BFGS updates.
//!
//! Columns are centred for each output, which splits off its intercept.

use super::active_set;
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
/// Up to this many parameters, a factorisation costs too little to show: in every step, and in the last.
const MOST_ALWAYS_REFINED: usize = 64;
const MOST_CONFIRMED: usize = 600;
/// A step that met under this share of the expected curvature is mostly rounding, and makes no update.
const LEAST_CURVATURE_SHARE: f64 = 1e-3;

/// Also returns the smallest pivot of the non-zero parameters, or 1 if that was not found.
pub fn step(hessian: &Hessian, memory: &Memory, point: &Point, problem: &Problem, limits: Limits) -> (Step, f64) {
    let width = problem.held.len();
    let mut working = WorkingSet::default();
    for first in (0..point.theta.len()).step_by(width) {
        let intercept = working.members.len();
        working.members.push(Member { index: first, mean: 0.0, intercept });
        for j in (1..width).filter(|&j| !problem.held[j]) {
            let index = first + j;
            let mean = hessian.mean_for(first, j);
            let pull = point.gradient[index] - mean * point.gradient[first];
            let has_moved = memory.pairs().any(|pair| pair.step[index] != 0.0);
            if point.theta[index] != 0.0 || pull.abs() > NEAR_LEAVING * problem.lasso[j] || has_moved {
                working.members.push(Member { index, mean, intercept });
            }
        }
    }
    let mut matrix = Square::of(hessian, problem, &working, limits.noise);
    for pair in memory.pairs() {
        matrix.update(&working.centred_step(&pair.step), &working.centred_gradient(&pair.change));
    }

    let mut coordinates = Vec::new();
    for (i, gradient) in working.centred_gradient(&point.gradient).into_iter().enumerate() {
        let index = working.members[i].index;
        let j = index % width;
        // Only the differences between the classes' intercepts matter, so the first one stays.
        let is_held = problem.held[j] || (index == 0 && hessian.is_by_class());
        let curvature = if is_held { 0.0 } else { matrix.row(i)[i] };
        coordinates.push(Coordinate { theta: point.theta[index], gradient, lasso: problem.lasso[j], curvature });
    }
    let mut solved = proximal::minimise(
        &mut matrix,
        &coordinates,
        Stop { share: ROUGH, small_gain: limits.allowed_gap, careful_share: CAREFUL },
    );

    let is_last = solved.gain <= limits.allowed_gap && matrix.side <= MOST_CONFIRMED;
    let mut smallest_pivot = 1.0;
    if solved.is_truncated || is_last || matrix.side <= MOST_ALWAYS_REFINED {
        smallest_pivot = active_set::refine(&matrix.values, &coordinates, &mut solved);
    }

    let mut direction = vec![0.0; point.theta.len()];
    for (member, &change) in working.members.iter().zip(&solved.step) {
        direction[member.index] += change;
        direction[working.members[member.intercept].index] -= member.mean * change;
    }
    let slope = dot(&point.gradient, &direction) + problem.lasso_change(&point.theta, &direction);
    (Step { direction, slope, gap: solved.gain, is_truncated: solved.is_truncated, work: 0.0 }, smallest_pivot)
}

/// The parameters that may move.
#[derive(Default)]
struct WorkingSet {
    members: Vec<Member>,
}

struct Member {
    /// Its place in θ.
    index: usize,
    /// What its column is centred on. Zero for an intercept.
    mean: f64,
    /// Its intercept's place among the members.
    intercept: usize,
}

impl WorkingSet {
    fn centred_gradient(&self, full: &[f64]) -> Vec<f64> {
        let centred = |member: &Member| full[member.index] - member.mean * full[self.members[member.intercept].index];
        self.members.iter().map(centred).collect()
    }

    fn centred_step(&self, full: &[f64]) -> Vec<f64> {
        let mut step: Vec<f64> = self.members.iter().map(|member| full[member.index]).collect();
        for member in &self.members {
            step[member.intercept] += member.mean * full[member.index];
        }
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
        let side = working.members.len();
        let width = problem.held.len();
        let mut values = vec![0.0; side * side];
        for (a, first) in working.members.iter().enumerate() {
            for (b, second) in working.members.iter().enumerate().skip(a) {
                let entry = hessian.centred_entry((first.index, first.mean), (second.index, second.mean));
                values[a * side + b] = entry;
                values[b * side + a] = entry;
            }
            values[a * side + a] += problem.ridge[first.index % width] + jitter * hessian.uncentred(first.index);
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
