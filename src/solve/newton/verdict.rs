//! Whether a point is the optimum, or there is none.

use super::Solver;
use crate::Result;
use crate::engine::Precision;
use crate::solve::Status;

pub(super) enum Verdict {
    Stop(Status),
    /// The point has been evaluated more carefully.
    LookAgain,
    GoOn,
}

impl Solver<'_> {
    /// A row on the wrong side of the boundary would by itself add more loss than there is.
    pub(super) fn classifies_every_row(&self) -> bool {
        let shape = self.objective.shape();
        self.point.loss * shape.weight() < 0.5 * shape.least_weight
            && self.objective.problem.free_columns().all(|free| free)
    }

    /// Decides whether a gap that looks small enough is the truth.
    pub(super) fn judge(&mut self, step: &[f64], gap: f64, allowed: f64) -> Result<Verdict> {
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
}
