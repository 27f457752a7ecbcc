//! Results go to stdout, and notes to stderr. Users' text is made printable on the way.

use crate::error::printable;
use crate::{Error, Result};
use comfy_table::{CellAlignment, Table, presets};
use std::io::Write;

#[derive(Clone, Copy)]
pub struct Screen {
    pub json: bool,
    pub quiet: bool,
}

impl Screen {
    pub fn notes(self, notes: &[String]) {
        for note in notes.iter().filter(|_| !self.quiet) {
            drop(writeln!(std::io::stderr(), "note: {}", printable(note)));
        }
    }

    /// Shown even with `--quiet`.
    pub fn warn(self, warning: &str) {
        drop(writeln!(std::io::stderr(), "warning: {}", printable(warning)));
    }

    pub fn warn_of(self, model: &crate::Model) {
        warning_of(model).inspect(|warning| self.warn(warning));
    }

    /// Prints a result, as JSON or as text.
    pub fn result(self, value: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&if self.json { serde_json::to_string_pretty(value).expect("plain data") } else { text() })
    }
}

pub fn warning_of(model: &crate::Model) -> Option<String> {
    (model.fit.status != crate::Status::Converged)
        .then(|| format!("this model did not converge: its status is {}", model.fit.status))
}

pub fn print(text: &str) -> Result<()> {
    writeln!(std::io::stdout().lock(), "{}", text.trim_end()).map_err(Error::io("standard output"))
}

/// Aligned columns: the first `left` of them to the left, the others to the right.
pub fn table(left: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < left { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt() + "\n"
}

/// Names on the left, and values beside them.
pub fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(2, pairs.into_iter().map(|(name, value)| vec![name.into(), value]))
}

/// Six decimals, or six digits and an exponent where decimals would hide them.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        1e-3..1e7 => format!("{value:.6}"),
        _ => format!("{value:.5e}"),
    }
}

pub fn duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", 1e3 * seconds) } else { format!("{seconds:.2} s") }
}
