//! The fitted model, its file, and prediction.

mod file;
mod score;
mod table_scorer;

pub use file::write_atomically;
pub use score::{Ask, Scored};

use crate::encode::Encoder;
use crate::solve::Status;
use serde::{Deserialize, Serialize};

/// A fitted logistic regression. The fields are those of the model file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The classes. With two, the positive one is last.
    pub classes: Vec<String>,
    /// The features' names, unless the data had none.
    pub features: Option<Vec<String>>,
    /// In the data's own units: one row with two classes, else one for each class.
    pub coefficients: Vec<Vec<f64>>,
    /// One for each row of coefficients.
    pub intercepts: Vec<f64>,
    /// From the exact Hessian, where they are meaningful.
    pub standard_errors: Option<StandardErrors>,
    /// The penalty that was used.
    pub penalty: AppliedPenalty,
    /// How the fit went.
    pub fit: Fit,
    /// How data becomes features.
    pub encoder: Encoder,
}

/// Laid out as the estimates are. A parameter that is penalised or held at zero has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandardErrors {
    /// Of the coefficients.
    pub coefficients: Vec<Vec<Option<f64>>>,
    /// Of the intercepts.
    pub intercepts: Vec<Option<f64>>,
}

/// The penalty λ(ρ‖w‖₁ + ½(1 − ρ)‖w‖₂²).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AppliedPenalty {
    /// λ.
    pub lambda: f64,
    /// ρ.
    pub l1_ratio: f64,
    /// Whether each coefficient is multiplied by its column's scale first.
    pub standardize: bool,
    /// The only features that are penalised, if not all are.
    pub columns: Option<Vec<String>>,
}

/// How a fit went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// Why the solver stopped.
    pub status: Status,
    /// The mean loss plus the penalty.
    pub objective: f64,
    /// The log-likelihood of the training data.
    pub log_likelihood: f64,
    /// The rows that were used.
    pub rows: usize,
    /// Their total weight.
    pub weight: f64,
    /// The solver's steps.
    pub iterations: usize,
    /// Its reads of the data, as a multiple of the data's size.
    pub passes: f64,
    /// Starts with `cpu`, `gpu` or `reference`.
    pub device: String,
    /// The objective at the start and after each step.
    pub history: Vec<f64>,
}

impl Model {
    /// The number of features.
    pub fn width(&self) -> usize {
        self.coefficients[0].len()
    }

    /// Logits for each row: one with two classes, else one for each class.
    pub fn outputs(&self) -> usize {
        self.intercepts.len()
    }

    /// A feature's name or, if it has none, its index as the training file gave it.
    pub fn feature_name(&self, feature: usize) -> String {
        self.features
            .as_ref()
            .map_or_else(|| self.encoder.index_of(feature).to_string(), |names| names[feature].clone())
    }
}
