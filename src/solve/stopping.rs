//! Whether a point is the optimum, or there is none. The solver gathers the evidence, and this only judges it.

/// The gap is an estimate and no bound, so it must be this share of what the tolerance allows.
pub const SAFETY: f64 = 0.1;
/// A gap this far below the allowed one needs no further evidence.
const FAR_BELOW: f64 = 1e-4;
/// From this many steps on, progress counts as slow.
const MANY_STEPS: usize = 20;
/// On separated data, every Newton step moves some logit by about 1 however small the gap is.
const SEPARATING_MOVE: f64 = 0.5;
/// A logit that moves by less than this keeps its curvature.
const SMALL_MOVE: f64 = 0.1;

/// What is known of a point.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    /// Half the Newton decrement, and the most that may be left of it.
    pub gap: f64,
    pub allowed_gap: f64,
    /// Whether the gap comes from the exact Hessian at this very point, and whether it could.
    pub is_exact: bool,
    pub can_be_exact: bool,
    /// Whether some column has no penalty.
    pub may_separate: bool,
    /// The fall of F in each step so far.
    pub gains: &'a [f64],
    pub last_step: Option<LastStep>,
    /// `None` until a pass has measured it.
    pub probe: Option<Probe>,
}

#[derive(Clone, Copy)]
pub struct LastStep {
    /// The gap before the step.
    pub gap: f64,
    /// Whether the step gained about the predicted decrease.
    pub as_predicted: bool,
    /// Whether every column kept its curvature, if that is known. One that did not is ruled by an outlier, or separates.
    pub is_steady: Option<bool>,
}

/// What the proposed step would do.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The most that it moves any row's logit.
    pub largest_move: f64,
    /// Whether the sums could still be made more precise.
    pub can_use_f64: bool,
    /// Whether the gap, or the curvature along some direction, is below what the arithmetic resolves.
    pub gap_has_vanished: bool,
    pub has_lost_rank: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Continue,
    Converged,
    Separated,
    /// Judge again with this.
    NeedsExactHessian,
    NeedsProbe,
    NeedsF64,
}

pub fn judge(evidence: &Evidence) -> Verdict {
    let &Evidence { gap, allowed_gap, is_exact, may_separate, last_step, .. } = evidence;
    if !(0.0..=allowed_gap).contains(&gap) {
        return Verdict::Continue;
    }
    if !is_exact && may_separate && evidence.can_be_exact {
        return Verdict::NeedsExactHessian;
    }
    let is_far_below = gap <= FAR_BELOW * allowed_gap;
    if !is_exact && !is_far_below && !gap_is_credible(evidence) {
        return Verdict::Continue;
    }
    let is_steady = last_step.and_then(|last| last.is_steady);
    if is_steady == Some(true) && !may_separate {
        return Verdict::Converged;
    }

    let Some(probe) = evidence.probe else { return Verdict::NeedsProbe };
    if probe.largest_move >= SEPARATING_MOVE {
        return judge_separation(evidence, probe);
    }
    let keeps_curvature = may_separate || probe.largest_move < SMALL_MOVE;
    if keeps_curvature && (is_exact || is_far_below || is_steady != Some(false)) {
        Verdict::Converged
    } else {
        Verdict::Continue
    }
}

/// An estimated Hessian is believed once it has predicted a step, and the gap has halved since. It underestimates the
/// gap when convergence is slow, so then the last fifth of the steps must also have gained little.
fn gap_is_credible(evidence: &Evidence) -> bool {
    let is_contracting = evidence.last_step.is_some_and(|last| last.as_predicted && evidence.gap < 0.5 * last.gap);
    let steps = evidence.gains.len();
    let recent = if steps < MANY_STEPS { &[][..] } else { &evidence.gains[steps - steps / 5..] };
    let is_fast = evidence.last_step.is_some_and(|last| evidence.gap < 0.25 * last.gap);
    is_contracting && (is_fast || recent.iter().sum::<f64>() <= evidence.allowed_gap / SAFETY)
}

/// The gap is small, yet some logit still moves. Under separation the gap shrinks by about e in each step.
/// Where it falls much faster, that logit is an outlier's.
fn judge_separation(evidence: &Evidence, probe: Probe) -> Verdict {
    let shrinks_slowly = evidence.last_step.is_none_or(|last| evidence.gap == 0.0 || evidence.gap > 1e-3 * last.gap);
    if probe.can_use_f64 {
        Verdict::NeedsF64
    } else if evidence.may_separate && ((probe.gap_has_vanished && shrinks_slowly) || probe.has_lost_rank) {
        Verdict::Separated
    } else {
        Verdict::Continue
    }
}
