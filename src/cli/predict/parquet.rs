//! Predictions as Parquet.

use super::{Cells, Job};
use crate::read::{Column, Source, Text};
use crate::{Model, Result};
use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, UInt32Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use std::io::Write;
use std::sync::Arc;

pub struct ParquetRows {
    schema: SchemaRef,
    /// In the type that the labels had in training.
    classes: ArrayRef,
}

fn typed_classes(model: &Model) -> ArrayRef {
    let names: ArrayRef = Arc::new(StringArray::from_iter_values(&model.classes));
    let data_type = model.design.labels.data_type.parse().unwrap_or(DataType::Utf8);
    arrow_cast::cast(&names, &data_type).ok().filter(|typed| typed.logical_null_count() == 0).unwrap_or(names)
}

impl ParquetRows {
    pub fn new(job: &Job) -> Result<Self> {
        let classes = typed_classes(job.model);
        let mut types = Vec::new();
        if let Source::Table(table) = job.source {
            let stored = table.find_all(&job.ask.keep)?.into_iter().map(|column| table.data_type(column));
            types.extend(stored.map(|stored| stored.unwrap_or(DataType::Utf8)));
        }
        for cells in &job.predict(Default::default())[..] {
            types.push(match cells {
                Cells::Classes(_) => classes.data_type().clone(),
                Cells::Probabilities(_, width) => {
                    types.extend(vec![DataType::Float64; *width]);
                    continue;
                }
                Cells::Column(_) => DataType::Utf8,
            });
        }
        types.resize(job.names.len(), DataType::Utf8);
        let fields = job.names.iter().zip(types).map(|(name, data_type)| Field::new(name, data_type, true));
        Ok(Self { schema: Arc::new(Schema::new(Vec::from_iter(fields))), classes })
    }

    pub fn writer<W: Write + Send>(&self, out: W) -> Result<ArrowWriter<W>, ParquetError> {
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for field in self.schema.fields().iter().filter(|field| field.data_type().is_floating()) {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
        ArrowWriter::try_new(out, self.schema.clone(), Some(properties.build()))
    }

    pub fn batch(&self, columns: Vec<Cells>) -> RecordBatch {
        let mut arrays: Vec<ArrayRef> = Vec::new();
        for cells in columns {
            let array = match cells {
                Cells::Column(Column::Stored(array)) => array,
                Cells::Column(column) => {
                    let Text { codes, levels } = column.text();
                    let cells = codes.iter().map(|&code| Some(&levels[code as usize]).filter(|cell| !cell.is_empty()));
                    Arc::new(cells.collect::<StringArray>())
                }
                Cells::Classes(classes) => {
                    arrow_select::take::take(&self.classes, &UInt32Array::from(classes), None).expect("classes")
                }
                Cells::Probabilities(values, width) => {
                    for first in 0..width {
                        arrays.push(Arc::new(Float64Array::from_iter_values(
                            values.iter().skip(first).step_by(width).copied(),
                        )));
                    }
                    continue;
                }
            };
            arrays.push(array);
        }
        RecordBatch::try_new(self.schema.clone(), arrays).expect("the columns follow the schema")
    }
}

/// Keeps the system's own reason, such as a full disk.
pub fn cause(error: ParquetError) -> std::io::Error {
    match error {
        ParquetError::External(error) => {
            error.downcast::<std::io::Error>().map_or_else(std::io::Error::other, |error| *error)
        }
        other => std::io::Error::other(other),
    }
}
