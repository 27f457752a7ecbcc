//! What a table's rows show of its columns. Surveys add up, whether of batches or of the shards of a cluster.

use super::kind::Kind;
use super::stage::{self, Candidate, NumberFacts, StagedBatch};
use super::{Missing, RowColumns, TrialTotals};
use crate::Result;
use crate::engine::Cancel;
use crate::error::quoted;
use crate::matrix::Spill;
use crate::read::{self, Batch, Parse, Table, Text};
use crate::solve::SMALL_DATA;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// The distinct cells of a column, each with its number of rows.
pub type Levels = Vec<(String, usize)>;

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
    pub(super) narrowed: bool,
}

/// Gives each distinct cell of a column one code, for all threads. The order of the codes depends on timing.
#[derive(Default)]
pub struct Interner(Mutex<IndexMap<String, usize, foldhash::fast::RandomState>>);

impl Interner {
    /// Counts a batch's cells, and returns their shared codes.
    pub fn intern(&self, Text { mut codes, levels }: Text) -> Vec<u32> {
        let mut counts = vec![0; levels.len()];
        codes.iter().for_each(|&code| counts[code as usize] += 1);
        let shared = self.add(levels.into_iter().zip(counts));
        codes.iter_mut().for_each(|code| *code = shared[*code as usize]);
        codes
    }

    fn add(&self, levels: impl Iterator<Item = (String, usize)>) -> Vec<u32> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let code_of = |(level, rows): (String, usize)| {
            // Every row of this level may have been dropped.
            let entry = (rows > 0).then(|| all.entry(level))?;
            let code = entry.index() as u32;
            *entry.or_default() += rows;
            Some(code)
        };
        levels.map(code_of).map(Option::unwrap_or_default).collect()
    }

    fn len(&self) -> usize {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    fn into_levels(self) -> Levels {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect()
    }
}

fn merge_levels(levels: &mut Levels, more: Levels) {
    if !more.is_empty() {
        let all = Interner::default();
        all.add(std::mem::take(levels).into_iter().chain(more));
        *levels = all.into_levels();
    }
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
                    (Seen::Levels(levels), Seen::Levels(more)) => merge_levels(levels, more),
                    (Seen::Serial(all), Seen::Serial(values)) => all.extend(values),
                    _ => unreachable!("all rows are read in the same way"),
                }
            }
        }
        merge_levels(&mut self.spellings, other.spellings);
        self.rows += other.rows;
        self.unlabelled += other.unlabelled;
        self.incomplete += other.incomplete;
        self.totals += other.totals;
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
        for Candidate { name, kind, .. } in &self.candidates {
            let (parse, seen) = match kind {
                Kind::Number => (Parse::Number, Seen::Number(NumberFacts::default())),
                Kind::Date(format) => (Parse::Date(format.clone()), Seen::Number(NumberFacts::default())),
                Kind::Levels => (Parse::Text, Seen::Levels(Vec::new())),
                Kind::Serial => (Parse::Number, Seen::Serial(Vec::new())),
            };
            let usual = self.candidates[plan.len()].column;
            plan.push((if table.columns().get(usual) == Some(name) { usual } else { table.find(name)? }, parse));
            survey.columns.push(seen);
        }
        plan.extend(self.roles.plan(table)?);

        let (interners, labels): (Vec<Interner>, _) =
            (self.candidates.iter().map(|_| Interner::default()).collect(), Interner::default());
        let values = AtomicUsize::new(0);
        let is_large = |more: usize| values.fetch_add(more, Ordering::Relaxed) + more > SMALL_DATA;
        let stage = |batch: Batch| {
            let (share, mut staged) = stage::stage(batch, self, table.style(), (&interners, &labels), spill)?;
            read::check_class_count(&self.target(), labels.len())?;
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
