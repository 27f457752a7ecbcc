//! The default solver's loop: step, renew the Hessian when it is stale, and stop only at the optimum.

use super::hessian::Hessian;
use super::lbfgs::Memory;
use super::line_search::{self, Accepted};
use super::metric::{Metric, OutputMetric};
use super::objective::{Objective, Point};
use super::plan::Plan;
use super::start::{self, Start};
use super::{Problem, Solution, Status, Waypoint, groups, proximal};
use crate::Result;
use crate::engine::{Groups, Precision, Want};
use crate::linalg::{dot, tabulate};
use crate::matrix::SMALL_DATA;

/// f32 sums no longer resolve a pivot below this.
pub const LEAST_F32_PIVOT: f64 = 2e-5;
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
            let hxx = evaluate_finite(&mut rough, &start.theta, Want::Curvature)?.hxx;
            objective.count_passes(rough.shape(), rough.passes);
            groups = Some(groups::coarse(&hxx, &objective.problem, engine.shape()));
        }
        let mut plan = Plan::new(engine, groups, &objective.problem, seed);
        plan.is_working_set = is_working_set;
        let mut point = evaluate_finite(&mut objective, &start.theta, Want::Gram(plan.gram(start.curvature)))?;
        if start.to_beat.is_some_and(|value| point.value > value) {
            let plain = start::intercept_only(&objective);
            let other = evaluate_finite(&mut objective, &plain.theta, Want::Gram(plan.gram(plain.curvature)))?;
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

    /// Evaluates the point again, with a new Gram matrix.
    fn renew(&mut self) -> Result<()> {
        let want = Want::Gram(self.plan.gram(self.curvature));
        self.point = evaluate_finite(&mut self.objective, &self.point.theta, want)?;
        self.adopt_gram()
    }

    fn adopt_gram(&mut self) -> Result<()> {
        let (shape, problem) = (self.objective.shape(), &self.objective.problem);
        self.hessian = Hessian::new(&mut self.point, self.plan.groups.as_ref(), problem, shape.weight());
        // Under L1 the metric only shows the pivots, and they mean nothing where columns are expected to repeat.
        let needs_metric = problem.lasso.is_empty()
            || (shape.columns == shape.dense_columns && shape.rows > 2 * self.hessian.groups.len());
        if needs_metric {
            self.metric = Metric::new(&self.hessian, problem);
        }
        (self.age, self.drift, self.first_loss) = (0, 0.0, self.point.loss);
        // A coarse Hessian, or one that pools the classes, leaves much for the last steps to say.
        if !self.plan.is_coarse() && (shape.outputs() == 1 || self.plan.is_exact()) {
            self.memory.clear();
        }
        let underflowed = || self.point.hxx.iter().zip(&self.point.hx).any(|(&hxx, &hx)| hxx < 1e-30 && hx != 0.0);
        if ((needs_metric && self.metric.smallest_pivot() < LEAST_F32_PIVOT) || underflowed())
            && self.objective.use_f64()
        {
            return self.renew();
        }
        Ok(())
    }

    /// Chooses the working set again, if a column outside it would leave zero.
    fn widen(&mut self) -> Result<()> {
        let Some(current) = self.plan.groups.as_ref().filter(|_| self.plan.is_working_set) else { return Ok(()) };
        let (problem, shape) = (&self.objective.problem, self.objective.shape());
        let pulls = tabulate(shape.columns, |j| groups::pull(&self.point, problem, self.hessian.mean[j], 1 + j));
        if pulls.iter().zip(&current.of_column).all(|(&pull, &group)| pull <= 1.0 || group != Groups::NONE) {
            return Ok(());
        }
        let chosen = groups::working_set(&pulls, shape.dense_columns);
        let (is_working_set, coarse) = (chosen.is_some(), || groups::coarse(&self.masses(), problem, shape));
        self.plan = self.plan.regrouped(self.objective.engine, chosen.unwrap_or_else(coarse), is_working_set, problem);
        self.renew()
    }

    /// Σ h·x², from the last Hessian.
    fn masses(&self) -> Vec<f64> {
        let Hessian { total, mean, centred, weight, .. } = &self.hessian;
        let columns = centred.iter().zip(mean).map(|(centred, mean)| centred + mean * mean * total);
        [*total].into_iter().chain(columns).map(|mass| mass * weight).collect()
    }

    /// Tries a fresh Hessian, then a better one, then better arithmetic. Returns false if none is left.
    fn improve(&mut self) -> Result<bool> {
        let improved = (self.plan.draw_more(4.0) | (self.age >= PATIENCE && self.objective.use_f64()))
            || self.objective.use_f64()
            || self.age > 0;
        if improved {
            self.renew()?;
        }
        Ok(improved)
    }

    /// The next step, the slope of F along it, and half the Newton decrement, which estimates F − min F.
    fn propose(&self) -> (Vec<f64>, f64, f64) {
        let (problem, point) = (&self.objective.problem, &self.point);
        if problem.lasso.is_empty() {
            let step = self.memory.step(&point.gradient, |v| self.metric.solve(v));
            let slope = dot(&point.gradient, &step);
            return (step, slope, -0.5 * slope);
        }
        let may_move = |j: usize| !self.plan.is_working_set || self.hessian.group_of[j - 1] != Groups::NONE;
        let (step, gap) = proximal::step(&self.hessian, problem, point, &self.memory, self.objective.noise(), may_move);
        let slope = dot(&point.gradient, &step) + problem.lasso_change(&point.theta, &step);
        (step, slope, gap)
    }

    fn run(&mut self, tolerance: f64, confirm: bool) -> Result<Status> {
        let (mut best_gap, mut idle, mut rescues) = (f64::INFINITY, 0, 0);
        loop {
            self.widen()?;
            let (step, slope, gap) = self.propose();
            // The gap is an estimate and no bound, so ask for a tenth.
            let allowed = 0.1 * self.objective.allowed_gap(self.point.value, tolerance);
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
            if self.objective.iterations() >= self.objective.settings.max_iterations {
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

    /// A row on the wrong side of the boundary would by itself add more loss than there is.
    fn classifies_every_row(&self) -> bool {
        let shape = self.objective.shape();
        self.point.loss * shape.weight() < 0.5 * shape.least_weight
            && self.objective.problem.free_columns().all(|free| free)
    }

    /// Decides whether a gap that looks small enough is the truth.
    fn judge(&mut self, step: &[f64], gap: f64, allowed: f64) -> Result<Verdict> {
        let may_separate = self.objective.problem.free_columns().any(|free| free);
        let steady = self.last.is_some_and(|last| last.steady == Some(true));
        if !self.is_newton() {
            let contracting = self.last.is_some_and(|last| last.foretold && gap < 0.5 * last.gap);
            // After slow progress the decrement flatters. Then the last fifth of the steps must have gained little.
            let recent = if self.gains.len() < 20 { 0 } else { self.gains.len() / 5 };
            let settled = self.gains.iter().rev().take(recent).sum::<f64>() <= 10.0 * allowed;
            let credible = (contracting && settled) || gap <= 1e-4 * allowed;
            if may_separate && self.plan.can_be_exact {
                self.plan.draw_more(f64::INFINITY);
                self.renew()?;
                return Ok(Verdict::LookAgain);
            } else if !credible {
                return Ok(Verdict::GoOn);
            }
        }
        if steady && !may_separate {
            return Ok(Verdict::Stop(Status::Converged));
        }

        // On separated data the decrement vanishes while each Newton step still moves some logit by about 1.
        let moved = self.objective.largest_move(step)?;
        let is_ruled = self.last.is_some_and(|last| last.steady == Some(false));
        // There it shrinks by about e in each step. Where it falls much faster, the logit that moves is an outlier's.
        let vanished = gap < 1e-16 * self.point.value.max(1.0 / self.objective.shape().weight())
            && self.last.is_none_or(|last| gap == 0.0 || gap > 1e-3 * last.gap);
        Ok(
            if moved < if may_separate { 0.5 } else { 0.1 } && (self.is_newton() || !is_ruled || gap <= 1e-4 * allowed)
            {
                Verdict::Stop(Status::Converged)
            } else if moved >= 0.5 && self.objective.use_f64() {
                self.renew()?;
                Verdict::LookAgain
            } else if moved >= 0.5 && may_separate && (vanished || self.has_lost_rank()) {
                Verdict::Stop(Status::Separated)
            } else {
                Verdict::GoOn
            },
        )
    }

    /// Whether the curvature along some direction is about to drop below what the arithmetic resolves.
    fn has_lost_rank(&self) -> bool {
        let least = if self.objective.precision == Precision::Double { 1e-12 } else { 1e-5 };
        self.metric.smallest_pivot() < least
    }

    /// Whether the next pass should bring a new Hessian, given the gap and the typical move of a logit in this step.
    fn is_due_for_refresh(&mut self, gap: f64, moves: f64) -> bool {
        let (cost, age) = (self.plan.refresh_cost(), self.age as f64);
        if self.plan.is_exact() && cost <= 1.0 {
            return true;
        } else if self.plan.stops_pooling(self.objective.iterations()) {
            return true;
        } else if age > 12.0 + 4.0 * cost {
            self.plan.draw_more(4.0);
            return true;
        }
        let is_stale =
            self.drift + moves > 0.05 + 0.25 * cost || self.last.is_some_and(|last| last.steady == Some(false));
        // Near separation the curvature falls with the loss, and an old Hessian makes the pace below look better than it is.
        let has_flattened = self.point.loss < 0.5 * self.first_loss && age >= cost.min(4.0);
        if !self.plan.is_coarse() && (has_flattened || (is_stale && age >= cost.clamp(4.0, 12.0))) {
            return true;
        }
        // At the pace since the last one, would the steps that are left cost much more than a new one?
        let pace = (self.first_gap / gap).ln() / age;
        let steps_left = (gap / (1e-7 * self.point.value)).ln() / pace;
        // A coarse Hessian takes a dozen steps however fresh it is.
        let cost = cost + if self.plan.is_coarse() { 4.0 } else { 0.0 };
        is_stale && (cost <= 1.0 || (age >= 1.0 && (pace <= 0.0 || steps_left > 3.0 * cost)))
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

enum Verdict {
    Stop(Status),
    /// The point has been evaluated more carefully.
    LookAgain,
    GoOn,
}

/// Evaluates a point that has to be finite, in f64 if f32 overflows.
pub fn evaluate_finite(objective: &mut Objective, theta: &[f64], want: Want) -> Result<Point> {
    loop {
        let point = objective.at(theta.to_vec(), want)?;
        if point.is_finite() {
            return Ok(point);
        } else if !objective.use_f64() {
            return Err(crate::Error::squares_overflow());
        }
    }
}
