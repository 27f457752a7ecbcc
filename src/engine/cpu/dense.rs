//! Logits and column sums of a row-major tile.

use crate::simd::{self, MAX_LANES, Real, Vector};
use fearless_simd::prelude::*;

/// The kernels take this many rows at a time.
pub const ROW_GROUP: usize = 4;

/// The values in `T`, with zeros up to whole vectors.
pub fn padded<T: Real>(values: &[f64]) -> Vec<T> {
    let mut padded: Vec<T> = values.iter().map(|&value| T::of(value)).collect();
    padded.resize(values.len().next_multiple_of(MAX_LANES), T::of(0.0));
    padded
}

/// Moves recent sums to their totals.
pub fn flush<T: Real>(recent: &mut [T], totals: &mut [f64]) {
    for (total, recent) in totals.iter_mut().zip(&*recent) {
        *total += recent.wide();
    }
    recent.fill(T::of(0.0));
}

/// Rows whose values become x·factor + term as they are loaded.
/// A row's last vector runs on into the next row, where the factor is zero.
#[derive(Clone, Copy)]
pub struct Tile<'a, T> {
    values: &'a [T],
    stride: usize,
    /// A multiple of [`ROW_GROUP`].
    rows: usize,
    factor: &'a [T],
    term: &'a [T],
    columns: usize,
    /// How far ahead the next tile lies, in values. Each of the two kernels prefetches half of it.
    ahead: usize,
}

impl<'a, T: Real> Tile<'a, T> {
    /// Returns `None` if the last row's vectors would run past the end of `values`.
    pub fn new(values: &'a [T], stride: usize, rows: usize, columns: usize, units: &'a [Vec<T>; 2]) -> Option<Self> {
        let padded = columns.next_multiple_of(MAX_LANES);
        assert!(rows > 0 && rows.is_multiple_of(ROW_GROUP) && units.iter().all(|units| units.len() == padded));
        let tile = Self { values, stride, rows, factor: &units[0], term: &units[1], columns, ahead: rows * stride };
        ((rows - 1) * stride + padded <= values.len()).then_some(tile)
    }

    /// The same tile, for a kernel that has nothing to fetch.
    pub fn without_prefetch(self) -> Self {
        Self { ahead: 0, ..self }
    }

    /// # Safety
    /// `row < self.rows`, and `column` is a multiple of the lane count below `self.columns`.
    #[inline(always)]
    unsafe fn load<S: Simd>(&self, simd: S, row: usize, column: usize) -> Vector<T, S> {
        // SAFETY: `new` checked that the last row has room for its padded width.
        unsafe { unchecked(simd, self.values, row * self.stride + column) }
    }

    /// Where to start prefetching one half of the next tile, and the step for each vector that is loaded.
    #[inline(always)]
    fn next_half(&self, half: usize, lanes: usize) -> (*const u8, usize) {
        let bytes = self.ahead * size_of::<T>();
        let start = self.values.as_ptr().cast::<u8>().wrapping_add(bytes + half * bytes / 2);
        (start, (bytes / 2).div_ceil(self.rows * self.columns.div_ceil(lanes).max(1)))
    }
}

/// # Safety
/// A whole vector must lie in `values` from `at` on.
#[inline(always)]
unsafe fn unchecked<S: Simd, T: Real>(simd: S, values: &[T], at: usize) -> Vector<T, S> {
    // SAFETY: the caller's promise.
    Vector::<T, S>::from_slice(simd, unsafe { values.get_unchecked(at..at + Vector::<T, S>::LEN) })
}

/// z += X·w, for one vector of rows at a time.
#[inline(always)]
pub fn add_logits<S: Simd, T: Real>(simd: S, tile: Tile<T>, w: &[T], z: &mut [T]) {
    let lanes = Vector::<T, S>::LEN;
    assert_eq!(w.len(), tile.factor.len());
    let (mut next, step) = tile.next_half(0, lanes);
    for top in (0..tile.rows).step_by(lanes) {
        let mut dots = [simd::splat::<T, S>(simd, 0.0); MAX_LANES];
        for (group, dots) in dots[..lanes].chunks_mut(ROW_GROUP).enumerate() {
            let mut column = if top + ROW_GROUP * group < tile.rows { 0 } else { tile.columns };
            while column < tile.columns {
                // SAFETY: `column` stays below the width, which the three slices cover with their padding.
                let (factor, term, w) = unsafe {
                    (
                        unchecked(simd, tile.factor, column),
                        unchecked(simd, tile.term, column),
                        unchecked(simd, w, column),
                    )
                };
                simd::prefetch(next);
                simd::prefetch(next.wrapping_add(2 * step));
                next = next.wrapping_add(4 * step);
                for (i, dot) in dots.iter_mut().enumerate() {
                    // SAFETY: the loops stay within the tile.
                    *dot = unsafe { tile.load(simd, top + ROW_GROUP * group + i, column) }
                        .mul_add(factor, term)
                        .mul_add(w, *dot);
                }
                column += lanes;
            }
        }
        // Adding neighbours, log₂(lanes) times over, leaves row i's sum in lane i.
        macro_rules! halve {
            ($($count:literal),*) => {$(
                if lanes > $count {
                    for i in 0..$count {
                        let (even, odd) = dots[2 * i].deinterleave(dots[2 * i + 1]);
                        dots[i] = even + odd;
                    }
                }
            )*};
        }
        halve!(8, 4, 2, 1);
        simd::store(simd::load(simd, z, top) + dots[0], z, top);
    }
}

/// Adds Σ r·x to the first of `sums` and, with `CURVATURE`, Σ h·x and Σ h·x² to the next two.
#[inline(always)]
pub fn add_column_sums<S: Simd, T: Real, const CURVATURE: bool>(
    simd: S,
    tile: Tile<T>,
    (r, h): (&[T], &[T]),
    sums: &mut [Vec<T>],
) {
    let lanes = Vector::<T, S>::LEN;
    let (mut next, step) = tile.next_half(1, lanes);
    let (r, h) = (r[..tile.rows].as_chunks::<ROW_GROUP>().0, h[..tile.rows].as_chunks::<ROW_GROUP>().0);
    for column in (0..tile.columns).step_by(lanes) {
        let (factor, term) = (simd::load(simd, tile.factor, column), simd::load(simd, tile.term, column));
        let mut parts = [[simd::splat::<T, S>(simd, 0.0); 4]; 3];
        for (group, (r, h)) in r.iter().zip(h).enumerate() {
            simd::prefetch(next);
            simd::prefetch(next.wrapping_add(2 * step));
            next = next.wrapping_add(4 * step);
            for i in 0..ROW_GROUP {
                // SAFETY: both loops stay within the tile.
                let x = unsafe { tile.load(simd, ROW_GROUP * group + i, column) }.mul_add(factor, term);
                parts[0][i] = x.mul_add(r[i], parts[0][i]);
                if CURVATURE {
                    let hx = x * h[i];
                    parts[1][i % 2] += hx;
                    parts[2][i] = hx.mul_add(x, parts[2][i]);
                }
            }
        }
        for (sums, [a, b, c, d]) in sums.iter_mut().zip(parts).take(if CURVATURE { 3 } else { 1 }) {
            simd::store(simd::load(simd, sums, column) + ((a + b) + (c + d)), sums, column);
        }
    }
}
