//! Seeded data for `bench`, with labels drawn from a logistic model.

use crate::engine::reference::sigmoid;
use crate::error::bad_input;
use crate::random::{derive, normal, uniform};
use crate::{Array, Dense, Labels, Order, Result, Source, linalg};
use rayon::prelude::*;

const USUAL_VALUES: usize = 25_000_000;
const MAX_VALUES: usize = 1 << 32;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Workload {
    /// Correlated numeric columns in unequal units
    Dense,
}

impl Workload {
    pub fn generate(self, rows: Option<u32>, columns: Option<u32>, seed: u64) -> Result<Source> {
        let columns = columns.unwrap_or(100) as usize;
        let rows = rows.map_or((USUAL_VALUES / columns).max(100), |rows| rows as usize);
        if rows * columns > MAX_VALUES {
            bad_input!("bench generates at most {MAX_VALUES} values. Lower --rows or --columns");
        }
        let truth: Vec<f32> = (0..columns).map(|j| normal(derive(seed, 0), j)).collect();
        let mut values = vec![0f32; rows * columns];
        let logits: Vec<f64> = (values.par_chunks_mut(columns).enumerate())
            .map(|(row, values)| {
                let (mut x, mut z, seed) = (0.0, 0.0, derive(seed, 2 + row as u32));
                for (j, value) in values.iter_mut().enumerate() {
                    x = 0.7 * x + uniform(seed, j) - 0.5;
                    z += x * truth[j];
                    *value = (x + (j % 3) as f32) * [1.0, 30.0, 0.05, 7.0][j % 4];
                }
                z.into()
            })
            .collect();
        Ok(Source::Array(Array::dense(
            Dense::new(values, rows, columns, Order::RowMajor),
            Some(labels(&logits, seed)?),
        )))
    }
}

/// Scales the logits to a standard deviation of 2, and draws a label from each.
fn labels(logits: &[f64], seed: u64) -> Result<Labels> {
    let mean = linalg::sum(logits) / logits.len() as f64;
    let scale = 2.0 / (linalg::dot(logits, logits) / logits.len() as f64 - mean * mean).sqrt();
    let draw = |row: usize| f32::from(f64::from(uniform(derive(seed, 1), row)) < sigmoid(scale * (logits[row] - mean)));
    Labels::from_numbers("the labels", linalg::tabulate(logits.len(), draw).into())
}
