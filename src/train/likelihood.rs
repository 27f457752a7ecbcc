//! A fit with no penalty, and what is done where some rows are separated.

use super::errors;
use super::result::Outcome;
use super::setup::{Setup, is_textbook, penalty_scale};
use super::{Method, Penalty, Task, solving, warm_start};
use crate::Result;
use crate::engine::sieve::Part;
use crate::engine::{Engine, Request, Want};
use crate::error::{counted, listed};
use crate::matrix::Recombination;
use crate::model::{AppliedPenalty, ErrorKind};
use crate::solve::{self, Aliases, Finding, Limit, Problem, Search, Solution, Status};

/// The standard deviation of the normal prior on a standardised coefficient that has no estimate.
const PRIOR_DEVIATION: f64 = 2.5;
/// Where a penalty is ruled out, one this vague leaves the separated rows next to no loss.
const VAGUE_DEVIATION: f64 = 1e4;
/// A fill that is further than this from the column's usual values, in working units, is nearly collinear with its mark.
const FAR_FILL: f64 = 100.0;

/// The inner error is the reason why every column has to be penalised.
pub fn maximise(task: Task, setup: &mut Setup) -> Result<Result<Outcome, &'static str>> {
    let ranges = task.sieve.ranges()?;
    let aliases = if is_textbook(task) { Aliases::none() } else { setup.identify(task, &ranges)? };
    let problem = &setup.problem.clone();
    let guess = warm_start::guess(task, &problem.held);
    let mut search = Search {
        guess: guess.as_deref(),
        engine: task.engine,
        sieve: task.sieve,
        recombination: &Recombination::default(),
        problem,
        smallest_pivot: aliases.smallest_pivot,
        settings: task.newton_settings(),
    };
    let recombination = with_usual_fills(task, problem, aliases.recombination);
    let recombined;
    // The copy would not keep to a budget that the data itself exceeds.
    if !recombination.additions.is_empty() && task.options.method == Method::Auto && !task.encoded.matrix.is_paged() {
        task.sieve.recombine(&recombination)?;
        recombined = task.sieve.engine(Part::Rest)?;
        search.guess = None;
        search.engine = &*recombined;
        search.recombination = &recombination;
        search.smallest_pivot = aliases.smallest_recombined_pivot;
    }

    let (mut solution, finding) =
        if task.options.firth { (solve::firth(search)?, Finding::Optimum) } else { search.run(&ranges)? };
    solution.smallest_pivot = solution.smallest_pivot.min(aliases.smallest_pivot);
    let limit = match finding {
        Finding::Complete if may_penalise(task) => Err("the classes are separated"),
        Finding::Unresolved if may_penalise(task) => {
            Err("some rows are separated, and the model is too large or too ill-conditioned to tell which")
        }
        Finding::Complete | Finding::Unresolved => {
            solution = search.pursue(solution)?;
            Ok(None)
        }
        Finding::Partial(_) if task.options.method != Method::Auto && !may_penalise(task) => {
            solution.status = Status::Separated;
            Ok(None)
        }
        Finding::Partial(limit) => Ok(Some(limit)),
        Finding::Optimum => Ok(None),
    };
    match limit {
        Ok(limit) => conclude(task, setup, search, limit.as_deref(), solution).map(Ok),
        Err(reason) => {
            setup.passes += solution.passes;
            Ok(Err(reason))
        }
    }
}

fn may_penalise(task: Task) -> bool {
    task.options.penalty == Penalty::WhereNeeded && !is_textbook(task)
}

/// Adds the changes that move far fills to their columns' usual values.
fn with_usual_fills(task: Task, problem: &Problem, mut recombination: Recombination) -> Recombination {
    for fill in &task.encoded.fills {
        let (shift, scale) = task.encoded.matrix.frame().of(fill.column);
        let value = fill.mean * scale - shift * scale;
        let is_changed = recombination.additions.iter().any(|&(column, _)| column == 1 + fill.column);
        if value.abs() > FAR_FILL && !is_changed && !problem.held[1 + fill.column] && !problem.held[1 + fill.mark] {
            recombination.additions.push((1 + fill.column, vec![(1 + fill.mark, -value)]));
        }
    }
    recombination
}

/// Adds the standard errors, and returns to the original columns.
fn conclude(
    task: Task,
    setup: &mut Setup,
    search: Search,
    limit: Option<&Limit>,
    mut solution: Solution,
) -> Result<Outcome> {
    if limit.is_none() {
        solution = solving::finish(task, search.engine, search.problem, solution)?;
    } else if task.options.method != Method::Auto {
        setup.notes.push("gradient descent has no optimum to reach here, so the default solver made the fit".into());
    }
    let errors = errors::standard_errors(task, search, limit, &mut solution)?;
    if errors.as_ref().is_ok_and(|errors| errors.kind == ErrorKind::Sandwich)
        && task.options.columns.sampling_weights.is_none()
    {
        setup.notes.push("the weights are not whole numbers, so the standard errors are sandwich errors".into());
    }
    // With many trials the log-likelihood is a small difference of large sums, which f32 would lose.
    if task.options.columns.trials.is_some() && !task.options.firth {
        solution.loss = loss_in_f64(task, limit.map_or(search.engine, |limit| &*limit.rest), &mut solution)?;
        solution.objective = solution.loss;
    }
    match limit {
        Some(limit) => complete(task, setup, search, limit, &mut solution)?,
        None => search.recombination.restore(&mut solution.coefficients, search.problem.held.len()),
    }
    Ok(Outcome { solution, errors })
}

/// The summed loss of an engine's rows, over the weight of all.
fn loss_in_f64(task: Task, engine: &dyn Engine, solution: &mut Solution) -> Result<f64> {
    solution.passes += 1.0;
    let request = Request::in_f64(&solution.coefficients, Want::Loss);
    Ok(engine.sum(request, task.settings.cancel)?.loss / task.engine.shape().weight())
}

/// Gives values to the coefficients that have no estimate, and names them.
fn complete(task: Task, setup: &mut Setup, search: Search, limit: &Limit, solution: &mut Solution) -> Result<()> {
    let Task { encoded, engine, .. } = task;
    let shape = engine.shape();
    let width = 1 + shape.columns;
    let is_determined = limit.determines(&errors::reported_parameters(task, search));
    let lacks_estimate = |&column: &usize| is_determined[1 + column..].iter().step_by(width).any(|&known| !known);
    let mut columns = Vec::from_iter((0..shape.columns).filter(lacks_estimate));
    columns.sort_by_key(|&column| encoded.feature_of_column[column]);
    let names = Vec::from_iter(columns.iter().map(|&column| encoded.column_name(column)));

    let may_penalise = may_penalise(task);
    let all_rows = encoded.matrix.weighted_rows();
    // Weights that are not counts have no scale of their own, so the prior is set against a mean weight of 1.
    let observation = if encoded.has_sampling_weights { shape.weight() / all_rows as f64 } else { 1.0 };
    let precision = observation / if may_penalise { PRIOR_DEVIATION } else { VAGUE_DEVIATION }.powi(2);
    let mut precisions = vec![0.0; width];
    for &column in &columns {
        precisions[1 + column] = precision * penalty_scale(encoded, setup.summary.as_ref(), column).powi(2);
    }
    let completed = limit.fit_prior(search, &solution.coefficients, &precisions)?;
    solution.coefficients = completed.coefficients;
    solution.passes += completed.passes;
    solution.loss = loss_in_f64(task, engine, solution)?;

    let rows = all_rows - limit.rows;
    let cause = match (shape.outputs(), rows) {
        (1, _) => format!("{} can be predicted perfectly (separation)", counted(rows, "row")),
        _ => "some classes can be ruled out for some rows (separation)".into(),
    };
    if !may_penalise {
        setup.notes.push(format!("{cause}, so these have no finite estimate: {}", listed(&names)));
        solution.status = Status::Separated;
        return Ok(());
    }
    setup
        .notes
        .push(format!("{cause}, so these have no estimate, and are penalised only to predict: {}", listed(&names)));
    let lambda = precision / shape.weight();
    setup.penalty = AppliedPenalty { lambda, l1_ratio: 0.0, standardize: true, columns: Some(names) };
    if solution.status == Status::Converged {
        solution.status = completed.status;
    }
    Ok(())
}
