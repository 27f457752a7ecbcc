//! What every table format offers, and the one loop that reads any of them in parallel.

use super::number::Style;
use super::{Batch, Parse};
use crate::Result;
use crate::engine::Cancel;
use crate::error::{bad_input, listed, quoted};
use rayon::prelude::*;

/// A part of a file that can be read by itself. It hands over its batches in order.
pub type Job<'a, B = Batch> = Box<dyn FnOnce(&mut dyn FnMut(B) -> Result<()>) -> Result<()> + Send + 'a>;

/// The parts of a table, in order.
pub type Jobs<'a, B = Batch> = Box<dyn Iterator<Item = Result<Job<'a, B>>> + Send + 'a>;

/// Named columns that can be read any number of times.
pub trait Table: Send + Sync {
    /// The name of the first file.
    fn name(&self) -> &str;

    /// The columns' names. Without a header they are `1`, `2`, …
    fn columns(&self) -> &[String];

    /// Whether the names came from the file.
    fn has_header(&self) -> bool;

    /// How numbers are written.
    fn style(&self) -> &Style;

    /// The format, and what was found out about it, in a few words.
    fn description(&self) -> String;

    /// Whether the format itself says that a column holds categories.
    fn is_categorical(&self, _column: usize) -> bool {
        false
    }

    /// A column's first few cells, for a first guess of its type.
    fn preview(&self, column: usize) -> Vec<String>;

    /// Reads these columns, each in a given way. A column may be named twice.
    fn jobs<'a>(&'a self, plan: &'a [(usize, Parse)]) -> Jobs<'a>;

    /// The position of the column with this name, or of the only one that differs from it just in letter case.
    fn position(&self, name: &str) -> Option<usize> {
        let (columns, folded) = (self.columns(), |name: &str| super::batch::tidy(name).to_lowercase());
        columns.iter().position(|column| column == name).or_else(|| {
            let mut alike = (0..columns.len()).filter(|&column| folded(&columns[column]) == folded(name));
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    /// The same, or an error. `last` is the last one, unless one is called that.
    fn find(&self, name: &str) -> Result<usize> {
        let columns = self.columns();
        match self.position(name).or((name == "last").then(|| columns.len().checked_sub(1)).flatten()) {
            Some(column) => Ok(column),
            None if self.has_header() => {
                bad_input!("{} has no column {}. Use one of {}", self.name(), quoted(name), listed(columns))
            }
            None => bad_input!(
                "{} has no column {}. It was read without a header, so its columns are 1 to {}. If it has one, use --header",
                self.name(),
                quoted(name),
                columns.len()
            ),
        }
    }
}

/// Maps every batch in parallel, and consumes the results in order. Only a few are in memory at once.
pub fn scan<B, T: Send>(
    mut jobs: Jobs<B>,
    cancel: &Cancel,
    map: impl Fn(B) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let run = |job: Result<Job<B>>| -> Result<Vec<T>> {
        let mut results = Vec::new();
        job?(&mut |batch| {
            cancel.check()?;
            results.push(map(batch)?);
            Ok(())
        })?;
        Ok(results)
    };
    // Waves grow, so that a fault near the top is reported at once.
    let (mut wave, mut finished) = (rayon::current_num_threads(), Vec::<(usize, Result<Vec<T>>)>::new());
    loop {
        let drain =
            || finished.into_iter().try_for_each(|(_, results)| results?.into_iter().try_for_each(&mut consume));
        let read =
            || jobs.by_ref().take(wave).enumerate().par_bridge().map(|(i, job)| (i, run(job))).collect::<Vec<_>>();
        let (consumed, next) = rayon::join(drain, read);
        consumed?;
        if next.is_empty() {
            return Ok(());
        }
        finished = next;
        finished.sort_by_key(|&(index, _)| index);
        wave = (4 * wave).min(16 * rayon::current_num_threads());
    }
}

/// Where each column of the first file is in another. Both are given as (file name, column names).
pub fn align(first: (&str, &[String]), other: (&str, &[String])) -> Result<Vec<usize>> {
    let index: std::collections::HashMap<_, _> = other.1.iter().zip(0..).collect();
    let positions: Option<Vec<usize>> = first.1.iter().map(|name| index.get(name).copied()).collect();
    match positions.filter(|positions| positions.len() == other.1.len()) {
        Some(positions) => Ok(positions),
        None => bad_input!(
            "{} has the columns {}, but {} has {}. All parts need the same",
            other.0,
            listed(other.1),
            first.0,
            listed(first.1)
        ),
    }
}

/// A name that comes twice.
pub fn repeated(names: &[String]) -> Option<&String> {
    let mut seen = std::collections::HashSet::new();
    names.iter().find(|name| !seen.insert(*name))
}
