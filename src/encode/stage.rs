//! Turns one batch into the cells of every variable, before anything is known of the other batches.

use super::interner::Interner;
use super::survey::Values;
use super::{Missing, Reading, Survey};
use crate::Result;
use crate::design::{Cells, Expression, Kind, Offset, Piece, RowFacts, Slab, join};
use crate::formula::Wish;
use crate::matrix::{Block, Buffer, Dense, Spill};
use crate::read::{Batch, Column, Dialect, Text};
use std::sync::Arc;

/// What a batch holds of one variable.
pub enum StagedCells {
    /// This column of the batch's packed numbers, and the rows with gaps.
    Packed(usize, Buffer<u32>),
    Numbers(Buffer<f64>),
    Lists(Slab),
    /// Each row's code.
    Codes(Buffer<u32>),
    /// The two parts of [`Counts`](crate::design::Counts), with codes for phrases.
    Words(Buffer<u32>, Buffer<[u32; 2]>),
}

/// A batch that waits for the design.
pub struct StagedBatch {
    /// About the number of values that its features will have.
    pub values: usize,
    pub cells: Vec<StagedCells>,
    /// The plain numbers, as they were read, until they are packed into the block's dense columns.
    unpacked: Vec<Piece>,
    /// Its labels are the codes of their spellings or, with trials, the commoner outcomes.
    pub block: Block,
}

pub struct Stager<'a> {
    reading: &'a Reading,
    dialect: &'a Dialect,
    interners: &'a [Interner],
    labels: &'a Interner,
    spill: &'a Spill,
    /// For each variable, whether its numbers are likely to be a feature as they are.
    is_packed: Vec<bool>,
}

impl<'a> Stager<'a> {
    pub fn new(
        reading: &'a Reading,
        dialect: &'a Dialect,
        interners: &'a [Interner],
        labels: &'a Interner,
        spill: &'a Spill,
    ) -> Self {
        let mut is_packed = Vec::new();
        for draft in &reading.outline.variables {
            let is_likely_id =
                matches!(draft.source, Expression::Column(column) if reading.candidates[column].is_likely_id);
            is_packed.push(draft.wish == Wish::Plain && !is_likely_id);
        }
        for &variable in reading.outline.terms.iter().filter(|term| term.len() > 1).flatten() {
            is_packed[variable] = false;
        }
        Self { reading, dialect, interners, labels, spill, is_packed }
    }

    /// Also returns what the batch shows, apart from the cells of text, which go to the interners.
    pub fn stage(&self, mut batch: Batch) -> Result<(Survey, StagedBatch)> {
        let Reading { outline, candidates, .. } = self.reading;
        let mut survey = Survey::default();
        survey
            .columns
            .extend(candidates.iter().zip(&batch.columns).map(|(candidate, column)| candidate.look_at_all(column)));
        let mut facts = self.choose_rows(&mut batch, &mut survey)?;
        Offset::add_all(&outline.offsets, &batch, &mut facts.offsets)?;
        for (seen, column) in survey.columns.iter_mut().zip(&batch.columns) {
            if let Column::Numbers(numbers) = column {
                seen.look_at_used(numbers, &batch.place);
            }
        }

        let sources = outline.variables.iter().map(|draft| (&draft.source, draft.name.as_str()));
        let evaluated = Cells::evaluate(sources, &mut batch)?;
        let weights = facts.weights.as_deref();
        let mut values = batch.rows * evaluated.len();
        let mut staged = Vec::with_capacity(evaluated.len());
        let mut unpacked = Vec::new();
        for ((cells, draft), &is_packed) in evaluated.into_iter().zip(&outline.variables).zip(&self.is_packed) {
            let gaps = cells.as_ref().map_or(Vec::new(), Cells::gaps);
            survey
                .variables
                .push(cells.as_ref().map_or(Values::default(), |cells| Values::of(cells, &gaps, draft.wish, weights)));
            let cells = match cells {
                Some(Cells::Numbers(numbers)) if is_packed => {
                    unpacked.push(Piece::Column(numbers));
                    StagedCells::Packed(unpacked.len() - 1, self.spill.keep(gaps)?)
                }
                Some(Cells::Numbers(numbers)) => StagedCells::Numbers(self.spill.keep(numbers)?),
                Some(Cells::Slab(slab)) => {
                    values += slab.dense.values.count();
                    let dense =
                        Dense { values: self.spill.hold(slab.dense.values.clone())?, ..Dense::clone(&slab.dense) };
                    StagedCells::Lists(Slab { dense: Arc::new(dense), ..slab })
                }
                _ => self.stage_text(&batch, draft.source.columns()[0])?,
            };
            if let StagedCells::Words(_, entries) = &cells {
                values += entries.len();
            }
            staged.push(cells);
        }
        let block = self.spill.adopt_block(self.block(facts, batch.rows))?;
        Ok((survey, StagedBatch { values, cells: staged, unpacked, block }))
    }

    /// Removes the rows that training does not use, and returns the facts of the others.
    fn choose_rows(&self, batch: &mut Batch, survey: &mut Survey) -> Result<RowFacts> {
        let Reading { roles, target, missing, candidates, .. } = self.reading;
        survey.held_out = batch.remove_set_aside();
        survey.unlabelled = roles.remove_unlabelled(batch, |label| target.rule.gaps.has_label(label, self.dialect))?;
        if *missing != Missing::Impute {
            let mut has_gap = vec![false; batch.rows];
            let mut first_gaps = Vec::new();
            for (number, candidate) in candidates.iter().enumerate() {
                let gaps = self.gaps(batch, number);
                first_gaps.extend(gaps.first().map(|&row| (row, number, &candidate.input.name)));
                for row in gaps {
                    has_gap[row] = true;
                }
            }
            if *missing == Missing::Drop {
                survey.incomplete = batch.remove(&has_gap);
            } else {
                first_gaps.sort_unstable();
                survey
                    .first_gaps
                    .extend(first_gaps.into_iter().map(|(row, number, name)| (number, batch.place.of(row, name))));
            }
        }
        let mut facts = roles.facts(batch, self.dialect)?;
        // A row of weight zero is as good as absent, so its levels and its label must not count either.
        let is_weightless = Vec::from_iter(facts.weights.iter().flatten().map(|&weight| weight == 0.0));
        if batch.remove(&is_weightless) > 0 {
            facts = roles.facts(batch, self.dialect)?;
        }
        survey.rows = batch.rows;
        survey.totals = facts.totals;
        survey.has_fractional_weights = facts.has_fractional_weights;
        Ok(facts)
    }

    /// The rows in which a candidate has a gap. A stray is none.
    fn gaps(&self, batch: &Batch, candidate: usize) -> Vec<usize> {
        let rows = 0..batch.rows;
        match &batch.columns[candidate] {
            Column::Numbers(numbers) => {
                let is_stray = |row: usize| {
                    numbers.strays.binary_search_by_key(&batch.place.numbers[row], |stray| stray.0).is_ok()
                };
                rows.filter(|&row| numbers.values[row].is_nan() && !is_stray(row)).collect()
            }
            Column::Vectors(dense) => rows.filter(|&row| dense.at(row, 0).is_nan()).collect(),
            column => {
                let text = column.text();
                let gaps = self.reading.candidates[candidate].input.kind.gaps();
                let is_gap = Vec::from_iter(text.levels.iter().map(|cell| gaps.has(cell.trim(), self.dialect)));
                rows.filter(|&row| is_gap[text.codes[row] as usize]).collect()
            }
        }
    }

    fn stage_text(&self, batch: &Batch, candidate: usize) -> Result<StagedCells> {
        let text = batch.columns[candidate].text();
        let interner = &self.interners[candidate];
        if self.reading.candidates[candidate].input.kind != Kind::Text {
            return Ok(StagedCells::Codes(self.spill.keep(interner.intern(text))?));
        }
        let counts = self.reading.ngrams.count(text, self.dialect, |phrases| interner.count(phrases));
        Ok(StagedCells::Words(self.spill.keep(counts.ends)?, self.spill.keep(counts.entries)?))
    }

    /// A block without features.
    fn block(&self, mut facts: RowFacts, rows: usize) -> Block {
        if !facts.spellings.is_empty() {
            let text = Text { codes: facts.labels.iter().map(|&code| code as u32).collect(), levels: facts.spellings };
            facts.labels = self.labels.intern(&text).into_iter().map(|code| code as f32).collect();
        }
        Block {
            minorities: facts.minorities.map(Buffer::from),
            weights: facts.weights.map(Buffer::from),
            offsets: facts.offsets.map(Buffer::from),
            clusters: facts.clusters.map(Buffer::from),
            groups: facts.groups.map(Buffer::from),
            ..Block::new(Dense::without_columns(rows), None, facts.labels.into())
        }
    }
}

impl StagedBatch {
    /// Packs the plain numbers, unless that has been done.
    pub fn pack(&mut self, narrow: bool, spill: &Spill) -> Result<()> {
        if !self.unpacked.is_empty() {
            let dense = join(&std::mem::take(&mut self.unpacked), self.block.rows(), narrow);
            self.block.dense = Dense { values: spill.adopt_values(dense.values)?, ..dense };
        }
        Ok(())
    }
}

impl StagedCells {
    pub fn lists(&self) -> Option<&Arc<Dense>> {
        if let Self::Lists(slab) = self { Some(&slab.dense) } else { None }
    }
}
