//! The bytes of a Parquet file. The library allocates what a page's header claims, so the claims are checked first.

use crate::read::handle::Handle;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use std::io::{BufRead, BufReader, Read};

/// A page of this size does no harm, whatever the footer says.
const HARMLESS_BYTES: i64 = 16 << 20;

pub struct Pages {
    pub file: Handle,
    /// The bytes of the largest column chunk, decompressed. `None` while the footer is being read.
    pub largest_chunk: Option<i64>,
}

/// A page's decompressed bytes and, if it is a dictionary, its entries. Its header is in Thrift's compact protocol.
fn claims(header: &[u8]) -> Option<(i64, i64)> {
    const NEXT_INTEGER: u8 = 0x15;
    const DICTIONARY_PAGE: i64 = 2;
    let integer = |bytes: &mut &[u8]| {
        let rest = bytes.strip_prefix(&[NEXT_INTEGER])?;
        let (digits, rest) = rest.split_at(1 + rest.iter().position(|&byte| byte < 0x80)?);
        *bytes = rest;
        Some((digits.iter().rfold(0u64, |value, byte| value << 7 | u64::from(byte & 0x7f)) >> 1) as i64)
    };
    let mut rest = header;
    let (kind, bytes, _compressed) = (integer(&mut rest)?, integer(&mut rest)?, integer(&mut rest)?);
    let _checksum = integer(&mut rest);
    Some((
        bytes,
        rest.get(1..).filter(|_| kind == DICTIONARY_PAGE).and_then(|mut inner| integer(&mut inner)).unwrap_or(0),
    ))
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.file.length
    }
}

impl ChunkReader for Pages {
    type T = BufReader<Handle>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let mut reader = BufReader::with_capacity(1 << 10, self.file.at(start));
        if let Some(largest) = self.largest_chunk
            && let Some((bytes, entries)) = claims(reader.fill_buf()?)
            && (bytes > largest.max(HARMLESS_BYTES) || entries > bytes.max(2))
        {
            return Err(ParquetError::General("a page claims more than it can hold".into()));
        }
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.file.length {
            return Err(ParquetError::EOF("a page runs past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.file.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
