//! The options of a fit, which Python sends as JSON.

use wlogit::{ColumnOptions, Error, Penalty};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    /// One value of C, several to choose among, or none for no penalty.
    c: Vec<f64>,
    folds: Option<usize>,
    l1_ratio: f64,
    intercept: bool,
    balanced: bool,
    tolerance: f64,
    max_iterations: usize,
    seed: u64,
    device: String,
    target: Option<String>,
    weights: Option<String>,
    #[serde(default)]
    ignore: Vec<String>,
    #[serde(default)]
    categorical: Vec<String>,
}

pub fn parse(json: &str) -> wlogit::Result<wlogit::Options> {
    let options: Options =
        serde_json::from_str(json).map_err(|error| Error::Usage(format!("an option is not valid: {error}")))?;
    let penalty = match (options.folds, &options.c[..]) {
        (Some(folds), _) => Penalty::CrossValidated { folds, candidates: options.c },
        (None, [c]) => Penalty::C(*c),
        (None, _) => Penalty::Lambda(0.0),
    };
    Ok(wlogit::Options {
        columns: ColumnOptions {
            target: options.target,
            weights: options.weights,
            ignore: options.ignore,
            categorical: options.categorical,
            ..ColumnOptions::default()
        },
        penalty,
        standardize: Some(false),
        l1_ratio: options.l1_ratio,
        intercept: options.intercept,
        balance_classes: options.balanced,
        tolerance: options.tolerance,
        max_iterations: Some(options.max_iterations),
        seed: options.seed,
        device: options.device.parse().map_err(Error::Usage)?,
        ..wlogit::Options::default()
    })
}
