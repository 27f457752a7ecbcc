//! A dict as a table of one row.

use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString};
use std::sync::Arc;

fn cell(value: &Bound<PyAny>) -> PyResult<ArrayRef> {
    Ok(if value.is_none() {
        Arc::new(Float64Array::new_null(1))
    } else if let Ok(text) = value.cast::<PyString>() {
        Arc::new(StringArray::from(vec![&*text.to_cow()?]))
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Arc::new(BooleanArray::from(vec![flag.is_true()]))
    } else if !value.is_instance_of::<pyo3::types::PyFloat>()
        && let Ok(whole) = value.extract::<i64>()
    {
        Arc::new(Int64Array::from(vec![whole]))
    } else if let Ok(number) = value.extract::<f64>() {
        Arc::new(Float64Array::from(vec![number]))
    } else if let Ok(list) = value.extract::<Vec<Option<f64>>>() {
        Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>([Some(list)]))
    } else {
        // Dates, times and pandas's gaps print as a file would have them.
        Arc::new(StringArray::from(vec![value.str()?.to_string()]))
    })
}

pub fn batch(row: &Bound<PyDict>) -> PyResult<RecordBatch> {
    let mut columns = Vec::new();
    for (name, value) in row {
        columns.push((name.str()?.to_string(), cell(&value)?));
    }
    RecordBatch::try_from_iter(columns).map_err(|_| PyValueError::new_err("the row has no columns"))
}
