//! From the solver's θ to a model: the data's own units, standard errors, and the facts of the fit.

use super::Task;
use super::setup::{MAX_EXACT_PARAMETERS, Setup};
use crate::Result;
use crate::encode::{Encoder, Rule};
use crate::engine::{Gram, Precision, Request, Want};
use crate::linalg::RUN;
use crate::model::{Fit, Model, StandardErrors};
use crate::solve::{self, Problem, Settings, Solution, Status};
use crate::stats::Covariance;
use rayon::prelude::*;

pub fn model(task: Task, setup: Setup, mut solution: Solution) -> Result<Model> {
    let (encoded, shape, problem) = (task.encoded, task.engine.shape(), &setup.problem);
    let (frame, width, weight) = (encoded.matrix.frame(), 1 + shape.columns, shape.weight());
    let is_penalised = setup.penalty.lambda > 0.0 && setup.penalty.columns.is_none();
    let errors = standard_errors(task, &setup, &mut solution)?;

    let mut theta = solution.coefficients;
    theta.par_chunks_mut(width).with_min_len(RUN.div_ceil(width)).for_each(|output| {
        frame.to_data_units(output);
        // −0 becomes 0.
        for entry in output {
            *entry += 0.0;
        }
    });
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
    let fit = Fit {
        status: solution.status,
        objective: solution.objective,
        log_likelihood: constant - solution.loss * weight,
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
        no_standard_errors: errors.as_ref().err().map(|reason| (*reason).into()),
        history: solution.history,
    };
    let standard_errors = errors
        .ok()
        .map(|errors| by_feature(task, &errors))
        .map(|(intercepts, coefficients)| StandardErrors { coefficients, intercepts });
    let (classes, features, encoder) =
        (encoded.classes.clone(), encoded.feature_names.clone(), with_shares(task, &setup));
    Ok(Model {
        classes,
        features,
        coefficients,
        intercepts,
        standard_errors,
        penalty: setup.penalty,
        fit,
        path: setup.path,
        encoder,
    })
}

/// The encoder, with each level's share of the weight.
fn with_shares(Task { encoded, .. }: Task, setup: &Setup) -> Encoder {
    let mut encoder = encoded.encoder.clone();
    if let (Encoder::Table(table), Some(summary)) = (&mut encoder, &setup.summary) {
        let all_shares = table
            .columns
            .iter_mut()
            .filter_map(|column| if let Rule::Levels { shares, .. } = &mut column.rule { Some(shares) } else { None });
        all_shares.zip(&encoded.factors).for_each(|(shares, factor)| {
            shares.extend(summary.columns[factor.columns.clone()].iter().map(|level| level.mean))
        });
    }
    encoder
}

/// Splits values that are laid out as θ into the intercepts' and the features'.
fn by_feature<T: Copy + Default + Send + Sync>(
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
fn null_loss(Task { engine, options, settings, .. }: Task) -> Result<f64> {
    let shape = engine.shape();
    Ok(match (options.columns.offset.is_some(), options.intercept) {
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

/// Laid out as θ, in the data's units. Or else the reason why there are none.
fn standard_errors(
    task: Task,
    setup: &Setup,
    solution: &mut Solution,
) -> Result<Result<Vec<Option<f64>>, &'static str>> {
    let (shape, problem) = (task.engine.shape(), &setup.problem);
    let width = 1 + shape.columns;
    let obstacles = [
        (solution.status == Status::Separated, "the classes are separated, so there is no finite estimate"),
        (solution.status != Status::Converged, "the fit did not converge"),
        (setup.penalty.lambda > 0.0 && setup.penalty.columns.is_none(), "a penalty biases the estimates"),
        (task.options.balance_classes, "balanced weights are not counts of observations"),
        (shape.parameters() > MAX_EXACT_PARAMETERS + shape.outputs(), "the model has over 2,000 parameters"),
    ];
    if let Some((_, reason)) = obstacles.into_iter().find(|&(applies, _)| applies) {
        return Ok(Err(reason));
    }
    let information = match solution.information.take() {
        Some(information) => information,
        None => {
            solution.passes += 1.0;
            let request = Request {
                precision: Precision::Double,
                ..Request::new(&solution.coefficients, Want::Gram(Gram::EXACT))
            };
            task.engine.sum(request, task.settings.cancel)?.gram
        }
    };

    // With many classes the first is the reference, wherever no penalty ties the classes together.
    let is_reference = |index: usize| shape.outputs() > 1 && index < width && !problem.is_penalised(index);
    let is_estimated = |index: usize| !problem.held[index % width] && !is_reference(index);
    let Some(covariance) =
        Covariance::new(&information, is_estimated, |index| shape.weight() * problem.ridge[index % width])
    else {
        return Ok(Err("the Hessian is singular"));
    };
    let frame = task.encoded.matrix.frame();
    let error = |index: usize| match index % width {
        j if !is_estimated(index) || problem.is_penalised(j) => None,
        0 => {
            let origin = |j: usize| -frame.of(j).0 * frame.of(j).1;
            let own = (0..shape.dense_columns).map(|j| (index + 1 + j, origin(j)));
            let reference = (0..shape.dense_columns).filter(|_| index > 0).map(|j| (1 + j, -origin(j)));
            Some(covariance.deviation(own.chain(reference).chain([(index, 1.0)])))
        }
        j => Some(covariance.deviation([(index, frame.of(j - 1).1)])),
    };
    Ok(Ok((0..shape.parameters()).map(error).collect()))
}
