//! The step under L1 on a sketch: coordinate descent on a working set of parameters.

use super::columns::Columns;
use super::{Sketched, length};
use crate::Result;
use crate::linalg::dot;
use crate::solve::Problem;
use crate::solve::curvature::proximal::{self, Coordinate, NEAR_LEAVING, Stop};
use crate::solve::curvature::{Limits, Step};
use crate::solve::objective::Point;
use rayon::prelude::*;

/// A working set adds as many parameters as are non-zero. It may always add this many for each output, or one for
/// this many of the sketch's rows.
const LEAST_NEWCOMERS: usize = 256;
const ROWS_PER_NEWCOMER: usize = 32;
/// The shares of [`Stop`].
const ROUGH: f64 = 0.05;
const CAREFUL: f64 = 0.02;
/// Keeps the matrix definite where columns repeat.
const JITTER: f64 = 1e-9;
/// Without a ridge, a column whose rows are all but certain has no curvature. Damping in proportion to the gradient
/// keeps it from moving their logits by more than this, and vanishes at the optimum.
const LONGEST_MOVE: f64 = 10.0;
/// Only the whole step has exact zeros, so it is kept unless the best length is below this.
const CLEARLY_SHORTER: f64 = 0.7;

pub fn step(sketched: &Sketched, point: &Point, problem: &Problem, limits: Limits) -> Result<Step> {
    let Sketched { members, head, units, .. } = sketched;
    let width = problem.held.len();
    let least_room = (LEAST_NEWCOMERS * members.outputs()).max(members.size().rows as usize / ROWS_PER_NEWCOMER);
    let working = WorkingSet::new(point, problem, sketched.weight, least_room);
    let mut matrix = Columns::new(members, head, &working.by_output, problem);

    let stiffness = sketched.stiffness(point, problem);
    let mut coordinates = Vec::new();
    for column in &mut matrix.columns {
        let intercept = column.output * width;
        let theta = point.theta[intercept + column.j];
        let gradient = point.gradient[intercept + column.j] - column.mean * point.gradient[intercept];
        let lasso = problem.lasso[column.j];
        let damping = violation(theta, gradient, lasso) * column.typical_value / LONGEST_MOVE;
        column.ridge = units * (stiffness[column.j] + damping) + JITTER * column.squares;
        let curvature = if problem.held[column.j] { 0.0 } else { column.variance + column.ridge };
        coordinates.push(Coordinate { theta, gradient: units * gradient, lasso: units * lasso, curvature });
    }
    let stop = Stop { share: ROUGH, small_gain: units * limits.allowed_gap, careful_share: CAREFUL };
    let solved = proximal::minimise(&mut matrix, &coordinates, stop);

    let mut direction = vec![0.0; point.theta.len()];
    for (column, change) in matrix.columns.iter().zip(&solved.step) {
        direction[column.output * width + column.j] += change;
        direction[column.output * width] -= column.mean * change;
    }
    let slope_of = |direction: &[f64]| dot(&point.gradient, direction) + problem.lasso_change(&point.theta, direction);
    let mut slope = slope_of(&direction);
    let line = length::Line { slope: slope * units, stiffness: matrix.ridge_square(), inflation: sketched.inflation };
    let moves = matrix.logits(members);
    let length = line.minimum(|length| Ok(length::derivatives(members, &moves, length)))?;
    if length < CLEARLY_SHORTER {
        crate::linalg::scale(length, &mut direction);
        slope = slope_of(&direction);
    }
    let gap = solved.gain / units + working.gap_outside;
    Ok(Step { direction, slope, gap, is_truncated: solved.is_truncated, work: 0.0 })
}

/// How far a gradient is from the conditions for an optimum.
fn violation(theta: f64, gradient: f64, lasso: f64) -> f64 {
    if theta == 0.0 { (gradient.abs() - lasso).max(0.0) } else { (gradient + lasso * theta.signum()).abs() }
}

/// The parameters that may move in this step.
struct WorkingSet {
    /// For each output: its intercept, then its other parameters, counted within the output.
    by_output: Vec<Vec<usize>>,
    /// What those that were left out would gain, each by itself.
    gap_outside: f64,
}

impl WorkingSet {
    /// The non-zero parameters, and those at zero that violate the conditions for an optimum most.
    fn new(point: &Point, problem: &Problem, weight: f64, least_room: usize) -> Self {
        let width = problem.held.len();
        let of_output = |(output, (theta, gradient)): (usize, (&[f64], &[f64]))| {
            let mut parameters = vec![0];
            let mut candidates = Vec::new();
            for j in 1..width {
                if theta[j] != 0.0 {
                    parameters.push(j);
                } else if gradient[j].abs() > NEAR_LEAVING * problem.lasso[j] {
                    let curvature = (point.hxx[j] / weight + problem.ridge[j]).max(f64::MIN_POSITIVE);
                    let violation = (gradient[j].abs() - problem.lasso[j]) / curvature.sqrt();
                    candidates.push(Candidate { violation, output, j });
                }
            }
            (parameters, candidates)
        };
        let outputs = point.theta.par_chunks(width).zip(point.gradient.par_chunks(width)).enumerate();
        let (mut by_output, candidates): (Vec<_>, Vec<_>) = outputs.map(of_output).unzip();
        let mut candidates = candidates.concat();

        let room = least_room.max(by_output.iter().map(Vec::len).sum());
        let mut gap_outside = 0.0;
        if candidates.len() > room {
            candidates.select_nth_unstable_by(room, |a, b| b.violation.total_cmp(&a.violation));
            gap_outside = candidates.drain(room..).map(|left| 0.5 * left.violation.max(0.0).powi(2)).sum();
        }
        for candidate in candidates {
            by_output[candidate.output].push(candidate.j);
        }
        Self { by_output, gap_outside }
    }
}

/// A parameter at zero.
#[derive(Clone, Copy)]
struct Candidate {
    /// How far its gradient exceeds its L1 strength, over the root of its curvature.
    violation: f64,
    output: usize,
    j: usize,
}
