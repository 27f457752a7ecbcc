//! A ridge on the step, for a sketch with too few pairs to see every direction.
//!
//! Far from the optimum, a step runs off along the directions that its sketch has missed. This is Levenberg and
//! Marquardt's remedy. It is in proportion to the gap, so that it vanishes as the fit converges.

use crate::solve::objective::Point;

/// It has its full strength from this many parameters for each pair on.
const CROWDED: f64 = 0.5;
/// A step that meets under this share of the curvature that it was made for was damped too much.
const OVERDAMPED: f64 = 0.67;

pub struct Damping {
    /// Each column's variance at the first point, shared among the outputs. Later it may be lost with the rows' h.
    variances: Vec<f64>,
    strength: f64,
    /// As a share of F.
    last_gap: f64,
}

impl Damping {
    /// `pairs` is the size of the first sketch.
    pub fn new(point: &Point, pairs: f64) -> Self {
        let outputs = (point.theta.len() / point.hx.len()) as f64;
        let total = point.hx[0].max(f64::MIN_POSITIVE);
        let variance = |(hx, hxx): (&f64, &f64)| (hxx / total - (hx / total).powi(2)).max(0.0) / outputs;
        Self {
            variances: point.hx.iter().zip(&point.hxx).map(variance).collect(),
            strength: (point.theta.len() as f64 / (CROWDED * pairs)).min(1.0),
            last_gap: 1.0,
        }
    }

    /// Adds to the ridge of one output's parameters. `value` is F.
    pub fn add_to(&self, value: f64, ridge: &mut [f64]) {
        crate::linalg::add_scaled(self.strength * self.last_gap * value, &self.variances, ridge);
    }

    pub fn note_gap(&mut self, share_of_value: f64) {
        self.last_gap = share_of_value.clamp(0.0, 1.0);
    }

    /// `curvature_ratio` is what the last step met, over what it was made for.
    pub fn learn(&mut self, curvature_ratio: f64) {
        self.strength *= (curvature_ratio / OVERDAMPED).clamp(0.1, 1.0).powi(2);
    }
}
