//! One output's part of a sketch's tail: a sparse matrix with a row for each member, over the columns that occur.

use super::members::{Member, Members};
use crate::engine::sketch::Entry;
use crate::linalg::add_scaled;
use std::ops::Range;

/// A product with fewer entries is not worth a second thread.
const PARALLEL_ENTRIES: usize = 1 << 15;
pub const UNSEEN: u32 = u32::MAX;

#[derive(Default)]
pub struct Tail {
    /// The data's column for each of this matrix's.
    pub columns: Vec<u32>,
    /// Σ curvature·x and Σ curvature·x² for each.
    pub moments: Vec<[f32; 2]>,
    starts: Vec<u32>,
    /// No index reaches the number of `columns`.
    entries: Vec<Entry>,
}

impl Tail {
    /// `places` is scratch with an entry for each column of the data, all [`UNSEEN`] before and after.
    pub fn new(members: &Members, list: &[Member], places: &mut [u32]) -> Self {
        let count: usize = list.iter().map(|member| members.tail(member).len()).sum();
        if count == 0 {
            return Self::default();
        }
        let mut columns = vec![0; count.min(places.len()) + 1];
        let mut moments = vec![[0.0; 2]; columns.len()];
        let mut entries = Vec::with_capacity(count);
        let mut starts = vec![0];
        let mut seen = 0;
        for member in list {
            // Whether a column is new cannot be predicted, so there is no branch on it.
            entries.extend(members.tail(member).iter().map(|&Entry { index, value }| {
                let place = places[index as usize].min(seen);
                places[index as usize] = place;
                columns[seen as usize] = index;
                seen += u32::from(place == seen);
                let [sum, squares] = &mut moments[place as usize];
                *sum += member.curvature * value;
                *squares += member.curvature * value * value;
                Entry { index: place, value }
            }));
            starts.push(entries.len() as u32);
        }
        columns.truncate(seen as usize);
        moments.truncate(seen as usize);
        for &column in &columns {
            places[column as usize] = UNSEEN;
        }
        Self { columns, moments, starts, entries }
    }

    pub fn entries(&self) -> usize {
        self.entries.len()
    }

    fn row(&self, row: usize) -> &[Entry] {
        &self.entries[self.starts[row] as usize..self.starts[row + 1] as usize]
    }

    fn is_worth_splitting(&self, rows: &Range<usize>, threads: usize) -> bool {
        threads > 1 && (self.starts[rows.end] - self.starts[rows.start]) as usize > PARALLEL_ENTRIES
    }

    /// out ← X·v, for the rows from `first` on.
    pub fn multiply(&self, v: &[f32], first: usize, out: &mut [f32], threads: usize) {
        if self.entries.is_empty() {
            return out.fill(0.0);
        }
        if self.is_worth_splitting(&(first..first + out.len()), threads) {
            let (low, high) = out.split_at_mut(out.len() / 2);
            let middle = first + low.len();
            rayon::join(|| self.multiply(v, first, low, threads / 2), || self.multiply(v, middle, high, threads / 2));
            return;
        }
        assert!(v.len() >= self.columns.len());
        for (row, out) in (first..).zip(out) {
            let mut sum = 0.0;
            for entry in self.row(row) {
                // SAFETY: no index reaches the number of columns.
                sum += entry.value * unsafe { v.get_unchecked(entry.index as usize) };
            }
            *out = sum;
        }
    }

    /// out ← out + Xᵀ·t, for these rows.
    pub fn add_transposed(
        &self,
        t: &(impl Fn(usize) -> f32 + Sync),
        rows: Range<usize>,
        out: &mut [f32],
        threads: usize,
    ) {
        if self.entries.is_empty() {
            return;
        }
        if self.is_worth_splitting(&rows, threads) {
            let middle = rows.start.midpoint(rows.end);
            let other_half = || {
                let mut sums = vec![0.0; self.columns.len()];
                self.add_transposed(t, middle..rows.end, &mut sums, threads / 2);
                sums
            };
            let ((), sums) = rayon::join(|| self.add_transposed(t, rows.start..middle, out, threads / 2), other_half);
            return add_scaled(1.0, &sums, out);
        }
        assert!(out.len() >= self.columns.len());
        for row in rows {
            let t = t(row);
            for entry in self.row(row) {
                // SAFETY: no index reaches the number of columns.
                *unsafe { out.get_unchecked_mut(entry.index as usize) } += t * entry.value;
            }
        }
    }
}
