//! The forms of curvature. Each turns a gradient into a Newton step, from its own estimate of the Hessian.

pub mod factored;
mod proximal;
pub mod sketched;

pub use proximal::growth;

use super::ladder::Ladder;
use super::line_search::Accepted;
use super::objective::{Objective, Point};
use super::{Form, Problem};
use crate::Result;
use crate::engine::{Head, Want};
use crate::matrix::Shape;
use factored::{Factored, coarse_groups};
use sketched::{Kind, Sketched};

/// The form on the ladder's rung, not yet built. Some forms choose columns by the Hessian's diagonal. That comes from
/// `point` if it has one, and else from a pass at θ.
pub fn for_rung(
    ladder: &Ladder,
    objective: &mut Objective,
    theta: &[f64],
    point: Option<&Point>,
) -> Result<Box<dyn Curvature>> {
    let shape = objective.shape();
    let mut measured = Point::default();
    let needs_diagonal = ladder.form() == Form::GroupedGram || ladder.frequent_columns() > 0;
    let point = match point {
        Some(point) if !point.hxx.is_empty() => point,
        _ => {
            if needs_diagonal {
                measured = super::start::rough_diagonal(objective, theta)?;
            }
            &measured
        }
    };
    let kind = match ladder.form() {
        Form::GroupedGram => {
            let groups = coarse_groups(&point.hxx, &objective.problem, shape);
            return Ok(Box::new(Factored::new(Some(groups), shape.weight())));
        }
        Form::SampledGram | Form::Exact => return Ok(Box::new(Factored::new(None, shape.weight()))),
        Form::DiagonalSketch | Form::ColumnSketch => Kind::Diagonal,
        Form::SubspaceSketch => Kind::Subspace,
        Form::BlockSketch => Kind::Blocks,
        Form::DualAscent => unreachable!("it is on no ladder"),
    };
    let mut head = Head::new(shape, &most_frequent(shape, point, ladder.frequent_columns()));
    if !point.hxx.is_empty() {
        sketched::scale_head(&mut head, point, &objective.problem, shape.weight());
    }
    let mut processor = objective.engine.processor();
    // Coordinate descent is the host's alone.
    processor.keeps_sketches &= objective.problem.lasso.is_empty();
    Ok(Box::new(Sketched::new(kind, head, shape, processor)))
}

/// Sparse columns, by (Σ h·x)² / Σ h·x². For a column of flags, that is the curvature of the rows that have it.
fn most_frequent(shape: &Shape, point: &Point, count: usize) -> Vec<u32> {
    if count == 0 {
        return Vec::new();
    }
    let mut columns: Vec<u32> = (shape.dense_columns as u32..shape.columns as u32).collect();
    if count < columns.len() {
        let frequency = |&j: &u32| point.hx[1 + j as usize].powi(2) / point.hxx[1 + j as usize].max(f64::MIN_POSITIVE);
        columns.select_nth_unstable_by(count, |a, b| frequency(b).total_cmp(&frequency(a)));
        columns.truncate(count);
    }
    columns
}

/// An estimate of the Hessian of F.
pub trait Curvature: Send {
    /// What the next pass must bring.
    fn want(&self, order: Order) -> Want<'_>;

    /// Takes from a point what that order brought.
    fn update(&mut self, point: &mut Point, problem: &Problem, order: Order);

    /// Frees what the next update will replace. No step may be asked for until then.
    fn release(&mut self) {}

    /// Goes on with another strength of the penalty.
    fn change_penalty(&mut self, problem: &Problem);

    /// Minimises the quadratic model of F, with the L1 term. It fails only if a GPU that holds the sketch does.
    fn step(&mut self, point: &Point, problem: &Problem, limits: Limits) -> Result<Step>;

    /// Hears how the last step turned out.
    fn learn(&mut self, from: &Point, accepted: &Accepted);

    /// The least share of a column's size that the earlier columns do not explain, or 1 if that is not known.
    fn smallest_pivot(&self) -> f64 {
        1.0
    }

    /// How many times more curvature the last steps met than the estimate has.
    fn understatement(&self) -> f64 {
        1.0
    }

    /// Drops what past steps have taught it, which may be mere rounding. Returns false if there was nothing.
    fn forget(&mut self) -> bool {
        false
    }

    /// The Hessian of the summed loss, if that is what was last factorised.
    fn into_information(self: Box<Self>) -> Option<crate::linalg::Symmetric> {
        None
    }
}

/// What the solver asks of the next pass.
#[derive(Clone, Copy)]
pub struct Order {
    /// Whether to factorise anew.
    pub rebuild: bool,
    /// Whether the Hessian's diagonal is wanted in any case.
    pub diagonal: bool,
    /// Draws for each unit of curvature. Infinity draws every row.
    pub rate: f64,
    /// Chooses the draws.
    pub seed: u32,
    /// The share of [`softening`](crate::engine::softening) to apply.
    pub softening: f64,
}

/// How far an iterative solve should go.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A gap below this would end the fit, so it must be estimated with more care.
    pub allowed_gap: f64,
    /// The work after which to return the step as it is.
    pub work: f64,
    /// The relative rounding of the sums.
    pub noise: f64,
}

/// A proposed change of θ.
pub struct Step {
    pub direction: Vec<f64>,
    /// The derivative of F along it, with the L1 term's change over the whole step.
    pub slope: f64,
    /// Half the Newton decrement, which estimates F − min F.
    pub gap: f64,
    /// Whether the solve was cut off, so that the gap may be far too small.
    pub is_truncated: bool,
    /// The work of its inner iterations.
    pub work: f64,
}
