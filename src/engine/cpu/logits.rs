//! The passes' products, for prediction: in f64, and in the data's own units.

use super::by_column::ByColumn;
use super::dense::{self, ROW_GROUP, Tile, padded};
use super::link::TILE_ROWS;
use super::sparse;
use crate::linalg::{self, Threads, view, view_mut};
use crate::matrix::{Dense, Frame, Sparse};
use crate::simd::{self, MAX_LANES};
use fearless_simd::dispatch;
use std::ops::Range;

/// A model's coefficients, in the layouts that the products need.
/// The logits that are added to have all outputs of a row side by side.
pub struct Weights<'a> {
    coefficients: &'a [Vec<f64>],
    /// A row for each output, with the dense columns padded to whole vectors.
    by_output: Vec<f64>,
    /// Made only if enough sparse entries will come to repay it.
    by_column: Option<ByColumn<f64>>,
}

impl<'a> Weights<'a> {
    /// For data whose dense columns are these features, and about this many sparse entries.
    pub fn new(coefficients: &'a [Vec<f64>], dense: Range<usize>, entries: usize) -> Self {
        let by_output = coefficients.iter().flat_map(|w| padded::<f64>(&w[dense.clone()])).collect();
        let mut by_column = None;
        if coefficients.len() > 1 && entries >= coefficients[0].len() {
            by_column = Some(ByColumn::of(&Vec::from_iter(coefficients.iter().map(Vec::as_slice))));
        }
        Self { coefficients, by_output, by_column }
    }

    /// Adds the part of the dense columns.
    pub fn add_dense_logits(&self, dense: &Dense, rows: Range<usize>, logits: &mut [f64]) {
        let columns = dense.columns;
        if columns == 0 {
            return;
        }
        let outputs = self.coefficients.len();
        let stride = columns.next_multiple_of(MAX_LANES);
        let w = &self.by_output;
        let affine = dense.frame.to(&Frame::identity(columns));
        let is_plain = affine.factor.iter().all(|&factor| factor == 1.0) && affine.term.iter().all(|&term| term == 0.0);
        let in_place = if is_plain && outputs == 1 { dense.as_rows_of::<f64>() } else { None };
        let as_they_are = [padded(&vec![1.0; columns]), padded(&vec![0.0; columns])];
        let height = if outputs == 1 { (2_048 / stride).clamp(1, 8) * MAX_LANES } else { TILE_ROWS };
        let mut staged = Vec::new();

        for (top, logits) in rows.clone().step_by(height).zip(logits.chunks_mut(height * outputs)) {
            let strip = top..rows.end.min(top + height);
            let count = strip.len().next_multiple_of(ROW_GROUP);
            let tile =
                in_place.and_then(|values| Tile::new(&values[top * columns..], columns, count, columns, &as_they_are));
            if tile.is_none() {
                staged.resize(count * stride, 0.0);
                dense.tile(strip.clone(), &affine, &mut staged, stride);
            }
            if outputs > 1 {
                let x = view(&staged, strip.len(), columns, stride);
                let w = view(w, outputs, columns, stride);
                linalg::add_product(view_mut(logits, strip.len(), outputs, outputs), x, w.transpose(), Threads::One);
                continue;
            }
            let of_staged = || Tile::new(&staged, stride, count, columns, &as_they_are).expect("padded rows");
            let tile = tile.unwrap_or_else(|| of_staged().without_prefetch());
            let mut z = [0.0; TILE_ROWS];
            dispatch!(simd::level(), simd => dense::add_logits(simd, tile, w, &mut z));
            linalg::add_scaled(1.0, &z, logits);
        }
    }

    /// Adds the part of sparse rows whose first feature has the index `first_index`.
    /// A feature that training never saw has no effect.
    pub fn add_sparse_logits(&self, x: &Sparse, rows: Range<usize>, first_index: usize, logits: &mut [f64]) {
        let outputs = self.coefficients.len();
        let is_aligned = first_index == 0 && x.width() <= self.coefficients[0].len();
        if is_aligned && outputs == 1 {
            return sparse::add_logits(x, rows, &self.coefficients[0], logits);
        }
        if is_aligned && let Some(w) = &self.by_column {
            return dispatch!(simd::level(), _ => add_by_tiles(w, x, rows, outputs, logits));
        }
        for (row, logits) in rows.zip(logits.chunks_mut(outputs)) {
            x.for_each_in(row, |index, x| {
                let column = index.wrapping_sub(first_index);
                if column < self.coefficients[0].len() {
                    self.add_entry(column, x, logits);
                }
            });
        }
    }

    /// Adds the part of one value to the logits of its row.
    #[inline]
    pub fn add_entry(&self, feature: usize, x: f64, logits: &mut [f64]) {
        match &self.by_column {
            Some(w) => linalg::add_scaled(x, w.column(feature), logits),
            None => {
                for (z, w) in logits.iter_mut().zip(self.coefficients) {
                    *z += x * w[feature];
                }
            }
        }
    }
}

#[inline(always)]
fn add_by_tiles(w: &ByColumn<f64>, x: &Sparse, rows: Range<usize>, outputs: usize, logits: &mut [f64]) {
    let mut products = vec![0.0; rows.len().min(TILE_ROWS) * w.stride()];
    for (top, logits) in rows.clone().step_by(TILE_ROWS).zip(logits.chunks_mut(TILE_ROWS * outputs)) {
        w.multiply(x, top..rows.end.min(top + TILE_ROWS), &mut products);
        for (logits, products) in logits.chunks_mut(outputs).zip(products.chunks(w.stride())) {
            for (z, product) in logits.iter_mut().zip(products) {
                *z += product;
            }
        }
    }
}

/// Adds the part of whole columns, each given after its feature.
pub fn add_column_logits(columns: &[(usize, &[f64])], coefficients: &[Vec<f64>], logits: &mut [f64]) {
    dispatch!(simd::level(), _ => add_by_strips(columns, coefficients, logits));
}

#[inline(always)]
fn add_by_strips(columns: &[(usize, &[f64])], coefficients: &[Vec<f64>], logits: &mut [f64]) {
    const STRIP: usize = 64;
    let outputs = coefficients.len();
    for (top, logits) in (0..).step_by(STRIP).zip(logits.chunks_mut(STRIP * outputs)) {
        for (output, w) in coefficients.iter().enumerate() {
            let mut z = [0.0; STRIP];
            if logits.len() == STRIP * outputs {
                // The sums of a whole strip stay in registers.
                for &(feature, values) in columns {
                    let (x, w) = (&values[top..top + STRIP], w[feature]);
                    z = std::array::from_fn(|i| z[i] + x[i] * w);
                }
            } else {
                for &(feature, values) in columns {
                    for (z, x) in z.iter_mut().zip(&values[top..]) {
                        *z += x * w[feature];
                    }
                }
            }
            for (row, z) in logits.chunks_mut(outputs).zip(z) {
                row[output] += z;
            }
        }
    }
}
