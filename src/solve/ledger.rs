//! What the steps have cost and shown, from which the [`policy`](super::policy) decides.

use super::Form;
use super::costs::NEGLIGIBLE;
use super::policy::Account;

/// A build is stale once a typical logit has moved this far, plus so much for each step that it costs, up to a limit.
const LEAST_DRIFT: f64 = 0.05;
const DRIFT_PER_STEP: f64 = 0.25;
const MOST_EXTRA_DRIFT: f64 = 1.0;
/// Steps that meet this many times the sample's curvature call for more draws.
const UNDERSTATED: f64 = 1.3;
/// With a gap above this share of F, the cause is more likely that F is not quadratic.
const NEARLY_QUADRATIC: f64 = 0.01;
/// However little its inner iterations take, a step costs this much.
const LEAST_STEP_WORK: f64 = 0.1 * NEGLIGIBLE;

/// A step that is about to be taken.
#[derive(Clone, Copy)]
pub struct Proposal {
    pub form: Form,
    /// F, its estimated distance from the minimum, and the most that may be left of that.
    pub value: f64,
    pub gap: f64,
    pub allowed_gap: f64,
    /// The gap before the last step, if that had the same penalty.
    pub last_gap: Option<f64>,
    /// What a better curvature could save of the step's work, and the price of building the present one anew.
    pub work: f64,
    pub rebuild_price: f64,
    /// About how far it moves a typical logit.
    pub typical_move: f64,
    /// How many times more curvature the last steps met than the estimate has.
    pub understatement: f64,
    /// Whether some column's curvature changed in the last step.
    pub is_unsteady: bool,
    /// Whether its solve was cut off. The fit cannot end on such a step, however small the gap looks.
    pub is_truncated: bool,
}

pub struct Ledger {
    spent_on_rung: f64,
    /// The fall of ln gap in a step, on average over the last few.
    pace: f64,
    was_shortened: bool,
    build: Build,
}

/// What has happened since the curvature was built.
#[derive(Default)]
struct Build {
    spent: f64,
    steps: usize,
    shortened_steps: usize,
    /// About how far a typical logit has moved.
    drift: f64,
}

impl Ledger {
    pub fn new() -> Self {
        Self { spent_on_rung: 0.0, pace: 1.0, was_shortened: false, build: Build::default() }
    }

    pub fn steps_since_build(&self) -> usize {
        self.build.steps
    }

    pub fn note_proposal(&mut self, proposal: &Proposal) {
        if let Some(last_gap) = proposal.last_gap {
            let fall = (last_gap / proposal.gap).ln();
            if fall.is_finite() {
                self.pace = 0.5 * (self.pace + fall);
            }
        }
        self.spent_on_rung += proposal.work.max(LEAST_STEP_WORK);
        self.build.spent += proposal.work;
    }

    /// `length` is the share of the proposal that was taken.
    pub fn note_step(&mut self, proposal: &Proposal, length: f64) {
        self.was_shortened = length < 1.0;
        self.build.steps += 1;
        self.build.shortened_steps += usize::from(self.was_shortened);
        self.build.drift += length * proposal.typical_move;
    }

    pub fn note_build(&mut self) {
        self.build = Build::default();
    }

    pub fn note_climb(&mut self) {
        self.spent_on_rung = 0.0;
    }

    pub fn account(&self, proposal: &Proposal) -> Account {
        let price_in_steps = proposal.rebuild_price / proposal.work;
        // A Hessian that costs no more than a step is always worth its quadratic convergence.
        let is_cheap_newton = proposal.form == Form::Exact && price_in_steps <= 1.0;
        let mut steps_left = (proposal.gap / proposal.allowed_gap).ln().max(1.0) / self.pace.clamp(0.1, 10.0);
        if is_cheap_newton || proposal.is_truncated {
            steps_left = steps_left.max(3.0);
        }
        let allowed_drift = LEAST_DRIFT + (DRIFT_PER_STEP * price_in_steps).min(MOST_EXTRA_DRIFT);
        let has_drifted = self.build.drift + proposal.typical_move > allowed_drift;
        // A sketch is new at every step, and has chosen that step's length itself.
        let overshoots = if proposal.form.is_sketch() { self.was_shortened } else { self.build.shortened_steps >= 2 };
        let is_near = proposal.gap < NEARLY_QUADRATIC * proposal.value;
        Account {
            spent_on_rung: self.spent_on_rung,
            spent_since_build: self.build.spent,
            expected: steps_left * proposal.work,
            // The exact Hessian can only fall short by age.
            is_stale: is_cheap_newton
                || (proposal.form == Form::Exact && overshoots)
                || proposal.is_unsteady
                || has_drifted,
            is_understated: overshoots || (is_near && proposal.understatement > UNDERSTATED),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUIET: Proposal = Proposal {
        form: Form::SampledGram,
        value: 1.0,
        gap: 1e-3,
        allowed_gap: 1e-7,
        last_gap: None,
        work: 1e9,
        rebuild_price: 2e9,
        typical_move: 0.2,
        understatement: 1.0,
        is_unsteady: false,
        is_truncated: false,
    };

    #[test]
    fn a_build_goes_stale_as_the_logits_move() {
        let mut ledger = Ledger::new();
        for is_stale in [false, false, true] {
            ledger.note_proposal(&QUIET);
            assert_eq!(ledger.account(&QUIET).is_stale, is_stale);
            ledger.note_step(&QUIET, 1.0);
        }
        ledger.note_build();
        let account = ledger.account(&QUIET);
        assert_eq!((account.is_stale, account.spent_since_build, account.spent_on_rung), (false, 0.0, 3e9));
    }

    #[test]
    fn slow_progress_raises_the_work_that_is_expected() {
        let expected_after = |contraction: f64| {
            let mut ledger = Ledger::new();
            let proposal = Proposal { last_gap: Some(QUIET.gap / contraction), ..QUIET };
            for _ in 0..40 {
                ledger.note_proposal(&proposal);
            }
            ledger.account(&proposal).expected / QUIET.work
        };
        assert!((expected_after(0.1) - 4.0).abs() < 1e-6);
        assert!((expected_after(0.1f64.sqrt()) - 8.0).abs() < 1e-6);
    }

    #[test]
    fn more_steps_are_expected_after_one_that_was_cut_off() {
        let last = Proposal { gap: 1e-20, ..QUIET };
        let expected = |proposal: Proposal| Ledger::new().account(&proposal).expected / QUIET.work;
        assert_eq!(expected(Proposal { is_truncated: true, ..last }), 3.0);
        assert_eq!(expected(last), 1.0);
    }

    #[test]
    fn one_shortened_step_counts_against_a_sketch_and_two_against_a_gram_matrix() {
        let sketch = Proposal { form: Form::BlockSketch, ..QUIET };
        let mut ledger = Ledger::new();
        ledger.note_step(&QUIET, 0.5);
        assert!(ledger.account(&sketch).is_understated && !ledger.account(&QUIET).is_understated);
        ledger.note_step(&QUIET, 0.5);
        ledger.note_step(&QUIET, 1.0);
        assert!(!ledger.account(&sketch).is_understated && ledger.account(&QUIET).is_understated);
    }
}
