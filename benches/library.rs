//! Times one call of the Rust library, from files to its result, for `benches/race/paths.py`. Prints the seconds.

use clap::Parser;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;
use wlogit::{Model, Options, Penalty, Plot, ReadOptions, Result, Source};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operation {
    Train,
    Predict,
    Evaluate,
    Summary,
    Plot,
    Report,
}

#[derive(Parser)]
struct Call {
    #[arg(default_value = "train")]
    operation: Operation,
    #[arg(default_value = "examples/students.csv")]
    data: PathBuf,
    #[arg(long, default_value = "model.json")]
    model: PathBuf,
    #[arg(long)]
    labels: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long)]
    bench: bool,
}

impl Call {
    fn run(&self) -> Result<()> {
        let (model, data) = (
            || Model::load(&self.model),
            || Source::open(&[&self.data], self.labels.as_deref(), &ReadOptions::default()),
        );
        match self.operation {
            Operation::Train => {
                let (data, mut options) = (data()?, Options { penalty: Penalty::C(1.0), ..Options::default() });
                options.columns.target = matches!(data, Source::Table(_)).then(|| "last".into());
                wlogit::train(&data, &options).map(black_box).map(drop)
            }
            Operation::Predict => model()?.predict(&data()?).map(black_box).map(drop),
            Operation::Evaluate => model()?.evaluate(&data()?).map(black_box).map(drop),
            Operation::Summary => model().map(|model| drop(black_box(model.summary()))),
            Operation::Plot => model()?.plot(Plot::Roc, Some(&data()?)).map(|chart| drop(black_box(chart.svg()))),
            Operation::Report => model()?.report(Some(&data()?)).map(black_box).map(drop),
        }
    }
}

fn main() -> Result<()> {
    let (call, start) = (Call::parse(), Instant::now());
    call.run()?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
