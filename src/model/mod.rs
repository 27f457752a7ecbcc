//! The fitted model, its file, and prediction.

mod array_scorer;
mod effects;
mod file;
mod locate;
mod probability;
mod reasons;
mod score;
mod table_scorer;
mod uncertainty;
mod version_1;

pub use score::{Ask, OnUnseen, Predictions, Remarks, Scored};
pub use table_scorer::TableScorer;
pub use uncertainty::{Covariance, ErrorKind, Moments, StandardErrors};

use crate::design::{Design, Kind};
use crate::solve::{Form, Status};
use serde::{Deserialize, Serialize};

/// A fitted logistic regression. The fields are those of the model file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The classes. With two, the positive one is last.
    pub classes: Vec<String>,
    /// The features' names, unless the data had none.
    pub features: Option<Vec<String>>,
    /// In the data's own units: one row with two classes, else one for each class.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coefficients: Vec<Vec<f64>>,
    /// One for each row of coefficients.
    pub intercepts: Vec<f64>,
    /// From the exact Hessian, where they are meaningful.
    pub standard_errors: Option<StandardErrors>,
    /// Of the same kind.
    pub covariance: Option<Covariance>,
    /// A large array that is fitted with a plain C has none.
    pub moments: Option<Moments>,
    /// The penalty that was used.
    pub penalty: AppliedPenalty,
    /// How the fit went.
    pub fit: Fit,
    /// What cross-validation saw, if it chose the penalty.
    pub path: Option<Path>,
    /// How data becomes features.
    #[doc(hidden)]
    #[serde(rename = "encoder")]
    pub design: Design,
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// Why the solver stopped.
    pub status: Status,
    /// The mean loss plus the penalty or, where only some rows are separated, the infimum of the mean loss.
    pub objective: f64,
    /// The log-likelihood of the training data or, where only some rows are separated, its supremum.
    pub log_likelihood: f64,
    /// That of the model without features.
    pub null_log_likelihood: f64,
    /// That of a perfect fit. It is zero unless rows count trials.
    pub saturated_log_likelihood: f64,
    /// The mean loss, without the penalty.
    pub log_loss: f64,
    /// The number of parameters that were estimated, unless all are penalised.
    pub parameters: Option<usize>,
    /// The rows that were used.
    pub rows: usize,
    /// The same, with each counted as often as its weight says.
    pub observations: f64,
    /// The solver's steps.
    pub iterations: usize,
    /// Its reads of the data, as a multiple of the data's size.
    pub passes: f64,
    /// Starts with `cpu`, `gpu` or `reference`.
    pub device: String,
    /// The forms of curvature that the solver used, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forms: Vec<Form>,
    /// What kind of standard errors there are, if there are any.
    #[serde(default, skip_serializing_if = "ErrorKind::is_usual")]
    pub error_kind: ErrorKind,
    /// The number of clusters, if they are clustered.
    pub clusters: Option<usize>,
    /// Whether the weights were not counts.
    #[serde(default)]
    pub has_sampling_weights: bool,
    /// Whether the classes were made to weigh the same.
    #[serde(default)]
    pub is_balanced: bool,
    /// Whether the likelihood had Firth's penalty.
    #[serde(default)]
    pub is_firth: bool,
    /// The features that are held at zero as reference levels, in ascending order.
    #[serde(default)]
    pub references: Vec<usize>,
    /// Why there are no standard errors.
    pub no_standard_errors: Option<String>,
    /// The objective at the start and after each step.
    pub history: Vec<f64>,
}

/// The path of cross-validation. Each list has an entry for each λ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Path {
    /// The number of folds, or 1 if validation data chose.
    pub folds: usize,
    /// From the largest down.
    pub lambdas: Vec<f64>,
    /// The mean over all held-out rows.
    pub log_loss: Vec<f64>,
    /// The same for each fold.
    pub fold_log_loss: Vec<Vec<f64>>,
    /// The standard error of the mean, from the spread between folds.
    pub standard_errors: Vec<f64>,
    /// The non-zero coefficients of the fit on all rows.
    pub non_zero: Vec<usize>,
    /// The index of the λ that was chosen.
    pub chosen: usize,
    /// The largest coefficients of the fit on all rows.
    pub features: Vec<PathFeature>,
    /// If they were asked for: `[intercept, coefficients…]` of each output, at each λ, for each fold. They are not saved.
    #[doc(hidden)]
    #[serde(skip)]
    pub fold_fits: Vec<f64>,
}

/// One coefficient along the path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathFeature {
    /// The feature's index.
    pub feature: usize,
    /// Its row of coefficients.
    pub output: usize,
    /// The coefficient times its column's scale, at each λ.
    pub standardized: Vec<f64>,
}

impl Model {
    /// Adds what training showed about files like the model's own.
    pub fn read_options(&self, mut options: crate::ReadOptions) -> crate::ReadOptions {
        let Some(table) = self.design.table() else { return options };
        options.missing_tokens.extend(table.dialect.missing_tokens.iter().cloned());
        let mut names = table.column_names();
        if names.is_empty() {
            names.extend(table.roles.target.clone());
        }
        options.expected_names = Some(if table.header { names } else { Vec::new() });
        let numeric = table
            .columns
            .iter()
            .filter(|input| matches!(input.kind, Kind::Number | Kind::Flag))
            .map(|input| &input.name);
        let roles = [&table.roles.weights, &table.roles.offset].into_iter().flatten();
        let numeric_columns = table.header.then(|| numeric.chain(roles).cloned().collect());
        options.trained = Some(crate::read::Trained { dialect: table.dialect.clone(), numeric_columns });
        options
    }

    /// The same model, with other names for its classes. `data_type` is Arrow's name for their type.
    #[doc(hidden)]
    pub fn with_classes(mut self, classes: Vec<String>, data_type: String) -> Self {
        self.design.labels = crate::design::LabelRule { data_type, ..crate::schema::label_rule(&classes) };
        self.moments.take_if(|moments| moments.class_weights.len() != classes.len());
        Self { classes, ..self }
    }

    /// A model with these parameters, which makes its features as `like` does. Nothing is known of their uncertainty.
    #[doc(hidden)]
    pub fn with_outputs(like: Option<&Self>, coefficients: Vec<Vec<f64>>, intercepts: Vec<f64>) -> Self {
        let of_array = || Design {
            layout: crate::design::Layout::Array { first_index: None },
            labels: crate::schema::label_rule(&[]),
        };
        let mut fit = like.map_or_else(
            || Fit { status: Status::Converged, history: vec![0.0], ..Fit::default() },
            |like| like.fit.clone(),
        );
        fit.no_standard_errors.get_or_insert_with(|| "the coefficients were set by hand".into());
        fit.parameters = None;
        fit.references.clear();
        let width = coefficients.first().map_or(0, Vec::len);
        let moments = like.and_then(|like| like.moments.clone());
        Self {
            classes: like.map(|like| like.classes.clone()).unwrap_or_default(),
            features: like.and_then(|like| like.features.clone()),
            coefficients,
            intercepts,
            standard_errors: None,
            covariance: None,
            moments: moments.filter(|moments| moments.means.len() == width),
            penalty: like.map(|like| like.penalty.clone()).unwrap_or_default(),
            fit,
            path: None,
            design: like.map_or_else(of_array, |like| like.design.clone()),
        }
    }

    /// The name of the column that it predicts, if it was trained on a table.
    pub fn target(&self) -> Option<&str> {
        self.design.table()?.roles.target.as_deref()
    }

    /// Each term's name and features. In an array, each feature is a term.
    pub(crate) fn terms(&self) -> Vec<(String, std::ops::Range<usize>)> {
        match self.design.table() {
            Some(table) => {
                table.terms.iter().zip(table.spans()).map(|(term, span)| (table.term_name(term), span.all())).collect()
            }
            None => (0..self.width()).map(|feature| (self.feature_name(feature), feature..feature + 1)).collect(),
        }
    }

    /// Whether the first of many classes is held at zero.
    pub(crate) fn has_reference_class(&self) -> bool {
        self.outputs() > 1 && self.fit.parameters.is_some()
    }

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
        self.features.as_ref().map_or_else(|| self.design.index_of(feature).to_string(), |names| names[feature].clone())
    }
}
