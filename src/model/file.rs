//! The model file: JSON whose numbers read back exactly, written whole or not at all.

use super::Model;
use crate::design::Layout;
use crate::error::{bad_input, printable};
use crate::output::write_atomically;
use crate::{Error, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

const FORMAT: &str = "wlogit-model";
const VERSION: u64 = 2;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// Coefficients that one thread turns into text at a time.
const NUMBERS_PER_RUN: usize = 1 << 13;

#[derive(Serialize)]
struct Versioned<'a, Extra> {
    format: &'a str,
    version: u64,
    #[serde(flatten)]
    model: &'a Model,
    #[serde(flatten)]
    extra: Extra,
}

#[derive(Deserialize)]
struct Version {
    format: Option<String>,
    version: Option<u64>,
}

fn content(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start()
}

/// A stretch of one row, with the punctuation that goes before it.
struct Run<'a> {
    opening: &'static str,
    numbers: &'a [f64],
}

impl Run<'_> {
    fn text(&self) -> serde_json::Result<Vec<u8>> {
        let mut text = Vec::with_capacity(24 * self.numbers.len());
        text.extend(self.opening.as_bytes());
        for (position, number) in self.numbers.iter().enumerate() {
            if position > 0 {
                text.push(b',');
            }
            serde_json::to_writer(&mut text, number)?;
        }
        Ok(text)
    }
}

/// Writes a JSON list of lists. While one batch of runs is written, the other cores turn the next into text.
fn write_rows(rows: &[Vec<f64>], out: &mut impl Write) -> std::io::Result<()> {
    let mut runs = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        for start in (0..row.len().max(1)).step_by(NUMBERS_PER_RUN) {
            let opening = match (index, start) {
                (0, 0) => "[[",
                (_, 0) => "],[",
                _ => ",",
            };
            runs.push(Run { opening, numbers: &row[start..row.len().min(start + NUMBERS_PER_RUN)] });
        }
    }
    let run_length = rows[0].len().clamp(1, NUMBERS_PER_RUN);
    let runs_per_task = NUMBERS_PER_RUN / run_length;
    let text_of = |batch: &[Run]| -> serde_json::Result<Vec<Vec<u8>>> {
        batch.par_iter().with_min_len(runs_per_task).map(Run::text).collect()
    };
    let mut batches = runs.chunks(4 * rayon::current_num_threads() * runs_per_task);
    let mut ready = text_of(batches.next().expect("a row"))?;
    for batch in batches {
        let mut next = Ok(Vec::new());
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| next = text_of(batch));
            ready.iter().try_for_each(|text| out.write_all(text))
        })?;
        ready = next?;
    }
    ready.iter().try_for_each(|text| out.write_all(text))?;
    out.write_all(b"]]")
}

impl Model {
    /// Writes the model as JSON.
    pub fn write_json(&self, out: impl Write) -> std::io::Result<()> {
        self.write_json_with((), out)
    }

    /// The same, followed by the fields of `extra`.
    pub(crate) fn write_json_with(&self, extra: impl Serialize, mut out: impl Write) -> std::io::Result<()> {
        let model = &self.without_coefficients();
        let facts = serde_json::to_vec(&Versioned { format: FORMAT, version: VERSION, model, extra })?;
        out.write_all(facts.strip_suffix(b"}").expect("an object"))?;
        out.write_all(b",\"coefficients\":")?;
        write_rows(&self.coefficients, &mut out)?;
        out.write_all(b"}\n")?;
        out.flush()
    }

    fn without_coefficients(&self) -> Self {
        Self {
            classes: self.classes.clone(),
            features: self.features.clone(),
            coefficients: Vec::new(),
            intercepts: self.intercepts.clone(),
            standard_errors: self.standard_errors.clone(),
            covariance: self.covariance.clone(),
            moments: self.moments.clone(),
            penalty: self.penalty.clone(),
            fit: self.fit.clone(),
            path: self.path.clone(),
            design: self.design.clone(),
        }
    }

    /// Saves the model. If that fails, a file that was there is as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), |out| self.write_json(out).map_err(Error::io(&path)))
    }

    /// Opens a saved model.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let read = || {
            let mut file = BufReader::new(std::fs::File::open(&path)?);
            // A data file in the model's place may be huge, and its start is enough to refuse it.
            let mut bytes = file.fill_buf()?.to_vec();
            if content(&bytes).first().is_none_or(|&first| first == b'{') {
                file.get_mut().read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        };
        let bytes = read().map_err(Error::io(&path))?;
        Self::from_json(&bytes, &printable(&path.as_ref().to_string_lossy()))
    }

    /// Reads a model's JSON. `name` stands for it in messages.
    pub fn from_json(bytes: &[u8], name: &str) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::Input(format!(
                "{name} is damaged: {}. Restore it, or train the model again",
                printable(&cause.to_string())
            ))
        };
        let foreign =
            || Error::Input(format!("{name} is not a wlogit model. Give the file that `wlogit train -o` wrote"));
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        if !content(bytes).starts_with(b"{") {
            return Err(foreign());
        }
        let Version { format, version } = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        let model: serde_json::Result<Self> = match version.filter(|_| format.as_deref() == Some(FORMAT)) {
            Some(VERSION) => serde_json::from_slice(bytes),
            Some(1) => super::version_1::read(bytes),
            Some(newer) if newer > VERSION => {
                bad_input!(
                    "{name} has format version {newer}, which is newer than this wlogit reads ({VERSION}). Upgrade wlogit"
                )
            }
            _ => return Err(foreign()),
        };
        let model = model.map_err(|error| damaged(&error))?;
        model.inconsistency().map_or(Ok(model), |cause| Err(damaged(&cause)))
    }

    /// What is wrong with its shapes, if anything is.
    #[doc(hidden)]
    pub fn inconsistency(&self) -> Option<&'static str> {
        let outputs = if self.classes.len() == 2 { 1 } else { self.classes.len() };
        if self.classes.len() < 2 || self.intercepts.len() != outputs || self.coefficients.len() != outputs {
            return Some("its classes, coefficients and intercepts differ in number");
        }
        let width = self.width();
        let design_fits = match &self.design.layout {
            Layout::Array { first_index } => first_index.is_none_or(|index| index <= 1),
            Layout::Table(table) => {
                table.is_consistent() && table.spans().last().map_or(0, |span| span.sparse.end) == width
            }
        };
        let errors_fit = self.standard_errors.as_ref().is_none_or(|errors| {
            (errors.intercepts.len(), errors.coefficients.len()) == (outputs, outputs)
                && errors.coefficients.iter().all(|row| row.len() == width)
        });
        let path_fits = self.path.as_ref().is_none_or(|path| {
            let lists = [&path.log_loss, &path.standard_errors]
                .into_iter()
                .chain(path.features.iter().map(|feature| &feature.standardized));
            let in_model = path.features.iter().all(|feature| feature.feature < width && feature.output < outputs);
            let is_positive = path.lambdas.iter().all(|&lambda| lambda > 0.0);
            in_model
                && is_positive
                && path.chosen < path.lambdas.len()
                && lists.map(Vec::len).all(|length| length == path.lambdas.len())
        });
        let names_fit = self.features.as_ref().is_none_or(|names| names.len() == width);
        let covariance_fits =
            self.covariance.as_ref().is_none_or(|covariance| covariance.is_consistent(outputs * (1 + width)));
        let moments_fit = self.moments.as_ref().is_none_or(|moments| {
            [moments.means.len(), moments.deviations.len(), moments.class_weights.len()]
                == [width, width, self.classes.len()]
        });
        let fits = design_fits
            && covariance_fits
            && moments_fit
            && path_fits
            && !self.fit.history.is_empty()
            && errors_fit
            && names_fit
            && self.coefficients.iter().all(|row| row.len() == width);
        (!fits).then_some("its features, coefficients and encoder do not match")
    }
}
