//! How well predictions match labels.

use super::{BatchOutcomes, Outcomes};
use crate::model::{Ask, Model, Scored};
use crate::{Result, Source};
use serde::Serialize;
use std::collections::BTreeMap;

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
    /// What only more classes have.
    #[serde(flatten)]
    pub many: Option<ManyClassMetrics>,
    /// The rows with a level or a gap that training did not have, by column.
    pub unseen: BTreeMap<String, usize>,
}

/// Measures over more than two classes.
#[derive(Clone, Debug, Serialize)]
pub struct ManyClassMetrics {
    /// The mean F1 of the classes that occur or are predicted.
    pub macro_f1: f64,
    /// How many of a row's likeliest classes `top_k_accuracy` looks at.
    pub top_k: usize,
    /// The share of rows whose class is among those.
    pub top_k_accuracy: f64,
    /// Each class against all others.
    pub by_class: BTreeMap<String, ClassMetrics>,
}

/// Measures of one class. One that would divide by zero is `None`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ClassMetrics {
    /// The share of its predictions that are right.
    pub precision: Option<f64>,
    /// The share of its rows that are found.
    pub recall: Option<f64>,
    /// The harmonic mean of the two.
    pub f1: Option<f64>,
    /// The weight of its rows.
    pub support: f64,
}

/// Measures of the positive class. One that would divide by zero is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct BinaryMetrics {
    /// The area under the ROC curve. Ties count half.
    pub auc: Option<f64>,
    /// The precision at each threshold, weighted by the recall that it adds.
    pub average_precision: Option<f64>,
    /// Kolmogorov and Smirnov's statistic: the largest gap between the two classes' distributions of p.
    pub ks: Option<f64>,
    /// The positive class is predicted from this p up.
    pub threshold: f64,
    /// At the threshold.
    pub precision: Option<f64>,
    /// At the threshold.
    pub recall: Option<f64>,
    /// At the threshold.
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

impl Model {
    /// Measures the model on labelled data.
    pub fn evaluate(&self, source: &Source) -> Result<Metrics> {
        Ok(self.measure(source, &Ask::default())?.0)
    }

    /// The same, with notes for the user.
    #[doc(hidden)]
    pub fn measure(&self, source: &Source, ask: &Ask) -> Result<(Metrics, crate::Remarks)> {
        ask.check(self)?;
        let ask = Ask { labels: true, ..ask.clone() };
        let mut all = Outcomes::new(&self.classes, &ask);
        let of_batch =
            |scored: Scored| BatchOutcomes::of(&scored, &self.probabilities(&scored.logits), self.classes.len(), &ask);
        let remarks = self.score(source, &ask, of_batch, |batch| all.add(batch))?;
        Ok((all.metrics(remarks.unseen.clone())?, remarks))
    }
}
