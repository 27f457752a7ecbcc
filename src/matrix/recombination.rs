//! Columns that span the same models as the data's own, and are further from collinear.
//!
//! A Hessian squares the condition of its columns. Taking from a column what others explain of it costs a copy, and
//! leaves all the digits of f64 for what the fit itself makes hard.

use super::{Block, Dense, Matrix, Order, Values};
use crate::Result;
use crate::linalg::{SparseVector, sparse_dot};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const TASK_ROWS: usize = 1_024;

/// Additions to dense columns, made in turn. Indices are those of one output's parameters, in working units.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recombination {
    /// A column, and the multiples of other columns that are added to it.
    pub additions: Vec<(usize, SparseVector)>,
}

impl Recombination {
    /// Rewrites a row, with the intercept's 1 first. A linear function of the parameters changes in the same way.
    pub fn apply(&self, row: &mut [f64]) {
        for (column, terms) in &self.additions {
            row[*column] += sparse_dot(terms, row);
        }
    }

    /// Turns parameters of the new columns, `width` for each output, into those of the old.
    pub fn restore(&self, theta: &mut [f64], width: usize) {
        for output in theta.chunks_mut(width) {
            for (column, terms) in self.additions.iter().rev() {
                for &(other, factor) in terms {
                    output[other] += factor * output[*column];
                }
            }
        }
    }
}

impl Matrix {
    /// With a copy of the dense columns in f64.
    pub fn recombined(&self, recombination: &Recombination) -> Result<Self> {
        let columns = self.shape.dense_columns;
        let mut blocks = Vec::new();
        for block in &self.blocks {
            let affine = block.dense.frame.to(&self.frame);
            let mut values = vec![0.0; block.rows() * columns];
            values.par_chunks_mut(TASK_ROWS * columns).enumerate().for_each(|(task, values)| {
                let rows = task * TASK_ROWS..task * TASK_ROWS + values.len() / columns;
                block.dense.tile(rows.clone(), &affine, values, columns);
                let mut x = vec![0.0; 1 + self.shape.columns];
                x[0] = 1.0;
                for (row, values) in rows.zip(values.chunks_mut(columns)) {
                    x[1..=columns].copy_from_slice(values);
                    x[1 + columns..].fill(0.0);
                    if let Some(sparse) = &block.sparse {
                        sparse.for_each_in(row, |j, value| x[1 + columns + j] = value);
                    }
                    recombination.apply(&mut x);
                    values.copy_from_slice(&x[1..=columns]);
                }
            });
            let dense = Dense::new(Values::F64(self.keep(values)?), block.rows(), columns, Order::RowMajor);
            blocks.push(Block { dense: Dense { frame: self.frame.clone(), ..dense }, ..block.clone() });
        }
        Ok(self.with_blocks(blocks))
    }
}
