//! Keeps a walk over mapped data within the memory budget: the pages behind it are let go.

use super::{Block, Matrix, Order, Released};
use std::ops::Range;

/// What one walk may have resident.
const TRAIL_BYTES: usize = 8 << 20;
/// What a jump to another place brings in at least.
const JUMP_BYTES: usize = 256 << 10;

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
        let mut released = Released::default();
        self.visited.drain(..).for_each(|(block, rows)| block.release(rows, &mut released));
        self.bytes = 0;
    }
}

impl Drop for Trail<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

impl super::Dense {
    /// Lets go of the pages of some rows.
    pub(crate) fn release(&self, rows: Range<usize>, released: &mut Released) {
        let all = 0..self.rows * self.columns;
        self.values.release(
            if self.order == Order::RowMajor { rows.start * self.columns..rows.end * self.columns } else { all },
            released,
        );
    }
}

impl Block {
    fn release(&self, rows: Range<usize>, released: &mut Released) {
        self.dense.release(rows.clone(), released);
        self.sparse.iter().for_each(|sparse| sparse.release(rows.clone(), released));
        self.labels.release(rows.clone(), released);
        self.numbers_of_rows().for_each(|values| values.release(rows.clone(), released));
    }
}
