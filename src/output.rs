//! Output files are replaced whole, or not at all.

use crate::{Error, Result};
use atomic_write_file::AtomicWriteFile;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where a path leads.
pub enum Destination {
    /// A regular file, or the place for one, with no link left in its path.
    File(PathBuf),
    /// A device, a pipe, or a file that this process was given open, as `/dev/stdout` is.
    Stream,
}

impl Destination {
    /// Fails on a file that may not be changed.
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { break };
            let folder = folder.canonicalize()?;
            if folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev")) {
                return Ok(Self::Stream);
            }
            let file = folder.join(name);
            match file.symlink_metadata() {
                Ok(facts) if facts.is_symlink() => path = folder.join(file.read_link()?),
                Ok(facts) if !facts.is_file() => return Ok(Self::Stream),
                Ok(facts) if facts.permissions().readonly() => {
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
                }
                _ => return Ok(Self::File(file)),
            }
        }
        Err(io::Error::other("the path leads to no file"))
    }
}

/// Writes a draft, then moves it into place. A link is followed, and a stream is added to.
pub fn write_atomically<T>(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
    let write = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 18, file);
        let result = write(&mut out)?;
        out.flush().map_err(Error::io(path)).map(|()| result)
    };
    let Destination::File(file) = Destination::of(path).map_err(Error::io(path))? else {
        return write(&open_stream(path).map_err(Error::io(path))?);
    };
    let draft = AtomicWriteFile::open(file).map_err(Error::io(path))?;
    let result = write(draft.as_file())?;
    draft.commit().map_err(Error::io(path)).map(|()| result)
}

fn open_stream(path: &Path) -> io::Result<File> {
    // Standard output must keep one position for this and for what is printed later.
    #[cfg(unix)]
    if ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].map(Path::new).contains(&path) {
        return std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().map(File::from);
    }
    File::options().append(true).open(path)
}

/// The same, for content that is at hand.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |out| out.write_all(bytes).map_err(Error::io(path)))
}
