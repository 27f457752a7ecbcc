//! Predictions as Parquet.

use super::Predictions;
use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use std::io::Write;
use std::sync::Arc;

/// The first `texts` columns hold text, and the others probabilities.
pub fn schema(names: &[String], texts: usize) -> SchemaRef {
    let field = |(index, name)| Field::new(name, if index < texts { DataType::Utf8 } else { DataType::Float64 }, true);
    Arc::new(Schema::new(names.iter().enumerate().map(field).collect::<Vec<_>>()))
}

pub fn writer<W: Write + Send>(out: W, schema: &SchemaRef) -> Result<ArrowWriter<W>, ParquetError> {
    let floats = schema.fields().iter().filter(|field| field.data_type().is_floating());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties =
        floats.fold(properties, |all, field| all.set_column_dictionary_enabled(field.name().as_str().into(), false));
    ArrowWriter::try_new(out, schema.clone(), Some(properties.build()))
}

pub fn batch(schema: &SchemaRef, classes: &[String], batch: &Predictions) -> RecordBatch {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for text in &batch.kept {
        let cells = text.codes.iter().map(|&code| Some(&text.levels[code as usize]).filter(|cell| !cell.is_empty()));
        columns.push(Arc::new(cells.collect::<StringArray>()));
    }
    columns.push(Arc::new(StringArray::from_iter_values(batch.classes.iter().map(|&class| &classes[class]))));
    let outputs = schema.fields().len() - columns.len();
    for output in 0..outputs {
        columns.push(Arc::new(Float64Array::from_iter_values(
            batch.probabilities.iter().skip(output).step_by(outputs).copied(),
        )));
    }
    RecordBatch::try_new(schema.clone(), columns).expect("the columns follow the schema")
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
