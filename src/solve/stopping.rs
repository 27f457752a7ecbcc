//! Whether a point is the optimum, or the data may be separated. The solver gathers the evidence, and this only judges it.

/// The gap is an estimate and no bound, so it must be this share of what the tolerance allows.
pub const SAFETY: f64 = 0.1;
/// A gap this far below the allowed one needs no further evidence.
const FAR_BELOW: f64 = 1e-4;
/// From this many steps on, progress counts as slow.
const MANY_STEPS: usize = 20;
/// On separated data, every Newton step moves some logit by 1 or more however small the gap is. So a step that moves
/// none by as much as this proves that there is an optimum.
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
    /// Whether the caller wants to hear of signs of separation now.
    pub is_watched: bool,
    /// Whether there is known to be an optimum, and the gap is below the rounding of F.
    pub is_at_last_digit: bool,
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Continue,
    Converged,
    /// Converged, though some logit still moves: only rows that are certain to the last digit bear on it.
    Flat,
    /// The gap is small, yet some logit still moves. Either the data is separated, or that logit is an outlier's.
    MaybeSeparated,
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
        return if evidence.is_watched {
            Verdict::MaybeSeparated
        } else if probe.can_use_f64 {
            Verdict::NeedsF64
        } else if evidence.is_at_last_digit {
            Verdict::Flat
        } else {
            Verdict::Continue
        };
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

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    const GOOD_STEP: LastStep = LastStep { gap: 1e-6, as_predicted: true, is_steady: Some(true) };
    const PENALISED: Evidence = Evidence {
        gap: 1e-8,
        allowed_gap: 1e-7,
        is_exact: false,
        can_be_exact: true,
        may_separate: false,
        is_watched: false,
        is_at_last_digit: false,
        gains: &[],
        last_step: Some(GOOD_STEP),
        probe: None,
    };
    const FREE: Evidence = Evidence { may_separate: true, is_watched: true, is_exact: true, ..PENALISED };

    fn moving(largest_move: f64) -> Option<Probe> {
        Some(Probe { largest_move, can_use_f64: false })
    }

    fn after(last_step: LastStep) -> Evidence<'static> {
        Evidence { last_step: Some(last_step), ..PENALISED }
    }

    #[test]
    fn a_small_gap_must_be_credible() {
        let slow = LastStep { gap: 3e-8, ..GOOD_STEP };
        for (number, (evidence, verdict)) in [
            (PENALISED, Converged),
            (Evidence { gap: 2e-7, ..PENALISED }, Continue),
            (Evidence { gap: -1e-9, ..PENALISED }, Continue),
            (Evidence { gap: f64::NAN, ..PENALISED }, Continue),
            (Evidence { last_step: None, ..PENALISED }, Continue),
            (after(LastStep { as_predicted: false, ..GOOD_STEP }), Continue),
            (after(LastStep { gap: 1.5e-8, ..GOOD_STEP }), Continue),
            (after(slow), Converged),
            (Evidence { gains: &[1e-6; 20], ..after(slow) }, Continue),
            (Evidence { gains: &[1e-7; 20], ..after(slow) }, Converged),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(judge(&evidence), verdict, "case {number}");
        }
    }

    #[test]
    fn a_column_that_lost_its_curvature_needs_a_look_at_the_logits() {
        let unsteady = after(LastStep { is_steady: Some(false), ..GOOD_STEP });
        assert_eq!(judge(&unsteady), NeedsProbe);
        assert_eq!(judge(&Evidence { probe: moving(0.01), ..unsteady }), Continue);
        assert_eq!(judge(&Evidence { probe: moving(0.01), is_exact: true, ..unsteady }), Converged);
        assert_eq!(judge(&Evidence { probe: moving(1.0), is_exact: true, ..unsteady }), Continue);
    }

    #[test]
    fn a_small_gap_with_logits_that_still_move_is_no_optimum() {
        let in_f32 = Some(Probe { largest_move: 1.0, can_use_f64: true });
        for (number, (evidence, verdict)) in [
            (Evidence { is_exact: false, ..FREE }, NeedsExactHessian),
            (FREE, NeedsProbe),
            (Evidence { probe: moving(0.3), ..FREE }, Converged),
            (Evidence { probe: moving(1.0), ..FREE }, MaybeSeparated),
            (Evidence { probe: in_f32, ..FREE }, MaybeSeparated),
            (Evidence { probe: moving(1.0), is_watched: false, ..FREE }, Continue),
            (Evidence { probe: moving(1.0), is_watched: false, is_at_last_digit: true, ..FREE }, Flat),
            (Evidence { probe: in_f32, is_watched: false, ..FREE }, NeedsF64),
            (Evidence { probe: moving(1.0), gap: 1e9, ..FREE }, Continue),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(judge(&evidence), verdict, "case {number}");
        }
    }
}
