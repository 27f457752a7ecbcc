//! The two floating-point types that kernels are generic over, and their vector functions.

use fearless_simd::{Level, SimdFloatElement, prelude::*};
use std::sync::LazyLock;

/// The most lanes that any vector has. Rows of a tile are padded to a multiple of it.
pub const MAX_LANES: usize = 16;

/// The native vector of `T`.
pub type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// The best instruction set of this processor.
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(Level::new);
    *LEVEL
}

/// `f32` or `f64`.
pub trait Real:
    SimdFloatElement
    + bytemuck::Pod
    + faer::traits::RealField
    + std::ops::Add<Output = Self>
    + std::ops::AddAssign
    + std::ops::Mul<Output = Self>
    + std::ops::MulAssign
    + Send
    + Sync
{
    /// Stored bits of the significand.
    const FRACTION_BITS: u32;
    /// The exponent's bias.
    const BIAS: f64;
    /// exp(−x) counts as zero past this, which keeps later products clear of subnormals.
    const EXP_LIMIT: f64;
    /// Terms of the series for exp and for log1p that reach full precision.
    const SERIES_TERMS: (usize, usize);
    /// Rounds from f64.
    fn of(value: f64) -> Self;
    /// Widens to f64.
    fn wide(self) -> f64;
}

macro_rules! real {
    ($type:ty, $limit:expr, $terms:expr) => {
        impl Real for $type {
            const FRACTION_BITS: u32 = <$type>::MANTISSA_DIGITS - 1;
            const BIAS: f64 = (<$type>::MAX_EXP - 1) as f64;
            const EXP_LIMIT: f64 = $limit;
            const SERIES_TERMS: (usize, usize) = $terms;
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
        }
    };
}
real!(f32, 60.0, (8, 8));
real!(f64, 600.0, (14, 17));

/// ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
pub const LN_2_PARTS: [f64; 2] = [0.693_359_375, -2.121_944_400_546_905_8e-4];

/// 1/k!
pub const EXP_SERIES: [f64; 14] = {
    let mut terms = [1.0; 14];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = terms[k - 1] / k as f64;
        k += 1;
    }
    terms
};

/// A vector of one value.
#[inline(always)]
pub fn splat<T: Real, S: Simd>(simd: S, value: f64) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, T::of(value))
}

/// The vector that starts at `values[at]`.
#[inline(always)]
pub fn load<T: Real, S: Simd>(simd: S, values: &[T], at: usize) -> Vector<T, S> {
    Vector::<T, S>::from_slice(simd, &values[at..at + Vector::<T, S>::LEN])
}

/// Writes a vector at `values[at]`.
#[inline(always)]
pub fn store<T: Real, S: Simd>(vector: Vector<T, S>, values: &mut [T], at: usize) {
    vector.store_slice(&mut values[at..at + Vector::<T, S>::LEN]);
}

/// The sum of whole vectors.
#[inline(always)]
pub fn sum<T: Real, S: Simd>(simd: S, values: &[T]) -> f64 {
    let mut sums = splat::<T, S>(simd, 0.0);
    for lanes in values.chunks_exact(Vector::<T, S>::LEN) {
        sums += load(simd, lanes, 0);
    }
    sums.reduce_sum().wide()
}

/// exp(−x) for x ≥ 0, as 2ⁿ·exp(r) with |r| ≤ ½ ln 2. A NaN stays one.
#[inline(always)]
pub fn exp_negative<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    // Adding this rounds to a whole number and leaves its biased exponent in the low bits.
    let rounder = splat::<T, S>(simd, 1.5 * (1u64 << T::FRACTION_BITS) as f64 + T::BIAS);
    let rounded = x.mul_add(splat::<T, S>(simd, -std::f64::consts::LOG2_E), rounder);
    let n = rounded - rounder;
    let r = n.mul_add(splat::<T, S>(simd, -LN_2_PARTS[0]), -x);
    let r = n.mul_add(splat::<T, S>(simd, -LN_2_PARTS[1]), r);
    let mut series = splat::<T, S>(simd, EXP_SERIES[T::SERIES_TERMS.0 - 1]);
    for k in (0..T::SERIES_TERMS.0 - 1).rev() {
        series = series.mul_add(r, splat::<T, S>(simd, EXP_SERIES[k]));
    }
    let power = Vector::<T, S>::from_bits(rounded.to_bits() << T::FRACTION_BITS);
    x.simd_gt(splat::<T, S>(simd, T::EXP_LIMIT)).select(splat::<T, S>(simd, 0.0), series * power)
}

/// ln(1 + x) for x in [0, 1], as 2·atanh(x / (2 + x)).
#[inline(always)]
pub fn log1p<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let t = x / (x + T::of(2.0));
    let square = t * t;
    let mut series = splat::<T, S>(simd, 2.0 / (2 * T::SERIES_TERMS.1 - 1) as f64);
    for k in (0..T::SERIES_TERMS.1 - 1).rev() {
        series = series.mul_add(square, splat::<T, S>(simd, 2.0 / (2 * k + 1) as f64));
    }
    series * t
}

/// How often to use ln(1 + x) = 2·ln(√(1 + x)) so that any x below `bound` comes into the range of [`log1p`].
pub fn halvings(bound: usize) -> usize {
    (bound as f64).log2().log2().ceil() as usize
}

/// Asks for a cache line. Any address will do: nothing is read from it.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks for the cache lines of some values.
#[inline(always)]
pub fn prefetch_all<T>(values: &[T]) {
    for offset in (0..size_of_val(values)).step_by(64) {
        prefetch(values.as_ptr().wrapping_byte_add(offset));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sweep<T: Real, S: Simd>(simd: S, epsilon: f64) {
        for step in 0..=20_000 {
            let x = T::of(T::EXP_LIMIT * (f64::from(step) / 20_000.0).powi(3)).wide();
            let e = exp_negative::<T, S>(simd, splat::<T, S>(simd, x))[0].wide();
            assert!((e / (-x).exp() - 1.0).abs() < 2.0 * epsilon, "exp(-{x}) = {e}");
            let log = log1p::<T, S>(simd, splat::<T, S>(simd, e))[0].wide();
            assert!((log / e.ln_1p() - 1.0).abs() < 3.0 * epsilon, "log1p({e}) = {log}");
        }
        assert_eq!(exp_negative::<T, S>(simd, splat::<T, S>(simd, 1e30))[0].wide(), 0.0);
        assert!(exp_negative::<T, S>(simd, splat::<T, S>(simd, f64::NAN))[0].wide().is_nan());
    }

    #[test]
    fn exp_and_log1p_match_the_standard_library() {
        for level in [level(), Level::baseline()] {
            fearless_simd::dispatch!(level, simd => sweep::<f32, _>(simd, f32::EPSILON.into()));
            fearless_simd::dispatch!(level, simd => sweep::<f64, _>(simd, f64::EPSILON));
        }
    }
}
