//! Solves with a Gram matrix plus the ridge.

use super::hessian::Hessian;
use crate::engine::Groups;
use crate::linalg::{self, Cholesky, SparseVector, Symmetric, Threads, sparse_dot, tabulate};
use crate::solve::Problem;
use std::sync::Arc;

/// Each is tried in turn on the unit diagonal, until rounding no longer makes the matrix indefinite.
const JITTERS: [f64; 8] = [1e-15, 1e-14, 1e-13, 1e-11, 1e-7, 1e-6, 1e-4, 1e-2];

pub enum Inverse {
    Columns(ColumnInverse),
    Classes(ClassInverse),
    Subspace(SubspaceInverse),
}

impl Inverse {
    /// v ← H⁻¹v
    pub fn solve(&self, v: &mut [f64]) {
        match self {
            Self::Columns(inverse) => inverse.solve(v),
            Self::Classes(inverse) => inverse.solve(v),
            Self::Subspace(inverse) => inverse.solve(v),
        }
    }

    /// Zero if the factorisation failed.
    pub fn smallest_pivot(&self) -> f64 {
        match self {
            Self::Columns(inverse) => inverse.smallest_pivot(),
            Self::Classes(inverse) => inverse.factor.as_ref().map_or(0.0, ScaledFactor::smallest_pivot),
            Self::Subspace(inverse) => inverse.smallest_pivot(),
        }
    }
}

fn reciprocal(value: f64) -> f64 {
    let reciprocal = 1.0 / value;
    if reciprocal.is_finite() { reciprocal } else { 0.0 }
}

/// The factor of a matrix that has been scaled to sizes of 1. A parameter without a size is held.
struct ScaledFactor {
    scale: Vec<f64>,
    factor: Cholesky,
    /// Whether some parameter that is not held has no curvature at all.
    is_flat: bool,
}

impl ScaledFactor {
    fn new(sizes: &[Option<f64>], entry: impl Fn(usize, usize) -> f64 + Sync) -> Option<Self> {
        let scale: Vec<f64> = sizes.iter().map(|size| size.map_or(0.0, reciprocal).sqrt()).collect();
        let is_flat = sizes.iter().flatten().any(|&size| reciprocal(size) == 0.0);
        for jitter in JITTERS {
            let scaled = Symmetric::from_rows(scale.len(), |a, row| {
                for (b, out) in (a..).zip(row.iter_mut()) {
                    *out = entry(a, b) * scale[a] * scale[b];
                }
                row[0] = if scale[a] > 0.0 { row[0] + jitter } else { 1.0 };
            });
            if let Some(factor) = scaled.cholesky(Threads::for_side(scale.len())) {
                return Some(Self { scale, factor, is_flat });
            }
        }
        None
    }

    fn smallest_pivot(&self) -> f64 {
        if self.is_flat { 0.0 } else { self.factor.smallest_pivot() }
    }

    fn solve(&self, v: &mut [f64]) {
        self.rescale(v);
        self.factor.solve(v);
        self.rescale(v);
    }

    fn rescale(&self, v: &mut [f64]) {
        for (entry, scale) in v.iter_mut().zip(&self.scale) {
            *entry *= scale;
        }
    }
}

/// The inverse of the whole Hessian of many classes.
/// Adding one vector to every class's coefficients changes no probability, so its steps sum to zero over the classes.
pub struct ClassInverse {
    width: usize,
    factor: Option<ScaledFactor>,
}

impl ClassInverse {
    /// `gram` is the Hessian of the summed loss, and `weight` is S.
    pub fn new(gram: &Symmetric, problem: &Problem, weight: f64) -> Self {
        let width = problem.held.len();
        let column: Vec<usize> = (0..gram.side).map(|a| a % width).collect();
        let plain = |a: usize, b: usize| gram.at(a, b) / weight + if a == b { problem.ridge[column[a]] } else { 0.0 };
        // Curvature along (1, 1, …) makes the matrix definite, and changes no step that sums to zero.
        let mut lift = vec![f64::MAX; width];
        for a in 0..gram.side {
            lift[column[a]] = lift[column[a]].min(plain(a, a));
        }
        let entry = |a: usize, b: usize| plain(a, b) + if column[a] == column[b] { lift[column[a]] } else { 0.0 };
        let size = |a: usize| (!problem.held[column[a]]).then(|| entry(a, a));
        Self { width, factor: ScaledFactor::new(&tabulate(gram.side, size), entry) }
    }

    fn solve(&self, v: &mut [f64]) {
        if let Some(factor) = &self.factor {
            factor.solve(v);
        }
        let classes = (v.len() / self.width) as f64;
        for j in 0..self.width {
            let mean = v[j..].iter().step_by(self.width).sum::<f64>() / classes;
            for entry in v[j..].iter_mut().step_by(self.width) {
                *entry -= mean;
            }
        }
    }
}

/// V(VᵀHV)⁻¹Vᵀ, where V has the only directions in which θ may move.
pub struct SubspaceInverse {
    directions: Arc<[SparseVector]>,
    factor: Option<ScaledFactor>,
}

impl SubspaceInverse {
    /// `gram` is the Hessian of the summed loss, and `weight` is S.
    pub fn new(gram: &mut Symmetric, directions: &Arc<[SparseVector]>, problem: &Problem, weight: f64) -> Self {
        let diagonal = tabulate(gram.side, |a| gram.at(a, a));
        for (a, ridge) in (0..gram.side).zip(problem.ridge.iter().cycle()) {
            gram.row_mut(a)[0] += weight * ridge;
        }
        let reduced = gram.between(directions);
        for (a, entry) in diagonal.into_iter().enumerate() {
            gram.row_mut(a)[0] = entry;
        }
        let sizes = tabulate(reduced.side, |a| Some(reduced.at(a, a).max(0.0) / weight));
        Self { directions: directions.clone(), factor: ScaledFactor::new(&sizes, |a, b| reduced.at(a, b) / weight) }
    }

    pub fn smallest_pivot(&self) -> f64 {
        self.factor.as_ref().map_or(0.0, ScaledFactor::smallest_pivot)
    }

    pub fn solve(&self, v: &mut [f64]) {
        let mut shares = Vec::from_iter(self.directions.iter().map(|direction| sparse_dot(direction, v)));
        if let Some(factor) = &self.factor {
            factor.solve(&mut shares);
        }
        v.fill(0.0);
        for (direction, share) in self.directions.iter().zip(shares) {
            for &(index, value) in direction {
                v[index] += share * value;
            }
        }
    }
}

/// The inverse for one output. With C for the centred Hessian, D for its diagonal and R for the map from groups to
/// columns, it is D⁻¹ + R[(RᵀCR)⁻¹ − (RᵀDR)⁻¹]Rᵀ. When each column is a group of its own, that is C⁻¹.
pub struct ColumnInverse {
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

impl ColumnInverse {
    /// θⱼ moves by `diagonal_inverse[j]` times its gradient, for columns centred on `mean`.
    pub fn diagonal(intercept_inverse: f64, mean: Vec<f64>, diagonal_inverse: Vec<f64>) -> Self {
        Self { intercept_inverse, mean, diagonal_inverse, coarse: None }
    }

    pub fn new(hessian: &Hessian, problem: &Problem) -> Self {
        let diagonal_inverse = tabulate(hessian.mean.len(), |j| {
            if problem.held[1 + j] { 0.0 } else { reciprocal(hessian.centred[j] + problem.ridge[1 + j]) }
        });
        let intercept_inverse = if problem.held[0] { 0.0 } else { reciprocal(hessian.total) };
        let coarse = if hessian.gram.side > 0 { Coarse::new(hessian, problem) } else { None };
        Self { intercept_inverse, mean: hessian.mean.clone(), diagonal_inverse, coarse }
    }

    pub fn smallest_pivot(&self) -> f64 {
        self.coarse.as_ref().map_or(0.0, |coarse| coarse.factor.smallest_pivot())
    }

    /// v ← H⁻¹v, for each output in `v`.
    pub fn solve(&self, v: &mut [f64]) {
        for output in v.chunks_mut(1 + self.mean.len()) {
            self.solve_output(output);
        }
    }

    fn solve_output(&self, v: &mut [f64]) {
        let (intercept, columns) = v.split_first_mut().expect("an intercept");
        linalg::add_scaled(-*intercept, &self.mean, columns);
        let correction = self.coarse.as_ref().map(|coarse| (&coarse.group_of, coarse.correction(columns)));
        let along_mean = linalg::sum_runs(columns, |first, run| {
            let mut along_mean = 0.0;
            for (j, entry) in (first..).zip(run) {
                *entry *= self.diagonal_inverse[j];
                if let Some((group_of, groups)) = &correction
                    && let Some(&(solved, spread)) = groups.get(group_of[j] as usize)
                {
                    *entry = solved + (*entry - spread);
                }
                along_mean += *entry * self.mean[j];
            }
            along_mean
        });
        *intercept = *intercept * self.intercept_inverse - along_mean;
    }
}

impl Coarse {
    fn new(hessian: &Hessian, problem: &Problem) -> Option<Self> {
        let mut ridges = vec![0.0; hessian.groups.len()];
        for (&group, ridge) in hessian.group_of.iter().zip(&problem.ridge[1..]) {
            if group != Groups::NONE {
                ridges[group as usize] += ridge;
            }
        }
        let mut sizes = Vec::new();
        let mut diagonal_inverse = Vec::new();
        for (group, ridge) in hessian.groups.iter().zip(&ridges) {
            sizes.push((group.members > 0).then_some(group.uncentred + ridge));
            diagonal_inverse.push(reciprocal(group.centred + ridge));
        }
        let factor = ScaledFactor::new(&sizes, |a, b| hessian.between(a, b) + if a == b { ridges[a] } else { 0.0 })?;
        Some(Self { group_of: hessian.group_of.clone(), diagonal_inverse, factor })
    }

    /// (RᵀCR)⁻¹Rᵀv and (RᵀDR)⁻¹Rᵀv, for each group.
    fn correction(&self, v: &[f64]) -> Vec<(f64, f64)> {
        let mut sums = vec![0.0; self.diagonal_inverse.len()];
        for (&group, entry) in self.group_of.iter().zip(v) {
            if group != Groups::NONE {
                sums[group as usize] += entry;
            }
        }
        let mut solved = sums.clone();
        self.factor.solve(&mut solved);
        (0..sums.len()).map(|a| (solved[a], sums[a] * self.diagonal_inverse[a])).collect()
    }
}
