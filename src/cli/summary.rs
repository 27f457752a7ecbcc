//! `wlogit summary`

use super::screen::Screen;
use crate::{Goodness, Model, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  wlogit summary model.json\n  wlogit summary model.json --json")]
pub struct Summary {
    /// A saved model
    model: PathBuf,
    /// How to write it
    #[arg(long, default_value = "text")]
    format: crate::SummaryFormat,
}

#[derive(serde::Serialize)]
struct Json<'a> {
    #[serde(serialize_with = "all_estimates")]
    coefficients: &'a Model,
    tests: Vec<crate::TermTest>,
    error_kind: Option<crate::ErrorKind>,
    #[serde(flatten)]
    goodness: Goodness,
    rows: usize,
    status: crate::Status,
    no_standard_errors: &'a Option<String>,
}

fn all_estimates<S: serde::Serializer>(model: &&Model, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(model.estimates())
}

impl Summary {
    pub fn run(self, screen: Screen) -> Result<()> {
        let model = &Model::load(&self.model)?;
        screen.warn_of(model);
        let fit = &model.fit;
        let json = Json {
            coefficients: model,
            tests: if screen.json { model.tests() } else { Vec::new() },
            error_kind: model.standard_errors.as_ref().map(|_| fit.error_kind),
            goodness: model.goodness(),
            rows: fit.rows,
            status: fit.status,
            no_standard_errors: &fit.no_standard_errors,
        };
        screen.result(&json, || model.summary_as(self.format))
    }
}
