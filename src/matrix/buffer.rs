//! Immutable values that are owned, mapped, or lent by the caller.

use memmap2::Mmap;
use rayon::prelude::*;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// A shared slice. Cloning and slicing never copy the values.
#[derive(Clone)]
pub struct Buffer<T> {
    owner: Owner<T>,
    range: Range<usize>,
    /// The mapped file that the values lie in, if any.
    map: Option<Arc<Mmap>>,
}

#[derive(Clone)]
enum Owner<T> {
    Vec(Arc<Vec<T>>),
    Other(Lent<T>),
}

/// An owner's values, asked for once. Kernels trust what was checked, and an owner could give others the next time.
#[derive(Clone)]
struct Lent<T> {
    values: *const [T],
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the pointer stands for a shared slice, and the owner is `Send` and `Sync`.
unsafe impl<T: Sync> Send for Lent<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Lent<T> {}

impl<T> Buffer<T> {
    /// Keeps `owner` alive, and reads its values in place.
    pub fn new(owner: impl AsRef<[T]> + Send + Sync + 'static) -> Self {
        Self::of_shared(Arc::new(owner))
    }

    fn of_shared(owner: Arc<impl AsRef<[T]> + Send + Sync + 'static>) -> Self {
        let values: *const [T] = (*owner).as_ref();
        Self { range: 0..values.len(), owner: Owner::Other(Lent { values, _owner: owner }), map: None }
    }

    /// A part of the same values.
    pub fn slice(&self, range: Range<usize>) -> Self
    where
        T: Clone,
    {
        assert!(range.start <= range.end && range.end <= self.range.len());
        Self { range: self.range.start + range.start..self.range.start + range.end, ..self.clone() }
    }

    /// The vector that it was made from, if nothing else shares it.
    pub(crate) fn into_vec(self) -> Result<Vec<T>, Self> {
        match self.owner {
            Owner::Vec(all) if all.len() == self.range.len() => {
                Arc::try_unwrap(all).map_err(|all| Self { owner: Owner::Vec(all), ..self })
            }
            owner => Err(Self { owner, ..self }),
        }
    }

    /// Lets go of the pages of some values, if they are mapped. They stay in the file.
    pub(crate) fn release(&self, range: Range<usize>, released: &mut Released) {
        // A fault maps the pages around it too, up to a huge page.
        const AROUND: usize = 2 << 20;
        let Some(map) = self.map.as_ref().filter(|_| !range.is_empty()) else { return };
        let first = self[range.start..].as_ptr() as usize;
        let addresses = first / AROUND * AROUND..(first + range.len() * size_of::<T>()).next_multiple_of(AROUND);
        let [start, end] = [addresses.start, addresses.end]
            .map(|address| address.saturating_sub(map.as_ptr() as usize).min(map.len()));
        let addresses = map.as_ptr() as usize + start..map.as_ptr() as usize + end;
        if !released.0.iter().any(|done| done.start <= addresses.start && addresses.end <= done.end) {
            released.0.push(addresses);
            #[cfg(unix)]
            // SAFETY: the map is of a file and is only read, so its pages come back as they were.
            drop(unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, end - start) });
        }
    }
}

/// The addresses that one sweep has let go of. Small buffers share pages, and each call to the system is dear.
#[derive(Default)]
pub struct Released(Vec<Range<usize>>);

impl Buffer<u8> {
    pub(crate) fn mapped(map: Arc<Mmap>) -> Self {
        Self { map: Some(map.clone()), ..Self::of_shared(map) }
    }

    /// The same bytes as values of `T`: in place when they are aligned, else copied.
    pub(crate) fn cast<T: bytemuck::Pod + Send + Sync>(self) -> Buffer<T> {
        struct Aligned(Buffer<u8>);
        impl<T: bytemuck::Pod> AsRef<[T]> for Aligned {
            fn as_ref(&self) -> &[T] {
                bytemuck::cast_slice(&self.0)
            }
        }
        match bytemuck::try_cast_slice::<u8, T>(&self) {
            Ok(_) => Buffer { map: self.map.clone(), ..Buffer::new(Aligned(self)) },
            Err(_) => {
                let mut copy = bytemuck::zeroed_vec::<T>(self.len() / size_of::<T>());
                let runs =
                    bytemuck::cast_slice_mut::<T, u8>(&mut copy).par_chunks_mut(2 << 20).zip(self.par_chunks(2 << 20));
                runs.for_each(|(to, from)| to.copy_from_slice(&from[..to.len()]));
                copy.into()
            }
        }
    }
}

impl<T> std::fmt::Debug for Buffer<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} values", self.range.len())
    }
}

impl<T> AsRef<[T]> for Buffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.owner {
            Owner::Vec(all) => &all[self.range.clone()],
            // SAFETY: the slice was borrowed from the owner, which is alive, and is never moved or borrowed mutably.
            Owner::Other(lent) => &(unsafe { &*lent.values })[self.range.clone()],
        }
    }
}

impl<T: Send + Sync + 'static> From<Vec<T>> for Buffer<T> {
    fn from(values: Vec<T>) -> Self {
        Self { range: 0..values.len(), owner: Owner::Vec(values.into()), map: None }
    }
}

/// Floating-point values of either width.
#[derive(Clone)]
pub enum Values {
    /// Single precision.
    F32(Buffer<f32>),
    /// Double precision.
    F64(Buffer<f64>),
}

/// Runs an expression on the slice inside a [`Values`], whichever its type.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::matrix::Values::F32(buffer) => {
                let $slice: &[f32] = buffer;
                $body
            }
            $crate::matrix::Values::F64(buffer) => {
                let $slice: &[f64] = buffer;
                $body
            }
        }
    };
}
pub(crate) use with_values;

impl Values {
    pub(crate) fn count(&self) -> usize {
        with_values!(self, values => values.len())
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::F32(values) => Self::F32(values.slice(range)),
            Self::F64(values) => Self::F64(values.slice(range)),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        with_values!(self, values => bytemuck::cast_slice(values))
    }

    pub(crate) fn release(&self, range: Range<usize>, released: &mut Released) {
        match self {
            Self::F32(values) => values.release(range, released),
            Self::F64(values) => values.release(range, released),
        }
    }

    pub(crate) fn at(&self, index: usize) -> f64 {
        with_values!(self, values => crate::simd::Real::wide(values[index]))
    }
}

impl From<Vec<f32>> for Values {
    fn from(values: Vec<f32>) -> Self {
        Self::F32(values.into())
    }
}

impl From<Vec<f64>> for Values {
    fn from(values: Vec<f64>) -> Self {
        Self::F64(values.into())
    }
}
