//! Runs the solver that the options ask for under a penalty, on the data or in the span of its rows.

use super::row_space::{DEAR_ROWS, RowSpace};
use super::setup::Setup;
use super::{Method, Task, cross_validation, warm_start};
use crate::Result;
use crate::engine::Engine;
use crate::solve::{self, Descent, Problem, Settings, Solution, Status};

pub fn solve(task: Task, setup: &mut Setup) -> Result<Solution> {
    let lambdas = cross_validation::lambdas(task, setup)?;
    let in_row_space = if task.options.method == Method::Auto && RowSpace::suits(&task.encoded.matrix, &setup.problem) {
        solve_wide(task, setup, lambdas.as_deref())?
    } else {
        None
    };
    let mut solution = match in_row_space {
        Some(solution) => solution,
        None => solve_on(task, setup, (task.engine, None), lambdas.as_deref())?,
    };
    if solution.status == Status::Converged {
        solution.status = setup.status_of_folds;
    }
    Ok(solution)
}

/// `None` if the rows are too long for their span to be exact.
fn solve_wide(task: Task, setup: &mut Setup, lambdas: Option<&[f64]>) -> Result<Option<Solution>> {
    let Task { encoded, engine, options, settings, .. } = task;
    if lambdas.is_none() && engine.shape().rows >= DEAR_ROWS {
        // About the steps that the factorisation is worth.
        let max_iterations = settings.max_iterations.min(engine.shape().rows / 10);
        let brief = Settings { max_iterations, ..settings };
        match solve::minimise(engine, &setup.problem, None, brief)? {
            easy if easy.status == Status::Converged => return Ok(Some(easy)),
            attempt => setup.passes += attempt.passes,
        }
    }
    let least = lambdas.map_or(1.0, |lambdas| lambdas[lambdas.len() - 1]);
    let Some(space) = RowSpace::of(&encoded.matrix, &setup.problem, &[], least) else { return Ok(None) };
    let (narrow, before) = (options.engine(&space.matrix, &mut Vec::new())?, setup.passes);
    let found = solve_on(task, setup, (&*narrow, Some(&space)), lambdas)?;
    let share = narrow.shape().values() as f64 / engine.shape().values() as f64;
    setup.passes = before + 1.0 + share * (setup.passes - before);
    Ok(Some(Solution { coefficients: space.expand(&found.coefficients), passes: share * found.passes, ..found }))
}

/// `engine` holds the data or, if there is a `space`, its matrix.
fn solve_on(
    task: Task,
    setup: &mut Setup,
    (engine, space): (&dyn Engine, Option<&RowSpace>),
    lambdas: Option<&[f64]>,
) -> Result<Solution> {
    let guess = lambdas.map(|lambdas| cross_validation::choose(task, setup, (engine, space), lambdas)).transpose()?;
    let guess = guess.or_else(|| if space.is_none() { warm_start::guess(task, &setup.problem.held) } else { None });
    let strength = if lambdas.is_some() { setup.penalty.lambda } else { 1.0 };
    let narrow: Option<Problem> = space.map(|space| space.problem.scaled(strength));
    let problem = narrow.as_ref().unwrap_or(&setup.problem);
    let optimum = solve::minimise(engine, problem, guess, task.newton_settings())?;
    finish(task, engine, problem, optimum)
}

/// Newton's result or, if the options ask for it, that of gradient descent.
pub fn finish(task: Task, engine: &dyn Engine, problem: &Problem, optimum: Solution) -> Result<Solution> {
    let Method::GradientDescent { learning_rate } = task.options.method else { return Ok(optimum) };
    let units = || (0..engine.shape().columns).map(|column| task.encoded.matrix.frame().of(column)).collect();
    let descent =
        learning_rate.map_or(Descent::Automatic, |learning_rate| Descent::Fixed { learning_rate, units: units() });
    solve::descend(engine, problem, &descent, &optimum, task.settings)
}
