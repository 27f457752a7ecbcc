//! Fitting.

use crate::data::{Data, Extras, lend};
use crate::labels::Labels;
use crate::model::Model;
use crate::runner::{self, run, to_python};
use crate::words;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use wlogit::Error;

/// Returns the model, notes on how it was made, and what its path keeps of the folds' fits.
/// The model's classes get the given names and type. Without labels, the options name a column of the data.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn train<'py>(
    data: &Bound<'py, Data>,
    labels: Option<&Labels>,
    classes: Option<(Vec<String>, String)>,
    weights: Option<&Bound<PyAny>>,
    clusters: Option<&Bound<PyAny>>,
    folds: Option<&Bound<PyAny>>,
    init: Option<&Model>,
    options: &str,
) -> PyResult<(Model, Vec<String>, Bound<'py, PyByteArray>)> {
    let mut extras =
        Extras { labels: None, weights: weights.map(lend).transpose()?, clusters: clusters.map(lend).transpose()? };
    let folds = folds.map(lend).transpose()?;
    let py = data.py();
    let data = data.get();
    // Python has settled which labels are the same and in what order they come, so the fit sees only their numbers.
    let numbers = |count: usize| Vec::from_iter((0..count).map(|class| class.to_string()));
    let wlogit::Trained { mut model, notes } = run(py, |cancel| {
        let mut options = wlogit::Options { folds, ..runner::options(options, cancel)? };
        options.init = init.map(|model| model.0.clone());
        if let Some((labels, (names, _))) = labels.zip(classes.as_ref()) {
            let names = if names.len() > 1 { numbers(names.len()) } else { names.clone() };
            extras.labels = Some(wlogit::Labels { names, codes: labels.0.codes.clone() });
            options.init = init.map(|Model(model)| {
                wlogit::Model::clone(model).with_classes(numbers(model.classes.len()), String::new()).into()
            });
        }
        let source = data.labelled(extras, &mut options.columns, &Default::default())?;
        wlogit::train(&source, &options)
    })?;
    if let Some((names, data_type)) = classes {
        if model.classes.len() < names.len() {
            return Err(to_python(Error::Input(
                "a class has no row that can be used. Training needs rows of every class".into(),
            )));
        }
        model = model.with_classes(names, data_type);
    }
    let fold_fits = model.path.as_mut().map(|path| std::mem::take(&mut path.fold_fits)).unwrap_or_default();
    Ok((model.into(), words::notes(notes), PyByteArray::new(py, bytemuck::cast_slice(&fold_fits))))
}

/// The name that stands before the tilde.
#[pyfunction]
pub fn target_of(formula: String) -> PyResult<Option<String>> {
    wlogit::ColumnOptions { formula: Some(formula), ..Default::default() }.target_name().map_err(to_python)
}

/// The bytes of a size such as 8GB.
#[pyfunction]
pub fn size_of(text: &str) -> PyResult<usize> {
    wlogit::cli::size(text).map_err(|advice| to_python(Error::Usage(format!("for memory, {advice}"))))
}

/// The PCI address of each adapter that is a real GPU, by its number.
#[pyfunction]
pub fn gpu_addresses(py: Python) -> Vec<String> {
    use wlogit::engine::gpu::{AdapterKind, adapters};
    let real = || adapters().iter().take_while(|adapter| adapter.kind != AdapterKind::Software);
    py.detach(|| real().map(|adapter| adapter.info.device_pci_bus_id.clone()).collect())
}
