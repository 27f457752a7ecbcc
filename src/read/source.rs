//! Opens data of any format.

use super::file::DataFile;
use super::folder::{Key, Listing};
use super::part::{PREVIEW_ROWS, Part};
use super::{Array, ArrayPart, Format, Labels, Libsvm, ReadOptions, Table, arrow, csv, decimal, npy, npz};
use crate::error::bad_input;
use crate::{Error, Result};
use std::path::Path;

/// Data, opened and ready to be read.
#[derive(Clone)]
pub enum Source {
    /// Named columns of any type.
    #[doc(hidden)]
    Table(Table),
    /// Bare numbers.
    Array(Array),
    /// Sparse rows as text, with their labels.
    #[doc(hidden)]
    Libsvm(Libsvm),
}

impl std::fmt::Debug for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Source").finish_non_exhaustive()
    }
}

impl Source {
    /// A table in memory. It is read in place, by the same rules as a file.
    pub fn from_arrow(
        schema: arrow_schema::SchemaRef,
        batches: Vec<arrow_array::RecordBatch>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let part = Box::new(arrow::Arrow::in_memory(schema, batches)?);
        Ok(Self::Table(typed_table(vec![(part, Vec::new())], options)))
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

    pub(crate) fn reweighed(&self, reweigh: impl Fn(Array) -> Result<Array> + Send + Sync + 'static) -> Result<Self> {
        match self {
            Self::Array(array) => reweigh(array.clone()).map(Self::Array),
            Self::Libsvm(text) => {
                let mut text = text.clone();
                text.reweighings.push(std::sync::Arc::new(reweigh));
                Ok(Self::Libsvm(text))
            }
            Self::Table(_) => bad_input!("a table holds its own weights. Name their column"),
        }
    }

    /// Opens files, folders of parts, or `-` for standard input. All must share a format. `labels` names the labels of an array.
    pub fn open(paths: &[impl AsRef<Path>], labels: Option<&Path>, options: &ReadOptions) -> Result<Self> {
        if paths.is_empty() {
            return Err(Error::Usage("no data file was given".into()));
        }
        let listing = Listing::of(paths)?;
        let note = listing.note();
        let files = listing.files.iter().map(|file| DataFile::open(&file.path)).collect::<Result<Vec<_>>>()?;
        let keys = listing.files.into_iter().map(|file| file.keys);
        let mut source = match common_format(&files, options)? {
            Format::Csv => Self::Table(text_table(files, keys, options.clone())?),
            Format::Tsv => {
                let options = ReadOptions { delimiter: options.delimiter.or(Some(b'\t')), ..options.clone() };
                Self::Table(text_table(files, keys, options)?)
            }
            format @ (Format::Parquet | Format::Arrow) => {
                let mut parts: Vec<(Box<dyn Part>, _)> = Vec::new();
                for (file, keys) in files.into_iter().zip(keys) {
                    parts.push((Box::new(arrow::Arrow::open(file, format)?), keys));
                }
                Self::Table(typed_table(parts, options))
            }
            Format::Npy => Self::Array(Array::of_files(&files, npy::open)?),
            Format::Npz => Self::Array(Array::of_files(&files, npz::open)?),
            Format::Libsvm => Self::Libsvm(Libsvm::new(files, options)),
        };
        match &mut source {
            Self::Table(table) => table.note = note,
            Self::Array(array) => array.note = note,
            Self::Libsvm(text) => text.note = note,
        }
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

    /// What messages call it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Table(table) => table.name(),
            Self::Array(array) => &array.parts[0].name,
            Self::Libsvm(text) => text.name(),
        }
    }

    /// Names the files of a folder that were passed over.
    pub(crate) fn note(&self) -> Option<String> {
        match self {
            Self::Table(table) => table.note.clone(),
            Self::Array(array) => array.note.clone(),
            Self::Libsvm(text) => text.note.clone(),
        }
    }
}

fn common_format(files: &[DataFile], options: &ReadOptions) -> Result<Format> {
    if let Some(format) = options.format {
        return Ok(format);
    }
    let format = files[0].format(options)?;
    for file in &files[1..] {
        if file.format(options)? != format {
            bad_input!("{} and {} are in different formats. Give files of one format", files[0].name, file.name);
        }
    }
    Ok(format)
}

fn text_table(files: Vec<DataFile>, keys: impl Iterator<Item = Vec<Key>>, options: ReadOptions) -> Result<Table> {
    let mut parts: Vec<(Box<dyn Part>, _)> = Vec::new();
    let mut previewed = 0;
    let mut options_of_part = options.clone();
    for (file, keys) in files.into_iter().zip(keys) {
        let part = csv::Csv::open(file, &options_of_part, previewed < PREVIEW_ROWS)?;
        previewed += part.preview(0).len();
        // A small part may not show that it has a header, but the first part's names do.
        if parts.is_empty() {
            options_of_part.expected_names = Some(if part.has_header() { part.columns().to_vec() } else { Vec::new() });
        }
        parts.push((Box::new(part), keys));
    }
    let mut table = Table::new(parts, &options);
    if options.decimal.is_none() {
        table.dialect.decimal = decimal::find(&table, options.trained.as_ref())?;
    }
    Ok(table)
}

fn typed_table(parts: Vec<(Box<dyn Part>, Vec<Key>)>, options: &ReadOptions) -> Table {
    let mut table = Table::new(parts, options);
    table.dialect.decimal = options.decimal.or(options.trained.as_ref().and_then(|trained| trained.dialect.decimal));
    table
}
