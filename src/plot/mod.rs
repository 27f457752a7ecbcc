//! Pictures of a model and of its data. Their size does not grow with the data's.

mod boundary;
mod chart;
mod curves;
mod evidence;
mod of_model;

pub use chart::Chart;
pub use evidence::Evidence;

use crate::{Error, Model, Result};

/// What to draw.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// The decision boundary over two features of the data, with the others at their means
    Boundary,
    /// The objective after each step
    Loss,
    /// The ROC curve
    Roc,
    /// Precision against recall
    Pr,
    /// Observed against predicted probability
    Calibration,
    /// The strongest coefficients, with 95% intervals
    Coefficients,
    /// Held-out loss and coefficients along the path of --cv
    Path,
}

impl Kind {
    pub fn needs_data(self) -> bool {
        matches!(self, Self::Boundary | Self::Roc | Self::Pr | Self::Calibration)
    }

    pub fn draw(self, model: &Model, evidence: Option<&Evidence>) -> Result<Chart> {
        let evidence = || {
            evidence.ok_or_else(|| Error::Usage("this plot needs labelled data. Name a file after the model".into()))
        };
        match self {
            Self::Boundary => boundary::draw(model, evidence()?),
            Self::Roc => Ok(curves::roc(model, evidence()?)),
            Self::Pr => Ok(curves::precision_recall(model, evidence()?)),
            Self::Calibration => Ok(curves::calibration(model, evidence()?)),
            Self::Loss => Ok(of_model::loss(model)),
            Self::Coefficients => of_model::coefficients(model),
            Self::Path => of_model::path(model),
        }
    }
}
