//! How many draws each form of curvature is worth, and what it then costs.

use super::curvature::factored::coarse_side;
use super::curvature::sketched::{
    BLOCK_ROWS_PER_COLUMN, DEVICE_ROWS_PER_COLUMN, POOLED_GROUPS, SUBSPACE_RANK, SUBSPACE_ROWS,
};
use super::{Form, costs};
use crate::engine::{Engine, Processor, outer};
use crate::matrix::Shape;

/// The most parameters of a Hessian that is formed.
pub const MOST_PARAMETERS: usize = 2_500;
/// A sketch's head takes this many sparse columns for each entry of a row, up to a limit.
const FREQUENT_COLUMNS_PER_ENTRY: f64 = 8.0;
const MOST_FREQUENT_COLUMNS: f64 = 512.0;
/// The steps on a Gram matrix are expected to shrink the gap by this factor, and to need this many builds.
const GAP_SHRINKAGE: f64 = 1e5;
const EXPECTED_BUILDS: f64 = 1.5;
/// A first sketch has this many draws for each parameter. For each row it has at most √outputs, up to a limit.
const DRAWS_PER_PARAMETER: f64 = 12.0;
const MOST_DRAWS_PER_ROW: f64 = 12.0;
/// Under L1 no ridge makes up for what a sketch misses, so it has this many times more.
const LASSO_DRAWS: f64 = 2.0;

/// What the costs of the forms follow from.
pub struct Sizes {
    pub shape: Shape,
    processor: Processor,
    /// The side of a whole Hessian.
    pub unknowns: usize,
    /// The rows to draw for a Gram matrix, and the pairs for a sketch.
    pub gram_draws: f64,
    pub sketch_draws: f64,
    pub most_sketch_draws: f64,
}

/// The rate for a sampled Gram matrix of all columns, with the classes pooled.
pub fn gram_rate(engine: &dyn Engine, curvature: f64) -> f64 {
    let two_classes = Shape { class_weights: vec![1.0; 2], ..*engine.shape() };
    let sizes = Sizes::new(two_classes, engine.processor());
    if sizes.draws_all_rows() { f64::INFINITY } else { sizes.gram_draws / curvature }
}

impl Sizes {
    pub fn new(shape: Shape, processor: Processor) -> Self {
        let mut sizes = Self {
            unknowns: shape.parameters(),
            shape,
            processor,
            gram_draws: 0.0,
            sketch_draws: 0.0,
            most_sketch_draws: 0.0,
        };
        let form = if sizes.shape.parameters() <= MOST_PARAMETERS { Form::SampledGram } else { Form::GroupedGram };
        let side = sizes.side(form);
        let row = sizes.gram_row(form);
        // A sample of m rows shrinks the gap by about side/m in each step.
        let fit = |draws: f64| sizes.pass() * GAP_SHRINKAGE.ln() / (draws / side).ln() + EXPECTED_BUILDS * draws * row;
        let choices = (0..20).map(|i| 4.0 * side * 2f64.powf(f64::from(i) / 2.0));
        let best = choices.min_by(|&a, &b| fit(a).total_cmp(&fit(b))).expect("choices");
        sizes.gram_draws = best.max(costs::NEGLIGIBLE / row);
        sizes
    }

    pub fn fit_sketch_into(&mut self, room: f64, has_lasso: bool) {
        let rows = self.shape.rows as f64;
        let outputs = self.shape.outputs() as f64;
        let entries = self.shape.entries_per_row();
        let head = self.head_width();
        // A draw brings a pair, and a row too until all are drawn. A pair's tail is stored again for its output.
        let row_bytes = 2.0 * head + 8.0 * entries;
        let pair_bytes = 80.0 + 24.0 * entries;
        let most = (room / (row_bytes + pair_bytes)).max((room - rows * row_bytes) / pair_bytes);
        // Many draws fall on a pair that is certain already, so more than there are pairs can still bring new ones.
        self.most_sketch_draws = if most < rows * outputs { most } else { 1e4 * rows * outputs };

        let for_parameters = DRAWS_PER_PARAMETER * self.shape.parameters() as f64;
        let for_rows = rows * outputs.sqrt().min(MOST_DRAWS_PER_ROW);
        let negligible = costs::NEGLIGIBLE / 10.0 / (50.0 + 0.5 * head + 6.0 * entries);
        let draws = for_parameters.min(for_rows).max(negligible) * if has_lasso { LASSO_DRAWS } else { 1.0 };
        self.sketch_draws = draws.min(self.most_sketch_draws).max(1.0);
    }

    pub fn pass(&self) -> f64 {
        costs::pass(&self.shape, self.processor.speed)
    }

    pub fn frequent_columns(&self) -> f64 {
        let sparse = self.shape.sparse_columns() as f64;
        let affordable = (FREQUENT_COLUMNS_PER_ENTRY * self.shape.entries_per_row()).min(MOST_FREQUENT_COLUMNS).floor();
        if sparse <= 2.0 * affordable { sparse } else { affordable }
    }

    pub fn head_width(&self) -> f64 {
        self.shape.dense_columns as f64 + self.frequent_columns()
    }

    pub fn draws_all_rows(&self) -> bool {
        1.5 * self.gram_draws >= self.shape.rows as f64
    }

    /// The rows of the matrix that a form factorises.
    pub fn side(&self, form: Form) -> f64 {
        if form == Form::GroupedGram { coarse_side(&self.shape) } else { self.unknowns as f64 }
    }

    fn gram_row(&self, form: Form) -> f64 {
        if self.shape.outputs() > 1 {
            return costs::gram_row((2.0 * outer::work_of_row(&self.shape)).sqrt(), 0.0, 1.0);
        }
        costs::gram_row(
            self.side(form).min(self.shape.dense_columns as f64),
            self.shape.entries_per_row(),
            self.processor.speed,
        )
    }

    pub fn gram_price(&self, form: Form, draws: f64) -> f64 {
        draws.min(self.shape.rows as f64) * self.gram_row(form) + costs::factorisation(self.side(form))
    }

    /// One correlation of a sketch on a device: its Gram matrix there, then its factor and inverse on the host.
    fn device_matrix(&self) -> f64 {
        let head = self.head_width();
        let rows = DEVICE_ROWS_PER_COLUMN as f64 * head;
        rows * costs::gram_row(head, 0.0, self.processor.speed) + 2.0 * costs::factorisation(head)
    }

    /// The work of building a form once.
    pub fn price(&self, form: Form) -> f64 {
        let outputs = self.shape.outputs() as f64;
        let head = self.head_width();
        match form {
            Form::GroupedGram | Form::SampledGram => self.gram_price(form, self.gram_draws),
            Form::Exact => self.gram_price(form, f64::INFINITY),
            Form::DiagonalSketch | Form::ColumnSketch | Form::DualAscent => f64::INFINITY,
            Form::SubspaceSketch if self.processor.keeps_sketches => {
                outputs.min(0.5 * POOLED_GROUPS as f64) * self.device_matrix()
            }
            Form::BlockSketch if self.processor.keeps_sketches => outputs * self.device_matrix(),
            Form::SubspaceSketch => costs::subspace(SUBSPACE_ROWS as f64, head, SUBSPACE_RANK as f64),
            Form::BlockSketch => {
                let rows = (BLOCK_ROWS_PER_COLUMN as f64 * head).min(self.shape.rows as f64);
                outputs * (rows * costs::gram_row(head, 0.0, 1.0) + costs::factorisation(head))
            }
        }
    }
}
