//! Which columns a Gram matrix has, when it cannot have them all.

use super::Problem;
use super::objective::Point;
use super::plan::{MOST_COLUMNS, MOST_DENSE_COLUMNS};
use crate::engine::Groups;
use crate::matrix::Shape;

/// A coarse one has this many of the heaviest, and this many sums of the others.
const HEAVY_COLUMNS: usize = 700;
const LIGHT_GROUPS: usize = 500;
/// A working set has this many columns to spare, or else half as many again as are non-zero.
const SPARE_COLUMNS: usize = 64;

/// The heaviest columns alone, and runs of neighbouring light ones with equal mass. `hxx` gives the masses.
pub fn coarse(hxx: &[f64], problem: &Problem, shape: &Shape) -> Groups {
    // With few sparse entries, factoring the whole coarse Hessian would take longer than all the passes.
    let scale = if shape.dense_columns > 0 { 1.0 } else { (shape.sparse_values as f64 / 2e6).cbrt().clamp(0.25, 1.0) };
    let (heavy, dense_columns) = ((scale * HEAVY_COLUMNS as f64) as usize, shape.dense_columns);
    let mass = |j: usize| if problem.held[1 + j] { 0.0 } else { hxx[1 + j] };
    let columns = hxx.len() - 1;
    let mut masses: Vec<f64> = (0..columns).map(mass).collect();
    let (_, &mut threshold, _) = masses.select_nth_unstable_by(heavy, |a, b| b.total_cmp(a));
    let share = masses[heavy..].iter().sum::<f64>() / (scale * LIGHT_GROUPS as f64);

    let mut groups = Groups { of_column: vec![Groups::NONE; columns], dense: 0, count: 0 };
    let (mut open, mut filled, mut field) = (0, f64::INFINITY, 0.0);
    let sparse =
        (0..columns - dense_columns).map(|i| problem.neighbours.get(i).map_or(dense_columns + i, |&j| j as usize));
    for (position, j) in (0..dense_columns).chain(sparse).enumerate() {
        // The levels of a one-hot field add up to the intercept. The Hessian is nearly flat along that sum,
        // which the groups can only show if none of them straddles two fields.
        let starts_field = hxx[1 + j] > 0.0 && (field / hxx[0] - 1.0f64).abs() < 3e-6;
        if starts_field || position == dense_columns {
            (filled, field) = (f64::INFINITY, 0.0);
        }
        field += hxx[1 + j];
        if mass(j) > threshold {
            groups.of_column[j] = groups.count as u32;
            groups.count += 1;
        } else if !problem.held[1 + j] {
            if filled > share && groups.count < MOST_COLUMNS {
                (open, filled) = (groups.count, 0.0);
                groups.count += 1;
            }
            groups.of_column[j] = open as u32;
            filled += mass(j);
        }
        groups.dense = if j < dense_columns { groups.count } else { groups.dense };
    }
    groups
}

/// Under L1: how hard the gradient pulls on a column, as a multiple of what holds it at zero. Infinite if it is not at zero.
pub fn pull(point: &Point, problem: &Problem, mean: f64, j: usize) -> f64 {
    let outputs = (0..point.theta.len()).step_by(problem.held.len()).filter(|_| !problem.held[j]);
    let of = |first: usize| match point.theta[first + j] {
        0.0 => (point.gradient[first + j] - mean * point.gradient[first]).abs() / problem.lasso[j],
        _ => f64::INFINITY,
    };
    outputs.map(of).fold(0.0, f64::max)
}

/// The non-zero columns and those with the greatest pull, each alone. `None` if they are too many.
pub fn working_set(pulls: &[f64], dense_columns: usize) -> Option<Groups> {
    let non_zero = pulls.iter().filter(|pull| pull.is_infinite()).count();
    let mut chosen = Vec::from_iter((0..pulls.len()).filter(|&j| pulls[j] > 0.0));
    chosen.sort_by(|&a, &b| pulls[b].total_cmp(&pulls[a]));
    chosen.truncate(non_zero + SPARE_COLUMNS.max(non_zero / 2));
    chosen.sort_unstable();
    let dense = chosen.partition_point(|&j| j < dense_columns);
    let mut groups = Groups { of_column: vec![Groups::NONE; pulls.len()], dense, count: chosen.len() };
    chosen.iter().zip(0..).for_each(|(&j, group)| groups.of_column[j] = group);
    (groups.count <= MOST_DENSE_COLUMNS).then_some(groups)
}
