//! Python's labels, and labelled data for a fitted model.

use crate::data::{Data, lend};
use crate::runner::{run, to_python};
use pyo3::prelude::*;
use wlogit::{Ask, Cancel, ColumnOptions, Source};

/// Each row's class, counted in the order of the distinct values.
#[pyclass(frozen, module = "wlogit._core")]
pub struct Labels(pub wlogit::Labels);

#[pymethods]
impl Labels {
    #[new]
    fn new(y: &Bound<PyAny>) -> PyResult<Self> {
        macro_rules! of_any_type {
            ($($type:ty),*) => {$(
                if let Ok(values) = lend::<$type>(y) {
                    return run(y.py(), |_| wlogit::Labels::from_numbers("y", values)).map(Self);
                }
            )*};
        }
        of_any_type!(i64, f64, f32, i32, u8, i8, i16, u16, u32, u64);
        Err(to_python(wlogit::Error::Input("the labels are not numbers".into())))
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.0.names.clone()
    }
}

/// Features, with labels that are spelt as the model's classes are.
#[pyclass(frozen, module = "wlogit._core")]
pub struct Examples(Py<Data>, wlogit::Labels);

#[pymethods]
impl Examples {
    #[new]
    fn new(data: Py<Data>, labels: &Labels, names: Vec<String>) -> Self {
        Self(data, wlogit::Labels { names, codes: labels.0.codes.clone() })
    }
}

impl Examples {
    pub fn open(&self, model: &wlogit::Model, cancel: &Cancel) -> wlogit::Result<(Source, Ask)> {
        let (mut columns, options) = (ColumnOptions::default(), model.read_options(Default::default()));
        let source = self.0.get().labelled(self.1.clone(), None, &mut columns, &options)?;
        Ok((source, Ask { target: columns.target, cancel: cancel.clone(), ..Ask::default() }))
    }
}
