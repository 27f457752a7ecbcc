//! What a user may choose about a fit.

use super::Device;
use crate::Cancel;
use crate::encode::ColumnOptions;
use crate::{Error, Result};
use serde::Deserialize;

/// The folds of cross-validation that nobody has asked for by number.
pub const DEFAULT_FOLDS: usize = 5;

/// How strongly coefficients are shrunk.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Penalty {
    /// None, unless the classes are separated. Then just enough for a finite model.
    #[default]
    WhereNeeded,
    /// λ, on standardised coefficients, as in glmnet. Zero insists on no penalty.
    Lambda(f64),
    /// C = 1/(λS), on coefficients in the data's own units, as in scikit-learn and LIBLINEAR.
    C(f64),
    /// The λ with the least held-out log loss, on standardised coefficients.
    CrossValidated {
        /// The number of stratified folds.
        folds: usize,
        /// Values of C to choose among. Empty means a path of 20 that suits the data.
        candidates: Vec<f64>,
    },
    /// The one of these values of λ that has the least held-out log loss.
    Lambdas {
        /// The number of stratified folds.
        folds: usize,
        /// The values.
        candidates: Vec<f64>,
    },
}

impl Penalty {
    /// λ, given S. Cross-validation starts from the penalty of λ = 1.
    pub(super) fn lambda(&self, weight: f64) -> f64 {
        match *self {
            Self::WhereNeeded => 0.0,
            Self::Lambda(lambda) => lambda,
            Self::C(c) => 1.0 / (c * weight),
            Self::CrossValidated { .. } | Self::Lambdas { .. } => 1.0,
        }
    }

    /// The folds and the candidates, if the strength is to be chosen.
    pub(super) fn choice(&self) -> Option<(usize, &[f64])> {
        match self {
            Self::CrossValidated { folds, candidates } | Self::Lambdas { folds, candidates } => {
                Some((*folds, candidates))
            }
            _ => None,
        }
    }
}

/// The solver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// L-BFGS on a sampled Hessian.
    #[default]
    Auto,
    /// Batch gradient descent.
    GradientDescent {
        /// With one, the textbook loop on raw columns. Without, columns are scaled and the rate is chosen.
        learning_rate: Option<f64>,
    },
}

/// The options of [`train`](super::train).
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Which columns of a table play which part.
    pub columns: ColumnOptions,
    /// The penalty's strength.
    pub penalty: Penalty,
    /// Whether the penalty applies to standardised coefficients, if not as [`Penalty`] says.
    pub standardize: Option<bool>,
    /// ρ: the share of the penalty that is L1.
    pub l1_ratio: f64,
    /// Whether there is an intercept.
    pub intercept: bool,
    /// Whether to reweight the rows so that all classes weigh the same.
    pub balance_classes: bool,
    /// Each row's fold, in place of the stratified ones. A row whose fold is not among them is never held out.
    #[serde(skip)]
    pub folds: Option<crate::Buffer<u8>>,
    /// Whether the path keeps what each fold found.
    #[doc(hidden)]
    pub keeps_fold_fits: bool,
    /// Labelled data that chooses the penalty in place of folds. It is never trained on.
    #[serde(skip)]
    pub validation: Option<crate::Source>,
    /// Whether the standard errors are sandwich errors (HC0).
    pub robust: bool,
    /// Whether the likelihood has Firth's penalty, which lessens the bias and keeps estimates finite. For two classes.
    pub firth: bool,
    /// A model to start from. Its columns keep their types, and the optimum is the same.
    #[serde(skip)]
    pub init: Option<std::sync::Arc<crate::Model>>,
    /// The solver.
    pub method: Method,
    /// The most steps. By default 1,000, or 10,000 for gradient descent.
    pub max_iterations: Option<usize>,
    /// The objective ends within this of its minimum, relative to it.
    pub tolerance: f64,
    /// Chooses samples and folds.
    pub seed: u64,
    /// Where the passes run.
    pub device: Device,
    /// The memory budget in bytes, if not the machine's or its container's. Data past half of it goes to a temporary file.
    pub memory: Option<usize>,
    /// The most bytes of data on each GPU. The rest streams through it on each pass.
    pub gpu_memory: Option<usize>,
    /// Whether the CPU may finish in f64. Turning it off shows what the f32 kernels reach alone.
    pub f64_finish: bool,
    /// Stops the fit from another thread.
    #[serde(skip)]
    pub cancel: Cancel,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            columns: ColumnOptions::default(),
            penalty: Penalty::default(),
            standardize: None,
            l1_ratio: 0.0,
            folds: None,
            keeps_fold_fits: false,
            validation: None,
            robust: false,
            firth: false,
            init: None,
            intercept: true,
            balance_classes: false,
            method: Method::default(),
            max_iterations: None,
            tolerance: 1e-6,
            seed: 0,
            device: Device::default(),
            memory: None,
            gpu_memory: None,
            f64_finish: true,
            cancel: Cancel::default(),
        }
    }
}

impl Options {
    /// The number of folds, if the penalty is chosen by them.
    pub(crate) fn fold_count(&self) -> Option<usize> {
        self.penalty.choice().filter(|_| self.validation.is_none()).map(|(folds, _)| folds)
    }

    pub(super) fn standardizes(&self) -> bool {
        self.standardize.unwrap_or(!matches!(self.penalty, Penalty::C(_)))
    }

    /// The options, with what the columns' options imply: no intercept, or a penalty to choose. They are checked.
    #[doc(hidden)]
    pub fn resolved(&self) -> Result<Self> {
        let mut options = self.clone();
        options.intercept &= self.columns.parsed_formula()?.is_none_or(|formula| formula.has_intercept);
        if self.penalty == Penalty::WhereNeeded && (self.validation.is_some() || !self.columns.text.is_empty()) {
            options.penalty = Penalty::CrossValidated { folds: DEFAULT_FOLDS, candidates: Vec::new() };
        }
        options.columns.earlier =
            self.init.as_ref().and_then(|model| model.design.table()).map(|design| design.clone().into());
        options.check()?;
        Ok(options)
    }

    /// Fails on a value that is out of range.
    pub fn check(&self) -> Result<()> {
        self.columns.check()?;
        let require = |holds: bool, message: &str| if holds { Ok(()) } else { Err(Error::Usage(message.into())) };
        match self.penalty {
            Penalty::Lambda(lambda) => {
                require(lambda >= 0.0 && lambda.is_finite(), "--lambda must be a finite number, 0 or more")?
            }
            Penalty::C(c) => require(c >= f64::MIN_POSITIVE, "--C must be above 0")?,
            Penalty::CrossValidated { folds, ref candidates } | Penalty::Lambdas { folds, ref candidates } => {
                require(
                    (2..=100).contains(&folds) || (folds == 1 && self.folds.is_some()),
                    "--cv takes 2 to 100 folds",
                )?;
                require(
                    candidates.iter().all(|&c| c >= f64::MIN_POSITIVE && c.is_finite()),
                    "every penalty in a list must be finite and above 0",
                )?;
            }
            Penalty::WhereNeeded => {
                require(self.l1_ratio == 0.0, "--l1-ratio needs a strength: --lambda, --C or --cv")?
            }
        }
        require((0.0..=1.0).contains(&self.l1_ratio), "--l1-ratio must be from 0 to 1")?;
        require(
            self.l1_ratio == 0.0 || self.method == Method::Auto,
            "gradient descent cannot reach the zeros of --l1-ratio. Leave out --solver gd",
        )?;
        if let Method::GradientDescent { learning_rate: Some(rate) } = self.method {
            require(rate > 0.0 && rate.is_finite(), "--learning-rate must be a finite number above 0")?;
        }
        let is_penalised = self.penalty.lambda(1.0) > 0.0;
        let asks_for_errors = self.robust || self.columns.cluster.is_some();
        require(
            !(asks_for_errors && is_penalised),
            "--robust and --cluster give standard errors, which a fit with a penalty does not have",
        )?;
        require(
            !self.firth || (!is_penalised && self.method == Method::Auto),
            "--firth takes no other penalty, and no --solver",
        )?;
        require(self.tolerance > 0.0 && self.tolerance < 1.0, "--tol must be between 0 and 1")
    }
}
