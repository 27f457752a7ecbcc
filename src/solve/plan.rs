//! How much of the data a Hessian is worth: its rows, its columns, and when to make a new one.
//!
//! Costs are in units of one dense value read by a CPU pass. They are constants, so no choice depends on a clock.

use super::Problem;
use crate::engine::{Engine, Gram, Groups};
use crate::matrix::Shape;
use crate::random;

/// Up to this many columns, the Gram matrix has them all.
const MOST_COLUMNS: usize = 2_500;
/// Past that, it has this many of the heaviest, and this many sums of the others.
const HEAVY_COLUMNS: usize = 700;
const LIGHT_GROUPS: usize = 500;
/// Work that is over in a millisecond or two.
const NEGLIGIBLE: f64 = 2e7;

pub struct Plan {
    pub groups: Option<Groups>,
    /// Whether the whole Hessian can be had, and whether it is asked for now.
    pub can_be_exact: bool,
    by_class: bool,
    outputs: f64,
    /// Rows to draw.
    sample: f64,
    rows: f64,
    row_cost: f64,
    factor_cost: f64,
    pass_cost: f64,
    seed: u64,
    draws: u32,
}

impl Plan {
    pub fn needs_groups(engine: &dyn Engine) -> bool {
        engine.shape().columns > MOST_COLUMNS
    }

    pub fn new(engine: &dyn Engine, groups: Option<Groups>, problem: &Problem, seed: u64) -> Self {
        let shape = engine.shape();
        let (rows, columns) = (shape.rows as f64, shape.columns as f64);
        let side = 1.0 + groups.as_ref().map_or(columns, |groups| groups.count as f64);
        let dense = groups.as_ref().map_or(shape.dense_columns, |groups| groups.dense) as f64;
        let entries = shape.sparse_values as f64 / rows;
        let pass_cost = rows * (shape.dense_columns as f64 + 10.0 * entries + 8.0) / engine.speed() + 100.0 * columns;
        let outputs = shape.outputs() as f64;
        let pass_cost = pass_cost * (outputs / 2.0).max(1.0);
        let dense_cost = (dense * dense / 24.0 + 6.0 * shape.dense_columns as f64 + 100.0) / engine.speed();
        let row_cost = dense_cost + entries * (10.0 * entries + 4.0 * dense + 50.0);
        // A sample of m rows shrinks the gap by about side/m in each step.
        let cost = |sample: f64| pass_cost * 1e5f64.ln() / (sample / side).ln() + 1.5 * sample * row_cost;
        let choices = (0..20).map(|i| 4.0 * side * 2f64.powf(f64::from(i) / 2.0));
        let sample = choices.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).expect("choices").max(NEGLIGIBLE / row_cost);
        // Coordinate descent takes the classes' Hessian only as a product.
        let can_be_exact =
            groups.is_none() && (outputs == 1.0 || (shape.parameters() <= MOST_COLUMNS && problem.lasso.is_empty()));
        let by_class = outputs == 1.0 || (can_be_exact && rows * (outputs * side).powi(2) / 12.0 <= 5.0 * NEGLIGIBLE);
        let (sample, factor_cost) =
            (if by_class && outputs > 1.0 { rows } else { sample }, side * side * (side / 24.0 + 60.0));
        Self { groups, can_be_exact, by_class, outputs, sample, rows, row_cost, factor_cost, pass_cost, seed, draws: 0 }
    }

    fn draws_all_rows(&self) -> bool {
        self.sample * 1.5 >= self.rows
    }

    /// Whether the Gram matrix is the whole Hessian.
    pub fn is_exact(&self) -> bool {
        self.draws_all_rows() && self.can_be_exact && self.by_class
    }

    /// Asks for more rows or, once all are drawn, for the whole Hessian. Returns false if there is no more to ask for.
    pub fn draw_more(&mut self, factor: f64) -> bool {
        let before = (self.draws_all_rows(), self.by_class);
        self.by_class |= self.can_be_exact && (self.draws_all_rows() || factor.is_infinite());
        self.sample = (self.sample * factor).min(self.rows);
        !before.0 || before.1 != self.by_class
    }

    /// The cost of a new Hessian, in passes.
    pub fn refresh_cost(&self) -> f64 {
        let width = if self.by_class { self.outputs } else { 1.0 };
        (self.sample.min(self.rows) * self.row_cost + width * self.factor_cost) * width * width
            / self.pass_cost.max(NEGLIGIBLE)
    }

    /// A new draw. `curvature` estimates Σ h.
    pub fn gram(&mut self, curvature: f64) -> Gram<'_> {
        self.draws += 1;
        let rate = if self.draws_all_rows() { f64::INFINITY } else { self.sample / curvature };
        Gram {
            rate,
            seed: random::derive(self.seed, self.draws),
            groups: self.groups.as_ref(),
            by_class: self.by_class,
        }
    }
}

/// The heaviest columns alone, and runs of neighbouring light ones with equal mass. `hxx` gives the masses.
pub fn coarse_groups(hxx: &[f64], problem: &Problem, shape: &Shape) -> Groups {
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
