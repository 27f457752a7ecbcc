//! The standard errors of an unpenalised fit.

use super::Task;
use crate::Result;
use crate::engine::sieve::{ClusterRequest, PIECES_OF_CLUSTERS};
use crate::engine::{Gram, Request, Want};
use crate::linalg::{SparseVector, Symmetric, Threads, rewritten};
use crate::model::{Covariance, ErrorKind};
use crate::solve::{Limit, Search, Solution, Status};
use crate::stats::FactoredCovariance;

/// Standard errors are for models of at most this many parameters.
pub const MOST_PARAMETERS: usize = 2_000;

/// The most bytes of clusters' gradients at a time.
const CLUSTER_BYTES: usize = 1 << 29;

pub type Errors = Result<Uncertainty, NoErrors>;

pub struct Uncertainty {
    /// Laid out as θ, in the data's units.
    pub errors: Vec<Option<f64>>,
    pub covariance: Covariance,
    pub kind: ErrorKind,
    pub clusters: Option<usize>,
}

/// Why there are none.
#[derive(Clone, Copy)]
pub enum NoErrors {
    Separated,
    NotConverged,
    Penalised,
    Balanced,
    TooLarge,
    Singular,
    OneCluster,
}

impl NoErrors {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Separated => "the classes are separated, so there is no finite estimate",
            Self::NotConverged => "the fit did not converge",
            Self::Penalised => "a penalty biases the estimates",
            Self::Balanced => "balanced weights are not counts of observations",
            Self::TooLarge => "the model has over 2,000 parameters",
            Self::Singular => "the Hessian is singular",
            Self::OneCluster => "all rows are in one cluster",
        }
    }
}

/// Each parameter in the data's units, as a combination of those that the search has.
pub fn reported_parameters(task: Task, search: Search) -> Vec<SparseVector> {
    let shape = task.engine.shape();
    let frame = task.encoded.matrix.frame();
    let width = 1 + shape.columns;
    let mut intercept = vec![(0, 1.0)];
    intercept.extend((0..shape.dense_columns).map(|j| (1 + j, -frame.shift[j] * frame.scale[j])));
    let mut of_output = vec![intercept];
    of_output.extend((0..shape.columns).map(|j| vec![(1 + j, frame.of(j).1)]));
    for combination in &mut of_output {
        *combination = rewritten(combination, width, |row| search.recombination.apply(row));
    }
    let mut combinations = Vec::new();
    for first in (0..shape.parameters()).step_by(width) {
        for combination in &of_output {
            combinations.push(combination.iter().map(|&(j, factor)| (first + j, factor)).collect());
        }
    }
    combinations
}

/// With a limit, they come from the rows that are not separated, for what those determine.
pub fn standard_errors(task: Task, search: Search, limit: Option<&Limit>, solution: &mut Solution) -> Result<Errors> {
    let engine = limit.map_or(search.engine, |limit| &*limit.rest);
    let shape = engine.shape();
    let width = 1 + shape.columns;
    let size = limit.map_or(shape.parameters() - shape.outputs(), |limit| limit.null_space.independent.len());
    if solution.status == Status::Separated {
        return Ok(Err(NoErrors::Separated));
    } else if solution.status != Status::Converged {
        return Ok(Err(NoErrors::NotConverged));
    } else if task.options.balance_classes {
        return Ok(Err(NoErrors::Balanced));
    } else if size > MOST_PARAMETERS {
        return Ok(Err(NoErrors::TooLarge));
    }
    let information = solution.information.take();
    let mut gram = |want: Want| -> Result<_> {
        solution.passes += 1.0;
        let request = Request::in_f64(&solution.coefficients, want);
        Ok(engine.sum(request, task.settings.cancel)?.gram)
    };
    let information = information.map_or_else(|| gram(Want::Gram(Gram::EXACT)), Ok)?;

    // With many classes the first is the reference.
    let is_reported = |index: usize| !search.problem.held[index % width] && (shape.outputs() == 1 || index >= width);
    let estimated = match limit {
        Some(limit) => limit.null_space.independent.clone(),
        None => (0..shape.parameters()).filter(|&index| is_reported(index)).collect(),
    };
    let Some(mut covariance) = FactoredCovariance::new(&information, &estimated) else {
        return Ok(Err(NoErrors::Singular));
    };
    let kind = kind_of(task);
    let rows = limit.map_or_else(|| task.encoded.matrix.weighted_rows(), |limit| limit.rows) as f64;
    let unit = shape.weight() / rows;
    let correction = |count: f64| (count / (count - 1.0).max(1.0)).sqrt();
    let mut clusters = None;
    match kind {
        ErrorKind::Hessian => {}
        ErrorKind::Sandwich => {
            covariance.sandwich(&gram(Want::Scores { unit, counts_rows: false })?, unit * correction(rows))
        }
        ErrorKind::Robust => {
            let counts_rows = !task.encoded.has_sampling_weights && task.options.columns.trials.is_none();
            covariance.sandwich(&gram(Want::Scores { unit, counts_rows })?, unit);
        }
        ErrorKind::Clustered => {
            let (squares, count) = squares_of_clusters(task, &solution.coefficients, unit)?;
            if count < 2 {
                return Ok(Err(NoErrors::OneCluster));
            }
            solution.passes += 1.0;
            covariance.sandwich(&squares, unit * correction(count as f64));
            clusters = Some(count);
        }
    }

    let combinations = reported_parameters(task, search);
    let is_determined = limit.map_or_else(|| vec![true; combinations.len()], |limit| limit.determines(&combinations));
    let has_error =
        |&index: &usize| is_reported(index) && is_determined[index] && !covariance.is_flat_along(&combinations[index]);
    // The model counts by feature, and θ by column.
    let encoded = task.encoded;
    let position = |index: usize| {
        let feature = (index % width).checked_sub(1).map_or(0, |column| 1 + encoded.feature_of_column[column] as usize);
        index / width * (1 + encoded.features) + feature
    };
    let mut indices = Vec::from_iter((0..combinations.len()).filter(has_error));
    indices.sort_by_key(|&index| position(index));
    let lower = covariance.between(&Vec::from_iter(indices.iter().map(|&index| &combinations[index])));
    if !lower.iter().flatten().all(|entry| entry.is_finite()) {
        return Ok(Err(NoErrors::Singular));
    }
    let mut errors = vec![None; combinations.len()];
    for (row, &index) in indices.iter().enumerate() {
        errors[index] = Some(lower[row][row].abs().sqrt());
    }
    let covariance = Covariance { parameters: indices.into_iter().map(position).collect(), lower };
    Ok(Ok(Uncertainty { errors, covariance, kind, clusters }))
}

fn kind_of(Task { encoded, options, .. }: Task) -> ErrorKind {
    if encoded.has_clusters {
        ErrorKind::Clustered
    } else if options.robust && options.columns.sampling_weights.is_none() {
        ErrorKind::Robust
    } else if encoded.has_sampling_weights {
        ErrorKind::Sandwich
    } else {
        ErrorKind::Hessian
    }
}

/// Σ ggᵀ over the gradients g of the clusters, each divided by `unit`, and the number of those clusters.
/// They are taken a share at a time, if their gradients would not fit in memory together.
fn squares_of_clusters(task: Task, theta: &[f64], unit: f64) -> Result<(Symmetric, usize)> {
    let side = theta.len();
    let room = (task.engine.room().min(CLUSTER_BYTES) / (8 * side)).max(1) as f64;
    let mut squares = Symmetric::zeros(side);
    let mut count = 0;
    // Every row may be a cluster, until a first share shows how many there are.
    let mut held = task.engine.shape().rows as f64;
    let mut next = Some(0u64);
    while let Some(first) = next {
        let last = first.saturating_add((room / held * u64::MAX as f64) as u64);
        let sums = task.sieve.cluster_sums(&ClusterRequest { theta: theta.to_vec(), unit, numbers: first..=last })?;
        if sums.count() > 0 {
            squares.add_gram(&sums.gradients, side, side, &mut Vec::new(), Threads::All);
        }
        count += sums.count();
        held = held.min(((1 + count) * PIECES_OF_CLUSTERS) as f64 * u64::MAX as f64 / last as f64);
        next = last.checked_add(1);
    }
    Ok((squares, count))
}
