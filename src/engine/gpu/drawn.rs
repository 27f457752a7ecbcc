//! Gram matrices and sketches on the host, from the pairs that a device has drawn. Only those rows are read.

use crate::engine::cpu::gram::{Pick, of_picks};
use crate::engine::sketch::{Pair, SketchWriter};
use crate::engine::{Gram, Head, Sketch};
use crate::linalg::Symmetric;
use crate::matrix::Matrix;
use crate::{Cancel, Result};
use rayon::prelude::*;

/// The drawn rows that one thread copies at a time.
const ROWS_PER_PIECE: usize = 4_096;

/// As `shaders/shared/pair.wgsl` has it.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct DrawnPair {
    row: u32,
    class: u32,
    weight: f32,
    count: u32,
}

/// `lists` has each shard's first row and its pairs.
pub fn gram<'a>(
    matrix: &Matrix,
    lists: impl Iterator<Item = (usize, &'a [DrawnPair])>,
    gram: Gram,
    cancel: &Cancel,
) -> Result<Symmetric> {
    let mut picks = Vec::new();
    for (first_row, pairs) in lists {
        for pair in pairs {
            let (block, row) = matrix.locate(first_row + pair.row as usize);
            picks.push(Pick { block, row, weight: pair.weight.into() });
        }
    }
    of_picks::<f32>(matrix, &picks, gram, cancel)
}

/// The same for a sketch.
pub fn sketch<'a>(matrix: &Matrix, lists: impl Iterator<Item = (usize, &'a [DrawnPair])>, head: &Head) -> Sketch {
    let mut rows = Vec::new();
    for (first_row, pairs) in lists {
        rows.extend(pairs.chunk_by(|a, b| a.row == b.row).map(|pairs| (first_row + pairs[0].row as usize, pairs)));
    }
    let pieces: Vec<Sketch> = rows.par_chunks(ROWS_PER_PIECE).map(|rows| copy_rows(matrix, rows, head)).collect();
    pieces.into_iter().flatten().collect()
}

fn copy_rows(matrix: &Matrix, mut rows: &[(usize, &[DrawnPair])], head: &Head) -> Sketch {
    let mut writer = SketchWriter::default();
    let mut trail = matrix.trail();
    let mut pairs = Vec::new();
    for span in matrix.spans(rows[0].0..rows[rows.len() - 1].0 + 1) {
        let affine = span.block.dense.frame.to(matrix.frame());
        let count = rows.partition_point(|&(row, _)| row < span.base + span.rows.end);
        for &(row, drawn) in rows.split_off(..count).expect("no more than all") {
            let row = row - span.base;
            trail.visit(span.block, row..row + 1);
            pairs.clear();
            pairs.extend(drawn.iter().map(|pair| Pair { class: pair.class, weight: pair.weight }));
            writer.copy_rows(span.block, &affine, head, [(row, &pairs[..])].into_iter());
        }
    }
    writer.sketch
}
