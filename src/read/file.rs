//! An input file: its bytes, mapped or as decoded text, as often as they are needed.

use super::{Format, ReadOptions};
use crate::error::{bad_input, printable};
use crate::matrix::Buffer;
use crate::{Error, Result};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub struct DataFile {
    /// Printable, for messages.
    pub name: String,
    path: PathBuf,
}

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
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                bad_input!("{name}: no such file. Check the path")
            }
            other => other.map_err(Error::io(path))?,
        };
        Ok(Self { name, path: path.into() })
    }

    /// Names this file in an I/O error.
    pub fn fault(&self, source: std::io::Error) -> Error {
        Error::Io { name: self.name.clone(), source }
    }

    fn handle(&self) -> Result<File> {
        File::open(&self.path).map_err(|error| self.fault(error))
    }

    /// The format, from the first bytes.
    pub fn format(&self) -> Result<Format> {
        let mut start = Vec::new();
        self.handle()?.take(8).read_to_end(&mut start).map_err(|error| self.fault(error))?;
        Ok(if start.starts_with(b"\x93NUMPY") { Format::Npy } else { Format::Csv })
    }

    pub fn map(&self) -> Result<Buffer<u8>> {
        // SAFETY: the map is only read. As with any mapped input, the file must not be changed meanwhile.
        let map = unsafe { memmap2::Mmap::map(&self.handle()?) };
        Ok(Buffer::new(map.map_err(|error| self.fault(error))?))
    }

    /// The file as UTF-8, from its start.
    pub fn text(&self, options: &ReadOptions) -> Result<Box<dyn Read + Send>> {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.encoding(options.encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(Box::new(decoder.build(self.handle()?)))
    }
}
