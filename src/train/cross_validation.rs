//! Chooses λ by the held-out log loss of stratified folds, along a warm-started path.

use super::row_space::RowSpace;
use super::setup::Setup;
use super::{Penalty, Task};
use crate::engine::Engine;
use crate::engine::folds::fit_together;
use crate::matrix::{Matrix, Shape};
use crate::model::{Path, PathFeature};
use crate::solve::{self, Settings, Waypoint};
use crate::{Result, random};
use std::sync::Arc;

const PATH_LENGTH: usize = 20;
/// The model keeps the path of this many coefficients.
const KEPT_COEFFICIENTS: usize = 30;
/// Held-out losses are compared, not published, so the folds need less precision than the final fit.
const FOLD_TOLERANCE: f64 = 3e-5;

pub fn with_folds(matrix: &Matrix, folds: usize, seed: u64) -> Arc<Matrix> {
    matrix.with_folds(folds, random::derive(seed, u32::MAX - 1)).into()
}

/// What one fit met along the path.
#[derive(Default)]
struct Journey {
    held_out_weight: f64,
    held_out_losses: Vec<f64>,
    /// Kept only for the fit on all rows.
    coefficients: Vec<Vec<f32>>,
}

/// The values of λ to try, from the largest down, if the options ask for cross-validation.
pub fn lambdas(task: Task, setup: &Setup) -> Result<Option<Vec<f64>>> {
    let Penalty::CrossValidated { candidates, .. } = &task.options.penalty else { return Ok(None) };
    let total = task.engine.shape().weight();
    let mut lambdas =
        if candidates.is_empty() { grid(task, setup)? } else { candidates.iter().map(|c| 1.0 / (c * total)).collect() };
    lambdas.sort_by(|a, b| b.total_cmp(a));
    Ok(Some(lambdas))
}

/// Gives the setup the best λ and its path. Returns the engine's θ there, to start the final fit from.
pub fn choose(
    Task { encoded, options, settings, .. }: Task,
    setup: &mut Setup,
    (engine, space): (&dyn Engine, Option<&RowSpace>),
    lambdas: &[f64],
) -> Result<Vec<f64>> {
    let Penalty::CrossValidated { folds, ref candidates } = options.penalty else { panic!("there are no folds") };
    let (total, problem) = (engine.shape().weight(), space.map_or(&setup.problem, |space| &space.problem));
    let fits = (0..folds as u8).map(Some).chain([None]).map(|fold| {
        let Shape { class_weights, least_weight, .. } = encoded.matrix.shape_without(fold);
        (fold, Shape { class_weights, least_weight, ..*engine.shape() })
    });
    let (mut journeys, reads) = fit_together(engine, fits.collect(), settings.cancel, |member, fold| {
        let settings = Settings { tolerance: FOLD_TOLERANCE, max_iterations: 100, progress: &|_| {}, ..settings };
        let mut journey = Journey { held_out_weight: total - member.shape().weight(), ..Journey::default() };
        // A given C is a strength for each row's loss, so it means a larger λ on fewer rows.
        let growth = if candidates.is_empty() { 1.0 } else { total / member.shape().weight() };
        let lambdas: Vec<f64> = lambdas.iter().map(|lambda| growth * lambda).collect();
        solve::follow_path(member, problem, &lambdas, settings, |Waypoint { coefficients, held_out_loss }| {
            journey.held_out_losses.push(held_out_loss);
            journey.coefficients.extend(fold.is_none().then(|| coefficients.iter().map(|&w| w as f32).collect()));
        })?;
        Ok(journey)
    })?;
    let mut all_rows = journeys.pop().expect("the fit on all rows").coefficients;
    journeys.retain(|journey| journey.held_out_weight > 1e-12 * total);

    let held_out = journeys.iter().map(|journey| journey.held_out_weight).sum::<f64>().max(f64::MIN_POSITIVE);
    let (mut log_loss, mut standard_errors) = (Vec::new(), Vec::new());
    for step in 0..lambdas.len() {
        let mean = journeys.iter().map(|journey| journey.held_out_losses[step]).sum::<f64>() / held_out;
        let squares = journeys.iter().map(|journey| {
            journey.held_out_weight * (journey.held_out_losses[step] / journey.held_out_weight - mean).powi(2)
        });
        log_loss.push(mean);
        standard_errors.push((squares.sum::<f64>() / held_out / (journeys.len().max(2) - 1) as f64).sqrt());
    }
    let chosen = (0..lambdas.len()).min_by(|&a, &b| log_loss[a].total_cmp(&log_loss[b])).expect("a path");

    let widened = |theta: &[f32]| Vec::from_iter(theta.iter().map(|&w| f64::from(w)));
    let best = widened(&all_rows[chosen]);
    if let Some(space) = space {
        all_rows
            .iter_mut()
            .for_each(|theta| *theta = space.expand(&widened(theta)).iter().map(|&w| w as f32).collect());
    }
    let width = setup.problem.held.len();
    let count =
        |theta: &Vec<f32>| theta.iter().enumerate().filter(|&(index, &w)| index % width > 0 && w != 0.0).count();
    let scaled =
        |theta: &[f32], index: usize| f64::from(theta[index]) * setup.penalty_scale(encoded, index % width - 1, true);
    let mut largest: Vec<usize> = (0..all_rows[0].len()).filter(|index| index % width > 0).collect();
    let size = |index: usize| {
        scaled(&all_rows[chosen], index).abs() + 1e-6 * scaled(&all_rows[lambdas.len() - 1], index).abs()
    };
    largest.sort_by_cached_key(|&index| std::cmp::Reverse(size(index).to_bits()));
    let feature = |&index: &usize| PathFeature {
        feature: encoded.feature_of_column[index % width - 1] as usize,
        output: index / width,
        standardized: all_rows.iter().map(|theta| scaled(theta, index)).collect(),
    };
    let (non_zero, features) =
        (all_rows.iter().map(count).collect(), largest.iter().take(KEPT_COEFFICIENTS).map(feature).collect());

    setup.problem = setup.problem.scaled(lambdas[chosen]);
    setup.penalty.lambda = lambdas[chosen];
    setup.passes += reads;
    let fold_log_loss = journeys
        .iter()
        .map(|fold| fold.held_out_losses.iter().map(|loss| loss / fold.held_out_weight).collect())
        .collect();
    let lambdas = lambdas.to_vec();
    setup.path = Some(Path { folds, lambdas, log_loss, fold_log_loss, standard_errors, non_zero, chosen, features });
    Ok(best)
}

/// From the λ at which the model is (nearly) empty down to one at which it is (nearly) unpenalised, evenly in ln λ.
fn grid(Task { encoded, engine, options, settings }: Task, setup: &Setup) -> Result<Vec<f64>> {
    let (shape, gradient) = (engine.shape(), solve::first_gradient(engine, &setup.problem, settings)?);
    let pull = |(column, gradient): (usize, &f64)| {
        gradient.abs() / setup.penalty_scale(encoded, column, options.standardizes())
    };
    let pulls = gradient.chunks(1 + shape.columns).flat_map(|output| output[1..].iter().enumerate().map(pull));
    let first = pulls.filter(|pull| pull.is_finite()).fold(1e-12, f64::max) / options.l1_ratio.max(0.01);
    let last = match shape.rows > shape.columns {
        _ if options.l1_ratio < 0.01 => (1e-4 * first).min(0.01 / shape.weight()),
        true => 1e-4 * first,
        false => 1e-2 * first,
    };
    Ok((0..PATH_LENGTH).map(|step| first * (last / first).powf(step as f64 / (PATH_LENGTH - 1) as f64)).collect())
}
