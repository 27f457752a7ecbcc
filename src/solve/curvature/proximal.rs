//! The step under an L1 penalty: the minimum of g·s + ½sᵀBs + Σ lassoⱼ|θⱼ + sⱼ|, with exact zeros.
//!
//! Coordinate descent alone creeps where columns nearly repeat. So it runs forward and back, which makes it symmetric,
//! and Nesterov's momentum carries it along such valleys. The momentum is dropped whenever the model rises.

/// A parameter at zero joins the working set once its gradient is this share of its L1 strength.
pub const NEAR_LEAVING: f64 = 0.8;
const MOST_ROUNDS: usize = 1_000;
/// If they have gained under this share of what would end the fit, they were following rounding along a flat direction.
const ROUNDING_SHARE: f64 = 1e-4;
/// After this many rounds, few coordinates still move. Those whose move is over some share of the mean then get
/// rounds of their own, between the whole ones.
const PLAIN_ROUNDS: usize = 6;
const BUSY_SHARE: f64 = 0.3;
const MOST_PARTIAL_ROUNDS: usize = 30;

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
    let all: Vec<usize> = (0..coordinates.len()).filter(|&i| coordinates[i].curvature > 0.0).collect();
    let zeros = vec![0.0; coordinates.len()];
    let mut search = Search { matrix, coordinates, step: zeros.clone(), earlier: zeros, gain: 0.0, run: 0.0 };
    let mut gains = vec![0.0];
    for round in 1..=MOST_ROUNDS {
        // Without momentum a sweep can only gain, so that a loss is rounding.
        let is_plain = search.run <= 1.0;
        let moves = search.round(&all);
        gains.push(search.gain);
        let share = if search.gain <= stop.small_gain { stop.careful_share } else { stop.share };
        let has_settled = search.gain - gains[2 * round / 3] <= share * search.gain.max(0.0);
        if has_settled && (search.run > 0.0 || is_plain) {
            return Solved { step: search.step, gain: search.gain.max(0.0), is_truncated: false };
        }
        if round >= PLAIN_ROUNDS {
            let least = BUSY_SHARE * moves.iter().sum::<f64>() / moves.len() as f64;
            let busy: Vec<usize> = all.iter().zip(&moves).filter(|(_, size)| **size > least).map(|(&i, _)| i).collect();
            for _ in 0..(all.len() / busy.len().max(1)).min(MOST_PARTIAL_ROUNDS) {
                search.round(&busy);
            }
        }
    }
    Solved { step: search.step, gain: search.gain, is_truncated: search.gain > ROUNDING_SHARE * stop.small_gain }
}

/// How much |value| grows with `change`, written so that a small change keeps its digits.
pub fn growth(value: f64, change: f64) -> f64 {
    if value * (value + change) > 0.0 { change * value.signum() } else { (value + change).abs() - value.abs() }
}

struct Search<'a, Q> {
    matrix: &'a mut Q,
    coordinates: &'a [Coordinate],
    step: Vec<f64>,
    /// Each coordinate before its last round.
    earlier: Vec<f64>,
    gain: f64,
    /// The rounds since the model last rose.
    run: f64,
}

impl<Q: Quadratic> Search<'_, Q> {
    fn value(&self, i: usize) -> f64 {
        self.coordinates[i].theta + self.step[i]
    }

    /// Extrapolates these coordinates, and sweeps them. Returns the squared move of each, times its curvature.
    fn round(&mut self, chosen: &[usize]) -> Vec<f64> {
        let momentum = f64::max(self.run - 1.0, 0.0) / (self.run + 2.0);
        for &i in chosen {
            let change = momentum * (self.step[i] - self.earlier[i]);
            self.earlier[i] = self.step[i];
            let value = self.value(i);
            let stops_at_zero = self.coordinates[i].lasso > 0.0 && value * (value + change) <= 0.0;
            self.shift(i, if stops_at_zero { -value } else { change });
        }
        for &i in chosen {
            self.minimise_along(i);
        }
        for &i in chosen.iter().rev() {
            if self.value(i) != 0.0 {
                self.minimise_along(i);
            }
        }

        let mut model = 0.5 * self.matrix.square(&self.step);
        for (coordinate, &change) in self.coordinates.iter().zip(&self.step) {
            model += coordinate.gradient * change + coordinate.lasso * growth(coordinate.theta, change);
        }
        self.run = if -model < self.gain { 0.0 } else { self.run + 1.0 };
        self.gain = -model;
        chosen.iter().map(|&i| self.coordinates[i].curvature * (self.step[i] - self.earlier[i]).powi(2)).collect()
    }

    fn shift(&mut self, i: usize, change: f64) {
        if change == 0.0 {
            return;
        }
        let reaches_zero = change == -self.value(i);
        self.matrix.shift(i, change);
        self.step[i] = if reaches_zero { -self.coordinates[i].theta } else { self.step[i] + change };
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
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Pair {
        matrix: [[f64; 2]; 2],
        step: [f64; 2],
    }

    impl Quadratic for Pair {
        fn product_at(&self, i: usize) -> f64 {
            self.matrix[i][0] * self.step[0] + self.matrix[i][1] * self.step[1]
        }

        fn shift(&mut self, i: usize, change: f64) {
            self.step[i] += change;
        }

        fn square(&self, step: &[f64]) -> f64 {
            step[0] * self.product_at(0) + step[1] * self.product_at(1)
        }
    }

    /// The new values of two coordinates with unit curvature and unit L1 strength.
    fn solve(correlation: f64, theta: [f64; 2], gradient: [f64; 2]) -> [f64; 2] {
        let mut matrix = Pair { matrix: [[1.0, correlation], [correlation, 1.0]], step: [0.0; 2] };
        let coordinates =
            [0, 1].map(|i| Coordinate { theta: theta[i], gradient: gradient[i], lasso: 1.0, curvature: 1.0 });
        let solved = minimise(&mut matrix, &coordinates, Stop { share: 1e-9, small_gain: 0.0, careful_share: 1e-9 });
        assert!(!solved.is_truncated);
        [0, 1].map(|i| theta[i] + solved.step[i])
    }

    #[test]
    fn uncorrelated_columns_are_soft_thresholded() {
        assert_eq!(solve(0.0, [0.0, 0.1], [-3.0, 0.7]), [2.0, 0.0]);
    }

    /// Plain coordinate descent would move 1e-4 in a sweep, and need 50,000 of them.
    #[test]
    fn of_two_copies_the_one_that_pulls_harder_takes_all() {
        let [first, second] = solve(1.0, [5.0, 0.0], [-1.0, -1.0001]);
        assert_eq!(first, 0.0);
        assert!((second - 5.0001).abs() < 1e-9, "{second}");
    }
}
