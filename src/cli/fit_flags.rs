//! The flags that describe a fit.

use super::flags::{self, Reading};
use crate::{ColumnOptions, Device, Error, Method, Model, Options, Penalty, ReadOptions, Result, Source};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// `train` and `bench` share these.
#[derive(clap::Args)]
pub struct FitFlags {
    /// The labels of an array: an NPY vector, or text with one on each line
    #[arg(long, value_name = "FILE", conflicts_with_all = ["target", "formula"])]
    labels: Option<PathBuf>,
    #[command(flatten)]
    columns: ColumnOptions,
    /// Reweight the rows so that all classes weigh the same
    #[arg(long, value_name = "balanced", value_parser = ["balanced"], help_heading = "Rows")]
    class_weight: Option<String>,

    /// The penalty's strength, on standardised coefficients as in glmnet; 0 insists on none. A list is chosen from
    #[arg(long, value_name = "L,...", value_delimiter = ',', allow_negative_numbers = true, help_heading = "Penalty")]
    lambda: Vec<f64>,
    /// The inverse strength, on coefficients in the data's units as in scikit-learn. A list is chosen from
    #[arg(short = 'C', long = "C", value_name = "C,...", value_delimiter = ',', help_heading = "Penalty")]
    #[arg(allow_negative_numbers = true, conflicts_with = "lambda")]
    c: Vec<f64>,
    /// Choose the strength by the held-out log loss of this many folds [default for a list or --text: 5]
    #[arg(long, value_name = "K", help_heading = "Penalty")]
    cv: Option<usize>,
    /// The share of the penalty that is L1: 0 is ridge, 1 is lasso
    #[arg(long, value_name = "R", allow_negative_numbers = true, help_heading = "Penalty")]
    l1_ratio: Option<f64>,
    /// Fit no intercept
    #[arg(long, help_heading = "Penalty")]
    no_intercept: bool,
    /// Penalise each coefficient times its column's scale
    #[arg(long, overrides_with = "no_standardize", help_heading = "Penalty")]
    standardize: bool,
    /// Penalise coefficients in the data's own units
    #[arg(long, help_heading = "Penalty")]
    no_standardize: bool,

    /// Give sandwich standard errors (HC0), which hold even if the model's form is wrong
    #[arg(long, help_heading = "Inference")]
    robust: bool,
    /// Use Firth's penalised likelihood, for small or separated data of two classes
    #[arg(long, help_heading = "Inference")]
    firth: bool,

    /// Start from this model, whose columns keep their types. The optimum is the same
    #[arg(long, value_name = "MODEL", help_heading = "Solver")]
    init: Option<PathBuf>,
    /// auto is L-BFGS on a sampled Hessian; gd is batch gradient descent
    #[arg(long, default_value = "auto", value_parser = ["auto", "gd"], help_heading = "Solver")]
    solver: String,
    /// With --solver gd: the textbook loop, on raw columns from zero, for --max-iter steps
    #[arg(long, value_name = "A", allow_negative_numbers = true, help_heading = "Solver")]
    learning_rate: Option<f64>,
    /// The most steps [default: 1000, or 10000 for gd]
    #[arg(long, value_name = "N", help_heading = "Solver")]
    max_iter: Option<usize>,
    /// How close to its minimum the objective must come, relative to it
    #[arg(long, value_name = "T", default_value = "1e-6", help_heading = "Solver")]
    tol: f64,
    /// Chooses samples and folds
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Solver")]
    seed: u64,

    /// auto, cpu, gpu, gpu:N, gpu:N,M or reference
    #[arg(long, default_value = "auto", help_heading = "Machine")]
    device: Device,
    /// The memory budget, such as 8GB; larger data is streamed from a file [default: all of the machine or container]
    #[arg(long, value_name = "SIZE", value_parser = flags::size, help_heading = "Machine")]
    memory: Option<usize>,
    /// The most data to keep on each GPU; the rest is streamed through it
    #[arg(long, value_name = "SIZE", value_parser = flags::size, help_heading = "Machine")]
    gpu_memory: Option<usize>,

    #[command(flatten)]
    reading: Reading,
}

impl FitFlags {
    /// What may name a file beside the data.
    pub fn files(&self) -> Vec<PathBuf> {
        self.labels.iter().cloned().chain(self.columns.weight_column().map(PathBuf::from)).collect()
    }

    pub fn open(&self, data: &[PathBuf], options: &Options) -> Result<Source> {
        // A first row that has the target's name is a header.
        let expected_names =
            options.columns.target_name()?.filter(|target| target != "last").map(|target| vec![target]);
        let mut reading = self.reading.options();
        if let Some(model) = &options.init {
            reading = model.read_options(reading);
        }
        let source = Source::open(data, self.labels.as_deref(), &ReadOptions { expected_names, ..reading })?;
        match self.columns.weight_column().filter(|_| !matches!(source, Source::Table(_))) {
            Some(path) => source.with_weights_from(path.as_ref()),
            None => Ok(source),
        }
    }

    /// Opens data that is like the training data.
    pub fn open_like(&self, training: &Source, data: &[PathBuf], labels: Option<&Path>) -> Result<Source> {
        let mut options = self.reading.options();
        if let Source::Table(table) = training {
            options.expected_names = Some(if table.has_header() { table.columns().to_vec() } else { Vec::new() });
            options.trained = Some(crate::read::Trained { dialect: table.dialect().clone(), numeric_columns: None });
        }
        Source::open(data, labels, &options)
    }

    fn penalty(&self, has_validation: bool) -> Result<Penalty> {
        let folds = self.cv.unwrap_or(crate::train::DEFAULT_FOLDS);
        Ok(match (&self.lambda[..], &self.c[..], self.cv) {
            ([], [], None) if !has_validation => Penalty::WhereNeeded,
            ([lambda], _, None) => Penalty::Lambda(*lambda),
            (_, [c], None) => Penalty::C(*c),
            ([_], _, Some(_)) | (_, [_], Some(_)) => {
                return Err(Error::Usage("--cv chooses the strength. Give it a list to choose from, or none".into()));
            }
            ([], candidates, _) => Penalty::CrossValidated { folds, candidates: candidates.to_vec() },
            (candidates, ..) => Penalty::Lambdas { folds, candidates: candidates.to_vec() },
        })
    }

    pub fn options(&self, has_validation: bool) -> Result<Options> {
        let method = match (self.solver.as_str(), self.learning_rate) {
            ("gd", learning_rate) => Method::GradientDescent { learning_rate },
            (_, None) => Method::Auto,
            (_, Some(_)) => {
                return Err(Error::Usage("--learning-rate needs --solver gd. The default solver has none".into()));
            }
        };
        let init = self.init.as_ref().map(|path| Model::load(path).map(Arc::new)).transpose()?;
        let mut columns = self.columns.clone();
        if let Some(model) = init.as_ref().filter(|_| self.labels.is_none()) {
            columns.complete_from(model);
        }
        let options = Options {
            columns,
            robust: self.robust,
            firth: self.firth,
            init,
            penalty: self.penalty(has_validation)?,
            l1_ratio: self.l1_ratio.unwrap_or(0.0),
            intercept: !self.no_intercept,
            balance_classes: self.class_weight.is_some(),
            standardize: flags::either(self.standardize, self.no_standardize).or((!self.c.is_empty()).then_some(false)),
            method,
            max_iterations: self.max_iter,
            tolerance: self.tol,
            seed: self.seed,
            device: self.device.clone(),
            memory: self.memory,
            gpu_memory: self.gpu_memory,
            ..Options::default()
        };
        options.resolved()
    }
}
