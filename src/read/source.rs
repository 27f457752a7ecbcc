//! Opens data of any format.

use super::file::DataFile;
use super::{Array, ArrayPart, Format, Labels, Libsvm, ReadOptions, Table, arrow, csv, npy, npz};
use crate::Result;
use crate::error::bad_input;
use std::path::Path;
use std::sync::Arc;

/// Data, opened and ready to be read.
pub enum Source {
    /// Named columns of any type.
    #[doc(hidden)]
    Table(Arc<dyn Table>),
    /// Bare numbers.
    Array(Array),
    /// Sparse rows as text, with their labels.
    #[doc(hidden)]
    Libsvm(Libsvm),
}

impl Source {
    /// A table in memory. It is read in place, by the same rules as a file.
    pub fn from_arrow(
        schema: arrow_schema::SchemaRef,
        batches: Vec<arrow_array::RecordBatch>,
        options: &ReadOptions,
    ) -> Result<Self> {
        Ok(Self::Table(Arc::new(arrow::Arrow::in_memory(schema, batches, options)?)))
    }

    /// Gives each row of an array, or of LIBSVM text, a weight from an NPY vector.
    pub fn with_weights_from(&self, path: &Path) -> Result<Self> {
        let (ArrayPart { name, dense, .. }, _) = npy::open(&DataFile::open(path)?)?;
        self.reweighed(move |array| {
            if (dense.rows, dense.columns) != (array.rows(), 1) {
                bad_input!("{name} must have one weight for each of the {} rows", array.rows());
            }
            Ok(Array { weights: Some(crate::linalg::tabulate(dense.rows, |row| dense.at(row, 0)).into()), ..array })
        })
    }

    pub(super) fn reweighed(&self, reweigh: impl Fn(Array) -> Result<Array> + Send + Sync + 'static) -> Result<Self> {
        match self {
            Self::Array(array) => reweigh(array.clone()).map(Self::Array),
            Self::Libsvm(text) => {
                let mut text = text.clone();
                text.reweighings.push(Arc::new(reweigh));
                Ok(Self::Libsvm(text))
            }
            Self::Table(_) => bad_input!("a table holds its own weights. Name their column"),
        }
    }

    /// Opens files, folders of parts, or `-` for standard input. All must share a format. `labels` names the labels of an array.
    pub fn open(paths: &[impl AsRef<Path>], labels: Option<&Path>, options: &ReadOptions) -> Result<Self> {
        let files = DataFile::open_all(paths)?;
        let format = options.format.map_or_else(|| files[0].format(options), Ok)?;
        for file in files.iter().skip(1).filter(|_| options.format.is_none()) {
            if file.format(options)? != format {
                bad_input!("{} and {} are in different formats. Give files of one format", files[0].name, file.name);
            }
        }
        let mut source = match format {
            Format::Csv => Self::Table(Arc::new(csv::Csv::open(files, options)?)),
            Format::Tsv => {
                let options = ReadOptions { delimiter: options.delimiter.or(Some(b'\t')), ..options.clone() };
                Self::Table(Arc::new(csv::Csv::open(files, &options)?))
            }
            Format::Parquet | Format::Arrow => Self::Table(Arc::new(arrow::Arrow::open(files, format, options)?)),
            Format::Npy => Self::Array(Array::of_files(&files, npy::open)?),
            Format::Npz => Self::Array(Array::of_files(&files, npz::open)?),
            Format::Libsvm => {
                Self::Libsvm(Libsvm { files: files.into(), options: options.clone(), reweighings: Vec::new() })
            }
        };
        match (&mut source, labels) {
            (Self::Array(array), Some(path)) => array.labels = Some(Labels::open(path, array.rows())?),
            (Self::Table(_), Some(_)) => {
                bad_input!("a table holds its own labels. Name their column with --target, in place of --labels")
            }
            (Self::Libsvm(_), Some(_)) => bad_input!("LIBSVM text holds its own labels. Leave out --labels"),
            (_, None) => {}
        }
        Ok(source)
    }
}
