//! The dual variables of many classes. A visit solves uₖ + q·(exp(uₖ) − αₖ) + ν = zₖ with Σ exp(uₖ) = 1 for the new
//! logarithms u of α, where q is how far the row moves its own z for each unit of α.

use super::rows::ScaledRows;
use super::{CERTAIN, MOST_ROW_STEPS, Primal, Probabilities, ROW_TOLERANCE, Sweep};
use crate::engine::sketch::Entry;
use crate::simd::{self, MAX_LANES, Vector};
use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

/// Some classes of one row or column.
type Lanes = [f32; MAX_LANES];

pub struct Softmax {
    /// ln α, with `stride` values for each row.
    logarithms: Vec<f32>,
    stride: usize,
}

/// One row's vectors, with a value for each class.
struct Visit {
    z: Vec<f32>,
    old: Vec<f32>,
    new: Vec<f32>,
}

impl Softmax {
    pub fn new(rows: &ScaledRows, stride: usize) -> Self {
        let mut logarithms = vec![0.0; rows.list.len() * stride];
        logarithms.par_chunks_mut(stride).zip(&rows.list).with_min_len(256).for_each(|(u, row)| {
            u.fill(-CERTAIN);
            u[row.label as usize] = 0.0;
        });
        Self { logarithms, stride }
    }

    #[inline(always)]
    fn sweep_with<S: Simd>(&mut self, simd: S, rows: &ScaledRows, order: &[u32], primal: &mut Primal) -> Sweep {
        let stride = self.stride;
        let mut visit = Visit { z: vec![0.0; stride], old: vec![0.0; stride], new: vec![0.0; stride] };
        let mut sweep = Sweep::default();
        for (position, &number) in order.iter().enumerate() {
            simd::prefetch_all(&self.logarithms[rows.prefetch(order, position) * stride..][..stride]);
            let row = &rows.list[number as usize];
            let entries = rows.entries(row);
            primal.logits(entries, &mut visit.z);
            if let Some(&next) = order.get(position + 1) {
                for entry in rows.entries(&rows.list[next as usize]) {
                    simd::prefetch_all(&primal.weights[entry.index as usize * stride..][..stride.min(64)]);
                }
            }

            let u = &mut self.logarithms[number as usize * stride..][..stride];
            let coupling = row.weight * (primal.weakness * row.squared_length + primal.intercept_reach);
            let gap = visit.solve(simd, u, coupling);
            let own = visit.new[row.label as usize].min(1.0);
            // With many classes, a row whose label is unlikely still has the curvature of the others.
            let variance = (1.0 - own) * own.max(0.5);
            sweep.add(row.weight * gap, -row.weight * u[row.label as usize], row.weight * variance);
            visit.find_changes(simd, row.label, row.weight);
            primal.add_changes(entries, &visit.new);
        }
        sweep
    }
}

impl Primal {
    #[inline(always)]
    fn logits(&self, entries: &[Entry], z: &mut [f32]) {
        let groups = self.stride / MAX_LANES;
        let weights: &[Lanes] = self.weights.as_chunks().0;
        let intercepts = self.multipliers.as_chunks().0.iter().zip(self.residual_sums.as_chunks().0);
        for (group, (z, (multiplier, sum))) in z.as_chunks_mut().0.iter_mut().zip(intercepts).enumerate() {
            let (multiplier, sum): (&Lanes, &Lanes) = (multiplier, sum);
            let mut total: Lanes = std::array::from_fn(|k| multiplier[k] - self.intercept_reach * sum[k]);
            for entry in entries {
                let w = &weights[entry.index as usize * groups + group];
                total = std::array::from_fn(|k| total[k] + entry.value * w[k]);
            }
            *z = total;
        }
    }

    /// Follows a change of one row's s·α.
    #[inline(always)]
    fn add_changes(&mut self, entries: &[Entry], changes: &[f32]) {
        let groups = self.stride / MAX_LANES;
        let weights: &mut [Lanes] = self.weights.as_chunks_mut().0;
        let sums: &mut [Lanes] = self.residual_sums.as_chunks_mut().0;
        for (group, (change, sum)) in changes.as_chunks::<MAX_LANES>().0.iter().zip(sums).enumerate() {
            *sum = std::array::from_fn(|k| sum[k] + change[k]);
            let change = change.map(|change| self.weakness * change);
            for entry in entries {
                let w = &mut weights[entry.index as usize * groups + group];
                *w = std::array::from_fn(|k| w[k] - entry.value * change[k]);
            }
        }
    }
}

impl Visit {
    /// Newton's method on u, which leaves α before and after in `old` and `new`. Returns about KL(old α ‖ softmax(z)).
    #[inline(always)]
    fn solve<S: Simd>(&mut self, simd: S, u: &mut [f32], coupling: f32) -> f32 {
        let places = (0..u.len()).step_by(Vector::<f32, S>::LEN);
        let zero = simd::splat::<f32, S>(simd, 0.0);
        let mut mass = zero;
        let mut moment = zero;
        for at in places.clone() {
            let u = simd::load(simd, u, at);
            let alpha = simd::exp_negative::<f32, S>(simd, -u);
            simd::store::<f32, S>(alpha, &mut self.old, at);
            simd::store::<f32, S>(alpha, &mut self.new, at);
            moment = alpha.mul_add(simd::load(simd, &self.z, at) - u, moment);
        }
        // From here on, z is relative to the ν of the old α.
        let shift = moment.reduce_sum();
        let mut gap = zero;
        for count in 0..MOST_ROW_STEPS {
            let mut excess = zero;
            let mut compliance = zero;
            for at in places.clone() {
                let alpha = simd::load(simd, &self.new, at);
                let mismatch = self.mismatch(simd, u, at, coupling) - shift;
                let response = alpha / alpha.mul_add(coupling, 1.0);
                excess += response.mul_add(mismatch, alpha);
                compliance += response;
            }
            let nu = shift + (excess.reduce_sum() - 1.0) / compliance.reduce_sum();

            let mut error = zero;
            mass = zero;
            for at in places.clone() {
                let alpha = simd::load(simd, &self.new, at);
                let mismatch = self.mismatch(simd, u, at, coupling);
                let before = simd::load(simd, u, at);
                let after = (before + (mismatch - nu) / alpha.mul_add(coupling, 1.0)).min(zero);
                let next = simd::exp_negative::<f32, S>(simd, -after);
                if count == 0 {
                    gap = ((mismatch - shift) * (mismatch - shift)).mul_add(alpha.max(next), gap);
                }
                error = (next - alpha).mul_add(after - before, error);
                mass += next;
                simd::store::<f32, S>(after, u, at);
                simd::store::<f32, S>(next, &mut self.new, at);
            }
            if (1.0 + coupling) * error.reduce_sum() <= ROW_TOLERANCE {
                break;
            }
        }

        let total = mass.reduce_sum();
        let logarithm = total.ln();
        for at in places {
            simd::store::<f32, S>(simd::load(simd, u, at) - logarithm, u, at);
            simd::store::<f32, S>(simd::load(simd, &self.new, at) * (1.0 / total), &mut self.new, at);
        }
        0.5 * gap.reduce_sum()
    }

    /// z − u − q·(new − old)
    #[inline(always)]
    fn mismatch<S: Simd>(&self, simd: S, u: &[f32], at: usize, coupling: f32) -> Vector<f32, S> {
        let change = simd::load(simd, &self.new, at) - simd::load(simd, &self.old, at);
        change.mul_add(-coupling, simd::load(simd, &self.z, at) - simd::load(simd, u, at))
    }

    /// Turns `new` into s·(new − old). The label's change is taken from the others', which have more digits.
    #[inline(always)]
    fn find_changes<S: Simd>(&mut self, simd: S, label: f32, weight: f32) {
        let zero = simd::splat::<f32, S>(simd, 0.0);
        let lanes = Vector::<f32, S>::LEN;
        let first_classes = simd::load(simd, &std::array::from_fn::<_, MAX_LANES, _>(|k| k as f32), 0);
        let mut others = zero;
        for at in (0..self.new.len()).step_by(lanes) {
            let change = (simd::load(simd, &self.new, at) - simd::load(simd, &self.old, at)) * weight;
            others += first_classes.simd_eq(label - at as f32).select(zero, change);
            simd::store::<f32, S>(change, &mut self.new, at);
        }
        let at = label as usize / lanes * lanes;
        let own = zero - others.reduce_sum();
        let changes = first_classes.simd_eq(label - at as f32).select(own, simd::load(simd, &self.new, at));
        simd::store::<f32, S>(changes, &mut self.new, at);
    }
}

impl Probabilities for Softmax {
    fn sweep(&mut self, rows: &ScaledRows, order: &[u32], primal: &mut Primal) -> Sweep {
        dispatch!(simd::level(), simd => self.sweep_with(simd, rows, order, primal))
    }

    fn shrink_residuals(&mut self, rows: &ScaledRows, share: f32) {
        let logarithm = share.ln();
        for (u, row) in self.logarithms.chunks_mut(self.stride).zip(&rows.list) {
            let own = (share * u[row.label as usize].exp_m1()).ln_1p();
            for entry in u.iter_mut() {
                *entry += logarithm;
            }
            u[row.label as usize] = own.max(-CERTAIN);
        }
    }
}
