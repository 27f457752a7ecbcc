//! Python's labels, and labelled data for a fitted model.

use crate::data::{Data, Extras, lend};
use crate::runner::{run, to_python};
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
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

    /// From a table whose one column is text without gaps. Any other gives `None`.
    #[staticmethod]
    fn of_text(py: Python, table: &Data) -> PyResult<Option<Self>> {
        let Some(columns) = table.only_column() else { return Ok(None) };
        let cells = columns.iter().map(|column| -> Option<Box<dyn Iterator<Item = &str> + Send>> {
            Some(match column.data_type() {
                _ if column.null_count() > 0 => None?,
                DataType::Utf8View => Box::new(column.as_string_view().iter().flatten()),
                DataType::LargeUtf8 => Box::new(column.as_string::<i64>().iter().flatten()),
                _ => Box::new(column.as_string_opt::<i32>()?.iter().flatten()),
            })
        });
        let Some(cells) = cells.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let wlogit::Labels { names, codes } =
            run(py, |_| wlogit::Labels::from_names("y", cells.into_iter().flatten()))?;
        let mut sorted = names.clone();
        sorted.sort();
        let ranks = Vec::from_iter(names.iter().map(|name| sorted.partition_point(|other| other < name) as f32));
        let codes = Vec::from_iter(codes.iter().map(|&code| ranks[code as usize])).into();
        Ok(Some(Self(wlogit::Labels { names: sorted, codes })))
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.0.names.clone()
    }

    /// Each row's class, as f32.
    fn codes<'py>(&self, py: Python<'py>) -> Bound<'py, pyo3::types::PyBytes> {
        pyo3::types::PyBytes::new(py, bytemuck::cast_slice(&self.0.codes))
    }
}

/// Features, with labels that are spelt as the model's classes are. Without labels, the data holds the target.
#[pyclass(frozen, module = "wlogit._core")]
pub struct Examples {
    data: Py<Data>,
    labels: Option<wlogit::Labels>,
    target: Option<String>,
}

#[pymethods]
impl Examples {
    #[new]
    fn new(data: Py<Data>, labels: Option<&Labels>, names: Vec<String>, target: Option<String>) -> Self {
        Self { data, labels: labels.map(|labels| wlogit::Labels { names, codes: labels.0.codes.clone() }), target }
    }
}

impl Examples {
    pub fn open(&self, model: &wlogit::Model, cancel: &Cancel) -> wlogit::Result<(Source, Ask)> {
        let mut columns = ColumnOptions { target: self.target.clone(), ..ColumnOptions::default() };
        let extras = Extras { labels: self.labels.clone(), ..Extras::default() };
        let source = self.data.get().labelled(extras, &mut columns, &model.read_options(Default::default()))?;
        Ok((source, Ask { target: columns.target, cancel: cancel.clone(), ..Ask::default() }))
    }
}
