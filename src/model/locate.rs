//! Finds a model's columns in a new table.

use super::{Ask, Model};
use crate::Result;
use crate::encode::{ColumnRule, Encoder, Rule};
use crate::error::bad_input;
use crate::read::{NameIndex, Table};
use std::borrow::Cow;

type Locator<'a> = Box<dyn Fn(&str) -> Option<usize> + 'a>;

/// A model that was trained on an array takes a table's columns in order, but for the target and those kept.
pub fn columns_by_position<'a>(model: &Model, table: &dyn Table, ask: &Ask) -> Result<Vec<Cow<'a, ColumnRule>>> {
    if ask.labels && ask.target.is_none() {
        return Err(crate::Error::Usage(
            "the model was trained on an array. Name the column of labels with --target".into(),
        ));
    }
    let aside = ask.target.iter().chain(ask.keep.iter().filter(|_| table.columns().len() > model.width()));
    let aside = table.find_all(&Vec::from_iter(aside))?;
    let names = table.columns().iter().enumerate().filter(|(column, _)| !aside.contains(column));
    let rule = Rule::Number { mean: f64::NAN, has_gaps: false, date_format: None };
    let columns: Vec<_> =
        names.map(|(_, name)| Cow::Owned(ColumnRule { name: name.clone(), rule: rule.clone() })).collect();
    if columns.len() != model.width() {
        bad_input!(
            "{} has {} columns of features, but the model was trained on an array of {}",
            table.name(),
            columns.len(),
            model.width()
        );
    }
    Ok(columns)
}

/// Finds a training column in a table: by name, or by position if training had no names.
pub fn locator<'a>(encoder: &Encoder, table: &'a dyn Table, ask: &Ask) -> Result<Locator<'a>> {
    let width = table.columns().len();
    let trained = match encoder {
        Encoder::Table(trained) if !trained.header => trained,
        _ => {
            let index = NameIndex::new(table.columns());
            // A column that the model needs under its own name cannot stand in for another.
            let own = encoder.table().into_iter().flat_map(|trained| &trained.columns);
            let needed: foldhash::HashSet<usize> = own.filter_map(|column| index.exact(&column.name)).collect();
            return Ok(Box::new(move |name| {
                index.exact(name).or_else(|| index.alike(name).filter(|column| !needed.contains(column)))
            }));
        }
    };
    // The columns after the target move up by one if it is absent.
    let target = trained.row_columns.target.as_ref().and_then(|target| target.parse::<usize>().ok());
    let absent = target.filter(|_| width + 1 == trained.width && !ask.labels);
    if width != trained.width && absent.is_none() {
        bad_input!(
            "{} has {width} columns, but the model was trained on {} without names. Give the same columns",
            table.name(),
            trained.width
        );
    }
    Ok(Box::new(move |name| {
        let position: usize = name.parse().ok()?;
        position
            .checked_sub(1 + usize::from(absent.is_some_and(|target| position > target)))
            .filter(|&column| column < width)
    }))
}
