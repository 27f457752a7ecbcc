//! The design matrix: blocks of rows, each with dense columns, sparse columns or both.

mod buffer;
mod dense;
mod frame;
mod rows;
mod sample;
mod sparse;
mod summary;
mod transpose;

pub(crate) use buffer::with_values;
pub use buffer::{Buffer, Values};
pub use dense::{Dense, Order};
pub use frame::{Affine, Frame, spread_rows};
pub use sample::Draw;
pub use sparse::Sparse;
pub use summary::{ColumnSummary, Summary};

use rayon::prelude::*;
use std::ops::Range;

/// Consecutive rows.
#[derive(Clone)]
pub struct Block {
    /// The dense columns, which come first.
    pub dense: Dense,
    /// The sparse columns.
    pub sparse: Option<Sparse>,
    /// The class's number. With two classes and weights, the share of the second class, in [0, 1].
    pub labels: Buffer<f32>,
    /// Frequencies. Without them each row counts once.
    pub weights: Option<Buffer<f64>>,
    /// Added to every logit of the row.
    pub offsets: Option<Buffer<f64>>,
    /// Each row's fold, for cross-validation.
    pub folds: Option<Buffer<u8>>,
}

impl Block {
    /// Rows of weight one, with no offsets and no folds.
    pub fn new(dense: Dense, sparse: Option<Sparse>, labels: Buffer<f32>) -> Self {
        assert_eq!(dense.rows, labels.len());
        assert!(sparse.as_ref().is_none_or(|sparse| sparse.rows() == dense.rows));
        Self { dense, sparse, labels, weights: None, offsets: None, folds: None }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.dense.rows
    }

    /// One row's weight.
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// Whether a row is in this fold.
    pub fn is_in(&self, fold: Option<u8>, row: usize) -> bool {
        self.folds.as_ref().is_some_and(|folds| Some(folds[row]) == fold)
    }

    /// One row's offset.
    pub fn offset(&self, row: usize) -> f64 {
        self.offsets.as_ref().map_or(0.0, |offsets| offsets[row])
    }
}

/// The size of a matrix, which is all that a solver knows of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// The number of rows.
    pub rows: usize,
    /// Dense and sparse columns together.
    pub columns: usize,
    /// The dense columns, which come first.
    pub dense_columns: usize,
    /// Stored entries of the sparse columns.
    pub sparse_values: usize,
    /// The largest size among them.
    pub largest_sparse_value: f64,
    /// The total weight of each class.
    pub class_weights: Vec<f64>,
    /// The least weight above zero that a row gives to a class.
    pub least_weight: f64,
}

impl Shape {
    /// Logits for each row: one with two classes, else one for each class.
    pub fn outputs(&self) -> usize {
        if self.class_weights.len() == 2 { 1 } else { self.class_weights.len() }
    }

    /// Coefficients and intercepts together.
    pub fn parameters(&self) -> usize {
        self.outputs() * (self.columns + 1)
    }

    /// The values that a pass reads.
    pub fn values(&self) -> usize {
        self.rows * self.dense_columns + self.sparse_values
    }

    /// The mean loss of predicting each class's share for every row.
    pub fn entropy(&self) -> f64 {
        let shares = self.class_weights.iter().map(|weight| weight / self.weight());
        shares.filter(|&share| share > 0.0).map(|share| -share * share.ln()).sum()
    }

    /// The sum of all weights, S.
    pub fn weight(&self) -> f64 {
        self.class_weights.iter().sum()
    }
}

/// Some rows of one block.
#[derive(Clone)]
pub struct Span<'a> {
    /// The block.
    pub block: &'a Block,
    /// The number of the block's first row in the whole matrix.
    pub base: usize,
    /// The rows, counted within the block.
    pub rows: Range<usize>,
}

/// Blocks with the same columns.
#[derive(Clone)]
pub struct Matrix {
    blocks: Vec<Block>,
    bases: Vec<usize>,
    shape: Shape,
    frame: Frame,
}

impl Matrix {
    /// Joins blocks, and chooses the working units from a sample of their rows.
    pub fn new(blocks: Vec<Block>, sparse_columns: usize, classes: usize) -> Self {
        let mut matrix = Self::in_frame(blocks, sparse_columns, classes, Frame::default());
        let rows: Vec<_> = spread_rows(matrix.shape.rows).map(|row| matrix.locate(row)).collect();
        let (mut frame, mut sample) = (Frame::default(), Vec::new());
        for column in 0..matrix.shape.dense_columns {
            sample.clear();
            sample.extend(rows.iter().map(|&(block, row)| block.dense.at(row, column)));
            frame.push_from_sample(&mut sample);
        }
        matrix.frame = frame;
        matrix
    }

    /// Joins blocks, in given working units.
    pub fn in_frame(mut blocks: Vec<Block>, sparse_columns: usize, classes: usize, frame: Frame) -> Self {
        let dense_columns = blocks.first().map_or(frame.shift.len(), |block| block.dense.columns);
        blocks.retain(|block| block.rows() > 0);
        let mut shape = Shape {
            rows: 0,
            columns: dense_columns + sparse_columns,
            dense_columns,
            sparse_values: 0,
            largest_sparse_value: 0.0,
            class_weights: vec![0.0; classes],
            least_weight: f64::INFINITY,
        };
        let mut bases = Vec::new();
        for block in &blocks {
            assert_eq!(block.dense.columns, dense_columns);
            bases.push(shape.rows);
            shape.rows += block.rows();
            if let Some(sparse) = &block.sparse {
                assert!(sparse.width() <= sparse_columns);
                shape.sparse_values += sparse.span(0..block.rows()).len();
                shape.largest_sparse_value = shape.largest_sparse_value.max(sparse.largest());
            }
        }
        let mut matrix = Self { blocks, bases, shape, frame };
        let pieces = matrix.shape.rows.div_ceil(1 << 18);
        for (weights, least) in matrix.map_pieces(pieces, |spans| weigh_classes(&spans, classes)) {
            crate::linalg::add_scaled(1.0, &weights, &mut matrix.shape.class_weights);
            matrix.shape.least_weight = matrix.shape.least_weight.min(least);
        }
        matrix
    }

    /// The blocks, in order. None is empty.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The size.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The working units. Engines see the dense columns in these, and so do coefficients.
    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    /// The block that holds a row, and the row's number within it.
    pub fn locate(&self, row: usize) -> (&Block, usize) {
        let index = self.bases.partition_point(|&base| base <= row) - 1;
        (&self.blocks[index], row - self.bases[index])
    }

    /// The parts of blocks that make up a range of rows.
    pub fn spans(&self, rows: Range<usize>) -> Vec<Span<'_>> {
        let first = self.bases.partition_point(|&base| base <= rows.start).saturating_sub(1);
        let blocks = self.blocks.iter().zip(&self.bases).skip(first);
        (blocks.take_while(|&(_, &base)| base < rows.end))
            .map(|(block, &base)| Span {
                block,
                base,
                rows: rows.start.saturating_sub(base)..block.rows().min(rows.end - base),
            })
            .collect()
    }

    /// Splits the rows into at most `pieces` runs, maps them in parallel, and keeps their order.
    pub fn map_pieces<'a, T: Send>(&'a self, pieces: usize, map: impl Fn(Vec<Span<'a>>) -> T + Sync) -> Vec<T> {
        let rows = self.shape.rows;
        let length = rows.div_ceil(pieces.max(1)).next_multiple_of(crate::simd::MAX_LANES).max(1);
        if length >= rows {
            return vec![map(self.spans(0..rows))];
        }
        let pieces = (0..rows.div_ceil(length)).into_par_iter().with_max_len(1);
        pieces.map(|piece| map(self.spans(piece * length..rows.min((piece + 1) * length)))).collect()
    }

    /// How many pieces to use when each has `outputs` sums of its own to clear and to add.
    /// That depends on the number of threads only where such sums rival the data in size.
    pub fn pieces_for(&self, outputs: usize) -> usize {
        let work = self.shape.values() + 8 * self.shape.rows;
        match work / (256 * outputs).max(1 << 17) {
            few if few < 16 && outputs > 1 << 12 => (work / (4 * outputs)).clamp(1, rayon::current_num_threads()),
            pieces => pieces.clamp(1, 256),
        }
    }
}

/// The weight of each class, and the least positive weight of a row.
fn weigh_classes(spans: &[Span], classes: usize) -> (Vec<f64>, f64) {
    let (mut totals, mut least) = (vec![0.0; classes], f64::INFINITY);
    for Span { block, rows, .. } in spans {
        let labels = &block.labels[rows.clone()];
        if classes == 2 && block.weights.is_none() {
            let (groups, rest) = labels.as_chunks::<8>();
            let mut sums = [0.0; 8];
            groups.iter().for_each(|group| (0..8).for_each(|lane| sums[lane] += f64::from(group[lane])));
            let positive = sums.iter().sum::<f64>() + rest.iter().map(|&y| f64::from(y)).sum::<f64>();
            (totals[0], totals[1]) = (totals[0] + labels.len() as f64 - positive, totals[1] + positive);
            least = least.min(1.0);
            continue;
        }
        for (row, &label) in rows.clone().zip(labels) {
            let weight = block.weight(row);
            let mut add = |class: usize, weight: f64| {
                totals[class] += weight;
                least = if weight > 0.0 { least.min(weight) } else { least };
            };
            if classes == 2 {
                add(0, weight * (1.0 - f64::from(label)));
                add(1, weight * f64::from(label));
            } else {
                add(label as usize, weight);
            }
        }
    }
    (totals, least)
}
