//! Python's arrays and tables, borrowed as they are.

use crate::runner::run;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{
    ArrayRef, DictionaryArray, Float64Array, Int32Array, RecordBatch, RecordBatchReader, StringArray, UInt64Array,
};
use arrow_schema::{Field, Schema, SchemaRef};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::sync::Arc;
use wlogit::{Array, Buffer, Dense, Order, Source, SparseLayout, Values};

/// Keeps a contiguous Python buffer alive while its values are read in place.
struct Lent<T>(PyBuffer<T>);

impl<T: Element> AsRef<[T]> for Lent<T> {
    fn as_ref(&self) -> &[T] {
        if self.0.item_count() == 0 {
            return &[];
        }
        // SAFETY: `lend` checked that it is contiguous, and pyo3 its type and alignment. It is never written here.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.item_count()) }
    }
}

pub fn lend<T: Element + Send + Sync + 'static>(array: &Bound<PyAny>) -> PyResult<Buffer<T>> {
    let buffer = PyBuffer::<T>::get(array)?;
    if !buffer.is_c_contiguous() && !buffer.is_fortran_contiguous() {
        return Err(PyValueError::new_err("the array is not contiguous"));
    }
    Ok(Buffer::new(Lent(buffer)))
}

fn values(array: &Bound<PyAny>) -> PyResult<Values> {
    if array.getattr("itemsize")?.extract::<usize>()? == 4 {
        lend(array).map(Values::F32)
    } else {
        lend(array).map(Values::F64)
    }
}

/// Features.
#[pyclass(frozen, module = "wlogit._core")]
pub struct Data(Kind);

enum Kind {
    /// With whether its values are f32.
    Array(Box<Array>, bool),
    Table(SchemaRef, Vec<RecordBatch>),
    Path(std::path::PathBuf),
}

/// What comes beside the features, with an entry for each row.
#[derive(Default)]
pub struct Extras {
    pub labels: Option<wlogit::Labels>,
    pub weights: Option<Buffer<f64>>,
    pub clusters: Option<Buffer<u64>>,
}

#[pymethods]
impl Data {
    #[staticmethod]
    fn dense(array: &Bound<PyAny>, rows: usize, columns: usize, by_row: bool) -> PyResult<Self> {
        let order = if by_row { Order::RowMajor } else { Order::ColumnMajor };
        let values = values(array)?;
        let is_f32 = matches!(values, Values::F32(_));
        Ok(Self(Kind::Array(Array::dense(Dense::new(values, rows, columns, order), None).into(), is_f32)))
    }

    #[staticmethod]
    fn sparse(
        starts: &Bound<PyAny>,
        indices: &Bound<PyAny>,
        data: &Bound<PyAny>,
        shape: (usize, usize),
        by_row: bool,
    ) -> PyResult<Self> {
        let layout = (if by_row { SparseLayout::Csr } else { SparseLayout::Csc })(lend(starts)?, lend(indices)?);
        let values = values(data)?;
        let is_f32 = matches!(values, Values::F32(_));
        Ok(Self(Kind::Array(run(data.py(), |_| Array::sparse(layout, values, shape, None))?.into(), is_f32)))
    }

    /// Takes anything that has the Arrow C stream interface.
    #[staticmethod]
    fn table(table: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of that name holds a stream, which this moves out as the interface prescribes.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
        let read = RecordBatchStreamReader::try_new(stream)
            .and_then(|reader| Ok(Kind::Table(reader.schema(), reader.collect::<Result<_, _>>()?)));
        read.map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    #[staticmethod]
    fn row(row: &Bound<pyo3::types::PyDict>) -> PyResult<Self> {
        let batch = crate::row::batch(row)?;
        Ok(Self(Kind::Table(batch.schema(), vec![batch])))
    }

    /// A table, from the columns of an array of f64 that lie one after the other.
    #[staticmethod]
    fn named(array: &Bound<PyAny>, names: Vec<String>) -> PyResult<Self> {
        let values = lend::<f64>(array)?;
        let rows = values.len() / names.len().max(1);
        let column =
            |(number, name)| (name, Arc::new(Float64Array::from(values[number * rows..][..rows].to_vec())) as ArrayRef);
        let batch = RecordBatch::try_from_iter(names.into_iter().enumerate().map(column));
        batch
            .map(|batch| Self(Kind::Table(batch.schema(), vec![batch])))
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }

    /// A file or a folder.
    #[staticmethod]
    fn path(path: std::path::PathBuf) -> Self {
        Self(Kind::Path(path))
    }

    /// Not known for a path.
    #[getter]
    pub fn rows(&self) -> Option<usize> {
        match &self.0 {
            Kind::Array(array, _) => Some(array.rows()),
            Kind::Table(_, batches) => Some(batches.iter().map(RecordBatch::num_rows).sum()),
            Kind::Path(_) => None,
        }
    }

    /// Those of an array.
    #[getter]
    fn columns(&self) -> Option<usize> {
        if let Kind::Array(array, _) = &self.0 { Some(array.columns) } else { None }
    }

    /// Whether it is an array, or a table, of nothing but f32.
    #[getter]
    fn is_f32(&self) -> bool {
        match &self.0 {
            Kind::Array(_, is_f32) => *is_f32,
            Kind::Table(schema, _) => {
                schema.fields().iter().all(|field| *field.data_type() == arrow_schema::DataType::Float32)
            }
            Kind::Path(_) => false,
        }
    }

    /// The columns' names, if it is a table.
    #[getter]
    pub fn names(&self) -> Option<Vec<String>> {
        let Kind::Table(schema, _) = &self.0 else { return None };
        Some(schema.fields().iter().map(|field| field.name().clone()).collect())
    }
}

impl Data {
    /// The parts of a table that has one column.
    pub fn only_column(&self) -> Option<Vec<ArrayRef>> {
        let Kind::Table(schema, batches) = &self.0 else { return None };
        (schema.fields().len() == 1).then(|| batches.iter().map(|batch| batch.column(0).clone()).collect())
    }

    pub fn source(&self, options: &wlogit::ReadOptions) -> wlogit::Result<Source> {
        match &self.0 {
            Kind::Array(array, _) => Ok(Source::Array(Array::clone(array))),
            Kind::Table(schema, batches) => Source::from_arrow(schema.clone(), batches.clone(), options),
            Kind::Path(path) => Source::open(&[path], None, options),
        }
    }

    /// A table gets the extras as further columns, whose names go into `columns`.
    pub fn labelled(
        &self,
        Extras { labels, weights, clusters }: Extras,
        columns: &mut wlogit::ColumnOptions,
        options: &wlogit::ReadOptions,
    ) -> wlogit::Result<Source> {
        let (schema, batches) = match &self.0 {
            Kind::Array(array, _) => {
                return Ok(Source::Array(Array { labels, weights, clusters, ..Array::clone(array) }));
            }
            Kind::Table(schema, batches) => (schema, batches),
            Kind::Path(_) => return self.source(options),
        };
        // The labels take the place of a formula's target.
        let mut of_formula = if labels.is_some() && columns.formula.is_some() { columns.target_name()? } else { None };
        let kept = Vec::from_iter(
            (0..schema.fields().len()).filter(|&column| Some(schema.field(column).name()) != of_formula.as_ref()),
        );
        let mut extras: Vec<(&mut Option<String>, &str, ArrayRef)> = Vec::new();
        if let Some(labels) = labels {
            let codes = Int32Array::from_iter_values(labels.codes.iter().map(|&code| code as i32));
            let name = if of_formula.is_some() { &mut of_formula } else { &mut columns.target };
            extras.push((
                name,
                "target",
                Arc::new(DictionaryArray::new(codes, Arc::new(StringArray::from(labels.names)))),
            ));
        }
        if let Some(weights) = weights {
            let name =
                if columns.sampling_weights.is_some() { &mut columns.sampling_weights } else { &mut columns.weights };
            extras.push((name, "sample_weight", Arc::new(Float64Array::from(weights.to_vec()))));
        }
        if let Some(clusters) = clusters {
            extras.push((&mut columns.cluster, "clusters", Arc::new(UInt64Array::from(clusters.to_vec()))));
        }
        let mut fields = Vec::from_iter(kept.iter().map(|&column| schema.fields()[column].clone()));
        for (name, usual, values) in &mut extras {
            let name = name.get_or_insert_with(|| (*usual).into());
            while fields.iter().any(|field| field.name() == name) {
                name.push('_');
            }
            fields.push(Field::new(name.as_str(), values.data_type().clone(), false).into());
        }
        let schema = Arc::new(Schema::new(fields));
        let mut top = 0;
        let mut widened = Vec::new();
        for batch in batches {
            let own = kept.iter().map(|&column| batch.column(column).clone());
            let more = extras.iter().map(|(.., values)| values.slice(top, batch.num_rows()));
            widened
                .push(RecordBatch::try_new(schema.clone(), own.chain(more).collect()).expect("columns of one length"));
            top += batch.num_rows();
        }
        Source::from_arrow(schema, widened, options)
    }
}
