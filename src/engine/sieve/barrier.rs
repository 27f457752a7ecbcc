//! The sums of a barrier function over the pairs.

use super::pairs::{Pairs, for_each_pair, map_rows, margin};
use crate::engine::cpu::gram::{Pick, of_picks};
use crate::engine::wide_rows::WideRows;
use crate::engine::{Gram, Sums, outer};
use crate::linalg::{self, Symmetric};
use crate::{Cancel, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The lengths of a step at which a probe takes the slope. Longer ones would raise the separated pairs faster, but keep
/// the others from settling.
pub const LENGTHS: [f64; 6] = [0.0, 0.05, 0.2, 0.5, 1.0, 1.3];
/// A Newton step about doubles a separated pair's margin, and in the end leaves the others as they are.
const RISING: f64 = 0.5;
/// Pairs whose curvatures are held at a time.
const MOST_PAIRS: usize = 1 << 19;

/// What a Newton step does to the barrier Σ φ(m), where m is a pair's margin over its row's length.
///
/// φ(m) is the least of ½(s − m)² − ln s. With r = √(m² + 4), that is at s = (m + r)/2, and φ′ = −1/s and φ″ = 1/(s·r).
/// Like the loss, the barrier has a minimum unless some pair is separated. But its pull fades only as 1/m, so that it
/// keeps sight of every pair, and raises all the separated ones together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Probe {
    /// At each of the [`LENGTHS`].
    pub slopes: [f64; LENGTHS.len()],
    /// Pairs whose m grows by over half of r. If none does, the pulls (1 − Δm/r)/s are all positive and cancel, which
    /// proves that none is separated.
    pub rising: usize,
    /// Pairs whose m is not positive after the step.
    pub wrong: usize,
}

impl std::ops::AddAssign for Probe {
    fn add_assign(&mut self, other: Self) {
        linalg::add_scaled(1.0, &other.slopes, &mut self.slopes);
        self.rising += other.rising;
        self.wrong += other.wrong;
    }
}

/// 1/s and r.
#[inline(always)]
fn pull_and_root(m: f64) -> (f64, f64) {
    let root = (m * m + 4.0).sqrt();
    (if m > 0.0 { 2.0 / (root + m) } else { 0.5 * (root - m) }, root)
}

impl Pairs {
    /// The barrier's gradient and Hessian.
    pub fn barrier(&self, theta: &[f64], cancel: &Cancel) -> Result<Sums> {
        let shape = self.matrix().shape();
        let classes = self.classes();
        let width = 1 + shape.columns;
        let kept = self.kept();
        let units = self.units()?;
        let mut gradient = vec![0.0; classes * width];
        // Σ φ″·xxᵀ over the pairs between each two classes.
        let mut grams = vec![Symmetric::zeros(width); outer::triangle(classes - 1)];
        let between = |a: usize, b: usize| outer::in_triangle(a.max(b) - 1, a.min(b));
        let mut picks = vec![Vec::new(); grams.len()];
        let mut add_picks = |picks: &mut [Vec<Pick>]| {
            grams.par_iter_mut().zip(picks).filter(|(_, picks)| !picks.is_empty()).try_for_each(|(gram, picks)| {
                let more = of_picks::<f64>(self.matrix(), &std::mem::take(picks), Gram::EXACT, cancel)?;
                linalg::add_scaled(1.0, &more.values, &mut gram.values);
                Ok::<_, crate::Error>(())
            })
        };

        for (number, block) in self.matrix().blocks().iter().enumerate() {
            let visit = |rows: &WideRows, curvatures: &mut [f64], gradient: &mut Vec<f64>| {
                gradient.resize(classes * width, 0.0);
                let logits = rows.logits(theta);
                let mut slopes = vec![0.0; classes];
                for (i, (logits, curvatures)) in
                    logits.chunks(shape.outputs()).zip(curvatures.chunks_mut(classes)).enumerate()
                {
                    let row = rows.span.rows.start + i;
                    let scale = units.inverse_length(rows, i);
                    let mask = kept.get(number).map_or(&[][..], |mask| &mask[row * classes..][..classes]);
                    slopes.fill(0.0);
                    for_each_pair(block, row, classes, mask, |label, class| {
                        let (pull, root) = pull_and_root(scale * margin(logits, label, class));
                        slopes[label] -= scale * pull;
                        slopes[class] += scale * pull;
                        curvatures[class] = scale * scale * pull / root;
                    });
                    for (gradient, &slope) in
                        gradient.chunks_mut(width).zip(&slopes).filter(|(_, slope)| **slope != 0.0)
                    {
                        rows.for_each_in(i, |j, x| gradient[j] += slope * x);
                    }
                }
            };
            let height = MOST_PAIRS.div_ceil(classes);
            for top in (0..block.rows()).step_by(height) {
                let rows = top..block.rows().min(top + height);
                let mut curvatures = vec![0.0; rows.len() * classes];
                for part in map_rows(self.matrix(), block, rows.clone(), &mut curvatures, visit)? {
                    linalg::add_scaled(1.0, &part, &mut gradient);
                }
                for (row, curvatures) in rows.zip(curvatures.chunks(classes)) {
                    for (class, &weight) in curvatures.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
                        let place = if classes == 2 { 0 } else { between(block.labels[row] as usize, class) };
                        picks[place].push(Pick { block, row, weight });
                    }
                }
                if picks.iter().map(Vec::len).sum::<usize>() >= MOST_PAIRS / 2 {
                    add_picks(&mut picks)?;
                }
            }
        }
        add_picks(&mut picks)?;

        if classes == 2 {
            return Ok(Sums { gradient: gradient.split_off(width), gram: grams.swap_remove(0), ..Sums::default() });
        }
        let gram = outer::assemble(shape, true, |k, i, l, j| grams[between(k, l)].at(i, j));
        Ok(Sums { gradient, gram, ..Sums::default() })
    }

    /// Follows the barrier along a step, and marks the rising pairs.
    pub fn probe(&self, theta: &[f64], step: &[f64], cancel: &Cancel) -> Result<Probe> {
        let classes = self.classes();
        let outputs = self.matrix().shape().outputs();
        let units = self.units()?;
        self.mark(self.matrix(), cancel, |rows, masks, probe: &mut Probe| {
            let logits = [theta, step].map(|theta| rows.logits(theta));
            let mut rising = Vec::new();
            for (i, mask) in masks.chunks_mut(classes).enumerate() {
                let scale = units.inverse_length(rows, i);
                let logits = logits.each_ref().map(|logits| &logits[i * outputs..][..outputs]);
                for_each_pair(rows.span.block, rows.span.rows.start + i, classes, mask, |label, class| {
                    let [m, change] = logits.map(|logits| scale * margin(logits, label, class));
                    for (slope, length) in probe.slopes.iter_mut().zip(LENGTHS) {
                        *slope -= change * pull_and_root(m + length * change).0;
                    }
                    probe.wrong += usize::from(m + change <= 0.0);
                    if change > RISING * pull_and_root(m).1 {
                        rising.push(class);
                    }
                });
                probe.rising += rising.len();
                for class in rising.drain(..) {
                    mask[class] = 1;
                }
            }
        })
    }
}
