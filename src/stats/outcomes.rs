//! What metrics need of scored rows, batch by batch and within a memory budget.

use super::{BinaryMetrics, ClassMetrics, ManyClassMetrics, Metrics};
use crate::Result;
use crate::error::bad_input;
use crate::matrix::{Buffer, Spill};
use crate::model::{Ask, Model, Scored};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

/// (logit, weight)
type Ranked = [f64; 2];

fn top_k(ask: &Ask, classes: usize) -> usize {
    ask.top_k.unwrap_or(5.min(classes - 1))
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// What one batch adds.
#[derive(Default)]
pub struct BatchOutcomes {
    rows: usize,
    loss: f64,
    brier: f64,
    /// The weight of the rows whose class is among their likeliest.
    in_top_k: f64,
    /// (cell of the confusion matrix, weight). With many classes the whole matrix would outweigh the batch.
    cells: Vec<(usize, f64)>,
    /// With two classes: the negative rows, and the positive ones.
    ranked: [Vec<Ranked>; 2],
}

impl BatchOutcomes {
    /// `p` is what the model makes of the batch's logits.
    pub fn of(scored: &Scored, p: &[f64], classes: usize, ask: &Ask) -> Self {
        let mut sums = Self::default();
        sums.cells.extend((0..4).filter(|_| classes == 2).map(|cell| (cell, 0.0)));
        let rows =
            scored.logits.chunks(if classes == 2 { 1 } else { classes }).zip(p.chunks(classes)).zip(&scored.labels);
        for (row, ((logits, p), &label)) in rows.enumerate() {
            let (weight, predicted) = (scored.weight(row), Model::choose(logits, p, ask.threshold));
            sums.rows += usize::from(weight > 0.0);
            let log_p = Model::log_probability(logits, p);
            let &[z] = logits else {
                sums.loss -= weight * log_p(label as usize);
                let (before, after) = logits.split_at(label as usize);
                let rank =
                    before.iter().filter(|&&z| z >= after[0]).count() + after.iter().filter(|&&z| z > after[0]).count();
                sums.in_top_k += if rank < top_k(ask, classes) { weight } else { 0.0 };
                sums.cells.push((label as usize * classes + predicted, weight));
                continue;
            };
            let shares = scored.shares(row);
            for class in (0..2).filter(|&class| weight * shares[class] > 0.0) {
                let weight = weight * shares[class];
                sums.loss -= weight * log_p(class);
                sums.brier += weight * p[1 - class] * p[1 - class];
                sums.cells[2 * class + predicted].1 += weight;
                sums.ranked[class].push([z, weight]);
            }
        }
        sums
    }
}

/// All batches so far.
pub struct Outcomes<'a> {
    classes: &'a [String],
    threshold: f64,
    top_k: usize,
    confusion: Vec<f64>,
    /// The sums, and the rows that are not yet in a run.
    totals: BatchOutcomes,
    /// Rows of one class, from the highest logit down, which may lie in a file.
    runs: Vec<(usize, Buffer<Ranked>)>,
    spill: Arc<Spill>,
}

impl<'a> Outcomes<'a> {
    pub fn new(classes: &'a [String], ask: &Ask) -> Self {
        let confusion = vec![0.0; classes.len() * classes.len()];
        Self {
            classes,
            threshold: ask.threshold.unwrap_or(0.5),
            top_k: top_k(ask, classes.len()),
            confusion,
            totals: BatchOutcomes::default(),
            runs: Vec::new(),
            spill: Spill::new(ask.memory),
        }
    }

    pub fn add(&mut self, batch: BatchOutcomes) -> Result<()> {
        self.totals.rows += batch.rows;
        self.totals.loss += batch.loss;
        self.totals.brier += batch.brier;
        self.totals.in_top_k += batch.in_top_k;
        batch.cells.into_iter().for_each(|(cell, weight)| self.confusion[cell] += weight);
        self.totals.ranked.iter_mut().zip(batch.ranked).for_each(|(all, more)| all.extend(more));
        let bytes = self.totals.ranked.iter().map(|rows| size_of_val(&rows[..])).sum::<usize>();
        if self.spill.fits(4 * bytes) { Ok(()) } else { self.close_runs() }
    }

    fn close_runs(&mut self) -> Result<()> {
        for (class, mut rows) in std::mem::take(&mut self.totals.ranked).into_iter().enumerate() {
            rows.par_sort_unstable_by(|a, b| b[0].total_cmp(&a[0]));
            self.runs.push((class, self.spill.keep(rows)?));
        }
        Ok(())
    }

    /// For each distinct logit, from the highest down: the weight of negatives and positives at or above it.
    fn thresholds(&self) -> impl Iterator<Item = [f64; 2]> {
        let mut rest: Vec<_> = self.runs.iter().map(|(class, run)| (*class, run, &run[..])).collect();
        let mut above = [0.0; 2];
        std::iter::from_fn(move || {
            let logit = rest.iter().filter_map(|(.., rows)| Some(rows.first()?[0])).reduce(f64::max)?;
            for (class, run, rows) in &mut rest {
                while let Some(&[_, weight]) = rows.first().filter(|row| row[0] >= logit) {
                    (above[*class], *rows) = (above[*class] + weight, &rows[1..]);
                    if rows.len() % (1 << 15) == 0 {
                        run.release(0..run.len() - rows.len(), &mut Default::default());
                    }
                }
            }
            Some(above)
        })
    }

    fn of_class(&self, class: usize) -> ClassMetrics {
        let classes = self.classes.len();
        let right = self.confusion[class * classes + class];
        let support: f64 = self.confusion[class * classes..][..classes].iter().sum();
        let predicted: f64 = self.confusion[class..].iter().step_by(classes).sum();
        ClassMetrics {
            precision: ratio(right, predicted),
            recall: ratio(right, support),
            f1: ratio(2.0 * right, support + predicted),
            support,
        }
    }

    fn of_two(&self, total: f64) -> BinaryMetrics {
        let all_negatives = self.of_class(0).support;
        let ClassMetrics { precision, recall, f1, support: all_positives } = self.of_class(1);
        let mut area = 0.0;
        let mut precisions = 0.0;
        let mut widest_gap = 0f64;
        let mut before = [0.0; 2];
        for [negatives, positives] in self.thresholds() {
            area += (negatives - before[0]) * (positives + before[1]) / 2.0;
            precisions += (positives - before[1]) * positives / (positives + negatives);
            widest_gap = widest_gap.max((positives * all_negatives - negatives * all_positives).abs());
            before = [negatives, positives];
        }
        BinaryMetrics {
            auc: ratio(area, all_negatives * all_positives),
            average_precision: ratio(precisions, all_positives),
            ks: ratio(widest_gap, all_negatives * all_positives),
            threshold: self.threshold,
            precision,
            recall,
            f1,
            brier: self.totals.brier / total,
        }
    }

    fn of_many(&self, total: f64) -> ManyClassMetrics {
        let by_class = BTreeMap::from_iter(
            self.classes.iter().enumerate().map(|(class, name)| (name.clone(), self.of_class(class))),
        );
        let scores = Vec::from_iter(by_class.values().filter_map(|class| class.f1));
        ManyClassMetrics {
            macro_f1: scores.iter().sum::<f64>() / scores.len() as f64,
            top_k: self.top_k,
            top_k_accuracy: self.totals.in_top_k / total,
            by_class,
        }
    }

    pub fn metrics(mut self, unseen: BTreeMap<String, usize>) -> Result<Metrics> {
        self.close_runs()?;
        let classes = self.classes;
        let total: f64 = self.confusion.iter().sum();
        if total == 0.0 {
            bad_input!("the data has no labelled rows to evaluate");
        }
        Ok(Metrics {
            rows: self.totals.rows,
            log_loss: self.totals.loss / total,
            accuracy: self.confusion.iter().step_by(classes.len() + 1).sum::<f64>() / total,
            classes: classes.to_vec(),
            confusion: self.confusion.chunks(classes.len()).map(<[f64]>::to_vec).collect(),
            binary: (classes.len() == 2).then(|| self.of_two(total)),
            many: (classes.len() > 2).then(|| self.of_many(total)),
            unseen,
        })
    }
}
