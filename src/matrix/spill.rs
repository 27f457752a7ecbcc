//! Keeps values in memory up to a budget, and past it in a temporary file that is mapped back.
//!
//! The file has no name, so the system removes it however the process ends.

use super::{Block, Buffer, Values};
use crate::{Error, Result};
use memmap2::{Mmap, MmapOptions};
use std::fs::File;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// The file is mapped in stretches of this size, since a process may have only so many mappings.
const STRETCH: usize = 1 << 30;
/// Data this small is never worth asking the system about.
const SURELY_FITS: usize = 32 << 20;

/// A memory budget, and the file for what exceeds it.
#[derive(Default)]
pub struct Spill {
    budget: Option<usize>,
    held: Arc<AtomicUsize>,
    file: Mutex<Option<Tail>>,
}

/// The end of the file.
struct Tail {
    file: Arc<File>,
    stretch: Arc<Mmap>,
    /// Where the stretch starts in the file, and how much of it is taken.
    start: u64,
    used: usize,
}

/// Values in memory, which count against the budget while they live.
struct Held<B> {
    values: B,
    bytes: usize,
    total: Arc<AtomicUsize>,
}

impl<T, B: Deref<Target = [T]>> AsRef<[T]> for Held<B> {
    fn as_ref(&self) -> &[T] {
        &self.values
    }
}

impl<B> Drop for Held<B> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

/// The temporary folder. Unless the user names one it is `/var/tmp`, since `/tmp` is often memory itself.
pub fn temporary_folder() -> PathBuf {
    let lasting = PathBuf::from("/var/tmp");
    let is_usable = || tempfile::tempfile_in(&lasting).is_ok();
    if cfg!(target_os = "linux") && std::env::var_os("TMPDIR").is_none() && is_usable() {
        lasting
    } else {
        std::env::temp_dir()
    }
}

impl Spill {
    /// Without a budget, it is the machine's memory or its container's limit.
    pub fn new(budget: Option<usize>) -> Arc<Self> {
        Arc::new(Self { budget, ..Self::default() })
    }

    /// The budget, in bytes.
    pub fn budget(&self) -> usize {
        static MACHINE: LazyLock<usize> = LazyLock::new(|| {
            let Ok(mut system) = sysinfo::System::new() else { return usize::MAX };
            system.refresh_memory();
            let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
            Some(limit.min(system.total_memory()) as usize).filter(|&bytes| bytes > 0).unwrap_or(usize::MAX)
        });
        self.budget.unwrap_or_else(|| *MACHINE)
    }

    /// Whether this much data may stay in memory. Half of the budget is left for the work on it.
    pub fn fits(&self, bytes: usize) -> bool {
        (self.budget.is_none() && bytes <= SURELY_FITS) || bytes <= self.budget() / 2
    }

    /// Takes the values, into memory if they fit and else into the file.
    pub fn keep<T: bytemuck::Pod + Send + Sync>(&self, mut values: Vec<T>) -> Result<Buffer<T>> {
        values.shrink_to_fit();
        self.place(values)
    }

    /// The same, for floats that something else owns.
    pub fn hold(&self, values: Values) -> Result<Values> {
        match values {
            Values::F32(values) => self.place(values).map(Values::F32),
            Values::F64(values) => self.place(values).map(Values::F64),
        }
    }

    fn place<T: bytemuck::Pod + Send + Sync>(
        &self,
        values: impl Deref<Target = [T]> + Send + Sync + 'static,
    ) -> Result<Buffer<T>> {
        let bytes = size_of_val(&values[..]);
        if bytes == 0 || self.fits(self.held.load(Relaxed) + bytes) {
            self.held.fetch_add(bytes, Relaxed);
            return Ok(Buffer::new(Held { values, bytes, total: self.held.clone() }));
        }
        let written = self.write(bytemuck::cast_slice(&values)).map(Buffer::cast);
        written.map_err(|source| {
            let folder = temporary_folder();
            let name = format!(
                "the data exceeds memory, and spilling it to {} failed. Free some space there, or set TMPDIR",
                folder.display()
            );
            Error::Io { name, source }
        })
    }

    fn write(&self, bytes: &[u8]) -> std::io::Result<Buffer<u8>> {
        let mut guard = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if guard.as_ref().is_none_or(|tail| tail.used + bytes.len() > tail.stretch.len()) {
            let (file, start) = match guard.take() {
                Some(tail) => (tail.file, tail.start + tail.stretch.len() as u64),
                None => (tempfile::tempfile_in(temporary_folder())?.into(), 0),
            };
            let length = bytes.len().next_multiple_of(STRETCH);
            file.set_len(start + length as u64)?;
            // SAFETY: only this process has the file, and a part of it is read only after it has been written.
            let stretch = unsafe { MmapOptions::new().offset(start).len(length).map(&*file) }?;
            // Passes go through it in order, so the system should read well ahead.
            #[cfg(unix)]
            drop(stretch.advise(memmap2::Advice::Sequential));
            *guard = Some(Tail { file, stretch: stretch.into(), start, used: 0 });
        }
        let tail = guard.as_mut().expect("just made");
        let (file, stretch, start, at) = (tail.file.clone(), tail.stretch.clone(), tail.start, tail.used);
        tail.used += bytes.len().next_multiple_of(64);
        // Writing to the file, not to the map, makes a full disk an error and not a crash.
        #[cfg(unix)]
        {
            drop(guard);
            std::os::unix::fs::FileExt::write_all_at(&*file, bytes, start + at as u64)?;
        }
        #[cfg(not(unix))]
        {
            std::io::Seek::seek(&mut &*file, std::io::SeekFrom::Start(start + at as u64))?;
            std::io::Write::write_all(&mut &*file, bytes)?;
        }
        Ok(Buffer::mapped(stretch).slice(at..at + bytes.len()))
    }

    /// As [`Self::keep`], for values that are in a buffer already. Those that it has taken before stay where they are.
    pub fn adopt<T: bytemuck::Pod + Send + Sync>(&self, buffer: Buffer<T>) -> Result<Buffer<T>> {
        buffer.into_vec().map_or_else(Ok, |values| self.keep(values))
    }

    /// The same for floats of either width.
    pub fn adopt_values(&self, values: Values) -> Result<Values> {
        match values {
            Values::F32(values) => self.adopt(values).map(Values::F32),
            Values::F64(values) => self.adopt(values).map(Values::F64),
        }
    }

    /// The same for everything in a block.
    pub fn adopt_block(&self, block: Block) -> Result<Block> {
        let Block { dense, sparse, labels, minorities, weights, offsets, groups, clusters, folds, excluded } = block;
        Ok(Block {
            dense: super::Dense { values: self.adopt_values(dense.values)?, ..dense },
            sparse: sparse.map(|sparse| sparse.kept_in(self)).transpose()?,
            labels: self.adopt(labels)?,
            minorities: minorities.map(|minorities| self.adopt(minorities)).transpose()?,
            weights: weights.map(|weights| self.adopt(weights)).transpose()?,
            offsets: offsets.map(|offsets| self.adopt(offsets)).transpose()?,
            groups: groups.map(|groups| self.adopt(groups)).transpose()?,
            clusters: clusters.map(|clusters| self.adopt(clusters)).transpose()?,
            folds,
            excluded,
        })
    }
}
