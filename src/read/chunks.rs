//! Cuts a stream of text into chunks of whole records, which can be parsed independently.

use super::file::DataFile;
use crate::{Error, Result};
use std::io::Read;

const CHUNK_BYTES: usize = 1 << 20;
/// The longest record. Past it, a quote was left open or the file is not text.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

pub fn too_long(file: &str, line: u64) -> Error {
    let limit = MAX_RECORD_BYTES >> 20;
    Error::Input(format!("{file}, line {line}: this row is over {limit} MiB long. Look for a quote that is not closed"))
}

/// Whole records.
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The number of the first line, from 1.
    pub first_line: u64,
    is_last: bool,
}

impl Chunk {
    /// A file may end in blank lines and, from old Windows programs, in Ctrl-Z.
    pub fn without_final_blank_lines(&self) -> &[u8] {
        let is_filler = |byte: &&u8| self.is_last && matches!(byte, b'\n' | b'\r' | 0x1a);
        &self.bytes[..self.bytes.len() - self.bytes.iter().rev().take_while(is_filler).count()]
    }
}

pub struct Chunks<'a, Cut> {
    file: &'a DataFile,
    reader: Option<Box<dyn Read + Send>>,
    /// Given text that starts at a record, the end of its last whole one.
    cut: Cut,
    rest: Vec<u8>,
    line: u64,
    size: usize,
}

impl<'a, Cut: Fn(&[u8]) -> Option<usize>> Chunks<'a, Cut> {
    /// Starts `skip` bytes into the reader, which is line `line`.
    pub fn new(
        file: &'a DataFile,
        mut reader: Box<dyn Read + Send>,
        (skip, line): (usize, u64),
        cut: Cut,
    ) -> Result<Self> {
        std::io::copy(&mut reader.by_ref().take(skip as u64), &mut std::io::sink())
            .map_err(|error| file.fault(error))?;
        Ok(Self { file, reader: Some(reader), cut, rest: Vec::new(), line, size: CHUNK_BYTES })
    }

    /// Makes chunks large enough for a good many records of this size.
    pub fn for_records_of(mut self, bytes: usize) -> Self {
        self.size = (128 * bytes).clamp(CHUNK_BYTES, 16 * CHUNK_BYTES);
        self
    }

    fn read(&mut self, mut reader: Box<dyn Read + Send>) -> Result<Chunk> {
        let mut bytes = std::mem::take(&mut self.rest);
        let mut wanted = self.size;
        loop {
            bytes.reserve_exact(wanted);
            let got =
                reader.by_ref().take(wanted as u64).read_to_end(&mut bytes).map_err(|error| self.file.fault(error))?;
            if got < wanted {
                break;
            }
            // A last CR may be half of a CRLF.
            if let Some(end) = (self.cut)(bytes.strip_suffix(b"\r").unwrap_or(&bytes)) {
                self.rest = bytes.split_off(end);
                self.reader = Some(reader);
                break;
            }
            if bytes.len() >= MAX_RECORD_BYTES {
                return Err(too_long(&self.file.name, self.line));
            }
            wanted = bytes.len();
        }
        let first_line = self.line;
        self.line += count_lines(&bytes);
        Ok(Chunk { bytes, first_line, is_last: self.reader.is_none() })
    }
}

impl<Cut: Fn(&[u8]) -> Option<usize>> Iterator for Chunks<'_, Cut> {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader.take()?;
        Some(self.read(reader))
    }
}

/// The end of the last whole line.
pub fn after_last_line(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes).map(|at| at + 1)
}

/// Line ends: LF, CRLF or a CR alone.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Where the next line starts, given where this one's text ends.
#[inline]
pub fn past_line_end(bytes: &[u8], end: usize) -> usize {
    end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 }
}
