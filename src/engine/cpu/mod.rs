//! The CPU engine: SIMD chosen at run time, on every core.

mod binary;
mod by_column;
mod dense;
mod draws;
pub(super) mod gram;
mod link;
mod logits;
mod multinomial;
mod pass;
mod sparse;
mod sparse_gram;

pub use logits::{Weights, add_column_logits};

use super::{Cancel, Engine, LocalRows, Precision, Request, Sums, Want};
use crate::Result;
use crate::matrix::{Draw, Matrix, Shape};
use binary::Binary;
use fearless_simd::Level;
use multinomial::Multinomial;
use pass::Pass;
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
        let sums_columns = requests.iter().any(|request| !matches!(request.want, Want::Loss));
        let pass = Pass { matrix: &self.matrix, level: self.level, requests, sums_columns, cancel };
        let needs_f64 = requests.iter().any(|request| request.precision == Precision::Double);
        match (self.shape().outputs(), needs_f64) {
            (1, false) => pass.run::<f32, Binary<f32>>(),
            (1, true) => pass.run::<f64, Binary<f64>>(),
            (_, false) => pass.run::<f32, Multinomial<f32>>(),
            (_, true) => pass.run::<f64, Multinomial<f64>>(),
        }
    }

    fn room(&self) -> usize {
        self.matrix.room()
    }

    fn local_rows(&self) -> Option<LocalRows> {
        if self.matrix.is_paged() {
            return None;
        }
        Some(LocalRows { matrix: self.matrix.clone(), held_out: None })
    }

    fn sample(&self, draw: &Draw) -> Option<Box<dyn Engine>> {
        Some(Box::new(Self::with_level(Arc::new(self.matrix.sample(draw)), self.level)))
    }
}
