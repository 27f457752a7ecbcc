//! The changes whose effects are averaged, and what each does to the features of a batch.

use crate::design::{Cells, Coding, Expression, Features, Kind, TableDesign, Term};
use crate::model::Model;
use crate::read::Batch;

/// Features are polynomials of their variables, so a central difference over this share of a variable's size is all but exact.
const STEP: f64 = 1e-5;

/// One change, and the terms that it touches.
pub struct Change {
    pub name: String,
    pub terms: Vec<usize>,
    pub kind: ChangeKind,
}

pub enum ChangeKind {
    /// The derivative by this column.
    Slope(usize),
    /// A variable goes from the first of these levels, or truth values, to the second.
    Jump(usize, [u32; 2]),
}

/// In the order of the variables. Text and lists have none.
pub fn changes(model: &Model, design: &TableDesign) -> Vec<Change> {
    let spans = design.spans();
    let mut terms_of = vec![Vec::new(); design.variables.len()];
    for (number, term) in design.terms.iter().enumerate() {
        for &variable in term.variables() {
            terms_of[variable].push(number);
        }
    }
    let mut changes: Vec<Change> = Vec::new();
    let mut slope_of = vec![None; design.columns.len()];
    for (number, (variable, terms)) in design.variables.iter().zip(terms_of).enumerate() {
        match &variable.coding {
            Coding::Levels(levels) => {
                let main = terms.iter().find(|&&term| design.terms[term] == Term::Main(number));
                let is_reference = |feature: usize| model.fit.references.binary_search(&feature).is_ok();
                let reference = main.and_then(|&term| spans[term].all().position(is_reference)).unwrap_or(0);
                for level in (0..levels.names.len()).filter(|&level| level != reference) {
                    let kind = ChangeKind::Jump(number, [reference as u32, level as u32]);
                    changes.push(Change { name: variable.feature_name(level), terms: terms.clone(), kind });
                }
            }
            Coding::Numbers { .. } if variable.source.is_comparison() => {
                changes.push(Change { name: variable.name.clone(), terms, kind: ChangeKind::Jump(number, [0, 1]) });
            }
            Coding::Numbers { .. } if !matches!(variable.source.kind(&design.columns), Some(Kind::Vector(_))) => {
                for column in variable.source.columns() {
                    let position = *slope_of[column].get_or_insert(changes.len());
                    if position == changes.len() {
                        changes.push(Change {
                            name: design.columns[column].name.clone(),
                            terms: Vec::new(),
                            kind: ChangeKind::Slope(column),
                        });
                    }
                    changes[position].terms.extend(&terms);
                    changes[position].terms.sort_unstable();
                    changes[position].terms.dedup();
                }
            }
            Coding::Numbers { .. } | Coding::Words(_) => {}
        }
    }
    changes
}

impl Change {
    /// The features of its terms, if a variable has this level or truth value in every row.
    pub fn features_at(
        &self,
        design: &TableDesign,
        cells: &[Cells],
        (variable, value): (usize, u32),
        rows: usize,
    ) -> Vec<Features> {
        let cells_of = |number: usize| match design.variables[number].coding {
            _ if number != variable => cells[number].clone(),
            Coding::Levels(_) => Cells::Levels(vec![value; rows]),
            _ => Cells::Numbers(vec![value.into(); rows]),
        };
        design.apply_to_terms(&self.terms, cells_of, rows)
    }

    /// The features of its terms a step below and a step above each row's value of a column, and those steps.
    /// `batch` still has its columns.
    pub fn features_around(
        &self,
        design: &TableDesign,
        cells: &[Cells],
        column: usize,
        batch: &Batch,
    ) -> ([Vec<Features>; 2], Vec<f64>) {
        let mut slopes = foldhash::HashMap::default();
        let mut steps = vec![f64::INFINITY; batch.rows];
        for &number in self.terms.iter().flat_map(|&term| design.terms[term].variables()) {
            let variable = &design.variables[number];
            let (Coding::Numbers { spline, .. }, Cells::Numbers(values)) = (&variable.coding, &cells[number]) else {
                continue;
            };
            let own = slopes.entry(number).or_insert_with(|| slopes_of(&variable.source, column, batch));
            for ((step, value), slope) in steps.iter_mut().zip(values).zip(own) {
                let size = spline
                    .as_ref()
                    .map_or(value.abs().max(1.0), |spline| spline.knots[spline.knots.len() - 1] - spline.knots[0]);
                *step = step.min(STEP * size / slope.abs());
            }
        }
        for step in steps.iter_mut().filter(|step| !step.is_normal()) {
            *step = 1.0;
        }
        let features = [-1.0, 1.0].map(|sign| {
            let cells_of = |number: usize| match (&cells[number], slopes.get(&number)) {
                (Cells::Numbers(values), Some(slopes)) => Cells::Numbers(
                    values
                        .iter()
                        .zip(slopes)
                        .zip(&steps)
                        .map(|((value, slope), step)| value + sign * step * slope)
                        .collect(),
                ),
                (cells, _) => cells.clone(),
            };
            design.apply_to_terms(&self.terms, cells_of, batch.rows)
        });
        (features, steps)
    }
}

/// The derivative by a column in each row. It is zero in a gap, and where it has no finite value.
pub fn slopes_of(source: &Expression, column: usize, batch: &Batch) -> Vec<f64> {
    let slope = |row: usize| match source.with_slope(column, &|column| batch.columns[column].numbers().values[row]) {
        (value, slope) if !value.is_nan() && slope.is_finite() => slope,
        _ => 0.0,
    };
    (0..batch.rows).map(slope).collect()
}
