//! Output files are replaced whole, or not at all.

use crate::{Error, Result};
use atomic_write_file::AtomicWriteFile;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

/// Writes a draft, then moves it into place. A link is followed, and a device or pipe is written directly.
pub fn write_atomically<T>(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
    let write = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 18, file);
        let result = write(&mut out)?;
        out.flush().map_err(Error::io(path)).map(|()| result)
    };
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return write(&File::options().write(true).open(path).map_err(Error::io(path))?);
    }
    let draft = AtomicWriteFile::open(path.canonicalize().unwrap_or_else(|_| path.into())).map_err(Error::io(path))?;
    let result = write(draft.as_file())?;
    draft.commit().map_err(Error::io(path)).map(|()| result)
}

/// The same, for content that is at hand.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |out| out.write_all(bytes).map_err(Error::io(path)))
}
