//! Draws a tile's rows for a Gram matrix or a sketch, while they are in cache.

use super::gram::Pick;
use super::link::{Rows, TILE_ROWS};
use crate::engine::sketch::{EXTRA_PAIRS, Pair, SketchWriter};
use crate::engine::{Gram, Sampling};
use crate::matrix::{Affine, Span};
use crate::random;
use crate::simd::{self, Real, Vector};
use fearless_simd::prelude::*;

const ROWS_PER_COPY: usize = 8;

/// What one request has drawn from one piece.
#[derive(Default)]
pub struct Draws<'a> {
    pub picks: Vec<Pick<'a>>,
    pub writer: SketchWriter,
    /// The tile's drawn rows, and the pairs of each of its rows.
    drawn: Vec<usize>,
    pairs: Vec<Vec<Pair>>,
}

impl<'a> Draws<'a> {
    /// Draws rows in proportion to h.
    #[inline(always)]
    pub fn add_picks<T: Real>(&mut self, span: &Span<'a>, rows: &Rows<T>, gram: Gram) {
        self.draw_rows(span, gram.seed, |i| gram.rate * rows.h[i].wide());
        for &i in &self.drawn {
            let weight = rows.h[i].wide().max(1.0 / gram.rate);
            self.picks.push(Pick { block: span.block, row: span.rows.start + i, weight });
        }
    }

    #[inline(always)]
    fn draw_rows(&mut self, span: &Span, seed: u32, chance: impl Fn(usize) -> f64) {
        let mut chances = [0f32; TILE_ROWS];
        let chances = &mut chances[..span.rows.len()];
        for (i, out) in chances.iter_mut().enumerate() {
            *out = chance(i) as f32;
        }
        self.drawn.clear();
        random::for_each_drawn(seed, span.base + span.rows.start, chances, |i| self.drawn.push(i));
    }

    /// Two classes. `rows.z` has the residuals.
    #[inline(always)]
    pub fn add_pairs_of_two<T: Real>(&mut self, span: &Span, rows: &Rows<T>, logits: &[T], sampling: Sampling) {
        let chance = |i: usize| sampling.rate * rows.z[i].wide().abs().max(rows.h[i].wide());
        self.draw_rows(span, sampling.seed, chance);
        self.pairs.resize(TILE_ROWS, Vec::new());
        for &i in &self.drawn {
            let z = logits[i].wide();
            let top = u32::from(z > 0.0);
            let odds = (-z.abs()).exp();
            let weight = sampling.rate * rows.s[i].wide() / chance(i).min(1.0) / (1.0 + odds);
            self.pairs[i].clear();
            self.pairs[i].push(Pair { class: top, weight: weight as f32 });
            self.pairs[i].push(Pair { class: 1 - top, weight: (weight * odds) as f32 });
        }
    }

    /// Many classes. `rows.z` has s·p.
    #[inline(always)]
    pub fn add_pairs_of_many<S: Simd, T: Real>(&mut self, simd: S, span: &Span, rows: &Rows<T>, sampling: Sampling) {
        let chance = |i: usize| sampling.rate * rows.s[i].wide() * rows.missed[i].wide();
        self.draw_rows(span, sampling.seed, chance);
        self.pairs.resize(TILE_ROWS, Vec::new());

        // A class's chance is min(1, reach·s·p), and its weight is scale·s·p divided by that.
        let mut scale = [0.0; TILE_ROWS];
        let mut reach = [T::of(0.0); TILE_ROWS];
        let mut position = [T::of(0.0); TILE_ROWS];
        let seed = sampling.seed_of_pairs();
        for &i in &self.drawn {
            scale[i] = sampling.rate / chance(i).min(1.0);
            reach[i] = T::of(scale[i].max((1.0 / rows.missed[i].wide() + EXTRA_PAIRS) / rows.s[i].wide()));
            position[i] = T::of(random::uniform(seed, span.base + span.rows.start + i).into());
            let top = rows.top[i].wide() as usize;
            let label = rows.y[i].wide() as usize;
            let certain = |k: usize| Pair { class: k as u32, weight: (scale[i] * rows.of_class(k)[i].wide()) as f32 };
            self.pairs[i].clear();
            self.pairs[i].push(certain(top));
            if label != top {
                self.pairs[i].push(certain(label));
            }
        }

        let lanes = Vector::<T, S>::LEN;
        let zero = simd::splat::<T, S>(simd, 0.0);
        let one = simd::splat::<T, S>(simd, 1.0);
        for together in self.drawn.chunk_by(|a, b| a / lanes == b / lanes) {
            let at = together[0] / lanes * lanes;
            let top = simd::load(simd, &rows.top, at);
            let label = simd::load(simd, &rows.y, at);
            let reach = simd::load(simd, &reach, at);
            let mut position = simd::load(simd, &position, at);
            for k in 0..rows.outputs() {
                let class = T::of(k as f64);
                let is_kept_already = top.simd_eq(class) | label.simd_eq(class);
                let chance = (simd::load(simd, rows.of_class(k), at) * reach).min(one);
                position += is_kept_already.select(zero, chance);
                let is_drawn = position.simd_ge(one);
                position -= is_drawn.select(one, zero);
                let mut bits = is_drawn.to_bitmask();
                while bits != 0 {
                    let lane = bits.trailing_zeros() as usize;
                    let weight = scale[at + lane] * rows.of_class(k)[at + lane].wide() / chance[lane].wide();
                    self.pairs[at + lane].push(Pair { class: k as u32, weight: weight as f32 });
                    bits &= bits - 1;
                }
            }
        }
    }

    /// Copies the rows whose pairs were just drawn into the sketch.
    #[inline(always)]
    pub fn copy_rows(&mut self, span: &Span, affine: &Affine, sampling: Sampling) {
        for drawn in self.drawn.chunks(ROWS_PER_COPY) {
            let rows = drawn.iter().map(|&i| (span.rows.start + i, &self.pairs[i][..]));
            self.writer.copy_rows(span.block, affine, sampling.head, rows);
        }
    }
}
