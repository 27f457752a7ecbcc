//! `wlogit margins`

use super::flags::Scoring;
use super::screen::Screen;
use crate::{Model, Result, show};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  wlogit margins model.json students.csv")]
pub struct Margins {
    /// A saved model
    model: PathBuf,
    /// The rows to average over, most often those of training
    #[arg(required = true)]
    data: Vec<PathBuf>,
    #[command(flatten)]
    scoring: Scoring,
}

impl Margins {
    pub fn run(self, screen: Screen) -> Result<()> {
        let model = Model::load(&self.model)?;
        let margins = model.margins_with(&self.scoring.open(&model, &self.data, None)?, &self.scoring.ask())?;
        screen.warn_of(&model);
        screen.notes(&margins.notes);
        screen.result(&margins, || show::summary::margins(&model, &margins))
    }
}
