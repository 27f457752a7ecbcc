//! The sparse columns of a block, in compressed rows.

use super::{Buffer, Values, with_values};
use crate::linalg::RUN;
use crate::simd::{self, Real};
use rayon::prelude::*;
use std::ops::Range;

/// Compressed sparse rows. A row names each column at most once, in any order.
#[derive(Clone)]
pub struct Sparse {
    starts: Buffer<u64>,
    indices: Buffer<u32>,
    values: Option<Values>,
    width: usize,
    entries: usize,
    largest: f64,
}

impl Sparse {
    /// Row `i` has entries `starts[i]..starts[i + 1]`. Without `values` every entry is 1, and values of 1 are not kept.
    pub fn new(starts: Buffer<u64>, indices: Buffer<u32>, values: Option<Values>) -> Self {
        #[inline(always)]
        fn extremes<T: Real>(values: &[T]) -> (u64, bool) {
            // The bits of sizes order as the sizes do, with NaN above all.
            values
                .iter()
                .fold((0, true), |(largest, ones), x| (largest.max(x.wide().abs().to_bits()), ones & (x.wide() == 1.0)))
        }
        #[inline(always)]
        fn width_of(indices: &[u32]) -> u32 {
            indices.iter().fold(0, |width, &index| width.max(index.saturating_add(1)))
        }
        assert!(starts.is_sorted() && values.as_ref().is_none_or(|values| values.count() == indices.len()));
        let (used, level) = (starts[0] as usize..starts[starts.len() - 1] as usize, simd::level());
        let entries = used.len();
        let widths =
            indices[used.clone()].par_chunks(8 * RUN).map(|run| fearless_simd::dispatch!(level, _ => width_of(run)));
        let (largest, ones) = values.as_ref().map_or((1f64.to_bits(), true), |values| {
            with_values!(values, values => (values[used].par_chunks(8 * RUN))
                .map(|run| fearless_simd::dispatch!(level, _ => extremes(run)))
                .reduce(|| (0, true), |a, b| (a.0.max(b.0), a.1 & b.1)))
        });
        let width = widths.max().unwrap_or(0) as usize;
        Self { starts, indices, values: values.filter(|_| !ones), width, entries, largest: f64::from_bits(largest) }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// One more than the largest column index. Kernels rely on it in place of a check for each entry.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of entries.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// The largest size of a value. NaN if there is one.
    pub fn largest(&self) -> f64 {
        self.largest
    }

    /// Where each row's entries start, and where the last one's end.
    pub fn starts(&self) -> &[u64] {
        &self.starts
    }

    /// The column of each entry, counted from the first sparse column.
    pub fn indices(&self) -> &[u32] {
        &self.indices
    }

    /// The value of each entry, unless all are 1.
    pub fn values(&self) -> Option<&Values> {
        self.values.as_ref()
    }

    /// The entries of consecutive rows.
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        let starts = self.starts();
        starts[rows.start] as usize..starts[rows.end] as usize
    }

    /// Calls `visit` with the column and value of each entry of a row.
    #[inline]
    pub fn for_each_in(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let span = self.span(row..row + 1);
        let columns = self.indices[span.clone()].iter().map(|&index| index as usize);
        match &self.values {
            None => columns.for_each(|column| visit(column, 1.0)),
            Some(values) => {
                with_values!(values, values => columns.zip(&values[span]).for_each(|(column, &x)| visit(column, x.wide())))
            }
        }
    }

    /// Asks for the start of a row.
    pub fn prefetch(&self, row: usize) {
        for entry in self.span(row..row + 1).step_by(16).take(4) {
            simd::prefetch(&self.indices[entry]);
            self.values.iter().for_each(|values| with_values!(values, values => simd::prefetch(&values[entry])));
        }
    }

    /// Lets go of the pages of some rows.
    pub fn release(&self, rows: Range<usize>, released: &mut super::Released) {
        let entries = self.span(rows.clone());
        self.indices.release(entries.clone(), released);
        self.values.iter().for_each(|values| values.release(entries.clone(), released));
        self.starts.release(rows.start..rows.end + 1, released);
    }

    /// The same, within a memory budget.
    pub fn kept_in(self, spill: &super::Spill) -> crate::Result<Self> {
        let values = self.values.map(|values| spill.adopt_values(values)).transpose()?;
        Ok(Self { starts: spill.adopt(self.starts)?, indices: spill.adopt(self.indices)?, values, ..self })
    }

    /// The same entries in other columns.
    pub fn renumbered(&self, column_of: &[u32]) -> Self {
        let indices = self.indices();
        let indices = crate::linalg::tabulate(indices.len(), |entry| {
            column_of.get(indices[entry] as usize).copied().unwrap_or(0)
        });
        Self {
            values: self.values.clone(),
            largest: self.largest,
            ..Self::new(self.starts.clone(), indices.into(), None)
        }
    }

    /// The same in f32, unless a value is out of its range.
    pub fn narrowed(self) -> Self {
        let Some(Values::F64(values)) = &self.values else { return self };
        let fits = values.iter().fold(true, |fits, x| fits & ((*x == 0.0) | (1e-30..1e30).contains(&x.abs())));
        if fits {
            Self { values: Some(values.iter().map(|&x| x as f32).collect::<Vec<_>>().into()), ..self }
        } else {
            self
        }
    }

    /// A copy of runs of rows, from any matrices.
    pub fn join<'a>(runs: impl Iterator<Item = (&'a Sparse, Range<usize>)> + Clone) -> Self {
        fn values<'a, T: Real>(runs: impl Iterator<Item = (&'a Sparse, Range<usize>)>, count: usize) -> Vec<T> {
            let mut all = Vec::with_capacity(count);
            for (sparse, rows) in runs {
                let span = sparse.span(rows);
                match &sparse.values {
                    None => all.resize(all.len() + span.len(), T::of(1.0)),
                    Some(values) => {
                        with_values!(values, values => all.extend(values[span].iter().map(|x| T::of(x.wide()))))
                    }
                }
            }
            all
        }
        let count = runs.clone().map(|(sparse, rows)| sparse.span(rows).len()).sum();
        let (mut starts, mut indices) = (vec![0], Vec::with_capacity(count));
        for (sparse, rows) in runs.clone() {
            let (first, base) = (sparse.starts[rows.start], indices.len() as u64);
            starts.extend(sparse.starts[rows.start + 1..=rows.end].iter().map(|start| start - first + base));
            indices.extend_from_slice(&sparse.indices[sparse.span(rows)]);
        }
        let widest = runs
            .clone()
            .filter_map(|(sparse, _)| sparse.values.as_ref())
            .map(|values| matches!(values, Values::F64(_)))
            .max();
        let values =
            widest.map(|wide| if wide { values::<f64>(runs, count).into() } else { values::<f32>(runs, count).into() });
        Self::new(starts.into(), indices.into(), values)
    }

    /// Indices rise within each row if they fail to rise only where a row starts. Rows are short, so all are scanned as one.
    fn has_rising_rows(&self) -> bool {
        #[inline(always)]
        fn falls(indices: &[u32]) -> usize {
            indices.iter().zip(indices.iter().skip(1)).map(|(a, b)| usize::from(a >= b)).sum()
        }
        const ROWS: usize = 1 << 10;
        let (starts, indices) = (self.starts(), self.indices());
        (0..self.rows()).into_par_iter().step_by(ROWS).all(|top| {
            let rows = top..self.rows().min(top + ROWS);
            let span = self.span(rows.clone());
            let all = fearless_simd::dispatch!(simd::level(), _ => falls(&indices[span.clone()]));
            let mut at_starts = 0;
            for row in rows {
                let first = starts[row] as usize;
                if first > span.start && starts[row + 1] > starts[row] {
                    at_starts += usize::from(indices[first - 1] >= indices[first]);
                }
            }
            all == at_starts
        })
    }

    /// The matrix of rows whose entries may come in any order and may repeat. Repeats are added up.
    pub fn canonical(self) -> Self {
        if self.has_rising_rows() {
            return self;
        }
        let (mut starts, mut indices, mut values, mut entries) = (vec![0], Vec::new(), Vec::new(), Vec::new());
        for row in 0..self.rows() {
            entries.clear();
            self.for_each_in(row, |column, x| entries.push((column as u32, x)));
            entries.sort_by_key(|entry| entry.0);
            for repeats in entries.chunk_by(|a, b| a.0 == b.0) {
                indices.push(repeats[0].0);
                values.push(repeats.iter().map(|entry| entry.1).sum::<f64>());
            }
            starts.push(indices.len() as u64);
        }
        let merged = Self::new(starts.into(), indices.into(), Some(values.into()));
        if matches!(self.values, Some(Values::F64(_))) { merged } else { merged.narrowed() }
    }
}
