//! Chooses λ by the held-out log loss of stratified folds or of validation data, along a warm-started path.

use super::fold::Fold;
use super::row_space::RowSpace;
use super::setup::{Setup, penalty_scale};
use super::{Penalty, Task, result, validation};
use crate::engine::Engine;
use crate::engine::folds::{Share, fit_together};
use crate::engine::refill::{Refill, Refilled};
use crate::error::{counted, listed};
use crate::matrix::{Matrix, Shape};
use crate::model::{Path, PathFeature};
use crate::solve::{self, Settings, Status, Waypoint};
use crate::{Result, Source, linalg, random};
use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::sync::Arc;

const PATH_LENGTH: usize = 20;
/// Validation data is read once for this many values of λ.
const FITS_PER_READ: usize = 4;
/// The model keeps the path of this many coefficients.
const KEPT_COEFFICIENTS: usize = 30;
/// Held-out losses are compared, not published, so the folds need less precision than the final fit.
const FOLD_TOLERANCE: f64 = 3e-5;
/// A path ends once its held-out loss has risen twice running, to this share above its least.
const CLEAR_RISE: f64 = 0.02;
/// Up to this many rows × parameters², ending early would save no time that shows.
const NEGLIGIBLE_WORK: f64 = 1e6;

pub fn with_folds(matrix: &Matrix, folds: usize, seed: u64) -> Arc<Matrix> {
    matrix.with_folds(folds, random::derive(seed, u32::MAX - 1)).into()
}

/// What one fit met along the path.
#[derive(Default)]
struct FoldPath {
    held_out_weight: f64,
    /// Summed over the fold's rows.
    held_out_losses: Vec<f64>,
    /// How the fit ended at each λ.
    statuses: Vec<Status>,
    /// Kept only for the fit on all rows.
    coefficients: Vec<Vec<f32>>,
    /// A fold's part of [`Path::fold_fits`].
    fits: Vec<f64>,
}

/// The values of λ to try, from the largest down, if the options ask for cross-validation.
pub fn lambdas(task: Task, setup: &Setup) -> Result<Option<Vec<f64>>> {
    let total = task.engine.shape().weight();
    let mut lambdas = match &task.options.penalty {
        Penalty::CrossValidated { candidates, .. } | Penalty::Lambdas { candidates, .. } if candidates.is_empty() => {
            grid(task, setup)?
        }
        Penalty::CrossValidated { candidates, .. } => candidates.iter().map(|c| 1.0 / (c * total)).collect(),
        Penalty::Lambdas { candidates, .. } => candidates.clone(),
        _ => return Ok(None),
    };
    lambdas.sort_by(|a, b| b.total_cmp(a));
    Ok(Some(lambdas))
}

/// Whether the held-out loss has passed its minimum so clearly that weaker penalties need not be tried.
fn has_turned(losses: &[f64]) -> bool {
    let [.., third_last, second_last, last] = *losses else { return false };
    let least = losses.iter().copied().fold(f64::INFINITY, f64::min);
    last > second_last && second_last > third_last && last > (1.0 + CLEAR_RISE) * least
}

/// Gives the setup the best λ and its path. Returns the engine's θ there, to start the final fit from.
pub fn choose(
    task: Task,
    setup: &mut Setup,
    (engine, space): (&dyn Engine, Option<&RowSpace>),
    lambdas: &[f64],
) -> Result<Vec<f64>> {
    let (mut fold_paths, reads) = match &task.options.validation {
        Some(data) => follow_validated_path(task, setup, (engine, space), lambdas, data)?,
        None => follow_paths(task, setup, (engine, space), lambdas)?,
    };
    let mut all_rows = fold_paths.pop().expect("the fit on all rows").coefficients;
    let mut path = compare_folds(&fold_paths, engine.shape().weight(), &lambdas[..all_rows.len()]);
    report_failures(setup, &fold_paths, path.chosen);
    path.fold_fits = fold_paths.into_iter().flat_map(|fold| fold.fits).collect();

    let widened = |theta: &[f32]| linalg::tabulate(theta.len(), |j| f64::from(theta[j]));
    let best = widened(&all_rows[path.chosen]);
    if let Some(space) = space {
        for theta in &mut all_rows {
            *theta = narrowed(&space.expand(&widened(theta)));
        }
    }
    let width = setup.problem.held.len();
    let count_in_output = |output: &[f32]| output[1..].iter().filter(|&&w| w != 0.0).count();
    path.non_zero = all_rows.iter().map(|theta| theta.chunks(width).map(count_in_output).sum()).collect();
    path.features = largest_coefficients(task, setup, &all_rows, path.chosen);

    setup.problem = setup.problem.scaled(lambdas[path.chosen]);
    setup.penalty.lambda = lambdas[path.chosen];
    setup.passes += reads;
    setup.path = Some(path);
    Ok(best)
}

/// In the data's units and the features' order, for gaps that are filled as they are in the model.
fn as_in_model(task: Task, mut theta: Vec<f64>, refills: &[Refill]) -> impl Iterator<Item = f64> {
    for output in theta.chunks_mut(1 + task.engine.shape().columns) {
        for refill in refills {
            output[1 + refill.mark] += refill.change * output[1 + refill.column];
        }
    }
    let (intercepts, coefficients) = result::by_feature(task, &result::in_data_units(task, theta));
    intercepts.into_iter().zip(coefficients).flat_map(|(intercept, row)| [intercept].into_iter().chain(row))
}

fn narrowed(theta: &[f64]) -> Vec<f32> {
    theta.iter().map(|&w| w as f32).collect()
}

/// As [`follow_paths`], with the validation data for the only fold.
fn follow_validated_path(
    task: Task,
    setup: &Setup,
    (engine, space): (&dyn Engine, Option<&RowSpace>),
    lambdas: &[f64],
    data: &Source,
) -> Result<(Vec<FoldPath>, f64)> {
    let scores_all = task.options.penalty.choice().is_some_and(|(_, candidates)| !candidates.is_empty());
    let problem = space.map_or(&setup.problem, |space| &space.problem);
    let settings = Settings { tolerance: FOLD_TOLERANCE, progress: &|_| {}, ..task.newton_settings() };
    let share = Share { engine, held_out: None, shape: engine.shape().clone() };
    let (mut paths, reads) = fit_together(vec![share], settings.cancel, |member, _| {
        let mut held_out = FoldPath::default();
        let mut all_rows = FoldPath::default();
        let mut waiting = Vec::new();
        solve::follow_path(member, problem, lambdas, settings, |Waypoint { coefficients, status, .. }| {
            held_out.statuses.push(status);
            all_rows.coefficients.push(narrowed(coefficients));
            waiting.push(space.map_or_else(|| coefficients.to_vec(), |space| space.expand(coefficients)));
            if waiting.len() == FITS_PER_READ || held_out.statuses.len() == lambdas.len() {
                let (weight, losses) = validation::losses(task, setup, data, std::mem::take(&mut waiting))?;
                held_out.held_out_weight = weight;
                held_out.held_out_losses.extend(losses);
            }
            let is_done = !scores_all && has_turned(&held_out.held_out_losses);
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(vec![held_out, all_rows])
    })?;
    Ok((paths.remove(0), reads))
}

/// The path of each fold and, last, of all rows. Also the reads that they took.
fn follow_paths(
    task: Task,
    setup: &mut Setup,
    (engine, space): (&dyn Engine, Option<&RowSpace>),
    lambdas: &[f64],
) -> Result<(Vec<FoldPath>, f64)> {
    let (folds, candidates) = task.options.penalty.choice().expect("a choice");
    let are_values_of_c = !candidates.is_empty() && matches!(task.options.penalty, Penalty::CrossValidated { .. });
    let matrix = &task.encoded.matrix;
    let shapes = Vec::from_iter((0..folds as u8).map(|fold| matrix.shape_without(Some(fold))));
    note_classes_never_held_out(task, setup, &shapes);

    let mut own_folds = Vec::new();
    if Fold::differ(task) {
        let narrows = !task.options.keeps_fold_fits
            && space.is_some_and(|space| matrix.has_room_for(folds * space.matrix.bytes()));
        for (number, shape) in shapes.iter().enumerate() {
            let mut fold = Fold::without(task, setup, number as u8, shape);
            if narrows {
                fold.narrow(task, lambdas[lambdas.len() - 1])?;
            }
            own_folds.push(fold);
        }
    }
    let mut shares = Vec::new();
    for (number, shape) in shapes.iter().chain([matrix.shape()]).enumerate() {
        let engine = own_folds.get(number).map_or(engine, |fold| fold.own_engine.as_deref().unwrap_or(task.engine));
        let class_weights = shape.class_weights.clone();
        let shape =
            Shape { class_weights, least_weight: shape.least_weight, offset_sum: shape.offset_sum, ..*engine.shape() };
        shares.push(Share { engine, held_out: (number < folds).then_some(number as u8), shape });
    }

    let total = matrix.shape().weight();
    // Values that the user gave are all scored.
    let work = matrix.shape().rows as f64 * (matrix.shape().parameters() as f64).powi(2);
    let scores_all = !candidates.is_empty() || work <= NEGLIGIBLE_WORK;
    let shared_problem = space.map_or(&setup.problem, |space| &space.problem);
    let is_exact = task.options.keeps_fold_fits && matrix.shape().is_small();
    let tolerance = if is_exact { task.settings.tolerance.powi(2).max(1e-14) } else { FOLD_TOLERANCE };
    let settings = Settings { tolerance, progress: &|_| {}, ..task.newton_settings() };
    let (paths, reads) = fit_together(shares, settings.cancel, |member, number| {
        let fold = own_folds.get(number);
        let problem = fold.map_or(shared_problem, |fold| &fold.problem);
        let refilled = Refilled { engine: member, refills: fold.map_or(&[], |fold| &fold.refills) };
        let engine: &dyn Engine = if refilled.refills.is_empty() { member } else { &refilled };
        let mut path = FoldPath { held_out_weight: total - member.shape().weight(), ..FoldPath::default() };
        let mut of_all_folds = Vec::new();
        // A given C is a strength for each row's loss, so it means a larger λ on fewer rows.
        let growth = if are_values_of_c { total / member.shape().weight() } else { 1.0 };
        let lambdas: Vec<f64> = lambdas.iter().map(|lambda| growth * lambda).collect();
        solve::follow_path(engine, problem, &lambdas, settings, |Waypoint { coefficients, held_out_loss, status }| {
            path.held_out_losses.push(held_out_loss);
            path.statuses.push(status);
            if number == folds {
                path.coefficients.push(narrowed(coefficients));
            } else if task.options.keeps_fold_fits {
                let theta = space
                    .filter(|_| fold.is_none())
                    .map_or_else(|| coefficients.to_vec(), |space| space.expand(coefficients));
                path.fits.extend(as_in_model(task, theta, refilled.refills));
            }
            if scores_all {
                return Ok(ControlFlow::Continue(()));
            }
            of_all_folds.push(member.total(held_out_loss)?);
            Ok(if has_turned(&of_all_folds) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(path)
    })?;
    Ok((paths, reads + own_folds.len() as f64))
}

/// `shapes` are those of the rows that each fold leaves.
fn note_classes_never_held_out(task: Task, setup: &mut Setup, shapes: &[Shape]) {
    let mut names = Vec::new();
    for (class, total) in task.engine.shape().class_weights.iter().enumerate() {
        if shapes.iter().all(|shape| shape.class_weights[class] >= (1.0 - 1e-12) * total) {
            names.push(&task.encoded.classes[class]);
        }
    }
    if !names.is_empty() {
        let names = listed(names);
        setup.notes.push(format!(
            "the held-out loss says nothing of these classes, which have too few rows ever to be held out: {names}"
        ));
    }
}

/// The choice stands only if the folds converged on both sides of it.
fn report_failures(setup: &mut Setup, fold_paths: &[FoldPath], chosen: usize) {
    let mut failures = 0;
    for step in 0..fold_paths[0].statuses.len() {
        let mut statuses = fold_paths.iter().map(|fold| fold.statuses[step]);
        let Some(status) = statuses.find(|&status| status != Status::Converged) else { continue };
        failures += 1;
        if step <= chosen + 1 {
            setup.status_of_folds = status;
        }
    }
    if failures > 0 {
        let values = counted(failures, "value");
        setup.notes.push(format!("at {values} of lambda a fold did not converge, so the held-out loss there is rough"));
    }
}

/// The held-out losses and the choice that follows from them. `total` is the weight of all rows.
fn compare_folds(fold_paths: &[FoldPath], total: f64, lambdas: &[f64]) -> Path {
    let folds = fold_paths.len();
    let fold_paths = Vec::from_iter(fold_paths.iter().filter(|fold| fold.held_out_weight > 1e-12 * total));
    let held_out = fold_paths.iter().map(|fold| fold.held_out_weight).sum::<f64>().max(f64::MIN_POSITIVE);
    let mut fold_log_loss: Vec<Vec<f64>> = Vec::new();
    for fold in &fold_paths {
        fold_log_loss.push(fold.held_out_losses.iter().map(|loss| loss / fold.held_out_weight).collect());
    }
    let mut log_loss = Vec::new();
    let mut standard_errors = Vec::new();
    for step in 0..lambdas.len() {
        let mean = fold_paths.iter().map(|fold| fold.held_out_losses[step]).sum::<f64>() / held_out;
        let mut squares = 0.0;
        for (fold, losses) in fold_paths.iter().zip(&fold_log_loss) {
            squares += fold.held_out_weight * (losses[step] - mean).powi(2);
        }
        log_loss.push(mean);
        standard_errors.push((squares / held_out / (fold_paths.len().max(2) - 1) as f64).sqrt());
    }
    let chosen = (0..lambdas.len()).min_by(|&a, &b| log_loss[a].total_cmp(&log_loss[b])).expect("a path");
    let lambdas = lambdas.to_vec();
    Path {
        folds,
        lambdas,
        log_loss,
        fold_log_loss,
        standard_errors,
        chosen,
        non_zero: Vec::new(),
        features: Vec::new(),
        fold_fits: Vec::new(),
    }
}

/// The paths of the coefficients that are largest at the chosen λ or, among zeros, at the last.
fn largest_coefficients(task: Task, setup: &Setup, thetas: &[Vec<f32>], chosen: usize) -> Vec<PathFeature> {
    let width = setup.problem.held.len();
    let scales = linalg::tabulate(width - 1, |column| penalty_scale(task.encoded, setup.summary.as_ref(), column));
    let last = &thetas[thetas.len() - 1];
    let mut sizes = Vec::new();
    for start in (0..last.len()).step_by(width) {
        for (index, scale) in (start + 1..).zip(&scales) {
            let size = f64::from(thetas[chosen][index].abs() + 1e-6 * last[index].abs()) * scale;
            sizes.push((Reverse(size.abs().to_bits()), index));
        }
    }
    if sizes.len() > KEPT_COEFFICIENTS {
        sizes.select_nth_unstable(KEPT_COEFFICIENTS);
        sizes.truncate(KEPT_COEFFICIENTS);
    }
    sizes.sort_unstable();
    let mut features = Vec::new();
    for (_, index) in sizes {
        let column = index % width - 1;
        features.push(PathFeature {
            feature: task.encoded.feature_of_column[column] as usize,
            output: index / width,
            standardized: thetas.iter().map(|theta| f64::from(theta[index]) * scales[column]).collect(),
        });
    }
    features
}

/// From the λ at which the model is (nearly) empty down to one at which it is (nearly) unpenalised, evenly in ln λ.
fn grid(Task { encoded, engine, options, settings, .. }: Task, setup: &Setup) -> Result<Vec<f64>> {
    let (shape, gradient) = (engine.shape(), solve::first_gradient(engine, &setup.problem, settings)?);
    let summary = if options.standardizes() { setup.summary.as_ref() } else { None };
    let pull = |(column, gradient): (usize, &f64)| gradient.abs() / penalty_scale(encoded, summary, column);
    let pulls = gradient.chunks(1 + shape.columns).flat_map(|output| output[1..].iter().enumerate().map(pull));
    let first = pulls.filter(|pull| pull.is_finite()).fold(1e-12, f64::max) / options.l1_ratio.max(0.01);
    let last = match shape.rows > shape.columns {
        _ if options.l1_ratio < 0.01 => (1e-4 * first).min(0.01 / shape.weight()),
        true => 1e-4 * first,
        false => 1e-2 * first,
    };
    Ok((0..PATH_LENGTH).map(|step| first * (last / first).powf(step as f64 / (PATH_LENGTH - 1) as f64)).collect())
}

#[cfg(test)]
mod tests {
    use super::has_turned;

    #[test]
    fn a_path_has_turned_after_two_rises_that_are_clear_together() {
        assert!(has_turned(&[0.9, 0.5, 0.505, 0.52]));
        assert!(!has_turned(&[0.9, 0.5, 0.7]));
        assert!(!has_turned(&[0.9, 0.5, 0.501, 0.502]));
        assert!(!has_turned(&[0.5, 0.6, 0.7, 0.69]));
        assert!(!has_turned(&[0.5, f64::NAN, f64::NAN]));
    }
}
