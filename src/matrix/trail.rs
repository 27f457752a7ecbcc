//! Keeps a walk over mapped data within the memory budget: pages behind it are let go, and those ahead are fetched.

use super::{Block, Matrix, Order, with_values};
use std::ops::Range;

/// What one walk may have resident.
const TRAIL_BYTES: usize = 8 << 20;
/// What a jump to another place brings in at least.
const JUMP_BYTES: usize = 256 << 10;

/// Advice to the system about mapped pages.
#[derive(Clone, Copy)]
pub enum Paging {
    /// They are no longer needed. They stay in the file.
    Release,
    /// They will be needed soon.
    Fetch,
}

/// The rows that a walk has visited lately.
pub struct Trail<'a> {
    /// `None` if the matrix fits in memory, and the trail has nothing to do.
    matrix: Option<&'a Matrix>,
    visited: Vec<(&'a Block, Range<usize>)>,
    bytes: usize,
}

impl Matrix {
    /// Every walk over the rows tells one of these where it goes.
    pub fn trail(&self) -> Trail<'_> {
        Trail { matrix: self.is_paged().then_some(self), visited: Vec::new(), bytes: 0 }
    }
}

impl<'a> Trail<'a> {
    /// Call before reading these rows of one of the matrix's blocks.
    #[inline]
    pub fn visit(&mut self, block: &'a Block, rows: Range<usize>) {
        let Some(matrix) = self.matrix else { return };
        let row_bytes = matrix.bytes().div_ceil(matrix.shape.rows);
        if self.bytes > TRAIL_BYTES {
            self.release();
            let first = matrix.bases[matrix.blocks.element_offset(block).expect("one of its blocks")] + rows.end;
            let ahead =
                matrix.spans(first.min(matrix.shape.rows)..matrix.shape.rows.min(first + 2 * TRAIL_BYTES / row_bytes));
            ahead.into_iter().for_each(|span| span.block.advise(span.rows, Paging::Fetch));
        }
        self.bytes += rows.len() * row_bytes;
        match self.visited.last_mut() {
            Some((last, visited)) if std::ptr::eq(*last, block) && visited.start <= rows.start => {
                self.bytes += (rows.start.saturating_sub(visited.end) * row_bytes).min(8 * JUMP_BYTES);
                visited.end = visited.end.max(rows.end);
            }
            _ => {
                self.bytes += JUMP_BYTES;
                self.visited.push((block, rows));
            }
        }
    }

    fn release(&mut self) {
        self.visited.drain(..).for_each(|(block, rows)| block.advise(rows, Paging::Release));
        self.bytes = 0;
    }
}

impl Drop for Trail<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

impl super::Dense {
    /// Advises on the pages of some rows.
    pub fn advise(&self, rows: Range<usize>, paging: Paging) {
        match (self.order, paging) {
            (Order::RowMajor, _) => self.values.advise(rows.start * self.columns..rows.end * self.columns, paging),
            (Order::ColumnMajor, Paging::Release) => {
                self.values.advise(0..with_values!(&self.values, all => all.len()), paging)
            }
            (Order::ColumnMajor, Paging::Fetch) => {}
        }
    }
}

impl Block {
    fn advise(&self, rows: Range<usize>, paging: Paging) {
        self.dense.advise(rows.clone(), paging);
        self.sparse.iter().for_each(|sparse| sparse.advise(rows.clone(), paging));
        self.labels.advise(rows.clone(), paging);
        self.weights.iter().chain(&self.offsets).for_each(|values| values.advise(rows.clone(), paging));
    }
}
