//! The Hessian estimate as a matrix B on a working set of columns, with the ridge and the BFGS updates.
//!
//! Coordinates are centred, and come class by class: the intercept, then the working columns. For one output the
//! loss's part is D + D·R·E⁻¹(RᵀCR − E)E⁻¹·RᵀD with E = RᵀDR, which is the inverse of `metric`'s formula.

use super::Problem;
use super::hessian::Hessian;
use super::lbfgs::Memory;
use crate::engine::Groups;
use crate::linalg::{Symmetric, add_scaled, dot};

pub struct Quadratic<'a> {
    hessian: &'a Hessian,
    /// The parameter of one output that each coordinate stands for.
    pub parameters: Vec<usize>,
    coordinates: Vec<Coordinate>,
    /// RᵀCR − E for the groups that have a working column, as a full square.
    coupling: Symmetric,
    /// B gains sign·vvᵀ for each of these.
    updates: Vec<(f64, Vec<f64>)>,
}

#[derive(Clone, Copy)]
struct Coordinate {
    mean: f64,
    diagonal: f64,
    ridge: f64,
    group: usize,
    /// Its part of the group's diagonal. Zero if it has no group.
    share: f64,
}

/// A vector s, with what makes each entry of B·s quick to find.
pub struct Image {
    pub vector: Vec<f64>,
    /// The coupling times E⁻¹RᵀD·s, for each class.
    coupled: Vec<f64>,
    /// (class, group, amount) that `coupled` does not have yet. Neighbours mostly share a group.
    pending: (usize, usize, f64),
    along_updates: Vec<f64>,
}

impl<'a> Quadratic<'a> {
    /// `parameters` starts with the intercept. `jitter` keeps a rounded Gram matrix definite.
    pub fn new(hessian: &'a Hessian, problem: &Problem, parameters: Vec<usize>, memory: &Memory, jitter: f64) -> Self {
        let mut used: Vec<u32> =
            parameters[1..].iter().map(|&j| hessian.group_of[j - 1]).filter(|&group| group != Groups::NONE).collect();
        used.sort_unstable();
        used.dedup();
        let coordinate = |&j: &usize| {
            let Some(column) = j.checked_sub(1) else {
                return Coordinate {
                    mean: 0.0,
                    diagonal: hessian.total,
                    ridge: jitter * hessian.total,
                    group: 0,
                    share: 0.0,
                };
            };
            let (diagonal, mean) = (hessian.centred[column], hessian.mean[column]);
            let group = used.binary_search(&hessian.group_of[column]).ok().filter(|_| diagonal > 0.0);
            let share = group.map_or(0.0, |group| diagonal / hessian.groups[used[group] as usize].centred);
            let ridge = problem.ridge[j] + jitter * (diagonal + mean * mean * hessian.total);
            Coordinate { mean, diagonal, ridge, group: group.unwrap_or(0), share }
        };
        let coordinates = parameters.iter().map(coordinate).collect();
        let mut coupling = Symmetric::zeros(used.len().max(1));
        for (row, &a) in coupling.values.chunks_mut(coupling.side).zip(&used) {
            for (entry, &b) in row.iter_mut().zip(&used) {
                *entry = hessian.between(a.min(b) as usize, a.max(b) as usize)
                    - if a == b { hessian.groups[a as usize].centred } else { 0.0 };
            }
        }

        let mut quadratic = Self { hessian, parameters, coordinates, coupling, updates: Vec::new() };
        for pair in memory.pairs() {
            let (step, change) = (quadratic.centred_step(&pair.step), quadratic.centred_gradient(&pair.change));
            let product = quadratic.times(&step);
            let (modelled, seen) = (dot(&step, &product), dot(&step, &change));
            if modelled > 0.0 && seen > 1e-3 * modelled {
                quadratic.updates.extend([(-1.0 / modelled, product), (1.0 / seen, change)]);
            }
        }
        quadratic
    }

    /// The working entries of a vector that is laid out as θ is.
    pub fn restrict(&self, full: &[f64]) -> Vec<f64> {
        full.chunks(1 + self.hessian.mean.len()).flat_map(|output| self.parameters.iter().map(|&j| output[j])).collect()
    }

    pub fn centred_gradient(&self, full: &[f64]) -> Vec<f64> {
        let mut gradient = self.restrict(full);
        for output in gradient.chunks_mut(self.coordinates.len()) {
            (1..output.len()).for_each(|i| output[i] -= self.coordinates[i].mean * output[0]);
        }
        gradient
    }

    fn centred_step(&self, full: &[f64]) -> Vec<f64> {
        let mut step = self.restrict(full);
        step.chunks_mut(self.coordinates.len()).for_each(|output| output[0] += self.along_mean(output));
        step
    }

    fn along_mean(&self, output: &[f64]) -> f64 {
        output.iter().zip(&self.coordinates).map(|(entry, coordinate)| entry * coordinate.mean).sum()
    }

    /// A centred step, laid out as θ is.
    pub fn expand(&self, step: &[f64]) -> Vec<f64> {
        let width = 1 + self.hessian.mean.len();
        let mut full = vec![0.0; self.hessian.classes.side * width];
        for (full, output) in full.chunks_mut(width).zip(step.chunks(self.coordinates.len())) {
            self.parameters.iter().zip(output).for_each(|(&j, &entry)| full[j] = entry);
            full[0] -= self.along_mean(output);
        }
        full
    }

    fn locate(&self, index: usize) -> (usize, usize, Coordinate) {
        let (class, i) = (index / self.coordinates.len(), index % self.coordinates.len());
        (class, i, self.coordinates[i])
    }

    pub fn diagonal(&self, index: usize) -> f64 {
        let (class, _, Coordinate { diagonal, ridge, group, share, .. }) = self.locate(index);
        let loss = self.hessian.classes.at(class, class) * (diagonal + share * share * self.coupling.at(group, group));
        loss + ridge + self.updates.iter().map(|(sign, vector)| sign * vector[index] * vector[index]).sum::<f64>()
    }

    pub fn zero(&self) -> Image {
        let classes = self.hessian.classes.side;
        Image {
            vector: vec![0.0; classes * self.coordinates.len()],
            coupled: vec![0.0; classes * self.coupling.side],
            pending: (0, 0, 0.0),
            along_updates: vec![0.0; self.updates.len()],
        }
    }

    /// s[index] += change
    pub fn add(&self, image: &mut Image, index: usize, change: f64) {
        let (class, _, Coordinate { group, share, .. }) = self.locate(index);
        let ((last_class, last_group, amount), side) = (image.pending, self.coupling.side);
        if (last_class, last_group) != (class, group) {
            add_scaled(
                amount,
                &self.coupling.values[last_group * side..][..side],
                &mut image.coupled[last_class * side..][..side],
            );
            image.pending = (class, group, 0.0);
        }
        image.pending.2 += share * change;
        image.vector[index] += change;
        image
            .along_updates
            .iter_mut()
            .zip(&self.updates)
            .for_each(|(along, (sign, vector))| *along += sign * vector[index] * change);
    }

    /// (B·s)[index]
    pub fn entry(&self, image: &Image, index: usize) -> f64 {
        let (class, i, Coordinate { diagonal, ridge, group, share, .. }) = self.locate(index);
        let (classes, (last_class, last_group, amount)) = (&self.hessian.classes, image.pending);
        let of_class = |other: usize| {
            diagonal * image.vector[other * self.coordinates.len() + i]
                + share * image.coupled[other * self.coupling.side + group]
        };
        let loss: f64 = (0..classes.side).map(|other| classes.at(class, other) * of_class(other)).sum();
        let pending = classes.at(class, last_class) * share * self.coupling.at(group, last_group) * amount;
        let updates: f64 =
            image.along_updates.iter().zip(&self.updates).map(|(along, (_, vector))| along * vector[index]).sum();
        loss + pending + ridge * image.vector[index] + updates
    }

    /// B·vector
    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        let mut image = self.zero();
        vector
            .iter()
            .enumerate()
            .filter(|(_, entry)| **entry != 0.0)
            .for_each(|(index, &entry)| self.add(&mut image, index, entry));
        crate::linalg::tabulate(vector.len(), |index| self.entry(&image, index))
    }
}
