//! `wlogit predict`

use super::flags::{self, Reading};
use super::show::Screen;
use crate::error::printable;
use crate::model::{Ask, Scored, write_atomically};
use crate::{Error, Model, Result, Source};
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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
    /// Where to write, instead of standard output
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
        let cells = Cells {
            json: screen.json,
            for_terminal: self.output.is_none() && std::io::stdout().is_terminal(),
            verbatim: self.verbatim,
            guarded: AtomicBool::new(false),
        };
        let mut notes = match &self.output {
            Some(path) => write_atomically(path, |out| self.write(&model, &source, &cells, out))?,
            None => self.write(&model, &source, &cells, &mut std::io::stdout())?,
        };
        if cells.guarded.into_inner() {
            notes.push(
                "text that a spreadsheet would run as a formula got an apostrophe in front. --verbatim turns that off"
                    .into(),
            );
        }
        screen.warn_of(&model);
        screen.notes(&notes);
        Ok(())
    }

    fn write(
        &self,
        model: &Model,
        source: &Source,
        cells: &Cells,
        out: &mut (impl Write + Send),
    ) -> Result<Vec<String>> {
        let mut names = self.keep.clone();
        names.push("prediction".into());
        match model.outputs() {
            1 => names.push("probability".into()),
            _ => names.extend(model.classes.iter().map(|class| format!("probability_{class}"))),
        }
        let names: Vec<String> = names.iter().map(|name| cells.text(name)).collect();
        // What stands before each cell, and after the last. JSON rows start with the comma that follows the row before.
        let (mut leads, end, mut opening, closing): (Vec<String>, _, _, _) = match cells.json {
            true => (names.iter().map(|name| format!(",{name}:")).collect(), "}", Some("[".to_owned()), "\n]\n"),
            false => (vec![",".into(); names.len()], "\n", Some(names.join(",") + "\n"), ""),
        };
        leads[0] = if cells.json { format!(",\n{{{}:", names[0]) } else { String::new() };

        let classes: Vec<String> = model.classes.iter().map(|class| cells.text(class)).collect();
        let format = |scored: Scored| {
            let kept = scored.kept.iter().map(|text| text.levels.iter().map(|cell| cells.text(cell)).collect());
            let kept: Vec<Vec<String>> = kept.collect();
            let (mut text, mut digits, mut p) = (String::new(), zmij::Buffer::new(), vec![0.0; classes.len()]);
            for (row, logits) in scored.logits.chunks(model.outputs()).enumerate() {
                let mut leads = leads.iter();
                let mut push = |cell: &str| text.extend([leads.next().expect("a column").as_str(), cell]);
                scored.kept.iter().zip(&kept).for_each(|(column, cells)| push(&cells[column.codes[row] as usize]));
                Model::probabilities(logits, &mut p);
                push(
                    &classes
                        [self.threshold.map_or_else(|| Model::class_of(logits), |least| usize::from(p[1] >= least))],
                );
                p[p.len() - logits.len()..].iter().for_each(|&p| push(digits.format_finite(p)));
                text.push_str(end);
            }
            text
        };
        let name = self.output.clone().unwrap_or("standard output".into());
        let mut put = |text: &str| out.write_all(text.as_bytes()).map_err(Error::io(&name));
        // Nothing is written until the first rows have been read without fault.
        let put_rows = |text: String| match opening.take_if(|_| !text.is_empty()) {
            Some(opening) => put(&(opening + &text[usize::from(cells.json)..])),
            None => put(&text),
        };
        let notes = model.score(source, &Ask { keep: self.keep.clone(), ..Ask::default() }, format, put_rows)?;
        put(&(opening.unwrap_or_default() + closing))?;
        Ok(notes)
    }
}

/// Writes users' text so that it stays text.
struct Cells {
    json: bool,
    for_terminal: bool,
    verbatim: bool,
    guarded: AtomicBool,
}

impl Cells {
    fn text(&self, cell: &str) -> String {
        if self.json {
            return serde_json::to_string(cell).expect("a string");
        }
        let mut cell = if self.for_terminal { printable(cell) } else { cell.to_owned() };
        if !self.verbatim && is_formula(&cell) {
            self.guarded.store(true, Relaxed);
            cell.insert(0, '\'');
        }
        if cell.contains([',', '"', '\n', '\r']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
    }
}

/// After a sign or an at sign, only a call or a link can do harm. So `-1`, `+44 20` and `@name` stay as they are.
fn is_formula(cell: &str) -> bool {
    let cell = cell.trim_start();
    let calls = || cell.contains(['|', '!']) || (cell.contains('(') && cell.contains(char::is_alphabetic));
    (cell.starts_with('=') && cell.len() > 1) || (cell.starts_with(['+', '-', '@']) && calls())
}
