//! From bytes to typed columns or arrays, one file for each format.

mod arrow;
mod batch;
mod chunks;
mod csv;
mod date;
mod file;
mod holdout;
mod labels;
mod libsvm;
mod npy;
mod npz;
pub mod number;
mod scan;

pub use batch::{Batch, Column, Numbers, Parse, Place, Text, TextBuilder};
pub use date::{DATE_FORMATS, DateFormat};
pub use file::expand;
pub use labels::{Labels, check_class_count};
pub use libsvm::{Libsvm, LibsvmRows};
pub use npz::SparseLayout;
pub use number::Decimal;
pub use scan::{Job, Jobs, Table, scan};

use crate::Result;
use crate::error::bad_input;
use crate::matrix::{Buffer, Dense, Sparse, Values};
use file::DataFile;
use std::path::PathBuf;
use std::sync::Arc;

/// The most columns that sparse data may have. The model file lists a coefficient for each.
pub const MAX_SPARSE_COLUMNS: usize = 1 << 26;

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Delimited text
    Csv,
    /// Delimited text with tabs
    Tsv,
    /// Apache Parquet
    Parquet,
    /// Arrow IPC, as a file or a stream, and Feather
    #[value(alias = "feather", alias = "ipc")]
    Arrow,
    /// A NumPy array
    Npy,
    /// A SciPy sparse matrix
    Npz,
    /// Text with a label and index:value pairs
    #[value(alias = "svmlight")]
    Libsvm,
}

/// How to read files. What is left unset is found from the file itself.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format.
    pub format: Option<Format>,
    /// The byte between fields.
    pub delimiter: Option<u8>,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// The encoding of text without a byte order mark, if it is not UTF-8.
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// Whether the first row holds names.
    pub header: Option<bool>,
    /// Lines to pass over at the top of each file.
    pub skip_rows: Option<usize>,
    /// Further spellings of a missing value.
    pub missing_tokens: Vec<String>,
    /// The names that a model will look for, or none if it was trained without a header. They settle whether there is one.
    pub expected_names: Option<Vec<String>>,
}

/// Data, opened and ready to be read.
pub enum Source {
    /// Named columns of any type.
    Table(Arc<dyn Table>),
    /// Bare numbers.
    Array(Array),
    /// Sparse rows as text, with their labels.
    Libsvm(Libsvm),
}

/// Numbers without names.
#[derive(Clone)]
pub struct Array {
    /// Runs of rows, in order.
    pub parts: Vec<ArrayPart>,
    /// The number of columns.
    pub columns: usize,
    /// For rows from LIBSVM text, the index of the first column. Other sparse rows count from zero.
    pub first_index: Option<u32>,
    /// One for each row.
    pub labels: Option<Labels>,
    /// One for each row.
    pub weights: Option<Buffer<f64>>,
}

/// Consecutive rows of an [`Array`].
#[derive(Clone)]
pub struct ArrayPart {
    /// Where they came from, for messages.
    pub name: String,
    /// The columns, if they are dense.
    pub dense: Dense,
    /// The columns, if they are sparse.
    pub sparse: Option<Sparse>,
}

impl Array {
    /// An array in memory. Its values are used in place.
    pub fn dense(dense: Dense, labels: Option<Labels>) -> Self {
        Self::of_part(dense.columns, ArrayPart { name: "the array".into(), dense, sparse: None }, labels)
    }

    /// A sparse matrix in memory, with this many (rows, columns). CSR with sorted indices is used in place.
    pub fn sparse(layout: SparseLayout, values: Values, shape: (usize, usize), labels: Option<Labels>) -> Result<Self> {
        Ok(Self::of_part(shape.1, layout.into_part("the matrix", values, shape)?, labels))
    }

    fn of_part(columns: usize, part: ArrayPart, labels: Option<Labels>) -> Self {
        Self { parts: vec![part], columns, first_index: None, labels, weights: None }
    }

    fn of_files(files: &[DataFile], open: fn(&DataFile) -> Result<(ArrayPart, usize)>) -> Result<Self> {
        let (first, columns) = open(&files[0])?;
        let mut array = Self::of_part(columns, first, None);
        for file in &files[1..] {
            match open(file)? {
                (part, width) if width == columns => array.parts.push(part),
                (_, width) => bad_input!(
                    "{} has {width} columns, but {} has {columns}. All parts need the same",
                    file.name,
                    files[0].name
                ),
            }
        }
        Ok(array)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.dense.rows).sum()
    }

    /// Fails at the first NaN or infinity. This is a pass of its own, so it is only called once a sum has shown one.
    pub fn check_finite(&self) -> Result<()> {
        for ArrayPart { name, dense, sparse } in &self.parts {
            let mut found = dense.first_non_finite().map(|(row, column)| (row, column, dense.at(row, column)));
            if let Some(sparse) = sparse.as_ref().filter(|sparse| !sparse.largest().is_finite()) {
                for row in 0..sparse.rows() {
                    sparse.for_each_in(row, |column, x| found = found.or((!x.is_finite()).then_some((row, column, x))));
                }
            }
            if let Some((row, column, value)) = found {
                bad_input!(
                    "{name}, row {}, column {}: {value} is not a finite number. Replace it, or remove the row",
                    row + 1,
                    column + 1
                );
            }
        }
        Ok(())
    }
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
    pub fn with_weights_from(self, path: &std::path::Path) -> Result<Self> {
        let array = match self {
            Self::Array(array) => array,
            Self::Libsvm(text) => text.read(false, &Default::default(), &Default::default())?,
            Self::Table(_) => bad_input!("a table holds its own weights. Name their column"),
        };
        let (ArrayPart { name, dense, .. }, _) = npy::open(&DataFile::open(path)?)?;
        if (dense.rows, dense.columns) != (array.rows(), 1) {
            bad_input!("{name} must have one weight for each of the {} rows", array.rows());
        }
        Ok(Self::Array(Array {
            weights: Some((0..dense.rows).map(|row| dense.at(row, 0)).collect::<Vec<_>>().into()),
            ..array
        }))
    }

    /// Opens files, folders of parts, or `-` for standard input. All must share a format. `labels` names the labels of an array.
    pub fn open(paths: &[PathBuf], labels: Option<&std::path::Path>, options: &ReadOptions) -> Result<Self> {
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
            Format::Libsvm => Self::Libsvm(Libsvm { files, options: options.clone() }),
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
