//! Fitting, and the fitted model.

use crate::data::{Data, lend};
use crate::labels::{Examples, Labels};
use crate::runner::{self, run, to_python};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use std::path::PathBuf;
use wlogit::{Ask, Cancel, Evidence, Scored};

/// A fitted model.
#[pyclass(frozen, module = "wlogit._core")]
pub struct Model(pub wlogit::Model);

/// Returns the model, whose classes get the given names and type, and notes on how it was made.
#[pyfunction]
pub fn train(
    data: &Bound<Data>,
    labels: &Labels,
    typed_classes: (Vec<String>, String),
    weights: Option<&Bound<PyAny>>,
    folds: Option<&Bound<PyAny>>,
    validation: Option<&Examples>,
    options: &str,
) -> PyResult<(Model, Vec<String>)> {
    let (classes, data_type) = typed_classes;
    let (weights, folds, py, data) =
        (weights.map(lend).transpose()?, folds.map(lend).transpose()?, data.py(), data.get());
    run(py, |cancel| {
        let mut options = wlogit::Options { folds, ..runner::options(options, cancel)? };
        // Python has settled which labels are the same and in what order they come, so the fit sees only numbers.
        let numbered = wlogit::Labels {
            names: (0..classes.len()).map(|class| class.to_string()).collect(),
            codes: labels.0.codes.clone(),
        };
        let source = data.labelled(
            if classes.len() > 1 { numbered } else { wlogit::Labels { names: classes.clone(), ..numbered } },
            weights,
            &mut options.columns,
            &Default::default(),
        )?;
        options.validation =
            validation.map(|examples| examples.like_training(&classes, &options.columns)).transpose()?;
        let wlogit::Trained { model, notes } = wlogit::train(&source, &options)?;
        if model.classes.len() < classes.len() {
            return Err(wlogit::Error::Input("a class has no weight. Training needs rows of every class".into()));
        }
        Ok((Model(model.with_classes(classes, data_type)), notes))
    })
}

/// The name that stands before the tilde.
#[pyfunction]
pub fn target_of(formula: String) -> PyResult<Option<String>> {
    wlogit::ColumnOptions { formula: Some(formula), ..Default::default() }.target_name().map_err(to_python)
}

impl Model {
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
}

#[pymethods]
impl Model {
    #[new]
    fn from_json(json: &[u8]) -> PyResult<Self> {
        wlogit::Model::from_json(json, "the pickled model").map(Self).map_err(to_python)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let mut json = Vec::new();
        self.0.write_json(&mut json)?;
        Ok((PyBytes::new(py, &json),))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| wlogit::Model::load(path)).map(Self).map_err(to_python)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(to_python)
    }

    fn summary(&self) -> String {
        self.0.summary()
    }

    /// The metrics as JSON, and notes.
    fn evaluate(
        &self,
        py: Python,
        examples: &Examples,
        threshold: Option<f64>,
        top_k: Option<usize>,
    ) -> PyResult<(String, Vec<String>)> {
        let (metrics, notes) = run(py, |cancel| {
            let (source, ask) = examples.open(&self.0, cancel)?;
            self.0.measure(&source, &Ask { threshold, top_k, ..ask })
        })?;
        Ok((serde_json::to_string(&metrics).expect("plain data"), notes))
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

    /// Everything but the coefficients, as JSON.
    fn facts(&self) -> String {
        let wlogit::Model { classes, features, intercepts, penalty, fit, path, design, .. } = &self.0;
        let facts = serde_json::json!({
            "classes": classes,
            "class_type": design.labels.data_type,
            "features": features,
            "columns": design.table().map(|table| table.column_names()),
            "left_out": design.table().map(|table| &table.left_out),
            "intercepts": intercepts,
            "penalty": penalty,
            "fit": fit,
            "path": path,
        });
        facts.to_string()
    }

    /// Row after row, as f64.
    fn coefficients<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        PyByteArray::new(py, bytemuck::cast_slice(&self.0.coefficients.concat()))
    }

    /// Fills `out`, an f64 array, with "logits", "probabilities", "log probabilities" or "classes". Returns notes.
    fn predict(&self, py: Python, data: &Data, what: &str, out: PyBuffer<f64>) -> PyResult<Vec<String>> {
        let (model, classes) = (&self.0, self.0.classes.len());
        let width = match what {
            "logits" => model.outputs(),
            "classes" => 1,
            _ => classes,
        };
        if out.readonly() || !out.is_c_contiguous() || out.item_count() != data.rows() * width {
            return Err(PyValueError::new_err("the output array does not fit"));
        }
        // SAFETY: the package has just made this array, and nothing else refers to it.
        let mut rest = if data.rows() == 0 {
            &mut [][..]
        } else {
            unsafe { std::slice::from_raw_parts_mut(out.buf_ptr().cast::<f64>(), out.item_count()) }
        };
        let convert = |Scored { logits, .. }| match what {
            "logits" => logits,
            "classes" => logits.chunks(model.outputs()).map(|z| wlogit::Model::class_of(z) as f64).collect(),
            "probabilities" => model.probabilities(&logits),
            _ => (logits.chunks(model.outputs()).zip(model.probabilities(&logits).chunks(classes)))
                .flat_map(|(z, p)| (0..classes).map(wlogit::Model::log_probability(z, p)))
                .collect(),
        };
        let store = |values: Vec<f64>| {
            rest.split_off_mut(..values.len()).expect("a place for each row").copy_from_slice(&values);
            Ok(())
        };
        run(py, |cancel| {
            model.score(
                &data.source(&model.read_options(Default::default()))?,
                &Ask { cancel: cancel.clone(), ..Ask::default() },
                convert,
                store,
            )
        })
        .map(|remarks| remarks.notes)
    }
}
