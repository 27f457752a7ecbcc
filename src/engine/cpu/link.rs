//! From logits to loss, residual and curvature, a vector of rows at a time.

use crate::simd::{self, Real, Vector};
use fearless_simd::prelude::*;

/// The per-row values of one tile. Rows past the tile's end have weight zero.
pub struct Rows<T> {
    pub y: Vec<T>,
    pub s: Vec<T>,
    /// The weights of the rows that are held out. Those have zero in `s`.
    pub held_out: Vec<T>,
    /// Logits on the way in, residuals on the way out.
    pub z: Vec<T>,
    pub h: Vec<T>,
}

impl<T: Real> Rows<T> {
    pub fn new(height: usize) -> Self {
        let zeros = || vec![T::of(0.0); height];
        Self { y: zeros(), s: zeros(), held_out: zeros(), z: zeros(), h: zeros() }
    }
}

/// Two classes. Returns the sums of the loss, the held-out loss, r and h.
#[inline(always)]
pub fn logistic<S: Simd, T: Real>(simd: S, rows: &mut Rows<T>, count: usize) -> [f64; 4] {
    let (zero, one) = (simd::splat::<T, S>(simd, 0.0), simd::splat::<T, S>(simd, 1.0));
    let mut sums = [zero; 4];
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
        sums[2] += r;
        sums[3] += h;
    }
    [sums[0].reduce_sum().wide(), sums[1].reduce_sum().wide(), sums[2].reduce_sum().wide(), sums[3].reduce_sum().wide()]
}
