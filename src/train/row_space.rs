//! A ridge fit with more columns than rows, as one with a column for each row.
//!
//! With each column divided by the root of its ridge, the penalty is ½‖w‖² and the optimum lies in the span of the rows.
//! So with Xᵀ = QR, the same problem on the columns Rᵀ has the optimum v, and w = Qv.

use crate::engine::refill::Refill;
use crate::linalg::{Qr, dot};
use crate::matrix::{Block, Dense, Frame, Matrix, Order};
use crate::solve::Problem;
use rayon::prelude::*;
use std::sync::Arc;

/// Up to this many columns, a Hessian of them all is as quick.
const FEW_COLUMNS: usize = 256;
/// From this many rows on, the factorisation costs more than an easy fit on the columns themselves.
pub const DEAR_ROWS: usize = 1_200;
const MOST_ROWS: usize = 8_192;
/// Rounding moves a logit by about 1e-15 times its row's length. Past this, that would show.
const LONGEST_ROW: f64 = 1e8;

pub struct RowSpace {
    pub matrix: Arc<Matrix>,
    pub problem: Problem,
    qr: Qr,
    /// 1/√ridge for each column of the data, or zero if it is held.
    scales: Vec<f64>,
}

impl RowSpace {
    /// Whether the problem is of this kind.
    pub fn suits(data: &Matrix, problem: &Problem) -> bool {
        let (shape, (rows, columns)) = (data.shape(), (data.shape().rows, data.shape().columns));
        let is_wide = columns > FEW_COLUMNS && shape.is_wide() && rows <= MOST_ROWS;
        let is_ridge = problem.lasso.is_empty() && (1..=columns).all(|j| problem.held[j] || problem.ridge[j] > 0.0);
        is_wide && is_ridge && shape.is_mostly_dense() && data.has_room_for(8 * rows * columns)
    }

    /// For a problem that it suits. `least` is the least multiple of the penalty that will be solved for.
    pub fn of(data: &Matrix, problem: &Problem, refills: &[Refill], least: f64) -> Option<Self> {
        let (shape, (rows, columns)) = (data.shape(), (data.shape().rows, data.shape().columns));
        let scales =
            Vec::from_iter((1..=columns).map(|j| if problem.held[j] { 0.0 } else { problem.ridge[j].powf(-0.5) }));
        let mut scaled = vec![0.0; rows * columns];
        let strips = scaled.par_chunks_mut(16 * columns).enumerate().map(|(strip, out)| {
            data.write_rows(16 * strip..16 * strip + out.len() / columns, out);
            out.chunks_mut(columns).all(|row| {
                for refill in refills {
                    row[refill.column] += refill.change * row[refill.mark];
                }
                row.iter_mut().zip(&scales).for_each(|(x, scale)| *x *= scale);
                dot(row, row) <= least * LONGEST_ROW * LONGEST_ROW
            })
        });
        let qr = strips.all(|is_short| is_short).then(|| Qr::new(scaled, columns))?;

        let mut first = 0;
        let narrowed = |block: &Block| {
            let mut values = vec![0.0; block.rows() * rows];
            values.chunks_mut(rows).zip(first..).for_each(|(out, row)| out[..=row].copy_from_slice(qr.r(row)));
            first += block.rows();
            Block { dense: Dense::new(values, block.rows(), rows, Order::RowMajor), sparse: None, ..block.clone() }
        };
        let matrix = Matrix::new(data.blocks().iter().map(narrowed).collect(), 0, shape.class_weights.len());
        let mut narrow = Problem { ridge: vec![1.0; 1 + rows], ..Problem::unpenalised(rows) };
        (narrow.ridge[0], narrow.held[0]) = (0.0, problem.held[0]);
        Some(Self { matrix: matrix.reframed(Frame::identity(rows)).into(), problem: narrow, qr, scales })
    }

    /// θ of the data, given θ here.
    pub fn expand(&self, theta: &[f64]) -> Vec<f64> {
        let outputs = theta.par_chunks(self.problem.held.len()).flat_map_iter(|output| {
            let w = self.qr.times_q(&output[1..]).into_iter().zip(&self.scales).map(|(w, scale)| w * scale);
            [output[0]].into_iter().chain(w)
        });
        outputs.collect()
    }
}
