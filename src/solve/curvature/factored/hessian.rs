//! An estimate of the loss's Hessian, from its exact diagonal and a sampled Gram matrix.
//!
//! Centring on the h-weighted mean splits off the intercept. What is left is known column by column on the diagonal,
//! and group by group elsewhere.

use crate::engine::Groups;
use crate::linalg::{Symmetric, tabulate};
use crate::solve::Problem;
use crate::solve::objective::Point;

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
    /// As the engine gave it.
    pub gram: Symmetric,
    pub weight: f64,
    is_centred: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Group {
    pub members: usize,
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
        let hx = &point.hx[1..];
        let hxx = &point.hxx[1..];
        let is_centred = !problem.held[0];
        let total = point.hx[0].max(f64::MIN_POSITIVE);
        let mean = tabulate(hx.len(), |j| if is_centred { hx[j] / total } else { 0.0 });
        let centred = tabulate(hx.len(), |j| (hxx[j] - mean[j] * hx[j]).max(1e-15 * hxx[j]) / weight);
        let gram = std::mem::take(&mut point.gram);

        let count = groups.map_or(hx.len(), |groups| groups.count);
        let mut group_of = groups.map_or_else(|| (0..count as u32).collect(), |groups| groups.of_column.clone());
        let mut groups = vec![Group::default(); if gram.side == 1 + count { count } else { 0 }];
        for (j, number) in group_of.iter_mut().enumerate() {
            match groups.get_mut(*number as usize) {
                Some(group) if !problem.held[1 + j] => {
                    group.members += 1;
                    group.centred += centred[j];
                    group.uncentred += hxx[j] / weight;
                }
                _ => *number = Groups::NONE,
            }
        }
        for (a, group) in groups.iter_mut().enumerate().filter(|(_, group)| group.members > 0) {
            let sum = gram.at(0, 1 + a);
            group.sampled_mean = if is_centred && sum != 0.0 { sum / gram.at(0, 0) } else { 0.0 };
            let sampled = (gram.at(1 + a, 1 + a) - group.sampled_mean * sum) / weight;
            // A column that the sample overstates loses its correlations in step. One that it missed is still scaled.
            group.diagonal = match group.members {
                1 => sampled.clamp(group.centred / DIAGONAL_BAND, group.centred * DIAGONAL_BAND),
                _ => sampled.max(0.1 * group.centred),
            };
            group.trust = if group.diagonal < sampled { group.diagonal / sampled } else { 1.0 };
        }
        Self { total: total / weight, mean, centred, group_of, groups, gram, weight, is_centred }
    }

    /// Whether the Gram matrix is the whole Hessian of many classes.
    pub fn is_by_class(&self) -> bool {
        self.gram.side > 1 + self.mean.len()
    }

    /// What parameter j's column is centred on, for the output whose intercept is at `first`.
    pub fn mean_for(&self, first: usize, j: usize) -> f64 {
        if !self.is_by_class() {
            return self.mean[j - 1];
        }
        let total = self.gram.at(first, first);
        if self.is_centred && total > 0.0 { self.gram.at(first, first + j) / total } else { 0.0 }
    }

    /// A parameter's entry on the diagonal, before centring. Each column must be a group of its own.
    pub fn uncentred(&self, index: usize) -> f64 {
        match index {
            _ if self.is_by_class() => self.gram.at(index, index) / self.weight,
            0 => self.total,
            _ => self.groups[index - 1].uncentred,
        }
    }

    /// The entry for two parameters with a ≤ b, given their means. Each column must be a group of its own.
    pub fn centred_entry(&self, (a, mean_a): (usize, f64), (b, mean_b): (usize, f64)) -> f64 {
        if !self.is_by_class() {
            return match (a, b) {
                (0, 0) => self.total,
                (0, _) => 0.0,
                _ => self.between(a - 1, b - 1),
            };
        }
        let width = 1 + self.mean.len();
        let with_b = |index: usize| self.gram.at(index, b) - mean_b * self.gram.at(index, b - b % width);
        (with_b(a) - mean_a * with_b(a - a % width)) / self.weight
    }

    /// The centred entry for two groups, with a ≤ b.
    #[inline]
    pub fn between(&self, a: usize, b: usize) -> f64 {
        let (first, second) = (&self.groups[a], &self.groups[b]);
        let product =
            self.gram.values[(1 + a) * self.gram.side + 1 + b] - self.gram.values[1 + a] * second.sampled_mean;
        if a == b { first.diagonal } else { product * (first.trust * second.trust / self.weight) }
    }
}
