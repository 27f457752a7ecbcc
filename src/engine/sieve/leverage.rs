//! The gradient of Firth's penalty, for two classes.

use super::Pairs;
use crate::engine::wide_rows::for_each_run;
use crate::linalg::{self, Symmetric};
use crate::matrix::Span;
use crate::{Cancel, Result};

const TILE_ROWS: usize = 256;
const PIECES: usize = 16;

impl Pairs {
    /// Σ h·‖Rᵀx‖²·(½ − p)·x, which is the gradient of ½ ln det H if RRᵀ = H⁻¹. `root` is the upper triangle R.
    pub fn leverage_sums(&self, theta: &[f64], root: &Symmetric, cancel: &Cancel) -> Result<Vec<f64>> {
        let matrix = self.matrix();
        let side = root.side;
        let of_piece = |spans: Vec<Span>| -> Result<Vec<f64>> {
            let mut sums = vec![0.0; side];
            let mut images = Vec::new();
            for_each_run(matrix, &spans, TILE_ROWS, |rows| {
                let block = rows.span.block;
                rows.times_upper(root, &mut images);
                for (i, ((row, z), image)) in
                    rows.span.rows.clone().zip(rows.logits(theta)).zip(images.chunks(side)).enumerate()
                {
                    let half_logit = (z + block.offset(row)) / 2.0;
                    let curvature = block.weight(row) / (2.0 * half_logit.cosh()).powi(2);
                    rows.add_to(i, -0.5 * half_logit.tanh() * curvature * linalg::dot(image, image), &mut sums);
                }
                cancel.check()
            })?;
            Ok(sums)
        };
        let mut total = vec![0.0; side];
        for sums in matrix.map_pieces(PIECES.min(matrix.shape().rows.div_ceil(TILE_ROWS)), of_piece) {
            linalg::add_scaled(1.0, &sums?, &mut total);
        }
        Ok(total)
    }
}
