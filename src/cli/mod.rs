//! The command line: one file for each command.

mod bench;
mod compare;
mod devices;
mod evaluate;
mod export;
mod fit_flags;
mod flags;
mod margins;
mod plot;
mod predict;
mod report;
mod screen;
mod summary;
mod train;

pub use crate::error::choice;
pub use flags::size;

use crate::{Error, Result};
use clap::{Parser, Subcommand};
use std::io::Write;

const EXAMPLES: &str = "\
Examples:
  wlogit train students.csv --target result -o model.json
  wlogit predict model.json new_students.csv -o predictions.csv
  wlogit evaluate model.json test.csv

Exit codes: 0 done; 1 bad input or failure; 2 wrong usage; 3 the fit did not converge.";

/// Logistic regression on large data, on any GPU or the CPU
#[derive(Parser)]
#[command(name = "wlogit", version, after_help = EXAMPLES, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Print no progress, notes or tables; only what is asked for, and warnings
    #[arg(short, long, global = true, help_heading = "Output")]
    quiet: bool,
    /// The most threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N", help_heading = "Machine", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Fit a model
    Train(Box<train::Train>),
    /// Write a prediction and probabilities for each row
    Predict(predict::Predict),
    /// Measure a model on labelled data
    Evaluate(evaluate::Evaluate),
    /// Print estimates, standard errors, tests and goodness of fit
    Summary(summary::Summary),
    /// Print average marginal effects on the probability
    Margins(margins::Margins),
    /// Test a model against a bigger one, by their likelihood ratio
    Compare(compare::Compare),
    /// Write a model as SQL or ONNX
    Export(export::Export),
    /// Draw one picture, as SVG or PNG
    Plot(plot::Plot),
    /// Write one HTML page with the summary, metrics and plots
    Report(report::Report),
    /// Check each device against the reference, then time it
    Bench(Box<bench::Bench>),
    /// List the CPU and the GPUs
    Devices,
    /// Print a completion script for a shell
    #[command(after_help = "Examples:\n  wlogit completions bash > ~/.local/share/bash-completion/completions/wlogit")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// How a command ended, when it did not fail.
#[derive(Clone, Copy)]
enum Outcome {
    Done = 0,
    NotConverged = 3,
}

/// Runs the command, and returns its exit code.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            drop(error.print());
            return error.exit_code() as u8;
        }
    };
    match dispatch(arguments) {
        Ok(outcome) => outcome as u8,
        Err(Error::Io { source, .. }) if source.kind() == std::io::ErrorKind::BrokenPipe => 0,
        Err(error) => {
            drop(writeln!(std::io::stderr(), "error: {error}"));
            if matches!(error, Error::Usage(_)) { 2 } else { 1 }
        }
    }
}

fn dispatch(Arguments { command, json, quiet, threads }: Arguments) -> Result<Outcome> {
    let screen = screen::Screen { json, quiet };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0).into()).build();
    pool.map_err(Error::no_threads)?.install(|| {
        match command {
            Command::Train(train) => return train.run(screen),
            Command::Predict(predict) => predict.run(screen),
            Command::Evaluate(evaluate) => evaluate.run(screen),
            Command::Summary(summary) => summary.run(screen),
            Command::Margins(margins) => margins.run(screen),
            Command::Compare(compare) => compare.run(screen),
            Command::Export(export) => export.run(screen),
            Command::Plot(plot) => plot.run(screen),
            Command::Report(report) => report.run(screen),
            Command::Bench(bench) => bench.run(screen),
            Command::Devices => devices::run(screen),
            Command::Completions { shell } => completions(shell),
        }
        .map(|()| Outcome::Done)
    })
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <Arguments as clap::CommandFactory>::command(), "wlogit", &mut script);
    screen::print(&String::from_utf8_lossy(&script))
}
