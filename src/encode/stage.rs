//! Turns one batch into most of a block, before anything is known of the other batches.

use super::kind::Kind;
use super::{Missing, RowColumns, RowFacts};
use crate::Result;
use crate::error::bad_input;
use crate::matrix::{Dense, Frame, Order, spread_rows};
use crate::read::number::Style;
use crate::read::{Batch, Column, Text};
use crate::simd::Real;

/// A column that may become features.
#[derive(Clone)]
pub struct Candidate {
    pub name: String,
    /// Its position in the table.
    pub column: usize,
    pub kind: Kind,
    /// Whether the kind rests on all rows, or on the user's word.
    pub settled: bool,
}

/// What the batches show of a numeric column. These add up.
#[derive(Clone, Default)]
pub struct NumberFacts {
    pub weighted_sum: f64,
    pub weight: f64,
    pub gaps: usize,
    pub has_strays: bool,
    pub formatted: Option<String>,
    /// If the column counts up by one: its first value, and the one that would come next.
    pub count: Option<(f64, f64)>,
}

/// What a batch holds of one candidate.
pub enum Staged {
    /// The values are in [`StagedBatch::numbers`]. These are the rows with gaps.
    Number(NumberFacts, Vec<u32>),
    /// With the number of rows and the weight of each level.
    Levels(Text, Vec<(usize, f64)>),
    Serial(Vec<f64>),
}

/// The numeric columns of a batch.
pub enum StagedNumbers {
    /// As they were read.
    Wide(Vec<Vec<f64>>),
    /// Row-major, in a frame of the batch's own.
    Narrow(Vec<f32>, Frame),
}

pub struct StagedBatch {
    pub rows: usize,
    pub numbers: StagedNumbers,
    pub columns: Vec<Staged>,
    pub facts: RowFacts,
    /// Rows left out for a missing target, and for a gap.
    pub unlabelled: usize,
    pub incomplete: usize,
}

pub fn stage(
    mut batch: Batch,
    candidates: &[Candidate],
    roles: &RowColumns,
    missing: Missing,
    style: &Style,
) -> Result<StagedBatch> {
    roles.check_strays(&batch)?;
    let remove = |batch: &mut Batch, keep: Vec<bool>| {
        let removed = keep.iter().filter(|&&keep| !keep).count();
        if removed > 0 {
            batch.retain(&keep);
        }
        removed
    };
    let keep = roles.labelled(&batch, style);
    let unlabelled = remove(&mut batch, keep);
    let mut incomplete = 0;
    if missing != Missing::Impute {
        let keep = complete_rows(&batch, candidates, missing)?;
        incomplete = remove(&mut batch, keep);
    }
    let mut facts = roles.facts(&batch)?;
    // A row of weight zero is as good as absent, so its levels and its label must not count either.
    if facts
        .weights
        .as_ref()
        .is_some_and(|weights| remove(&mut batch, weights.iter().map(|&weight| weight > 0.0).collect()) > 0)
    {
        facts = roles.facts(&batch)?;
    }

    let weights = facts.weights.as_deref();
    let mut numbers = Vec::new();
    let columns = (batch.columns.into_iter().zip(candidates))
        .map(|(column, candidate)| match column {
            Column::Text(text) => {
                let mut tallies = vec![(0, 0.0); text.levels.len()];
                for (row, &code) in text.codes.iter().enumerate() {
                    tallies[code as usize].0 += 1;
                    tallies[code as usize].1 += weights.map_or(1.0, |weights| weights[row]);
                }
                Staged::Levels(text, tallies)
            }
            Column::Numbers(column) if candidate.kind == Kind::Serial => Staged::Serial(column.values),
            Column::Numbers(column) => {
                let (facts, gaps) = describe(&column.values, weights);
                numbers.push(column.values);
                Staged::Number(
                    NumberFacts { has_strays: column.stray.is_some(), formatted: column.formatted, ..facts },
                    gaps,
                )
            }
        })
        .collect();
    Ok(StagedBatch { rows: batch.rows, numbers: StagedNumbers::Wide(numbers), columns, facts, unlabelled, incomplete })
}

fn complete_rows(batch: &Batch, candidates: &[Candidate], missing: Missing) -> Result<Vec<bool>> {
    let mut complete = vec![true; batch.rows];
    for (column, candidate) in batch.columns.iter().zip(candidates) {
        let is_gap = |row: usize| match column {
            // With a stray, the column is about to be read again as text.
            Column::Numbers(numbers) => numbers.values[row].is_nan() && (numbers.stray.is_none() || candidate.settled),
            Column::Text(text) => text.levels[text.codes[row] as usize].is_empty(),
        };
        for row in (0..batch.rows).filter(|&row| is_gap(row)) {
            if missing == Missing::Error {
                bad_input!(
                    "{}: the value is missing. Fill it in, or use --missing impute or drop",
                    batch.place.of(row, &candidate.name)
                );
            }
            complete[row] = false;
        }
    }
    Ok(complete)
}

fn describe(values: &[f64], weights: Option<&[f64]>) -> (NumberFacts, Vec<u32>) {
    let first = values.first().copied().unwrap_or(f64::NAN);
    let counts = values.iter().zip(0..).all(|(&value, row)| value == first + f64::from(row));
    let mut facts =
        NumberFacts { count: counts.then_some((first, first + values.len() as f64)), ..NumberFacts::default() };
    let sum = crate::linalg::sum(values);
    if weights.is_none() && !sum.is_nan() {
        return (NumberFacts { weighted_sum: sum, weight: values.len() as f64, ..facts }, Vec::new());
    }
    let mut gaps = Vec::new();
    for (row, &value) in values.iter().enumerate() {
        let weight = weights.map_or(1.0, |weights| weights[row]);
        if value.is_nan() {
            gaps.push(row as u32);
        } else {
            facts.weighted_sum += weight * value;
            facts.weight += weight;
        }
    }
    (NumberFacts { gaps: gaps.len(), ..facts }, gaps)
}

impl NumberFacts {
    /// Adds the facts of the rows that follow.
    pub fn add(&mut self, next: &Self) {
        let is_empty = |facts: &Self| facts.weight == 0.0 && facts.gaps == 0;
        self.count = match (self.count, next.count) {
            _ if is_empty(next) => self.count,
            _ if is_empty(self) => next.count,
            (Some((first, end)), Some((start, last))) if end == start => Some((first, last)),
            _ => None,
        };
        self.weighted_sum += next.weighted_sum;
        self.weight += next.weight;
        self.gaps += next.gaps;
        self.has_strays |= next.has_strays;
        self.formatted = self.formatted.take().or_else(|| next.formatted.clone());
    }

    pub fn mean(&self) -> f64 {
        if self.weight > 0.0 { self.weighted_sum / self.weight } else { 0.0 }
    }
}

impl StagedNumbers {
    /// Centres, scales and rounds to f32, unless some value would then be out of range.
    pub fn narrow(&mut self, rows: usize) {
        let Self::Wide(columns) = self else { return };
        let (mut frame, mut sample) = (Frame::default(), Vec::new());
        for column in columns.iter() {
            sample.clear();
            sample.extend(spread_rows(rows).map(|row| column[row]));
            // A column that is nearly constant, or nearly all gaps, takes its units from what else it has.
            let usual = sample.iter().copied().find(|value| !value.is_nan());
            if sample.iter().all(|&value| value.is_nan() || Some(value) == usual) {
                sample.extend(column.iter().filter(|&&value| !value.is_nan() && Some(value) != usual).take(1));
            }
            frame.push_from_sample(&mut sample);
        }
        let values = pack::<f32>(columns, rows, &frame);
        if !values.iter().fold(false, |any, value| any | value.is_infinite()) {
            *self = Self::Narrow(values, frame);
        }
    }

    /// `gaps` gives each column's mean, and the rows that need it.
    pub fn finish<'a>(self, rows: usize, gaps: impl Iterator<Item = (f64, &'a [u32])>) -> Dense {
        fn fill<'a, T: Real>(
            mut values: Vec<T>,
            frame: &Frame,
            gaps: impl Iterator<Item = (f64, &'a [u32])>,
        ) -> Vec<T> {
            for (j, (mean, rows)) in gaps.enumerate() {
                let stored = T::of((mean - frame.shift[j]) * frame.scale[j]);
                rows.iter().for_each(|&row| values[row as usize * frame.shift.len() + j] = stored);
            }
            values
        }
        match self {
            Self::Wide(columns) => {
                let frame = Frame::identity(columns.len());
                Dense::new(
                    fill(pack::<f64>(&columns, rows, &frame), &frame, gaps),
                    rows,
                    columns.len(),
                    Order::RowMajor,
                )
            }
            Self::Narrow(values, frame) => {
                let dense = Dense::new(fill(values, &frame, gaps), rows, frame.shift.len(), Order::RowMajor);
                Dense { frame, ..dense }
            }
        }
    }
}

/// Row-major values in the given frame.
fn pack<T: Real>(columns: &[Vec<f64>], rows: usize, frame: &Frame) -> Vec<T> {
    const STRIP: usize = 64;
    let width = columns.len();
    let mut values = vec![T::of(0.0); rows * width];
    for (strip, out) in values.chunks_mut(STRIP * width.max(1)).enumerate() {
        for (j, column) in columns.iter().enumerate() {
            let (shift, scale) = frame.of(j);
            for (row, &value) in out.chunks_exact_mut(width).zip(&column[strip * STRIP..]) {
                row[j] = T::of((value - shift) * scale);
            }
        }
    }
    values
}
