//! The iteration loop, in f64. It knows no device, no file and no storage: only [`Engine`].
//!
//! θ is `[intercept, coefficients…]` for each output, in working units, and F(θ) is the mean loss plus the penalty.

mod alias;
mod classes;
mod costs;
mod curvature;
mod descent;
mod dual;
mod firth;
mod form;
mod ladder;
mod ledger;
mod line_search;
mod newton;
mod objective;
mod path;
mod policy;
mod separation;
mod sizes;
mod start;
mod stopping;

pub use alias::{Aliases, aliased};
pub use descent::Descent;
pub use firth::firth;
pub use form::Form;
pub use ladder::suits_dual_ascent;
pub use path::{Waypoint, follow_path};
pub use separation::{Finding, Limit, Search};

use crate::Cancel;
use crate::Result;
use crate::engine::{Engine, Precision, Want};
use crate::linalg::{self, SparseVector, Symmetric};
use dual::DualAscent;
use newton::Solver;
use objective::Objective;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What is minimised, besides the loss. `ridge`, `lasso` and `held` serve every output. They have an entry for the intercept, then one for each column.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The penalty has the term ½·ridgeⱼ·θⱼ².
    pub ridge: Vec<f64>,
    /// It also has the term lassoⱼ·|θⱼ|. Empty if there is no such term.
    pub lasso: Vec<f64>,
    /// Parameters that stay at zero.
    pub held: Vec<bool>,
    /// The sparse columns in the order that the data had them, if that is not their own.
    pub neighbours: Vec<u32>,
    /// The only directions in which θ may move, if there are such. They need the exact Hessian.
    pub directions: Option<Arc<[SparseVector]>>,
}

impl Problem {
    /// Plain cross-entropy.
    pub fn unpenalised(columns: usize) -> Self {
        Self {
            ridge: vec![0.0; 1 + columns],
            lasso: Vec::new(),
            held: vec![false; 1 + columns],
            neighbours: Vec::new(),
            directions: None,
        }
    }

    /// Whether a parameter has any penalty.
    pub fn is_penalised(&self, j: usize) -> bool {
        self.ridge[j] > 0.0 || self.lasso.get(j).is_some_and(|&lasso| lasso > 0.0)
    }

    /// The same with the penalty multiplied.
    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |strengths: &[f64]| strengths.iter().map(|strength| factor * strength).collect();
        Self { ridge: scale(&self.ridge), lasso: scale(&self.lasso), ..self.clone() }
    }

    /// The penalty at θ.
    fn penalty(&self, theta: &[f64]) -> f64 {
        let mut total = 0.5 * linalg::cyclic_weighted_squares(theta, &self.ridge);
        if !self.lasso.is_empty() {
            for output in theta.chunks(self.lasso.len()) {
                total += linalg::sum_over_runs(output.len(), |run| run.map(|j| self.lasso[j] * output[j].abs()).sum());
            }
        }
        total
    }

    /// How much the L1 term grows along a step.
    fn lasso_change(&self, theta: &[f64], step: &[f64]) -> f64 {
        if self.lasso.is_empty() {
            return 0.0;
        }
        let mut total = 0.0;
        for (theta, step) in theta.chunks(self.lasso.len()).zip(step.chunks(self.lasso.len())) {
            total += linalg::sum_over_runs(step.len(), |run| {
                run.filter(|&j| step[j] != 0.0).map(|j| self.lasso[j] * curvature::growth(theta[j], step[j])).sum()
            });
        }
        total
    }

    /// Whether some column that is not held is free of any penalty.
    fn has_free_column(&self) -> bool {
        (1..self.held.len()).any(|j| !self.held[j] && !self.is_penalised(j))
    }
}

/// How far to go.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// F ends within this of its minimum, relative to it.
    pub tolerance: f64,
    /// The most steps to take.
    pub max_iterations: usize,
    /// Chooses the samples.
    pub seed: u64,
    /// The precision of the first passes.
    pub first_precision: Precision,
    /// Whether the solver may go on in f64: to finish small data, and where f32 is not enough.
    pub f64_finish: bool,
    /// Stops the fit.
    pub cancel: &'a Cancel,
    /// Hears of each step.
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

/// The state after a step.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Steps taken.
    pub iteration: usize,
    /// F.
    pub objective: f64,
}

/// Why the solver stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The optimum was reached, within the tolerance.
    Converged,
    /// The steps ran out first.
    #[default]
    MaxIter,
    /// No step helped, yet the optimum could not be confirmed.
    Stalled,
    /// The classes are separated, so that there is no finite optimum.
    Separated,
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// Where the solver ended.
#[derive(Clone, Debug)]
pub struct Solution {
    /// θ.
    pub coefficients: Vec<f64>,
    /// Why it stopped.
    pub status: Status,
    /// F.
    pub objective: f64,
    /// The mean loss, without the penalty.
    pub loss: f64,
    /// F at the start and after each step.
    pub history: Vec<f64>,
    /// Reads of the matrix, as a multiple of its size.
    pub passes: f64,
    /// The Hessian of the summed loss at θ, if the solver needed it.
    pub information: Option<Symmetric>,
    /// The least share of a column's size that the others did not explain, in the last Hessian.
    pub smallest_pivot: f64,
    /// The forms of curvature that were used, in order.
    pub forms: Vec<Form>,
}

/// The default solver, for a problem that has an optimum: Newton's method on an estimate of the Hessian.
pub fn minimise(
    engine: &dyn Engine,
    problem: &Problem,
    guess: Option<Vec<f64>>,
    settings: Settings,
) -> Result<Solution> {
    let mut objective = Objective::new(engine, problem, settings);
    let start = if let Some(mut dual) = DualAscent::new(&objective) {
        let has_converged = dual.ascend(&mut objective, |_| 0.0)?;
        let theta = dual.theta(&objective);
        drop(dual);
        objective.forms.push(Form::DualAscent);
        if has_converged && !objective.is_polished() {
            let point = objective.value_at(theta)?;
            objective.record(&point);
            return Ok(objective.conclude(point, Status::Converged));
        }
        start::best_of(&mut objective, [theta].into_iter().chain(guess))?
    } else {
        start::from(&mut objective, guess)?
    };
    Solver::new(objective, start)?.minimise()
}

/// The gradient of the mean loss with only an intercept, if the problem has one.
pub fn first_gradient(engine: &dyn Engine, problem: &Problem, settings: Settings) -> Result<Vec<f64>> {
    let mut objective = Objective::new(engine, problem, settings);
    let theta = start::intercept_only(&objective).theta;
    Ok(objective.finite_at(&theta, Want::Gradient)?.gradient)
}

/// Batch gradient descent. A gradient cannot tell how far the optimum is, so the default solver's result judges it.
pub fn descend(
    engine: &dyn Engine,
    problem: &Problem,
    descent: &Descent,
    optimum: &Solution,
    settings: Settings,
) -> Result<Solution> {
    descent::minimise(Objective::new(engine, problem, settings), descent, optimum)
}
