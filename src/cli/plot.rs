//! `wlogit plot`

use super::evaluate::Labelled;
use super::flags;
use super::show::Screen;
use crate::model::write_atomically;
use crate::plot::{Evidence, Kind};
use crate::{Error, Model, Result};
use std::io::Write;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  wlogit plot boundary model.json students.csv -o boundary.png
  wlogit plot coefficients model.json -o coefficients.svg";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Plot {
    /// What to draw
    kind: Kind,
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
    output: PathBuf,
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

    pub fn evidence(&self, model: &Model, with_outcomes: bool, screen: Screen) -> Result<Option<Evidence>> {
        if self.data.is_empty() {
            return Ok(None);
        }
        let (source, ask) = self.labelled.open(model, &self.data)?;
        Evidence::gather(model, &source, ask, &self.features, with_outcomes)
            .inspect(|evidence| screen.notes(&evidence.notes))
            .map(Some)
    }

    pub fn save(&self, bytes: &[u8]) -> Result<()> {
        write_atomically(&self.output, |out| out.write_all(bytes).map_err(Error::io(&self.output)))
    }
}

impl Plot {
    pub fn run(self, screen: Screen) -> Result<()> {
        let ending = self.inputs.output.extension().unwrap_or_default().to_ascii_lowercase();
        if ending != "svg" && ending != "png" {
            return Err(Error::Usage("the output's name must end in .svg or .png".into()));
        }
        let model = self.inputs.model(screen)?;
        let evidence = if self.kind.needs_data() { self.inputs.evidence(&model, false, screen)? } else { None };
        let chart = self.kind.draw(&model, evidence.as_ref())?;
        self.inputs.save(&if ending == "png" { chart.png()? } else { chart.svg().into_bytes() })
    }
}
