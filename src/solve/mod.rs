//! The iteration loop, in f64. It knows no device, no file and no storage: only [`Engine`].
//!
//! θ is `[intercept, coefficients…]` in working units, and F(θ) is the mean loss plus the penalty.

mod alias;
mod descent;
mod lbfgs;
mod line_search;
mod metric;
mod newton;
mod objective;
mod plan;
mod start;

pub use alias::aliased;
pub use descent::Descent;

use crate::Result;
use crate::engine::{Cancel, Engine, Precision};
use crate::linalg::Symmetric;
use objective::Objective;
use serde::{Deserialize, Serialize};

/// Data with at most this many values is finished in f64, to the last digit.
pub const SMALL_DATA: usize = 1_000_000;

/// What is minimised, besides the loss. `ridge` and `held` have an entry for the intercept, then one for each column.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The penalty has the term ½·ridgeⱼ·θⱼ².
    pub ridge: Vec<f64>,
    /// Parameters that stay at zero.
    pub held: Vec<bool>,
    /// The sparse columns in the order that the data had them, if that is not their own.
    pub neighbours: Vec<u32>,
}

impl Problem {
    /// Plain cross-entropy.
    pub fn unpenalised(columns: usize) -> Self {
        Self { ridge: vec![0.0; 1 + columns], held: vec![false; 1 + columns], neighbours: Vec::new() }
    }

    /// For each column that is not held, whether it is free of any penalty.
    fn free_columns(&self) -> impl Iterator<Item = bool> {
        (1..self.held.len()).filter(|&j| !self.held[j]).map(|j| self.ridge[j] == 0.0)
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The optimum was reached, within the tolerance.
    Converged,
    /// The steps ran out first.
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
    /// Σ h·xxᵀ over all rows at θ, if the solver needed it.
    pub information: Option<Symmetric>,
    /// The least share of a column's size that the others did not explain, in the last Hessian.
    pub smallest_pivot: f64,
}

/// The default solver: L-BFGS whose first guess is the inverse of a sampled Hessian.
pub fn minimise(engine: &dyn Engine, problem: &Problem, settings: Settings) -> Result<Solution> {
    let mut objective = Objective::new(engine, problem, settings);
    let start = start::choose(&mut objective)?;
    newton::minimise(objective, start)
}

/// Batch gradient descent.
pub fn descend(engine: &dyn Engine, problem: &Problem, descent: &Descent, settings: Settings) -> Result<Solution> {
    descent::minimise(Objective::new(engine, problem, settings), descent)
}
