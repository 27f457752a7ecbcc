//! Flags that several commands share.

use crate::error::printable;
use crate::model::Model;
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
            ..ReadOptions::default()
        }
    }

    /// Opens data for a model, with what its training showed about such files.
    pub fn open_for(&self, model: &Model, data: &[PathBuf], labels: Option<&Path>) -> Result<Source> {
        Source::open(data, labels, &model.read_options(self.options()))
    }
}

/// Refuses, before any work is done, an output that would replace an input or that has no folder.
pub fn check_output<'a>(output: Option<&PathBuf>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(output) = output else { return Ok(()) };
    let name = printable(&output.to_string_lossy());
    if output.is_dir() || output.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        return Err(Error::Input(format!("{name} cannot be written. Name a file in a folder that exists")));
    }
    let Some(real) = output.canonicalize().ok().filter(|real| real.is_file()) else { return Ok(()) };
    // Standard input may be a file too.
    let inputs: Vec<&Path> =
        inputs.into_iter().map(|input| if input == "-" { "/dev/stdin".as_ref() } else { input.as_path() }).collect();
    if crate::read::expand(&inputs)?.iter().any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
        return Err(Error::Input(format!("{name} is also an input, and would be lost. Choose another output")));
    }
    Ok(())
}
