//! `wlogit report`

use super::plot::Inputs;
use super::screen::Screen;
use crate::{Result, output, show};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  wlogit report model.json test.csv -o report.html")]
pub struct Report {
    #[command(flatten)]
    inputs: Inputs,
}

impl Report {
    pub fn run(self, screen: Screen) -> Result<()> {
        let model = self.inputs.model(screen)?;
        let evidence = self.inputs.evidence(&model, None, screen)?;
        output::save(&self.inputs.output, show::page(&model, evidence.as_ref()).as_bytes())
    }
}
