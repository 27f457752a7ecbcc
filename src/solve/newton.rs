//! The default solver's loop: propose a step, judge the point, search along the step, and keep the curvature fit for use.

use super::curvature::{self, Curvature, Limits, Order, Step};
use super::ladder::Ladder;
use super::ledger::{Ledger, Proposal};
use super::line_search;
use super::objective::{Objective, Point};
use super::policy::{self, Change};
use super::start::{self, Start};
use super::stopping::{self, Evidence, LastStep, Probe, Verdict};
use super::{Form, Problem, Settings, Solution, Status, costs};
use crate::engine::Want;
use crate::{Result, linalg, random};

/// f32 sums no longer resolve a pivot below this.
pub const LEAST_F32_PIVOT: f64 = 2e-5;
/// With a gap below this share of F, the Hessian is the true one.
const LEAST_SOFTENED_GAP: f64 = 1e-4;
/// A gap within this factor of the allowed one may be the last but one.
const LAST_STEPS: f64 = 1e4;
/// Where F no longer shows progress, a gap below this share of the least so far does.
const SHRINKING_GAP: f64 = 0.7;
/// Steps without progress before the curvature or the arithmetic is improved, and how often that is tried.
const PATIENCE: usize = 6;
const MOST_RESCUES: usize = 12;
/// Small data gets this many more steps after it has converged, to reach its last digits.
const POLISHING_STEPS: usize = 12;
/// It gets the exact Hessian for them, if that costs no more than this.
const POLISHING_PRICE: f64 = 10.0 * costs::NEGLIGIBLE;
/// The tolerances of those steps, with the exact Hessian and without.
const LAST_DIGIT: f64 = 1e-19;
const LAST_SAMPLED_DIGIT: f64 = 1e-10;

/// How far [`Solver::run`] goes.
#[derive(Clone, Copy)]
struct Goal<'a> {
    tolerance: f64,
    /// With this, the estimate of the gap is not confirmed. It may accept F and a gap that the tolerance does not.
    is_near: Option<&'a dyn Fn(f64, f64) -> bool>,
    last_iteration: usize,
    watch: Watch,
}

/// When a run is to pause, so that its caller can look for separation.
#[derive(Clone, Copy)]
pub struct Watch {
    /// From this iteration on, it pauses at any sign of separation.
    pub earliest: usize,
    /// At this one it pauses in any case.
    pub latest: usize,
    /// Whether the caller has looked already, and shown that there is an optimum.
    pub has_optimum: bool,
}

impl Watch {
    pub const NEVER: Self = Self { earliest: usize::MAX, latest: usize::MAX, has_optimum: false };
}

pub struct Solver<'a> {
    objective: Objective<'a>,
    ladder: Ladder,
    curvature: Box<dyn Curvature>,
    point: Point,
    /// Σ h, when it was last seen.
    total_curvature: f64,
    /// Whether a single row could rule some column's curvature, so that the diagonal has to be watched.
    watches_diagonal: bool,
    draws: u32,
    ledger: Ledger,
    /// The fall of F in each step.
    gains: Vec<f64>,
    /// The share of softening for the next Hessian, and whether the present one has any.
    softening: f64,
    is_softened: bool,
    last_step: Option<LastStep>,
    /// Whether F can show no further digit.
    is_flat: bool,
    /// The step that was too small to take.
    final_direction: Vec<f64>,
}

impl<'a> Solver<'a> {
    pub fn new(mut objective: Objective<'a>, start: Start) -> Result<Self> {
        let engine = objective.engine;
        let ladder = match &objective.problem.directions {
            Some(directions) => Ladder::exact(engine.shape(), engine.processor(), directions.len()),
            None => Ladder::new(engine.shape(), engine.processor(), engine.room(), !objective.problem.lasso.is_empty()),
        };
        let curvature = curvature::for_rung(&ladder, &mut objective, &start.theta, None)?;
        objective.forms.push(ladder.form());
        let mut solver = Self {
            watches_diagonal: objective.one_row_can_rule_a_column(),
            objective,
            ladder,
            curvature,
            point: Point { theta: start.theta, ..Point::default() },
            total_curvature: start.curvature,
            draws: 0,
            ledger: Ledger::new(),
            gains: Vec::new(),
            softening: if start.to_beat.is_none() { 1.0 } else { 0.0 },
            is_softened: false,
            last_step: None,
            is_flat: false,
            final_direction: Vec::new(),
        };
        solver.rebuild_here()?;
        if start.to_beat.is_some_and(|value| solver.point.value > value) {
            let plain = start::intercept_only(&solver.objective);
            if solver.objective.finite_at(&plain.theta, Want::Gradient)?.value < solver.point.value {
                solver.point.theta = plain.theta;
                solver.total_curvature = plain.curvature;
                solver.rebuild_here()?;
            }
        }
        solver.objective.record(&solver.point);
        Ok(solver)
    }

    pub fn point(&self) -> &Point {
        &self.point
    }

    /// Minimises to the tolerance, and confirms it.
    pub fn minimise(mut self) -> Result<Solution> {
        let status = self.minimise_until(Watch::NEVER)?.expect("it never pauses");
        Ok(self.conclude(status))
    }

    /// The same, or `None` after a pause. It can then be called again.
    pub fn minimise_until(&mut self, watch: Watch) -> Result<Option<Status>> {
        let Settings { tolerance, max_iterations, .. } = self.objective.settings;
        let goal = Goal { tolerance, is_near: None, last_iteration: max_iterations, watch };
        let mut status = self.run(goal)?;
        if status == Status::Converged && self.objective.is_polished() && !self.is_flat {
            // The tolerance is met already, so only a sign of separation can change the status.
            if self.polish(Goal { watch: Watch { latest: usize::MAX, ..watch }, ..goal })? == Status::Separated {
                status = Status::Separated;
            }
        }
        Ok((status != Status::Separated).then_some(status))
    }

    pub fn iterations(&self) -> usize {
        self.objective.iterations()
    }

    pub fn smallest_pivot(&self) -> f64 {
        if self.objective.problem.lasso.is_empty() { self.curvature.smallest_pivot() } else { 1.0 }
    }

    pub fn passes(&self) -> f64 {
        self.objective.passes
    }

    /// Gets near the optimum without confirming it: to the tolerance, or until `is_near(F, gap)`.
    /// Returns an estimate of the optimum that is a step ahead of [`Self::point`].
    pub fn approach(&mut self, is_near: impl Fn(f64, f64) -> bool) -> Result<(Vec<f64>, Status)> {
        let settings = self.objective.settings;
        let status = self.run(Goal {
            watch: Watch::NEVER,
            tolerance: settings.tolerance,
            is_near: Some(&is_near),
            last_iteration: settings.max_iterations,
        })?;
        let mut theta = self.point.theta.clone();
        linalg::add_scaled(1.0, &std::mem::take(&mut self.final_direction), &mut theta);
        Ok((theta, status))
    }

    /// Takes a step to a guess of the optimum, if that lies downhill.
    pub fn move_towards(&mut self, guess: &[f64]) -> Result<()> {
        let Point { theta, gradient, .. } = &self.point;
        let direction = linalg::tabulate(guess.len(), |j| guess[j] - theta[j]);
        let slope = linalg::dot(gradient, &direction) + self.objective.problem.lasso_change(theta, &direction);
        let allowed_gap = self.allowed_gap(self.objective.settings.tolerance);
        if -0.5 * slope > allowed_gap {
            self.advance(&Step { direction, slope, gap: -0.5 * slope, is_truncated: false, work: 0.0 }, allowed_gap)?;
        }
        Ok(())
    }

    fn allowed_gap(&self, tolerance: f64) -> f64 {
        stopping::SAFETY * self.objective.allowed_gap(self.point.value, tolerance)
    }

    /// Goes on with another penalty, from the same point and curvature.
    pub fn change_penalty(&mut self, problem: Problem) {
        self.curvature.change_penalty(&problem);
        self.objective.switch_to(problem, &mut self.point);
        self.last_step = None;
    }

    pub fn conclude(self, status: Status) -> Solution {
        let smallest_pivot = self.smallest_pivot();
        let information = if self.is_exact() { self.curvature.into_information() } else { None };
        Solution { smallest_pivot, information, ..self.objective.conclude(self.point, status) }
    }

    fn polish(&mut self, goal: Goal) -> Result<Status> {
        let mut has_changed = self.objective.use_f64();
        if self.ladder.form() != Form::Exact && self.ladder.exact_price() <= POLISHING_PRICE {
            self.ladder.climb_to_exact();
            self.change_form()?;
            has_changed = true;
        }
        if has_changed {
            self.rebuild_here()?;
        }
        let last_digit = if self.ladder.form() == Form::Exact { LAST_DIGIT } else { LAST_SAMPLED_DIGIT };
        let last_iteration = goal.last_iteration.min(self.objective.iterations() + POLISHING_STEPS);
        self.run(Goal { tolerance: goal.tolerance.min(last_digit), last_iteration, ..goal })
    }

    /// Returns [`Status::Separated`] for a pause.
    fn run(&mut self, goal: Goal) -> Result<Status> {
        let mut least_gap = f64::INFINITY;
        let mut idle_steps = 0;
        let mut rescues = 0;
        loop {
            let iterations = self.iterations();
            let is_perfect = iterations >= goal.watch.earliest && self.objective.classifies_every_row(&self.point);
            if is_perfect || iterations >= goal.watch.latest {
                return Ok(Status::Separated);
            }
            let allowed_gap = self.allowed_gap(goal.tolerance);
            let limits = Limits { allowed_gap, work: self.ladder.prices().climb, noise: self.objective.noise() };
            let Ok(step) = self.curvature.step(&self.point, &self.objective.problem, limits) else {
                // The engine now gives a sketch on the host, or else the same error.
                self.rebuild_here()?;
                continue;
            };
            if self.curvature.smallest_pivot() < LEAST_F32_PIVOT && self.objective.use_f64() {
                self.rebuild_here()?;
                continue;
            }
            self.softening = softening(step.gap, allowed_gap, self.point.value);
            match self.judge(&step, allowed_gap, goal)? {
                Verdict::Converged => {
                    self.final_direction = step.direction;
                    return Ok(Status::Converged);
                }
                Verdict::Flat => {
                    self.is_flat = true;
                    return Ok(Status::Converged);
                }
                Verdict::MaybeSeparated => return Ok(Status::Separated),
                Verdict::NeedsExactHessian => {
                    self.ladder.climb_to_exact();
                    self.change_form()?;
                    self.rebuild_here()?;
                    continue;
                }
                Verdict::NeedsF64 => {
                    self.objective.use_f64();
                    self.rebuild_here()?;
                    continue;
                }
                Verdict::Continue | Verdict::NeedsProbe => {}
            }
            if self.objective.iterations() >= goal.last_iteration {
                return Ok(Status::MaxIter);
            }

            let before = self.point.value;
            let has_stepped = step.slope < 0.0 && self.advance(&step, allowed_gap)?;
            let has_fallen = before - self.point.value > self.objective.noise() * before;
            idle_steps += 1;
            if has_fallen || step.gap < SHRINKING_GAP * least_gap {
                least_gap = step.gap;
                idle_steps = 0;
            }
            if !has_stepped || idle_steps >= PATIENCE + self.ledger.steps_since_build() / 2 {
                rescues += 1;
                if rescues > MOST_RESCUES || !self.rescue()? {
                    return Ok(Status::Stalled);
                }
                least_gap = f64::INFINITY;
                idle_steps = 0;
            }
        }
    }

    /// Whether the curvature is the exact Hessian at this very point.
    fn is_exact(&self) -> bool {
        self.ladder.form() == Form::Exact && self.ledger.steps_since_build() == 0 && !self.is_softened
    }

    fn judge(&mut self, step: &Step, allowed_gap: f64, goal: Goal) -> Result<Verdict> {
        if step.is_truncated {
            return Ok(Verdict::Continue);
        }
        if let Some(is_near) = goal.is_near {
            let is_reached = step.gap >= 0.0 && (step.gap <= allowed_gap || is_near(self.point.value, step.gap));
            return Ok(if is_reached { Verdict::Converged } else { Verdict::Continue });
        }
        let mut evidence = Evidence {
            gap: step.gap,
            allowed_gap,
            is_exact: self.is_exact(),
            can_be_exact: self.ladder.has_exact(),
            may_separate: self.objective.has_free_column,
            is_watched: self.iterations() >= goal.watch.earliest,
            is_at_last_digit: goal.watch.has_optimum && step.gap < f64::EPSILON * self.point.value,
            gains: &self.gains,
            last_step: self.last_step,
            probe: None,
        };
        if stopping::judge(&evidence) == Verdict::NeedsProbe {
            evidence.probe = Some(Probe {
                can_use_f64: self.objective.can_use_f64(),
                largest_move: self.objective.largest_move(&step.direction)?,
            });
        }
        Ok(stopping::judge(&evidence))
    }

    /// Takes one step. Returns false if no length helped.
    fn advance(&mut self, step: &Step, allowed_gap: f64) -> Result<bool> {
        let proposal = self.proposal(step, allowed_gap);
        self.ledger.note_proposal(&proposal);
        let change = policy::decide(self.ledger.account(&proposal), self.ladder.prices());
        self.apply(change)?;
        // The diagonal is only compared between the last two points.
        let is_near_the_end = step.gap < LAST_STEPS * allowed_gap;
        let order = self.order(change != Change::Keep, self.watches_diagonal && is_near_the_end);
        self.curvature.release();
        let want = self.curvature.want(order);
        let Some(accepted) = line_search::search(&mut self.objective, &self.point, &step.direction, step.slope, want)?
        else {
            if change != Change::Keep || proposal.form.is_sketch() {
                self.rebuild_here()?;
            }
            return Ok(false);
        };

        // Under L1 the model's own gain is the gap. Otherwise it is half the slope.
        let gains_about = |predicted: f64| (accepted.gain / predicted - 1.0).abs() < 0.5;
        let mut is_steady = Some(true);
        if self.watches_diagonal {
            is_steady = self.objective.is_steady(&self.point, &accepted.point);
        }
        let as_predicted = accepted.length == 1.0 && (gains_about(-0.5 * step.slope) || gains_about(step.gap));
        self.last_step = Some(LastStep { gap: step.gap, as_predicted, is_steady });
        self.gains.push(accepted.gain);
        self.ledger.note_step(&proposal, accepted.length);
        if self.ladder.form() == proposal.form {
            self.curvature.learn(&self.point, &accepted);
        }
        self.objective.record(&accepted.point);
        self.move_to(accepted.point, order)?;
        Ok(true)
    }

    fn proposal(&self, step: &Step, allowed_gap: f64) -> Proposal {
        let form = self.ladder.form();
        Proposal {
            form,
            value: self.point.value,
            gap: step.gap,
            allowed_gap,
            last_gap: self.last_step.map(|last| last.gap),
            work: if form.is_sketch() { step.work } else { self.ladder.step_work().max(costs::NEGLIGIBLE) },
            rebuild_price: self.ladder.prices().rebuild,
            // stepᵀ·H·step is the h-weighted mean square of the logits' moves, times the mean of h.
            typical_move: (-step.slope * self.objective.shape().weight() / self.total_curvature).sqrt(),
            understatement: self.curvature.understatement(),
            is_truncated: step.is_truncated,
            is_unsteady: self.last_step.is_some_and(|last| last.is_steady == Some(false)),
        }
    }

    fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Keep | Change::Rebuild => {}
            Change::Enlarge => self.ladder.enlarge(),
            Change::Climb => self.ladder.climb(),
        }
        self.change_form()
    }

    /// Makes the curvature that of the ladder's rung, if it is not. It must be built before the next step.
    fn change_form(&mut self) -> Result<()> {
        if self.objective.forms.last() != Some(&self.ladder.form()) {
            self.objective.forms.push(self.ladder.form());
            self.curvature =
                curvature::for_rung(&self.ladder, &mut self.objective, &self.point.theta, Some(&self.point))?;
            self.ledger.note_climb();
        }
        Ok(())
    }

    fn order(&mut self, rebuild: bool, diagonal: bool) -> Order {
        self.draws += 1;
        let seed = random::derive(self.objective.settings.seed, self.draws);
        let can_soften = self.ladder.form().is_sketch() || self.objective.shape().outputs() > 1;
        let softening = if can_soften { self.softening } else { 0.0 };
        Order { rebuild, diagonal, rate: self.ladder.rate(self.total_curvature), seed, softening }
    }

    /// Evaluates the point again, and builds the curvature there.
    fn rebuild_here(&mut self) -> Result<()> {
        let order = self.order(true, true);
        let point = self.objective.finite_at(&self.point.theta, self.curvature.want(order))?;
        self.move_to(point, order)
    }

    fn move_to(&mut self, point: Point, order: Order) -> Result<()> {
        self.point = point;
        self.total_curvature = self.point.hx.first().copied().unwrap_or(self.total_curvature);
        self.curvature.update(&mut self.point, &self.objective.problem, order);
        if !order.rebuild {
            return Ok(());
        }
        self.ledger.note_build();
        self.is_softened = order.softening > 0.0;
        if self.objective.can_use_f64() && self.has_underflowed() {
            self.objective.use_f64();
            return self.rebuild_here();
        }
        Ok(())
    }

    fn has_underflowed(&self) -> bool {
        let Point { hx, hxx, .. } = &self.point;
        linalg::sum_over_runs(hx.len(), |run| run.filter(|&j| hxx[j] < 1e-30 && hx[j] != 0.0).count() as f64) > 0.0
    }

    /// Improves the arithmetic or the curvature after steps have failed. Returns false if nothing is left to try.
    fn rescue(&mut self) -> Result<bool> {
        let is_sketch = self.ladder.form().is_sketch();
        let change = policy::rescue(is_sketch, self.ladder.prices());
        let steps = self.ledger.steps_since_build();
        // A Gram matrix that fails at once is more likely too small a sample than too rough a sum.
        let suspects_rounding = change == Change::Rebuild || steps >= PATIENCE || is_sketch;
        let gains_precision = suspects_rounding && self.objective.can_use_f64();
        if gains_precision {
            self.objective.use_f64();
        }
        let had_memory = self.curvature.forget();
        if change == Change::Rebuild && !gains_precision && steps == 0 && !had_memory {
            return Ok(false);
        }
        self.apply(change)?;
        self.rebuild_here()?;
        Ok(true)
    }
}

/// The share of [`softening`](crate::engine::softening) for the next Hessian.
fn softening(gap: f64, allowed_gap: f64, value: f64) -> f64 {
    if gap > allowed_gap && gap > LEAST_SOFTENED_GAP * value { (gap / value).sqrt().min(1.0) } else { 0.0 }
}
