//! What a quote means in delimited text.
//!
//! It opens a field only at the field's start, after any spaces. Elsewhere it is a character like any other.
//! Files with tabs are often written without any quoting, so there even that quote may be a character.

use crate::read::chunks::{after_last_line, count_lines};
use std::borrow::Cow;

/// The lines at the top of a file that show how many tabs a row has.
const TELLING_LINES: usize = 5;

/// How a file separates its fields.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    tabs_in_row: usize,
}

/// What a quote turns out to be.
pub enum Quote {
    Character,
    /// It opens a field that closes at this byte, with this many line ends inside.
    Field {
        closing: usize,
        lines: u64,
    },
    Unclosed,
    /// The text at hand ends too soon to tell.
    Undecided,
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn count_tabs(line: &[u8]) -> usize {
    memchr::memchr_iter(b'\t', line).count()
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

impl Syntax {
    /// `head` is the top of the file.
    pub fn new(delimiter: u8, head: &[u8]) -> Self {
        if delimiter != b'\t' {
            return Self { delimiter, tabs_in_row: 0 };
        }
        let lines = head.split(is_line_end).filter(|line| !line.is_empty()).take(TELLING_LINES);
        // Quoted line ends may have broken up every one of those rows.
        let unquoted = head.split(|&byte| byte == b'"').step_by(2).flatten();
        let in_first_record = unquoted.take_while(|byte| !is_line_end(byte)).filter(|&&byte| byte == b'\t').count();
        Self { delimiter, tabs_in_row: lines.map(count_tabs).fold(in_first_record, usize::max) }
    }

    /// Whether only spaces lie between this place and the edge of its field.
    fn is_at_edge<'a>(self, mut onward: impl Iterator<Item = &'a u8>) -> bool {
        let next = onward.find(|&&byte| byte != b' ' || byte == self.delimiter);
        next.is_none_or(|byte| *byte == self.delimiter || is_line_end(byte))
    }

    /// The meaning of the quote at this byte, outside any quoted field. `is_whole` says that no more text follows.
    #[inline]
    pub fn quote(self, bytes: &[u8], at: usize, is_whole: bool) -> Quote {
        if !self.is_at_edge(bytes[..at].iter().rev()) {
            return Quote::Character;
        }
        if self.delimiter == b'\t'
            && let Some(meaning) = self.among_tabs(bytes, at, is_whole)
        {
            return meaning;
        }
        let Some(closing) = closing_quote(bytes, at) else {
            return if is_whole { Quote::Unclosed } else { Quote::Undecided };
        };
        let inside = &bytes[at..closing];
        let lines = if inside.iter().any(|&byte| byte < b' ') { count_lines(inside) } else { 0 };
        // A quote some lines further down that does not end a field belongs to another row.
        if lines > 0 && !self.is_at_edge(bytes[closing + 1..].iter()) {
            return Quote::Unclosed;
        }
        Quote::Field { closing, lines }
    }

    /// A quote is a character if text follows its partner, or if it has none in a whole row that another follows.
    fn among_tabs(self, bytes: &[u8], at: usize, is_whole: bool) -> Option<Quote> {
        let end = memchr::memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |length| at + length);
        if let Some(closing) = closing_quote(&bytes[..end], at) {
            return (!self.is_at_edge(bytes[closing + 1..].iter())).then_some(Quote::Character);
        }
        let start = after_last_line(&bytes[..at]).unwrap_or(0);
        if self.tabs_in_row == 0 || count_tabs(&bytes[start..end]) != self.tabs_in_row {
            return None;
        }
        match bytes[end..].split(is_line_end).find(|line| !line.is_empty()) {
            Some(next) => (count_tabs(next) == self.tabs_in_row).then_some(Quote::Character),
            None if is_whole => Some(Quote::Character),
            None => Some(Quote::Undecided),
        }
    }

    /// The end of the last whole record, in text that starts at one.
    pub fn after_last_record(self, bytes: &[u8]) -> Option<usize> {
        let bytes = &bytes[..after_last_line(bytes)?];
        let mut quoted = Vec::new();
        let mut outside = 0;
        while let Some(at) = memchr::memchr(b'"', &bytes[outside..]).map(|length| outside + length) {
            outside = at + 1;
            match self.quote(bytes, at, false) {
                Quote::Character => continue,
                Quote::Field { closing, .. } => outside = closing + 1,
                Quote::Undecided => outside = bytes.len(),
                // The splitter will report it.
                Quote::Unclosed => break,
            }
            quoted.push(at..outside);
        }
        let mut end = bytes.len();
        for field in quoted.iter().rev() {
            if field.contains(&(end - 1)) {
                end = after_last_line(&bytes[..field.start])?;
            }
        }
        Some(end)
    }

    /// A field's content: without its quotes and, unless it is wanted verbatim, without its padding.
    #[inline]
    pub fn content(self, bytes: &[u8], (start, end): (u32, u32), verbatim: bool) -> Cow<'_, [u8]> {
        let field = &bytes[start as usize..end as usize];
        let trimmed = field.trim_ascii();
        let trim = |bytes| if verbatim { bytes } else { <[u8]>::trim_ascii(bytes) };
        let closing = if trimmed.starts_with(b"\"") { closing_quote(trimmed, 0) } else { None };
        let Some(closing) = closing else { return trim(field).into() };
        let inside = &trimmed[1..closing];
        let after = &trimmed[closing + 1..];
        if after.is_empty() && !inside.contains(&b'"') {
            return trim(inside).into();
        } else if !after.is_empty() && self.delimiter == b'\t' {
            return trim(field).into();
        }
        let mut content = Vec::with_capacity(trimmed.len());
        let mut is_doubled = false;
        for &byte in trim(inside) {
            is_doubled = byte == b'"' && !is_doubled;
            if byte != b'"' || is_doubled {
                content.push(byte);
            }
        }
        content.extend(after);
        content.into()
    }
}
