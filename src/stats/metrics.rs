//! How well predictions match labels.

use crate::linalg::add_scaled;
use crate::matrix::{Buffer, Spill};
use crate::model::{Model, Scored};
use rayon::prelude::*;
use serde::Serialize;

/// A model's performance on labelled data. Rows count by their weights.
#[derive(Clone, Debug, Serialize)]
pub struct Metrics {
    /// The number of rows.
    pub rows: usize,
    /// The mean cross-entropy, from the logits and unclipped.
    pub log_loss: f64,
    /// The share of rows that are predicted rightly.
    pub accuracy: f64,
    /// The order of the confusion matrix.
    pub classes: Vec<String>,
    /// One row for each true class, one column for each predicted class.
    #[serde(serialize_with = "whole_where_possible")]
    pub confusion: Vec<Vec<f64>>,
    /// What only two classes have.
    #[serde(flatten)]
    pub binary: Option<BinaryMetrics>,
}

/// Measures of the positive class. One that would divide by zero is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct BinaryMetrics {
    /// The area under the ROC curve. Ties count half.
    pub auc: Option<f64>,
    /// The precision at each threshold, weighted by the recall that it adds.
    pub average_precision: Option<f64>,
    /// At p ≥ 0.5.
    pub precision: Option<f64>,
    /// At p ≥ 0.5.
    pub recall: Option<f64>,
    /// At p ≥ 0.5.
    pub f1: Option<f64>,
    /// The mean of (p − y)².
    pub brier: f64,
}

fn whole_where_possible<S: serde::Serializer>(counts: &[Vec<f64>], serializer: S) -> Result<S::Ok, S::Error> {
    let number = |&count: &f64| {
        if count.fract() == 0.0 && count < 1e15 { (count as u64).into() } else { serde_json::Value::from(count) }
    };
    serializer.collect_seq(counts.iter().map(|row| row.iter().map(number).collect::<Vec<_>>()))
}

/// Sums over scored rows. They add up across batches.
#[derive(Clone, Default)]
pub struct Outcomes {
    rows: usize,
    loss: f64,
    brier: f64,
    confusion: Vec<f64>,
    /// With two classes: (logit, weight) of the negative rows and of the positive ones.
    ranked: [Vec<[f64; 2]>; 2],
    /// Earlier rows of one class, from the highest logit down, which may lie in a file.
    runs: Vec<(usize, Buffer<[f64; 2]>)>,
}

impl Outcomes {
    /// The outcomes of one batch.
    pub fn of(scored: &Scored, classes: usize) -> Self {
        let mut sums = Self { confusion: vec![0.0; classes * classes], ..Self::default() };
        let mut log_p = vec![0.0; classes];
        for (row, (logits, &label)) in
            scored.logits.chunks(if classes == 2 { 1 } else { classes }).zip(&scored.labels).enumerate()
        {
            let weight = scored.weights.as_ref().map_or(1.0, |weights| weights[row]);
            sums.rows += usize::from(weight > 0.0);
            let predicted = Model::class_of(logits);
            Model::log_probabilities(logits, &mut log_p);
            let &[z] = logits else {
                sums.loss -= weight * log_p[label as usize];
                sums.confusion[label as usize * classes + predicted] += weight;
                continue;
            };
            let shares = [1.0 - f64::from(label), f64::from(label)];
            for class in (0..2).filter(|&class| weight * shares[class] > 0.0) {
                let weight = weight * shares[class];
                sums.loss -= weight * log_p[class];
                sums.brier += weight * (2.0 * log_p[1 - class]).exp();
                sums.confusion[2 * class + predicted] += weight;
                sums.ranked[class].push([z, weight]);
            }
        }
        sums
    }

    /// Adds another batch.
    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.loss += other.loss;
        self.brier += other.brier;
        self.confusion.resize(self.confusion.len().max(other.confusion.len()), 0.0);
        add_scaled(1.0, &other.confusion, &mut self.confusion);
        self.ranked.iter_mut().zip(other.ranked).for_each(|(all, more)| all.extend(more));
    }

    /// Sorts the latest rows into runs, and hands them to `keep`.
    fn close_runs(&mut self, keep: impl Fn(Vec<[f64; 2]>) -> crate::Result<Buffer<[f64; 2]>>) -> crate::Result<()> {
        for (class, mut rows) in std::mem::take(&mut self.ranked).into_iter().enumerate() {
            rows.par_sort_unstable_by(|a, b| b[0].total_cmp(&a[0]));
            self.runs.push((class, keep(rows)?));
        }
        Ok(())
    }

    /// For each distinct logit, from the highest down: the weight of negatives and positives at or above it.
    fn thresholds(&mut self) -> impl Iterator<Item = [f64; 2]> {
        drop(self.close_runs(|rows| Ok(rows.into())));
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

    /// The metrics of all batches so far.
    pub fn metrics(&mut self, classes: &[String]) -> Metrics {
        let total = self.confusion.iter().sum::<f64>();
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
                brier: self.brier / total,
            }
        });
        Metrics {
            rows: self.rows,
            log_loss: self.loss / total,
            accuracy: self.confusion.iter().step_by(classes.len() + 1).sum::<f64>() / total,
            classes: classes.to_vec(),
            confusion: self.confusion.chunks(classes.len()).map(<[f64]>::to_vec).collect(),
            binary,
        }
    }
}

impl Model {
    /// Scores labelled data. Returns the outcomes, and notes for the user.
    pub fn outcomes(&self, source: &crate::Source, ask: &crate::model::Ask) -> crate::Result<(Outcomes, Vec<String>)> {
        let (mut all, ask) = (Outcomes::default(), crate::model::Ask { labels: true, ..ask.clone() });
        let spill = Spill::new(ask.memory);
        let add = |outcomes| {
            all.add(outcomes);
            let bytes = all.ranked.iter().map(|rows| size_of_val(&rows[..])).sum::<usize>();
            if spill.fits(4 * bytes) { Ok(()) } else { all.close_runs(|rows| spill.keep(rows)) }
        };
        let notes = self.score(source, &ask, |scored| Outcomes::of(&scored, self.classes.len()), add)?;
        if all.confusion.iter().all(|&weight| weight == 0.0) {
            crate::error::bad_input!("the data has no labelled rows to evaluate");
        }
        Ok((all, notes))
    }

    /// Measures the model on labelled data.
    pub fn evaluate(&self, source: &crate::Source) -> crate::Result<Metrics> {
        Ok(self.outcomes(source, &Default::default())?.0.metrics(&self.classes))
    }
}
