//! Pictures of a model and of its data. Their size does not grow with the data's.

mod boundary;
mod chart;
mod curves;
mod evidence;
mod of_model;

pub use chart::Chart;
pub use evidence::Evidence;

use crate::{Error, Model, Result, Source};
use clap::ValueEnum;

/// What to draw.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Plot {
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

impl Model {
    /// Draws one picture. The boundary and the curves need labelled data.
    pub fn plot(&self, plot: Plot, data: Option<&Source>) -> Result<Chart> {
        let gather = |data| Evidence::gather(self, data, Default::default(), &[], Some(plot));
        plot.draw(self, data.filter(|_| plot.needs_data()).map(gather).transpose()?.as_ref())
    }
}

impl std::str::FromStr for Plot {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        crate::error::choice("plot", name)
    }
}

impl Plot {
    pub(crate) fn needs_data(self) -> bool {
        matches!(self, Self::Boundary | Self::Roc | Self::Pr | Self::Calibration)
    }

    #[doc(hidden)]
    pub fn draw(self, model: &Model, evidence: Option<&Evidence>) -> Result<Chart> {
        let evidence =
            || evidence.ok_or_else(|| Error::Usage("this plot needs labelled data. Give some beside the model".into()));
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
