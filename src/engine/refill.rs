//! The sums of a matrix whose gaps are filled with other values, without a copy of it.
//!
//! Raising a column's fill by δ adds δ times its column of marks to it. That is a linear map of θ and of the sums.
//! A sketch, or a Gram matrix of groups, keeps the old fill: it only gives a direction.

use super::{Cancel, Engine, Precision, Processor, Request, Sums, Want};
use crate::Result;
use crate::linalg::Symmetric;
use crate::matrix::Shape;

/// A larger change would cancel too many digits of f32.
const LARGEST_CHANGE_IN_F32: f64 = 8.0;

/// Another fill for one column. Values are in working units.
#[derive(Clone, Copy)]
pub struct Refill {
    /// The dense column.
    pub column: usize,
    /// The column that marks its gaps.
    pub mark: usize,
    /// The fill that the matrix has.
    pub old: f64,
    /// δ.
    pub change: f64,
}

/// An engine, as if its matrix had other fills.
pub struct Refilled<'a> {
    /// The engine of the matrix as it is.
    pub engine: &'a dyn Engine,
    /// There may be none.
    pub refills: &'a [Refill],
}

impl Engine for Refilled<'_> {
    fn shape(&self) -> &Shape {
        self.engine.shape()
    }

    fn name(&self) -> String {
        self.engine.name()
    }

    fn processor(&self) -> Processor {
        self.engine.processor()
    }

    fn room(&self) -> usize {
        self.engine.room()
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        requests.iter().map(|request| self.answer(*request, cancel)).collect()
    }
}

impl Refilled<'_> {
    fn answer(&self, mut request: Request, cancel: &Cancel) -> Result<Sums> {
        let width = 1 + self.shape().columns;
        let mut theta = request.coefficients.to_vec();
        for refill in self.refills {
            for output in theta.chunks_mut(width) {
                output[1 + refill.mark] += refill.change * output[1 + refill.column];
            }
            if refill.change.abs() > LARGEST_CHANGE_IN_F32 {
                request.precision = Precision::Double;
            }
        }
        let mut sums = self.engine.sum(Request { coefficients: &theta, ..request }, cancel)?;

        let has_plain_gram = matches!(request.want, Want::Gram(gram) if gram.groups.is_none());
        for &Refill { column, mark, old, change } in self.refills {
            for output in sums.gradient.chunks_mut(width) {
                output[1 + column] += change * output[1 + mark];
            }
            if let Some(&of_gaps) = sums.hx.get(1 + mark) {
                sums.hx[1 + column] += change * of_gaps;
                sums.hxx[1 + column] += change * (2.0 * old + change) * of_gaps;
            }
            if has_plain_gram {
                for first in (1..sums.gram.side).step_by(width) {
                    add_to_column(&mut sums.gram, first + column, first + mark, change);
                }
            }
        }
        Ok(sums)
    }
}

/// Makes XᵀX that of an X whose column `to` has had `factor` times the column `from` added.
fn add_to_column(gram: &mut Symmetric, to: usize, from: usize, factor: f64) {
    let diagonal = gram.at(to, to) + factor * (2.0 * gram.at(to, from) + factor * gram.at(from, from));
    for other in (0..gram.side).filter(|&other| other != to) {
        gram.values[to.min(other) * gram.side + to.max(other)] += factor * gram.at(from, other);
    }
    gram.row_mut(to)[0] = diagonal;
}
