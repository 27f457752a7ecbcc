//! One read of a table for training.

use super::interner::Interner;
use super::stage::{StagedBatch, Stager};
use super::{Missing, Survey};
use crate::design::{Kind, Ngrams, RowColumns};
use crate::error::{bad_input, quoted};
use crate::formula::Outline;
use crate::matrix::{SMALL_DATA, Spill};
use crate::read::{self, Batch, MAX_FEATURES, Table};
use crate::schema::{Candidate, Target};
use crate::{Cancel, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SHARDS_OF_A_VOCABULARY: usize = 64;

/// How to read a table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub(super) outline: Outline,
    /// One for each of the outline's mentions.
    pub(super) candidates: Vec<Candidate>,
    pub(super) roles: RowColumns,
    pub(super) target: Target,
    pub(super) missing: Missing,
    pub(super) ngrams: Ngrams,
    pub(super) keep_f64: bool,
}

/// Rows that wait for the design.
pub struct Staged {
    pub(super) batches: Vec<StagedBatch>,
    /// What the codes of each candidate, and those of the target, stand for.
    pub(super) interners: Vec<Interner>,
    pub(super) labels: Interner,
}

impl Reading {
    /// Reads all rows.
    pub fn read(&self, table: &Table, spill: &Spill, cancel: &Cancel) -> Result<(Survey, Staged)> {
        let columns = table.find_all(self.candidates.iter().map(|candidate| &candidate.input.name))?;
        let mut plan = Vec::from_iter(
            columns.into_iter().zip(self.candidates.iter().map(|candidate| candidate.input.kind.parse())),
        );
        plan.extend(self.roles.plan(table)?);

        let interner_for = |candidate: &Candidate| match candidate.input.kind {
            Kind::Text => Interner::new(SHARDS_OF_A_VOCABULARY, false),
            Kind::Levels { .. } => Interner::new(1, candidate.may_be_hashed),
            _ => Interner::new(0, false),
        };
        let interners = Vec::from_iter(self.candidates.iter().map(interner_for));
        let labels = Interner::new(1, false);
        let stager = Stager::new(self, table.dialect(), &interners, &labels, spill);
        let values = AtomicUsize::new(0);
        let is_large = |more: usize| values.fetch_add(more, Relaxed) + more > SMALL_DATA;
        let stage = |batch: Batch| {
            let (share, mut staged) = stager.stage(batch)?;
            read::check_class_count(&self.target.name, labels.distinct())?;
            self.check_levels(&interners)?;
            if is_large(staged.values) {
                staged.pack(!self.keep_f64, spill)?;
            }
            Ok((share, staged))
        };
        let mut survey = Survey::default();
        survey.columns.resize_with(self.candidates.len(), Default::default);
        let mut batches = Vec::new();
        read::scan(table.jobs(&plan), cancel, stage, |(share, staged)| {
            survey.add(share);
            batches.push(staged);
            Ok(())
        })?;

        // Which batches were staged first depends on timing, so in the end all are treated alike.
        survey.narrowed = is_large(0) && !self.keep_f64;
        batches.par_iter_mut().try_for_each(|batch| batch.pack(survey.narrowed, spill))?;
        let pairs = survey.columns.par_iter_mut().zip(&interners);
        pairs
            .filter(|(_, interner)| interner.distinct() > 0)
            .for_each(|(seen, interner)| seen.census = interner.census());
        survey.spellings = labels.census();
        Ok((survey, Staged { batches, interners, labels }))
    }

    fn check_levels(&self, interners: &[Interner]) -> Result<()> {
        if interners.iter().map(Interner::distinct).sum::<usize>() > MAX_FEATURES {
            let (most, _) =
                self.candidates.iter().zip(interners).max_by_key(|(_, cells)| cells.distinct()).expect("a column");
            bad_input!(
                "there are over {MAX_FEATURES} levels and phrases, which is the limit. Leave out {}, or hash its cells",
                quoted(&most.input.name)
            );
        }
        Ok(())
    }
}
