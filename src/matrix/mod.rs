//! The design matrix: blocks of rows, each with dense columns, sparse columns or both.

mod block;
mod buffer;
mod dense;
mod frame;
mod groups;
mod ranges;
mod recombination;
mod rows;
mod sample;
mod shape;
mod sparse;
mod spill;
mod summary;
mod trail;
mod transpose;

pub use block::{Block, label_and_minority, shares};
pub(crate) use buffer::with_values;
pub use buffer::{Buffer, Released, Values};
pub use dense::{Dense, Order};
pub use frame::{Affine, Frame, spread_rows};
pub use groups::Groups;
pub use ranges::{ClassRanges, Split};
pub use recombination::Recombination;
pub use sample::Draw;
pub use shape::{SMALL_DATA, Shape};
pub use sparse::Sparse;
pub use spill::{Spill, temporary_folder};
pub use summary::{ColumnSummary, Summary, Tally};
pub use trail::Trail;

use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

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
    spill: Arc<Spill>,
    bytes: usize,
    /// Stands in for the blocks, if those are on other machines.
    tally: Option<Arc<Tally>>,
}

impl Matrix {
    /// Joins blocks, and chooses the working units from a sample of their rows.
    pub fn new(blocks: Vec<Block>, sparse_columns: usize, classes: usize) -> Self {
        Self::within(&Spill::new(None), blocks, sparse_columns, classes)
    }

    /// The same, with a memory budget.
    pub fn within(spill: &Arc<Spill>, mut blocks: Vec<Block>, sparse_columns: usize, classes: usize) -> Self {
        let dense_columns = blocks.first().map_or(0, |block| block.dense.columns);
        blocks.retain(|block| block.rows() > 0);
        let mut shape = Shape {
            rows: 0,
            columns: dense_columns + sparse_columns,
            dense_columns,
            sparse_values: 0,
            largest_sparse_value: 0.0,
            class_weights: vec![0.0; classes],
            least_weight: f64::INFINITY,
            offset_sum: 0.0,
        };
        let (mut bases, mut bytes) = (Vec::new(), 0);
        for block in &blocks {
            assert_eq!(block.dense.columns, dense_columns);
            bases.push(shape.rows);
            shape.rows += block.rows();
            bytes += block.memory().map(<[u8]>::len).sum::<usize>();
            if let Some(sparse) = &block.sparse {
                assert!(sparse.width() <= sparse_columns);
                shape.sparse_values += sparse.entries();
                shape.largest_sparse_value = shape.largest_sparse_value.max(sparse.largest());
            }
        }
        let mut matrix =
            Self { blocks, bases, shape, frame: Frame::default(), spill: spill.clone(), bytes, tally: None };
        matrix.shape = matrix.shape_without(None);

        let (mut samples, mut trail, mut frame) = (vec![Vec::new(); dense_columns], matrix.trail(), Frame::default());
        for (block, row) in spread_rows(matrix.shape.rows).map(|row| matrix.locate(row)) {
            trail.visit(block, row..row + 1);
            samples.iter_mut().enumerate().for_each(|(column, sample)| sample.push(block.dense.at(row, column)));
        }
        drop(trail);
        samples.iter_mut().for_each(|sample| frame.push_from_sample(sample));
        matrix.reframed(frame)
    }

    /// Stands for a matrix whose blocks are on other machines.
    pub fn elsewhere(shape: Shape, frame: Frame, tally: Tally) -> Self {
        Self {
            blocks: Vec::new(),
            bases: Vec::new(),
            shape,
            frame,
            spill: Spill::new(None),
            bytes: 0,
            tally: Some(tally.into()),
        }
    }

    /// The same values, with other facts about the rows.
    pub fn with_blocks(&self, blocks: Vec<Block>) -> Self {
        let matrix = Self { blocks, ..self.clone() };
        Self { shape: matrix.shape_without(None), ..matrix }
    }

    /// Takes values that go with its rows, within its memory budget.
    pub fn keep<T: bytemuck::Pod + Send + Sync>(&self, values: Vec<T>) -> crate::Result<Buffer<T>> {
        self.spill.keep(values)
    }

    /// In other working units.
    pub fn reframed(self, frame: Frame) -> Self {
        Self { frame, ..self }
    }

    /// What a pass reads.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it exceeds its memory budget, so that walks over it must let go of its pages.
    pub fn is_paged(&self) -> bool {
        !self.spill.fits(self.bytes)
    }

    /// Whether the rows are on this machine, and this much more would keep to the budget.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        !self.blocks.is_empty() && self.spill.fits(self.bytes + bytes)
    }

    /// The bytes that a solver may take for each of its two largest structures.
    pub fn room(&self) -> usize {
        self.spill.budget() / 8
    }

    /// Writes some rows in working units, with all their columns, into zeros.
    pub fn write_rows(&self, rows: Range<usize>, mut out: &mut [f64]) {
        let columns = self.shape.columns;
        for Span { block, rows, .. } in self.spans(rows) {
            let out = out.split_off_mut(..rows.len() * columns).expect("room for every row");
            block.dense.tile(rows.clone(), &block.dense.frame.to(&self.frame), out, columns);
            for (sparse, (row, out)) in block.sparse.iter().cycle().zip(rows.zip(out.chunks_mut(columns))) {
                sparse.for_each_in(row, |j, x| out[block.dense.columns + j] = x);
            }
        }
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
        let one_output = self.shape.values() + 8 * self.shape.rows;
        let work = one_output * self.shape.outputs().div_ceil(2);
        match one_output * self.shape.outputs().div_ceil(16) / (256 * outputs).max(1 << 17) {
            few if few < 16 && outputs > 1 << 12 => (work / (4 * outputs)).clamp(1, rayon::current_num_threads()),
            pieces => pieces.clamp(1, 256),
        }
    }
}
