//! Logits of new data, a batch at a time. This runs on the CPU in f64, so it never depends on a device.

use super::Model;
use super::table_scorer::TableScorer;
use crate::matrix::Spill;
use crate::read::{self, Batch, Column, Jobs, Source};
use crate::{Cancel, Error, Result};
use rayon::prelude::*;
use std::ops::Range;

/// The logits in one slice of a batch.
const SLICE_LOGITS: usize = 1 << 17;

/// What a level or a gap does that training did not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum OnUnseen {
    /// Give it the column's average effect, and count it
    #[default]
    Mean,
    /// Stop, and say where it is
    Error,
}

/// What the user should know about the data that was scored.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// In words.
    pub notes: Vec<String>,
    /// The same of new levels and gaps, which may mean that the data has drifted.
    pub warnings: Vec<String>,
    /// The rows with a level or a gap that training did not have, by column.
    pub unseen: std::collections::BTreeMap<String, usize>,
}

/// What is wanted beside the logits.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    /// Columns to hand on exactly as they are.
    pub keep: Vec<String>,
    /// Whether those of a typed format keep their types, and do not become text.
    pub keeps_types: bool,
    /// With two classes, the probability from which the positive one is predicted, if not ½.
    pub threshold: Option<f64>,
    /// How many of each row's likeliest classes matter.
    pub top_k: Option<usize>,
    /// How many reasons to give for each row.
    pub reasons: usize,
    /// What a level or a gap does that training did not have.
    pub unseen: OnUnseen,
    /// How dates are written, if not as in training.
    pub date_format: Option<String>,
    /// Whether to read the labels. Rows without one are then passed over.
    pub labels: bool,
    /// The labels' column, if not the one that the model was trained on.
    pub target: Option<String>,
    /// Numeric features whose values to hand on.
    pub features: Vec<usize>,
    /// The memory budget in bytes, if not the machine's.
    pub memory: Option<usize>,
    /// Stops the work.
    pub cancel: Cancel,
}

impl Remarks {
    /// Notes and warnings alike.
    pub fn in_words(&self) -> Vec<String> {
        [&self.notes[..], &self.warnings].concat()
    }
}

impl Ask {
    /// Fails on what the model cannot give.
    pub fn check(&self, model: &Model) -> Result<()> {
        let classes = model.classes.len();
        if self.threshold.is_some_and(|p| !(0.0..=1.0).contains(&p) || classes > 2) {
            return Err(Error::Usage("--threshold takes a probability from 0 to 1, for a model of two classes".into()));
        } else if self.top_k.is_some_and(|count| !(1..=classes).contains(&count)) {
            return Err(Error::Usage(format!("--top-k takes a number from 1 to the model's {classes} classes")));
        }
        Ok(())
    }
}

/// Consecutive rows, scored.
#[derive(Default)]
pub struct Scored {
    /// [`Model::outputs`] for each row.
    pub logits: Vec<f64>,
    /// The columns of [`Ask::keep`].
    pub kept: Vec<Column>,
    /// For each rank of [`Ask::reasons`], the names of terms.
    pub reasons: Vec<read::Text>,
    /// The values of each of [`Ask::features`].
    pub features: Vec<Vec<f64>>,
    /// Each row's class or, with trials, its commoner outcome.
    pub labels: Vec<f32>,
    /// With trials, the share of the other outcome.
    pub minorities: Option<Vec<f64>>,
    /// Each row's weight, if the model was trained with weights and the data has them.
    pub weights: Option<Vec<f64>>,
}

impl Scored {
    /// With two classes, the share of each in a row.
    pub(crate) fn shares(&self, row: usize) -> [f64; 2] {
        crate::matrix::shares(self.labels[row], self.minorities.as_ref().map_or(0.0, |minorities| minorities[row]))
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }
}

/// What a model says of each row.
#[derive(Clone, Debug, Default)]
pub struct Predictions {
    /// The likeliest class, as an index into [`Model::classes`].
    pub classes: Vec<usize>,
    /// The probability of every class, row after row.
    pub probabilities: Vec<f64>,
    /// [`Model::outputs`] for each row.
    pub logits: Vec<f64>,
    /// New levels and gaps that were met.
    pub notes: Vec<String>,
}

impl Model {
    /// Predicts every row.
    pub fn predict(&self, source: &Source) -> Result<Predictions> {
        let (mut all, rows) =
            (Predictions::default(), if let Source::Array(array) = source { array.rows() } else { 0 });
        all.classes.reserve(rows);
        all.probabilities.reserve(rows * self.classes.len());
        all.logits.reserve(rows * self.outputs());
        let of_batch = |Scored { logits, .. }| {
            (Vec::from_iter(logits.chunks(self.outputs()).map(Self::class_of)), self.probabilities(&logits), logits)
        };
        let remarks = self.score(source, &Ask::default(), of_batch, |(classes, probabilities, logits)| {
            all.classes.extend(classes);
            all.probabilities.extend(probabilities);
            all.logits.extend(logits);
            Ok(())
        })?;
        Ok(Predictions { notes: remarks.in_words(), ..all })
    }

    /// Maps each batch of scores in parallel, and consumes the results in order.
    #[doc(hidden)]
    pub fn score<T: Send>(
        &self,
        source: &Source,
        ask: &Ask,
        map: impl Fn(Scored) -> T + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Remarks> {
        let mut remarks = Remarks::default();
        match source {
            Source::Array(_) | Source::Libsvm(_) if ask.reasons > 0 => {
                return self.score(&Source::Table(self.as_table(source)?), ask, map, consume);
            }
            Source::Array(array) => self.score_array(array, ask, map, consume)?,
            Source::Libsvm(text) if text.is_weighted() => {
                self.score_array(&text.read(true, &Spill::new(ask.memory), &ask.cancel)?, ask, map, consume)?
            }
            Source::Libsvm(text) => remarks.notes.extend(self.score_libsvm(text, ask, map, consume)?),
            Source::Table(table) => {
                let design = self.design_for(table, ask)?;
                let scorer = TableScorer::new(self, &design, table, ask)?;
                let whole = |batch| scorer.score(batch).map(&map);
                let slice = |batch: &Batch, rows| whole(batch.slice(rows));
                let widths = (self.outputs(), scorer.plan.len());
                in_slices(table.jobs(&scorer.plan), widths, &ask.cancel, |batch| batch.rows, (whole, slice), consume)?;
                remarks = scorer.remarks();
            }
        }
        remarks.notes.extend(source.note());
        Ok(remarks)
    }
}

/// Scores batches whole, unless their scores would far outweigh them. Then each waits its turn, and goes in slices.
pub(super) fn in_slices<B: Send + Sync, T: Send>(
    jobs: Jobs<B>,
    (outputs, columns): (usize, usize),
    cancel: &Cancel,
    rows: fn(&B) -> usize,
    (whole, slice): (impl Fn(B) -> Result<T> + Sync, impl Fn(&B, Range<usize>) -> Result<T> + Sync),
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    if outputs <= 16 + columns / 2 {
        return read::scan(jobs, cancel, whole, consume);
    }
    read::scan(jobs, cancel, Ok, |batch| {
        let threads = rayon::current_num_threads();
        let (rows, height) = (rows(&batch), (SLICE_LOGITS / outputs).min(rows(&batch).div_ceil(threads)).max(1));
        let slices = Vec::from_iter((0..rows).step_by(height).map(|top| top..rows.min(top + height)));
        for wave in slices.chunks(4 * threads) {
            cancel.check()?;
            let results: Vec<_> = wave.par_iter().map(|rows| slice(&batch, rows.clone())).collect();
            results.into_iter().try_for_each(|result| consume(result?))?;
        }
        Ok(())
    })
}
