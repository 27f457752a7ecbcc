//! What a table's rows show of its columns. Surveys add up, whether of batches or of the shards of a cluster.

use super::kind::Kind;
use super::levels::{Interner, Levels};
use super::stage::{self, Candidate, NumberFacts, StagedBatch};
use super::{Missing, RowColumns, TrialTotals};
use crate::Cancel;
use crate::Result;
use crate::error::{bad_input, quoted};
use crate::matrix::SMALL_DATA;
use crate::matrix::Spill;
use crate::read::{self, Batch, MAX_FEATURES, Parse, Table};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicUsize, Ordering};

/// What the rows show of one column.
#[derive(Clone, Serialize, Deserialize)]
pub enum Seen {
    Number(NumberFacts),
    Levels(Levels),
    Serial(Vec<(f64, f64)>),
}

/// How to read a table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub(super) candidates: Vec<Candidate>,
    pub(super) roles: RowColumns,
    pub(super) missing: Missing,
    pub(super) keep_f64: bool,
}

/// What all rows show.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub(super) rows: usize,
    /// One for each candidate.
    pub(super) columns: Vec<Seen>,
    /// The target's.
    pub(super) spellings: Levels,
    /// Rows left out for a missing target, and for a gap.
    pub(super) unlabelled: usize,
    pub(super) incomplete: usize,
    pub(super) totals: TrialTotals,
    pub(super) has_fractional_weights: bool,
    pub(super) narrowed: bool,
}

impl Survey {
    /// Adds the survey of the rows that follow.
    pub fn add(&mut self, other: Self) {
        if self.columns.is_empty() {
            self.columns = other.columns;
        } else {
            for pair in self.columns.iter_mut().zip(other.columns) {
                match pair {
                    (Seen::Number(total), Seen::Number(facts)) => total.add(&facts),
                    (Seen::Levels(levels), Seen::Levels(more)) => levels.add(more),
                    (Seen::Serial(all), Seen::Serial(values)) => all.extend(values),
                    _ => unreachable!("all rows are read in the same way"),
                }
            }
        }
        self.spellings.add(other.spellings);
        self.rows += other.rows;
        self.unlabelled += other.unlabelled;
        self.incomplete += other.incomplete;
        self.totals += other.totals;
        self.has_fractional_weights |= other.has_fractional_weights;
        self.narrowed |= other.narrowed;
    }
}

impl Reading {
    /// The target, in words.
    pub(super) fn target(&self) -> String {
        format!("the target {}", quoted(self.roles.target.as_deref().unwrap_or_default()))
    }

    /// Reads the table once. The batches' codes are positions in the survey's lists.
    pub fn read(&self, table: &dyn Table, spill: &Spill, cancel: &Cancel) -> Result<(Survey, Vec<StagedBatch>)> {
        let (mut plan, mut survey) = (Vec::new(), Survey::default());
        let columns = table.find_all(&Vec::from_iter(self.candidates.iter().map(|candidate| &candidate.name)))?;
        for (Candidate { kind, .. }, column) in self.candidates.iter().zip(columns) {
            let (parse, seen) = match kind {
                Kind::Number => (Parse::Number, Seen::Number(NumberFacts::default())),
                Kind::Date(format) => (Parse::Date(format.clone()), Seen::Number(NumberFacts::default())),
                Kind::Levels => (Parse::Text, Seen::Levels(Default::default())),
                Kind::Serial => (Parse::Number, Seen::Serial(Vec::new())),
            };
            plan.push((column, parse));
            survey.columns.push(seen);
        }
        plan.extend(self.roles.plan(table)?);

        let (interners, labels): (Vec<Interner>, _) =
            (self.candidates.iter().map(|candidate| Interner::new(candidate.may_be_id)).collect(), Interner::default());
        let values = AtomicUsize::new(0);
        let is_large = |more: usize| values.fetch_add(more, Ordering::Relaxed) + more > SMALL_DATA;
        let stage = |batch: Batch| {
            let (share, mut staged) = stage::stage(batch, self, table.style(), (&interners, &labels), spill)?;
            read::check_class_count(&self.target(), labels.distinct())?;
            check_levels(self.candidates.iter().zip(interners.iter().map(Interner::distinct)))?;
            if is_large(staged.rows * self.candidates.len()) {
                staged.pack(!self.keep_f64, spill)?;
            }
            Ok((share, staged))
        };
        let mut batches = Vec::new();
        read::scan(table.jobs(&plan), cancel, stage, |(share, staged)| {
            survey.add(share);
            batches.push(staged);
            Ok(())
        })?;
        // Which batches were staged first depends on timing, so in the end all are treated alike.
        survey.narrowed = is_large(0) && !self.keep_f64;
        batches.par_iter_mut().try_for_each(|batch| batch.pack(survey.narrowed, spill))?;
        for (seen, interner) in survey.columns.iter_mut().zip(interners) {
            if let Seen::Levels(levels) = seen {
                *levels = interner.into_levels();
            }
        }
        Ok((Survey { spellings: labels.into_levels(), ..survey }, batches))
    }
}

/// Given the levels that each column has shown so far.
fn check_levels<'a>(columns: impl Iterator<Item = (&'a Candidate, usize)> + Clone) -> Result<()> {
    if columns.clone().map(|(_, levels)| levels).sum::<usize>() > MAX_FEATURES {
        let most = quoted(&columns.max_by_key(|&(_, levels)| levels).expect("a column").0.name);
        bad_input!("there are over {MAX_FEATURES} levels, which is the limit. Leave out {most}, or hash its cells");
    }
    Ok(())
}
