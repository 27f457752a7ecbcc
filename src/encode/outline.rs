//! From the user's choice of columns, or their formula, to the first reading of a table.

use super::{ColumnOptions, Reading};
use crate::design::{Kind, Ngrams, RowColumns, TableDesign};
use crate::error::{bad_input, listed, quoted};
use crate::formula::{Formula, Mention, Outline};
use crate::read::Table;
use crate::schema::{self, Candidate, Judge, Target, Wanted};
use crate::{Error, Result};
use foldhash::HashSet;
use rayon::prelude::*;

/// Also returns the columns that are left out unread, as the names of rows.
pub fn first_reading(
    table: &Table,
    options: &ColumnOptions,
    judge: &Judge,
    keep_f64: bool,
) -> Result<(Reading, Vec<String>)> {
    let names = table.columns();
    let find_all = |names: &[String]| table.find_all(names).map(HashSet::<usize>::from_iter);
    let chosen = find_all(&options.features)?;
    let ignored = find_all(&options.ignore)?;
    let categorical = find_all(&options.categorical)?;
    let text = find_all(&options.text)?;
    if let Some(&column) = text.intersection(&categorical).min() {
        return Err(Error::Usage(format!("{} cannot be both --text and --categorical", quoted(&names[column]))));
    }
    let roles = row_columns(table, options)?;
    let taken = Vec::from_iter(roles.plan(table)?.into_iter().map(|(column, _)| column));

    let mut columns = Vec::new();
    let mut row_names = Vec::new();
    for (column, name) in names.iter().enumerate().filter(|(column, _)| !ignored.contains(column)) {
        if chosen.contains(&column) || text.contains(&column) {
            columns.push(column);
        } else if chosen.is_empty() && !taken.contains(&column) {
            if schema::is_row_names(name, column) && !categorical.contains(&column) {
                row_names.push(name.clone());
            } else {
                columns.push(column);
            }
        }
    }
    let outline = match &options.formula {
        Some(formula) => Formula::parse(formula)?.outline(table, &columns)?,
        None => Outline::of_columns(&columns, names, !chosen.is_empty()),
    };
    if options.formula.is_some() && outline.mentions.iter().all(|mention| mention.is_named) {
        row_names.clear();
    }
    let mentioned = HashSet::from_iter(outline.mentions.iter().map(|mention| mention.column));
    if mentioned.contains(&taken[0]) || taken[1..].contains(&taken[0]) {
        bad_input!(
            "{} is the target, so it cannot also be a feature, weight, offset, group, cluster or trials",
            quoted(&names[taken[0]])
        );
    } else if let Some(&column) = text.difference(&mentioned).min() {
        return Err(Error::Usage(format!(
            "--text names {}, which the formula or --ignore leaves out",
            quoted(&names[column])
        )));
    }

    let earlier = options.earlier.as_deref().map(earlier_kinds).unwrap_or_default();
    let candidate = |&Mention { column, is_levels, needs_numbers, is_named }: &Mention| {
        let wanted = if is_levels || categorical.contains(&column) {
            Wanted::Levels
        } else if text.contains(&column) {
            Wanted::Text
        } else if needs_numbers {
            Wanted::Numbers
        } else {
            Wanted::Anything
        };
        match earlier.get(&names[column]).filter(|_| matches!(wanted, Wanted::Anything | Wanted::Numbers)) {
            Some(kind) => Candidate::like(table, column, kind, judge),
            None => Candidate::new(table, column, wanted, wanted == Wanted::Anything && !is_named, judge),
        }
    };
    let reading = Reading {
        candidates: outline.mentions.par_iter().with_min_len(64).map(candidate).collect(),
        outline,
        target: Target::of_column(table, taken[0], judge),
        roles,
        missing: options.missing,
        ngrams: options.ngrams.map_or(Ngrams::default(), |(least, most)| Ngrams(least, most)),
        keep_f64,
    };
    Ok((reading, row_names))
}

/// What a design took each column for, apart from what `C(…)` made of it.
fn earlier_kinds(design: &TableDesign) -> foldhash::HashMap<&String, &Kind> {
    let is_named = HashSet::from_iter(design.variables.iter().map(|variable| &variable.name));
    let inputs = design.columns.iter().filter(|input| !input.kind.is_text() || is_named.contains(&input.name));
    // A column that was read both ways counts as numbers.
    let (text, numbers): (Vec<_>, Vec<_>) = inputs.partition(|input| input.kind.is_text());
    text.into_iter().chain(numbers).map(|input| (&input.name, &input.kind)).collect()
}

/// The roles, under the names that the table has for them.
fn row_columns(table: &Table, options: &ColumnOptions) -> Result<RowColumns> {
    let resolve = |name: &Option<String>| -> Result<Option<String>> {
        name.as_ref().map(|name| Ok(table.columns()[table.find(name)?].clone())).transpose()
    };
    let roles = RowColumns {
        target: resolve(&options.target_name()?)?,
        weights: resolve(&options.weight_column())?,
        offset: resolve(&options.offset)?,
        trials: resolve(&options.trials)?,
        group: resolve(&options.group)?,
        cluster: resolve(&options.cluster)?,
    };
    if roles.target.is_some() {
        return Ok(roles);
    }
    let distinct = |column: usize| HashSet::<String>::from_iter(table.preview(column)).len();
    let mut likely = Vec::from_iter((0..table.columns().len()).filter(|&column| distinct(column) <= 10));
    likely.sort_by_cached_key(|&column| (distinct(column) != 2, std::cmp::Reverse(column)));
    let names = if likely.is_empty() {
        listed(table.columns())
    } else {
        listed(likely.iter().map(|&column| &table.columns()[column]))
    };
    Err(Error::Usage(format!("name the column to predict with --target. It could be {names}")))
}
