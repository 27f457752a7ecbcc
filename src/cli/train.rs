//! `wlogit train`

use super::Outcome;
use super::fit_flags::FitFlags;
use super::flags;
use super::screen::{self, Screen};
use crate::error::quoted;
use crate::model::Ask;
use crate::show;
use crate::{Error, Metrics, Model, Options, Result, Source, Status, Trained};
use indicatif::ProgressBar;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const EXAMPLES: &str = "\
Examples:
  wlogit train students.csv --target result -o model.json
  wlogit train X.npy --labels y.npy --C 1 --device gpu

The fit stops when the objective is within --tol of its minimum, and an unpenalised fit is also within
0.01 standard errors of it. Exit code 3 means that it did not get there.";

/// A model with more features than this shows only its strongest.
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
    /// Choose the penalty by the log loss on this data, and print its metrics. It is never trained on
    #[arg(long, value_name = "DATA", help_heading = "Penalty")]
    validation: Vec<PathBuf>,
    /// The labels of --validation, if that is an array
    #[arg(long, value_name = "FILE", requires = "validation", help_heading = "Penalty")]
    validation_labels: Option<PathBuf>,
    #[command(flatten)]
    fit: FitFlags,
}

/// Data that was not trained on.
struct Trial {
    /// Under which `--json` has its metrics.
    key: &'static str,
    heading: &'static str,
    rows: Source,
}

impl Train {
    fn fit(&self, mut options: Options, spinner: &ProgressBar) -> Result<(Trained, Vec<Trial>)> {
        let mut source = self.fit.open(&self.data, &options)?;
        let mut trials = Vec::new();
        if !self.validation.is_empty() {
            let rows = self.fit.open_like(&source, &self.validation, self.validation_labels.as_deref())?;
            options.validation = Some(rows.clone());
            trials.push(Trial { key: "validation", heading: "Validation", rows });
        }
        if let Some(fraction) = self.holdout {
            let [rest, rows] = source.split_by_class(fraction, options.seed, &options.columns)?;
            source = rest;
            trials.push(Trial { key: "holdout", heading: "Held out", rows });
        }
        let progress = |step: crate::Progress| {
            spinner.set_message(format!("step {}, objective {:.8}", step.iteration, step.objective))
        };
        Ok((crate::train_with_progress(&source, &options, &progress)?, trials))
    }

    fn print(&self, model: &Model, scores: &[(Trial, Metrics)], started: Instant, screen: Screen) -> Result<()> {
        if screen.json {
            let extra =
                std::collections::BTreeMap::from_iter(scores.iter().map(|(trial, metrics)| (trial.key, metrics)));
            let out = std::io::BufWriter::new(std::io::stdout().lock());
            return model.write_json_with(extra, out).map_err(Error::io("standard output"));
        }
        let mut sections = Vec::new();
        if !screen.quiet || self.output.is_none() {
            sections.push(describe(model, started.elapsed().as_secs_f64()));
        }
        for (trial, metrics) in scores {
            sections.push(format!("{}:\n{}", trial.heading, show::metrics::describe(metrics)));
        }
        if sections.is_empty() { Ok(()) } else { screen::print(&sections.join("\n")) }
    }

    pub(super) fn run(self, screen: Screen) -> Result<Outcome> {
        let started = Instant::now();
        let options = self.fit.options(!self.validation.is_empty())?;
        let beside = self.validation.iter().chain(&self.validation_labels);
        flags::check_output(self.output.as_ref(), self.data.iter().chain(&self.fit.files()).chain(beside))?;
        let ask = Ask { memory: options.memory, ..Ask::default() };
        let spinner =
            if screen.quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner().with_message("reading") };
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        let trained = self.fit(options, &spinner);
        spinner.finish_and_clear();
        let (Trained { model, notes }, trials) = trained?;
        screen.notes(&notes);
        if let Some(path) = &self.output {
            model.save(path)?;
        }

        // The model is shown even if the other rows cannot be scored.
        let mut scores = Vec::new();
        let mut failure = None;
        for trial in trials {
            match model.measure(&trial.rows, &ask) {
                Ok((metrics, _)) => scores.push((trial, metrics)),
                Err(Error::Input(cause)) => {
                    failure = Some(Error::Input(format!(
                        "the model was trained, but the held-out rows cannot be scored: {cause}"
                    )));
                }
                Err(other) => failure = Some(other),
            }
        }
        let printed = self.print(&model, &scores, started, screen);
        failure.map_or(Ok(()), Err)?;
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
    let mut shown = Vec::from_iter(0..model.width());
    if shown.len() > SHOWN_FEATURES {
        let strength = |j: usize| (0..heading.len()).map(|k| model.strength(k, j)).fold(0.0, f64::max);
        shown.sort_by_cached_key(|&j| std::cmp::Reverse(strength(j).to_bits()));
        shown.truncate(SHOWN_FEATURES);
    }
    let features = shown.into_iter().map(|j| row(model.feature_name(j), &|k| model.coefficients[k][j]));
    let top = [[vec!["feature".into()], heading.clone()].concat(), row("(intercept)".into(), &|k| model.intercepts[k])];
    let mut text = show::table(1, top.into_iter().chain(features));
    let mut parts = Vec::new();
    if model.width() > SHOWN_FEATURES {
        parts.push(format!("the strongest of {} features", model.width()));
    }
    if model.outputs() > heading.len() {
        parts.push(format!("the first of {} classes", model.outputs()));
    }
    if !parts.is_empty() {
        text += &format!("… these are {}: see --json, or save them all with -o\n", parts.join(", and "));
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
