//! What a user may say about how to read a file.

use super::{Decimal, Dialect};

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
    /// The index of the first feature in LIBSVM text: 0 or 1.
    pub first_index: Option<u32>,
    /// [`Model::read_options`](crate::Model::read_options) sets it.
    #[doc(hidden)]
    pub trained: Option<Trained>,
}

/// How a model's training data wrote its numbers.
#[derive(Clone, Debug)]
pub struct Trained {
    /// The dialect of that data.
    pub dialect: Dialect,
    /// The columns that held numbers, if they had names.
    pub numeric_columns: Option<Vec<String>>,
}
