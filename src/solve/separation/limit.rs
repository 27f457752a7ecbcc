//! What the pairs that are not separated determine, and a fit of what they do not.

use super::Search;
use crate::Result;
use crate::engine::Engine;
use crate::engine::sieve::Part;
use crate::linalg::{self, NullSpace, SparseVector, rewritten};
use crate::solve::newton::Solver;
use crate::solve::objective::Objective;
use crate::solve::start::{self, Start};
use crate::solve::{Problem, Settings, Solution};
use std::sync::Arc;

/// A combination is determined if null vectors change it by less than this many times their error.
const ERROR_MULTIPLE: f64 = 10.0;
/// The fit under the prior is a small one, and goes to this tolerance at least.
const PRIOR_TOLERANCE: f64 = 1e-10;
const MOST_PRIOR_STEPS: usize = 1_000;

/// The pairs that keep their loss in the limit.
pub struct Limit<'a> {
    /// Sums over them.
    pub rest: Box<dyn Engine + 'a>,
    /// The number of their rows.
    pub rows: usize,
    /// The directions that change none of their margins. With many classes, those leave the first class as it is.
    pub null_space: NullSpace,
}

pub fn unit_vectors(indices: &[usize]) -> Arc<[SparseVector]> {
    indices.iter().map(|&index| vec![(index, 1.0)]).collect()
}

/// Subtracts the first class's parameters from those of every class. One output stays as it is.
pub fn relative_to_first_class(theta: &[f64], width: usize) -> Vec<f64> {
    if theta.len() == width {
        return theta.to_vec();
    }
    linalg::tabulate(theta.len(), |index| theta[index] - theta[index % width])
}

/// The problem with the free parameters held, so that the pairs which are left give it one optimum.
pub fn without_free_parameters(whole: &Problem, null_space: &NullSpace) -> Problem {
    let mut problem = whole.clone();
    if null_space.sizes.len() > problem.held.len() {
        problem.directions = Some(unit_vectors(&null_space.independent));
        return problem;
    }
    for vector in &null_space.vectors {
        problem.held[vector[0].0] = true;
    }
    problem
}

impl Limit<'_> {
    fn width(&self) -> usize {
        1 + self.rest.shape().columns
    }

    /// For each combination Σ factor·θ[index], whether these pairs determine it.
    pub fn determines(&self, combinations: &[SparseVector]) -> Vec<bool> {
        let NullSpace { vectors, sizes, error, .. } = &self.null_space;
        let mut is_determined = vec![true; combinations.len()];
        let mut dense = vec![0.0; sizes.len()];
        for vector in vectors {
            let length = vector.iter().map(|&(j, value)| value.abs() * sizes[j]).fold(0.0, f64::max);
            for &(j, value) in vector {
                dense[j] = value;
            }
            for (combination, is_determined) in combinations.iter().zip(&mut is_determined) {
                let mut change = 0.0;
                let mut noise = 0.0;
                for &(j, factor) in combination.iter().filter(|&&(j, _)| dense[j] != 0.0) {
                    change += factor * dense[j];
                    noise += if j != vector[0].0 { error * length * factor.abs() / sizes[j] } else { 0.0 };
                }
                *is_determined &= change.abs() <= ERROR_MULTIPLE * noise;
            }
            for &(j, _) in vector {
                dense[j] = 0.0;
            }
        }
        is_determined
    }

    /// Moves the optimum of these pairs within their null space, to where the summed loss of all rows plus
    /// ½ Σ precisionⱼ·θⱼ² is least. Every column that can move must have a precision.
    /// The precisions and the result are for the original columns.
    pub fn fit_prior(&self, search: Search, theta: &[f64], precisions: &[f64]) -> Result<Solution> {
        let engine = search.sieve.engine(Part::Separated)?;
        let shape = engine.shape();
        let width = self.width();
        let restore = |theta: &mut [f64]| search.recombination.restore(theta, width);
        let mut directions =
            Vec::from_iter(self.null_space.vectors.iter().map(|vector| rewritten(vector, theta.len(), restore)));
        // The prior treats all classes alike, so the first one's coefficients move too.
        if shape.outputs() > 1 {
            for j in (0..width).filter(|&j| precisions[j] > 0.0) {
                directions.push((j..theta.len()).step_by(width).map(|index| (index, 1.0)).collect());
            }
        }
        let problem = Problem {
            ridge: precisions.iter().map(|precision| precision / shape.weight()).collect(),
            directions: Some(directions.into()),
            ..search.problem.clone()
        };
        let tolerance = search.settings.tolerance.min(PRIOR_TOLERANCE);
        let settings = Settings { tolerance, max_iterations: MOST_PRIOR_STEPS, progress: &|_| {}, ..search.settings };
        let mut objective = Objective::new(&*engine, &problem, settings);
        objective.use_f64();

        let mut theta = relative_to_first_class(theta, width);
        self.null_space.clear_free(&mut theta);
        restore(&mut theta);
        let start = Start { theta, to_beat: None, ..start::intercept_only(&objective) };
        let mut solver = Solver::new(objective, start)?;
        let (coefficients, status) = solver.approach(|_, _| false)?;
        Ok(Solution { coefficients, ..solver.conclude(status) })
    }
}
