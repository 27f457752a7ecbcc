//! `wlogit predict`

mod parquet;
mod text;

use super::flags::{self, Scoring};
use super::screen::Screen;
use crate::model::{Ask, Remarks, Scored};
use crate::output::write_atomically;
use crate::read::Column;
use crate::{Error, Model, Result, Source};
use parquet::ParquetRows;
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
    /// Write the K likeliest classes and their probabilities, in place of all probabilities
    #[arg(long, value_name = "K", conflicts_with = "threshold")]
    top_k: Option<usize>,
    /// Name the N terms that raise each row's logit most above their mean in training
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=100))]
    reasons: Option<u8>,
    /// Put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
    #[command(flatten)]
    scoring: Scoring,
}

impl Predict {
    pub fn run(self, screen: Screen) -> Result<()> {
        flags::check_output(self.output.as_ref(), self.data.iter().chain([&self.model]))?;
        let model = Model::load(&self.model)?;
        let is_parquet = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("parquet"));
        let ask = Ask {
            keep: self.keep.clone(),
            keeps_types: self.output.as_ref().is_some_and(is_parquet),
            threshold: self.threshold,
            top_k: self.top_k,
            reasons: self.reasons.unwrap_or(0).into(),
            ..self.scoring.ask()
        };
        ask.check(&model)?;
        let source = self.scoring.open(&model, &self.data, None)?;
        let job = Job { model: &model, source: &source, names: self.names(&model), ask };
        let for_terminal = self.output.is_none() && std::io::stdout().is_terminal();
        let dialect = Dialect { json: screen.json, for_terminal, verbatim: self.verbatim };
        let remarks = match &self.output {
            Some(path) if is_parquet(path) => write_atomically(path, |out| job.write_parquet(path, out))?,
            Some(path) => write_atomically(path, |out| job.write_text(dialect, path, out))?,
            None => job.write_text(dialect, Path::new("standard output"), std::io::stdout())?,
        };
        screen.warn_of(&model);
        screen.remarks(&remarks);
        Ok(())
    }

    /// Of the output's columns.
    fn names(&self, model: &Model) -> Vec<String> {
        let mut names = self.keep.clone();
        names.push("prediction".into());
        match (self.top_k, model.outputs()) {
            (Some(count), _) => {
                names.extend((1..=count).flat_map(|rank| [format!("class_{rank}"), format!("probability_{rank}")]))
            }
            (None, 1) => names.push("probability".into()),
            (None, _) => names.extend(model.classes.iter().map(|class| format!("probability_{class}"))),
        }
        names.extend((1..=self.reasons.unwrap_or(0)).map(|rank| format!("reason_{rank}")));
        names
    }
}

/// One column of the output or, for probabilities, several.
enum Cells {
    Column(Column),
    Classes(Vec<u32>),
    /// Row after row, with this many in each.
    Probabilities(Vec<f64>, usize),
}

impl Cells {
    /// Not for columns that are kept as they are stored.
    fn rows(&self) -> usize {
        match self {
            Self::Column(column) => column.text().codes.len(),
            Self::Classes(classes) => classes.len(),
            Self::Probabilities(values, width) => values.len() / width,
        }
    }
}

struct Job<'a> {
    model: &'a Model,
    source: &'a Source,
    ask: Ask,
    /// Of the output's columns.
    names: Vec<String>,
}

impl Job<'_> {
    fn predict(&self, Scored { logits, kept, reasons, .. }: Scored) -> Vec<Cells> {
        let outputs = self.model.outputs();
        let classes = self.model.classes.len();
        let probabilities = self.model.probabilities(&logits);
        let rows = || logits.chunks(outputs).zip(probabilities.chunks(classes));
        let mut columns = Vec::from_iter(kept.into_iter().map(Cells::Column));
        columns.push(Cells::Classes(rows().map(|(z, p)| Model::choose(z, p, self.ask.threshold) as u32).collect()));
        if let Some(count) = self.ask.top_k {
            let ranked = Vec::from_iter(logits.chunks(outputs).flat_map(|z| Model::likeliest(z, count)));
            for rank in 0..count {
                let chosen = Vec::from_iter(ranked.iter().skip(rank).step_by(count).map(|&class| class as u32));
                let values = rows().zip(&chosen).map(|((_, p), &class)| p[class as usize]).collect();
                columns.extend([Cells::Classes(chosen), Cells::Probabilities(values, 1)]);
            }
        } else if outputs == 1 {
            columns.push(Cells::Probabilities(rows().map(|(_, p)| p[1]).collect(), 1));
        } else {
            columns.push(Cells::Probabilities(probabilities, classes));
        }
        columns.extend(reasons.into_iter().map(|names| Cells::Column(Column::Text(names))));
        columns
    }

    fn each_batch<T: Send>(
        &self,
        format: impl Fn(Vec<Cells>) -> T + Sync,
        write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Remarks> {
        self.model.score(self.source, &self.ask, |scored| format(self.predict(scored)), write)
    }

    fn write_text(&self, dialect: Dialect, name: &Path, mut out: impl Write + Send) -> Result<Remarks> {
        let rows = TextRows::new(dialect, &self.names, &self.model.classes);
        let mut put = |text: &str| out.write_all(text.as_bytes()).map_err(Error::io(name));
        // Nothing is written until the first rows have been read without fault.
        let mut opening = Some(rows.opening.as_str());
        let put_rows = |text: String| match opening.take_if(|_| !text.is_empty()) {
            Some(opening) => put(&[opening, &text[usize::from(dialect.json)..]].concat()),
            None => put(&text),
        };
        let mut remarks = self.each_batch(|batch| rows.format(&batch), put_rows)?;
        put(&[opening.unwrap_or_default(), rows.closing].concat())?;
        if rows.guarded.into_inner() {
            remarks.notes.push(
                "text that a spreadsheet would run as a formula got an apostrophe in front. --verbatim turns that off"
                    .into(),
            );
        }
        Ok(remarks)
    }

    fn write_parquet(&self, name: &Path, out: impl Write + Send) -> Result<Remarks> {
        let rows = ParquetRows::new(self)?;
        let fault = |error| Error::io(name)(parquet::cause(error));
        let mut writer = rows.writer(out).map_err(fault)?;
        let remarks = self.each_batch(|columns| rows.batch(columns), |batch| writer.write(&batch).map_err(fault))?;
        writer.close().map(|_| remarks).map_err(fault)
    }
}
