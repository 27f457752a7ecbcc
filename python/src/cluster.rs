//! The two ends of a fit on a cluster. Python carries the bytes between them.

use crate::data::Data;
use crate::model::Model;
use crate::runner::{self, run, to_python};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use std::sync::OnceLock;
use wlogit::cluster::{self, Transport};

/// One shard.
#[pyclass(module = "wlogit._core")]
pub struct Worker(cluster::Worker);

#[pymethods]
impl Worker {
    #[new]
    fn new(table: &Data, options: &str) -> PyResult<Self> {
        let worker = || {
            Ok(cluster::Worker::new(table.source(&Default::default())?, runner::options(options, &Default::default())?))
        };
        worker().map(Self).map_err(to_python)
    }

    fn answer<'py>(&mut self, py: Python<'py>, message: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &run(py, |cancel| self.0.answer(message, cancel))?))
    }
}

struct Callback {
    broadcast: Py<PyAny>,
    failure: OnceLock<PyErr>,
}

impl Transport for Callback {
    fn broadcast(&self, message: Vec<u8>, sets_up: bool) -> wlogit::Result<Vec<Vec<u8>>> {
        let answers = Python::attach(|py| {
            self.broadcast.call1(py, (PyBytes::new(py, &message), sets_up))?.extract::<Vec<PyBackedBytes>>(py)
        });
        answers.map(|answers| answers.iter().map(|answer| answer.to_vec()).collect()).map_err(|error| {
            drop(self.failure.set(error));
            wlogit::Error::Cancelled
        })
    }
}

/// `broadcast(message, sets_up)` returns every worker's answer. What it raises is raised here.
#[pyfunction]
pub fn train_on_cluster(
    py: Python,
    preview: &Data,
    broadcast: Py<PyAny>,
    options: &str,
) -> PyResult<(Model, Vec<String>)> {
    let transport = Callback { broadcast, failure: OnceLock::new() };
    let trained = run(py, |cancel| {
        let options = runner::options(options, cancel)?;
        cluster::train(&preview.source(&Default::default())?, &transport, &options)
    });
    transport
        .failure
        .into_inner()
        .map_or(trained, Err)
        .map(|trained| (trained.model.into(), crate::words::notes(trained.notes)))
}
