//! Finds the records and fields of delimited text.

use super::quotes::{Quote, Syntax};
use crate::read::chunks::past_line_end;
use crate::read::names::{self, MAX_COLUMNS};
use fearless_simd::{dispatch, prelude::*, u8x64};

/// A field's start and end, with its quotes and padding.
pub type Field = (u32, u32);

/// Why a record cannot be split, and on which line.
#[derive(Clone, Copy)]
pub enum Fault {
    Unclosed(u64),
    TooWide(u64),
}

impl Fault {
    pub fn in_file(self, file: &str) -> crate::Error {
        match self {
            Self::Unclosed(line) => crate::Error::Input(format!(
                "{file}, line {line}: a quote is opened and never closed. Close it, or check that the file is whole"
            )),
            Self::TooWide(line) => names::too_many(&format!("{file}, line {line}")),
        }
    }
}

/// Walks through text, one record at a time.
pub struct Splitter<'a> {
    bytes: &'a [u8],
    syntax: Syntax,
    /// A bit for each delimiter, line end and quote.
    marks: Vec<u64>,
    /// Where the next record starts.
    pub position: usize,
    /// The line that it starts on.
    pub line: u64,
}

impl<'a> Splitter<'a> {
    pub fn new(bytes: &'a [u8], syntax: Syntax, line: u64) -> Self {
        #[inline(always)]
        fn mark<S: Simd>(simd: S, bytes: &[u8], delimiter: u8) -> Vec<u64> {
            let (groups, rest) = bytes.as_chunks::<64>();
            let mut last = [b'x'; 64];
            last[..rest.len()].copy_from_slice(rest);
            let mut marks = Vec::with_capacity(groups.len() + 1);
            for group in groups.iter().chain([&last]) {
                let group = u8x64::from_slice(simd, group);
                let line_ends = group.simd_eq(b'\n') | group.simd_eq(b'\r');
                marks.push((line_ends | group.simd_eq(delimiter) | group.simd_eq(b'"')).to_bitmask());
            }
            marks[groups.len()] &= (1 << rest.len()) - 1;
            marks
        }
        let marks = dispatch!(crate::simd::level(), simd => mark(simd, bytes, syntax.delimiter));
        Self { bytes, syntax, marks, position: 0, line }
    }

    /// Appends the fields of the next record. Returns false at the end of the text.
    #[inline]
    pub fn record(&mut self, fields: &mut Vec<Field>) -> Result<bool, Fault> {
        let (bytes, mut start, most) = (self.bytes, self.position, fields.len() + MAX_COLUMNS);
        if start >= bytes.len() {
            return Ok(false);
        }
        let marks_from = |at: usize| (at / 64, self.marks[at / 64] & (u64::MAX << (at % 64)));
        let (mut word, mut marks) = marks_from(start);
        let end = 'record: loop {
            while marks == 0 {
                if fields.len() >= most {
                    return Err(Fault::TooWide(self.line));
                }
                word += 1;
                let Some(&next) = self.marks.get(word) else { break 'record bytes.len() };
                marks = next;
            }
            let at = 64 * word + marks.trailing_zeros() as usize;
            marks &= marks - 1;
            if bytes[at] == self.syntax.delimiter {
                fields.push((start as u32, at as u32));
                start = at + 1;
            } else if bytes[at] != b'"' {
                break at;
            } else {
                match self.syntax.quote(bytes, at, true) {
                    Quote::Character => {}
                    Quote::Field { closing, lines } => {
                        self.line += lines;
                        (word, marks) = marks_from(closing + 1);
                    }
                    Quote::Unclosed | Quote::Undecided => return Err(Fault::Unclosed(self.line)),
                }
            }
        };
        fields.push((start as u32, end as u32));
        if fields.len() > most {
            return Err(Fault::TooWide(self.line));
        }
        self.position = past_line_end(bytes, end);
        self.line += 1;
        Ok(true)
    }
}
