//! Lets several threads read one open file.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

/// An open file, with a position of its own.
pub struct Handle {
    pub file: Arc<File>,
    position: u64,
    pub length: u64,
}

impl Handle {
    pub fn new(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { length: file.metadata()?.len(), file, position: 0 })
    }

    pub fn at(&self, position: u64) -> Self {
        Self { file: self.file.clone(), position, length: self.length }
    }
}

impl Read for Handle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.position)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
