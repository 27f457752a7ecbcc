//! Transposes sparse rows with a counting sort, on every core.

use super::{Sparse, Values};
use crate::simd::Real;
use rayon::prelude::*;
use std::marker::PhantomData;

/// A slice that several threads write to, each at places of its own.
struct Scatter<'a, T>(*mut T, usize, PhantomData<&'a mut [T]>);

// SAFETY: `put` is the only access, and its callers never share a place.
unsafe impl<T: Send> Sync for Scatter<'_, T> {}

impl<'a, T> Scatter<'a, T> {
    fn new(values: &'a mut [T]) -> Self {
        Self(values.as_mut_ptr(), values.len(), PhantomData)
    }

    /// # Safety
    /// No other thread may write to `at`.
    unsafe fn put(&self, at: usize, value: T) {
        assert!(at < self.1);
        // SAFETY: in bounds, and not shared.
        unsafe { self.0.add(at).write(value) }
    }
}

impl Sparse {
    /// The transpose, with `columns` rows. Entries stay in row order.
    pub fn transposed(&self, columns: usize) -> Self {
        match self.values() {
            Some(Values::F64(_)) => self.transposed_as::<f64>(columns),
            _ => self.transposed_as::<f32>(columns),
        }
    }

    fn transposed_as<T: Real>(&self, columns: usize) -> Self
    where
        Vec<T>: Into<Values>,
    {
        let (rows, entries) = (self.rows(), self.entries());
        let parts = (entries / (columns + (1 << 16))).clamp(1, rayon::current_num_threads());
        let parts: Vec<_> = (0..parts).map(|part| part * rows / parts..(part + 1) * rows / parts).collect();
        let count = |rows: &std::ops::Range<usize>| {
            let mut counts = vec![0u64; columns];
            self.indices()[self.span(rows.clone())].iter().for_each(|&column| counts[column as usize] += 1);
            counts
        };
        let mut next: Vec<Vec<u64>> = parts.par_iter().map(count).collect();
        let (mut starts, mut total) = (vec![0], 0);
        for column in 0..columns {
            next.iter_mut().for_each(|next| total += std::mem::replace(&mut next[column], total));
            starts.push(total);
        }

        let mut indices = vec![0u32; entries];
        let mut values = self.values().map(|_| vec![T::of(0.0); entries]);
        let (to_indices, to_values) = (Scatter::new(&mut indices), values.as_deref_mut().map(Scatter::new));
        parts.into_par_iter().zip(next).for_each(|(rows, mut next)| {
            for row in rows {
                self.for_each_in(row, |column, x| {
                    let at = next[column] as usize;
                    next[column] += 1;
                    // SAFETY: the counts give each part its own stretch of each column.
                    unsafe {
                        to_indices.put(at, row as u32);
                        to_values.iter().for_each(|values| values.put(at, T::of(x)));
                    }
                });
            }
        });
        Self::new(starts.into(), indices.into(), values.map(Into::into))
    }
}
