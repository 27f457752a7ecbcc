//! A sketch: a reweighted random sample of (row, class) pairs, which stands for the Hessian.
//!
//! Near separation the curvature sits in a few rows, and in two or three classes of each. With `missed` for 1 − p of
//! a row's label, the row is drawn with probability min(1, rate·s·missed). It keeps its top class and its label.
//! Its other classes are drawn by systematic sampling, in proportion to their probabilities.
//!
//! A pair weighs q = rate·s·p / (its chance of being kept). For a direction that moves a row's logits by u, the row
//! adds Σ q·(u − ū)² / rate to the curvature, where ū = Σ q·u / Σ q.

use super::packed::{PackedRows, ROW_MULTIPLE};
use crate::matrix::{Affine, Block, Shape};
use crate::random;
use crate::simd::MAX_LANES;
use serde::{Deserialize, Serialize};

/// A drawn row keeps one other class, and this many more for each unit of `missed`. With fewer, the curvature
/// between two classes that are both not the top one would be understated.
pub const EXTRA_PAIRS: f64 = 6.0;
/// Where the head starts in one output's part of a vector. The intercept has the first place to itself.
pub const HEAD: usize = MAX_LANES;
/// A part ends at about this size, so that two stay in a core's cache and threads can share the parts out.
const PART_BYTES: usize = 3 << 17;

/// Asks for a sketch.
#[derive(Clone, Copy)]
pub struct Sampling<'a> {
    /// Finite, and above zero.
    pub rate: f64,
    /// Chooses the rows and the classes.
    pub seed: u32,
    /// The columns to store densely.
    pub head: &'a Head,
    /// Whether it may come as a [`ResidentSketch`](super::ResidentSketch).
    pub may_stay: bool,
    /// The share of [`softening`](super::softening) that such a one is to have.
    pub softening: f64,
}

impl Sampling<'_> {
    /// Chooses a drawn row's classes.
    pub fn seed_of_pairs(&self) -> u32 {
        random::derive(self.seed.into(), 1)
    }
}

/// The columns that a sketch stores densely: the dense ones, then some of the sparse ones. The rest are its tail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    columns: Vec<u32>,
    /// Each column's place in `columns`, up to the last that has one.
    places: Vec<u32>,
    /// What each place is multiplied by before it is packed, so that all have about the same size.
    scales: Vec<f32>,
}

impl Head {
    const NOWHERE: u32 = u32::MAX;

    /// The dense columns, and these sparse ones.
    pub fn new(shape: &Shape, frequent: &[u32]) -> Self {
        let mut columns: Vec<u32> = (0..shape.dense_columns as u32).collect();
        columns.extend(frequent);
        let width = columns.iter().max().map_or(0, |&last| last as usize + 1);
        let mut places = vec![Self::NOWHERE; width];
        for (place, &column) in columns.iter().enumerate() {
            places[column as usize] = place as u32;
        }
        let scales = vec![1.0; columns.len().next_multiple_of(ROW_MULTIPLE)];
        Self { columns, places, scales }
    }

    /// Takes a positive size for each column of the data, such as its root mean square.
    pub fn rescale(&mut self, size: impl Fn(usize) -> f64) {
        for (scale, &column) in self.scales.iter_mut().zip(&self.columns) {
            *scale = (1.0 / size(column as usize)).clamp(1e-15, 1e15) as f32;
        }
    }

    /// The factor of each place, from working units to those that are stored.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// The column in each place.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The length of a stored row, which is padded with zeros to whole vectors.
    pub fn stride(&self) -> usize {
        self.columns.len().next_multiple_of(ROW_MULTIPLE)
    }

    /// `None` for a column of the tail.
    #[inline]
    pub fn place_of(&self, column: usize) -> Option<usize> {
        let place = *self.places.get(column)?;
        (place != Self::NOWHERE).then_some(place as usize)
    }
}

/// One class of a drawn row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// With two classes, class 0 has the logit zero and class 1 is the output.
    pub class: u32,
    /// q.
    pub weight: f32,
}

/// A value of a sparse vector.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its position. In a sketch's tail, that is the column.
    pub index: u32,
    /// In working units.
    pub value: f32,
}

/// Drawn rows, in the order of the data.
pub type Sketch = Vec<SketchPart>;

/// Some drawn rows. They are copies, so that they outlast a streamed block and can cross to another machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SketchPart {
    /// [`Head::stride`] values for each row.
    pub head: PackedRows,
    /// For each row, whether its label is not its top class. The label is then its second pair.
    pub misclassified: Vec<bool>,
    tail: Vec<Entry>,
    tail_starts: Vec<u32>,
    pairs: Vec<Pair>,
    pair_starts: Vec<u32>,
}

impl SketchPart {
    /// No rows, and room for this many bytes of their heads.
    pub fn with_capacity(head: &Head, bytes: usize) -> Self {
        Self {
            head: PackedRows::with_capacity(head.stride(), bytes),
            misclassified: Vec::new(),
            tail: Vec::new(),
            tail_starts: vec![0],
            pairs: Vec::new(),
            pair_starts: vec![0],
        }
    }

    /// Adds to the tail of the row that is being written.
    #[inline]
    pub fn push_entry(&mut self, column: usize, value: f64) {
        self.tail.push(Entry { index: column as u32, value: value as f32 });
    }

    /// Ends that row, given its head in working units, which is used up. Its top class comes first.
    #[inline(always)]
    pub fn end_row(&mut self, values: &mut [f32], head: &Head, pairs: &[Pair], is_misclassified: bool) {
        for (value, scale) in values.iter_mut().zip(&head.scales) {
            *value *= scale;
        }
        self.head.push(values);
        self.misclassified.push(is_misclassified);
        self.pairs.extend_from_slice(pairs);
        self.pair_starts.push(self.pairs.len() as u32);
        self.tail_starts.push(self.tail.len() as u32);
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.pair_starts.len() - 1
    }

    /// The pairs of all rows.
    pub fn pairs(&self) -> &[Pair] {
        &self.pairs
    }

    /// Where a row's pairs lie among them.
    #[inline]
    pub fn pair_span(&self, row: usize) -> std::ops::Range<usize> {
        self.pair_starts[row] as usize..self.pair_starts[row + 1] as usize
    }

    /// A row's values outside the head.
    #[inline]
    pub fn tail_of(&self, row: usize) -> &[Entry] {
        &self.tail[self.tail_starts[row] as usize..self.tail_starts[row + 1] as usize]
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(self.head.words()) + size_of_val(&self.tail[..]) + size_of_val(&self.pairs[..]) + 8 * self.rows()
    }
}

/// Copies drawn rows into a sketch.
#[derive(Default)]
pub struct SketchWriter {
    /// What has been written.
    pub sketch: Sketch,
    /// Room for heads on their way to being packed.
    heads: Vec<f32>,
}

impl SketchWriter {
    /// Adds a few rows of a block, each with its pairs. `affine` takes the block's units to the working ones.
    #[inline(always)]
    pub fn copy_rows<'a>(
        &mut self,
        block: &Block,
        affine: &Affine,
        head: &Head,
        rows: impl ExactSizeIterator<Item = (usize, &'a [Pair])> + Clone,
    ) {
        let stride = head.stride();
        let dense = &block.dense;
        if self.heads.len() < rows.len() * stride {
            self.heads.resize(rows.len() * stride, 0.0);
        }
        if self.sketch.last().is_none_or(|part| part.bytes() >= PART_BYTES) {
            self.sketch.push(SketchPart::with_capacity(head, PART_BYTES + 32 * stride));
        }
        let part = self.sketch.last_mut().expect("a part");
        dense.gather(rows.clone().map(|(row, _)| row), affine, &mut self.heads, stride.max(1));
        for (number, (row, pairs)) in rows.enumerate() {
            let values = &mut self.heads[number * stride..][..stride];
            if let Some(sparse) = &block.sparse {
                values[dense.columns..].fill(0.0);
                sparse.for_each_in(row, |j, x| match head.place_of(dense.columns + j) {
                    Some(place) => values[place] = x as f32,
                    None => part.push_entry(dense.columns + j, x),
                });
            }
            part.end_row(values, head, pairs, pairs[0].class != block.labels[row] as u32);
        }
    }
}
