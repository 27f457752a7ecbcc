//! Splits any source into rows to train on and rows to hold out, with the same share of each class.

use super::labels::MAX_CLASSES;
use super::number::Style;
use super::{Array, Batch, Job, Jobs, Parse, Source, Table};
use crate::Cancel;
use crate::{Error, Result, linalg, random};
use indexmap::IndexSet;
use std::sync::Arc;

/// One side of a split table.
struct Side {
    table: Arc<dyn Table>,
    /// The number of each job's first row.
    first_rows: Arc<[usize]>,
    is_held_out: Arc<[bool]>,
    takes_held_out: bool,
}

/// Chooses rows as they come, by Chromy's sequential method. Each has the same chance, and the number that a class has
/// given is always within one of its share.
#[derive(Clone)]
struct Chooser {
    fraction: f64,
    seed: u32,
    strata: Vec<Stratum>,
    is_held_out: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct Stratum {
    rows: usize,
    held_out: usize,
    last_row: usize,
}

impl Chooser {
    /// A row without a class is of no use to either side, and stays.
    fn add_row(&mut self, class: Option<usize>) {
        let Some(class) = class else { return self.is_held_out.push(false) };
        if class >= self.strata.len() {
            self.strata.resize(class + 1, Stratum::default());
        }
        let row = self.is_held_out.len();
        let stratum = &mut self.strata[class];
        let before = self.fraction * stratum.rows as f64;
        let after = self.fraction * (stratum.rows + 1) as f64;
        // The count is rounded up with a chance that equals the fractional part of the share.
        let was_rounded_up = stratum.held_out > before as usize;
        let chance_of_rounding_up = match (after.floor() > before.floor(), was_rounded_up) {
            (false, false) => self.fraction / (1.0 - before.fract()),
            (false, true) => 1.0,
            (true, false) => 0.0,
            (true, true) => after.fract() / before.fract(),
        };
        let rounds_up = f64::from(random::uniform(self.seed, row)) < chance_of_rounding_up;
        let held_out = after as usize + usize::from(rounds_up);
        self.is_held_out.push(held_out > stratum.held_out);
        *stratum = Stratum { rows: stratum.rows + 1, held_out, last_row: row };
    }

    /// Every class keeps a row to train on.
    fn finish(mut self) -> Vec<bool> {
        for stratum in &self.strata {
            if stratum.rows > 0 && stratum.held_out == stratum.rows {
                self.is_held_out[stratum.last_row] = false;
            }
        }
        self.is_held_out
    }

    fn side_of_array(mut self, array: Array, takes_held_out: bool) -> Array {
        let weight = |row: usize| array.weights.as_ref().map_or(1.0, |weights| weights[row]);
        for row in 0..array.rows() {
            let class = array.labels.as_ref().and_then(|labels| labels.codes.get(row)).map_or(0, |&code| code as usize);
            self.add_row((weight(row) > 0.0).then_some(class));
        }
        let is_held_out = self.finish();
        let weights = linalg::tabulate(array.rows(), |row| f64::from(is_held_out[row] == takes_held_out) * weight(row));
        Array { weights: Some(weights.into()), ..array }
    }

    fn sides_of_table(mut self, table: &Arc<dyn Table>, strata: Strata) -> Result<[Source; 2]> {
        let mut plan = Vec::new();
        for (name, parse) in [(strata.target, Parse::Text), (strata.weights, Parse::Number)] {
            if let Some(name) = name {
                plan.push((table.find_all(&[name])?[0], parse));
            }
        }
        let mut first_rows = vec![0];
        let mut spellings = IndexSet::<String>::new();
        super::scan(by_job(table.jobs(&plan)), &Cancel::default(), Ok, |batch| {
            let Some(batch) = batch else {
                first_rows.push(self.is_held_out.len());
                return Ok(());
            };
            let labels = strata.target.map(|_| batch.columns[0].text());
            let weights = strata.weights.map(|_| &batch.columns[plan.len() - 1].numbers().values);
            let mut classes = Vec::new();
            for label in labels.iter().flat_map(|labels| &labels.levels) {
                // Training will refuse so many classes, so they need not be told apart.
                let class = if spellings.len() > MAX_CLASSES { 0 } else { spellings.insert_full(label.clone()).0 };
                classes.push((!table.style().is_missing(label)).then_some(class));
            }
            for row in 0..batch.rows {
                let class = labels.map_or(Some(0), |labels| classes[labels.codes[row] as usize]);
                let has_weight = weights.is_none_or(|weights| weights[row] > 0.0);
                self.add_row(if has_weight { class } else { None });
            }
            Ok(())
        })?;
        let first_rows: Arc<[usize]> = first_rows.into();
        let is_held_out: Arc<[bool]> = self.finish().into();
        Ok([false, true].map(|takes_held_out| {
            let first_rows = first_rows.clone();
            let side = Side { table: table.clone(), first_rows, is_held_out: is_held_out.clone(), takes_held_out };
            Source::Table(Arc::new(side))
        }))
    }
}

/// The same batches, with `None` after those of each job.
fn by_job(jobs: Jobs) -> Jobs<Option<Batch>> {
    Box::new(jobs.map(|job| {
        let job = job?;
        let marked: Job<Option<Batch>> = Box::new(|emit| {
            job(&mut |batch| emit(Some(batch)))?;
            emit(None)
        });
        Ok(marked)
    }))
}

/// The columns of a table that say which class a row counts for.
#[derive(Clone, Copy, Default)]
pub struct Strata<'a> {
    /// Without it, all rows are alike.
    pub target: Option<&'a String>,
    /// A row of weight zero counts for none.
    pub weights: Option<&'a String>,
}

impl Source {
    /// The rows to train on, and about `fraction` of all rows to hold out. Training sees nothing of the latter.
    /// An array is split by class. For a table, that needs [`Self::split_by_class`].
    pub fn split(&self, fraction: f64, seed: u64) -> Result<[Source; 2]> {
        self.split_strata(fraction, seed, Strata::default())
    }

    pub(crate) fn split_strata(&self, fraction: f64, seed: u64, strata: Strata) -> Result<[Source; 2]> {
        if !(fraction > 0.0 && fraction < 1.0) {
            return Err(Error::Usage("--holdout must be between 0 and 1".into()));
        }
        let seed = random::derive(seed, u32::MAX);
        let chooser = Chooser { fraction, seed, strata: Vec::new(), is_held_out: Vec::new() };
        if let Self::Table(table) = self {
            return chooser.sides_of_table(table, strata);
        }
        let side = |takes_held_out: bool| {
            let chooser = chooser.clone();
            self.reweighed(move |array| Ok(chooser.clone().side_of_array(array, takes_held_out)))
        };
        Ok([side(false)?, side(true)?])
    }
}

impl Table for Side {
    fn name(&self) -> &str {
        self.table.name()
    }

    fn columns(&self) -> &[String] {
        self.table.columns()
    }

    fn has_header(&self) -> bool {
        self.table.has_header()
    }

    fn style(&self) -> &Style {
        self.table.style()
    }

    fn description(&self) -> String {
        self.table.description()
    }

    fn bytes(&self) -> u64 {
        self.table.bytes()
    }

    fn rows_set_aside(&self) -> usize {
        self.table.rows_set_aside() + self.is_held_out.iter().filter(|&&held| held != self.takes_held_out).count()
    }

    fn is_categorical(&self, column: usize) -> bool {
        self.table.is_categorical(column)
    }

    fn preview(&self, column: usize) -> Vec<String> {
        self.table.preview(column)
    }

    fn jobs<'a>(&'a self, plan: &'a [(usize, Parse)]) -> Jobs<'a> {
        let takes = |&is_held_out: &bool| is_held_out == self.takes_held_out;
        let filtered = move |job: Job<'a>, mut row: usize| -> Job<'a> {
            Box::new(move |emit| {
                job(&mut |mut batch: Batch| {
                    let keep: Vec<bool> = self.is_held_out.iter().skip(row).take(batch.rows).map(takes).collect();
                    row += batch.rows;
                    batch.retain(&keep);
                    emit(batch)
                })
            })
        };
        Box::new(
            self.table.jobs(plan).zip(self.first_rows.iter()).map(move |(job, &row)| job.map(|job| filtered(job, row))),
        )
    }
}
