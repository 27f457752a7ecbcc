//! A request that owns its data, so that it can cross to another thread or machine.

use super::{Gram, Groups, Head, Precision, Request, Sampling, Want};
use serde::{Deserialize, Serialize};

/// An owned [`Request`].
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    coefficients: Vec<f64>,
    held_out: Option<u8>,
    want: Wanted,
    precision: Precision,
}

#[derive(Serialize, Deserialize)]
enum Wanted {
    LargestLogit,
    Loss,
    Gradient,
    Curvature,
    Gram { rate: f64, seed: u32, groups: Option<Groups>, by_class: bool, softening: f64 },
    Sketch { rate: f64, seed: u32, head: Head, may_stay: bool, softening: f64 },
    Scores { unit: f64, counts_rows: bool },
}

impl Parcel {
    /// Copies a request.
    pub fn of(request: &Request) -> Self {
        let want = match request.want {
            Want::LargestLogit => Wanted::LargestLogit,
            Want::Loss => Wanted::Loss,
            Want::Gradient => Wanted::Gradient,
            Want::Curvature => Wanted::Curvature,
            Want::Gram(Gram { rate, seed, groups, by_class, softening }) => {
                Wanted::Gram { rate, seed, groups: groups.cloned(), by_class, softening }
            }
            Want::Sketch(Sampling { rate, seed, head, may_stay, softening }) => {
                Wanted::Sketch { rate, seed, head: head.clone(), may_stay, softening }
            }
            Want::Scores { unit, counts_rows } => Wanted::Scores { unit, counts_rows },
        };
        Self {
            coefficients: request.coefficients.to_vec(),
            held_out: request.held_out,
            want,
            precision: request.precision,
        }
    }

    /// The request again.
    pub fn request(&self) -> Request<'_> {
        let want = match self.want {
            Wanted::LargestLogit => Want::LargestLogit,
            Wanted::Loss => Want::Loss,
            Wanted::Gradient => Want::Gradient,
            Wanted::Curvature => Want::Curvature,
            Wanted::Gram { rate, seed, ref groups, by_class, softening } => {
                Want::Gram(Gram { rate, seed, groups: groups.as_ref(), by_class, softening })
            }
            Wanted::Sketch { rate, seed, ref head, may_stay, softening } => {
                Want::Sketch(Sampling { rate, seed, head, may_stay, softening })
            }
            Wanted::Scores { unit, counts_rows } => Want::Scores { unit, counts_rows },
        };
        Request { coefficients: &self.coefficients, held_out: self.held_out, want, precision: self.precision }
    }
}
