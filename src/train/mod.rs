//! The one function that joins reading, encoding, an engine and the solver.

mod device;
mod options;
mod setup;

pub use device::Device;
pub use options::{Method, Options, Penalty};

use crate::encode::{self, Encoded};
use crate::engine::{Engine, Precision};
use crate::error::{bad_input, listed, quoted};
use crate::model::{Fit, Model};
use crate::read::Source;
use crate::solve::{self, Descent, Progress, SMALL_DATA, Settings, Solution, Status};
use crate::{Error, Result};
use setup::Setup;

/// Below this pivot, the rounding of values to f32 could show in the fit.
const LEAST_PIVOT_OF_NARROWED_DATA: f64 = 1e-9;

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
    options.check()?;
    let attempt = |keep_f64: bool| {
        let encoded =
            options.device.while_starting(|| encode::encode(source, &options.columns, keep_f64, &options.cancel))?;
        let mut notes = encoded.notes.clone();
        let engine = options.device.engine(&encoded.matrix, &mut notes)?;
        let fitted = fit(&encoded, &*engine, options, progress);
        // Looking for a NaN takes a pass of its own, so it waits until some sum has shown one.
        if let (Err(Error::Input(_)), Source::Array(array)) = (&fitted, source) {
            array.check_finite()?;
        }
        let (mut trained, pivot) = fitted?;
        trained.notes.splice(0..0, notes);
        Ok::<_, Error>((trained, encoded.narrowed && pivot < LEAST_PIVOT_OF_NARROWED_DATA))
    };
    match attempt(options.device == Device::Reference)? {
        (_, true) if options.f64_finish => Ok(attempt(true)?.0),
        (trained, _) => Ok(trained),
    }
}

/// Fits data that is on its device. Returns the model, and the smallest pivot of its Hessian.
pub fn fit(
    encoded: &Encoded,
    engine: &dyn Engine,
    options: &Options,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Trained, f64)> {
    let shape = encoded.matrix.shape();
    if let Some(class) = shape.class_weights.iter().position(|&weight| weight <= 0.0) {
        bad_input!("the class {} has no weight. Training needs rows of every class", quoted(&encoded.classes[class]));
    }
    if encoded.classes.len() > 2 {
        bad_input!("only two classes can be fitted. The target has {}", listed(&encoded.classes));
    }
    let on_gpu = engine.name().starts_with("gpu");
    let settings = Settings {
        tolerance: options.tolerance,
        max_iterations: options.max_iterations.unwrap_or(if options.method == Method::Auto { 1_000 } else { 10_000 }),
        seed: options.seed,
        first_precision: if options.f64_finish && !on_gpu && shape.values() <= SMALL_DATA {
            Precision::Double
        } else {
            Precision::Single
        },
        f64_finish: options.f64_finish,
        cancel: &options.cancel,
        progress,
    };

    let mut setup = Setup::new(encoded, engine, options, settings)?;
    let mut solution = solve(engine, encoded, &setup, options, settings)?;
    if setup.has_separating_columns && solution.status == Status::Converged {
        solution.status = Status::Separated;
    }
    if solution.status == Status::Separated && setup.may_add_penalty {
        let passes = setup.passes + solution.passes;
        setup = Setup { passes, ..Setup::for_separated_data(encoded, setup.summary) };
        solution = solve(engine, encoded, &setup, options, settings)?;
    }
    let notes = std::mem::take(&mut setup.notes);
    let pivot = if solution.status == Status::Separated { 1.0 } else { solution.smallest_pivot };
    Ok((Trained { model: model(encoded, engine.name(), setup, solution), notes }, pivot))
}

fn solve(
    engine: &dyn Engine,
    encoded: &Encoded,
    setup: &Setup,
    options: &Options,
    settings: Settings,
) -> Result<Solution> {
    match options.method {
        Method::Auto => solve::minimise(engine, &setup.problem, settings),
        Method::GradientDescent { learning_rate } => {
            let units = || (0..engine.shape().columns).map(|column| encoded.matrix.frame().of(column)).collect();
            let descent = learning_rate
                .map_or(Descent::Automatic, |learning_rate| Descent::Fixed { learning_rate, units: units() });
            solve::descend(engine, &setup.problem, &descent, settings)
        }
    }
}

fn model(encoded: &Encoded, device: String, setup: Setup, mut solution: Solution) -> Model {
    let shape = encoded.matrix.shape();
    let (mut intercepts, mut coefficients) = (Vec::new(), Vec::new());
    for output in solution.coefficients.chunks_mut(1 + shape.columns) {
        encoded.matrix.frame().to_data_units(output);
        let mut row = vec![0.0; encoded.features];
        encoded.feature_of_column.iter().zip(&output[1..]).for_each(|(&feature, &w)| row[feature as usize] = w + 0.0);
        intercepts.push(output[0]);
        coefficients.push(row);
    }
    let fit = Fit {
        status: solution.status,
        objective: solution.objective,
        log_likelihood: -solution.loss * shape.weight(),
        rows: encoded
            .matrix
            .blocks()
            .iter()
            .map(|block| {
                block
                    .weights
                    .as_ref()
                    .map_or(block.rows(), |weights| weights.iter().filter(|&&weight| weight > 0.0).count())
            })
            .sum(),
        weight: shape.weight(),
        iterations: solution.history.len() - 1,
        passes: setup.passes + solution.passes,
        device,
        history: solution.history,
    };
    let (classes, features, encoder) =
        (encoded.classes.clone(), encoded.feature_names.clone(), encoded.encoder.clone());
    Model { classes, features, coefficients, intercepts, standard_errors: None, penalty: setup.penalty, fit, encoder }
}
