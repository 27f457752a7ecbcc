//! From bytes to typed columns or arrays, one file for each format.

mod batch;
mod chunks;
mod csv;
mod date;
mod file;
mod labels;
mod npy;
pub mod number;
mod scan;

pub use batch::{Batch, Column, Numbers, Parse, Place, Text, TextBuilder};
pub use date::{DATE_FORMATS, DateFormat};
pub use labels::{Labels, check_class_count};
pub use number::Decimal;
pub use scan::{Job, Jobs, Table, scan};

use crate::Result;
use crate::error::bad_input;
use crate::matrix::{Buffer, Dense, Sparse};
use file::DataFile;
use std::path::PathBuf;

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Delimited text
    Csv,
    /// Delimited text with tabs
    Tsv,
    /// A NumPy array
    Npy,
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
    Table(Box<dyn Table>),
    /// Bare numbers.
    Array(Array),
}

/// Numbers without names.
#[derive(Clone)]
pub struct Array {
    /// Runs of rows, in order.
    pub parts: Vec<ArrayPart>,
    /// The number of columns.
    pub columns: usize,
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
        Self {
            columns: dense.columns,
            parts: vec![ArrayPart { name: "the array".into(), dense, sparse: None }],
            labels,
            weights: None,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.dense.rows).sum()
    }

    /// Fails at the first NaN or infinity. This is a pass of its own, so it is only called once a sum has shown one.
    pub fn check_finite(&self) -> Result<()> {
        for ArrayPart { name, dense, .. } in &self.parts {
            if let Some((row, column)) = dense.first_non_finite() {
                let value = dense.at(row, column);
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
    /// Opens files, which must share a format. `labels` names the labels of an array.
    pub fn open(paths: &[PathBuf], labels: Option<&std::path::Path>, options: &ReadOptions) -> Result<Self> {
        let files = DataFile::open_all(paths)?;
        let format = options.format.map_or_else(|| files[0].format(), Ok)?;
        for file in files.iter().skip(1).filter(|_| options.format.is_none()) {
            if file.format()? != format {
                bad_input!("{} and {} are in different formats. Give files of one format", files[0].name, file.name);
            }
        }
        let mut source = match format {
            Format::Csv => Self::Table(Box::new(csv::Csv::open(files, options)?)),
            Format::Tsv => {
                let options = ReadOptions { delimiter: options.delimiter.or(Some(b'\t')), ..options.clone() };
                Self::Table(Box::new(csv::Csv::open(files, &options)?))
            }
            Format::Npy => Self::Array(npy::open(&files)?),
        };
        match (&mut source, labels) {
            (Self::Array(array), Some(path)) => array.labels = Some(Labels::open(path, array.rows())?),
            (Self::Table(_), Some(_)) => {
                bad_input!("a table holds its own labels. Name their column with --target, in place of --labels")
            }
            (_, None) => {}
        }
        Ok(source)
    }
}
