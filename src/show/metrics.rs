//! Metrics as text.

use crate::{Metrics, show};

/// Past this many classes, only the worst are listed, and there is no confusion matrix.
const SHOWN_CLASSES: usize = 20;

fn share(value: Option<f64>) -> String {
    value.map_or("undefined".into(), |value| format!("{value:.4}"))
}

fn count(weight: f64) -> String {
    ((weight * 100.0).round() / 100.0).to_string()
}

/// Each metric's name and value.
pub fn facts(metrics: &Metrics) -> Vec<(&'static str, String)> {
    let mut facts = vec![("rows", metrics.rows.to_string()), ("log loss", show::number(metrics.log_loss))];
    facts.push(("accuracy", share(Some(metrics.accuracy))));
    if let Some(binary) = &metrics.binary {
        facts.extend([("AUC", share(binary.auc)), ("average precision", share(binary.average_precision))]);
        facts.extend([("KS", share(binary.ks)), ("Brier score", share(Some(binary.brier)))]);
        facts.push(("threshold", binary.threshold.to_string()));
        facts.extend([
            ("precision", share(binary.precision)),
            ("recall", share(binary.recall)),
            ("F1", share(binary.f1)),
        ]);
    }
    if let Some(many) = &metrics.many {
        facts.push(("top-k accuracy", format!("{:.4}, with k = {}", many.top_k_accuracy, many.top_k)));
        facts.push(("macro F1", share(Some(many.macro_f1))));
    }
    facts
}

/// The confusion matrix with its heading, unless it is too large to read.
pub fn confusion(metrics: &Metrics) -> Option<Vec<Vec<String>>> {
    let heading = [vec!["true \\ predicted".into()], metrics.classes.clone()].concat();
    let counts = |(class, row): (&String, &Vec<f64>)| {
        [class.clone()].into_iter().chain(row.iter().map(|&weight| count(weight))).collect()
    };
    (metrics.classes.len() <= SHOWN_CLASSES)
        .then(|| [heading].into_iter().chain(metrics.classes.iter().zip(&metrics.confusion).map(counts)).collect())
}

/// With many classes, a row for each under a heading.
pub fn by_class(metrics: &Metrics) -> Option<Vec<Vec<String>>> {
    let by_class = &metrics.many.as_ref()?.by_class;
    let mut classes = Vec::from_iter(metrics.classes.iter().map(|class| (class, by_class[class])));
    let mut title = "class".to_owned();
    if classes.len() > SHOWN_CLASSES {
        classes.sort_by(|a, b| a.1.f1.unwrap_or(1.0).total_cmp(&b.1.f1.unwrap_or(1.0)));
        classes.truncate(SHOWN_CLASSES);
        title = format!("the {SHOWN_CLASSES} worst classes");
    }
    let mut rows = vec![vec![title, "precision".into(), "recall".into(), "F1".into(), "rows".into()]];
    for (name, class) in classes {
        rows.push(vec![
            name.clone(),
            share(class.precision),
            share(class.recall),
            share(class.f1),
            count(class.support),
        ]);
    }
    Some(rows)
}

pub fn describe(metrics: &Metrics) -> String {
    let mut text = show::pairs(facts(metrics));
    for rows in [by_class(metrics), confusion(metrics)].into_iter().flatten() {
        text += "\n";
        text += &show::table(1, rows);
    }
    text
}
