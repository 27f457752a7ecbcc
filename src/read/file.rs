//! An input file: its bytes, mapped or as decoded text, as often as they are needed.

use super::{Format, ReadOptions};
use crate::error::{bad_input, printable};
use crate::matrix::Buffer;
use crate::{Error, Result};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub struct DataFile {
    /// Printable, for messages.
    pub name: String,
    path: PathBuf,
}

type Reader = Box<dyn Read + Send>;

impl DataFile {
    pub fn open_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        if paths.is_empty() {
            return Err(Error::Usage("no data file was given".into()));
        }
        paths.iter().map(|path| Self::open(path)).collect()
    }

    pub fn open(path: &Path) -> Result<Self> {
        let name = printable(&path.to_string_lossy());
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => bad_input!("{name}: no such file. Check the path"),
            other => other.map_err(Error::io(path))?,
        };
        Ok(Self { name, path: path.into() })
    }

    /// Names this file in an I/O error.
    pub fn fault(&self, source: io::Error) -> Error {
        match source.raw_os_error() {
            Some(_) => Error::Io { name: self.name.clone(), source },
            None => Error::Input(format!("{} is damaged or cut off ({source}). Save or copy it again", self.name)),
        }
    }

    fn handle(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    /// The content, and whether it had to be decompressed.
    fn content(&self) -> io::Result<(Reader, bool)> {
        let (mut file, mut start) = (self.handle()?, Vec::new());
        file.by_ref().take(10).read_to_end(&mut start)?;
        let whole = io::Cursor::new(start.clone()).chain(file);
        Ok(match start[..] {
            [0x1f, 0x8b, ..] => (Box::new(flate2::read::MultiGzDecoder::new(whole)), true),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                (Box::new(zstd::Decoder::new(whole)?), true)
            }
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, 0x41 | 0x72, ..] => {
                (Box::new(bzip2::read::MultiBzDecoder::new(whole)), true)
            }
            _ => (Box::new(whole), false),
        })
    }

    fn start_of(&self, reader: Reader, length: u64) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        reader.take(length).read_to_end(&mut start).map_err(|error| self.fault(error))?;
        Ok(start)
    }

    /// The format, from the first bytes.
    pub fn format(&self, options: &ReadOptions) -> Result<Format> {
        Ok(match &self.start_of(self.content().map_err(|error| self.fault(error))?.0, 8)?[..] {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npy,
            [b'P', b'K', 3, 4, ..] => Format::Npz,
            _ if super::libsvm::is_libsvm(&self.start_of(self.text(options)?, 1 << 14)?) => Format::Libsvm,
            _ => Format::Csv,
        })
    }

    /// All bytes: mapped, unless they are compressed.
    pub fn map(&self) -> Result<Buffer<u8>> {
        if let (reader, true) = self.content().map_err(|error| self.fault(error))? {
            return Ok(self.start_of(reader, u64::MAX)?.into());
        }
        // SAFETY: the map is only read. As with any mapped input, the file must not be changed meanwhile.
        let map = self.handle().and_then(|file| unsafe { memmap2::Mmap::map(&file) });
        Ok(Buffer::new(map.map_err(|error| self.fault(error))?))
    }

    /// The content as UTF-8, from its start.
    pub fn text(&self, options: &ReadOptions) -> Result<Reader> {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.encoding(options.encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(Box::new(decoder.build(self.content().map_err(|error| self.fault(error))?.0)))
    }
}
