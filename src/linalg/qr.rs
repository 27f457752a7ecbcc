//! The QR factorisation.

use super::Threads;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::{MatMut, MatRef, Par};

/// A = QR, for a matrix with at least as many rows as columns.
pub struct Qr {
    /// Column by column: R from the diagonal up, and Q's reflections below it.
    packed: Vec<f64>,
    blocks: faer::Mat<f64>,
}

impl Qr {
    /// `columns` has A's columns one after another, each `height` long.
    pub fn new(mut columns: Vec<f64>, height: usize) -> Self {
        let width = columns.len() / height;
        let threads = Threads::for_side(columns.len().isqrt()).par();
        let mut blocks = faer::Mat::zeros(qr::recommended_block_size::<f64>(height, width), width);
        let needs = qr::qr_in_place_scratch::<f64>(height, width, blocks.nrows(), threads, Default::default());
        qr::qr_in_place(
            MatMut::from_column_major_slice_mut(&mut columns, height, width),
            blocks.as_mut(),
            threads,
            MemStack::new(&mut MemBuffer::new(needs)),
            Default::default(),
        );
        Self { packed: columns, blocks }
    }

    fn height(&self) -> usize {
        self.packed.len() / self.blocks.ncols()
    }

    /// Column `j` of R, down to the diagonal.
    pub fn r(&self, j: usize) -> &[f64] {
        &self.packed[j * self.height()..][..=j]
    }

    /// Q·v
    pub fn times_q(&self, v: &[f64]) -> Vec<f64> {
        let (height, mut product) = (self.height(), v.to_vec());
        product.resize(height, 0.0);
        let needs = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>;
        householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
            MatRef::from_column_major_slice(&self.packed, height, v.len()),
            self.blocks.as_ref(),
            faer::Conj::No,
            MatMut::from_column_major_slice_mut(&mut product, height, 1),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(needs(height, self.blocks.nrows(), 1))),
        );
        product
    }
}
