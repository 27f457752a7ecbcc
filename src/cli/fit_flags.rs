//! The flags that describe a fit.

use super::flags::{self, Reading};
use crate::{ColumnOptions, Device, Error, Method, Missing, Options, Penalty, Result, Source};
use std::path::PathBuf;

/// `train` and `bench` share these.
#[derive(clap::Args)]
pub struct FitFlags {
    /// The column to predict, by name or as "last"
    #[arg(short, long, value_name = "COLUMN", conflicts_with = "labels")]
    target: Option<String>,
    /// The labels of an array: an NPY vector, or text with one on each line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,

    /// Use only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns")]
    features: Vec<String>,
    /// Leave these columns out
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns")]
    ignore: Vec<String>,
    /// Read these columns as levels, even if they hold numbers
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns")]
    categorical: Vec<String>,
    /// The level that an unpenalised fit holds at 0
    #[arg(long, value_name = "COLUMN=LEVEL", value_parser = column_and_level, help_heading = "Columns")]
    reference: Vec<(String, String)>,
    /// The class that the coefficients score [default: the last in sort order]
    #[arg(long, value_name = "LABEL", allow_hyphen_values = true, help_heading = "Columns")]
    positive: Option<String>,
    /// Pool levels with fewer rows than this
    #[arg(long, value_name = "N", help_heading = "Columns")]
    min_count: Option<usize>,
    /// How dates are written, such as %d/%m/%Y
    #[arg(long, value_name = "PATTERN", help_heading = "Reading")]
    date_format: Option<String>,

    /// A column of frequencies: a weight of k counts as k copies of the row. For an array, an NPY file
    #[arg(long, value_name = "COLUMN", help_heading = "Rows")]
    weights: Option<String>,
    /// A column that is added to the logit
    #[arg(long, value_name = "COLUMN", help_heading = "Rows")]
    offset: Option<String>,
    /// A column of trials; the target then counts successes
    #[arg(long, value_name = "COLUMN", conflicts_with = "positive", help_heading = "Rows")]
    trials: Option<String>,
    /// Reweight the rows so that all classes weigh the same
    #[arg(long, value_name = "balanced", value_parser = ["balanced"], help_heading = "Rows")]
    class_weight: Option<String>,
    /// What a gap among the features does
    #[arg(long, default_value = "impute", help_heading = "Rows")]
    missing: Missing,

    /// The penalty's strength, on standardised coefficients as in glmnet; 0 insists on none
    #[arg(long, value_name = "L", group = "strength", allow_negative_numbers = true, help_heading = "Penalty")]
    lambda: Option<f64>,
    /// The inverse strength, on coefficients in the data's units as in scikit-learn
    #[arg(
        short = 'C',
        long = "C",
        value_name = "C",
        group = "strength",
        allow_negative_numbers = true,
        help_heading = "Penalty"
    )]
    c: Option<f64>,
    /// Choose lambda by the held-out log loss of this many folds
    #[arg(long, value_name = "K", group = "strength", help_heading = "Penalty")]
    cv: Option<usize>,
    /// The share of the penalty that is L1: 0 is ridge, 1 is lasso
    #[arg(long, value_name = "R", requires = "strength", allow_negative_numbers = true, help_heading = "Penalty")]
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

fn column_and_level(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(column, level)| (column.into(), level.into())).ok_or("write it as COLUMN=LEVEL")
}

impl FitFlags {
    /// What may name a file beside the data.
    pub fn files(&self) -> Vec<PathBuf> {
        self.labels.iter().cloned().chain(self.weights.iter().map(PathBuf::from)).collect()
    }

    pub fn open(&self, data: &[PathBuf]) -> Result<Source> {
        let source = Source::open(data, self.labels.as_deref(), &self.reading.options())?;
        match self.weights.as_ref().filter(|_| !matches!(source, Source::Table(_))) {
            Some(path) => source.with_weights_from(path.as_ref()),
            None => Ok(source),
        }
    }

    pub fn options(&self) -> Result<Options> {
        let method = match (self.solver.as_str(), self.learning_rate) {
            ("gd", learning_rate) => Method::GradientDescent { learning_rate },
            (_, None) => Method::Auto,
            (_, Some(_)) => {
                return Err(Error::Usage("--learning-rate needs --solver gd. The default solver has none".into()));
            }
        };
        let columns = ColumnOptions {
            target: self.target.clone(),
            features: self.features.clone(),
            ignore: self.ignore.clone(),
            categorical: self.categorical.clone(),
            references: self.reference.clone(),
            positive: self.positive.clone(),
            min_count: self.min_count.unwrap_or(0),
            missing: self.missing,
            date_format: self.date_format.clone(),
            weights: self.weights.clone(),
            offset: self.offset.clone(),
            trials: self.trials.clone(),
        };
        let options = Options {
            columns,
            penalty: self
                .lambda
                .map(Penalty::Lambda)
                .or(self.c.map(Penalty::C))
                .or(self.cv.map(|folds| Penalty::CrossValidated { folds, candidates: Vec::new() }))
                .unwrap_or_default(),
            l1_ratio: self.l1_ratio.unwrap_or(0.0),
            intercept: !self.no_intercept,
            balance_classes: self.class_weight.is_some(),
            standardize: flags::either(self.standardize, self.no_standardize),
            method,
            max_iterations: self.max_iter,
            tolerance: self.tol,
            seed: self.seed,
            device: self.device.clone(),
            memory: self.memory,
            gpu_memory: self.gpu_memory,
            ..Options::default()
        };
        options.check().map(|()| options)
    }
}
