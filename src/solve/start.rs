//! Where to start: the optimum of a sample where rows are plentiful, else the intercept alone.

use super::classes::centre_classes;
use super::newton::Solver;
use super::objective::{Objective, Point};
use super::{Problem, Settings};
use crate::engine::{Engine, Want};
use crate::matrix::Draw;
use crate::matrix::SMALL_DATA;
use crate::{Result, random};

const SAMPLE_SHARE: f64 = 1.0 / 16.0;
/// A sample with fewer rows for each parameter says too little.
const ROWS_PER_PARAMETER: f64 = 12.0;

pub struct Start {
    pub theta: Vec<f64>,
    /// An estimate of Σ h there.
    pub curvature: f64,
    /// If θ is a guess, F should be below this. Otherwise [`intercept_only`] is the better start.
    pub to_beat: Option<f64>,
}

/// The best intercepts of a model without columns, if all rows had the same offset.
pub fn intercepts(objective: &Objective) -> Vec<f64> {
    let shape = objective.shape();
    if objective.problem.held[0] {
        return vec![0.0; shape.outputs()];
    }
    let logs: Vec<f64> = shape.class_weights.iter().map(|weight| (weight / shape.weight()).ln().max(-30.0)).collect();
    if shape.outputs() == 1 {
        return vec![logs[1] - logs[0] - shape.offset_sum / shape.weight()];
    }
    let mean = logs.iter().sum::<f64>() / logs.len() as f64;
    logs.iter().map(|log| log - mean).collect()
}

pub fn intercept_only(objective: &Objective) -> Start {
    let shape = objective.shape();
    let mut theta = vec![0.0; shape.parameters()];
    for (output, intercept) in theta.chunks_mut(1 + shape.columns).zip(intercepts(objective)) {
        output[0] = intercept;
    }
    let curvature = shape.class_weights.iter().map(|weight| weight * (1.0 - weight / shape.weight())).sum::<f64>();
    Start { theta, curvature: if shape.outputs() == 1 { curvature / 2.0 } else { curvature }, to_beat: None }
}

/// A θ that may be no better than [`intercept_only`].
fn from_guess(objective: &Objective, mut theta: Vec<f64>) -> Start {
    let shape = objective.shape();
    // Steps on the whole Hessian keep the sum over the classes, which rounding may have moved from zero.
    if shape.outputs() > 1 && objective.problem.lasso.is_empty() {
        centre_classes(&vec![0.0; theta.len()], &mut theta, 1 + shape.columns);
    }
    Start { theta, to_beat: Some(shape.entropy()), ..intercept_only(objective) }
}

/// Whichever has the least F, of these and [`intercept_only`].
pub fn best_of(objective: &mut Objective, guesses: impl Iterator<Item = Vec<f64>>) -> Result<Start> {
    let mut best = intercept_only(objective);
    let mut least = objective.shape().entropy();
    for theta in guesses {
        let point = objective.at(theta, Want::Curvature)?;
        if point.is_finite() && point.value < least {
            least = point.value;
            best = Start { theta: point.theta, curvature: point.hx[0], to_beat: Some(f64::INFINITY) };
        }
    }
    Ok(best)
}

/// Every class gets an equal part of the sample, so that a rare one is drawn whole.
fn sample(objective: &Objective) -> Option<Box<dyn Engine>> {
    let shape = objective.shape();
    let per_class = shape.rows as f64 * SAMPLE_SHARE / shape.class_weights.len() as f64;
    let rates = shape.class_weights.iter().map(|weight| per_class / weight).collect();
    let sample = objective.engine.sample(&Draw { rates, seed: random::derive(objective.settings.seed, 0) });
    sample.filter(|sample| !sample.shape().class_weights.contains(&0.0))
}

/// A point with about the Hessian's diagonal at θ. Large data gives it from a sample.
pub fn rough_diagonal(objective: &mut Objective, theta: &[f64]) -> Result<Point> {
    let sample = if objective.shape().values() > SMALL_DATA { sample(objective) } else { None };
    let mut rough =
        Objective::new(sample.as_deref().unwrap_or(objective.engine), &objective.problem, objective.settings);
    let point = rough.finite_at(theta, Want::Curvature)?;
    objective.count_passes(rough.shape(), rough.passes);
    Ok(point)
}

/// From a guess, if there is one.
pub fn from(objective: &mut Objective, guess: Option<Vec<f64>>) -> Result<Start> {
    match guess {
        Some(theta) => Ok(from_guess(objective, theta)),
        None => choose(objective),
    }
}

fn choose(objective: &mut Objective) -> Result<Start> {
    let (shape, plain) = (objective.shape(), intercept_only(objective));
    let (rows, parameters) = (shape.rows as f64 * SAMPLE_SHARE, shape.parameters() as f64);
    if shape.values() <= SMALL_DATA || rows < ROWS_PER_PARAMETER * parameters / (shape.outputs() as f64).sqrt() {
        return Ok(plain);
    }
    let Some(sample) = sample(objective) else { return Ok(plain) };

    // The sample may be separated where the data is not: a small ridge keeps its optimum finite.
    let guard = plain.curvature / shape.weight() / rows;
    let mut problem = Problem::clone(&objective.problem);
    problem.ridge[1..].iter_mut().for_each(|ridge| *ridge += guard);
    let settings = Settings {
        tolerance: (parameters / rows).min(0.01),
        max_iterations: 12,
        seed: random::derive(objective.settings.seed, 0).into(),
        progress: &|_| {},
        ..objective.settings
    };
    let mut rough = Objective::new(&*sample, &problem, settings);
    let start = choose(&mut rough)?;
    let mut solver = Solver::new(rough, start)?;
    let (theta, _) = solver.approach(|_, _| false)?;
    objective.count_passes(sample.shape(), solver.passes());

    let entropy = shape.entropy();
    let curvature = plain.curvature * (solver.point().loss / entropy).min(1.0);
    Ok(Start { theta, curvature, to_beat: Some(1.5 * entropy) })
}
