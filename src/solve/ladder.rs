//! The forms of curvature that suit a problem, from the cheapest up, and how many draws each is worth.

use super::curvature::factored::coarse_side;
use super::curvature::sketched::{BLOCK_ROWS_PER_COLUMN, SUBSPACE_RANK, SUBSPACE_ROWS};
use super::policy::Prices;
use super::{Problem, costs, knob};
use crate::engine::Engine;
use crate::matrix::Shape;
use serde::{Deserialize, Serialize};

/// The most parameters of a Hessian that is formed.
pub const MOST_PARAMETERS: usize = 2_500;
/// The most sparse columns that join a sketch's head.
const MOST_FREQUENT_COLUMNS: f64 = 512.0;
/// A sampled Gram matrix that costs more steps than this loses to a sketch.
const DEAREST_GRAM: f64 = 30.0;
/// A fit starts on the highest rung that costs no more steps than this.
const CHEAP_RUNG: f64 = 2.0;
/// A sample that is too small is made this many times larger.
const GRAM_GROWTH: f64 = 4.0;
const SKETCH_GROWTH: f64 = 2.0;

/// A form of curvature.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// The Gram matrix of sums of sparse columns, from a sample of the rows, with the exact diagonal.
    GroupedGram,
    /// The Gram matrix of a sample of the rows.
    SampledGram,
    /// Conjugate gradients on a sketch, preconditioned by each class's diagonal.
    DiagonalSketch,
    /// The same, with the leading eigenvectors of all classes together.
    SubspaceSketch,
    /// The same, with a Cholesky factor for each class.
    BlockSketch,
    /// Coordinate descent on a sketch's columns, under L1.
    ColumnSketch,
    /// The whole Hessian, from every row.
    Exact,
    /// None: the rows are visited one at a time, before or in place of Newton's method.
    DualAscent,
}

impl Form {
    pub(super) fn is_sketch(self) -> bool {
        !matches!(self, Self::GroupedGram | Self::SampledGram | Self::Exact)
    }
}

pub struct Ladder {
    forms: Vec<Form>,
    rung: usize,
    sizes: Sizes,
}

/// What the costs of the forms follow from.
struct Sizes {
    shape: Shape,
    speed: f64,
    /// The rows to draw for a Gram matrix, and the pairs for a sketch.
    gram_draws: f64,
    sketch_draws: f64,
    most_sketch_draws: f64,
}

impl Ladder {
    pub fn new(engine: &dyn Engine, problem: &Problem) -> Self {
        let mut sizes = Sizes::new(engine.shape().clone(), engine.speed());
        let mut forms = sizes.forms(!problem.lasso.is_empty());
        let cheap = knob("CR", CHEAP_RUNG) * sizes.pass().max(costs::NEGLIGIBLE);
        // Steps on a sketch cost more than those on a Gram matrix, however cheap its preconditioner is.
        if forms[0] != Form::GroupedGram {
            let rung = forms.iter().rposition(|&form| sizes.price(form) <= cheap).unwrap_or(0);
            forms.drain(..rung);
        }
        if forms.iter().any(|form| form.is_sketch()) {
            let room = engine.room() as f64;
            sizes.fit_sketch_into(room, !problem.lasso.is_empty());
            let block_bytes = 4.0 * sizes.shape.outputs() as f64 * sizes.head_width().powi(2);
            forms.retain(|&form| form != Form::BlockSketch || block_bytes <= room);
        }
        if forms.is_empty() {
            forms.push(Form::DiagonalSketch);
        }
        Self { forms, rung: 0, sizes }
    }

    pub fn form(&self) -> Form {
        self.forms[self.rung]
    }

    pub fn has_exact(&self) -> bool {
        self.forms.contains(&Form::Exact)
    }

    pub fn exact_price(&self) -> f64 {
        if self.has_exact() { self.sizes.price(Form::Exact) } else { f64::INFINITY }
    }

    /// The work of a step, apart from any inner iterations.
    pub fn step_work(&self) -> f64 {
        let solve = if self.form().is_sketch() { 0.0 } else { costs::triangular_solves(self.sizes.side(self.form())) };
        self.sizes.pass() + solve
    }

    /// How many sparse columns the current form wants in a sketch's head.
    pub fn frequent_columns(&self) -> usize {
        match self.form() {
            Form::SubspaceSketch | Form::BlockSketch => self.sizes.frequent_columns() as usize,
            _ => 0,
        }
    }

    /// Draws for each unit of curvature, given the total.
    pub fn rate(&self, curvature: f64) -> f64 {
        match self.form() {
            Form::Exact => f64::INFINITY,
            Form::GroupedGram | Form::SampledGram if self.sizes.draws_all_rows() => f64::INFINITY,
            Form::GroupedGram | Form::SampledGram => self.sizes.gram_draws / curvature,
            _ => self.sizes.sketch_draws / curvature.max(f64::MIN_POSITIVE.sqrt()),
        }
    }

    pub fn prices(&self) -> Prices {
        let rebuild = self.sizes.price(self.form());
        let enlarge = match self.form() {
            Form::Exact => f64::INFINITY,
            Form::GroupedGram if self.sizes.draws_all_rows() => f64::INFINITY,
            Form::GroupedGram | Form::SampledGram => self.sizes.gram_price(self.form(), GRAM_GROWTH * self.sizes.gram_draws),
            _ if self.sizes.sketch_draws >= self.sizes.most_sketch_draws => f64::INFINITY,
            _ => 0.0,
        };
        let climb = self.forms.get(self.rung + 1).map_or(f64::INFINITY, |&next| self.sizes.entry_price(self.form(), next));
        Prices { rebuild, enlarge, climb }
    }

    pub fn climb(&mut self) {
        self.rung += 1;
    }

    pub fn climb_to_exact(&mut self) {
        self.rung = self.forms.len() - 1;
    }

    pub fn enlarge(&mut self) {
        if self.form().is_sketch() {
            self.sizes.sketch_draws = (SKETCH_GROWTH * self.sizes.sketch_draws).min(self.sizes.most_sketch_draws);
            return;
        }
        self.sizes.gram_draws *= GRAM_GROWTH;
        if self.form() == Form::SampledGram && self.sizes.draws_all_rows() {
            self.climb_to_exact();
        }
    }
}

/// Whether the rows are so sparse, and the parameters so many, that few rows bear on each.
pub fn suits_dual_ascent(shape: &Shape) -> bool {
    let has_few_rows = shape.sparse_values as f64 <= knob("DU", 16.0) * shape.parameters() as f64;
    shape.dense_columns == 0 && !shape.is_mostly_dense() && shape.parameters() > MOST_PARAMETERS && has_few_rows
}

/// The rate for a sampled Gram matrix of all columns, with the classes pooled.
pub fn gram_rate(engine: &dyn Engine, curvature: f64) -> f64 {
    let two_classes = Shape { class_weights: vec![1.0; 2], ..*engine.shape() };
    let sizes = Sizes::new(two_classes, engine.speed());
    if sizes.draws_all_rows() { f64::INFINITY } else { sizes.gram_draws / curvature }
}

impl Sizes {
    fn new(shape: Shape, speed: f64) -> Self {
        let mut sizes = Self { shape, speed, gram_draws: 0.0, sketch_draws: 0.0, most_sketch_draws: 0.0 };
        let form = if sizes.shape.parameters() <= MOST_PARAMETERS { Form::SampledGram } else { Form::GroupedGram };
        let side = sizes.side(form);
        let row = sizes.gram_row(form);
        // A sample of m rows shrinks the gap by about side/m in each step.
        let fit = |draws: f64| sizes.pass() * 1e5f64.ln() / (draws / side).ln() + knob("GF", 1.5) * draws * row;
        let choices = (0..20).map(|i| 4.0 * side * 2f64.powf(f64::from(i) / 2.0));
        let best = choices.min_by(|&a, &b| fit(a).total_cmp(&fit(b))).expect("choices");
        sizes.gram_draws = best.max(costs::NEGLIGIBLE / row);
        sizes
    }

    fn forms(&self, has_lasso: bool) -> Vec<Form> {
        let shape = &self.shape;
        let can_be_exact = shape.parameters() <= MOST_PARAMETERS;
        let is_binary = shape.outputs() == 1;
        let gram_is_worthwhile = self.price(Form::SampledGram) <= knob("DG", DEAREST_GRAM) * self.pass().max(costs::NEGLIGIBLE / 10.0);
        if is_binary && can_be_exact && gram_is_worthwhile {
            return if self.draws_all_rows() { vec![Form::Exact] } else { vec![Form::SampledGram, Form::Exact] };
        }
        if has_lasso {
            return vec![Form::ColumnSketch];
        }
        let mut forms = Vec::new();
        if is_binary && !can_be_exact && !shape.is_mostly_dense() && shape.rows as f64 > knob("GR", 0.5) * shape.columns as f64 {
            forms.push(Form::GroupedGram);
        }
        forms.push(Form::DiagonalSketch);
        if self.head_width() > SUBSPACE_RANK as f64 && knob("NOSUB", 0.0) == 0.0 {
            forms.push(Form::SubspaceSketch);
        }
        if self.head_width() > 1.0 && knob("NOBLOCK", 0.0) == 0.0 {
            forms.push(Form::BlockSketch);
        }
        if can_be_exact {
            forms.push(Form::Exact);
        }
        forms
    }

    fn fit_sketch_into(&mut self, room: f64, has_lasso: bool) {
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

        let for_parameters = knob("SP", 12.0) * self.shape.parameters() as f64;
        let for_rows = rows * knob("SM", 1.0) * outputs.sqrt().min(knob("SX", 12.0));
        let negligible = costs::NEGLIGIBLE / 10.0 / (50.0 + 0.5 * head + 6.0 * entries);
        let draws = for_parameters.min(for_rows).max(negligible) * if has_lasso { knob("LM", 2.0) } else { 1.0 };
        self.sketch_draws = draws.min(self.most_sketch_draws);
    }

    fn pass(&self) -> f64 {
        costs::pass(&self.shape, self.speed)
    }

    fn frequent_columns(&self) -> f64 {
        let sparse = self.shape.sparse_columns() as f64;
        let affordable = (knob("FC", 8.0) * self.shape.entries_per_row()).min(MOST_FREQUENT_COLUMNS).floor();
        if sparse <= 2.0 * affordable { sparse } else { affordable }
    }

    fn head_width(&self) -> f64 {
        self.shape.dense_columns as f64 + self.frequent_columns()
    }

    fn draws_all_rows(&self) -> bool {
        1.5 * self.gram_draws >= self.shape.rows as f64
    }

    /// The rows of the matrix that a form factorises.
    fn side(&self, form: Form) -> f64 {
        if form == Form::GroupedGram { coarse_side(&self.shape) } else { self.shape.parameters() as f64 }
    }

    fn gram_row(&self, form: Form) -> f64 {
        if self.shape.outputs() > 1 {
            return costs::gram_row(self.side(form), 0.0, 1.0);
        }
        costs::gram_row(self.side(form).min(self.shape.dense_columns as f64), self.shape.entries_per_row(), self.speed)
    }

    fn gram_price(&self, form: Form, draws: f64) -> f64 {
        draws.min(self.shape.rows as f64) * self.gram_row(form) + costs::factorisation(self.side(form))
    }

    /// The work of building a form once.
    fn price(&self, form: Form) -> f64 {
        let outputs = self.shape.outputs() as f64;
        let head = self.head_width();
        match form {
            Form::GroupedGram | Form::SampledGram => self.gram_price(form, self.gram_draws),
            Form::Exact => self.gram_price(form, f64::INFINITY),
            Form::DiagonalSketch | Form::ColumnSketch | Form::DualAscent => f64::INFINITY,
            Form::SubspaceSketch => costs::subspace(SUBSPACE_ROWS as f64, head, SUBSPACE_RANK as f64),
            Form::BlockSketch => {
                let rows = (BLOCK_ROWS_PER_COLUMN as f64 * head).min(self.shape.rows as f64);
                outputs * (rows * costs::gram_row(head, 0.0, 1.0) + costs::factorisation(head))
            }
        }
    }

    fn entry_price(&self, from: Form, to: Form) -> f64 {
        if from == Form::GroupedGram { knob("GE", 40.0) * self.pass() } else { knob("CP", 0.5) * self.price(to) }
    }
}
