//! The standard errors of an unpenalised fit.

use super::Task;
use crate::Result;
use crate::engine::{Gram, Request, Want};
use crate::linalg::{SparseVector, rewritten};
use crate::solve::{Limit, Search, Solution, Status};
use crate::stats::Covariance;

/// Standard errors are for models of at most this many parameters.
const MOST_PARAMETERS: usize = 2_000;

/// Laid out as θ, in the data's units.
pub type Errors = Result<Vec<Option<f64>>, NoErrors>;

/// Why there are none.
#[derive(Clone, Copy)]
pub enum NoErrors {
    Separated,
    NotConverged,
    Penalised,
    Balanced,
    TooLarge,
    Singular,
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
    let Some(mut covariance) = Covariance::new(&information, &estimated) else { return Ok(Err(NoErrors::Singular)) };
    if task.encoded.has_fractional_weights {
        let rows = limit.map_or_else(|| task.encoded.matrix.weighted_rows(), |limit| limit.rows) as f64;
        let mean_weight = shape.weight() / rows;
        covariance.sandwich(&gram(Want::Scores(mean_weight))?, mean_weight * (rows / (rows - 1.0).max(1.0)).sqrt());
    }

    let combinations = reported_parameters(task, search);
    let is_determined = limit.map_or_else(|| vec![true; combinations.len()], |limit| limit.determines(&combinations));
    let error = |index: usize| {
        if is_reported(index) && is_determined[index] { covariance.deviation(&combinations[index]) } else { None }
    };
    Ok(Ok((0..combinations.len()).map(error).collect()))
}
