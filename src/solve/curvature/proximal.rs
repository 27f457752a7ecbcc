//! The step under an L1 penalty: the minimum of g·s + ½sᵀBs + Σ lassoⱼ|θⱼ + sⱼ|, with exact zeros.
//!
//! Coordinate descent alone creeps where columns nearly repeat. So it runs forward and back, which makes it symmetric,
//! and Nesterov's momentum carries it along such valleys. The momentum is dropped whenever the model rises.

/// A parameter at zero joins the working set once its gradient is this share of its L1 strength.
pub const NEAR_LEAVING: f64 = 0.8;
const MOST_ROUNDS: usize = 2_000;

/// The matrix B, which keeps track of B·s as s changes.
pub trait Quadratic {
    /// (B·s)ᵢ
    fn product_at(&self, i: usize) -> f64;
    /// sᵢ ← sᵢ + change
    fn shift(&mut self, i: usize, change: f64);
    /// sᵀBs
    fn square(&self, step: &[f64]) -> f64;
}

#[derive(Clone, Copy)]
pub struct Coordinate {
    pub theta: f64,
    pub gradient: f64,
    pub lasso: f64,
    /// Bᵢᵢ, or zero if it must not move.
    pub curvature: f64,
}

pub struct Solved {
    pub step: Vec<f64>,
    /// How far the model fell.
    pub gain: f64,
    pub products: usize,
    pub is_truncated: bool,
}

/// The search ends once the last third of its rounds has gained under some share of what all have.
#[derive(Clone, Copy)]
pub struct Stop {
    pub share: f64,
    /// While the gain is below this, the fit would end on it, and the share is `careful_share`.
    pub small_gain: f64,
    pub careful_share: f64,
}

pub fn minimise(matrix: &mut impl Quadratic, coordinates: &[Coordinate], stop: Stop) -> Solved {
let _lap = crate::solve::lap("prox");
    let mut search = Search { matrix, coordinates, step: vec![0.0; coordinates.len()], moving: Vec::new() };
    let mut earlier = search.step.clone();
    let mut gains = vec![0.0];
    let mut run = 0.0;
    for round in 1..=MOST_ROUNDS {
        search.sweep_forward_and_back();
        let gain = search.gain();
        // Without momentum a sweep can only gain, so a loss is rounding.
        let is_plain = run <= 1.0;
        run = if gain < gains[round - 1] { 0.0 } else { run + 1.0 };
        gains.push(gain);
        let share = if gain <= stop.small_gain { stop.careful_share } else { stop.share };
        if gain - gains[2 * round / 3] <= share * gain.max(0.0) && (run > 0.0 || is_plain) {
            return Solved { step: search.step, gain: gain.max(0.0), products: round, is_truncated: false };
        }
        let latest = search.step.clone();
        if run > 1.0 && round < MOST_ROUNDS {
            search.extrapolate(&earlier, (run - 1.0) / (run + crate::solve::knob("MO", 2.0)));
        }
        earlier = latest;
    }
    Solved { step: search.step, gain: gains[MOST_ROUNDS], products: MOST_ROUNDS, is_truncated: true }
}

/// How much |value| grows with `change`, written so that a small change keeps its digits.
pub fn growth(value: f64, change: f64) -> f64 {
    if value * (value + change) > 0.0 { change * value.signum() } else { (value + change).abs() - value.abs() }
}

struct Search<'a, Q> {
    matrix: &'a mut Q,
    coordinates: &'a [Coordinate],
    step: Vec<f64>,
    /// The coordinates that the last forward sweep left away from zero.
    moving: Vec<usize>,
}

impl<Q: Quadratic> Search<'_, Q> {
    fn value(&self, i: usize) -> f64 {
        self.coordinates[i].theta + self.step[i]
    }

    fn gain(&self) -> f64 {
        let mut model = 0.5 * self.matrix.square(&self.step);
        for (coordinate, &change) in self.coordinates.iter().zip(&self.step) {
            model += coordinate.gradient * change + coordinate.lasso * growth(coordinate.theta, change);
        }
        -model
    }

    fn shift(&mut self, i: usize, change: f64) {
        if change == 0.0 {
            return;
        }
        let reaches_zero = change == -self.value(i);
        self.matrix.shift(i, change);
        self.step[i] = if reaches_zero { -self.coordinates[i].theta } else { self.step[i] + change };
    }

    fn sweep_forward_and_back(&mut self) {
        self.moving.clear();
        for i in 0..self.coordinates.len() {
            if self.coordinates[i].curvature > 0.0 {
                self.minimise_along(i);
                if self.value(i) != 0.0 {
                    self.moving.push(i);
                }
            }
        }
        for position in (0..self.moving.len()).rev() {
            self.minimise_along(self.moving[position]);
        }
    }

    fn minimise_along(&mut self, i: usize) {
        let Coordinate { gradient, lasso, curvature, .. } = self.coordinates[i];
        let slope = gradient + self.matrix.product_at(i);
        let unpenalised = curvature * self.value(i) - slope;
        if unpenalised.abs() <= lasso {
            self.shift(i, -self.value(i));
        } else {
            self.shift(i, -(slope + lasso * unpenalised.signum()) / curvature);
        }
    }

    /// Goes on by a share of the move since an earlier step. A penalised coordinate stops at zero.
    fn extrapolate(&mut self, earlier: &[f64], share: f64) {
        for position in 0..self.moving.len() {
            let i = self.moving[position];
            let value = self.value(i);
            let change = share * (self.step[i] - earlier[i]);
            let stops = self.coordinates[i].lasso > 0.0 && value * (value + change) <= 0.0;
            self.shift(i, if stops { -value } else { change });
        }
    }
}
