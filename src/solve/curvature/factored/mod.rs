//! A Gram matrix that is formed and factorised. L-BFGS corrects it from step to step, so that one serves many passes.

mod active_set;
mod groups;
mod hessian;
mod inverse;
mod lbfgs;
mod quadratic;

pub use groups::{coarse_groups, coarse_side};
pub use hessian::Hessian;
pub use inverse::{ColumnInverse, SubspaceInverse};

use super::{Curvature, Limits, Order, Step};
use crate::Result;
use crate::engine::{Gram, Groups, Want};
use crate::linalg::{Symmetric, dot};
use crate::solve::Problem;
use crate::solve::line_search::Accepted;
use crate::solve::objective::Point;
use inverse::{ClassInverse, Inverse};
use lbfgs::Memory;

pub struct Factored {
    /// With these, the Gram matrix is over sums of columns.
    groups: Option<Groups>,
    hessian: Hessian,
    /// `None` under L1, where columns are expected to repeat.
    inverse: Option<Inverse>,
    /// Under L1, the smallest pivot of the parameters that were not zero in the last step.
    pivot_of_support: f64,
    memory: Memory,
    /// S.
    weight: f64,
    is_exact: bool,
    /// Whether a step has ever been too long.
    has_overshot: bool,
}

impl Factored {
    pub fn new(groups: Option<Groups>, weight: f64) -> Self {
        Self {
            groups,
            hessian: Hessian::default(),
            inverse: None,
            pivot_of_support: 1.0,
            memory: Memory::default(),
            weight,
            is_exact: false,
            has_overshot: false,
        }
    }

    fn factorise(&mut self, problem: &Problem) {
        self.inverse = Some(if let Some(directions) = &problem.directions {
            Inverse::Subspace(SubspaceInverse::new(&mut self.hessian.gram, directions, problem, self.weight))
        } else if self.hessian.is_by_class() {
            Inverse::Classes(ClassInverse::new(&self.hessian.gram, problem, self.weight))
        } else {
            Inverse::Columns(ColumnInverse::new(&self.hessian, problem))
        });
    }
}

impl Curvature for Factored {
    fn want(&self, order: Order) -> Want<'_> {
        if order.rebuild {
            Want::Gram(Gram {
                rate: order.rate,
                seed: order.seed,
                groups: self.groups.as_ref(),
                by_class: true,
                softening: order.softening,
            })
        } else if order.diagonal {
            Want::Curvature
        } else {
            Want::Gradient
        }
    }

    fn update(&mut self, point: &mut Point, problem: &Problem, order: Order) {
        if !order.rebuild {
            return;
        }
        self.hessian = Hessian::new(point, self.groups.as_ref(), problem, self.weight);
        self.is_exact = self.groups.is_none() && order.rate.is_infinite() && order.softening == 0.0;
        if problem.lasso.is_empty() {
            self.factorise(problem);
        }
        // What groups miss is the same as before, and the past steps still know it.
        if self.groups.is_none() {
            self.memory.clear();
        }
    }

    fn change_penalty(&mut self, problem: &Problem) {
        if problem.ridge.iter().any(|&ridge| ridge > 0.0) {
            self.memory.clear();
        }
        if problem.lasso.is_empty() {
            self.factorise(problem);
        }
    }

    fn step(&mut self, point: &Point, problem: &Problem, limits: Limits) -> Result<Step> {
        let Some(inverse) = &self.inverse else {
            let (step, pivot) = quadratic::step(&self.hessian, &self.memory, point, problem, limits);
            self.pivot_of_support = pivot;
            return Ok(step);
        };
        let solve = |v: &mut [f64]| inverse.solve(v);
        let shrinkage = if self.has_overshot && !self.is_exact { self.memory.shrinkage(solve) } else { 1.0 };
        let direction = self.memory.step(&point.gradient, solve, shrinkage);
        let slope = dot(&point.gradient, &direction);
        // Shrinking is right for some directions only, so it must not make the gap look smaller.
        Ok(Step { direction, slope, gap: -0.5 * slope / shrinkage, is_truncated: false, work: 0.0 })
    }

    fn learn(&mut self, from: &Point, accepted: &Accepted) {
        self.has_overshot |= accepted.length < 1.0;
        self.memory.remember(from, &accepted.point);
    }

    fn smallest_pivot(&self) -> f64 {
        self.inverse.as_ref().map_or(self.pivot_of_support, Inverse::smallest_pivot)
    }

    fn forget(&mut self) -> bool {
        let remembered = self.memory.pairs().next().is_some();
        self.memory.clear();
        remembered
    }

    fn into_information(self: Box<Self>) -> Option<Symmetric> {
        self.is_exact.then_some(self.hessian.gram)
    }
}
