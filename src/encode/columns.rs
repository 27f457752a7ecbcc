//! What the columns of a table's matrix hold, as far as the solver must know.

use super::ColumnOptions;
use crate::Result;
use crate::design::{Coding, LevelRule, Levels, TableDesign, Term, UNSEEN, Variable};
use crate::error::{bad_input, listed, quoted};
use crate::read::NameIndex;
use std::ops::Range;

/// The matrix columns of a variable that has levels.
#[derive(Clone, Debug)]
pub struct Factor {
    /// The variable's number.
    pub variable: usize,
    /// One for each level, if the variable is a term by itself.
    pub columns: Range<usize>,
    /// The (column, level) of each product that other terms make up for, if that level is the reference.
    pub products: Vec<(usize, usize)>,
    /// The reference level that the user chose.
    pub reference: Option<usize>,
    /// The level `(missing)`.
    pub missing: Option<usize>,
}

impl Factor {
    /// The columns that are held at zero if this level is the reference: its own, if there is one, and its products.
    pub fn columns_of(&self, level: usize) -> (Option<usize>, impl Iterator<Item = usize>) {
        let products = self.products.iter().filter(move |product| product.1 == level).map(|product| product.0);
        (self.columns.clone().nth(level), products)
    }
}

/// A dense column whose gaps were filled.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    /// The matrix column.
    pub column: usize,
    /// The column that marks the gaps.
    pub mark: usize,
    /// What they were filled with.
    pub mean: f64,
}

pub struct Columns {
    /// The feature that each column holds.
    pub features: Vec<u32>,
    pub factors: Vec<Factor>,
    pub fills: Vec<Fill>,
}

impl Columns {
    pub fn of(design: &TableDesign, options: &ColumnOptions) -> Result<Self> {
        let spans = design.spans();
        let dense = spans.iter().flat_map(|span| span.dense.clone());
        let features = Vec::from_iter(
            dense.chain(spans.iter().flat_map(|span| span.sparse.clone())).map(|feature| feature as u32),
        );
        let mut column_of = vec![0; features.len()];
        for (column, &feature) in features.iter().enumerate() {
            column_of[feature as usize] = column;
        }

        let mut factors =
            Vec::from_iter(design.variables.iter().enumerate().map(|(variable, Variable { coding, .. })| {
                let Coding::Levels(levels) = coding else { return None };
                let missing = Some(levels.missing()).filter(|&level| level != UNSEEN).map(|level| level as usize);
                Some(Factor { variable, columns: 0..0, products: Vec::new(), reference: None, missing })
            }));
        let mut fills = Vec::new();
        let all_terms =
            std::cell::LazyCell::new(|| foldhash::HashSet::from_iter(design.terms.iter().map(Term::variables)));
        for (term, span) in design.terms.iter().zip(&spans) {
            match term {
                Term::Main(variable) => match (&design.variables[*variable].coding, &mut factors[*variable]) {
                    (Coding::Numbers { means, has_gaps: true, .. }, _) => {
                        let mark = column_of[span.sparse.start];
                        fills.extend(span.dense.clone().zip(means).map(|(feature, &mean)| Fill {
                            column: column_of[feature],
                            mark,
                            mean,
                        }));
                    }
                    (_, Some(factor)) => {
                        factor.columns = column_of[span.sparse.start]..column_of[span.sparse.end - 1] + 1
                    }
                    _ => {}
                },
                Term::Interaction(combinations) => {
                    for (place, &variable) in combinations.variables.iter().enumerate() {
                        let mut others = combinations.variables.clone();
                        others.remove(place);
                        if let (Some(factor), true) = (&mut factors[variable], all_terms.contains(&others[..])) {
                            let levels = combinations.factors.iter().map(|features| features[place] as usize);
                            factor.products.extend(span.all().map(|feature| column_of[feature]).zip(levels));
                        }
                    }
                }
            }
        }
        let mut factors = Vec::from_iter(factors.into_iter().flatten());
        for (name, level) in &options.usual_references {
            drop(set_reference(design, &mut factors, name, level));
        }
        for (name, level) in &options.references {
            set_reference(design, &mut factors, name, level)?;
        }
        Ok(Self { features, factors, fills })
    }
}

/// `name` is that of a variable, or of the column in `C(column)`.
fn set_reference(design: &TableDesign, factors: &mut [Factor], name: &str, level: &str) -> Result<()> {
    let variables = || factors.iter().map(|factor| &design.variables[factor.variable]);
    let of_column = |variable: &Variable| match variable.source.kind(&design.columns) {
        Some(_) => design.columns[variable.source.columns()[0]].name.clone(),
        None => variable.name.clone(),
    };
    let names = Vec::from_iter(variables().map(of_column));
    let index = NameIndex::new(&names);
    let Some(found) =
        variables().position(|variable| variable.name == name).or(index.exact(name)).or(index.alike(name))
    else {
        bad_input!(
            "--reference names {}, which is not a column of levels. If it holds numbers, add --categorical",
            quoted(name)
        );
    };
    let Variable { source, coding: Coding::Levels(levels), .. } = &design.variables[factors[found].variable] else {
        panic!("a factor has levels")
    };
    let position = match (levels.names.iter().position(|known| known == level), levels, source.kind(&design.columns)) {
        (Some(position), ..) => position as u32,
        (_, Levels { rule: LevelRule::Cells { .. }, .. }, Some(kind)) => levels.of_cell(level, kind, &design.dialect),
        _ => UNSEEN,
    };
    if position == UNSEEN {
        bad_input!(
            "--reference: {} has no level {}. Use one of {}",
            quoted(name),
            quoted(level),
            listed(&levels.names)
        );
    }
    factors[found].reference = Some(position as usize);
    Ok(())
}
