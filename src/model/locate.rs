//! Finds a model's columns in a new table.

use super::{Ask, Model};
use crate::Result;
use crate::design::{Coding, Expression, Input, Kind, TableDesign, Term, Variable};
use crate::error::bad_input;
use crate::read::{DateFormat, NameIndex, Source, Table};
use crate::schema::{Judge, Wanted};
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use std::borrow::Cow;
use std::sync::Arc;

type Locator<'a> = Box<dyn Fn(&str) -> Option<usize> + 'a>;

impl Model {
    /// How the columns of a table become its features.
    pub(crate) fn design_for(&self, table: &Table, ask: &Ask) -> Result<Cow<'_, TableDesign>> {
        match self.design.table() {
            Some(design) => Ok(Cow::Borrowed(design)),
            None => design_by_position(self.width(), table, ask).map(Cow::Owned),
        }
    }

    /// For work that goes term by term. A dense array is copied, with the features' names on its columns.
    pub(crate) fn as_table(&self, source: &Source) -> Result<Table> {
        let array = match source {
            Source::Table(table) => return Ok(table.clone()),
            Source::Array(array) if array.parts[0].sparse.is_none() => array,
            _ => bad_input!("{} is sparse. Reasons and marginal effects need a table or a dense array", source.name()),
        };
        self.check_array(array)?;
        array.check_finite()?;
        let column = |feature: usize| {
            let values =
                array.parts.iter().flat_map(|part| (0..part.dense.rows).map(move |row| part.dense.at(row, feature)));
            (self.feature_name(feature), Arc::new(Float64Array::from_iter_values(values)) as ArrayRef)
        };
        let batch = RecordBatch::try_from_iter((0..self.width()).map(column))
            .map_err(|cause| crate::Error::damaged(source.name(), cause))?;
        self.as_table(&Source::from_arrow(batch.schema(), vec![batch], &Default::default())?)
    }
}

/// A model that was trained on an array of this width takes a table's columns in order, but for the target and those kept.
fn design_by_position(width: usize, table: &Table, ask: &Ask) -> Result<TableDesign> {
    if ask.labels && ask.target.is_none() {
        return Err(crate::Error::Usage(
            "the model was trained on an array. Name the column of labels with --target".into(),
        ));
    }
    let aside = table.find_all(ask.target.iter().chain(ask.keep.iter().filter(|_| table.columns().len() > width)))?;
    let mut design = TableDesign { header: true, ..TableDesign::default() };
    for (_, name) in table.columns().iter().enumerate().filter(|(column, _)| !aside.contains(column)) {
        let number = design.columns.len();
        design.columns.push(Input { name: name.clone(), kind: Kind::Flag, strays: Vec::new() });
        // Nothing can stand in for a gap.
        let coding = Coding::number(f64::NAN, false);
        design.variables.push(Variable { name: name.clone(), source: Expression::Column(number), coding });
        design.terms.push(Term::Main(number));
    }
    if design.columns.len() != width {
        let found = design.columns.len();
        bad_input!(
            "{} has {found} columns of features, but the model was trained on an array of {width}",
            table.name()
        );
    }
    Ok(design)
}

/// Finds a training column in a table: by name, or by position if training had no names.
pub fn locator<'a>(trained: &TableDesign, table: &'a Table, ask: &Ask) -> Result<Locator<'a>> {
    if trained.header {
        let index = NameIndex::new(table.columns());
        // A column that the model needs under its own name cannot stand in for another.
        let needed =
            foldhash::HashSet::from_iter(trained.columns.iter().filter_map(|column| index.exact(&column.name)));
        return Ok(Box::new(move |name| {
            index.exact(name).or_else(|| index.alike(name).filter(|column| !needed.contains(column)))
        }));
    }
    // The columns after the target move up by one if it is absent.
    let width = table.columns().len();
    let target = trained.roles.target.as_ref().and_then(|target| target.parse::<usize>().ok());
    let absent = target.filter(|_| width + 1 == trained.width && !ask.labels);
    if width != trained.width && absent.is_none() {
        bad_input!(
            "{} has {width} columns, but the model was trained on {} without names. Give the same columns",
            table.name(),
            trained.width
        );
    }
    Ok(Box::new(move |name| {
        let Ok(position) = name.parse::<usize>() else { return table.columns().iter().position(|key| key == name) };
        position
            .checked_sub(1 + usize::from(absent.is_some_and(|target| position > target)))
            .filter(|&column| column < width)
    }))
}

/// An input as this table writes it. Only its dates may differ: by the user's word or, if training had no pattern to
/// keep because its dates were typed or in ISO's order, where just one pattern fits.
pub fn as_written(input: &Input, table: &Table, column: usize, given: Option<&DateFormat>) -> Input {
    let mut input = input.clone();
    let wanted = if input.kind.is_text() { Wanted::Levels } else { Wanted::Numbers };
    let Some(format) = input.kind.date_format() else { return input };
    if let Some(given) = given {
        *format = given.clone();
    } else if format == DateFormat::iso() {
        let judge = Judge { dialect: table.dialect(), date_format: None, minds_gaps: false };
        if let Some(found) = judge.guess(table, column, wanted).date_format() {
            *format = found.clone();
        }
    }
    input
}
