//! From logits to probabilities and classes.

use super::Model;
use crate::simd;
use fearless_simd::prelude::*;

impl Model {
    /// The probability of each class for each row, given the rows' logits.
    #[doc(hidden)]
    pub fn probabilities(&self, logits: &[f64]) -> Vec<f64> {
        #[inline(always)]
        fn of_two<S: Simd>(simd: S, logits: &[f64]) -> Vec<f64> {
            let (mut z, lanes) = (logits.to_vec(), S::f64s::LEN);
            z.resize(logits.len().next_multiple_of(lanes), 0.0);
            let mut p = vec![0.0; 2 * z.len()];
            for at in (0..z.len()).step_by(lanes) {
                let z = simd::load(simd, &z, at);
                let e = simd::exp_negative::<f64, S>(simd, z.abs());
                let (likelier, negative) = ((e + 1.0).recip(), z.simd_lt(0.0));
                let (low, high) =
                    negative.select(likelier, e * likelier).interleave(negative.select(e * likelier, likelier));
                simd::store::<f64, S>(low, &mut p, 2 * at);
                simd::store::<f64, S>(high, &mut p, 2 * at + lanes);
            }
            p.truncate(2 * logits.len());
            p
        }
        if self.outputs() == 1 {
            return fearless_simd::dispatch!(simd::level(), simd => of_two(simd, logits));
        }
        let mut p = logits.to_vec();
        p.chunks_mut(self.outputs()).for_each(crate::engine::classes::softmax);
        p
    }

    /// Writes the logarithm of each class's probability, which is finite even where that is too small to hold.
    #[doc(hidden)]
    pub fn log_probabilities(logits: &[f64], out: &mut [f64]) {
        let z = if let [z] = *logits { &[0.0, z] } else { logits };
        let top = Self::class_of(logits);
        let others: f64 = (0..z.len()).filter(|&k| k != top).map(|k| (z[k] - z[top]).exp()).sum();
        out.iter_mut().zip(z).for_each(|(out, own)| *out = own - z[top] - others.ln_1p());
    }

    /// The class to predict, given one row's logits. With two classes, the second if p ≥ 0.5.
    #[doc(hidden)]
    pub fn class_of(logits: &[f64]) -> usize {
        match *logits {
            [z] => usize::from(z >= 0.0),
            _ => (0..logits.len()).rev().max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(0),
        }
    }
}
