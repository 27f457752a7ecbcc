//! Dense rows in 16 bits a value, as whole multiples of a step that each row has for itself.
//!
//! A sketch's products are bound by memory, and this halves it. The rounding adds about 1e-10 of a row's largest
//! square to each column's curvature, which is less than f32 resolves.
//!
//! Word j of a row has value j in its low half, and value j + (the number of words) in its high half.

use crate::simd::{self, MAX_LANES};
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

/// A row's length must be a multiple of this.
pub const ROW_MULTIPLE: usize = 2 * MAX_LANES;
/// Unpacking leaves a value in the high half of its word.
const HALF_WORD: f32 = 65_536.0;
const HIGH_HALF: i32 = !0xffff;

/// Rows of one length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PackedRows {
    words: Vec<i32>,
    /// What each row's unpacked words are multiplied by.
    scales: Vec<f32>,
    words_per_row: usize,
}

/// One of them.
#[derive(Clone, Copy)]
pub struct PackedRow<'a> {
    words: &'a [i32],
    scale: f32,
}

impl PackedRows {
    /// For rows of this length, with room for some bytes.
    pub fn with_capacity(length: usize, bytes: usize) -> Self {
        assert!(length.is_multiple_of(ROW_MULTIPLE));
        let words = Vec::with_capacity(if length > 0 { bytes / size_of::<i32>() } else { 0 });
        Self { words, scales: Vec::new(), words_per_row: length / 2 }
    }

    /// Adds a row.
    #[inline(always)]
    pub fn push(&mut self, row: &[f32]) {
        // Adding this rounds to a whole number, and leaves it in the low bits.
        const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
        let largest = f32::from_bits(row.iter().map(|x| x.abs().to_bits()).fold(0, u32::max)).max(1e-20);
        let steps = f32::from(i16::MAX) / largest;
        let rounded = |x: f32| (x * steps + ROUNDER).to_bits() as i32;
        let (low, high) = row.split_at(self.words_per_row);
        let start = self.words.len();
        self.words.resize(start + self.words_per_row, 0);
        for ((word, &low), &high) in self.words[start..].iter_mut().zip(low).zip(high) {
            *word = (rounded(low) & !HIGH_HALF) | (rounded(high) << 16);
        }
        self.scales.push(1.0 / (steps * HALF_WORD));
    }

    /// The row with this number.
    #[inline(always)]
    pub fn row(&self, row: usize) -> PackedRow<'_> {
        PackedRow { words: &self.words[row * self.words_per_row..][..self.words_per_row], scale: self.scales[row] }
    }

    /// The words of all rows, to count or prefetch.
    pub fn words(&self) -> &[i32] {
        &self.words
    }
}

impl PackedRow<'_> {
    /// Asks for its memory.
    #[inline(always)]
    pub fn prefetch(self) {
        simd::prefetch_all(self.words);
    }

    /// Writes its values.
    #[inline(always)]
    pub fn unpack(self, out: &mut [f32]) {
        let (low, high) = out.split_at_mut(self.words.len());
        for ((low, high), word) in low.iter_mut().zip(high).zip(self.words) {
            *low = (word << 16) as f32 * self.scale;
            *high = (word & HIGH_HALF) as f32 * self.scale;
        }
    }

    /// The low and high values of the words from `at` on, without the scale.
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, at: usize) -> [S::f32s; 2] {
        let words = S::i32s::from_slice(simd, &self.words[at..at + S::i32s::LEN]);
        [S::f32s::float_from(words << 16), S::f32s::float_from(words & HIGH_HALF)]
    }
}

/// The dot product of each row with `v`.
#[inline(always)]
pub fn dots<S: Simd, const N: usize>(simd: S, rows: [PackedRow; N], v: &[f32]) -> [f32; N] {
    let half = v.len() / 2;
    let rows = rows.map(|row| PackedRow { words: &row.words[..half], ..row });
    let lanes = S::f32s::LEN;
    let mut sums = [[S::f32s::splat(simd, 0.0); 2]; N];
    for (step, (low, high)) in v[..half].chunks_exact(lanes).zip(v[half..].chunks_exact(lanes)).enumerate() {
        let v = [S::f32s::from_slice(simd, low), S::f32s::from_slice(simd, high)];
        for i in 0..N {
            let x = rows[i].load(simd, step * lanes);
            sums[i] = [x[0].mul_add(v[0], sums[i][0]), x[1].mul_add(v[1], sums[i][1])];
        }
    }
    let mut products = [0.0; N];
    for i in 0..N {
        products[i] = rows[i].scale * (sums[i][0] + sums[i][1]).reduce_sum();
    }
    products
}

/// sums ← sums + Σ factor·row
#[inline(always)]
pub fn add_scaled<S: Simd, const N: usize>(simd: S, rows: [PackedRow; N], factors: [f32; N], sums: &mut [f32]) {
    let half = sums.len() / 2;
    let rows = rows.map(|row| PackedRow { words: &row.words[..half], ..row });
    let lanes = S::f32s::LEN;
    let (low, high) = sums.split_at_mut(half);
    for (step, (low, high)) in low.chunks_exact_mut(lanes).zip(high.chunks_exact_mut(lanes)).enumerate() {
        let mut totals = [S::f32s::from_slice(simd, low), S::f32s::from_slice(simd, high)];
        for i in 0..N {
            let x = rows[i].load(simd, step * lanes);
            let factor = factors[i] * rows[i].scale;
            totals = [x[0].mul_add(factor, totals[0]), x[1].mul_add(factor, totals[1])];
        }
        totals[0].store_slice(low);
        totals[1].store_slice(high);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    #[test]
    fn rows_keep_fifteen_bits_and_exact_zeros() {
        for size in [1e-12, 1.0, 1e12] {
            let row: Vec<f32> = (0..96).map(|j| if j % 7 == 0 { 0.0 } else { size * random::normal(1, j) }).collect();
            let mut rows = PackedRows::with_capacity(96, 0);
            rows.push(&[0.0; 96]);
            rows.push(&row);
            let mut back = [1.0; 96];
            rows.row(0).unpack(&mut back);
            assert_eq!(back, [0.0; 96]);
            rows.row(1).unpack(&mut back);
            let largest = row.iter().fold(0f32, |largest, x| largest.max(x.abs()));
            for (back, x) in back.iter().zip(&row) {
                assert!((back - x).abs() <= largest / 65_000.0 && (*x != 0.0 || *back == 0.0), "{x} became {back}");
            }
        }
    }
}
