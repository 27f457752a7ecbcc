//! `wlogit train`

use super::Outcome;
use super::fit_flags::FitFlags;
use super::flags;
use super::screen::{self, Screen};
use crate::error::quoted;
use crate::show;
use crate::{Error, Model, Result, Status};
use indicatif::ProgressBar;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const EXAMPLES: &str = "\
Examples:
  wlogit train students.csv --target result -o model.json
  wlogit train X.npy --labels y.npy --C 1 --device gpu

The fit stops when the objective is within --tol of its minimum, and an unpenalised fit is also within
0.01 standard errors of it. Exit code 3 means that it did not get there.";

/// A model with more features than this shows only its first ones.
const SHOWN_FEATURES: usize = 60;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Train {
    /// Files to learn from, a folder of them, or - for standard input
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// Where to save the model
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep this share of each class out of training, and print the metrics on them
    #[arg(long, value_name = "FRACTION", help_heading = "Rows")]
    holdout: Option<f64>,
    #[command(flatten)]
    fit: FitFlags,
}

/// What `--json` prints beside the model.
#[derive(serde::Serialize)]
struct Extra {
    #[serde(skip_serializing_if = "Option::is_none")]
    holdout: Option<crate::Metrics>,
}

impl Train {
    pub(super) fn run(self, screen: Screen) -> Result<Outcome> {
        let started = Instant::now();
        let options = self.fit.options()?;
        flags::check_output(self.output.as_ref(), self.data.iter().chain(&self.fit.files()))?;
        let spinner =
            if screen.quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner().with_message("reading") };
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        let progress = |step: crate::Progress| {
            spinner.set_message(format!("step {}, objective {:.8}", step.iteration, step.objective))
        };
        let trained = self.fit.open(&self.data).and_then(|source| {
            let Some(fraction) = self.holdout else {
                return Ok((crate::train_with_progress(&source, &options, &progress)?, None));
            };
            let [rest, held_out] = source.split_by_class(fraction, options.seed, &options.columns)?;
            Ok((crate::train_with_progress(&rest, &options, &progress)?, Some(held_out)))
        });
        spinner.finish_and_clear();
        let (crate::Trained { model, notes }, held_out) = trained?;
        screen.notes(&notes);
        if let Some(path) = &self.output {
            model.save(path)?;
        }

        // The model is shown even if the held-out rows cannot be scored.
        let ask = crate::model::Ask { memory: options.memory, ..Default::default() };
        let scored = held_out.map(|rows| model.measure(&rows, &ask)).transpose();
        let holdout = match &scored {
            Ok(Some((metrics, _))) => Some(metrics.clone()),
            Ok(None) | Err(_) => None,
        };
        let metrics = holdout
            .as_ref()
            .map_or_else(String::new, |metrics| format!("\nHeld out:\n{}", show::metrics::describe(metrics)));
        let printed = if screen.json {
            let out = std::io::BufWriter::new(std::io::stdout().lock());
            model.write_json_with(Extra { holdout }, out).map_err(Error::io("standard output"))
        } else if !screen.quiet || self.output.is_none() {
            screen::print(&(describe(&model, started.elapsed().as_secs_f64()) + &metrics))
        } else {
            holdout.map_or(Ok(()), |_| screen::print(metrics.trim_start()))
        };
        if let Err(Error::Input(cause)) = scored {
            return Err(Error::Input(format!(
                "the model was trained, but the held-out rows cannot be scored: {cause}"
            )));
        }
        scored?;
        screen.warn(match model.fit.status {
            Status::Converged => return printed.map(|()| Outcome::Done),
            Status::MaxIter => "the fit did not converge: it ran out of steps. Raise --max-iter",
            Status::Stalled => {
                "the fit did not converge: no step helped any more. Add a penalty such as --C 1, or loosen --tol"
            }
            Status::Separated => {
                "the classes are separated, so some coefficients have no finite optimum. Add a penalty such as --C 1"
            }
        });
        Ok(Outcome::NotConverged)
    }
}

fn describe(model: &Model, seconds: f64) -> String {
    let heading = match &model.classes[..] {
        [_, positive] => vec![format!("log-odds of {}", quoted(positive))],
        classes => classes.iter().take(12).cloned().collect(),
    };
    let row = |name: String, value: &dyn Fn(usize) -> f64| {
        [name].into_iter().chain((0..heading.len()).map(|k| show::number(value(k)))).collect()
    };
    let features =
        (0..model.width().min(SHOWN_FEATURES)).map(|j| row(model.feature_name(j), &|k| model.coefficients[k][j]));
    let top = [[vec!["feature".into()], heading.clone()].concat(), row("(intercept)".into(), &|k| model.intercepts[k])];
    let mut text = show::table(1, top.into_iter().chain(features));
    if model.width() > SHOWN_FEATURES || model.outputs() > heading.len() {
        text +=
            &format!("… {} coefficients in all: see --json, or save them with -o\n", model.width() * model.outputs());
    }
    let fit = &model.fit;
    let mut facts = vec![("rows", fit.rows.to_string()), ("log loss", show::number(fit.log_loss))];
    if model.penalty.lambda > 0.0 {
        facts.extend([("penalty", show::summary::describe_penalty(model)), ("objective", show::number(fit.objective))]);
    }
    facts.push((
        "status",
        format!("{} after {}, {:.1} passes", fit.status, crate::error::counted(fit.iterations, "step"), fit.passes),
    ));
    facts.extend([("device", fit.device.clone()), ("time", show::duration(seconds))]);
    text + "\n" + &show::pairs(facts)
}
