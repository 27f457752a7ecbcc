//! Finds the records and fields of delimited text.
//!
//! A quote opens a field only at its start, after any spaces. Elsewhere it is a character like any other.

use crate::read::chunks::{after_last_line, count_lines, past_line_end};
use crate::read::names::{self, MAX_COLUMNS};
use fearless_simd::{dispatch, prelude::*, u8x64};
use std::borrow::Cow;

/// A field's start and end, with its quotes and padding.
pub type Field = (u32, u32);

fn opens_field(bytes: &[u8], quote: usize, delimiter: u8) -> bool {
    let before = bytes[..quote].iter().rfind(|&&byte| byte != b' ' || byte == delimiter);
    before.is_none_or(|&byte| byte == delimiter || byte == b'\n' || byte == b'\r')
}

fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        // Most quoted fields are too short to repay a call of memchr.
        let near = bytes[at..].iter().take(16).position(|&byte| byte == b'"');
        at += near.or_else(|| memchr::memchr(b'"', &bytes[at..]))?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The end of the last whole record, in text that starts at one.
pub fn after_last_record(bytes: &[u8], delimiter: u8) -> Option<usize> {
    let (mut outside, mut quoted) = (0, Vec::new());
    while let Some(quote) = memchr::memchr(b'"', &bytes[outside..]).map(|at| outside + at) {
        outside = quote + 1;
        if opens_field(bytes, quote, delimiter) {
            outside = closing_quote(bytes, quote).map_or(bytes.len(), |closing| closing + 1);
            quoted.push(quote..outside);
        }
    }
    let mut end = after_last_line(bytes)?;
    for field in quoted.iter().rev() {
        if field.contains(&(end - 1)) {
            end = after_last_line(&bytes[..field.start])?;
        }
    }
    Some(end)
}

/// A field's content: without its quotes and, unless it is wanted verbatim, without its padding.
#[inline]
pub fn content(field: &[u8], verbatim: bool) -> Cow<'_, [u8]> {
    let trimmed = field.trim_ascii();
    let trim = |bytes| if verbatim { bytes } else { <[u8]>::trim_ascii(bytes) };
    let Some(closing) = trimmed.starts_with(b"\"").then(|| closing_quote(trimmed, 0)).flatten() else {
        return trim(field).into();
    };
    let (inside, after) = (&trimmed[1..closing], &trimmed[closing + 1..]);
    if after.is_empty() && !inside.contains(&b'"') {
        return trim(inside).into();
    }
    let mut second = false;
    let single = trim(inside).iter().filter(|&&byte| {
        second = byte == b'"' && !second;
        byte != b'"' || second
    });
    single.chain(after).copied().collect()
}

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
    delimiter: u8,
    /// A bit for each delimiter, line end and quote.
    marks: Vec<u64>,
    /// Where the next record starts.
    pub position: usize,
    /// The line that it starts on.
    pub line: u64,
}

impl<'a> Splitter<'a> {
    pub fn new(bytes: &'a [u8], delimiter: u8, line: u64) -> Self {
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
        let marks = dispatch!(crate::simd::level(), simd => mark(simd, bytes, delimiter));
        Self { bytes, delimiter, marks, position: 0, line }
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
            if bytes[at] == self.delimiter {
                fields.push((start as u32, at as u32));
                start = at + 1;
            } else if bytes[at] != b'"' {
                break at;
            } else if opens_field(bytes, at, self.delimiter) {
                let closing = closing_quote(bytes, at).ok_or(Fault::Unclosed(self.line))?;
                if bytes[at..closing].iter().any(|&byte| byte < b' ') {
                    self.line += count_lines(&bytes[at..closing]);
                }
                (word, marks) = marks_from(closing + 1);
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
