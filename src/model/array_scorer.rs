//! Applies a model's coefficients to arrays and to LIBSVM text.

use super::score::in_slices;
use super::{Ask, Model, Scored};
use crate::design::ClassIndex;
use crate::engine::cpu::Weights;
use crate::error::{bad_input, counted};
use crate::read::{Array, ArrayPart, Dialect, Libsvm, LibsvmRows};
use crate::{Error, Result, linalg};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

impl Model {
    pub(super) fn score_libsvm<T: Send>(
        &self,
        text: &Libsvm,
        ask: &Ask,
        map: impl Fn(Scored) -> T + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Option<String>> {
        self.check_takes_arrays(ask)?;
        // The model fixes where indices start and end, whatever this file happens to hold.
        let settled = text.given_first_index().or(self.design.first_index());
        let first_index = settled.map_or_else(|| text.first_index_of(self.width()), Ok)? as usize;
        let known = first_index..first_index + self.width();
        let unknown = AtomicUsize::new(0);
        let dialect = Dialect::default();
        let classes = ClassIndex::new(&self.classes, &self.design.labels.matching, &dialect);
        let weights = Weights::new(&self.coefficients, 0..0, usize::MAX);
        let score = |LibsvmRows { part, labels, lines }: &LibsvmRows, rows: Range<usize>| {
            let indices = part.sparse.iter().flat_map(|sparse| &sparse.indices()[sparse.span(rows.clone())]);
            for &index in indices.filter(|&&index| !known.contains(&(index as usize))) {
                if index == 0 && settled.is_none() {
                    bad_input!(
                        "{} has the index 0 and the index {}, but the model has no more than {1} features",
                        part.name,
                        self.width()
                    );
                }
                unknown.fetch_add(1, Relaxed);
            }
            let mut codes: Vec<f32> = Vec::new();
            if ask.labels {
                codes.extend(labels.codes[rows.clone()].iter().map(|&code| code as f32));
                classes.recode(&labels.levels, &mut codes, |row| {
                    format!("{}, line {}", part.name, lines[rows.start + row])
                })?;
            }
            Ok(map(Scored {
                logits: self.part_logits(&weights, part, rows.clone(), known.start)?,
                labels: codes,
                features: values_of(part, rows, &ask.features, known.start),
                ..Scored::default()
            }))
        };
        let whole = |rows: LibsvmRows| score(&rows, 0..rows.lines.len());
        in_slices(text.jobs(), (self.outputs(), 0), &ask.cancel, |rows| rows.lines.len(), (whole, score), consume)?;
        let (unknown, last) = (unknown.into_inner(), known.end.saturating_sub(1));
        Ok((unknown > 0).then(|| {
            format!("ignored {} outside the model's indices, {} to {last}", counted(unknown, "value"), known.start)
        }))
    }

    fn check_takes_arrays(&self, ask: &Ask) -> Result<()> {
        if !ask.keep.is_empty() || ask.target.is_some() {
            return Err(Error::Usage("this data has no named columns for --keep or --target".into()));
        }
        self.check_design_takes_arrays()
    }

    fn check_design_takes_arrays(&self) -> Result<()> {
        if self.design.table().is_some_and(|table| !table.takes_arrays()) {
            bad_input!(
                "the model was trained on a table with levels, gaps, a formula or an offset. Give it a table with the same columns"
            );
        }
        Ok(())
    }

    pub(super) fn check_array(&self, array: &Array) -> Result<()> {
        self.check_design_takes_arrays()?;
        if array.columns != self.width() {
            bad_input!(
                "{} has {} columns, but the model has {}. Give the columns of training",
                array.parts[0].name,
                array.columns,
                self.width()
            );
        }
        Ok(())
    }

    pub(super) fn score_array<T: Send>(
        &self,
        array: &Array,
        ask: &Ask,
        map: impl Fn(Scored) -> T + Sync,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.check_takes_arrays(ask)?;
        self.check_array(array)?;
        array.check_weights()?;
        let labels = ask.labels.then(|| array.labels()).transpose()?;
        let dialect = Dialect::default();
        let classes =
            std::sync::LazyLock::new(|| ClassIndex::new(&self.classes, &self.design.labels.matching, &dialect));

        let entries = array.parts.iter().flat_map(|part| &part.sparse).map(|sparse| sparse.entries()).sum();
        let weights = Weights::new(&self.coefficients, 0..array.parts[0].dense.columns, entries);

        let height = ((1 << 18) / (array.parts[0].dense.columns.max(32) * self.outputs())).clamp(64, 4_096);
        let (mut pieces, mut base) = (Vec::new(), 0);
        for part in &array.parts {
            let rows = part.dense.rows;
            pieces.extend((0..rows).step_by(height).map(|top| (part, base, top..rows.min(top + height))));
            base += rows;
        }
        let score = |(part, base, rows): &(&ArrayPart, usize, Range<usize>)| {
            let first_index = array.first_index.unwrap_or(0) as usize;
            let logits = self
                .part_logits(&weights, part, rows.clone(), first_index)
                .or_else(|error| array.check_finite().and(Err(error)))?;
            let features = values_of(part, rows.clone(), &ask.features, first_index);
            let rows = base + rows.start..base + rows.end;
            let mut codes = Vec::new();
            if let Some(labels) = labels {
                codes.extend_from_slice(&labels.codes[rows.clone()]);
                let place = |row: usize| format!("row {} of the labels", rows.start + row + 1);
                classes.recode(&labels.names, &mut codes, place)?;
            }
            let weights = array.weights.as_ref().map(|weights| weights[rows].to_vec());
            Ok(map(Scored { logits, labels: codes, weights, features, ..Scored::default() }))
        };
        if let [only] = &pieces[..] {
            return consume(score(only)?);
        }
        for wave in pieces.chunks(16 * rayon::current_num_threads()) {
            ask.cancel.check()?;
            wave.par_iter().map(score).collect::<Result<Vec<T>>>()?.into_iter().try_for_each(&mut consume)?;
            // These rows are not read again, so their mapped pages can go.
            for run in wave.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
                run[0].0.dense.release(run[0].2.start..run[run.len() - 1].2.end, &mut Default::default());
            }
        }
        Ok(())
    }

    fn part_logits(
        &self,
        weights: &Weights,
        part: &ArrayPart,
        rows: Range<usize>,
        first_index: usize,
    ) -> Result<Vec<f64>> {
        let mut logits = self.intercepts.repeat(rows.len());
        weights.add_dense_logits(&part.dense, rows.clone(), &mut logits);
        if let Some(sparse) = &part.sparse {
            weights.add_sparse_logits(sparse, rows, first_index, &mut logits);
        }
        if !linalg::sum(&logits).is_finite() {
            bad_input!("{} holds values so large that a logit overflows", part.name);
        }
        Ok(logits)
    }
}

fn values_of(part: &ArrayPart, rows: Range<usize>, features: &[usize], first_index: usize) -> Vec<Vec<f64>> {
    let Some(sparse) = part.sparse.as_ref().filter(|_| !features.is_empty()) else {
        return features.iter().map(|&feature| rows.clone().map(|row| part.dense.at(row, feature)).collect()).collect();
    };
    // Most entries are ruled out by the low bits of their column.
    let (mut values, mut may_be_wanted) = (vec![vec![0.0; rows.len()]; features.len()], [false; 1 << 12]);
    features.iter().for_each(|feature| may_be_wanted[(feature + first_index) % (1 << 12)] = true);
    for (i, row) in rows.enumerate() {
        sparse.for_each_in(row, |column, x| {
            if may_be_wanted[column % (1 << 12)] {
                let wanted = values.iter_mut().zip(features).filter(|(_, feature)| *feature + first_index == column);
                wanted.for_each(|(values, _)| values[i] = x);
            }
        });
    }
    values
}
