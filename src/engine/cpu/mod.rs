//! The CPU engine: SIMD chosen at run time, on every core.

mod dense;
pub(super) mod gram;
mod link;
mod pass;
mod sparse;
mod sparse_gram;
mod tile;

use super::{Cancel, Engine, Precision, Request, Sums};
use crate::Result;
use crate::matrix::{Draw, Matrix, Shape};
use fearless_simd::Level;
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
