//! Logits of new data, a batch at a time. This runs on the CPU in f64, so it never depends on a device.

use super::Model;
use super::table_scorer::TableScorer;
use crate::encode::{ClassNames, ColumnRule, Encoder, Rule};
use crate::engine::Cancel;
use crate::error::{bad_input, counted};
use crate::read::{self, Array, ArrayPart, Libsvm, LibsvmRows, Source, Text};
use crate::{Error, Result, linalg, simd};
use fearless_simd::prelude::*;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What is wanted beside the logits.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    /// Columns to hand on exactly as they are.
    pub keep: Vec<String>,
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

/// Consecutive rows, scored.
#[derive(Default)]
pub struct Scored {
    /// [`Model::outputs`] for each row.
    pub logits: Vec<f64>,
    /// The columns of [`Ask::keep`].
    pub kept: Vec<Text>,
    /// The values of each of [`Ask::features`].
    pub features: Vec<Vec<f64>>,
    /// Each row's class or, with trials, its share of successes.
    pub labels: Vec<f32>,
    /// Each row's weight, if the model was trained with weights and the data has them.
    pub weights: Option<Vec<f64>>,
}

impl Model {
    /// Maps each batch of scores in parallel, and consumes the results in order. Returns notes for the user.
    pub fn score<T: Send>(
        &self,
        source: &Source,
        ask: &Ask,
        map: impl Fn(Scored) -> T + Sync,
        mut consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        match (source, &self.encoder) {
            (Source::Array(array), _) => self.score_array(array, ask, map, consume)?,
            (Source::Libsvm(text), _) => notes.extend(self.score_libsvm(text, ask, map, consume)?),
            (Source::Table(table), encoder) => {
                let scorer = TableScorer::new(self, encoder, &**table, ask)?;
                let score = |batch| scorer.score(batch).map(&map);
                read::scan(table.jobs(&scorer.plan), &ask.cancel, score, &mut consume)?;
                notes.extend(scorer.notes());
            }
        }
        Ok(notes)
    }

    /// The logits of all rows, [`Self::outputs`] for each.
    pub fn logits(&self, source: &Source) -> Result<Vec<f64>> {
        let mut all = Vec::new();
        self.score(
            source,
            &Ask::default(),
            |scored| scored.logits,
            |logits| {
                all.extend(logits);
                Ok(())
            },
        )?;
        Ok(all)
    }

    /// The probability of each class for each row, given the rows' logits.
    pub fn probabilities(&self, logits: &[f64]) -> Vec<f64> {
        #[inline(always)]
        fn of_two<S: Simd>(simd: S, logits: &[f64]) -> Vec<f64> {
            let (mut z, lanes) = (logits.to_vec(), S::f64s::LEN);
            z.resize(logits.len().next_multiple_of(lanes), 0.0);
            let mut p = vec![0.0; 2 * z.len()];
            for at in (0..z.len()).step_by(lanes) {
                let z = simd::load(simd, &z, at);
                let e = simd::exp_negative::<f64, S>(simd, z.abs());
                let (likelier, negative) = ((e + 1.0).recip(), z.simd_lt(0.0));
                let (low, high) =
                    negative.select(likelier, e * likelier).interleave(negative.select(e * likelier, likelier));
                simd::store::<f64, S>(low, &mut p, 2 * at);
                simd::store::<f64, S>(high, &mut p, 2 * at + lanes);
            }
            p.truncate(2 * logits.len());
            p
        }
        if self.outputs() == 1 {
            return fearless_simd::dispatch!(simd::level(), simd => of_two(simd, logits));
        }
        let mut p = logits.to_vec();
        p.chunks_mut(self.outputs()).for_each(crate::engine::classes::softmax);
        p
    }

    /// Writes the logarithm of each class's probability, which is finite even where that is too small to hold.
    pub fn log_probabilities(logits: &[f64], out: &mut [f64]) {
        let z = if let [z] = *logits { &[0.0, z] } else { logits };
        let top = Self::class_of(logits);
        let others: f64 = (0..z.len()).filter(|&k| k != top).map(|k| (z[k] - z[top]).exp()).sum();
        out.iter_mut().zip(z).for_each(|(out, own)| *out = own - z[top] - others.ln_1p());
    }

    /// The class to predict, given one row's logits. With two classes, the second if p ≥ 0.5.
    pub fn class_of(logits: &[f64]) -> usize {
        match *logits {
            [z] => usize::from(z >= 0.0),
            _ => (0..logits.len()).rev().max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(0),
        }
    }

    fn score_libsvm<T: Send>(
        &self,
        text: &Libsvm,
        ask: &Ask,
        map: impl Fn(Scored) -> T + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Option<String>> {
        self.check_takes_arrays(ask)?;
        // The model fixes where indices start and end, whatever this file happens to hold.
        let (known, unknown) = (self.encoder.index_of(0)..self.encoder.index_of(self.width()), AtomicUsize::new(0));
        let classes = ClassNames(&self.classes);
        let score = |LibsvmRows { part, labels, lines }| {
            let indices = part.sparse.iter().flat_map(|sparse| sparse.indices());
            unknown.fetch_add(indices.filter(|&&index| !known.contains(&(index as usize))).count(), Relaxed);
            let spellings = || labels.levels.iter().map(String::as_str);
            let class_of: Vec<_> = spellings().map(|label| classes.find_among(label, spellings())).collect();
            let class = |(&code, line): (&u32, &u64)| {
                let unknown = || classes.unknown(&format!("{}, line {line}", part.name), &labels.levels[code as usize]);
                class_of[code as usize].map(|class| class as f32).ok_or_else(unknown)
            };
            let labels = labels.codes.iter().zip(&lines).filter(|_| ask.labels).map(class).collect::<Result<_>>()?;
            Ok(map(Scored {
                logits: self.part_logits(&part, 0..lines.len(), known.start)?,
                labels,
                features: values_of(&part, 0..lines.len(), &ask.features, known.start),
                ..Scored::default()
            }))
        };
        read::scan(text.jobs(), &ask.cancel, score, consume)?;
        let (unknown, last) = (unknown.into_inner(), known.end.saturating_sub(1));
        Ok((unknown > 0).then(|| {
            format!("ignored {} outside the model's indices, {} to {last}", counted(unknown, "value"), known.start)
        }))
    }

    fn check_takes_arrays(&self, ask: &Ask) -> Result<()> {
        if !ask.keep.is_empty() || ask.target.is_some() {
            return Err(Error::Usage("this data has no named columns for --keep or --target".into()));
        }
        let is_plain = |column: &ColumnRule| matches!(column.rule, Rule::Number { has_gaps: false, .. });
        if matches!(&self.encoder, Encoder::Table(table) if !table.columns.iter().all(is_plain) || table.row_columns.offset.is_some())
        {
            bad_input!(
                "the model was trained on a table with levels, gaps or an offset. Give it a table with the same columns"
            );
        }
        Ok(())
    }

    fn score_array<T: Send>(
        &self,
        array: &Array,
        ask: &Ask,
        map: impl Fn(Scored) -> T + Sync,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.check_takes_arrays(ask)?;
        if array.columns != self.width() {
            bad_input!(
                "{} has {} columns, but the model has {}. Give the columns of training",
                array.parts[0].name,
                array.columns,
                self.width()
            );
        }
        let labels = ask.labels.then(|| self.array_labels(array)).transpose()?;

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
                .part_logits(part, rows.clone(), first_index)
                .or_else(|error| array.check_finite().and(Err(error)))?;
            let features = values_of(part, rows.clone(), &ask.features, first_index);
            let rows = base + rows.start..base + rows.end;
            let labels = labels.as_ref().map_or_else(Vec::new, |labels| labels[rows.clone()].to_vec());
            let weights = array.weights.as_ref().map(|weights| weights[rows].to_vec());
            Ok(map(Scored { logits, labels, weights, features, kept: Vec::new() }))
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

    fn array_labels(&self, array: &Array) -> Result<crate::matrix::Buffer<f32>> {
        let Some(labels) = &array.labels else { bad_input!("an array holds no labels. Give them with --labels FILE") };
        let classes = ClassNames(&self.classes);
        let class_of = |(code, label): (usize, &String)| {
            classes.find_among(label, labels.names.iter().map(String::as_str)).ok_or_else(|| {
                let row = labels.codes.iter().position(|&other| other == code as f32).unwrap_or(0);
                classes.unknown(&format!("row {} of the labels", row + 1), label)
            })
        };
        Ok(labels.classes(&labels.names.iter().enumerate().map(class_of).collect::<Result<Vec<_>>>()?))
    }

    fn part_logits(&self, part: &ArrayPart, rows: Range<usize>, first_index: usize) -> Result<Vec<f64>> {
        let mut logits = self.intercepts.repeat(rows.len());
        crate::engine::cpu::add_dense_logits(&part.dense, rows.clone(), &self.coefficients, &mut logits);
        if let Some(sparse) = &part.sparse {
            for (row, logits) in rows.zip(logits.chunks_mut(self.outputs())) {
                for (z, w) in logits.iter_mut().zip(&self.coefficients) {
                    // A feature that training never saw has no effect.
                    sparse.for_each_in(row, |column, x| {
                        *z += x * w.get(column.wrapping_sub(first_index)).unwrap_or(&0.0)
                    });
                }
            }
        }
        if !linalg::sum(&logits).is_finite() {
            bad_input!("{} holds values so large that a logit overflows", part.name);
        }
        Ok(logits)
    }
}

fn values_of(part: &ArrayPart, rows: Range<usize>, features: &[usize], first_index: usize) -> Vec<Vec<f64>> {
    let value = |row: usize, feature: usize| {
        let mut found = if feature < part.dense.columns { part.dense.at(row, feature) } else { 0.0 };
        part.sparse.iter().for_each(|sparse| {
            sparse.for_each_in(row, |column, x| found += if column == feature + first_index { x } else { 0.0 })
        });
        found
    };
    features.iter().map(|&feature| rows.clone().map(|row| value(row, feature)).collect()).collect()
}
