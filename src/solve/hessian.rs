//! An estimate of the loss's Hessian, from its exact diagonal and a sampled Gram matrix.
//!
//! Centring on the h-weighted mean splits off the intercept. What is left is known column by column on the diagonal,
//! and group by group elsewhere. With many classes it is multiplied by the classes' own curvature: A ⊗ G.

use super::Problem;
use super::objective::Point;
use crate::engine::Groups;
use crate::linalg::{Symmetric, tabulate};

/// A sampled diagonal entry is left alone within this factor of the exact one.
/// Correcting mere noise would blur the near-dependences between columns, which a sample shows exactly.
const DIAGONAL_BAND: f64 = 1.1;

/// Everything but `gram` is divided by S.
#[derive(Default)]
pub struct Hessian {
    /// The intercept's curvature.
    pub total: f64,
    /// These three have an entry for each column, and none for the intercept.
    pub mean: Vec<f64>,
    pub centred: Vec<f64>,
    pub group_of: Vec<u32>,
    pub groups: Vec<Group>,
    /// A, with trace 1. With two classes it is just that 1.
    pub classes: Symmetric,
    /// As the engine gave it.
    pub gram: Symmetric,
    pub weight: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Group {
    members: usize,
    /// Sums of the members' exact diagonal entries.
    pub centred: f64,
    pub uncentred: f64,
    sampled_mean: f64,
    diagonal: f64,
    /// Multiplies the group's sampled covariances.
    trust: f64,
}

impl Hessian {
    /// Takes the point's Gram matrix, if it has one. `weight` is S.
    pub fn new(point: &mut Point, groups: Option<&Groups>, problem: &Problem, weight: f64) -> Self {
        let (gram, mut classes) = (std::mem::take(&mut point.gram), std::mem::take(&mut point.class_curvature));
        let (hx, hxx, centre) = (&point.hx[1..], &point.hxx[1..], !problem.held[0]);
        let total = point.hx[0].max(f64::MIN_POSITIVE);
        let mean = tabulate(hx.len(), |j| if centre { hx[j] / total } else { 0.0 });
        let centred = tabulate(hx.len(), |j| (hxx[j] - mean[j] * hx[j]).max(1e-15 * hxx[j]) / weight);
        let trace: f64 = (0..classes.side).map(|k| classes.at(k, k)).sum();
        classes.values.iter_mut().for_each(|entry| *entry /= trace.max(f64::MIN_POSITIVE));
        if classes.side == 0 {
            classes = Symmetric { side: 1, values: vec![1.0] };
        }
        let mut hessian = Self { total: total / weight, mean, centred, classes, gram, weight, ..Self::default() };

        let count = groups.map_or(hx.len(), |groups| groups.count);
        hessian.group_of = groups.map_or_else(|| (0..count as u32).collect(), |groups| groups.of_column.clone());
        hessian.groups = vec![Group::default(); if hessian.gram.side == 1 + count { count } else { 0 }];
        for (j, group) in hessian.group_of.iter_mut().enumerate() {
            match hessian.groups.get_mut(*group as usize).filter(|_| !problem.held[1 + j]) {
                None => *group = Groups::NONE,
                Some(group) => {
                    group.members += 1;
                    group.centred += hessian.centred[j];
                    group.uncentred += hxx[j] / weight;
                }
            }
        }
        for (a, group) in hessian.groups.iter_mut().enumerate().filter(|(_, group)| group.members > 0) {
            let sum = hessian.gram.at(0, 1 + a);
            group.sampled_mean = if centre && sum != 0.0 { sum / hessian.gram.at(0, 0) } else { 0.0 };
            let sampled = (hessian.gram.at(1 + a, 1 + a) - group.sampled_mean * sum) / weight;
            // A column that the sample overstates loses its correlations in step. One that it missed is still scaled.
            group.diagonal = match group.members {
                1 => sampled.clamp(group.centred / DIAGONAL_BAND, group.centred * DIAGONAL_BAND),
                _ => sampled.max(0.1 * group.centred),
            };
            group.trust = if group.diagonal < sampled { group.diagonal / sampled } else { 1.0 };
        }
        hessian
    }

    /// The centred entry for two groups, with a ≤ b.
    #[inline]
    pub fn between(&self, a: usize, b: usize) -> f64 {
        let (first, second) = (&self.groups[a], &self.groups[b]);
        let product =
            self.gram.values[(1 + a) * self.gram.side + 1 + b] - self.gram.values[1 + a] * second.sampled_mean;
        if a == b { first.diagonal } else { product * (first.trust * second.trust / self.weight) }
    }

    /// Whether `gram` has a row for every parameter of every class.
    pub fn is_by_class(&self) -> bool {
        self.classes.side > 1 && self.gram.side == self.classes.side * (1 + self.mean.len())
    }
}
