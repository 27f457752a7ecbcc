//! The forms of curvature that suit a problem, from the cheapest up, and the rung that a fit is on.

use super::curvature::sketched::SUBSPACE_RANK;
use super::policy::Prices;
use super::sizes::{MOST_PARAMETERS, Sizes};
use super::{Form, costs};
use crate::engine::Processor;
use crate::matrix::Shape;

/// A sampled Gram matrix that costs more steps than this loses to a sketch.
const DEAREST_GRAM: f64 = 30.0;
/// A fit starts on the highest rung that costs no more steps than this.
const CHEAP_RUNG: f64 = 3.0;
/// Groups of columns are given up after about half this many steps. A sketch's steps cost several times as much.
const GROUPS_WORTH: f64 = 40.0;
/// What groups miss outweighs what they lose by age, so a new build saves little, and counts as this much dearer.
const GROUPS_MARKUP: f64 = 4.0;
/// A better preconditioner is bought early, since it also saves the steps that rough solves waste.
const CLIMBING_DISCOUNT: f64 = 0.5;
/// Sums of columns stand for the columns only if there are this many rows for each.
const LEAST_ROWS_FOR_GROUPS: f64 = 0.5;
/// Dual ascent wins while each parameter has no more sparse entries than this.
const MOST_ENTRIES_FOR_DUAL: f64 = 16.0;
/// A sample that is too small is made this many times larger.
const GRAM_GROWTH: f64 = 4.0;
const SKETCH_GROWTH: f64 = 2.0;

pub struct Ladder {
    forms: Vec<Form>,
    rung: usize,
    sizes: Sizes,
}

impl Ladder {
    /// `processor` and `room` are the engine's.
    pub fn new(shape: &Shape, processor: Processor, room: usize, has_lasso: bool) -> Self {
        let mut sizes = Sizes::new(shape.clone(), processor);
        sizes.fit_sketch_into(room as f64, has_lasso);
        let mut forms = suitable_forms(&sizes, room as f64, has_lasso);
        // Steps on a sketch cost more than those on a Gram matrix, however cheap its preconditioner is.
        if forms[0] != Form::GroupedGram {
            let cheap = CHEAP_RUNG * sizes.pass().max(costs::NEGLIGIBLE);
            let rung = forms.iter().rposition(|&form| sizes.price(form) <= cheap).unwrap_or(0);
            forms.drain(..rung);
        }
        Self { forms, rung: 0, sizes }
    }

    /// Only the exact Hessian, along this many directions.
    pub fn exact(shape: &Shape, processor: Processor, directions: usize) -> Self {
        let mut sizes = Sizes::new(shape.clone(), processor);
        sizes.unknowns = directions;
        Self { forms: vec![Form::Exact], rung: 0, sizes }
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
        let mut rebuild = self.sizes.price(self.form());
        if self.form() == Form::GroupedGram {
            rebuild *= GROUPS_MARKUP;
        }
        let enlarge = match self.form() {
            Form::Exact => f64::INFINITY,
            Form::GroupedGram if self.sizes.draws_all_rows() => f64::INFINITY,
            Form::GroupedGram | Form::SampledGram => {
                self.sizes.gram_price(self.form(), GRAM_GROWTH * self.sizes.gram_draws)
            }
            _ if self.sizes.sketch_draws >= self.sizes.most_sketch_draws => f64::INFINITY,
            // A sketch is drawn anew at every step in any case.
            _ => 0.0,
        };
        let climb = match self.forms.get(self.rung + 1) {
            None => f64::INFINITY,
            Some(_) if self.form() == Form::GroupedGram => GROUPS_WORTH * self.sizes.pass(),
            Some(&next) => CLIMBING_DISCOUNT * self.sizes.price(next),
        };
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
    let has_few_rows = shape.sparse_values as f64 <= MOST_ENTRIES_FOR_DUAL * shape.parameters() as f64;
    shape.dense_columns == 0 && !shape.is_mostly_dense() && shape.parameters() > MOST_PARAMETERS && has_few_rows
}

fn suitable_forms(sizes: &Sizes, room: f64, has_lasso: bool) -> Vec<Form> {
    let shape = &sizes.shape;
    let can_be_exact = shape.parameters() <= MOST_PARAMETERS;
    let is_binary = shape.outputs() == 1;
    let step = sizes.pass().max(costs::NEGLIGIBLE / 10.0);
    if is_binary && can_be_exact && sizes.price(Form::SampledGram) <= DEAREST_GRAM * step {
        return if sizes.draws_all_rows() { vec![Form::Exact] } else { vec![Form::SampledGram, Form::Exact] };
    }
    if has_lasso {
        return if can_be_exact && !is_binary {
            vec![Form::ColumnSketch, Form::Exact]
        } else {
            vec![Form::ColumnSketch]
        };
    }
    let mut forms = Vec::new();
    let has_rows_for_groups = shape.rows as f64 > LEAST_ROWS_FOR_GROUPS * shape.columns as f64;
    if is_binary && !can_be_exact && !shape.is_mostly_dense() && has_rows_for_groups {
        forms.push(Form::GroupedGram);
    }
    forms.push(Form::DiagonalSketch);
    let head = sizes.head_width();
    if head > SUBSPACE_RANK as f64 {
        forms.push(Form::SubspaceSketch);
    }
    if head > 1.0 && (size_of::<f32>() * shape.outputs()) as f64 * head * head <= room {
        forms.push(Form::BlockSketch);
    }
    if can_be_exact {
        forms.push(Form::Exact);
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::Form::*;
    use super::*;

    fn sparse(rows: usize, columns: usize, classes: usize, entries_per_row: usize) -> Shape {
        Shape { dense_columns: 0, sparse_values: rows * entries_per_row, ..Shape::plain(rows, columns, classes) }
    }

    fn ladder(shape: &Shape) -> Ladder {
        Ladder::new(shape, Processor::CPU, 1 << 31, false)
    }

    #[test]
    fn each_shape_has_its_ladder() {
        for (shape, forms) in [
            (Shape::plain(100, 5, 2), &[Exact][..]),
            (Shape::plain(100, 5, 4), &[Exact]),
            (Shape::plain(1_000_000, 200, 2), &[SampledGram, Exact]),
            (Shape::plain(20_000, 16, 26), &[BlockSketch, Exact]),
            (Shape::plain(20_000, 384, 150), &[SubspaceSketch, BlockSketch]),
            (sparse(1_000_000, 50_000, 2, 30), &[GroupedGram, DiagonalSketch, SubspaceSketch, BlockSketch]),
        ] {
            assert_eq!(ladder(&shape).forms, forms, "{shape:?}");
        }
        assert_eq!(
            Ladder::new(&Shape::plain(1_000_000, 200, 2), Processor::CPU, 1 << 31, true).forms,
            [SampledGram, Exact]
        );
        assert_eq!(
            Ladder::new(&Shape::plain(20_000, 16, 26), Processor::CPU, 1 << 31, true).forms,
            [ColumnSketch, Exact]
        );
    }

    #[test]
    fn enlarging_ends_at_the_exact_hessian_or_at_the_room() {
        let mut tall = ladder(&Shape::plain(1_000_000, 200, 2));
        let mut cramped = Ladder::new(&Shape::plain(1_000_000, 384, 150), Processor::CPU, 1 << 24, false);
        assert!(!cramped.forms.contains(&BlockSketch));
        for ladder in [&mut tall, &mut cramped] {
            while ladder.prices().enlarge.is_finite() {
                ladder.enlarge();
            }
        }
        assert_eq!(tall.form(), Exact);
        assert!(cramped.rate(1.0) * 2.0 * 384.0 < f64::from(1 << 24));
    }

    #[test]
    fn dual_ascent_is_for_rare_columns() {
        assert!(suits_dual_ascent(&sparse(100_000, 500_000, 2, 20)));
        assert!(suits_dual_ascent(&sparse(100_000, 30_000, 45, 10)));
        assert!(!suits_dual_ascent(&sparse(1_000_000, 50_000, 2, 30)));
        assert!(!suits_dual_ascent(&Shape::plain(100, 50_000, 2)));
    }
}
