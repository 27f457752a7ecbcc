//! Metrics as text.

use crate::{Metrics, show};

/// Each metric's name and value.
pub fn facts(metrics: &Metrics) -> Vec<(&'static str, String)> {
    let share = |value: Option<f64>| value.map_or("undefined".into(), |value| format!("{value:.4}"));
    let mut facts = vec![("rows", metrics.rows.to_string()), ("log loss", show::number(metrics.log_loss))];
    facts.push(("accuracy", share(Some(metrics.accuracy))));
    if let Some(binary) = &metrics.binary {
        facts.extend([("AUC", share(binary.auc)), ("average precision", share(binary.average_precision))]);
        facts.extend([
            ("precision", share(binary.precision)),
            ("recall", share(binary.recall)),
            ("F1", share(binary.f1)),
        ]);
        facts.push(("Brier score", share(Some(binary.brier))));
    }
    facts
}

/// The confusion matrix with its heading, unless it is too large to read.
pub fn confusion(metrics: &Metrics) -> Option<Vec<Vec<String>>> {
    let heading = [vec!["true \\ predicted".into()], metrics.classes.clone()].concat();
    let counts = |(class, row): (&String, &Vec<f64>)| {
        [class.clone()]
            .into_iter()
            .chain(row.iter().map(|count| ((count * 100.0).round() / 100.0).to_string()))
            .collect()
    };
    (metrics.classes.len() <= 20)
        .then(|| [heading].into_iter().chain(metrics.classes.iter().zip(&metrics.confusion).map(counts)).collect())
}

pub fn describe(metrics: &Metrics) -> String {
    show::pairs(facts(metrics)) + "\n" + &confusion(metrics).map(|rows| show::table(1, rows)).unwrap_or_default()
}
