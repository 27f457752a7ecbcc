//! From a batch of columns to the features of every term. Nothing else makes features of a table.

use super::{
    Coding, Counts, Entries, Expression, Features, Input, Offset, Piece, Slab, Spline, TableDesign, Term, UNSEEN,
};
use crate::Result;
use crate::error::bad_input;
use crate::read::{Batch, Column, Dialect, Numbers};

/// The values of one variable, for a run of rows.
#[derive(Clone)]
pub enum Cells {
    /// NaN stands for a gap.
    Numbers(Vec<f64>),
    /// Numbers or lists that lie in a row-major array.
    Slab(Slab),
    /// Each row's level.
    Levels(Vec<u32>),
    /// Each row's phrases, by their features.
    Words(Counts),
}

/// The rows in which a variable has a level, or a gap, that training did not have.
pub struct Unseen {
    /// The variable's number.
    pub variable: usize,
    /// The rows.
    pub rows: Vec<u32>,
}

/// The rows that are NaN.
fn gaps_in(values: &[f64]) -> Vec<u32> {
    if !crate::linalg::sum(values).is_nan() {
        return Vec::new();
    }
    (0..).zip(values).filter(|(_, value)| value.is_nan()).map(|(row, _)| row).collect()
}

impl Cells {
    /// The values of each of these sources, or `None` for a column of text. The batch loses its other columns.
    /// Each source comes with its name.
    pub fn evaluate<'a>(
        sources: impl Iterator<Item = (&'a Expression, &'a str)> + Clone,
        batch: &mut Batch,
    ) -> Result<Vec<Option<Self>>> {
        let mut readers = vec![0usize; batch.columns.len()];
        for column in sources.clone().flat_map(|(source, _)| source.columns()) {
            readers[column] += 1;
        }
        let mut all = Vec::new();
        for (source, name) in sources {
            let Expression::Column(column) = *source else {
                all.push(Some(Self::Numbers(source.evaluate(batch, name)?)));
                continue;
            };
            all.push(match &mut batch.columns[column] {
                Column::Numbers(Numbers { values, .. }) if readers[column] == 1 => {
                    Some(Self::Numbers(std::mem::take(values)))
                }
                Column::Numbers(Numbers { values, .. }) => Some(Self::Numbers(values.clone())),
                Column::Vectors(dense) => Some(Self::Slab(Slab::of(dense.clone()))),
                Column::Text(_) | Column::Stored(_) => None,
            });
        }
        Ok(all)
    }

    /// The rows that are gaps among numbers or lists.
    pub fn gaps(&self) -> Vec<u32> {
        match self {
            Self::Numbers(values) => gaps_in(values),
            Self::Slab(slab) => slab.gaps.clone(),
            Self::Levels(_) | Self::Words(_) => Vec::new(),
        }
    }
}

impl Offset {
    /// Adds the offsets of a formula to those of a column, if there are any.
    pub fn add_all(offsets: &[Self], batch: &Batch, totals: &mut Option<Vec<f64>>) -> Result<()> {
        for Self { name, source } in offsets {
            let values = source.evaluate(batch, name)?;
            if let Some(&row) = gaps_in(&values).first() {
                bad_input!(
                    "{}: the offset is missing. Fill it in, or remove the row",
                    batch.place.of(row as usize, name)
                );
            }
            crate::linalg::add_scaled(1.0, &values, totals.get_or_insert_with(|| vec![0.0; batch.rows]));
        }
        Ok(())
    }
}

impl TableDesign {
    /// The cells of every variable. The batch starts with `inputs`, which are the design's columns as this table writes them.
    pub fn cells(&self, batch: &mut Batch, inputs: &[Input], dialect: &Dialect) -> Result<Vec<Cells>> {
        let sources = self.variables.iter().map(|variable| (&variable.source, variable.name.as_str()));
        let mut all = Vec::new();
        for (variable, cells) in self.variables.iter().zip(Cells::evaluate(sources, batch)?) {
            if let Some(cells) = cells {
                all.push(cells);
                continue;
            }
            let column = variable.source.columns()[0];
            let text = batch.columns[column].text();
            all.push(match &variable.coding {
                Coding::Levels(levels) => {
                    let level_of = Vec::from_iter(
                        text.levels.iter().map(|cell| levels.of_cell(cell, &inputs[column].kind, dialect)),
                    );
                    Cells::Levels(text.codes.iter().map(|&code| level_of[code as usize]).collect())
                }
                Coding::Words(vocabulary) => {
                    let find_all =
                        |phrases: &[(&str, usize)]| phrases.iter().map(|(phrase, _)| vocabulary.find(phrase)).collect();
                    Cells::Words(vocabulary.ngrams.count(text, dialect, find_all))
                }
                Coding::Numbers { .. } => panic!("numbers were read as text"),
            });
        }
        Ok(all)
    }

    /// The features of every term, given the cells of every variable.
    pub fn apply(&self, cells: Vec<Cells>, rows: usize) -> (Vec<Features>, Vec<Unseen>) {
        let mut coded = Vec::with_capacity(cells.len());
        let mut all_unseen = Vec::new();
        for (variable, cells) in cells.into_iter().enumerate() {
            let (features, unseen) = self.variables[variable].coding.apply(cells);
            coded.push(features);
            if !unseen.is_empty() {
                all_unseen.push(Unseen { variable, rows: unseen });
            }
        }
        (self.features_of(self.terms.iter(), coded, rows), all_unseen)
    }

    /// The features of the terms with these numbers, given the cells of each variable that they have.
    pub fn apply_to_terms(&self, terms: &[usize], cells: impl Fn(usize) -> Cells, rows: usize) -> Vec<Features> {
        let terms = terms.iter().map(|&term| &self.terms[term]);
        let mut coded = Vec::new();
        coded.resize_with(self.variables.len(), Features::default);
        for variable in foldhash::HashSet::from_iter(terms.clone().flat_map(Term::variables).copied()) {
            coded[variable] = self.variables[variable].coding.apply(cells(variable)).0;
        }
        self.features_of(terms, coded, rows)
    }

    fn features_of<'a>(
        &self,
        terms: impl Iterator<Item = &'a Term> + Clone,
        mut coded: Vec<Features>,
        rows: usize,
    ) -> Vec<Features> {
        let products =
            |term: &Term| term.interaction().map(|combinations| combinations.apply(&coded, &self.variables, rows));
        let mut all = Vec::from_iter(terms.clone().map(|term| products(term).unwrap_or_default()));
        for (features, term) in all.iter_mut().zip(terms) {
            if let Term::Main(variable) = term {
                *features = std::mem::take(&mut coded[*variable]);
            }
        }
        all
    }
}

impl Coding {
    /// Also returns the rows that training had nothing to say about.
    pub fn apply(&self, cells: Cells) -> (Features, Vec<u32>) {
        let gaps = cells.gaps();
        match (self, cells) {
            (Self::Numbers { means, has_gaps, spline, .. }, cells) => {
                let dense = match (cells, spline) {
                    (Cells::Slab(slab), _) if gaps.is_empty() => vec![Piece::Slab(slab)],
                    (Cells::Slab(slab), _) => vec![Piece::Slab(Slab { fills: means.clone(), ..slab })],
                    (Cells::Numbers(values), None) => filled(vec![values], &gaps, means),
                    (Cells::Numbers(values), Some(spline)) => filled(basis(spline, &values), &gaps, means),
                    _ => panic!("the cells are not numbers"),
                };
                match has_gaps {
                    true => (Features { dense, sparse: Entries::marks(gaps) }, Vec::new()),
                    false => (Features { dense, sparse: Entries::None }, gaps),
                }
            }
            (Self::Levels(levels), Cells::Numbers(values)) => {
                self.apply(Cells::Levels(values.iter().map(|&value| levels.of_value(value)).collect()))
            }
            (Self::Levels(_), Cells::Levels(levels)) => {
                let mut unseen = Vec::new();
                if levels.contains(&UNSEEN) {
                    unseen.extend((0..).zip(&levels).filter(|(_, level)| **level == UNSEEN).map(|(row, _)| row));
                }
                (Features { dense: Vec::new(), sparse: Entries::Levels(levels) }, unseen)
            }
            (Self::Words(vocabulary), Cells::Words(counts)) => {
                (Features { dense: Vec::new(), sparse: vocabulary.weigh(&counts) }, Vec::new())
            }
            _ => panic!("the cells do not suit their coding"),
        }
    }
}

fn basis(spline: &Spline, values: &[f64]) -> Vec<Vec<f64>> {
    let mut columns = vec![vec![0.0; values.len()]; spline.width()];
    for (row, &x) in values.iter().enumerate().filter(|(_, x)| !x.is_nan()) {
        spline.for_each_at(x, |feature, value| columns[feature][row] = value);
    }
    columns
}

fn filled(mut columns: Vec<Vec<f64>>, gaps: &[u32], means: &[f64]) -> Vec<Piece> {
    for (column, &mean) in columns.iter_mut().zip(means) {
        for &row in gaps {
            column[row as usize] = mean;
        }
    }
    columns.into_iter().map(Piece::Column).collect()
}
