//! The CPU engine: SIMD chosen at run time, on every core.

mod dense;
pub(super) mod gram;
mod link;
mod pass;
mod sparse;
mod sparse_gram;
mod tile;

pub use sparse::add_logits as add_sparse_logits;

use super::{Cancel, Engine, Precision, Request, Sums};
use crate::Result;
use crate::matrix::{Dense, Draw, Frame, Matrix, Shape};
use crate::simd::MAX_LANES;
use dense::Tile;
use fearless_simd::Level;
use std::ops::Range;
use std::sync::Arc;

/// The CPU engine. It reads the matrix where it lies.
pub struct Cpu {
    matrix: Arc<Matrix>,
    level: Level,
}

impl Cpu {
    /// Uses the best instructions of this processor.
    pub fn new(matrix: Arc<Matrix>) -> Self {
        Self::with_level(matrix, crate::simd::level())
    }

    /// Uses a given instruction set.
    pub fn with_level(matrix: Arc<Matrix>, level: Level) -> Self {
        Self { matrix, level }
    }
}

impl Engine for Cpu {
    fn shape(&self) -> &Shape {
        self.matrix.shape()
    }

    fn name(&self) -> String {
        "cpu".into()
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        if requests.iter().any(|request| request.precision == Precision::Double) {
            pass::run::<f64>(&self.matrix, self.level, requests, cancel)
        } else {
            pass::run::<f32>(&self.matrix, self.level, requests, cancel)
        }
    }

    fn sample(&self, draw: &Draw) -> Option<Box<dyn Engine>> {
        Some(Box::new(Self::with_level(Arc::new(self.matrix.sample(draw)), self.level)))
    }
}

/// The dense columns' part of the logits, in f64 and in the data's own units. `logits` has all outputs of a row together.
pub fn add_dense_logits(dense: &Dense, rows: Range<usize>, coefficients: &[Vec<f64>], logits: &mut [f64]) {
    let (columns, stride) = (dense.columns, dense.columns.next_multiple_of(MAX_LANES));
    let (affine, height) = (dense.frame.to(&Frame::identity(columns)), (2_048 / stride.max(1)).clamp(1, 8) * MAX_LANES);
    let as_they_are = [tile::padded(&vec![1.0; columns]), tile::padded(&vec![0.0; columns])];
    let is_plain = affine.factor.iter().all(|&factor| factor == 1.0) && affine.term.iter().all(|&term| term == 0.0);
    let (in_place, mut staged) = (dense.as_rows_of::<f64>().filter(|_| is_plain), Vec::new());
    let coefficients: Vec<Vec<f64>> = coefficients.iter().map(|w| tile::padded(&w[..columns])).collect();
    for (top, logits) in rows.clone().step_by(height).zip(logits.chunks_mut(height * coefficients.len())) {
        let strip = top..rows.end.min(top + height);
        let count = strip.len().next_multiple_of(dense::ROW_GROUP);
        let tile = match in_place
            .and_then(|values| Tile::new(&values[top * columns..], columns, count, columns, &as_they_are))
        {
            Some(tile) => tile,
            None => {
                staged.resize(count * stride, 0.0);
                dense.tile(strip, &affine, &mut staged, stride);
                Tile::new(&staged, stride, count, columns, &as_they_are).expect("padded rows").without_prefetch()
            }
        };
        for (output, w) in coefficients.iter().enumerate() {
            let mut z = [0.0; tile::MAX_TILE_ROWS];
            fearless_simd::dispatch!(crate::simd::level(), simd => dense::add_logits(simd, tile, w, &mut z));
            logits[output..].iter_mut().step_by(coefficients.len()).zip(z).for_each(|(logit, z)| *logit += z);
        }
    }
}
