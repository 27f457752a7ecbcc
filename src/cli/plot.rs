//! `wlogit plot`

use super::evaluate::Labelled;
use super::flags;
use super::screen::Screen;
use crate::plot::Evidence;
use crate::{Chart, Model, Result};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  wlogit plot boundary model.json students.csv -o boundary.png
  wlogit plot coefficients model.json -o coefficients.svg";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Plot {
    /// What to draw
    kind: crate::Plot,
    #[command(flatten)]
    inputs: Inputs,
}

/// What `plot` and `report` draw from, and where to.
#[derive(clap::Args)]
pub struct Inputs {
    /// A saved model
    model: PathBuf,
    /// Labelled files, for the boundary and the curves
    data: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// The boundary's two features [default: those with the largest effect]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    features: Vec<String>,
    #[command(flatten)]
    labelled: Labelled,
}

impl Inputs {
    pub fn model(&self, screen: Screen) -> Result<Model> {
        flags::check_output(Some(&self.output), self.data.iter().chain([&self.model]).chain(&self.labelled.labels))?;
        Model::load(&self.model).inspect(|model| screen.warn_of(model))
    }

    pub fn evidence(&self, model: &Model, plot: Option<crate::Plot>, screen: Screen) -> Result<Option<Evidence>> {
        if self.data.is_empty() {
            return Ok(None);
        }
        let (source, ask) = self.labelled.open(model, &self.data)?;
        Evidence::gather(model, &source, ask, &self.features, plot)
            .inspect(|evidence| screen.notes(&evidence.notes))
            .map(Some)
    }
}

impl Plot {
    pub fn run(self, screen: Screen) -> Result<()> {
        Chart::is_png(&self.inputs.output)?;
        let model = self.inputs.model(screen)?;
        let evidence =
            if self.kind.needs_data() { self.inputs.evidence(&model, Some(self.kind), screen)? } else { None };
        self.kind.draw(&model, evidence.as_ref())?.save(&self.inputs.output)
    }
}
