//! Turns a survey into a design, and has the rows finished by it.

use super::finish::Blueprint;
use super::notes::{self, LeftOut};
use super::{ColumnOptions, Encoded, Reading, Rows, Survey, coding, columns};
use crate::design::{Coding, Combinations, Design, Expression, Input, Kind, Layout, TableDesign, Term, Variable};
use crate::error::{bad_input, quoted};
use crate::formula::{Draft, Kept, Wish};
use crate::read::{self, MAX_FEATURES, Table};
use crate::{Result, schema};
use rayon::prelude::*;
use std::sync::Arc;

/// `kept` says which parts of the survey the reading still has.
pub fn assemble(
    table: &Table,
    rows: &mut dyn Rows,
    options: &ColumnOptions,
    reading: Reading,
    (mut survey, kept): (Survey, Kept),
    left_out: LeftOut,
) -> Result<Encoded> {
    let mut notes = notes::of_rows(table, &survey);
    if survey.rows == 0 {
        bad_input!(
            "{} has no rows to train on{}",
            table.name(),
            String::from_iter(notes[1..].iter().map(|note| format!(": {note}")))
        );
    }
    read::check_class_count(&reading.target.name, survey.spellings.counted.len())?;
    let spellings = if reading.roles.trials.is_some() { vec![("0", 1), ("1", 1)] } else { survey.spellings.used() };
    let (classes, labels) = reading.target.classes(&spellings, table.dialect(), options.positive.as_deref())?;
    let asks_for_none = options.formula.is_some() && left_out.names.is_empty();
    if reading.outline.terms.is_empty() && !asks_for_none {
        let cause = left_out.note().unwrap_or_else(|| "a model without any needs --formula 'TARGET ~ 1'".into());
        bad_input!("{} has no column left to be a feature: {cause}", table.name());
    }
    survey.columns = kept.mentions.iter().map(|&old| std::mem::take(&mut survey.columns[old])).collect();
    survey.variables = kept.variables.iter().map(|&old| std::mem::take(&mut survey.variables[old])).collect();
    notes.extend(left_out.note());
    notes.extend(notes::of_columns(&reading, &survey.columns));

    let design = learn(table, options, reading, &mut survey, left_out.names)?;
    notes.extend(notes::of_variables(&design));
    let mut blueprint = Blueprint {
        design,
        variables: kept.variables,
        columns: kept.mentions,
        classes: classes.clone(),
        matching: labels.matching.clone(),
        narrow: survey.narrowed,
    };
    if blueprint.design.terms.iter().any(|term| term.interaction().is_some()) {
        let products = rows.products(&blueprint)?;
        let TableDesign { terms, variables, .. } = &mut blueprint.design;
        let interactions =
            terms.iter_mut().filter_map(|term| if let Term::Interaction(found) = term { Some(found) } else { None });
        for (combinations, keys) in interactions.zip(products) {
            combinations.adopt(keys, variables);
        }
    }
    let features = blueprint.design.spans().last().map_or(0, |span| span.sparse.end);
    if features > MAX_FEATURES {
        bad_input!("the terms have {features} features, over the limit of {MAX_FEATURES}. Use fewer, or --min-count");
    }
    let columns = columns::Columns::of(&blueprint.design, options)?;
    let matrix = rows.finish(&blueprint)?;
    let design = blueprint.design;
    Ok(Encoded {
        narrowed: survey.narrowed && matrix.shape().dense_columns > 0,
        matrix: matrix.into(),
        feature_names: Some(design.feature_names()),
        design: Arc::new(Design { layout: Layout::Table(design.into()), labels }),
        classes,
        features,
        feature_of_column: columns.features,
        factors: columns.factors,
        fills: columns.fills,
        totals: survey.totals,
        has_clusters: options.cluster.is_some(),
        has_sampling_weights: survey.has_fractional_weights || options.sampling_weights.is_some(),
        notes,
    })
}

/// The design, but for the products that its interactions have.
fn learn(
    table: &Table,
    options: &ColumnOptions,
    reading: Reading,
    survey: &mut Survey,
    left_out: Vec<String>,
) -> Result<TableDesign> {
    let Reading { outline, candidates, roles, ngrams, .. } = reading;
    let columns = Vec::from_iter(candidates.into_iter().map(|candidate| candidate.input));
    for draft in &outline.variables {
        let is_bare = draft.wish == Wish::Plain && draft.source.kind(&columns).is_some();
        if !is_bare {
            check_operands(&draft.source, &draft.name, &columns)?;
        }
    }
    for offset in &outline.offsets {
        check_operands(&offset.source, &offset.name, &columns)?;
    }

    let censuses = Vec::from_iter(outline.variables.iter().map(|draft| match draft.source {
        Expression::Column(column) => std::mem::take(&mut survey.columns[column].census),
        _ => Default::default(),
    }));
    let rows = survey.rows;
    let learn = |((draft, values), census): ((Draft, _), schema::Census)| {
        let coding = match draft.source.kind(&columns) {
            Some(Kind::Levels { matching, gaps }) => {
                Coding::Levels(schema::levels_of(&census.used(), matching, *gaps, table.dialect(), options.min_count))
            }
            Some(Kind::Text) => Coding::Words(coding::vocabulary(census, ngrams, options.min_count, rows)),
            kind => coding::of_numbers(&draft, values, matches!(kind, Some(Kind::Vector(_)))),
        };
        Variable { name: draft.name, source: draft.source, coding }
    };
    let variables: Vec<_> =
        outline.variables.into_par_iter().zip(&mut survey.variables).zip(censuses).map(learn).collect();
    if let Some(empty) = variables.iter().find(|variable| variable.coding.width() == 0) {
        bad_input!("the text {} has no words of two or more characters that --min-count allows", quoted(&empty.name));
    }

    let mut terms = Vec::new();
    for term in outline.terms {
        terms.push(if let [variable] = term[..] {
            Term::Main(variable)
        } else {
            interaction(term, &variables, &columns)?
        });
    }
    Ok(TableDesign {
        header: table.has_header(),
        width: table.columns().len(),
        dialect: table.dialect().clone(),
        roles,
        formula: options.formula.clone(),
        columns,
        variables,
        terms,
        offsets: outline.offsets,
        left_out,
    })
}

/// Fails unless each column holds what its place in the arithmetic needs. `name` is that of the whole.
fn check_operands(source: &Expression, name: &str, columns: &[Input]) -> Result<()> {
    match source {
        Expression::Column(column) if !columns[*column].kind.is_numeric() => {
            bad_input!(
                "{} needs a number in each row, but {} holds levels, text or lists",
                quoted(name),
                quoted(&columns[*column].name)
            )
        }
        Expression::Column(_) | Expression::Constant(_) => Ok(()),
        Expression::Call(function, argument) => {
            let has_date = argument.columns().into_iter().any(|column| matches!(columns[column].kind, Kind::Date(_)));
            if function.is_date_part() && !has_date {
                bad_input!(
                    "{} needs a column of dates. If they are written as numbers, give their --date-format",
                    quoted(name)
                );
            }
            check_operands(argument, name, columns)
        }
        Expression::Binary(_, left, right) => {
            check_operands(left, name, columns)?;
            check_operands(right, name, columns)
        }
    }
}

fn interaction(crossed: Vec<usize>, variables: &[Variable], columns: &[Input]) -> Result<Term> {
    for variable in crossed.iter().map(|&variable| &variables[variable]) {
        if matches!(variable.source.kind(columns), Some(Kind::Text | Kind::Vector(_))) {
            bad_input!("{} holds text or lists, which cannot be part of an interaction", quoted(&variable.name));
        }
    }
    let combinations = Combinations::of(crossed);
    if combinations.most(variables).is_none() {
        let first = quoted(&variables[combinations.variables[0]].name);
        bad_input!(
            "an interaction of {first} has over 2⁶⁴ combinations of levels, which is the limit. Cross fewer columns"
        );
    }
    Ok(Term::Interaction(combinations))
}
