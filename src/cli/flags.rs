//! Flags that several commands share.

use crate::error::{bad_input, printable};
use crate::model::{Ask, Model, OnUnseen};
use crate::output::Destination;
use crate::read::Listing;
use crate::{Decimal, Error, Format, ReadOptions, Result, Source};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// The format [default: from the file's content]
    #[arg(long)]
    format: Option<Format>,
    /// The character between fields, or "tab" [default: comma, semicolon, tab or bar, as fits]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The decimal mark [default: as the numbers show]
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The text's encoding, such as windows-1252 [default: by its byte order mark, else UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// The first row holds the columns' names
    #[arg(long, overrides_with = "no_header")]
    header: bool,
    /// The first row is data; columns are called 1, 2, …
    #[arg(long)]
    no_header: bool,
    /// Pass over this many lines at the top of each file
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// Further spellings of a missing value
    #[arg(long, value_name = "TOKEN,...", value_delimiter = ',', allow_hyphen_values = true)]
    na: Vec<String>,
    /// The index of the first feature in LIBSVM text [default: as in training, or as the indices show]
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u32).range(0..=1))]
    first_index: Option<u32>,
}

/// How to read data for a model.
#[derive(clap::Args)]
pub struct Scoring {
    /// What a level or a gap does that training did not have
    #[arg(long, default_value = "mean")]
    unseen: OnUnseen,
    /// How dates are written, such as %d/%m/%Y [default: as in training]
    #[arg(long, value_name = "PATTERN", help_heading = "Reading")]
    date_format: Option<String>,
    #[command(flatten)]
    reading: Reading,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character other than a quote, or \"tab\" or \"space\""),
    }
}

fn encoding(label: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    let label = if label.eq_ignore_ascii_case("latin-1") { "latin1" } else { label };
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("give a name such as utf-16le, windows-1252 or shift_jis")
}

/// The bytes of a size such as 8GB.
pub fn size(text: &str) -> Result<usize, &'static str> {
    parse_size::parse_size(text)
        .ok()
        .filter(|&bytes| bytes >= 1 << 16)
        .map(|bytes| bytes as usize)
        .ok_or("give a size such as 500MB or 8GiB")
}

/// The value of a pair of flags, such as `--header` and `--no-header`.
pub fn either(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            format: self.format,
            delimiter: self.delimiter,
            decimal: self.decimal,
            encoding: self.encoding,
            header: either(self.header, self.no_header),
            skip_rows: self.skip_rows,
            missing_tokens: self.na.clone(),
            first_index: self.first_index,
            ..ReadOptions::default()
        }
    }
}

impl Scoring {
    /// Opens data with what the model's training showed about such files.
    pub fn open(&self, model: &Model, data: &[PathBuf], labels: Option<&Path>) -> Result<Source> {
        Source::open(data, labels, &model.read_options(self.reading.options()))
    }

    pub fn ask(&self) -> Ask {
        Ask { unseen: self.unseen, date_format: self.date_format.clone(), ..Ask::default() }
    }
}

/// Refuses, before any work is done, an output that cannot be written or that would spoil an input.
pub fn check_output<'a>(output: Option<&PathBuf>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(output) = output else { return Ok(()) };
    let name = printable(&output.to_string_lossy());
    if output.is_dir() || output.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        bad_input!("{name} cannot be written. Name a file in a folder that exists");
    }
    let real = match Destination::of(output).map_err(Error::io(output))? {
        Destination::File(real) => real,
        Destination::Stream => match output.canonicalize() {
            Ok(real) if real.is_file() => real,
            _ => return Ok(()),
        },
    };
    // Standard input may be a file too.
    let inputs = Vec::from_iter(
        inputs.into_iter().map(|input| if input == "-" { "/dev/stdin".as_ref() } else { input.as_path() }),
    );
    if Listing::of(&inputs)?.files.iter().any(|input| input.path.canonicalize().is_ok_and(|input| input == real)) {
        bad_input!("{name} is also an input, and would be lost. Choose another output");
    } else if inputs.iter().any(|input| input.canonicalize().is_ok_and(|folder| real.starts_with(folder))) {
        bad_input!("{name} lies in a folder of the data, and would become a part of it. Choose another output");
    }
    Ok(())
}
