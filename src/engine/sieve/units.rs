//! The length of a row, in units that no outlier sets.

use crate::Result;
use crate::engine::wide_rows::{WideRows, for_each_run};
use crate::matrix::{Matrix, Span};

const TILE_ROWS: usize = 256;
/// A dense value within this share of its column's shift may differ from it only by the shift's rounding.
const SHIFT_ROUNDING: f64 = 1e-6;

/// For the intercept and each column, 1 over the geometric mean of its sizes, apart from zeros.
pub struct Units(Vec<f64>);

/// ⌊log₂ |x|⌋
#[inline(always)]
fn exponent(x: f64) -> i64 {
    (x.abs().to_bits() >> 52) as i64 - 1023
}

impl Units {
    pub fn of(matrix: &Matrix) -> Result<Self> {
        let width = 1 + matrix.shape().columns;
        let mut totals = vec![[0; 2]; width];
        for sums in matrix.map_pieces(matrix.pieces_for(width), |spans| add_exponents(matrix, &spans)) {
            for (total, [count, exponents]) in totals.iter_mut().zip(sums?) {
                *total = [total[0] + count, total[1] + exponents];
            }
        }
        Ok(Self(totals.iter().map(|&[count, exponents]| 2f64.powi(-(exponents / count.max(1)) as i32)).collect()))
    }

    /// About 1 over a row's largest value. It is a power of two, so that it rounds nothing.
    pub fn inverse_length(&self, rows: &WideRows, i: usize) -> f64 {
        let mut largest = 1.0;
        rows.for_each_in(i, |j, x| largest = f64::max(largest, x.abs() * self.0[j]));
        0.5f64.powi(exponent(largest).min(500) as i32)
    }
}

/// For each column, the number of its values and the sum of their binary exponents.
fn add_exponents<'a>(matrix: &'a Matrix, spans: &[Span<'a>]) -> Result<Vec<[i64; 2]>> {
    let mut least = vec![0.0; 1 + matrix.shape().columns];
    for (column, least) in least[1..].iter_mut().enumerate() {
        let (shift, scale) = matrix.frame().of(column);
        *least = SHIFT_ROUNDING * shift.abs() * scale;
    }
    let mut sums = vec![[0; 2]; least.len()];
    for_each_run(matrix, spans, TILE_ROWS, |rows| {
        for (i, row) in rows.span.rows.clone().enumerate() {
            if rows.span.block.weight(row) > 0.0 {
                rows.for_each_in(i, |j, x| {
                    let counts = i64::from(x.abs() > least[j]);
                    sums[j][0] += counts;
                    sums[j][1] += counts * exponent(x);
                });
            }
        }
        Ok(())
    })?;
    Ok(sums)
}
