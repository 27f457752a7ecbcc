//! A few rows in f64 and in working units, for the sums that the host makes outside a pass.

use crate::linalg::{self, Symmetric, Threads, view, view_mut};
use crate::matrix::{Matrix, Span};

pub struct WideRows<'a> {
    pub span: Span<'a>,
    /// [1, the dense columns] for each row.
    dense: Vec<f64>,
    dense_width: usize,
    width: usize,
}

impl<'a> WideRows<'a> {
    pub fn new(matrix: &Matrix, span: Span<'a>) -> Self {
        let values = &span.block.dense;
        let dense_width = 1 + values.columns;
        let mut dense = vec![1.0; span.rows.len() * dense_width];
        values.gather(span.rows.clone(), &values.frame.to(matrix.frame()), &mut dense[1..], dense_width);
        Self { span, dense, dense_width, width: 1 + matrix.shape().columns }
    }

    /// Calls `visit` with the place in θ and the value of each stored entry of the `i`th row, the intercept's 1 first.
    #[inline(always)]
    pub fn for_each_in(&self, i: usize, mut visit: impl FnMut(usize, f64)) {
        for (j, &x) in self.dense[i * self.dense_width..][..self.dense_width].iter().enumerate() {
            visit(j, x);
        }
        if let Some(sparse) = &self.span.block.sparse {
            sparse.for_each_in(self.span.rows.start + i, |j, x| visit(self.dense_width + j, x));
        }
    }

    /// Adds the `i`th row, times a factor, to sums that are laid out as one output of θ.
    #[inline(always)]
    pub fn add_to(&self, i: usize, factor: f64, sums: &mut [f64]) {
        linalg::add_scaled(factor, &self.dense[i * self.dense_width..][..self.dense_width], sums);
        if let Some(sparse) = &self.span.block.sparse {
            sparse.for_each_in(self.span.rows.start + i, |j, x| sums[self.dense_width + j] += factor * x);
        }
    }

    /// The rows times an upper triangle.
    pub fn times_upper(&self, upper: &Symmetric, products: &mut Vec<f64>) {
        let rows = self.span.rows.len();
        let side = self.width;
        let dense = self.dense_width;
        products.resize(rows * side, 0.0);
        let x = view(&self.dense, rows, dense, dense);
        let top = view(&upper.values, dense, side, side);
        let (left, right) = view_mut(products, rows, side, side).split_at_col_mut(dense);
        linalg::multiply_by_upper(left, x, top.subcols(0, dense));
        linalg::multiply(right, x, top.subcols(dense, side - dense), Threads::One);
        if let Some(sparse) = &self.span.block.sparse {
            for (row, products) in self.span.rows.clone().zip(products.chunks_mut(side)) {
                sparse.for_each_in(row, |j, x| linalg::add_scaled(x, upper.row(dense + j), &mut products[dense + j..]));
            }
        }
    }

    /// Without offsets, and with all outputs of a row side by side.
    pub fn logits(&self, theta: &[f64]) -> Vec<f64> {
        let rows = self.span.rows.len();
        let outputs = theta.len() / self.width;
        let mut logits = vec![0.0; rows * outputs];
        let x = view(&self.dense, rows, self.dense_width, self.dense_width);
        let w = view(theta, outputs, self.dense_width, self.width);
        linalg::multiply(view_mut(&mut logits, rows, outputs, outputs), x, w.transpose(), Threads::One);
        if let Some(sparse) = &self.span.block.sparse {
            for (row, logits) in self.span.rows.clone().zip(logits.chunks_mut(outputs)) {
                sparse.for_each_in(row, |j, x| {
                    for (output, z) in logits.iter_mut().enumerate() {
                        *z += x * theta[output * self.width + self.dense_width + j];
                    }
                });
            }
        }
        logits
    }
}

/// Visits the spans in runs of at most `height` rows.
pub fn for_each_run<'a>(
    matrix: &'a Matrix,
    spans: &[Span<'a>],
    height: usize,
    mut visit: impl FnMut(WideRows<'a>) -> crate::Result<()>,
) -> crate::Result<()> {
    let mut trail = matrix.trail();
    for whole in spans {
        for top in whole.rows.clone().step_by(height) {
            let span = Span { rows: top..whole.rows.end.min(top + height), ..*whole };
            trail.visit(span.block, span.rows.clone());
            visit(WideRows::new(matrix, span))?;
        }
    }
    Ok(())
}
