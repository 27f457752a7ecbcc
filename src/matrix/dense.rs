//! The dense columns of a block, and the one conversion of any layout into row-major tiles.

use super::{Affine, Frame, Values, with_values};
use crate::simd::{self, MAX_LANES, Real, Vector};
use fearless_simd::{dispatch, prelude::*};
use std::ops::Range;

/// How a dense array lies in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// Row after row, as in C.
    RowMajor,
    /// Column after column, as in Fortran.
    ColumnMajor,
}

/// A dense array.
#[derive(Clone)]
pub struct Dense {
    /// `rows * columns` values.
    pub values: Values,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns, which may be zero.
    pub columns: usize,
    /// The layout of `values`.
    pub order: Order,
    /// The units of `values`.
    #[doc(hidden)]
    pub frame: Frame,
}

impl Dense {
    /// An array in the data's own units.
    pub fn new(values: impl Into<Values>, rows: usize, columns: usize, order: Order) -> Self {
        let values = values.into();
        assert_eq!(values.count(), rows * columns);
        Self { values, rows, columns, order, frame: Frame::identity(columns) }
    }

    /// The dense part of a block that has only sparse columns.
    #[doc(hidden)]
    pub fn without_columns(rows: usize) -> Self {
        Self::new(Vec::<f32>::new(), rows, 0, Order::RowMajor)
    }

    /// The steps to the next row and to the next column.
    pub(crate) fn strides(&self) -> (usize, usize) {
        match self.order {
            Order::RowMajor => (self.columns, 1),
            Order::ColumnMajor => (1, self.rows),
        }
    }

    /// One value, in the data's own units.
    #[doc(hidden)]
    pub fn at(&self, row: usize, column: usize) -> f64 {
        let (row_stride, column_stride) = self.strides();
        let stored = self.values.at(row * row_stride + column * column_stride);
        stored / self.frame.scale[column] + self.frame.shift[column]
    }

    /// The row and column of the first NaN or infinity.
    pub(crate) fn first_non_finite(&self) -> Option<(usize, usize)> {
        let index = with_values!(&self.values, values => values.iter().position(|x| !x.is_finite()))?;
        Some(match self.order {
            Order::RowMajor => (index / self.columns, index % self.columns),
            Order::ColumnMajor => (index % self.rows, index / self.rows),
        })
    }

    /// The stored values, if they are row-major and of type `T`.
    pub(crate) fn as_rows_of<T: Real>(&self) -> Option<&[T]> {
        let same = with_values!(&self.values, values => {
            (values.first().map(size_of_val) == Some(size_of::<T>())).then(|| bytemuck::cast_slice(values))
        });
        same.filter(|_| self.order == Order::RowMajor)
    }

    /// Writes consecutive rows, mapped by `affine`, `stride` apart. Padding is left as it is.
    #[doc(hidden)]
    pub fn tile<T: Real>(&self, rows: Range<usize>, affine: &Affine, out: &mut [T], stride: usize) {
        match self.order {
            Order::RowMajor => self.gather(rows, affine, out, stride),
            Order::ColumnMajor => with_values!(&self.values, values => dispatch!(
                simd::level(), simd => transpose(simd, values, self.rows, rows, affine, out, stride)
            )),
        }
    }

    /// As [`Self::tile`], for any rows.
    #[doc(hidden)]
    pub fn gather<T: Real>(
        &self,
        rows: impl Iterator<Item = usize> + Clone,
        affine: &Affine,
        out: &mut [T],
        stride: usize,
    ) {
        if self.columns == 0 {
            return;
        }
        with_values!(&self.values, values => match self.order {
            Order::RowMajor => dispatch!(simd::level(), _ => gather_rows(values, rows, affine, out, stride)),
            Order::ColumnMajor => {
                for (j, column) in values.chunks(self.rows).enumerate() {
                    for (row, out) in rows.clone().zip(out.chunks_mut(stride)) {
                        out[j] = T::of(column[row].wide() * affine.factor[j] + affine.term[j]);
                    }
                }
            }
        });
    }
}

#[inline(always)]
fn gather_rows<U: Real, T: Real>(
    values: &[U],
    rows: impl Iterator<Item = usize> + Clone,
    affine: &Affine,
    out: &mut [T],
    stride: usize,
) {
    let columns = affine.factor.len();
    let line = 64 / size_of::<U>();
    let mut ahead = rows.clone().skip((64 * line / columns).clamp(1, 32));
    for (row, out) in rows.zip(out.chunks_mut(stride)) {
        let next = values.as_ptr().wrapping_add(ahead.next().unwrap_or(row) * columns);
        for offset in (0..(columns + line - 1).min(32 * line)).step_by(line) {
            simd::prefetch(next.wrapping_add(offset));
        }
        let source = values[row * columns..][..columns].iter().zip(&affine.factor).zip(&affine.term);
        for (out, ((value, factor), term)) in out.iter_mut().zip(source) {
            *out = T::of(value.wide() * factor + term);
        }
    }
}

/// Converts a strip of columns at a time, and turns it in squares of one vector a side.
#[inline(always)]
fn transpose<S: Simd, U: Real, T: Real>(
    simd: S,
    values: &[U],
    height: usize,
    rows: Range<usize>,
    affine: &Affine,
    out: &mut [T],
    stride: usize,
) {
    let (lanes, columns) = (Vector::<T, S>::LEN, affine.factor.len());
    let padded = rows.len().next_multiple_of(lanes);
    let mut strip = vec![T::of(0.0); lanes * padded];
    for first in (0..columns).step_by(lanes) {
        let width = lanes.min(columns - first);
        for (j, strip) in (first..first + width).zip(strip.chunks_mut(padded.max(1))) {
            let upcoming = ((j + 4) % columns) * height + (j + 4) / columns * rows.len() + rows.start;
            for offset in (0..rows.len()).step_by(64 / size_of::<U>()) {
                simd::prefetch(values.as_ptr().wrapping_add(upcoming + offset));
            }
            let (factor, term) = (affine.factor[j], affine.term[j]);
            for (out, value) in strip.iter_mut().zip(&values[j * height..][rows.clone()]) {
                *out = T::of(value.wide() * factor + term);
            }
        }
        let inside = Vector::<T, S>::from_fn(simd, |lane| T::of(lane as f64)).simd_lt(T::of(width as f64));
        for top in (0..padded).step_by(lanes) {
            let mut square = [simd::splat::<T, S>(simd, 0.0); MAX_LANES];
            for (j, column) in square[..lanes].iter_mut().enumerate() {
                *column = simd::load(simd, &strip, j * padded + top);
            }
            for _ in 0..lanes.ilog2() {
                let before = square;
                for i in 0..lanes / 2 {
                    (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + lanes / 2]);
                }
            }
            for (i, &row) in square[..lanes.min(rows.len() - top)].iter().enumerate() {
                let at = (top + i) * stride + first;
                if width == lanes {
                    simd::store(row, out, at);
                } else if first + lanes <= stride {
                    simd::store(inside.select(row, simd::load(simd, out, at)), out, at);
                } else {
                    out[at..at + width].copy_from_slice(&row.as_slice()[..width]);
                }
            }
        }
    }
}
