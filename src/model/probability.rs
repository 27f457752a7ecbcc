//! From logits to probabilities and classes.

use super::Model;
use crate::simd;
use fearless_simd::{dispatch, prelude::*};

impl Model {
    /// The probability of each class for each row, given the rows' logits.
    #[doc(hidden)]
    pub fn probabilities(&self, logits: &[f64]) -> Vec<f64> {
        match self.outputs() {
            1 => dispatch!(simd::level(), simd => of_two(simd, logits)),
            classes => dispatch!(simd::level(), simd => of_many(simd, logits, classes)),
        }
    }

    /// Given one row's logits and probabilities: each class's ln p, which is finite even where p is too small to hold.
    #[doc(hidden)]
    pub fn log_probability(logits: &[f64], p: &[f64]) -> impl Fn(usize) -> f64 {
        let z = move |class: usize| if let [z] = *logits { class as f64 * z } else { logits[class] };
        let top = Self::class_of(logits);
        let others = p[..top].iter().sum::<f64>() + p[top + 1..].iter().sum::<f64>();
        let log_top = if others < 0.5 { (-others).ln_1p() } else { p[top].ln() };
        move |class| z(class) - z(top) + log_top
    }

    /// The class to predict, given one row's logits and probabilities. With a threshold there are two classes.
    #[doc(hidden)]
    pub fn choose(logits: &[f64], p: &[f64], threshold: Option<f64>) -> usize {
        threshold.map_or_else(|| Self::class_of(logits), |least| usize::from(p[1] >= least))
    }

    /// The `count` likeliest classes in order, given one row's logits. The first is [`Self::class_of`].
    #[doc(hidden)]
    pub fn likeliest(logits: &[f64], count: usize) -> Vec<usize> {
        if let [_] = logits {
            let first = Self::class_of(logits);
            return [first, 1 - first][..count].to_vec();
        }
        let mut likeliest: Vec<usize> = Vec::with_capacity(count + 1);
        for (class, &z) in logits.iter().enumerate() {
            if likeliest.len() < count || z > logits[likeliest[count - 1]] {
                likeliest.insert(likeliest.partition_point(|&other| logits[other] >= z), class);
                likeliest.truncate(count);
            }
        }
        likeliest
    }

    /// The class to predict, given one row's logits. With two classes, the second if p ≥ 0.5.
    #[doc(hidden)]
    pub fn class_of(logits: &[f64]) -> usize {
        match *logits {
            [z] => usize::from(z >= 0.0),
            _ => {
                let top = largest(logits);
                logits.iter().position(|&z| z == top).unwrap_or(0)
            }
        }
    }
}

#[inline(always)]
fn largest(values: &[f64]) -> f64 {
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let (groups, rest) = values.as_chunks::<4>();
    let lanes = groups.iter().fold([f64::MIN; 4], |lanes, group| std::array::from_fn(|i| larger(lanes[i], group[i])));
    lanes.into_iter().chain(rest.iter().copied()).fold(f64::MIN, larger)
}

#[inline(always)]
fn of_two<S: Simd>(simd: S, logits: &[f64]) -> Vec<f64> {
    let (mut z, lanes) = (logits.to_vec(), S::f64s::LEN);
    z.resize(logits.len().next_multiple_of(lanes), 0.0);
    let mut p = vec![0.0; 2 * z.len()];
    for at in (0..z.len()).step_by(lanes) {
        let z = simd::load(simd, &z, at);
        let e = simd::exp_negative::<f64, S>(simd, z.abs());
        let (likelier, negative) = ((e + 1.0).recip(), z.simd_lt(0.0));
        let (low, high) = negative.select(likelier, e * likelier).interleave(negative.select(e * likelier, likelier));
        simd::store::<f64, S>(low, &mut p, 2 * at);
        simd::store::<f64, S>(high, &mut p, 2 * at + lanes);
    }
    p.truncate(2 * logits.len());
    p
}

#[inline(always)]
fn of_many<S: Simd>(simd: S, logits: &[f64], classes: usize) -> Vec<f64> {
    let mut p = Vec::with_capacity(logits.len().next_multiple_of(S::f64s::LEN));
    for z in logits.chunks(classes) {
        let top = largest(z);
        p.extend(z.iter().map(|z| top - z));
    }
    p.resize(logits.len().next_multiple_of(S::f64s::LEN), 0.0);
    for at in (0..p.len()).step_by(S::f64s::LEN) {
        simd::store::<f64, S>(simd::exp_negative::<f64, S>(simd, simd::load(simd, &p, at)), &mut p, at);
    }
    p.truncate(logits.len());
    for p in p.chunks_mut(classes) {
        let share = 1.0 / crate::linalg::sum(p);
        p.iter_mut().for_each(|p| *p *= share);
    }
    p
}
