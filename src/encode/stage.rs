//! Turns one batch into most of a block, before anything is known of the other batches.

use super::Missing;
use super::kind::Kind;
use super::levels::Interner;
use super::survey::{Reading, Seen, Survey};
use crate::Result;
use crate::error::bad_input;
use crate::matrix::{Buffer, Dense, Frame, Order, Spill, spread_rows};
use crate::read::number::Style;
use crate::read::{Batch, Column, Text};
use crate::simd::Real;

/// A column that may become features.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Candidate {
    pub name: String,
    /// Its position in the table.
    pub column: usize,
    pub kind: Kind,
    /// Whether the kind rests on all rows, or on the user's word.
    pub settled: bool,
    /// Whether it is left out if its cells all differ.
    pub may_be_id: bool,
}

/// What the batches show of a numeric column. These add up.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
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
    /// The values are among the dense columns. These are the rows with gaps.
    Number(Buffer<u32>),
    /// Each row's code.
    Levels(Buffer<u32>),
    Serial,
}

/// A batch that waits for the encoder.
pub struct StagedBatch {
    pub(super) rows: usize,
    /// The numeric columns: as they were read, until they are packed into `dense`.
    numbers: Vec<Vec<f64>>,
    pub(super) dense: Option<Dense>,
    pub(super) columns: Vec<Staged>,
    /// The code of each row's spelling or, with trials, its commoner outcome.
    pub(super) labels: Buffer<f32>,
    pub(super) minorities: Option<Buffer<f64>>,
    pub(super) weights: Option<Buffer<f64>>,
    pub(super) offsets: Option<Buffer<f64>>,
}

/// Returns the batch, and what it shows beside its levels, which go to the interners of the candidates and of the target.
pub fn stage(
    mut batch: Batch,
    reading: &Reading,
    style: &Style,
    interners: (&[Interner], &Interner),
    spill: &Spill,
) -> Result<(Survey, StagedBatch)> {
    let &Reading { ref candidates, ref roles, missing, .. } = reading;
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

    let mut survey = Survey { rows: batch.rows, unlabelled, incomplete, totals: facts.totals, ..Survey::default() };
    survey.has_fractional_weights = facts.has_fractional_weights;
    let (mut numbers, mut columns) = (Vec::new(), Vec::new());
    for ((column, candidate), interner) in batch.columns.into_iter().zip(candidates).zip(interners.0) {
        let (seen, staged) = match column {
            Column::Text(text) => {
                (Seen::Levels(Default::default()), Staged::Levels(spill.keep(interner.intern(text))?))
            }
            Column::Numbers(column) if candidate.kind == Kind::Serial => {
                (Seen::Serial(super::kind::runs(&column.values)), Staged::Serial)
            }
            Column::Numbers(column) => {
                let (described, gaps) = describe(&column.values, facts.weights.as_deref());
                numbers.push(column.values);
                let described =
                    NumberFacts { has_strays: column.stray.is_some(), formatted: column.formatted, ..described };
                (Seen::Number(described), Staged::Number(spill.keep(gaps)?))
            }
        };
        survey.columns.push(seen);
        columns.push(staged);
    }
    if !facts.spellings.is_empty() {
        let text = Text { codes: facts.labels.iter().map(|&code| code as u32).collect(), levels: facts.spellings };
        facts.labels = interners.1.intern(text).into_iter().map(|code| code as f32).collect();
    }
    let keep = |values: Option<Vec<f64>>| values.map(|values| spill.keep(values)).transpose();
    let staged = StagedBatch {
        rows: batch.rows,
        numbers,
        dense: None,
        columns,
        labels: spill.keep(facts.labels)?,
        minorities: keep(facts.minorities)?,
        weights: keep(facts.weights)?,
        offsets: keep(facts.offsets)?,
    };
    Ok((survey, staged))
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

impl StagedBatch {
    /// Packs the numeric columns, unless that has been done. To narrow them is to centre, scale and round to f32.
    pub fn pack(&mut self, narrow: bool, spill: &Spill) -> Result<()> {
        if self.dense.is_some() {
            return Ok(());
        }
        let (rows, width) = (self.rows, self.numbers.len());
        let narrowed = narrow.then(|| self.own_frame()).map(|frame| (pack::<f32>(&self.numbers, rows, &frame), frame));
        self.dense = Some(
            match narrowed.filter(|(values, _)| !values.iter().fold(false, |any, value| any | value.is_infinite())) {
                Some((values, frame)) => {
                    Dense { frame, ..Dense::new(crate::Values::F32(spill.keep(values)?), rows, width, Order::RowMajor) }
                }
                None => {
                    let values = spill.keep(pack::<f64>(&self.numbers, rows, &Frame::identity(width)))?;
                    Dense::new(crate::Values::F64(values), rows, width, Order::RowMajor)
                }
            },
        );
        self.numbers = Vec::new();
        Ok(())
    }

    fn own_frame(&self) -> Frame {
        let (columns, rows) = (&self.numbers, self.rows);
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
        frame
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
