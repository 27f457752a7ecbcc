//! `wlogit evaluate`

use super::flags::Scoring;
use super::screen::Screen;
use crate::model::Ask;
use crate::show;
use crate::{Model, Result};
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
    /// With two classes, predict the positive one from this probability up [default: 0.5]
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// With more, count how often the true class is among the K likeliest [default: 5, or all but one]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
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
    scoring: Scoring,
}

impl Labelled {
    pub fn open(&self, model: &Model, data: &[PathBuf]) -> Result<(crate::Source, Ask)> {
        let source = self.scoring.open(model, data, self.labels.as_deref())?;
        Ok((source, Ask { labels: true, target: self.target.clone(), memory: self.memory, ..self.scoring.ask() }))
    }
}

impl Evaluate {
    pub fn run(self, screen: Screen) -> Result<()> {
        let model = Model::load(&self.model)?;
        let (source, ask) = self.labelled.open(&model, &self.data)?;
        let (metrics, remarks) =
            model.measure(&source, &Ask { threshold: self.threshold, top_k: self.top_k, ..ask })?;
        screen.warn_of(&model);
        screen.remarks(&remarks);
        screen.result(&metrics, || show::metrics::describe(&metrics))
    }
}
