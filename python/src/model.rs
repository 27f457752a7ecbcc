//! The fitted model.

use crate::data::{Data, lend};
use crate::labels::Examples;
use crate::runner::{run, to_python};
use crate::words;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use std::path::PathBuf;
use std::sync::Arc;
use wlogit::{Ask, Cancel, Evidence, Remarks, Scored, Source};

/// A fitted model.
#[pyclass(frozen, module = "wlogit._core")]
pub struct Model(pub Arc<wlogit::Model>);

impl From<wlogit::Model> for Model {
    fn from(model: wlogit::Model) -> Self {
        Self(model.into())
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

/// One row for each intercept.
fn rows_of(coefficients: &Bound<PyAny>, intercepts: &[f64]) -> PyResult<Vec<Vec<f64>>> {
    let values = lend::<f64>(coefficients)?;
    let width = values.len() / intercepts.len().max(1);
    Ok((0..intercepts.len()).map(|row| values[row * width..][..width].to_vec()).collect())
}

/// A model with these classes and parameters. It makes its features as `model` does, or takes them as they are.
#[pyfunction]
pub fn with_parameters(
    model: Option<&Model>,
    classes: (Vec<String>, String),
    coefficients: &Bound<PyAny>,
    intercepts: Vec<f64>,
) -> PyResult<Model> {
    let rows = rows_of(coefficients, &intercepts)?;
    let changed =
        wlogit::Model::with_outputs(model.map(|model| &*model.0), rows, intercepts).with_classes(classes.0, classes.1);
    match changed.inconsistency() {
        Some(_) => Err(PyValueError::new_err("coef_ and intercept_ must be finite, and fit classes_ and the features")),
        None => Ok(changed.into()),
    }
}

impl Model {
    fn source(&self, data: &Data) -> wlogit::Result<Source> {
        data.source(&self.0.read_options(Default::default()))
    }

    fn score<T: Send>(
        &self,
        py: Python,
        data: &Data,
        ask: Ask,
        map: impl Fn(Scored) -> T + Send + Sync,
        consume: impl FnMut(T) -> wlogit::Result<()> + Send,
    ) -> PyResult<Remarks> {
        run(py, |cancel| self.0.score(&self.source(data)?, &Ask { cancel: cancel.clone(), ..ask }, map, consume))
    }

    fn evidence(
        &self,
        examples: Option<&Examples>,
        plot: Option<wlogit::Plot>,
        cancel: &Cancel,
    ) -> wlogit::Result<Option<Evidence>> {
        let Some(examples) = examples else { return Ok(None) };
        let (source, ask) = examples.open(&self.0, cancel)?;
        Evidence::gather(&self.0, &source, ask, &[], plot).map(Some)
    }

    fn values(&self, what: &str, logits: Vec<f64>) -> Vec<f64> {
        let model = &self.0;
        let rows = || logits.chunks(model.outputs());
        match what {
            "logits" => logits,
            "classes" => rows().map(|z| wlogit::Model::class_of(z) as f64).collect(),
            "probabilities" => model.probabilities(&logits),
            _ => {
                let classes = model.classes.len();
                let of_row = |(z, p)| (0..classes).map(wlogit::Model::log_probability(z, p));
                rows().zip(model.probabilities(&logits).chunks(classes)).flat_map(of_row).collect()
            }
        }
    }

    fn fill<T: Element + Send>(
        &self,
        py: Python,
        data: &Data,
        what: &str,
        out: PyBuffer<T>,
        narrow: fn(Vec<f64>) -> Vec<T>,
    ) -> PyResult<Remarks> {
        let misfit = || wlogit::Error::Input("the output array does not fit".into());
        if out.readonly() || !out.is_c_contiguous() {
            return Err(to_python(misfit()));
        }
        let mut rest: &mut [T] = match out.item_count() {
            0 => &mut [],
            // SAFETY: the package has just made this array, and nothing else refers to it.
            count => unsafe { std::slice::from_raw_parts_mut(out.buf_ptr().cast(), count) },
        };
        let store = |values: Vec<T>| {
            rest.split_off_mut(..values.len()).map(|place| place.copy_from_slice(&values)).ok_or_else(misfit)
        };
        self.score(py, data, Ask::default(), |scored| narrow(self.values(what, scored.logits)), store)
    }
}

#[pymethods]
impl Model {
    #[new]
    fn from_json(json: &[u8]) -> PyResult<Self> {
        wlogit::Model::from_json(json, "the pickled model").map(Self::from).map_err(to_python)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let mut json = Vec::new();
        self.0.write_json(&mut json)?;
        Ok((PyBytes::new(py, &json),))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| wlogit::Model::load(path)).map(Self::from).map_err(to_python)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run(py, |_| self.0.save(path))
    }

    /// With any number of outputs. It is good for their logits alone.
    fn with_outputs(&self, coefficients: &Bound<PyAny>, intercepts: Vec<f64>) -> PyResult<Self> {
        let rows = rows_of(coefficients, &intercepts)?;
        if rows.first().is_none_or(|row| row.len() != self.0.width()) {
            return Err(PyValueError::new_err("the coefficients do not fit the features"));
        }
        Ok(wlogit::Model::with_outputs(Some(&self.0), rows, intercepts).into())
    }

    /// For two classes and an array, whose last column stood for the intercept.
    fn with_intercept(&self, coefficients: Vec<f64>, intercept: f64) -> Self {
        wlogit::Model::with_outputs(Some(&self.0), vec![coefficients], vec![intercept]).into()
    }

    /// With the path that another model has, and its own penalty marked there.
    fn with_path_of(&self, other: &Self) -> Self {
        let mut path = other.0.path.clone();
        if let Some(path) = &mut path {
            let distance = |step: usize| (path.lambdas[step] - self.0.penalty.lambda).abs();
            path.chosen = (0..path.lambdas.len()).min_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap_or(0);
        }
        wlogit::Model { path, ..wlogit::Model::clone(&self.0) }.into()
    }

    fn summary(&self, py: Python, format: &str) -> PyResult<String> {
        run(py, |_| Ok(self.0.summary_as(wlogit::cli::choice("format", format)?)))
    }

    fn tests(&self, py: Python) -> PyResult<String> {
        run(py, |_| Ok(json(&self.0.tests())))
    }

    fn compare(&self, bigger: &Self) -> PyResult<String> {
        self.0.compare(&bigger.0).map(|test| json(&test)).map_err(to_python)
    }

    /// The effects as JSON, and notes.
    fn margins(&self, py: Python, data: &Data) -> PyResult<(String, Vec<String>)> {
        let margins = run(py, |cancel| {
            self.0.margins_with(&self.source(data)?, &Ask { cancel: cancel.clone(), ..Ask::default() })
        })?;
        Ok((json(&margins.effects), words::notes(margins.notes)))
    }

    fn to_sql(&self, dialect: &str, table: &str) -> PyResult<String> {
        wlogit::cli::choice("dialect", dialect).and_then(|dialect| self.0.to_sql(dialect, table)).map_err(to_python)
    }

    fn to_onnx(&self, path: PathBuf) -> PyResult<()> {
        self.0.to_onnx().and_then(|bytes| wlogit::save(&path, &bytes)).map_err(to_python)
    }

    /// The metrics as JSON, and notes.
    fn evaluate(
        &self,
        py: Python,
        examples: &Examples,
        threshold: Option<f64>,
        top_k: Option<usize>,
    ) -> PyResult<(String, Vec<String>)> {
        let (metrics, remarks) = run(py, |cancel| {
            let (source, ask) = examples.open(&self.0, cancel)?;
            self.0.measure(&source, &Ask { threshold, top_k, ..ask })
        })?;
        Ok((json(&metrics), words::notes(remarks.in_words())))
    }

    fn plot(&self, py: Python, kind: &str, path: PathBuf, examples: Option<&Examples>) -> PyResult<()> {
        run(py, |cancel| {
            let plot: wlogit::Plot = kind.parse()?;
            plot.draw(&self.0, self.evidence(examples, Some(plot), cancel)?.as_ref())?.save(path)
        })
    }

    fn report(&self, py: Python, path: PathBuf, examples: Option<&Examples>) -> PyResult<()> {
        run(py, |cancel| {
            wlogit::save(&path, wlogit::page(&self.0, self.evidence(examples, None, cancel)?.as_ref()).as_bytes())
        })
    }

    /// Everything but the parameters, as JSON.
    fn facts(&self) -> String {
        let wlogit::Model { classes, features, penalty, fit, design, .. } = &*self.0;
        json(&serde_json::json!({
            "classes": classes,
            "class_type": design.labels.data_type,
            "features": features,
            "columns": design.table().map(|table| table.column_names()),
            "left_out": design.table().map(|table| &table.left_out),
            "penalty": penalty,
            "fit": {"status": fit.status, "iterations": fit.iterations, "parameters": fit.parameters, "observations": fit.observations},
        }))
    }

    #[getter]
    fn width(&self) -> usize {
        self.0.width()
    }

    #[getter]
    fn intercepts(&self) -> Vec<f64> {
        self.0.intercepts.clone()
    }

    /// Row after row, as f64.
    fn coefficients<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        PyByteArray::new(py, bytemuck::cast_slice(&self.0.coefficients.concat()))
    }

    /// A file has to be read for that.
    fn count_rows(&self, py: Python, data: &Data) -> PyResult<usize> {
        let mut rows = data.rows().unwrap_or(0);
        if data.rows().is_none() {
            let add = |more: usize| {
                rows += more;
                Ok(())
            };
            self.score(py, data, Ask::default(), |scored| scored.logits.len() / self.0.outputs(), add)?;
        }
        Ok(rows)
    }

    /// Fills `out`, an array of floats, with "logits", "probabilities", "log probabilities" or "classes". Returns notes.
    fn predict(&self, py: Python, data: &Data, what: &str, out: &Bound<PyAny>) -> PyResult<Vec<String>> {
        let remarks = match out.getattr("itemsize")?.extract::<usize>()? {
            4 => self
                .fill(py, data, what, PyBuffer::get(out)?, |values| values.iter().map(|&value| value as f32).collect()),
            8 => self.fill(py, data, what, PyBuffer::get(out)?, |values| values),
            size => Err(PyValueError::new_err(format!("the output array has items of {size} bytes"))),
        };
        Ok(words::notes(remarks?.in_words()))
    }

    fn reasons(&self, py: Python, data: &Data, count: u8) -> PyResult<Vec<Vec<String>>> {
        let of_batch = |Scored { reasons, logits, .. }| {
            let of_row = |row: usize| {
                reasons
                    .iter()
                    .map(|names| names.levels[names.codes[row] as usize].clone())
                    .filter(|name| !name.is_empty())
                    .collect()
            };
            Vec::<Vec<String>>::from_iter((0..logits.len() / self.0.outputs()).map(of_row))
        };
        let mut all = Vec::new();
        self.score(py, data, Ask { reasons: count.into(), ..Ask::default() }, of_batch, |rows| {
            all.extend(rows);
            Ok(())
        })?;
        Ok(all)
    }
}
