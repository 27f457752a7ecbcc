//! `wlogit predict`

mod parquet;
mod text;

use super::flags::{self, Reading};
use super::screen::Screen;
use crate::model::{Ask, Scored};
use crate::output::write_atomically;
use crate::read::Text;
use crate::{Error, Model, Result, Source};
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use text::{Dialect, TextRows};

const EXAMPLES: &str = "\
Examples:
  wlogit predict model.json new.csv
  wlogit predict model.json new.csv --keep id --threshold 0.3 -o predictions.csv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Predict {
    /// A saved model
    model: PathBuf,
    /// Files with the columns that it was trained on
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// Where to write, instead of standard output. A name that ends in .parquet gets Parquet
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Copy these columns in front of the predictions
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    keep: Vec<String>,
    /// With two classes, predict the positive one from this probability up [default: 0.5]
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// Put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Predict {
    pub fn run(self, screen: Screen) -> Result<()> {
        flags::check_output(self.output.as_ref(), self.data.iter().chain([&self.model]))?;
        let model = Model::load(&self.model)?;
        if self.threshold.is_some_and(|p| !(0.0..=1.0).contains(&p) || model.outputs() > 1) {
            return Err(Error::Usage("--threshold takes a probability from 0 to 1, for a model of two classes".into()));
        }
        let source = self.reading.open_for(&model, &self.data, None)?;
        let mut names = self.keep.clone();
        names.push("prediction".into());
        match model.outputs() {
            1 => names.push("probability".into()),
            _ => names.extend(model.classes.iter().map(|class| format!("probability_{class}"))),
        }
        let job = Job { flags: &self, model: &model, source: &source, names };
        let for_terminal = self.output.is_none() && std::io::stdout().is_terminal();
        let dialect = Dialect { json: screen.json, for_terminal, verbatim: self.verbatim };
        let is_parquet = |path: &Path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("parquet"));
        let notes = match &self.output {
            Some(path) if is_parquet(path) => write_atomically(path, |out| job.write_parquet(path, out))?,
            Some(path) => write_atomically(path, |out| job.write_text(dialect, path, out))?,
            None => job.write_text(dialect, Path::new("standard output"), std::io::stdout())?,
        };
        screen.warn_of(&model);
        screen.notes(&notes);
        Ok(())
    }
}

/// What is written of some rows.
struct Predictions {
    kept: Vec<Text>,
    classes: Vec<usize>,
    /// For each row: that of the positive class, or with more classes all of them.
    probabilities: Vec<f64>,
}

struct Job<'a> {
    flags: &'a Predict,
    model: &'a Model,
    source: &'a Source,
    /// Of the output's columns.
    names: Vec<String>,
}

impl Job<'_> {
    fn each_batch<T: Send>(
        &self,
        format: impl Fn(&Predictions) -> T + Sync,
        write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Vec<String>> {
        let predict = |Scored { logits, kept, .. }| {
            let mut probabilities = self.model.probabilities(&logits);
            if self.model.outputs() == 1 {
                probabilities = probabilities.into_iter().skip(1).step_by(2).collect();
            }
            let classes = match self.flags.threshold {
                Some(least) => probabilities.iter().map(|&p| usize::from(p >= least)).collect(),
                None => logits.chunks(self.model.outputs()).map(Model::class_of).collect(),
            };
            format(&Predictions { kept, classes, probabilities })
        };
        self.model.score(self.source, &Ask { keep: self.flags.keep.clone(), ..Ask::default() }, predict, write)
    }

    fn write_text(&self, dialect: Dialect, name: &Path, mut out: impl Write + Send) -> Result<Vec<String>> {
        let rows = TextRows::new(dialect, &self.names, &self.model.classes);
        let mut put = |text: &str| out.write_all(text.as_bytes()).map_err(Error::io(name));
        // Nothing is written until the first rows have been read without fault.
        let mut opening = Some(rows.opening.as_str());
        let put_rows = |text: String| match opening.take_if(|_| !text.is_empty()) {
            Some(opening) => put(&[opening, &text[usize::from(dialect.json)..]].concat()),
            None => put(&text),
        };
        let mut notes = self.each_batch(|batch| rows.format(batch), put_rows)?;
        put(&[opening.unwrap_or_default(), rows.closing].concat())?;
        if rows.guarded.into_inner() {
            notes.push(
                "text that a spreadsheet would run as a formula got an apostrophe in front. --verbatim turns that off"
                    .into(),
            );
        }
        Ok(notes)
    }

    fn write_parquet(&self, name: &Path, out: impl Write + Send) -> Result<Vec<String>> {
        let (schema, fault) =
            (parquet::schema(&self.names, self.flags.keep.len() + 1), |error| Error::io(name)(parquet::cause(error)));
        let mut writer = parquet::writer(out, &schema).map_err(fault)?;
        let notes = self.each_batch(
            |batch| parquet::batch(&schema, &self.model.classes, batch),
            |batch| writer.write(&batch).map_err(fault),
        )?;
        writer.close().map(|_| notes).map_err(fault)
    }
}
