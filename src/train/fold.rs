//! The fit that leaves out one fold, as training on the other rows would set it up: with their scales and their means.

use super::Task;
use super::row_space::RowSpace;
use super::setup::{Setup, strengths};
use crate::Result;
use crate::encode::Fill;
use crate::engine::Engine;
use crate::engine::refill::Refill;
use crate::matrix::{ColumnSummary, Shape};
use crate::solve::Problem;

/// A variance below this share of the one that it was worked out from is rounding.
const LEAST_VARIANCE: f64 = 1e-14;

pub struct Fold {
    /// With the penalty of λ = 1.
    pub problem: Problem,
    pub refills: Vec<Refill>,
    /// The span of the rows, under this fold's own scales.
    pub own_engine: Option<Box<dyn Engine>>,
}

impl Fold {
    /// Whether anything but the coefficients is learnt from the rows.
    pub fn differ(task: Task) -> bool {
        task.options.standardizes() || !task.encoded.fills.is_empty()
    }

    /// `shape` is that of the other rows.
    pub fn without(task: Task, setup: &Setup, fold: u8, shape: &Shape) -> Self {
        let matrix = &task.encoded.matrix;
        let mut summary = matrix.summary_without(fold, shape.weight());
        let mut refills = Vec::new();
        for &Fill { column, mark, mean } in &task.encoded.fills {
            let gaps = summary.columns[mark];
            let change = refill(&mut summary.columns[column], gaps, mean);
            let (shift, scale) = matrix.frame().of(column);
            refills.push(Refill { column, mark, old: (mean - shift) * scale, change: change * scale });
        }
        let mut problem = setup.problem.clone();
        (problem.ridge, problem.lasso) = strengths(task, Some(&summary), 1.0);
        for (held, column) in problem.held[1..].iter_mut().zip(&summary.columns) {
            *held |= column.adds_nothing(task.options.intercept);
        }
        Self { problem, refills, own_engine: None }
    }

    /// Moves to the span of the rows, if that is exact. `least` is the least λ.
    pub fn narrow(&mut self, task: Task, least: f64) -> Result<()> {
        if let Some(space) = RowSpace::of(&task.encoded.matrix, &self.problem, &self.refills, least) {
            self.own_engine = Some(task.options.engine(&space.matrix, &mut Vec::new())?);
            self.problem = space.problem;
            self.refills.clear();
        }
        Ok(())
    }
}

/// Makes a summary that of the column with its gaps filled by the mean of its other values. Returns the fill's change.
fn refill(column: &mut ColumnSummary, gaps: ColumnSummary, old: f64) -> f64 {
    if gaps.is_constant() {
        return 0.0;
    }
    let change = (column.mean - old) / (1.0 - gaps.mean);
    let variance = column.deviation.powi(2) - gaps.mean * (1.0 - gaps.mean) * change * change;
    let is_constant = variance <= LEAST_VARIANCE * column.deviation.powi(2);
    column.mean = old + change;
    column.deviation = if is_constant { 0.0 } else { variance.sqrt() };
    if is_constant {
        column.least = column.mean;
        column.greatest = column.mean;
    }
    change
}
