//! What metrics need of scored rows, batch by batch and within a memory budget.

use super::{BinaryMetrics, Metrics};
use crate::Result;
use crate::error::bad_input;
use crate::matrix::{Buffer, Spill};
use crate::model::{Model, Scored};
use rayon::prelude::*;
use std::sync::Arc;

/// (logit, weight)
type Ranked = [f64; 2];

/// What one batch adds.
#[derive(Default)]
pub struct BatchOutcomes {
    rows: usize,
    loss: f64,
    brier: f64,
    /// (cell of the confusion matrix, weight). With many classes the whole matrix would outweigh the batch.
    cells: Vec<(usize, f64)>,
    /// With two classes: the negative rows, and the positive ones.
    ranked: [Vec<Ranked>; 2],
}

impl BatchOutcomes {
    /// `p` is what the model makes of the batch's logits.
    pub fn of(scored: &Scored, p: &[f64], classes: usize) -> Self {
        let mut sums = Self::default();
        sums.cells.extend((0..4).filter(|_| classes == 2).map(|cell| (cell, 0.0)));
        let rows =
            scored.logits.chunks(if classes == 2 { 1 } else { classes }).zip(p.chunks(classes)).zip(&scored.labels);
        for (row, ((logits, p), &label)) in rows.enumerate() {
            let (weight, predicted) = (scored.weight(row), Model::class_of(logits));
            sums.rows += usize::from(weight > 0.0);
            let log_p = Model::log_probability(logits, p);
            let &[z] = logits else {
                sums.loss -= weight * log_p(label as usize);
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
    confusion: Vec<f64>,
    /// The sums, and the rows that are not yet in a run.
    totals: BatchOutcomes,
    /// Rows of one class, from the highest logit down, which may lie in a file.
    runs: Vec<(usize, Buffer<Ranked>)>,
    spill: Arc<Spill>,
}

impl<'a> Outcomes<'a> {
    pub fn new(classes: &'a [String], memory: Option<usize>) -> Self {
        let confusion = vec![0.0; classes.len() * classes.len()];
        Self { classes, confusion, totals: BatchOutcomes::default(), runs: Vec::new(), spill: Spill::new(memory) }
    }

    pub fn add(&mut self, batch: BatchOutcomes) -> Result<()> {
        self.totals.rows += batch.rows;
        self.totals.loss += batch.loss;
        self.totals.brier += batch.brier;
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

    pub fn metrics(mut self) -> Result<Metrics> {
        self.close_runs()?;
        let (classes, total) = (self.classes, self.confusion.iter().sum::<f64>());
        if total == 0.0 {
            bad_input!("the data has no labelled rows to evaluate");
        }
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        let binary = <[f64; 4]>::try_from(&self.confusion[..]).ok().map(|[true_no, false_yes, false_no, true_yes]| {
            let (mut area, mut precisions, mut before) = (0.0, 0.0, [0.0; 2]);
            for [negatives, positives] in self.thresholds() {
                area += (negatives - before[0]) * (positives + before[1]) / 2.0;
                precisions += (positives - before[1]) * positives / (positives + negatives);
                before = [negatives, positives];
            }
            BinaryMetrics {
                auc: ratio(area, (true_no + false_yes) * (false_no + true_yes)),
                average_precision: ratio(precisions, false_no + true_yes),
                precision: ratio(true_yes, true_yes + false_yes),
                recall: ratio(true_yes, true_yes + false_no),
                f1: ratio(2.0 * true_yes, 2.0 * true_yes + false_yes + false_no),
                brier: self.totals.brier / total,
            }
        });
        Ok(Metrics {
            rows: self.totals.rows,
            log_loss: self.totals.loss / total,
            accuracy: self.confusion.iter().step_by(classes.len() + 1).sum::<f64>() / total,
            classes: classes.to_vec(),
            confusion: self.confusion.chunks(classes.len()).map(<[f64]>::to_vec).collect(),
            binary,
        })
    }
}
