//! How much of the data a Hessian is worth: its rows, its columns, and when to make a new one.
//!
//! Costs are in units of one dense value read by a CPU pass. They are constants, so no choice depends on a clock.

use super::Problem;
use crate::engine::{Engine, Gram, Groups};
use crate::matrix::Shape;
use crate::random;

/// Up to this many columns, the Gram matrix has them all.
pub const MOST_COLUMNS: usize = 2_500;
/// Sums of dense columns miss their correlations. So up to this many, it has them all where the sums are too slow.
pub const MOST_DENSE_COLUMNS: usize = 8_192;
/// Work that is over in a millisecond or two.
const NEGLIGIBLE: f64 = 2e7;

pub struct Plan {
    pub groups: Option<Groups>,
    /// Whether those are single columns, and no other may leave zero.
    pub is_working_set: bool,
    /// Whether the whole Hessian can be had, and whether it is asked for now.
    pub can_be_exact: bool,
    by_class: bool,
    outputs: f64,
    /// Rows to draw.
    sample: f64,
    rows: f64,
    row_cost: f64,
    factor_cost: f64,
    /// A pass, and a solve with the factor.
    step_cost: f64,
    seed: u64,
    draws: u32,
}

impl Plan {
    pub fn needs_groups(engine: &dyn Engine) -> bool {
        engine.shape().columns > MOST_COLUMNS
    }

    /// If a coarse Gram matrix could give way to a whole one: about how many steps that would cost.
    pub fn cost_of_whole(&self, shape: &Shape) -> Option<usize> {
        let is_tall = shape.is_mostly_dense() && !shape.is_wide();
        (self.is_coarse() && is_tall && shape.columns <= MOST_DENSE_COLUMNS).then_some(shape.columns / 30)
    }

    /// Whether, under L1, the Gram matrix should have only the columns that are likely to be non-zero.
    pub fn wants_working_set(shape: &Shape, problem: &Problem) -> bool {
        !problem.lasso.is_empty() && shape.is_mostly_dense() && shape.columns > (shape.rows / 2).clamp(200, 1_000)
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
        Self {
            groups,
            is_working_set: false,
            can_be_exact,
            by_class,
            outputs,
            sample,
            rows,
            row_cost,
            factor_cost,
            step_cost: pass_cost + 4.0 * outputs * side * side,
            seed,
            draws: 0,
        }
    }

    /// The plan for other groups, or for none. Its draws are new ones.
    pub fn regrouped(
        &self,
        engine: &dyn Engine,
        groups: Option<Groups>,
        is_working_set: bool,
        problem: &Problem,
    ) -> Self {
        Self { is_working_set, draws: self.draws, ..Self::new(engine, groups, problem, self.seed) }
    }

    /// Whether the Gram matrix has sums of columns.
    pub fn is_coarse(&self) -> bool {
        self.groups.is_some() && !self.is_working_set
    }

    pub fn draws_all_rows(&self) -> bool {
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

    /// The cost of a new Hessian, in steps.
    pub fn refresh_cost(&self) -> f64 {
        self.cost_of(self.sample.min(self.rows), self.by_class)
    }

    fn cost_of(&self, rows: f64, by_class: bool) -> f64 {
        let width = if by_class { self.outputs } else { 1.0 };
        (rows * self.row_cost + width * self.factor_cost) * width * width / self.step_cost.max(NEGLIGIBLE)
    }

    /// Goes over to the whole Hessian of the classes, once the steps on the pooled one have cost as much.
    pub fn stops_pooling(&mut self, steps: usize) -> bool {
        let is_due = self.can_be_exact && !self.by_class && steps as f64 >= self.cost_of(self.rows, true).max(15.0);
        is_due && self.draw_more(f64::INFINITY)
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
