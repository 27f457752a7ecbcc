//! `wlogit evaluate`

use super::flags::Reading;
use super::show::{self, Screen};
use crate::model::Ask;
use crate::{Metrics, Model, Result};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  wlogit evaluate model.json test.csv
  wlogit evaluate model.json X.npy --labels y.npy --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Evaluate {
    /// A saved model
    model: PathBuf,
    /// Labelled files with the columns that it was trained on
    #[arg(required = true)]
    data: Vec<PathBuf>,
    #[command(flatten)]
    labelled: Labelled,
}

/// Where the labels of a model's data are, and how to read it.
#[derive(clap::Args)]
pub struct Labelled {
    /// The column of labels [default: as in training]
    #[arg(short, long, value_name = "COLUMN", conflicts_with = "labels")]
    target: Option<String>,
    /// The labels of an array
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The memory budget, such as 8GB [default: all of the machine or container]
    #[arg(long, value_name = "SIZE", value_parser = super::flags::size, help_heading = "Machine")]
    memory: Option<usize>,
    #[command(flatten)]
    reading: Reading,
}

impl Labelled {
    pub fn open(&self, model: &Model, data: &[PathBuf]) -> Result<(crate::Source, Ask)> {
        let source = self.reading.open_for(model, data, self.labels.as_deref())?;
        Ok((source, Ask { labels: true, target: self.target.clone(), memory: self.memory, ..Ask::default() }))
    }
}

impl Evaluate {
    pub fn run(self, screen: Screen) -> Result<()> {
        let model = Model::load(&self.model)?;
        let (source, ask) = self.labelled.open(&model, &self.data)?;
        let (mut outcomes, notes) = model.outcomes(&source, &ask)?;
        screen.warn_of(&model);
        screen.notes(&notes);
        let metrics = outcomes.metrics(&model.classes);
        screen.result(&metrics, || describe(&metrics))
    }
}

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
