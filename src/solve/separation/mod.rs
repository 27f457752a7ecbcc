//! Maximises a likelihood that may have no maximum.
//!
//! A pair (a row, and a class other than its label) is separated if some direction gives it a positive margin, and no
//! pair a negative one. Most data has none, and Newton's method proves that as it converges. At a sign of separation, a
//! search sets all separated pairs aside. The rest have an optimum, and their likelihood there is the supremum of the whole.

mod limit;
mod proof;

pub use limit::Limit;

use super::newton::{Solver, Watch};
use super::objective::Objective;
use super::sizes::MOST_PARAMETERS;
use super::{Problem, Progress, Settings, Solution, Status, start};
use crate::Result;
use crate::engine::sieve::{Part, Sieve};
use crate::engine::{Engine, outer};
use crate::matrix::{ClassRanges, Recombination, Shape};
use limit::{relative_to_first_class, without_free_parameters};
use proof::{Proved, Prover};

/// With more rows than parameters, many classes may have this many parameters, if a Hessian is no more work than this.
const MOST_PARAMETERS_OF_CLASSES: usize = 5_000;
const MOST_WORK: f64 = 5e11;
/// Steps after which small data and large are searched without any sign of separation.
const STEPS_BEFORE_A_SEARCH: [usize; 2] = [8, 30];
/// A Hessian with a smaller pivot may have lost a separating direction to rounding, so that its step proves nothing.
const LEAST_CONVINCING_PIVOT: f64 = 1e-10;
/// Where no proof can be afforded, signs of separation are believed once they have lasted this many steps.
const CONVINCING_STEPS: usize = 30;
const STEPS_BETWEEN_SIGNS: usize = 3;

/// An unpenalised problem.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// All rows, with the sieve's columns.
    pub engine: &'a dyn Engine,
    /// The same rows.
    pub sieve: &'a dyn Sieve,
    /// How its columns came from the original ones.
    pub recombination: &'a Recombination,
    /// Its aliased columns are held.
    pub problem: &'a Problem,
    /// Where to start, if anything is known.
    pub guess: Option<&'a [f64]>,
    /// The smallest pivot of the other columns.
    pub smallest_pivot: f64,
    /// They count for all rounds together.
    pub settings: Settings<'a>,
}

/// What the data turned out to be.
pub enum Finding<'a> {
    /// No pair is separated, or none was found before the solver gave up.
    Optimum,
    /// Some are. The solution is that of the others, with its losses divided by the weight of all rows.
    Partial(Box<Limit<'a>>),
    /// All are.
    Complete,
    /// Some are, and the model is too large or too ill-conditioned to tell which.
    Unresolved,
}

/// Whether the whole Hessian can be formed and factorised several times.
fn is_within_reach(shape: &Shape) -> bool {
    let is_affordable = shape.rows as f64 * outer::work_of_row(shape) <= MOST_WORK;
    let has_many_rows = shape.parameters() <= shape.rows.min(MOST_PARAMETERS_OF_CLASSES);
    shape.parameters() <= MOST_PARAMETERS || (shape.columns < MOST_PARAMETERS && has_many_rows && is_affordable)
}

impl<'a> Search<'a> {
    /// `ranges` show the columns that separate by themselves, which often saves the search.
    pub fn run(self, ranges: &ClassRanges) -> Result<(Solution, Finding<'a>)> {
        let shape = self.engine.shape();
        let has_intercept = !self.problem.held[0];
        let mut prover = Prover::new(self);
        let mut so_far = Solution::none();
        if (0..shape.columns).any(|column| !ranges.splits(column, has_intercept).is_empty()) {
            if !is_within_reach(shape) {
                return Ok((so_far, Finding::Unresolved));
            }
            prover.try_single_columns(ranges)?;
        }

        let mut has_searched = false;
        let (rest, status) = loop {
            let rest = match prover.proved {
                Proved::Nothing => None,
                Proved::Some { .. } => Some(self.sieve.engine(Part::Rest)?),
                Proved::All => break (None, Status::Separated),
            };
            let engine = rest.as_deref().unwrap_or(self.engine);
            if let Some(status) = self.round(engine, &mut prover, has_searched, &mut so_far)? {
                break (rest, status);
            }
            has_searched = true;
        };
        so_far.status = status;
        so_far.passes += prover.passes;
        let finding = match (prover.proved, rest) {
            (Proved::All, _) => Finding::Complete,
            _ if status == Status::Separated => Finding::Unresolved,
            (Proved::Some { null_space, rows }, Some(rest)) => {
                Finding::Partial(Box::new(Limit { rest, rows, null_space }))
            }
            _ => Finding::Optimum,
        };
        Ok((so_far, finding))
    }

    /// Runs Newton's method on the pairs that are left, and adds that to the solution so far.
    /// Returns `None` if it was broken off because more pairs were set aside.
    fn round(
        self,
        engine: &dyn Engine,
        prover: &mut Prover,
        has_searched: bool,
        so_far: &mut Solution,
    ) -> Result<Option<Status>> {
        let mut problem = self.problem.clone();
        let mut guess = self.guess.map(<[f64]>::to_vec);
        if let Proved::Some { null_space, .. } = &prover.proved {
            problem = without_free_parameters(self.problem, null_space);
            let known = if has_searched { Some(&so_far.coefficients[..]) } else { self.guess };
            guess = known.map(|theta| relative_to_first_class(theta, problem.held.len()));
            if let Some(theta) = &mut guess {
                null_space.clear_free(theta);
            }
        }
        so_far.history.pop();
        let steps = so_far.history.len();
        let share = engine.shape().weight() / self.engine.shape().weight();
        let progress = |Progress { iteration, objective }| {
            (self.settings.progress)(Progress { iteration: steps + iteration, objective: share * objective })
        };
        let max_iterations = self.settings.max_iterations - steps;
        let settings = Settings { max_iterations, progress: &progress, ..self.settings };
        let mut objective = Objective::new(engine, &problem, settings);
        let start = start::from(&mut objective, guess)?;
        let mut solver = Solver::new(objective, start)?;
        let status = if has_searched {
            Some(solve_after_search(&mut solver, prover)?)
        } else if is_within_reach(engine.shape()) {
            solve_or_prove(&mut solver, prover, engine.shape())?
        } else {
            solve_or_suspect(&mut solver, prover)?
        };
        so_far.extend(solver.conclude(Status::Separated), share);
        Ok(status)
    }

    /// Coefficients for data that is separated throughout or beyond reach: those at the first sign of separation.
    pub fn pursue(self, mut so_far: Solution) -> Result<Solution> {
        let mut objective = Objective::new(self.engine, self.problem, self.settings);
        let guess = (!so_far.coefficients.is_empty()).then(|| so_far.coefficients.clone());
        let start = start::from(&mut objective, guess)?;
        let mut solver = Solver::new(objective, start)?;
        solver.minimise_until(Watch { earliest: 0, ..Watch::NEVER })?;
        so_far.history.pop();
        so_far.extend(solver.conclude(Status::Separated), 1.0);
        Ok(so_far)
    }
}

fn solve_or_prove(solver: &mut Solver, prover: &mut Prover, shape: &Shape) -> Result<Option<Status>> {
    let latest = STEPS_BEFORE_A_SEARCH[usize::from(!shape.is_small())];
    let status = solver.minimise_until(Watch { earliest: 0, latest, ..Watch::NEVER })?;
    let is_proof = status == Some(Status::Converged) && solver.smallest_pivot() >= LEAST_CONVINCING_PIVOT;
    if is_proof || status == Some(Status::MaxIter) {
        return Ok(status);
    }
    let nullity = prover.nullity();
    if !prover.separates_all(&solver.point().theta)? {
        prover.try_barrier()?;
    }
    if prover.nullity() > nullity {
        return Ok(None);
    }
    if status.is_some() { Ok(status) } else { solve_after_search(solver, prover).map(Some) }
}

/// Where rounding cut the search short after it had found some pairs, a rest that does not converge is taken to have more.
fn solve_after_search(solver: &mut Solver, prover: &Prover) -> Result<Status> {
    if prover.rest_has_optimum || prover.nullity() == 0 {
        let watch = Watch { has_optimum: prover.rest_has_optimum, ..Watch::NEVER };
        return Ok(solver.minimise_until(watch)?.expect("it never pauses"));
    }
    Ok(match solver.minimise_until(Watch { latest: solver.iterations() + 2 * CONVINCING_STEPS, ..Watch::NEVER })? {
        None | Some(Status::Stalled) => Status::Separated,
        Some(status) => status,
    })
}

/// Only complete separation can be proved without a Hessian.
fn solve_or_suspect(solver: &mut Solver, prover: &mut Prover) -> Result<Option<Status>> {
    let mut watch = Watch { earliest: 0, ..Watch::NEVER };
    let mut first_sign = None;
    loop {
        match solver.minimise_until(watch)? {
            Some(Status::Stalled) if first_sign.is_some() => return Ok(Some(Status::Separated)),
            Some(status) => return Ok(Some(status)),
            None if prover.separates_all(&solver.point().theta)? => return Ok(None),
            None => {}
        }
        if solver.iterations() >= *first_sign.get_or_insert(solver.iterations()) + CONVINCING_STEPS {
            return Ok(Some(Status::Separated));
        }
        watch.earliest = solver.iterations() + STEPS_BETWEEN_SIGNS;
    }
}

impl Solution {
    /// Before any round.
    fn none() -> Self {
        Self {
            coefficients: Vec::new(),
            status: Status::Separated,
            objective: f64::NAN,
            loss: f64::NAN,
            history: Vec::new(),
            passes: 0.0,
            information: None,
            smallest_pivot: 1.0,
            forms: Vec::new(),
        }
    }

    /// Goes on with a later round, whose rows have this share of the weight.
    fn extend(&mut self, mut next: Self, share: f64) {
        self.history.extend(next.history.iter().map(|value| share * value));
        self.forms.append(&mut next.forms);
        self.forms.dedup();
        *self = Self {
            objective: share * next.objective,
            loss: share * next.loss,
            history: std::mem::take(&mut self.history),
            passes: self.passes + next.passes,
            forms: std::mem::take(&mut self.forms),
            ..next
        };
    }
}
