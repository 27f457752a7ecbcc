//! The one function that joins reading, encoding, an engine and the solver.

mod cross_validation;
mod device;
mod errors;
pub(crate) mod estimate;
mod fold;
mod likelihood;
mod options;
mod result;
mod row_space;
mod setup;
mod solving;
mod validation;
mod warm_start;

pub use device::Device;
pub use options::{DEFAULT_FOLDS, Method, Options, Penalty};

use crate::encode::{self, Encoded};
use crate::engine::sieve::Sieve;
use crate::engine::{Engine, Precision};
use crate::error::{bad_input, quoted};
use crate::model::Model;
use crate::read::Source;
use crate::solve::{Progress, Settings, Status};
use crate::{Error, Result};
use device::LocalSieve;
use result::Outcome;
use setup::Setup;

/// Below this pivot, the rounding of values to f32 could show in the fit.
const LEAST_PIVOT_OF_NARROWED_DATA: f64 = 1e-9;
/// The most coefficients that a model may have.
const MAX_COEFFICIENTS: usize = 1 << 27;
/// The default for separated data cross-validates up to this many values.
const MOST_VALUES_FOR_DEFAULT_FOLDS: usize = 10_000_000;
/// The most steps, unless the options say otherwise.
const NEWTON_STEPS: usize = 1_000;
const DESCENT_STEPS: usize = 10_000;

/// A model, and what the user should know about how it was made.
#[derive(Clone, Debug)]
pub struct Trained {
    /// The model. Look at `model.fit.status` before trusting it.
    pub model: Model,
    /// How the data was read, and what was left out, held at zero or penalised.
    pub notes: Vec<String>,
}

/// Fits a model.
pub fn train(source: &Source, options: &Options) -> Result<Trained> {
    train_with_progress(source, options, &|_| {})
}

/// As [`train`], and tells `progress` of each step.
pub fn train_with_progress(
    source: &Source,
    options: &Options,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Trained> {
    let options = &options.resolved()?;
    with_enough_precision(options, |keep_f64| {
        let encoded = options.while_starting(source, || prepare(source, options, keep_f64))?;
        let mut notes = encoded.notes.clone();
        let engine = options.engine(&encoded.matrix, &mut notes)?;
        notes.extend(
            encoded
                .matrix
                .is_paged()
                .then(|| "the data takes over half of the memory budget, so each pass streams it from a file".into()),
        );
        let starts_on_gpu = engine.processor().is_gpu;
        let fitted = fit(&encoded, &*engine, options, progress);
        // Looking for a NaN takes a pass of its own, so it waits until some sum has shown one.
        if let (Err(Error::Input(_)), Source::Array(array)) = (&fitted, source) {
            array.check_finite()?;
        }
        let (mut trained, pivot) = fitted?;
        if starts_on_gpu && !engine.processor().is_gpu {
            notes.push(format!("the fit was finished on the {}", engine.name()));
        }
        trained.notes.splice(0..0, notes);
        Ok((trained, pivot))
    })
}

/// `attempt(keep_f64)` fits, and gives the smallest pivot if it narrowed the data. If that was too coarse, it runs again.
pub fn with_enough_precision(options: &Options, attempt: impl Fn(bool) -> Result<(Trained, f64)>) -> Result<Trained> {
    match attempt(options.device == Device::Reference)? {
        (_, pivot) if pivot < LEAST_PIVOT_OF_NARROWED_DATA && options.f64_finish => Ok(attempt(true)?.0),
        (trained, _) => Ok(trained),
    }
}

/// Reads and encodes the data, and gives its rows the weights and folds that the options ask for.
pub fn prepare(source: &Source, options: &Options, keep_f64: bool) -> Result<Encoded> {
    let mut encoded = encode::encode(
        source,
        &options.columns,
        keep_f64,
        &crate::matrix::Spill::new(options.memory),
        &options.cancel,
    )?;
    check(&mut encoded, options)?;
    if options.balance_classes {
        encoded.matrix = encoded.matrix.balanced(&encoded.matrix.shape().class_weights)?.into();
    }
    if !options.intercept {
        encoded.matrix =
            crate::matrix::Matrix::clone(&encoded.matrix).reframed(encoded.matrix.frame().uncentred()).into();
    }
    if let Some(folds) = options.fold_count() {
        encoded.matrix = match &options.folds {
            Some(given) if given.len() != encoded.matrix.shape().rows => {
                bad_input!("there must be one fold for each row that is used")
            }
            Some(given) => encoded.matrix.with_given_folds(given).into(),
            None => cross_validation::with_folds(&encoded.matrix, folds, options.seed),
        };
    }
    Ok(encoded)
}

/// Refuses encoded data that cannot be fitted, and notes what may surprise.
pub fn check(encoded: &mut Encoded, options: &Options) -> Result<()> {
    let shape = encoded.matrix.shape();
    if let Some(class) = shape.class_weights.iter().position(|&weight| weight <= 0.0) {
        bad_input!("the class {} has no weight. Training needs rows of every class", quoted(&encoded.classes[class]));
    } else if !shape.weight().is_finite() {
        bad_input!("the weights are so large that their sum overflows. Rescale them");
    } else if shape.outputs().saturating_mul(encoded.features) > MAX_COEFFICIENTS {
        let (classes, features) = (encoded.classes.len(), encoded.features);
        bad_input!(
            "{classes} classes × {features} features is over the limit of {MAX_COEFFICIENTS} coefficients. Use fewer of either"
        );
    } else if shape.outputs() > 1 && encoded.has_offset() {
        bad_input!("an offset needs two classes: added to every class's logit, it would change nothing");
    } else if options.firth && (shape.outputs() > 1 || shape.columns > errors::MOST_PARAMETERS) {
        bad_input!("--firth needs two classes, and at most {} features", errors::MOST_PARAMETERS);
    }
    if shape.outputs() > 1 {
        let rare =
            encoded.classes.iter().zip(&shape.class_weights).filter(|(_, weight)| **weight <= 2.0 * shape.least_weight);
        let rare = Some(crate::error::listed(rare.map(|(class, _)| class))).filter(|names| !names.is_empty());
        let warning = rare.map(|names| format!(". These have only a row or two, and may be misspelt: {names}"));
        encoded.notes.push(format!("the target has {} classes{}", encoded.classes.len(), warning.unwrap_or_default()));
    }
    Ok(())
}

/// What every stage of one fit works with.
#[derive(Clone, Copy)]
struct Task<'a> {
    encoded: &'a Encoded,
    engine: &'a dyn Engine,
    sieve: &'a dyn Sieve,
    options: &'a Options,
    settings: Settings<'a>,
}

impl<'a> Task<'a> {
    /// Under gradient descent, Newton's method only finds the optimum to judge it by.
    fn newton_settings(&self) -> Settings<'a> {
        match self.options.method {
            Method::Auto => self.settings,
            _ => Settings { max_iterations: NEWTON_STEPS, progress: &|_| {}, ..self.settings },
        }
    }
}

/// Fits data that is on its device. Returns the model, and its smallest pivot if the data was narrowed, else 1.
pub fn fit(
    encoded: &Encoded,
    engine: &dyn Engine,
    options: &Options,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Trained, f64)> {
    fit_with(encoded, engine, &LocalSieve::new(&encoded.matrix, options), options, progress)
}

/// The same, for rows that may be on other machines.
pub fn fit_with(
    encoded: &Encoded,
    engine: &dyn Engine,
    sieve: &dyn Sieve,
    options: &Options,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Trained, f64)> {
    let is_quick_in_f64 = !engine.processor().is_gpu && engine.shape().is_small();
    let starts_in_f64 = !engine.shape().suits_f32() || (options.f64_finish && is_quick_in_f64);
    let settings = Settings {
        tolerance: options.tolerance,
        max_iterations: options.max_iterations.unwrap_or(if options.method == Method::Auto {
            NEWTON_STEPS
        } else {
            DESCENT_STEPS
        }),
        seed: options.seed,
        first_precision: if starts_in_f64 { Precision::Double } else { Precision::Single },
        f64_finish: options.f64_finish,
        cancel: &options.cancel,
        progress,
    };
    let task = Task { encoded, engine, sieve, options, settings };
    let mut setup = Setup::new(task)?;
    let outcome = if setup.penalty.lambda > 0.0 {
        Outcome::penalised(solving::solve(task, &mut setup)?)
    } else {
        match likelihood::maximise(task, &mut setup)? {
            Ok(outcome) => outcome,
            Err(reason) => penalise_all(task, &mut setup, reason)?,
        }
    };
    let may_be_rounded = encoded.narrowed && outcome.solution.status != Status::Separated;
    let pivot = if may_be_rounded { outcome.solution.smallest_pivot } else { 1.0 };
    let notes = std::mem::take(&mut setup.notes);
    Ok((Trained { model: result::model(task, setup, outcome)?, notes }, pivot))
}

/// The default where the likelihood gives no estimates, for this reason.
fn penalise_all(task: Task, setup: &mut Setup, reason: &str) -> Result<Outcome> {
    let shape = task.engine.shape();
    let summary = setup.summary.as_ref().expect("an unpenalised fit has a summary");
    let non_zero = summary.columns.iter().map(|column| column.density).sum::<f64>() * shape.rows as f64;
    let cross_validates = non_zero <= MOST_VALUES_FOR_DEFAULT_FOLDS as f64 && !task.encoded.matrix.blocks().is_empty();
    let penalty = if cross_validates {
        Penalty::CrossValidated { folds: DEFAULT_FOLDS, candidates: Vec::new() }
    } else {
        Penalty::C(1.0)
    };
    let options = &Options { penalty, standardize: Some(true), ..task.options.clone() };
    *setup = Setup { passes: setup.passes, ..Setup::with_summary(Task { options, ..task }, setup.summary.take()) };
    let how = if cross_validates { "as --cv 5 chooses" } else { "as by --C 1 --standardize" };
    setup.notes.push(format!("{reason}, so every column is penalised, {how}. --lambda 0 turns that off"));
    if !cross_validates {
        return solving::solve(Task { options, ..task }, setup).map(Outcome::penalised);
    }
    let matrix = cross_validation::with_folds(&task.encoded.matrix, DEFAULT_FOLDS, options.seed);
    let engine = options.engine(&matrix, &mut Vec::new())?;
    let encoded = &Encoded { matrix, ..task.encoded.clone() };
    solving::solve(Task { options, engine: &*engine, encoded, ..task }, setup).map(Outcome::penalised)
}
