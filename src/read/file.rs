//! An input file: its bytes, mapped or as decoded text, as often as they are needed.

use super::handle::Handle;
use super::{Format, ReadOptions};
use crate::error::{bad_input, printable};
use crate::matrix::Buffer;
use crate::{Error, Result};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct DataFile {
    /// Printable, for messages.
    pub name: String,
    origin: Origin,
}

enum Origin {
    Path(PathBuf),
    /// A pipe can be read only once, so it is copied into a file that has no name and goes with the process.
    Copy(Arc<File>),
}

type Reader = Box<dyn Read + Send>;

impl DataFile {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::copy_of("standard input".into(), io::stdin().lock());
        }
        let name = printable(&path.to_string_lossy());
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => bad_input!("{name}: no such file. Check the path"),
            Ok(facts) if facts.is_file() => Ok(Self { name, origin: Origin::Path(path.into()) }),
            _ => Self::copy_of(name, File::open(path).map_err(Error::io(path))?),
        }
    }

    fn copy_of(name: String, mut pipe: impl Read) -> Result<Self> {
        let copy = tempfile::tempfile_in(crate::matrix::temporary_folder())
            .and_then(|mut copy| io::copy(&mut pipe, &mut copy).map(|_| copy));
        let copy =
            copy.map_err(|source| Error::Io { name: format!("copying {name} to the temporary folder"), source })?;
        Ok(Self { name, origin: Origin::Copy(copy.into()) })
    }

    /// Names this file in an I/O error.
    pub fn fault(&self, source: io::Error) -> Error {
        match source.raw_os_error() {
            Some(_) => Error::Io { name: self.name.clone(), source },
            None => Error::damaged(&self.name, source),
        }
    }

    /// Its size as it is stored, or zero if that cannot be found.
    pub fn bytes(&self) -> u64 {
        self.handle().and_then(|handle| handle.file.metadata()).map_or(0, |facts| facts.len())
    }

    pub fn handle(&self) -> io::Result<Handle> {
        let file = match &self.origin {
            Origin::Path(path) => File::open(path)?.into(),
            Origin::Copy(copy) => copy.clone(),
        };
        Handle::new(file)
    }

    /// The content, and whether it had to be decompressed.
    fn content(&self) -> io::Result<(Reader, bool)> {
        let (mut file, mut start) = (self.handle()?, Vec::new());
        file.by_ref().take(10).read_to_end(&mut start)?;
        let whole = file.at(0);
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

    /// The first bytes of the content.
    fn start(&self, length: u64) -> Result<Vec<u8>> {
        self.start_of(self.content().map_err(|error| self.fault(error))?.0, length)
    }

    /// The format, from the first bytes.
    pub fn format(&self, options: &ReadOptions) -> Result<Format> {
        Ok(match &self.start(8)?[..] {
            [b'P', b'A', b'R', b'1', 0..=0x1f, ..] => Format::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] | [0xff, 0xff, 0xff, 0xff, ..] => Format::Arrow,
            [b'F', b'E', b'A', b'1', 0, ..] => {
                bad_input!("{} is in the first version of Feather. Save it as version 2", self.name)
            }
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npy,
            [b'P', b'K', 3, 4, ..] => Format::Npz,
            _ if super::libsvm::is_libsvm(&self.start_of(self.text(options.encoding)?, 1 << 14)?) => Format::Libsvm,
            _ => Format::Csv,
        })
    }

    /// All bytes: mapped, unless they are compressed.
    pub fn map(&self) -> Result<Buffer<u8>> {
        if let (reader, true) = self.content().map_err(|error| self.fault(error))? {
            return Ok(self.start_of(reader, u64::MAX)?.into());
        }
        // SAFETY: the map is only read. As with any mapped input, the file must not be changed meanwhile.
        let map = self.handle().and_then(|handle| unsafe { memmap2::Mmap::map(&*handle.file) });
        Ok(Buffer::mapped(map.map_err(|error| self.fault(error))?.into()))
    }

    /// The content as UTF-8, from its start.
    pub fn text(&self, encoding: Option<&'static encoding_rs::Encoding>) -> Result<Reader> {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(Box::new(decoder.build(self.content().map_err(|error| self.fault(error))?.0)))
    }
}
