//! The best length of a step, found on the sketch and so without a pass.
//!
//! Along a step that moves a row's logits by t·u, its loss has the derivative that it had at t = 0, plus
//! Σq·(the mean of u under the weights q·exp(t·u), less that under q). The first part is known exactly from the
//! gradient, and the sketch estimates the second.

use super::members::Members;
use crate::Result;
use crate::engine::sketch::SketchPart;
use rayon::prelude::*;

/// Far from the optimum the best length is often 2 or 3. Past this, the classes that were not drawn begin to count.
const LONGEST: f64 = 4.0;
/// A length within this share of the best one loses under a hundredth of the gain.
const TOLERANCE: f64 = 0.1;
const MOST_TRIALS: usize = 12;

/// F along a step, in the sketch's units.
pub struct Line {
    pub slope: f64,
    /// The curvature that is not the sketch's.
    pub stiffness: f64,
    /// Multiplies the sketch's part.
    pub inflation: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Derivatives {
    pub first: f64,
    pub second: f64,
}

impl Line {
    /// Newton's method on the derivative, kept within a bracket. `of_sketch` gives the sketch's part at a length.
    pub fn minimum(&self, of_sketch: impl Fn(f64) -> Result<Derivatives>) -> Result<f64> {
        let mut low = 0.0;
        let mut high = LONGEST;
        let mut length = 1.0;
        for _ in 0..MOST_TRIALS {
            let here = self.at(length, of_sketch(length)?);
            if here.first <= 0.0 {
                low = length;
            } else {
                high = length;
            }
            let newton = length - here.first / here.second;
            if (newton - length).abs() <= TOLERANCE * length {
                return Ok(newton);
            }
            length = if newton > low && newton < high { newton } else { 0.5 * (low + high) };
            if low == 0.0 && newton <= 0.0 {
                length = 0.25 * high;
            }
            if high - low <= 2.0 * TOLERANCE * low {
                break;
            }
        }
        Ok(length)
    }

    fn at(&self, length: f64, of_sketch: Derivatives) -> Derivatives {
        Derivatives {
            first: self.slope + length * self.stiffness + self.inflation * of_sketch.first,
            second: self.stiffness + self.inflation * of_sketch.second,
        }
    }
}

/// The sketch's part, given u for each pair.
pub fn derivatives(members: &Members, moves: &[f32], length: f64) -> Derivatives {
    let parts = members.parts.par_iter().zip(&members.first_pairs[..members.parts.len()]);
    let parts: Vec<_> = parts.map(|(part, &first)| of_part(part, &moves[first..], length as f32)).collect();
    let mut total = Derivatives::default();
    for part in parts {
        total.first += part.first;
        total.second += part.second;
    }
    total
}

fn of_part(part: &SketchPart, moves: &[f32], length: f32) -> Derivatives {
    let mut total = Derivatives::default();
    for row in 0..part.rows() {
        let pairs = &part.pairs()[part.pair_span(row)];
        let u = &moves[part.pair_span(row)];
        // Σq and Σq·u at the start, then Σw, Σw·u and Σw·u² for w = q·exp(t·u). u is relative to the top class.
        let mut mass = f64::from(pairs[0].weight);
        let mut moment = 0.0;
        let mut tilted = [mass, 0.0, 0.0];
        for (pair, own) in pairs.iter().zip(u).skip(1) {
            let q = f64::from(pair.weight);
            let u = f64::from(own - u[0]);
            let w = q * (f64::from(length) * u).min(200.0).exp();
            mass += q;
            moment += q * u;
            tilted = [tilted[0] + w, tilted[1] + w * u, tilted[2] + w * u * u];
        }
        let mean = tilted[1] / tilted[0];
        total.first += mass * mean - moment;
        total.second += mass * (tilted[2] / tilted[0] - mean * mean).max(0.0);
    }
    total
}
