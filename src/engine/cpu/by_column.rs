//! Products of sparse rows with a matrix that has a value for each column and class.

use super::sparse::for_each_row;
use crate::matrix::{Sparse, with_values};
use crate::simd::{self, Real};
use rayon::prelude::*;
use std::ops::Range;

/// Columns that are turned from one layout into the other at a time, while they are in cache.
const STRIP: usize = 256;
/// A row's terms are added in runs of this length, which keeps a long row accurate in f32.
const RUN: usize = 256;
const PREFETCHED_BYTES: usize = 512;

/// Runs `$body` with `$n` as the most classes, up to 32, that divide `$stride` into whole groups.
macro_rules! in_groups {
    ($stride:expr, $n:ident => $body:expr) => {
        match $stride {
            stride if stride % 32 == 0 => {
                const $n: usize = 32;
                $body
            }
            stride if stride % 16 == 0 => {
                const $n: usize = 16;
                $body
            }
            _ => {
                const $n: usize = 4;
                $body
            }
        }
    };
}

/// All classes of one column lie side by side, so that an entry of a row reads or writes one stretch of memory.
pub struct ByColumn<T> {
    values: Vec<T>,
    stride: usize,
}

impl<T: Real> ByColumn<T> {
    pub fn zeros(columns: usize, classes: usize) -> Self {
        let stride = classes.next_multiple_of(if classes <= 8 { 4 } else { 16 });
        Self { values: vec![T::of(0.0); columns * stride], stride }
    }

    /// From the values of each class.
    pub fn of(classes: &[&[f64]]) -> Self {
        let mut matrix = Self::zeros(classes[0].len(), classes.len());
        let stride = matrix.stride;
        matrix.values.par_chunks_mut(STRIP * stride).enumerate().for_each(|(strip, out)| {
            for (class, values) in classes.iter().enumerate() {
                for (column, &value) in out.chunks_exact_mut(stride).zip(&values[strip * STRIP..]) {
                    column[class] = T::of(value);
                }
            }
        });
        matrix
    }

    /// The classes, padded to whole vectors.
    pub fn stride(&self) -> usize {
        self.stride
    }

    pub fn column(&self, column: usize) -> &[T] {
        &self.values[column * self.stride..][..self.stride]
    }

    /// out ← X·self, with [`Self::stride`] values for each row.
    #[inline(always)]
    pub fn multiply(&self, x: &Sparse, rows: Range<usize>, out: &mut [T]) {
        in_groups!(self.stride, N => self.multiply_in_groups::<N>(x, rows, out));
    }

    #[inline(always)]
    fn multiply_in_groups<const N: usize>(&self, x: &Sparse, rows: Range<usize>, out: &mut [T]) {
        let groups = self.stride / N;
        let w = self.values.as_chunks::<N>().0;
        let out = out.as_chunks_mut::<N>().0;
        for_each_row!(x, rows.clone(), |i, indices, value| {
            self.prefetch_row(x, rows.start + i + 2);
            for (group, out) in out[i * groups..][..groups].iter_mut().enumerate() {
                *out = [T::of(0.0); N];
                for (run, indices) in indices.chunks(RUN).enumerate() {
                    let mut sums = [T::of(0.0); N];
                    for (entry, &column) in indices.iter().enumerate() {
                        let x = T::of(value(run * RUN + entry).wide());
                        let w = &w[column as usize * groups + group];
                        sums = std::array::from_fn(|lane| sums[lane] + x * w[lane]);
                    }
                    *out = std::array::from_fn(|lane| out[lane] + sums[lane]);
                }
            }
        });
    }

    /// Asks for the start of each column that a row has.
    #[inline(always)]
    fn prefetch_row(&self, x: &Sparse, row: usize) {
        if row < x.rows() {
            for &column in &x.indices()[x.span(row..row + 1)] {
                simd::prefetch_all(&self.column(column as usize)[..self.stride.min(PREFETCHED_BYTES / size_of::<T>())]);
            }
        }
    }
}

impl ByColumn<f64> {
    /// Adds columns of zeros, until it has this many.
    pub fn widen_to(&mut self, columns: usize) {
        self.values.resize(columns * self.stride, 0.0);
    }

    /// self ← self + Xᵀ·R, where `r` has [`Self::stride`] values for each row. It is f64, since a column may be long.
    #[inline(always)]
    pub fn add_transposed_product<T: Real>(&mut self, x: &Sparse, rows: Range<usize>, r: &[T]) {
        in_groups!(self.stride, N => self.add_in_groups::<T, N>(x, rows, r));
    }

    #[inline(always)]
    fn add_in_groups<T: Real, const N: usize>(&mut self, x: &Sparse, rows: Range<usize>, r: &[T]) {
        let groups = self.stride / N;
        let r = r.as_chunks::<N>().0;
        for_each_row!(x, rows.clone(), |i, indices, value| {
            self.prefetch_row(x, rows.start + i + 2);
            let sums = self.values.as_chunks_mut::<N>().0;
            for (group, r) in r[i * groups..][..groups].iter().enumerate() {
                let r = r.map(T::wide);
                for (entry, &column) in indices.iter().enumerate() {
                    let x = value(entry).wide();
                    let sums = &mut sums[column as usize * groups + group];
                    *sums = std::array::from_fn(|lane| sums[lane] + x * r[lane]);
                }
            }
        });
    }
}

/// Adds the matrices, in order, to the values of each class.
pub fn add_up(matrices: &[&ByColumn<f64>], classes: &mut [&mut [f64]]) {
    // A cache line holds this many classes of a column.
    const LINE: usize = 8;
    classes.par_chunks_mut(LINE).enumerate().for_each(|(line, classes)| {
        for first in (0..classes[0].len()).step_by(STRIP) {
            for matrix in matrices.iter().filter(|matrix| !matrix.values.is_empty()) {
                let strip = &matrix.values[first * matrix.stride..];
                for (class, totals) in classes.iter_mut().enumerate() {
                    for (total, column) in totals[first..].iter_mut().zip(strip.chunks_exact(matrix.stride)).take(STRIP)
                    {
                        *total += column[line * LINE + class];
                    }
                }
            }
        }
    });
}
