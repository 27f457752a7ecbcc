//! Results go to stdout, and notes to stderr. Users' text is made printable on the way.

use crate::error::printable;
use crate::{Error, Result};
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

    pub fn remarks(self, remarks: &crate::Remarks) {
        self.notes(&remarks.notes);
        for warning in &remarks.warnings {
            self.warn(warning);
        }
    }

    pub fn warn_of(self, model: &crate::Model) {
        crate::show::summary::warning(model).inspect(|warning| self.warn(warning));
    }

    /// Prints a result, as JSON or as text.
    pub fn result(self, value: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&if self.json { serde_json::to_string_pretty(value).expect("plain data") } else { text() })
    }
}

pub fn print(text: &str) -> Result<()> {
    writeln!(std::io::stdout().lock(), "{}", text.trim_end()).map_err(Error::io("standard output"))
}
