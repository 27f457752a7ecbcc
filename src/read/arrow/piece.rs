//! Shares out row groups, or record batches, among the threads.

use arrow_array::ArrayRef;
use std::ops::Range;

/// Some rows of the columns that were asked for.
pub struct Arrays {
    pub columns: Vec<ArrayRef>,
    /// The rows' numbers in their file, from 0.
    pub rows: Range<usize>,
}

/// Rows of one group, for one thread.
pub struct Piece {
    pub group: usize,
    /// Counted within the group.
    pub rows: Range<usize>,
    pub is_whole: bool,
    /// The number of the group's first row in its file.
    base: usize,
}

impl Piece {
    /// `top` is counted within the group.
    pub fn arrays(&self, columns: Vec<ArrayRef>, top: usize, length: usize) -> Arrays {
        Arrays { columns, rows: self.base + top..self.base + top + length }
    }

    /// Its rows of the whole group's columns, `height` at a time.
    pub fn slices(&self, columns: &[ArrayRef], height: usize) -> impl Iterator<Item = Arrays> {
        self.rows.clone().step_by(height).map(move |top| {
            let length = height.min(self.rows.end - top);
            self.arrays(columns.iter().map(|column| column.slice(top, length)).collect(), top, length)
        })
    }
}

/// Cuts the groups into at least one piece for each thread, of at most `most_batches` batches.
/// Cuts fall on multiples of `height`, so the batches never depend on the threads.
pub fn pieces(lengths: Vec<usize>, height: usize, most_batches: usize) -> impl Iterator<Item = Piece> {
    let (shares, mut next) = (rayon::current_num_threads().div_ceil(lengths.len().max(1)), 0usize);
    lengths.into_iter().enumerate().flat_map(move |(group, rows)| {
        // A damaged file may claim any number.
        let (base, rows) = (next, rows.min(1 << 48));
        next = (base + rows).min(1 << 56);
        let length = height * rows.div_ceil(shares * height).clamp(2, most_batches);
        let piece = move |top| Piece { group, rows: top..rows.min(top + length), is_whole: rows <= length, base };
        (0..rows).step_by(length).map(piece)
    })
}
