//! From logits to loss, residual and curvature, a vector of rows at a time.

use crate::engine::{LEAST_CURVATURE, Request, Want};
use crate::matrix::Span;
use crate::simd::{self, MAX_LANES, Real, Vector};
use fearless_simd::prelude::*;

/// The most rows of a tile.
pub const TILE_ROWS: usize = 128;
/// From one class's logits to the next one's. A power of two would put them all into the same sets of the cache.
pub const CLASS_STRIDE: usize = TILE_ROWS + MAX_LANES;

/// The per-row values of one tile.
pub struct Rows<T> {
    /// The tile's rows, rounded up to whole vectors. Those past its end have weight zero.
    pub count: usize,
    /// Packed labels.
    pub y: Vec<T>,
    pub s: Vec<T>,
    /// The weights of the rows that are held out. Those have zero in `s`.
    pub held_out: Vec<T>,
    /// Logits on the way in, residuals on the way out, [`CLASS_STRIDE`] apart for each output.
    pub z: Vec<T>,
    pub h: Vec<T>,
    /// With many classes: the likeliest one, and 1 − p of the label.
    pub top: Vec<T>,
    pub missed: Vec<T>,
}

/// Sums over a tile's rows.
pub struct Totals {
    pub loss: f64,
    pub held_out_loss: f64,
    pub h: f64,
}

impl<T: Real> Rows<T> {
    pub fn new(outputs: usize) -> Self {
        let zeros = || vec![T::of(0.0); TILE_ROWS];
        let z = vec![T::of(0.0); CLASS_STRIDE * outputs];
        Self { count: 0, y: zeros(), s: zeros(), held_out: zeros(), z, h: zeros(), top: zeros(), missed: zeros() }
    }

    #[inline(always)]
    pub fn outputs(&self) -> usize {
        self.z.len() / CLASS_STRIDE
    }

    /// One output's part of `z`.
    #[inline(always)]
    pub fn of_class(&self, output: usize) -> &[T] {
        &self.z[output * CLASS_STRIDE..][..TILE_ROWS]
    }

    /// Fills in labels and weights, and starts each logit at the intercept plus the offset.
    #[inline(always)]
    pub fn load(&mut self, span: &Span, request: &Request) {
        let block = span.block;
        let count = span.rows.len().next_multiple_of(MAX_LANES);
        self.count = count;
        for (out, &y) in self.y.iter_mut().zip(&block.labels[span.rows.clone()]) {
            *out = T::of(y.into());
        }
        if block.minorities.is_some() {
            for (out, row) in self.y.iter_mut().zip(span.rows.clone()) {
                *out = T::of(block.packed_label(row));
            }
        }
        self.s[..count].fill(T::of(1.0));
        if let Some(weights) = &block.weights {
            for (out, &s) in self.s.iter_mut().zip(&weights[span.rows.clone()]) {
                *out = T::of(s);
            }
        }
        self.s[span.rows.len()..count].fill(T::of(0.0));

        let outputs = self.outputs();
        let width = request.coefficients.len() / outputs;
        for (z, output) in self.z.chunks_mut(CLASS_STRIDE).zip(request.coefficients.chunks(width)) {
            z[..count].fill(T::of(output[0]));
        }
        if let Some(offsets) = &block.offsets
            && outputs == 1
            && !matches!(request.want, Want::LargestLogit)
        {
            for (z, offset) in self.z.iter_mut().zip(&offsets[span.rows.clone()]) {
                *z = T::of(request.coefficients[0] + offset);
            }
        }

        self.held_out[..count].fill(T::of(0.0));
        if let (Some(folds), Some(held_out)) = (&block.folds, request.held_out) {
            for ((s, aside), &fold) in self.s.iter_mut().zip(&mut self.held_out).zip(&folds[span.rows.clone()]) {
                *aside = if fold == held_out { *s } else { T::of(0.0) };
                *s = if fold == held_out { T::of(0.0) } else { *s };
            }
        }
    }

    /// The largest spread of a row's logits. With one output, the other class's logit is zero.
    #[inline(always)]
    pub fn largest_spread(&self) -> f64 {
        let first = |i: usize| if self.outputs() == 1 { 0.0 } else { self.z[i].wide() };
        let mut low = [0.0; TILE_ROWS];
        let mut high = [0.0; TILE_ROWS];
        for z in self.z.chunks(CLASS_STRIDE) {
            for (i, z) in z[..self.count].iter().enumerate() {
                low[i] = f64::min(low[i], z.wide() - first(i));
                high[i] = f64::max(high[i], z.wide() - first(i));
            }
        }
        // The bits of non-negative floats order as the floats do, and integers' maxima vectorise.
        let bits = |i: usize| if self.s[i].wide() > 0.0 { (high[i] - low[i]).to_bits() } else { 0 };
        f64::from_bits((0..self.count).map(bits).fold(0, u64::max))
    }
}

#[inline(always)]
fn totals<S: Simd, T: Real>([loss, held_out_loss, h]: [Vector<T, S>; 3]) -> Totals {
    Totals {
        loss: loss.reduce_sum().wide(),
        held_out_loss: held_out_loss.reduce_sum().wide(),
        h: h.reduce_sum().wide(),
    }
}

/// Two classes. Leaves the residuals in `z`.
#[inline(always)]
pub fn logistic<S: Simd, T: Real>(simd: S, rows: &mut Rows<T>) -> Totals {
    let zero = simd::splat::<T, S>(simd, 0.0);
    let one = simd::splat::<T, S>(simd, 1.0);
    let mut sums = [zero; 3];
    for at in (0..rows.count).step_by(Vector::<T, S>::LEN) {
        let z = simd::load(simd, &rows.z, at);
        let y = simd::load(simd, &rows.y, at);
        let s = simd::load(simd, &rows.s, at);
        // Everything comes from e = exp(−|z|), so that nothing overflows and small values keep their digits.
        let e = simd::exp_negative::<T, S>(simd, z.abs());
        let likelier = one / (one + e);
        let unlikelier = e * likelier;
        let negative = z.simd_lt(zero);
        // The share of the class that z does not predict.
        let is_packed = y.simd_lt(zero);
        let missed = negative.select(is_packed.select(one + y, y), is_packed.select(zero, one) - y);
        let loss = missed.mul_add(z.abs(), simd::log1p::<T, S>(simd, e));
        let r = s * negative.select(unlikelier - missed, missed - unlikelier);
        let h = s * (likelier * unlikelier).max((missed - unlikelier) * T::of(LEAST_CURVATURE));
        simd::store(r, &mut rows.z, at);
        simd::store(h, &mut rows.h, at);
        sums[0] = loss.mul_add(s, sums[0]);
        sums[1] = loss.mul_add(simd::load(simd, &rows.held_out, at), sums[1]);
        sums[2] += h;
    }
    totals::<S, T>(sums)
}

/// Many classes. Leaves s·p in `z`, which [`subtract_labels`] turns into the residuals.
#[inline(always)]
pub fn softmax<S: Simd, T: Real>(simd: S, rows: &mut Rows<T>) -> Totals {
    let zero = simd::splat::<T, S>(simd, 0.0);
    let one = simd::splat::<T, S>(simd, 1.0);
    let halvings = simd::halvings(rows.outputs());
    let mut sums = [zero; 3];
    for at in (0..rows.count).step_by(Vector::<T, S>::LEN) {
        let y = simd::load(simd, &rows.y, at);
        let s = simd::load(simd, &rows.s, at);
        let mut top = simd::load(simd, &rows.z, at);
        let mut top_class = zero;
        let mut own = zero;
        let mut class = zero;
        for z in rows.z.chunks_exact(CLASS_STRIDE) {
            let z = simd::load(simd, z, at);
            top_class = z.simd_gt(top).select(class, top_class);
            top = z.simd_gt(top).select(z, top);
            own = y.simd_eq(class).select(z, own);
            class += one;
        }
        // The top class is left out of `rest`, so that a small 1 − p keeps its digits.
        let mut rest = zero;
        let mut squares = zero;
        class = zero;
        for z in rows.z.chunks_exact_mut(CLASS_STRIDE) {
            let e = simd::exp_negative::<T, S>(simd, top - simd::load(simd, z, at));
            simd::store(e, z, at);
            let other = top_class.simd_eq(class).select(zero, e);
            rest += other;
            squares = other.mul_add(other, squares);
            class += one;
        }
        let share = one / (one + rest);
        for z in rows.z.chunks_exact_mut(CLASS_STRIDE) {
            simd::store(simd::load(simd, z, at) * (s * share), z, at);
        }
        // Σ p(1 − p) = 1 − Σ p²
        let h = s * (rest * (rest + one + one) - squares) * share * share;
        let own_share = simd::exp_negative::<T, S>(simd, top - own);
        let missed = y.simd_eq(top_class).select(rest, one + rest - own_share) * share;
        for _ in 0..halvings {
            rest /= one + (one + rest).sqrt();
        }
        let loss = simd::log1p::<T, S>(simd, rest).mul_add(T::of(f64::from(1 << halvings)), top - own);
        simd::store(h, &mut rows.h, at);
        simd::store(top_class, &mut rows.top, at);
        simd::store(missed, &mut rows.missed, at);
        sums[0] = loss.mul_add(s, sums[0]);
        sums[1] = loss.mul_add(simd::load(simd, &rows.held_out, at), sums[1]);
        sums[2] += h;
    }
    totals::<S, T>(sums)
}

#[inline(always)]
pub fn subtract_labels<T: Real>(rows: &mut Rows<T>) {
    for i in 0..rows.count {
        let label = rows.y[i].wide() as usize;
        rows.z[label * CLASS_STRIDE + i] = T::of(-1.0) * rows.s[i] * rows.missed[i];
    }
}
