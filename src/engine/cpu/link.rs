//! From logits to loss, residual and curvature, a vector of rows at a time.

use crate::simd::{self, Real, Vector};
use fearless_simd::prelude::*;

/// The per-row values of one tile. Rows past the tile's end have weight zero.
pub struct Rows<T> {
    pub y: Vec<T>,
    pub s: Vec<T>,
    /// The weights of the rows that are held out. Those have zero in `s`.
    pub held_out: Vec<T>,
    /// Logits on the way in, residuals on the way out: a tile's height for each output.
    pub z: Vec<T>,
    pub h: Vec<T>,
}

impl<T: Real> Rows<T> {
    pub fn new(height: usize, outputs: usize) -> Self {
        let zeros = || vec![T::of(0.0); height];
        Self { y: zeros(), s: zeros(), held_out: zeros(), z: vec![T::of(0.0); height * outputs], h: zeros() }
    }
}

/// Two classes. Returns the sums of the loss, the held-out loss and h.
#[inline(always)]
pub fn logistic<S: Simd, T: Real>(simd: S, rows: &mut Rows<T>, count: usize) -> [f64; 3] {
    let (zero, one) = (simd::splat::<T, S>(simd, 0.0), simd::splat::<T, S>(simd, 1.0));
    let mut sums = [zero; 3];
    for at in (0..count).step_by(Vector::<T, S>::LEN) {
        let (z, y, s) = (simd::load(simd, &rows.z, at), simd::load(simd, &rows.y, at), simd::load(simd, &rows.s, at));
        // Everything comes from e = exp(−|z|), so that nothing overflows and small values keep their digits.
        let e = simd::exp_negative::<T, S>(simd, z.abs());
        let likelier = one / (one + e);
        let unlikelier = e * likelier;
        let negative = z.simd_lt(zero);
        let missed = negative.select(y, one - y);
        let loss = missed.mul_add(z.abs(), simd::log1p::<T, S>(simd, e));
        let r = s * negative.select(unlikelier - missed, missed - unlikelier);
        let h = s * likelier * unlikelier;
        simd::store(r, &mut rows.z, at);
        simd::store(h, &mut rows.h, at);
        sums[0] = loss.mul_add(s, sums[0]);
        sums[1] = loss.mul_add(simd::load(simd, &rows.held_out, at), sums[1]);
        sums[2] += h;
    }
    [sums[0].reduce_sum().wide(), sums[1].reduce_sum().wide(), sums[2].reduce_sum().wide()]
}

/// Many classes. Returns the sums of the loss, the held-out loss and h.
#[inline(always)]
pub fn softmax<S: Simd, T: Real>(simd: S, rows: &mut Rows<T>, count: usize) -> [f64; 3] {
    let (zero, one, height) = (simd::splat::<T, S>(simd, 0.0), simd::splat::<T, S>(simd, 1.0), rows.y.len());
    let (classes, mut sums) = (rows.z.len() / height, [zero; 3]);
    let halvings = simd::halvings(classes);
    for at in (0..count).step_by(Vector::<T, S>::LEN) {
        let (y, s) = (simd::load(simd, &rows.y, at), simd::load(simd, &rows.s, at));
        let (mut top, mut top_class, mut own) = (simd::load(simd, &rows.z, at), zero, zero);
        for k in 0..classes {
            let (z, class) = (simd::load(simd, &rows.z, k * height + at), simd::splat::<T, S>(simd, k as f64));
            (top_class, top, own) = (
                z.simd_gt(top).select(class, top_class),
                z.simd_gt(top).select(z, top),
                y.simd_eq(class).select(z, own),
            );
        }
        // The top class is left out of `rest`, so that a small 1 − p keeps its digits.
        let mut rest = zero;
        for k in 0..classes {
            let e = simd::exp_negative::<T, S>(simd, top - simd::load(simd, &rows.z, k * height + at));
            simd::store(e, &mut rows.z, k * height + at);
            rest += top_class.simd_eq(T::of(k as f64)).select(zero, e);
        }
        let (share, mut h) = (one / (one + rest), zero);
        for k in 0..classes {
            let e = simd::load(simd, &rows.z, k * height + at);
            let (p, others) = (e * share, top_class.simd_eq(T::of(k as f64)).select(rest, one + rest - e) * share);
            h = p.mul_add(others, h);
            simd::store(s * y.simd_eq(T::of(k as f64)).select(-others, p), &mut rows.z, k * height + at);
        }
        for _ in 0..halvings {
            rest /= one + (one + rest).sqrt();
        }
        let loss = simd::log1p::<T, S>(simd, rest).mul_add(T::of(f64::from(1 << halvings)), top - own);
        simd::store(s * h, &mut rows.h, at);
        sums[0] = loss.mul_add(s, sums[0]);
        sums[1] = loss.mul_add(simd::load(simd, &rows.held_out, at), sums[1]);
        sums[2] = h.mul_add(s, sums[2]);
    }
    [sums[0].reduce_sum().wide(), sums[1].reduce_sum().wide(), sums[2].reduce_sum().wide()]
}
