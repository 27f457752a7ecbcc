//! A copy of the rows that is quick to visit in any order. Each column is divided by √(S·ridge).

use crate::engine::LocalRows;
use crate::engine::sketch::Entry;
use crate::matrix::Span;
use crate::solve::Problem;
use crate::{linalg, simd};

/// How many visits ahead a row's own memory is asked for.
pub const LOOKAHEAD: usize = 4;

#[derive(Clone, Copy)]
pub struct Row {
    piece: u32,
    start: u32,
    end: u32,
    /// As [`Block::packed_label`](crate::matrix::Block::packed_label) gives it.
    pub label: f32,
    pub weight: f32,
    pub offset: f32,
    pub squared_length: f32,
}

pub struct ScaledRows {
    /// Those that have weight and are not held out.
    pub list: Vec<Row>,
    pieces: Vec<Vec<Entry>>,
    /// What each column was multiplied by.
    pub scales: Vec<f64>,
    pub median_squared_length: f64,
    pub largest_squared_length: f64,
}

impl ScaledRows {
    /// `weight` is S.
    pub fn new(local: &LocalRows, problem: &Problem, weight: f64) -> Self {
        let scale = |j: usize| if problem.held[j] { 0.0 } else { 1.0 / (weight * problem.ridge[j]).sqrt() };
        let scales = linalg::tabulate(problem.held.len() - 1, |column| scale(1 + column));
        let count = local.matrix.shape().sparse_values.div_ceil(1 << 18);
        let mut list = Vec::new();
        let mut pieces = Vec::new();
        for (rows, entries) in local.matrix.map_pieces(count, |spans| copy(&spans, local.held_out, &scales)) {
            list.extend(rows.into_iter().map(|row| Row { piece: pieces.len() as u32, ..row }));
            pieces.push(entries);
        }
        let mut lengths: Vec<f32> = list.iter().map(|row| row.squared_length).chain([0.0]).collect();
        let largest_squared_length = lengths.iter().copied().fold(0.0, f32::max).into();
        let middle = lengths.len() / 2;
        let median_squared_length = f64::from(*lengths.select_nth_unstable_by(middle, f32::total_cmp).1);
        Self { list, pieces, scales, median_squared_length, largest_squared_length }
    }

    #[inline(always)]
    pub fn entries(&self, row: &Row) -> &[Entry] {
        &self.pieces[row.piece as usize][row.start as usize..row.end as usize]
    }

    /// Asks for the rows that come soon after this position in the order, and returns the nearer one's number.
    #[inline(always)]
    pub fn prefetch(&self, order: &[u32], position: usize) -> usize {
        let ahead = |visits: usize| order[(position + visits).min(order.len() - 1)] as usize;
        simd::prefetch(&self.list[ahead(2 * LOOKAHEAD)]);
        simd::prefetch_all(self.entries(&self.list[ahead(LOOKAHEAD)]));
        ahead(LOOKAHEAD)
    }
}

fn copy(spans: &[Span], held_out: Option<u8>, scales: &[f64]) -> (Vec<Row>, Vec<Entry>) {
    let count_in = |span: &Span| span.block.sparse.as_ref().map_or(0, |sparse| sparse.span(span.rows.clone()).len());
    let mut entries = Vec::with_capacity(spans.iter().map(count_in).sum());
    let mut rows = Vec::new();
    for Span { block, rows: range, .. } in spans {
        for row in range.clone() {
            if block.weight(row) == 0.0 || block.is_in(held_out, row) {
                continue;
            }
            let start = entries.len();
            let mut squared_length = 0.0;
            if let Some(sparse) = &block.sparse {
                sparse.for_each_in(row, |column, x| {
                    let value = (x * scales[column]) as f32;
                    squared_length += value * value;
                    entries.push(Entry { index: column as u32, value });
                });
            }
            rows.push(Row {
                piece: 0,
                start: start as u32,
                end: entries.len() as u32,
                label: block.packed_label(row) as f32,
                weight: block.weight(row) as f32,
                offset: block.offset(row) as f32,
                squared_length,
            });
        }
    }
    (rows, entries)
}
