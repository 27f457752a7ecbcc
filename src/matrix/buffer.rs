//! Immutable values that are owned, mapped, or lent by the caller.

use rayon::prelude::*;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// A shared slice. Cloning and slicing never copy the values.
#[derive(Clone)]
pub struct Buffer<T> {
    owner: Arc<dyn AsRef<[T]> + Send + Sync>,
    range: Range<usize>,
}

impl<T> Buffer<T> {
    /// Keeps `owner` alive, and reads its values in place.
    pub fn new(owner: impl AsRef<[T]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner) }
    }

    /// A part of the same values.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.range.len());
        let start = self.range.start;
        Self { owner: self.owner.clone(), range: start + range.start..start + range.end }
    }
}

impl Buffer<u8> {
    /// The same bytes as values of `T`: in place when they are aligned, else copied.
    pub fn cast<T: bytemuck::Pod + Send + Sync>(self) -> Buffer<T> {
        struct Aligned(Buffer<u8>);
        impl<T: bytemuck::Pod> AsRef<[T]> for Aligned {
            fn as_ref(&self) -> &[T] {
                bytemuck::cast_slice(&self.0)
            }
        }
        match bytemuck::try_cast_slice::<u8, T>(&self) {
            Ok(_) => Buffer::new(Aligned(self)),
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

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl<T: Send + Sync + 'static> From<Vec<T>> for Buffer<T> {
    fn from(values: Vec<T>) -> Self {
        Self::new(values)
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

    pub(crate) fn bytes(&self) -> &[u8] {
        with_values!(self, values => bytemuck::cast_slice(values))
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
