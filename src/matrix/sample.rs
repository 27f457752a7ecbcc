//! A reweighted random sample of a matrix's rows.

use super::{Block, Dense, Matrix, Order, Span};
use crate::random;

/// A row of weight s in class k is drawn with probability min(1, s·ratesₖ).
#[derive(Clone, Debug)]
pub struct Draw {
    /// One for each class.
    pub rates: Vec<f64>,
    /// Chooses the rows.
    pub seed: u32,
}

impl Matrix {
    /// Copies the drawn rows, with weights that make their sums estimate this matrix's.
    pub fn sample(&self, draw: &Draw) -> Matrix {
        // The copy must keep to the memory budget too.
        let drawn: f64 = draw.rates.iter().zip(&self.shape.class_weights).map(|(rate, weight)| rate * weight).sum();
        let room = if self.is_paged() { self.room() as f64 } else { f64::INFINITY };
        let share = (room / (drawn * self.bytes as f64 / self.shape.rows as f64)).min(1.0);
        let draw = &Draw { rates: draw.rates.iter().map(|rate| share * rate).collect(), ..*draw };
        let pieces = self.map_pieces(
            self.pieces_for(1).min(32).max(if self.is_paged() { self.bytes >> 23 } else { 0 }),
            |spans| {
                let mut trail = self.trail();
                spans
                    .iter()
                    .inspect(|span| trail.visit(span.block, span.rows.clone()))
                    .map(|span| self.sample_span(span, draw))
                    .collect::<Vec<_>>()
            },
        );
        let sparse_columns = self.shape.sparse_columns();
        Matrix::new(pieces.into_iter().flatten().collect(), sparse_columns, self.shape.class_weights.len())
            .reframed(self.frame.clone())
    }

    fn sample_span(&self, span: &Span, draw: &Draw) -> Block {
        let (block, labels) = (span.block, &*span.block.labels);
        let row_weights = block.weights.as_deref();
        let rate = |row: usize| draw.rates[labels[row] as usize];
        let weight = |row: usize| row_weights.map_or(1.0, |weights| weights[row]);
        let (mut rows, mut chances) = (Vec::new(), Vec::new());
        for first in span.rows.clone().step_by(1024) {
            chances.clear();
            chances.extend((first..span.rows.end.min(first + 1024)).map(|row| (weight(row) * rate(row)) as f32));
            random::for_each_drawn(draw.seed, span.base + first, &chances, |i| rows.push(first + i));
        }

        let columns = block.dense.columns;
        let mut values = vec![0f32; rows.len() * columns];
        block.dense.gather(rows.iter().copied(), &block.dense.frame.to(&self.frame), &mut values, columns);
        fn select<T: Send + Sync + 'static>(rows: &[usize], entry: impl Fn(usize) -> T) -> super::Buffer<T> {
            rows.iter().map(|&row| entry(row)).collect::<Vec<_>>().into()
        }
        let exclusions = |&row: &usize| block.exclusions(row, draw.rates.len()).iter().copied();
        Block {
            excluded: block.excluded.as_ref().map(|_| Vec::from_iter(rows.iter().flat_map(exclusions)).into()),
            dense: Dense { frame: self.frame.clone(), ..Dense::new(values, rows.len(), columns, Order::RowMajor) },
            sparse: block
                .sparse
                .as_ref()
                .map(|sparse| super::Sparse::join(rows.iter().map(|&row| (sparse, row..row + 1)))),
            labels: select(&rows, |row| labels[row]),
            minorities: block.minorities.as_ref().map(|minorities| select(&rows, |row| minorities[row])),
            weights: Some(select(&rows, |row| weight(row).max(1.0 / rate(row)))),
            offsets: block.offsets.as_ref().map(|offsets| select(&rows, |row| offsets[row])),
            groups: None,
            clusters: None,
            folds: block.folds.as_ref().map(|folds| select(&rows, |row| folds[row])),
        }
    }
}
