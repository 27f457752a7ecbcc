//! Sums of sparse columns, for a Gram matrix that is small enough to factorise.

use crate::engine::Groups;
use crate::matrix::Shape;
use crate::solve::Problem;

/// A coarse Gram matrix has at most this many single columns, and about this many sums of the others.
const HEAVY_COLUMNS: f64 = 700.0;
const LIGHT_GROUPS: f64 = 500.0;
const VALUES_FOR_FULL_SIZE: f64 = 2e6;
/// The end of a field also ends a group. This bounds how many groups that can make.
const MOST_GROUPS: usize = 2_500;
/// The masses of a one-hot field's levels add up to the intercept's, within the rounding of f32.
const FIELD_ROUNDING: f64 = 3e-6;

/// With few entries, factorising a Gram matrix of full size would take longer than all the passes.
fn share_of_full_size(shape: &Shape) -> f64 {
    (shape.values() as f64 / VALUES_FOR_FULL_SIZE).cbrt().clamp(0.25, 1.0)
}

/// About how many groups there will be.
pub fn coarse_side(shape: &Shape) -> f64 {
    share_of_full_size(shape) * (HEAVY_COLUMNS + LIGHT_GROUPS)
}

/// The heaviest columns alone, and runs of neighbouring light ones with equal mass. `hxx` gives the masses.
pub fn coarse_groups(hxx: &[f64], problem: &Problem, shape: &Shape) -> Groups {
    let size = share_of_full_size(shape);
    let heavy = (size * HEAVY_COLUMNS) as usize;
    let mass = |j: usize| if problem.held[1 + j] { 0.0 } else { hxx[1 + j] };
    let mut masses: Vec<f64> = (0..shape.columns).map(mass).collect();
    let (_, &mut threshold, _) = masses.select_nth_unstable_by(heavy, |a, b| b.total_cmp(a));
    let group_mass = masses[heavy..].iter().sum::<f64>() / (size * LIGHT_GROUPS);

    let mut groups = Groups { of_column: vec![Groups::NONE; shape.columns], dense: 0, count: 0 };
    let mut open_group = 0;
    let mut open_mass = f64::INFINITY;
    let mut field_mass: f64 = 0.0;
    for position in 0..shape.columns {
        let neighbour = position.checked_sub(shape.dense_columns).and_then(|i| problem.neighbours.get(i));
        let j = neighbour.map_or(position, |&j| j as usize);
        // The levels of a one-hot field add up to the intercept. The Hessian is nearly flat along that sum,
        // which the groups can only show if none of them straddles two fields.
        let starts_field = hxx[1 + j] > 0.0 && (field_mass / hxx[0] - 1.0).abs() < FIELD_ROUNDING;
        if starts_field || position == shape.dense_columns {
            open_mass = f64::INFINITY;
            field_mass = 0.0;
        }
        field_mass += hxx[1 + j];
        if mass(j) > threshold {
            groups.of_column[j] = groups.count as u32;
            groups.count += 1;
        } else if !problem.held[1 + j] {
            if open_mass > group_mass && groups.count < MOST_GROUPS {
                open_group = groups.count;
                open_mass = 0.0;
                groups.count += 1;
            }
            groups.of_column[j] = open_group as u32;
            open_mass += mass(j);
        }
        if j < shape.dense_columns {
            groups.dense = groups.count;
        }
    }
    groups
}
