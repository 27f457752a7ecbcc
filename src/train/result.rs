//! From the solver's θ to a model: the data's own units, and the facts of the fit.

use super::Task;
use super::errors::{Errors, NoErrors};
use super::setup::Setup;
use crate::Result;
use crate::design::{Coding, Design, Layout};
use crate::linalg::RUN;
use crate::model::{Fit, Model, Moments, StandardErrors};
use crate::solve::{self, Problem, Settings, Solution, Status};
use rayon::prelude::*;

/// What a fit found.
pub struct Outcome {
    pub solution: Solution,
    pub errors: Errors,
}

impl Outcome {
    pub fn penalised(solution: Solution) -> Self {
        let reason = if solution.status == Status::Converged { NoErrors::Penalised } else { NoErrors::NotConverged };
        Self { solution, errors: Err(reason) }
    }
}

pub fn model(task: Task, setup: Setup, Outcome { solution, errors }: Outcome) -> Result<Model> {
    let (encoded, shape, problem) = (task.encoded, task.engine.shape(), &setup.problem);
    let width = 1 + shape.columns;
    let weight = shape.weight();
    let is_penalised = setup.penalty.lambda > 0.0 && setup.penalty.columns.is_none();

    let mut theta = in_data_units(task, solution.coefficients);
    // Only differences between classes matter, wherever no penalty settles the rest.
    for j in (0..width).filter(|&j| shape.outputs() > 1 && !problem.is_penalised(j)) {
        let origin = if is_penalised {
            theta[j..].iter().step_by(width).sum::<f64>() / shape.outputs() as f64
        } else {
            theta[j]
        };
        theta[j..].iter_mut().step_by(width).for_each(|entry| *entry -= origin);
    }
    let (intercepts, coefficients) = by_feature(task, &theta);

    let estimated = (0..width).filter(|&j| !problem.held[j]).count() * (encoded.classes.len() - 1);
    let constant = encoded.totals.log_binomials;
    let mut references =
        Vec::from_iter(setup.references.iter().map(|&column| encoded.feature_of_column[column] as usize));
    references.sort_unstable();
    references.dedup();
    // Firth's determinant, in the data's units.
    let free_scales = (0..shape.dense_columns).filter(|&j| task.options.firth && !problem.held[1 + j]);
    let shift = free_scales.map(|j| encoded.matrix.frame().scale[j].ln() / weight).sum::<f64>();
    let fit = Fit {
        status: solution.status,
        objective: solution.objective + shift,
        log_likelihood: constant
            - weight * if is_penalised || task.options.firth { solution.loss } else { solution.objective },
        null_log_likelihood: constant - null_loss(task)? * weight,
        saturated_log_likelihood: constant - encoded.totals.least_loss,
        log_loss: solution.loss,
        parameters: (!is_penalised).then_some(estimated),
        rows: encoded.matrix.weighted_rows(),
        observations: Some(encoded.totals.observations).filter(|&count| count > 0.0).unwrap_or(weight),
        iterations: solution.history.len() - 1,
        passes: setup.passes + solution.passes,
        device: task.engine.name(),
        forms: solution.forms,
        no_standard_errors: errors.as_ref().err().map(|cause| cause.reason().into()),
        error_kind: errors.as_ref().map(|errors| errors.kind).unwrap_or_default(),
        clusters: errors.as_ref().ok().and_then(|errors| errors.clusters),
        has_sampling_weights: encoded.has_sampling_weights,
        is_balanced: task.options.balance_classes,
        is_firth: task.options.firth,
        references,
        history: solution.history.iter().map(|value| value + shift).collect(),
    };
    let (errors, covariance) = errors.ok().map(|found| (by_feature(task, &found.errors), found.covariance)).unzip();
    let standard_errors = errors.map(|(intercepts, coefficients)| StandardErrors { coefficients, intercepts });
    let model = unfitted(task, &setup, intercepts, coefficients);
    Ok(Model {
        standard_errors,
        covariance,
        moments: moments(task, &setup),
        penalty: setup.penalty,
        fit,
        path: setup.path,
        ..model
    })
}

/// A large array under a plain penalty has had no pass for them, and gets none.
fn moments(task: Task, setup: &Setup) -> Option<Moments> {
    let Task { encoded, engine, .. } = task;
    let own = (setup.summary.is_none() && engine.shape().is_small()).then(|| encoded.matrix.summary());
    let summary = setup.summary.as_ref().or(own.as_ref())?;
    let mut means = vec![0.0; encoded.features];
    let mut deviations = vec![0.0; encoded.features];
    for (column, &feature) in summary.columns.iter().zip(&encoded.feature_of_column) {
        means[feature as usize] = column.mean;
        deviations[feature as usize] = (column.deviation as f32).min(f32::MAX);
    }
    Some(Moments { class_weights: engine.shape().class_weights.clone(), means, deviations })
        .filter(|moments| moments.means.iter().all(|mean| mean.is_finite()))
}

/// A model that can score data, but says nothing of its fit.
pub fn unfitted(task: Task, setup: &Setup, intercepts: Vec<f64>, coefficients: Vec<Vec<f64>>) -> Model {
    Model {
        classes: task.encoded.classes.clone(),
        features: task.encoded.feature_names.clone(),
        coefficients,
        intercepts,
        standard_errors: None,
        covariance: None,
        moments: None,
        penalty: Default::default(),
        fit: Fit::default(),
        path: None,
        design: with_shares(task, setup),
    }
}

pub fn in_data_units(task: Task, mut theta: Vec<f64>) -> Vec<f64> {
    let width = 1 + task.engine.shape().columns;
    let frame = task.encoded.matrix.frame();
    theta.par_chunks_mut(width).with_min_len(RUN.div_ceil(width)).for_each(|output| {
        frame.to_data_units(output);
        // −0 becomes 0.
        for entry in output {
            *entry += 0.0;
        }
    });
    theta
}

/// The design, with each level's share of the weight in place of its share of the rows.
fn with_shares(Task { encoded, .. }: Task, setup: &Setup) -> Design {
    let mut design = Design::clone(&encoded.design);
    let (Layout::Table(table), Some(summary)) = (&mut design.layout, &setup.summary) else { return design };
    for factor in encoded.factors.iter().filter(|factor| !factor.columns.is_empty()) {
        if let Coding::Levels(levels) = &mut table.variables[factor.variable].coding {
            levels.shares = summary.columns[factor.columns.clone()].iter().map(|level| level.mean).collect();
        }
    }
    design
}

/// Splits values that are laid out as θ into the intercepts' and the features'.
pub fn by_feature<T: Copy + Default + Send + Sync>(
    Task { encoded, engine, .. }: Task,
    values: &[T],
) -> (Vec<T>, Vec<Vec<T>>) {
    let output = |output: &[T]| {
        let mut row = vec![T::default(); encoded.features];
        encoded.feature_of_column.iter().zip(&output[1..]).for_each(|(&feature, &value)| row[feature as usize] = value);
        (output[0], row)
    };
    let width = 1 + engine.shape().columns;
    values.par_chunks(width).with_min_len(RUN.div_ceil(width)).map(output).unzip()
}

/// The mean loss of the model without features.
fn null_loss(Task { encoded, engine, options, settings, .. }: Task) -> Result<f64> {
    let shape = engine.shape();
    Ok(match (encoded.has_offset(), options.intercept) {
        (false, true) => shape.entropy(),
        (false, false) => (shape.class_weights.len() as f64).ln(),
        (true, _) => {
            let mut problem = Problem::unpenalised(shape.columns);
            problem.held = (0..=shape.columns).map(|j| j > 0 || !options.intercept).collect();
            solve::minimise(engine, &problem, None, Settings { max_iterations: 100, progress: &|_| {}, ..settings })?
                .loss
        }
    })
}
