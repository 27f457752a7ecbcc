//! The default solver's loop: step, renew the Hessian when it is stale, and stop only at the optimum.

mod renewal;
mod verdict;

use super::hessian::Hessian;
use super::lbfgs::Memory;
use super::line_search::{self, Accepted};
use super::metric::{Metric, OutputMetric};
use super::objective::{Objective, Point};
use super::plan::Plan;
use super::start::{self, Start};
use super::{Problem, Settings, Solution, Status, Waypoint, groups, proximal};
use crate::Result;
use crate::engine::{Groups, Want};
use crate::linalg::dot;
use crate::matrix::SMALL_DATA;
use verdict::Verdict;

/// Steps without progress before the Hessian or the arithmetic is improved.
const PATIENCE: usize = 6;

/// Minimises to the tolerance, and confirms it.
pub fn minimise(objective: Objective, start: Start) -> Result<Solution> {
    let mut solver = Solver::new(objective, start)?;
    let Objective { settings, .. } = solver.objective;
    let mut status = solver.run(settings.tolerance, true)?;
    if status == Status::Converged && settings.f64_finish && solver.objective.shape().values() <= SMALL_DATA {
        let is_newton = solver.plan.can_be_exact;
        if solver.objective.use_f64() | (is_newton && solver.plan.draw_more(f64::INFINITY)) {
            solver.renew()?;
        }
        // The tolerance is met already, so only a discovery can change the status.
        let last_digit = if is_newton { 1e-19 } else { 1e-10 };
        if solver.run(settings.tolerance.min(last_digit), true)? == Status::Separated {
            status = Status::Separated;
        }
    }
    let information = solver.is_newton().then(|| std::mem::take(&mut solver.hessian.gram));
    Ok(Solution {
        smallest_pivot: if solver.objective.problem.lasso.is_empty() { solver.metric.smallest_pivot() } else { 1.0 },
        ..solver.objective.conclude(solver.point, status, information)
    })
}

/// Gets near the optimum, without confirming it.
pub fn approach(objective: Objective, start: Start) -> Result<Solution> {
    let mut solver = Solver::new(objective, start)?;
    let status = solver.run(solver.objective.settings.tolerance, false)?;
    Ok(solver.objective.conclude(solver.point, status, None))
}

/// Gets near the optimum of each problem in turn. The point and the Hessian of one serve the next.
pub fn follow_path(
    objective: Objective,
    start: Start,
    problems: impl Iterator<Item = Problem>,
    mut visit: impl FnMut(Waypoint),
) -> Result<()> {
    let mut solver = Solver::new(objective, start)?;
    for problem in problems {
        if problem.ridge.iter().any(|&ridge| ridge > 0.0) {
            solver.memory.clear();
        }
        if problem.lasso.is_empty() {
            solver.metric = Metric::new(&solver.hessian, &problem);
        }
        solver.objective.switch_to(problem, &mut solver.point);
        (solver.age, solver.last) = (0, None);
        solver.run(solver.objective.settings.tolerance, false)?;
        visit(Waypoint { coefficients: &solver.point.theta, held_out_loss: solver.point.held_out_loss });
    }
    Ok(())
}

struct Solver<'a> {
    objective: Objective<'a>,
    plan: Plan,
    point: Point,
    hessian: Hessian,
    metric: Metric,
    memory: Memory,
    /// Steps since the metric was made, and about how far they moved a typical logit.
    age: usize,
    drift: f64,
    /// The gap that it gave at first, and the loss there.
    first_gap: f64,
    first_loss: f64,
    /// Steps with it that had to be shortened, and whether any step ever had.
    cuts: usize,
    overshoots: bool,
    /// The fall of F in each step.
    gains: Vec<f64>,
    /// Σ h, when it was last seen.
    curvature: f64,
    /// Whether every pass looks at the Hessian's diagonal. It is nearly free only for dense columns.
    watches_diagonal: bool,
    last: Option<LastStep>,
}

#[derive(Clone, Copy)]
struct LastStep {
    /// The gap that the decrement gave before the step.
    gap: f64,
    /// Whether the step gained about that much.
    foretold: bool,
    /// Whether every column kept its curvature, if that is known. One that did not is ruled by an outlier, or separates.
    steady: Option<bool>,
}

impl<'a> Solver<'a> {
    fn new(mut objective: Objective<'a>, start: Start) -> Result<Self> {
        let (engine, seed) = (objective.engine, objective.settings.seed);
        let (mut groups, is_working_set) = (None, Plan::wants_working_set(engine.shape(), &objective.problem));
        if is_working_set {
            groups = Some(Groups { of_column: vec![Groups::NONE; engine.shape().columns], dense: 0, count: 0 });
        } else if Plan::needs_groups(engine) {
            let sample = start::sample(&objective).filter(|_| engine.shape().values() > SMALL_DATA);
            let mut rough = Objective::new(sample.as_deref().unwrap_or(engine), &objective.problem, objective.settings);
            let hxx = rough.finite_at(&start.theta, Want::Curvature)?.hxx;
            objective.count_passes(rough.shape(), rough.passes);
            groups = Some(groups::coarse(&hxx, &objective.problem, engine.shape()));
        }
        let mut plan = Plan::new(engine, groups, &objective.problem, seed);
        plan.is_working_set = is_working_set;
        let mut point = objective.finite_at(&start.theta, Want::Gram(plan.gram(start.curvature)))?;
        if start.to_beat.is_some_and(|value| point.value > value) {
            let plain = start::intercept_only(&objective);
            let other = objective.finite_at(&plain.theta, Want::Gram(plan.gram(plain.curvature)))?;
            point = if other.value < point.value { other } else { point };
        }
        objective.record(&point);
        // No single row can rule a column whose penalty has as much curvature as a row can have.
        let (shape, problem) = (objective.shape(), &objective.problem);
        let one_row = 0.25 * shape.largest_sparse_value.powi(2) / shape.rows as f64;
        let watches_diagonal = shape.dense_columns > 0
            || (1..=shape.columns).any(|j| !problem.held[j] && 100.0 * problem.ridge[j] < one_row);
        let curvature = point.hx[0];
        let metric = Metric::Output(OutputMetric::diagonal(0.0, Vec::new(), Vec::new()));
        let mut solver = Self {
            objective,
            plan,
            point,
            hessian: Hessian::default(),
            metric,
            memory: Memory::default(),
            age: 0,
            drift: 0.0,
            first_gap: 0.0,
            first_loss: 0.0,
            cuts: 0,
            overshoots: false,
            gains: Vec::new(),
            curvature,
            watches_diagonal,
            last: None,
        };
        solver.adopt_gram()?;
        Ok(solver)
    }

    /// Whether the metric is the exact Hessian at this very point.
    fn is_newton(&self) -> bool {
        self.age == 0 && self.plan.is_exact()
    }

    fn propose(&self) -> Proposal {
        let (problem, point) = (&self.objective.problem, &self.point);
        if problem.lasso.is_empty() {
            let solve = |v: &mut [f64]| self.metric.solve(v);
            let scale = if self.overshoots && !self.plan.is_exact() { self.memory.scale(solve) } else { 1.0 };
            let step = self.memory.step(&point.gradient, solve, scale);
            let slope = dot(&point.gradient, &step);
            return Proposal { step, slope, gap: -0.5 * slope, scale };
        }
        let may_move = |j: usize| !self.plan.is_working_set || self.hessian.group_of[j - 1] != Groups::NONE;
        let (step, gap) = proximal::step(&self.hessian, problem, point, &self.memory, self.objective.noise(), may_move);
        let slope = dot(&point.gradient, &step) + problem.lasso_change(&point.theta, &step);
        Proposal { step, slope, gap, scale: 1.0 }
    }

    fn run(&mut self, tolerance: f64, confirm: bool) -> Result<Status> {
        let (mut best_gap, mut idle, mut rescues) = (f64::INFINITY, 0, 0);
        loop {
            self.widen()?;
            let Proposal { step, slope, gap, scale } = self.propose();
            // The gap is an estimate and no bound, so ask for a tenth.
            let allowed = 0.1 * scale * self.objective.allowed_gap(self.point.value, tolerance);
            if self.classifies_every_row() {
                return Ok(Status::Separated);
            }
            if gap <= allowed && gap >= 0.0 && !confirm {
                return Ok(Status::Converged);
            }
            if gap <= allowed && gap >= 0.0 {
                match self.judge(&step, gap, allowed)? {
                    Verdict::Stop(status) => return Ok(status),
                    Verdict::LookAgain => continue,
                    Verdict::GoOn => {}
                }
            }
            let Settings { max_iterations, gives_up_early, .. } = self.objective.settings;
            if self.objective.iterations() >= max_iterations || (gives_up_early && self.will_outlast(max_iterations)) {
                return Ok(Status::MaxIter);
            }

            let before = self.point.value;
            let stepped = slope < 0.0 && self.advance(&step, slope, gap)?;
            let fell = before - self.point.value > self.objective.noise() * before;
            (best_gap, idle) = if fell || gap < 0.7 * best_gap { (gap, 0) } else { (best_gap, idle + 1) };
            if !stepped || idle >= PATIENCE + self.age / 2 {
                rescues += 1;
                if rescues > 12 || !self.improve()? {
                    return Ok(Status::Stalled);
                }
                (best_gap, idle) = (f64::INFINITY, 0);
            }
        }
    }

    /// Takes one step. Returns false if none helped.
    fn advance(&mut self, step: &[f64], slope: f64, gap: f64) -> Result<bool> {
        let (problem, weight) = (self.objective.problem.clone(), self.objective.shape().weight());
        // stepᵀ·H·step is the h-weighted mean square of the logits' moves, times the mean of h.
        let moves = (-slope * weight / self.curvature).sqrt();
        self.first_gap = if self.age == 0 { gap } else { self.first_gap };
        let refresh = self.is_due_for_refresh(gap, moves);
        let is_near = -slope
            < 1e4 * self.objective.settings.tolerance * self.point.value / (1.0 + self.plan.refresh_cost()).powi(2);
        let want = if refresh {
            Want::Gram(self.plan.gram(self.curvature))
        } else if self.watches_diagonal && (self.plan.refresh_cost() <= 1.0 || is_near) {
            Want::Curvature
        } else {
            Want::Gradient
        };
        let Some(Accepted { point, length, gain }) =
            line_search::search(&mut self.objective, &self.point, step, slope, want)?
        else {
            return Ok(false);
        };

        let kept = |j: usize| {
            let [before, after] = [&self.point, &point].map(|point| point.hxx[j] + weight * problem.ridge[j]);
            problem.held[j] || (after - before).abs() <= 0.2 * before
        };
        let compared = !self.point.hxx.is_empty() && !point.hxx.is_empty();
        let steady = if self.watches_diagonal { compared.then(|| (0..point.hxx.len()).all(kept)) } else { Some(true) };
        let foretold = length == 1.0 && (gain / gap - 1.0).abs() < 0.5;
        self.last = Some(LastStep { gap, foretold, steady });
        self.gains.push(gain);
        (self.cuts, self.overshoots) = (self.cuts + usize::from(length < 1.0), self.overshoots || length < 1.0);
        self.curvature = point.hx.first().copied().unwrap_or(self.curvature);
        self.memory.remember(&self.point, &point);
        self.objective.record(&point);
        (self.point, self.age, self.drift) = (point, self.age + 1, self.drift + length * moves);
        if refresh {
            self.adopt_gram()?;
        }
        Ok(true)
    }
}

struct Proposal {
    step: Vec<f64>,
    /// Of F along the step.
    slope: f64,
    /// Half the Newton decrement, which estimates F − min F.
    gap: f64,
    /// What the inverse Hessian was shrunk by. The gap may be too small by as much.
    scale: f64,
}
