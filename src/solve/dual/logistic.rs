//! The dual variables of two classes. A visit solves t + q·(sigmoid(t) − α) = z for the new logit t of α, where q is
//! how far the row moves its own z for each unit of α.

use super::rows::{Row, ScaledRows};
use super::{CERTAIN, MOST_ROW_STEPS, Primal, Probabilities, ROW_TOLERANCE, Sweep};
use crate::simd;

/// 1 − y and y.
type Shares = [f32; 2];

#[inline(always)]
fn shares_of(row: &Row) -> Shares {
    if row.label < 0.0 { [-row.label, 1.0 + row.label] } else { [1.0 - row.label, row.label] }
}

#[derive(Clone, Copy)]
struct Variable {
    logit: f32,
    /// α − y
    residual: f32,
}

impl Variable {
    #[inline(always)]
    fn at(logit: f32, [no, yes]: Shares) -> Self {
        let odds = (-logit.abs().min(CERTAIN)).exp();
        let unlikelier = odds / (1.0 + odds);
        Self { logit, residual: if logit > 0.0 { no - unlikelier } else { unlikelier - yes } }
    }

    fn with_residual(residual: f32, [no, yes]: Shares) -> Self {
        let odds = (yes + residual) / (no - residual);
        Self { logit: odds.ln().clamp(-CERTAIN, CERTAIN), residual }
    }

    /// α(1 − α)
    #[inline(always)]
    fn variance(self, [no, yes]: Shares) -> f32 {
        (yes + self.residual) * (no - self.residual)
    }

    /// Newton's method. The equation is convex on each side of t = 0, so no step may cross that.
    #[inline(always)]
    fn solved(self, z: f32, coupling: f32, shares: Shares) -> Self {
        let mut now = self;
        for _ in 0..MOST_ROW_STEPS {
            let mismatch = z - now.logit - coupling * (now.residual - self.residual);
            let step = mismatch / (1.0 + coupling * now.variance(shares));
            let crosses_zero = now.logit * (now.logit + step) < 0.0;
            let next = Self::at(if crosses_zero { 0.0 } else { now.logit + step }, shares);
            let error = coupling * ((next.residual - now.residual) * step).abs();
            now = next;
            if error <= ROW_TOLERANCE && !crosses_zero {
                break;
            }
        }
        now
    }
}

pub struct Logistic {
    variables: Vec<Variable>,
}

impl Logistic {
    pub fn new(rows: &ScaledRows) -> Self {
        Self { variables: rows.list.iter().map(|row| Variable::with_residual(0.0, shares_of(row))).collect() }
    }
}

impl Probabilities for Logistic {
    fn sweep(&mut self, rows: &ScaledRows, order: &[u32], primal: &mut Primal) -> Sweep {
        let weights = &mut primal.weights[..];
        let mut residual_sum = primal.residual_sums[0];
        let mut sweep = Sweep::default();
        for (position, &number) in order.iter().enumerate() {
            simd::prefetch(&self.variables[rows.prefetch(order, position)]);
            let row = &rows.list[number as usize];
            let entries = rows.entries(row);
            let mut z = row.offset + primal.multipliers[0];
            let (pairs, rest) = entries.as_chunks::<2>();
            let mut other = rest.first().map_or(0.0, |entry| entry.value * weights[entry.index as usize]);
            for [first, second] in pairs {
                z += first.value * weights[first.index as usize];
                other += second.value * weights[second.index as usize];
            }
            z += other - primal.intercept_reach * residual_sum;
            if let Some(&next) = order.get(position + 1) {
                for entry in rows.entries(&rows.list[next as usize]) {
                    simd::prefetch(weights.as_ptr().wrapping_add(entry.index as usize));
                }
            }

            let shares = shares_of(row);
            let old = self.variables[number as usize];
            let coupling = row.weight * (primal.weakness * row.squared_length + primal.intercept_reach);
            let new = old.solved(z, coupling, shares);
            self.variables[number as usize] = new;
            let variance = old.variance(shares).max(new.variance(shares));
            let gap = 0.5 * variance * (z - old.logit).powi(2);
            // α(1 − α) is less than the loss, and needs no logarithm.
            let variance = row.weight * new.variance(shares);
            sweep.add(row.weight * gap, variance, variance);

            let change = row.weight * (new.residual - old.residual);
            residual_sum += change;
            let factor = primal.weakness * change;
            for entry in entries {
                weights[entry.index as usize] -= factor * entry.value;
            }
        }
        primal.residual_sums[0] = residual_sum;
        sweep
    }

    fn shrink_residuals(&mut self, rows: &ScaledRows, share: f32) {
        for (variable, row) in self.variables.iter_mut().zip(&rows.list) {
            *variable = Variable::with_residual(share * variable.residual, shares_of(row));
        }
    }
}
