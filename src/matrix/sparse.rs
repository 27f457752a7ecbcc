//! The sparse columns of a block, in compressed rows.

use super::{Buffer, Values};
use std::ops::Range;

/// Compressed sparse rows. A row names each column at most once, in any order.
#[derive(Clone)]
pub struct Sparse {
    starts: Buffer<u64>,
    indices: Buffer<u32>,
    values: Option<Values>,
    width: usize,
}

impl Sparse {
    /// Row `i` has entries `starts[i]..starts[i + 1]`. Without `values`, every entry is 1.
    pub fn new(starts: Buffer<u64>, indices: Buffer<u32>, values: Option<Values>) -> Self {
        let used = &indices[starts[0] as usize..starts[starts.len() - 1] as usize];
        assert!(starts.is_sorted() && values.as_ref().is_none_or(|values| values.count() == indices.len()));
        let width = used.iter().fold(0, |width, &index| width.max(index.saturating_add(1))) as usize;
        Self { starts, indices, values, width }
    }

    /// One more than the largest column index. Kernels rely on it in place of a check for each entry.
    pub fn width(&self) -> usize {
        self.width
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
            Some(values) => super::with_values!(values, values => {
                columns.zip(&values[span]).for_each(|(column, &x)| visit(column, crate::simd::Real::wide(x)));
            }),
        }
    }

    /// A copy of some rows.
    pub fn select(&self, rows: &[usize]) -> Self {
        let spans = || rows.iter().map(|&row| self.span(row..row + 1));
        let (mut starts, mut indices) = (vec![0], Vec::new());
        for span in spans() {
            indices.extend_from_slice(&self.indices[span]);
            starts.push(indices.len() as u64);
        }
        let values = self.values.as_ref().map(|values| {
            super::with_values!(values, values => {
                spans().flat_map(|span| &values[span]).copied().collect::<Vec<_>>().into()
            })
        });
        Self::new(starts.into(), indices.into(), values)
    }
}
