//! Loops over long vectors, on all cores. Sums are added in an order that depends only on the length.

use crate::simd::{self, Real, Vector};
use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;
use std::ops::Range;

/// Long vectors are split into runs of this length, whatever the number of threads.
pub const RUN: usize = 1 << 15;

/// a·b
pub fn dot<T: Real>(a: &[T], b: &[T]) -> f64 {
    let len = a.len().min(b.len());
    sum_over_runs(len, |run| dispatch!(simd::level(), simd => short_dot(simd, &a[run.clone()], &b[run])))
}

#[inline(always)]
fn short_dot<S: Simd, T: Real>(simd: S, a: &[T], b: &[T]) -> f64 {
    let lanes = Vector::<T, S>::LEN;
    let mut even = simd::splat::<T, S>(simd, 0.0);
    let mut odd = even;
    for (a, b) in a.chunks_exact(2 * lanes).zip(b.chunks_exact(2 * lanes)) {
        even = simd::load(simd, a, 0).mul_add(simd::load(simd, b, 0), even);
        odd = simd::load(simd, a, lanes).mul_add(simd::load(simd, b, lanes), odd);
    }
    let done = a.len() - a.len() % (2 * lanes);
    let mut total = (even + odd).reduce_sum();
    for (&a, &b) in a[done..].iter().zip(&b[done..]) {
        total += a * b;
    }
    total.wide()
}

/// y ← y + factor·x
pub fn add_scaled<T: Real>(factor: f64, x: &[T], y: &mut [T]) {
    #[inline(always)]
    fn add<T: Real>(factor: T, x: &[T], y: &mut [T]) {
        for (y, &x) in y.iter_mut().zip(x) {
            *y += factor * x;
        }
    }
    let len = x.len().min(y.len());
    for_runs(&mut y[..len], |first, y| dispatch!(simd::level(), _ => add(T::of(factor), &x[first..], y)));
}

/// x ← factor·x
pub fn scale<T: Real>(factor: f64, x: &mut [T]) {
    for_runs(x, |_, run| {
        for entry in run {
            *entry *= T::of(factor);
        }
    });
}

/// Σ weight·x², where the weights start again whenever they run out.
pub fn cyclic_weighted_squares(x: &[f64], weights: &[f64]) -> f64 {
    sum_over_runs(x.len(), |run| {
        let mut total = 0.0;
        let mut first = run.start;
        while first < run.end {
            let weights = &weights[first % weights.len()..];
            let values = &x[first..run.end.min(first + weights.len())];
            total += weighted_squares(values, weights);
            first += values.len();
        }
        total
    })
}

fn weighted_squares(x: &[f64], weights: &[f64]) -> f64 {
    let (groups, rest) = x.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (x, weights) in groups.iter().zip(weights.as_chunks::<8>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * x[lane] * x[lane]);
    }
    let last: f64 = rest.iter().zip(&weights[8 * groups.len()..]).map(|(x, weight)| weight * x * x).sum();
    sums.iter().sum::<f64>() + last
}

/// The vector of `entry(i)`.
pub fn tabulate<T: Send>(len: usize, entry: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    if len <= RUN {
        return (0..len).map(entry).collect();
    }
    (0..len).into_par_iter().with_min_len(RUN).map(entry).collect()
}

/// Calls `visit(first index, run)` on runs of `values`.
pub fn for_runs<T: Send>(values: &mut [T], visit: impl Fn(usize, &mut [T]) + Sync) {
    if values.len() <= RUN {
        return visit(0, values);
    }
    values.par_chunks_mut(RUN).enumerate().for_each(|(i, run)| visit(i * RUN, run));
}

/// The same, and adds up the results.
pub fn sum_runs<T: Send>(values: &mut [T], visit: impl Fn(usize, &mut [T]) -> f64 + Sync) -> f64 {
    if values.len() <= RUN {
        return visit(0, values);
    }
    let sums: Vec<f64> = values.par_chunks_mut(RUN).enumerate().map(|(i, run)| visit(i * RUN, run)).collect();
    sums.iter().sum()
}

/// Adds up `term(run)` over runs of the indices below `len`.
pub fn sum_over_runs(len: usize, term: impl Fn(Range<usize>) -> f64 + Sync) -> f64 {
    if len <= RUN {
        return term(0..len);
    }
    let runs = (0..len.div_ceil(RUN)).into_par_iter();
    let sums: Vec<f64> = runs.map(|i| term(i * RUN..len.min((i + 1) * RUN))).collect();
    sums.iter().sum()
}

/// Σ values, on one core.
#[inline]
pub fn sum(values: &[f64]) -> f64 {
    let (groups, rest) = values.as_chunks::<8>();
    let sums = groups.iter().fold([0.0; 8], |sums, group| std::array::from_fn(|lane| sums[lane] + group[lane]));
    sums.iter().chain(rest).sum()
}
