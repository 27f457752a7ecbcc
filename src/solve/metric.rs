//! The first guess of the inverse Hessian, with the ridge.
//!
//! For one output, with C for the centred Hessian, D for its diagonal and R for the map from groups to columns,
//! it is D⁻¹ + R[(RᵀCR)⁻¹ − (RᵀDR)⁻¹]Rᵀ. When each column is a group of its own, that is C⁻¹.
//!
//! Adding one vector to every class's coefficients changes no probability, so with many classes steps sum to zero.

use super::Problem;
use super::hessian::Hessian;
use crate::engine::Groups;
use crate::linalg::{self, Cholesky, Symmetric, tabulate};
use std::collections::BTreeMap;

/// f32 sums no longer resolve a pivot below this.
pub const LEAST_F32_PIVOT: f64 = 2e-5;

pub enum Metric {
    Output(OutputMetric),
    /// Along each eigenvector of A, a·G + ridge = a·(G + ridge/a). Nearly equal a share one factorisation.
    Classes {
        directions: Vec<(Vec<f64>, f64, i32)>,
        metrics: BTreeMap<i32, OutputMetric>,
    },
    /// The whole Hessian of all classes.
    Whole {
        classes: usize,
        factor: Option<ScaledFactor>,
    },
}

pub struct OutputMetric {
    /// 1 / (the intercept's curvature), or zero if it is held.
    intercept_inverse: f64,
    /// These two have an entry for each column, and none for the intercept.
    mean: Vec<f64>,
    diagonal_inverse: Vec<f64>,
    coarse: Option<Coarse>,
}

struct Coarse {
    group_of: Vec<u32>,
    diagonal_inverse: Vec<f64>,
    factor: ScaledFactor,
}

/// The factor of a matrix that has been scaled to sizes of 1. A size of zero holds its parameter.
pub struct ScaledFactor {
    scale: Vec<f64>,
    factor: Cholesky,
}

fn inverse(value: f64) -> f64 {
    Some(1.0 / value).filter(|inverse| inverse.is_finite()).unwrap_or(0.0)
}

impl ScaledFactor {
    fn new(sizes: &[f64], entry: impl Fn(usize, usize) -> f64 + Sync) -> Option<Self> {
        let scale: Vec<f64> = sizes.iter().map(|&size| inverse(size).sqrt()).collect();
        let scaled = |jitter: f64| {
            Symmetric::from_rows(scale.len(), |a, row| {
                (a..).zip(row.iter_mut()).for_each(|(b, out)| *out = entry(a, b) * scale[a] * scale[b]);
                row[0] = if scale[a] > 0.0 { row[0] + jitter } else { 1.0 };
            })
        };
        let factor = [1e-15, 1e-14, 1e-13, 1e-11, 1e-7, 1e-6, 1e-4, 1e-2]
            .into_iter()
            .find_map(|jitter| scaled(jitter).cholesky())?;
        Some(Self { scale, factor })
    }

    fn solve(&self, v: &mut [f64]) {
        v.iter_mut().zip(&self.scale).for_each(|(entry, scale)| *entry *= scale);
        self.factor.solve(v);
        v.iter_mut().zip(&self.scale).for_each(|(entry, scale)| *entry *= scale);
    }
}

impl Metric {
    pub fn new(hessian: &Hessian, problem: &Problem) -> Self {
        let classes = hessian.classes.side;
        if classes == 1 {
            return Self::Output(OutputMetric::new(hessian, problem, 1.0));
        } else if hessian.is_by_class() {
            return Self::Whole { classes, factor: whole_factor(hessian, problem) };
        }
        // This lifts the eigenvalue of (1, 1, …) above all others, so that it is the one left out.
        let lifted = Symmetric::from_rows(classes, |k, row| {
            (k..).zip(row).for_each(|(l, entry)| *entry = hessian.classes.at(k, l) + 2.0 / classes as f64)
        });
        let mut metrics = BTreeMap::new();
        let directions = lifted.eigenpairs().into_iter().take(classes - 1).map(|(value, vector)| {
            let value = value.max(1e-12);
            let step = (value * (classes - 1) as f64).log(3.0).round().max(-8.0) as i32;
            metrics
                .entry(step)
                .or_insert_with(|| OutputMetric::new(hessian, problem, (classes - 1) as f64 / 3f64.powi(step)));
            (vector, value, step)
        });
        Self::Classes { directions: directions.collect(), metrics }
    }

    /// The least share of a column's size that the earlier columns do not explain. Zero if nothing is known.
    pub fn smallest_pivot(&self) -> f64 {
        let of = |factor: Option<&ScaledFactor>| factor.map_or(0.0, |scaled| scaled.factor.smallest_pivot());
        let of_output = |metric: &OutputMetric| of(metric.coarse.as_ref().map(|coarse| &coarse.factor));
        match self {
            Self::Output(metric) => of_output(metric),
            Self::Classes { metrics, .. } => metrics.values().map(of_output).fold(1.0, f64::min),
            Self::Whole { factor, .. } => of(factor.as_ref()),
        }
    }

    /// v ← H⁻¹v
    pub fn solve(&self, v: &mut [f64]) {
        match self {
            Self::Output(metric) => v.chunks_mut(1 + metric.mean.len()).for_each(|output| metric.solve(output)),
            Self::Classes { directions, metrics } => {
                let width = v.len() / (directions.len() + 1);
                let basis: Vec<f64> = directions.iter().flat_map(|direction| &direction.0).copied().collect();
                let mut turned = vec![0.0; directions.len() * width];
                linalg::multiply(&mut turned, (&basis, false), v, width);
                for (output, (_, value, step)) in turned.chunks_mut(width).zip(directions) {
                    metrics[step].solve(output);
                    output.iter_mut().for_each(|entry| *entry /= value);
                }
                linalg::multiply(v, (&basis, true), &turned, width);
            }
            Self::Whole { classes, factor } => {
                factor.iter().for_each(|factor| factor.solve(v));
                let width = v.len() / classes;
                for j in 0..width {
                    let mean = v[j..].iter().step_by(width).sum::<f64>() / *classes as f64;
                    v[j..].iter_mut().step_by(width).for_each(|entry| *entry -= mean);
                }
            }
        }
    }
}

fn whole_factor(Hessian { gram, weight, classes, .. }: &Hessian, problem: &Problem) -> Option<ScaledFactor> {
    let width = problem.held.len();
    let plain = |a: usize, b: usize| gram.at(a, b) / weight + if a == b { problem.ridge[a % width] } else { 0.0 };
    // Curvature along (1, 1, …) makes the matrix definite, and changes no step that sums to zero.
    let lift: Vec<f64> = (0..width)
        .map(|j| (0..classes.side).map(|k| plain(k * width + j, k * width + j)).fold(f64::MAX, f64::min))
        .collect();
    let entry = |a: usize, b: usize| plain(a, b) + if a % width == b % width { lift[a % width] } else { 0.0 };
    let sizes: Vec<f64> = (0..gram.side).map(|a| if problem.held[a % width] { 0.0 } else { entry(a, a) }).collect();
    ScaledFactor::new(&sizes, entry)
}

impl OutputMetric {
    /// θⱼ moves by `diagonal_inverse[j]` times its gradient, for columns centred on `mean`.
    pub fn diagonal(intercept_inverse: f64, mean: Vec<f64>, diagonal_inverse: Vec<f64>) -> Self {
        Self { intercept_inverse, mean, diagonal_inverse, coarse: None }
    }

    /// With the ridge multiplied by `stiffness`.
    pub fn new(hessian: &Hessian, problem: &Problem, stiffness: f64) -> Self {
        let ridge = |j: usize| stiffness * problem.ridge[1 + j];
        let diagonal_inverse = tabulate(hessian.mean.len(), |j| {
            if problem.held[1 + j] { 0.0 } else { inverse(hessian.centred[j] + ridge(j)) }
        });
        let mut ridges = vec![0.0; hessian.groups.len()];
        for (j, &group) in hessian.group_of.iter().enumerate().filter(|(_, group)| **group != Groups::NONE) {
            ridges[group as usize] += ridge(j);
        }
        let groups = || hessian.groups.iter().zip(&ridges);
        let sizes: Vec<f64> = groups().map(|(group, ridge)| group.uncentred + ridge).collect();
        let entry = |a: usize, b: usize| hessian.between(a, b) + if a == b { ridges[a] } else { 0.0 };
        let coarse = (hessian.gram.side > 0).then(|| ScaledFactor::new(&sizes, entry)).flatten().map(|factor| Coarse {
            group_of: hessian.group_of.clone(),
            diagonal_inverse: groups().map(|(group, ridge)| inverse(group.centred + ridge)).collect(),
            factor,
        });
        let intercept_inverse = if problem.held[0] { 0.0 } else { inverse(hessian.total) };
        Self { intercept_inverse, mean: hessian.mean.clone(), diagonal_inverse, coarse }
    }

    fn solve(&self, v: &mut [f64]) {
        let (intercept, columns) = v.split_first_mut().expect("an intercept");
        linalg::add_scaled(-*intercept, &self.mean, columns);
        let correction = self.coarse.as_ref().map(|coarse| (&coarse.group_of, coarse.correction(columns)));
        let along_mean = linalg::sum_runs(columns, |first, run| {
            let mut along_mean = 0.0;
            for (j, entry) in (first..).zip(run) {
                let group = correction.as_ref().and_then(|(group_of, groups)| groups.get(group_of[j] as usize));
                *entry = match group {
                    Some(&(solved, spread)) => solved + (*entry * self.diagonal_inverse[j] - spread),
                    None => *entry * self.diagonal_inverse[j],
                };
                along_mean += *entry * self.mean[j];
            }
            along_mean
        });
        *intercept = *intercept * self.intercept_inverse - along_mean;
    }
}

impl Coarse {
    /// (RᵀCR)⁻¹Rᵀv and (RᵀDR)⁻¹Rᵀv, for each group.
    fn correction(&self, v: &[f64]) -> Vec<(f64, f64)> {
        let mut sums = vec![0.0; self.diagonal_inverse.len()];
        for (&group, entry) in self.group_of.iter().zip(v).filter(|(group, _)| **group != Groups::NONE) {
            sums[group as usize] += entry;
        }
        let mut solved = sums.clone();
        self.factor.solve(&mut solved);
        (0..sums.len()).map(|a| (solved[a], sums[a] * self.diagonal_inverse[a])).collect()
    }
}
