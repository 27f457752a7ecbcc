//! When the Hessian is made again, and from what.

use super::{PATIENCE, Solver};
use crate::Result;
use crate::engine::{Groups, Want};
use crate::linalg::tabulate;
use crate::solve::groups;
use crate::solve::hessian::Hessian;
use crate::solve::metric::{LEAST_F32_PIVOT, Metric};

impl Solver<'_> {
    /// Evaluates the point again, with a new Gram matrix.
    pub(super) fn renew(&mut self) -> Result<()> {
        let want = Want::Gram(self.plan.gram(self.curvature));
        self.point = self.objective.finite_at(&self.point.theta, want)?;
        self.adopt_gram()
    }

    pub(super) fn adopt_gram(&mut self) -> Result<()> {
        let (shape, problem) = (self.objective.shape(), &self.objective.problem);
        self.hessian = Hessian::new(&mut self.point, self.plan.groups.as_ref(), problem, shape.weight());
        // Under L1 the metric only shows the pivots, and they mean nothing where columns are expected to repeat.
        let needs_metric = problem.lasso.is_empty()
            || (shape.columns == shape.dense_columns && shape.rows > 2 * self.hessian.groups.len());
        if needs_metric {
            self.metric = Metric::new(&self.hessian, problem);
        }
        (self.age, self.cuts, self.drift, self.first_loss) = (0, 0, 0.0, self.point.loss);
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

    /// Whether the fit will take over this many steps, at the pace at which its gains have lately shrunk.
    /// The first steps are erratic, so it is always given a quarter of them.
    pub(super) fn will_outlast(&self, steps: usize) -> bool {
        const STRETCH: usize = 10;
        let taken = self.objective.iterations();
        let Some(latest) = self.gains.last_chunk::<{ 2 * STRETCH }>().filter(|_| taken >= (2 * STRETCH).max(steps / 4))
        else {
            return false;
        };
        let [earlier, later] = [&latest[..STRETCH], &latest[STRETCH..]].map(|gains| gains.iter().sum::<f64>());
        let left = STRETCH as f64 * (later / (1e-7 * self.point.value)).ln().max(0.0) / (earlier / later).ln();
        !(0.0..steps as f64 - taken as f64).contains(&left)
    }

    /// Gives up a coarse Hessian that is too slow, or a working set outside which a column would leave zero.
    pub(super) fn widen(&mut self) -> Result<()> {
        if self.plan.cost_of_whole(self.objective.shape()).is_some_and(|steps| self.will_outlast(steps)) {
            self.plan = self.plan.regrouped(self.objective.engine, None, false, &self.objective.problem);
            // What the coarse steps showed says nothing about the next ones.
            (self.gains, self.last, self.overshoots) = (Vec::new(), None, false);
            return self.renew();
        }
        let Some(current) = self.plan.groups.as_ref().filter(|_| self.plan.is_working_set) else { return Ok(()) };
        let (problem, shape) = (&self.objective.problem, self.objective.shape());
        let pulls = tabulate(shape.columns, |j| groups::pull(&self.point, problem, self.hessian.mean[j], 1 + j));
        if pulls.iter().zip(&current.of_column).all(|(&pull, &group)| pull <= 1.0 || group != Groups::NONE) {
            return Ok(());
        }
        let chosen = groups::working_set(&pulls, shape.dense_columns);
        let (is_working_set, coarse) = (chosen.is_some(), || groups::coarse(&self.masses(), problem, shape));
        self.plan =
            self.plan.regrouped(self.objective.engine, Some(chosen.unwrap_or_else(coarse)), is_working_set, problem);
        self.renew()
    }

    /// Σ h·x², from the last Hessian.
    fn masses(&self) -> Vec<f64> {
        let Hessian { total, mean, centred, weight, .. } = &self.hessian;
        let columns = centred.iter().zip(mean).map(|(centred, mean)| centred + mean * mean * total);
        [*total].into_iter().chain(columns).map(|mass| mass * weight).collect()
    }

    /// Tries a fresh Hessian, then a better one, then better arithmetic. Returns false if none is left.
    pub(super) fn improve(&mut self) -> Result<bool> {
        let (precision, remembers) = (self.objective.precision, self.memory.pairs().next().is_some());
        let improved = (self.plan.draw_more(4.0) | (self.age >= PATIENCE && self.objective.use_f64()))
            || self.objective.use_f64()
            || self.age > 0
            || remembers;
        // The last steps may hold nothing but rounding.
        if self.objective.precision != precision || self.age == 0 {
            self.memory.clear();
        }
        if improved {
            self.renew()?;
        }
        Ok(improved)
    }

    /// Whether the next pass should bring a new Hessian, given the gap and the typical move of a logit in this step.
    pub(super) fn is_due_for_refresh(&mut self, gap: f64, moves: f64) -> bool {
        let (cost, age) = (self.plan.refresh_cost(), self.age as f64);
        if (self.plan.is_exact() && cost <= 1.0) || self.plan.stops_pooling(self.objective.iterations()) {
            return true;
        } else if self.cuts >= 2 && !self.plan.draws_all_rows() && !self.plan.is_coarse() {
            // A sample misses rare directions, and steps along those are too long.
            self.plan.draw_more(4.0);
            return true;
        } else if self.cuts >= 2 && self.plan.is_exact() {
            return true;
        } else if age > 12.0 + 4.0 * cost {
            self.plan.draw_more(4.0);
            return true;
        }
        let is_stale =
            self.drift + moves > 0.05 + 0.25 * cost || self.last.is_some_and(|last| last.steady == Some(false));
        // Near separation the curvature falls with the loss, and an old Hessian makes the pace below look better than it is.
        let share = if self.plan.is_exact() { 0.5 } else { 0.25 };
        let has_flattened = self.point.loss < share * self.first_loss && age >= cost.min(4.0);
        if !self.plan.is_coarse()
            && (has_flattened || (is_stale && self.plan.is_exact() && age >= cost.clamp(4.0, 12.0)))
        {
            return true;
        }
        // At the pace since the last one, would the steps that are left cost much more than a new one?
        let pace = (self.first_gap / gap).ln() / age;
        let steps_left = (gap / (1e-7 * self.point.value)).ln() / pace;
        // A coarse Hessian takes a dozen steps however fresh it is.
        let cost = cost + if self.plan.is_coarse() { 4.0 } else { 0.0 };
        is_stale && (cost <= 1.0 || (age >= 1.0 && (pace <= 0.0 || steps_left > 3.0 * cost)))
    }
}
