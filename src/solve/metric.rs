//! The first guess of the inverse Hessian, from its exact diagonal and a sampled Gram matrix.
//!
//! Centring on the h-weighted mean splits off the intercept. With C for the centred Hessian, D for its
//! diagonal and R for the map from groups to columns, the rest is D⁻¹ + R[(RᵀCR)⁻¹ − (RᵀDR)⁻¹]Rᵀ.
//! When each column is a group of its own, that is C⁻¹.

use super::Problem;
use super::objective::Point;
use crate::engine::Groups;
use crate::linalg::{self, Cholesky, Symmetric, tabulate};

/// A sampled diagonal entry is left alone within this factor of the exact one.
/// Correcting mere noise would blur the near-dependences between columns, which a sample shows exactly.
const DIAGONAL_BAND: f64 = 1.1;

pub struct Metric {
    /// 1 / (the intercept's curvature), or zero if it is held.
    intercept_inverse: f64,
    /// These two have an entry for each column, and none for the intercept.
    mean: Vec<f64>,
    diagonal_inverse: Vec<f64>,
    coarse: Option<Coarse>,
}

struct Coarse {
    group_of: Vec<u32>,
    /// Scales RᵀCR so that its diagonal, before centring, is 1.
    scale: Vec<f64>,
    diagonal_inverse: Vec<f64>,
    factor: Cholesky,
}

/// What the exact column sums say of one group.
#[derive(Clone, Copy, Default)]
struct Totals {
    members: usize,
    centred: f64,
    uncentred: f64,
    ridge: f64,
}

impl Metric {
    /// θⱼ moves by `diagonal_inverse[j]` times its gradient, for columns centred on `mean`.
    pub fn diagonal(intercept_inverse: f64, mean: Vec<f64>, diagonal_inverse: Vec<f64>) -> Self {
        Self { intercept_inverse, mean, diagonal_inverse, coarse: None }
    }

    /// `weight` is S. The point has its curvature and, unless only a diagonal is wanted, a Gram matrix.
    pub fn new(point: &Point, groups: Option<&Groups>, problem: &Problem, weight: f64) -> Self {
        let (columns, total) = (point.hx.len() - 1, point.hx[0].max(f64::MIN_POSITIVE));
        let has_intercept = !problem.held[0];
        let mean = tabulate(columns, |j| if has_intercept { point.hx[1 + j] / total } else { 0.0 });
        let column = |j: usize| Totals {
            members: 1,
            centred: (point.hxx[1 + j] - mean[j] * point.hx[1 + j]).max(1e-15 * point.hxx[1 + j]) / weight,
            uncentred: point.hxx[1 + j] / weight,
            ridge: problem.ridge[1 + j],
        };
        let diagonal_inverse = tabulate(columns, |j| {
            let inverse = 1.0 / (column(j).centred + column(j).ridge);
            if problem.held[1 + j] || !inverse.is_finite() { 0.0 } else { inverse }
        });

        let coarse = (point.gram.side > 0).then(|| {
            let mut totals = vec![Totals::default(); point.gram.side - 1];
            let mut group_of = groups.map_or_else(|| (0..columns as u32).collect(), |groups| groups.of_column.clone());
            for (j, group) in group_of.iter_mut().enumerate() {
                *group = if diagonal_inverse[j] > 0.0 { *group } else { Groups::NONE };
                if let Some(totals) = totals.get_mut(*group as usize) {
                    let column = column(j);
                    totals.members += 1;
                    totals.centred += column.centred;
                    totals.uncentred += column.uncentred;
                    totals.ridge += column.ridge;
                }
            }
            Coarse::new(&point.gram, group_of, &totals, has_intercept, weight)
        });
        let intercept_inverse = if has_intercept { (weight / total).min(1e300) } else { 0.0 };
        Self { intercept_inverse, mean, diagonal_inverse, coarse: coarse.flatten() }
    }

    /// The least share of a column's size that the earlier columns do not explain. Zero if nothing is known.
    pub fn smallest_pivot(&self) -> f64 {
        self.coarse.as_ref().map_or(0.0, |coarse| coarse.factor.smallest_pivot())
    }

    /// v ← H⁻¹v
    pub fn solve(&self, v: &mut [f64]) {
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
    fn new(gram: &Symmetric, group_of: Vec<u32>, totals: &[Totals], centre: bool, weight: f64) -> Option<Self> {
        let sampled_total = gram.at(0, 0);
        let mean: Vec<f64> =
            gram.row(0)[1..].iter().map(|&sum| if centre && sum != 0.0 { sum / sampled_total } else { 0.0 }).collect();
        let inverse = |value: f64| if value > 0.0 { 1.0 / value } else { 0.0 };
        let scale: Vec<f64> = totals.iter().map(|totals| inverse(totals.uncentred + totals.ridge).sqrt()).collect();
        // A column that the sample overstates loses its correlations in step. One that it missed is still scaled.
        let (trust, diagonal): (Vec<f64>, Vec<f64>) = (totals.iter().enumerate())
            .map(|(a, totals)| {
                let sampled = (gram.at(1 + a, 1 + a) - mean[a] * gram.at(0, 1 + a)) / weight;
                let kept = match totals.members {
                    0 => return (0.0, 1.0),
                    1 => sampled.clamp(totals.centred / DIAGONAL_BAND, totals.centred * DIAGONAL_BAND),
                    _ => sampled.max(0.1 * totals.centred),
                };
                (
                    scale[a] * if kept < sampled { kept / sampled } else { 1.0 },
                    (kept + totals.ridge) * scale[a] * scale[a],
                )
            })
            .unzip();

        let scaled = |jitter: f64| {
            Symmetric::from_rows(totals.len(), |a, row| {
                let (factor, sum) = (trust[a] / weight, gram.at(0, 1 + a));
                for (((entry, product), mean), trust) in
                    row.iter_mut().zip(gram.row(1 + a)).zip(&mean[a..]).zip(&trust[a..])
                {
                    *entry = (product - sum * mean) * factor * trust;
                }
                row[0] = diagonal[a] + jitter;
            })
        };
        let factor = [1e-15, 1e-14, 1e-13, 1e-11, 1e-7, 1e-6, 1e-4, 1e-2]
            .into_iter()
            .find_map(|jitter| scaled(jitter).cholesky())?;
        let diagonal_inverse = totals.iter().map(|totals| inverse(totals.centred + totals.ridge)).collect();
        Some(Self { group_of, scale, diagonal_inverse, factor })
    }

    /// (RᵀCR)⁻¹Rᵀv and (RᵀDR)⁻¹Rᵀv, for each group.
    fn correction(&self, v: &[f64]) -> Vec<(f64, f64)> {
        let mut sums = vec![0.0; self.scale.len()];
        for (&group, entry) in self.group_of.iter().zip(v).filter(|(group, _)| **group != Groups::NONE) {
            sums[group as usize] += entry;
        }
        let mut solved: Vec<f64> = sums.iter().zip(&self.scale).map(|(sum, scale)| sum * scale).collect();
        self.factor.solve(&mut solved);
        (0..sums.len()).map(|a| (solved[a] * self.scale[a], sums[a] * self.diagonal_inverse[a])).collect()
    }
}
