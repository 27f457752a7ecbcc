//! The step under an L1 penalty: the minimum of g·s + ½sᵀBs + Σ lassoⱼ|θⱼ + sⱼ|, with exact zeros.
//!
//! Coordinate descent finds which parameters are zero. Conjugate gradients then settle the others, however correlated.

use crate::linalg::{add_scaled, dot};

/// A parameter at zero joins the working set once its gradient is this share of its L1 strength.
pub const NEAR_LEAVING: f64 = 0.8;
/// The tolerance for a model that is cheap to minimise, or whose gain decides whether the fit ends.
pub const ACCURATE: f64 = 1e-4;
const MOST_ROUNDS: usize = 100;
const MOST_CONJUGATE_STEPS: usize = 100;
/// A move that crosses zeros is halved this often, before it is cut at the first of them.
const PROJECTED_TRIALS: i32 = 4;

/// The matrix B, which keeps track of B·s as s changes.
pub trait Quadratic {
    /// (B·s)ᵢ
    fn product_at(&self, i: usize) -> f64;
    /// sᵢ ← sᵢ + change
    fn shift(&mut self, i: usize, change: f64);
    /// B·v, with zeros for the entries that are not wanted.
    fn times(&self, v: &[f64], is_wanted: impl Fn(usize) -> bool + Sync) -> Vec<f64>;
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

/// Stops once a round gains under `tolerance` times what all rounds have. While that is below `small_gain`, the
/// tolerance is [`ACCURATE`].
pub fn minimise(matrix: &mut impl Quadratic, coordinates: &[Coordinate], tolerance: f64, small_gain: f64) -> Solved {
let _lap = crate::solve::lap("prox");
    let mut search = Search { matrix, coordinates, step: vec![0.0; coordinates.len()], products: 0.into() };
    let mut total = 0.0;
    for _ in 0..MOST_ROUNDS {
        let mut gain = 0.0;
        for _ in 0..crate::solve::knob("SW", 3.0) as usize {
            gain += search.sweep();
        }
        let tolerance = if total + gain <= small_gain { crate::solve::knob("LA", 1e-3) } else { tolerance };
        gain += search.settle(tolerance, total + gain);
        total += gain;
        if gain <= 10.0 * tolerance * total {
            return Solved { step: search.step, gain: total, products: search.products.get(), is_truncated: false };
        }
    }
    Solved { step: search.step, gain: total, products: search.products.get(), is_truncated: true }
}

/// How much |value| grows with `change`, written so that a small change keeps its digits.
pub fn growth(value: f64, change: f64) -> f64 {
    if value * (value + change) > 0.0 { change * value.signum() } else { (value + change).abs() - value.abs() }
}

struct Search<'a, Q> {
    matrix: &'a mut Q,
    coordinates: &'a [Coordinate],
    step: Vec<f64>,
    products: std::cell::Cell<usize>,
}

impl<Q: Quadratic> Search<'_, Q> {
    fn value(&self, i: usize) -> f64 {
        self.coordinates[i].theta + self.step[i]
    }

    /// The derivative of the smooth part.
    fn slope(&self, i: usize) -> f64 {
        self.coordinates[i].gradient + self.matrix.product_at(i)
    }

    fn shift(&mut self, i: usize, change: f64) {
        let reaches_zero = change == -self.value(i);
        self.matrix.shift(i, change);
        self.step[i] = if reaches_zero { -self.coordinates[i].theta } else { self.step[i] + change };
    }

    /// Minimises along each coordinate in turn. Returns the gain.
    fn sweep(&mut self) -> f64 {
        self.products.set(self.products.get() + 1);
        let mut gain = 0.0;
        for (i, &Coordinate { lasso, curvature, .. }) in self.coordinates.iter().enumerate() {
            if curvature <= 0.0 {
                continue;
            }
            let value = self.value(i);
            let slope = self.slope(i);
            let unpenalised = curvature * value - slope;
            let change =
                if unpenalised.abs() <= lasso { -value } else { -(slope + lasso * unpenalised.signum()) / curvature };
            if change != 0.0 {
                gain -= change * (slope + 0.5 * curvature * change) + lasso * growth(value, change);
                self.shift(i, change);
            }
        }
        gain.max(0.0)
    }

    /// Moves the non-zero coordinates together, and stops each that reaches zero there. Returns the gain.
    fn settle(&mut self, tolerance: f64, gained: f64) -> f64 {
        let mut scaling = vec![0.0; self.step.len()];
        let mut descent = vec![0.0; self.step.len()];
        for (i, coordinate) in self.coordinates.iter().enumerate() {
            if coordinate.curvature > 0.0 && (self.value(i) != 0.0 || coordinate.lasso == 0.0) {
                scaling[i] = 1.0 / coordinate.curvature;
                descent[i] = -self.slope(i) - coordinate.lasso * self.value(i).signum();
            }
        }
        let whole = self.conjugate_gradients(&descent, &scaling, tolerance, gained);

        // The share of the move at which each coordinate reaches zero.
        let crossing = |i: usize| {
            let is_on_its_way = self.coordinates[i].lasso > 0.0 && self.value(i) * whole[i] < 0.0;
            if is_on_its_way { -self.value(i) / whole[i] } else { f64::INFINITY }
        };
        let first_crossing = (0..whole.len()).map(crossing).fold(1.0, f64::min);
        let halvings = (0..PROJECTED_TRIALS).map(|trial| 0.5f64.powi(trial));
        let mut best_move = Vec::new();
        let mut best_gain = 0.0;
        for share in halvings.filter(|&share| share > first_crossing).chain([first_crossing]) {
            let projected = |i: usize| if crossing(i) <= share { -self.value(i) } else { share * whole[i] };
            let moved: Vec<f64> = (0..whole.len()).map(projected).collect();
            let gain = dot(&descent, &moved) - 0.5 * dot(&moved, &self.matrix.times(&moved, |i| moved[i] != 0.0));
            if gain > best_gain {
                best_move = moved;
                best_gain = gain;
            } else if best_gain > 0.0 {
                break;
            }
        }
        for (i, &change) in best_move.iter().enumerate() {
            if change != 0.0 {
                self.shift(i, change);
            }
        }
        best_gain
    }

    /// Solves B·move = descent on the coordinates with a scaling. It ends early once many would cross zero.
    fn conjugate_gradients(&self, descent: &[f64], scaling: &[f64], tolerance: f64, gained: f64) -> Vec<f64> {
        let mut residual = descent.to_vec();
        let mut direction = vec![0.0; descent.len()];
        let mut moved = vec![0.0; descent.len()];
        let mut size = f64::INFINITY;
        let mut total = gained;
        let mut steps_past_zero = 0;
        for count in 1..=MOST_CONJUGATE_STEPS {
            self.products.set(self.products.get() + 1);
            let before = size;
            size = residual.iter().zip(scaling).map(|(r, scaling)| r * r * scaling).sum();
            for (i, entry) in direction.iter_mut().enumerate() {
                *entry = residual[i] * scaling[i] + size / before * *entry;
            }
            let product = self.matrix.times(&direction, |i| scaling[i] > 0.0);
            let curvature = dot(&direction, &product);
            if !(size > 0.0 && curvature > 0.0) {
                break;
            }
            add_scaled(size / curvature, &direction, &mut moved);
            add_scaled(-size / curvature, &product, &mut residual);
            let gain = 0.5 * size * size / curvature;
            total += gain;
            let has_crossed = |i: usize| self.coordinates[i].lasso > 0.0 && self.value(i) * (self.value(i) + moved[i]) < 0.0;
            steps_past_zero += usize::from((0..moved.len()).any(has_crossed));
            if count as f64 * gain <= tolerance * total || steps_past_zero >= crate::solve::knob("PZ", 10.0) as usize {
                break;
            }
        }
        moved
    }
}
