//! Puts rows on the device: in working units, as f32.

use super::params::Params;
use super::sparse::DeviceSparse;
use super::uploader::Uploader;
use crate::Result;
use crate::matrix::{Matrix, Span, Sparse};
use std::ops::Range;
use wgpu::Buffer;

/// Consecutive rows on the device.
pub struct Shard {
    pub rows: Range<usize>,
    /// Its sizes, for any kernel.
    pub params: Params,
    /// Row-major, each row padded with zeros to whole vec4s.
    pub x: Buffer,
    /// As `shaders/shared/facts.wgsl` lays them out.
    pub facts: Buffer,
    pub detailed: bool,
    /// The sparse columns, by row and then by column.
    pub sparse: Option<[DeviceSparse; 2]>,
}

impl Shard {
    pub fn bytes(&self) -> usize {
        (self.x.size() + self.facts.size() + self.sparse.iter().flatten().map(DeviceSparse::bytes).sum::<u64>())
            as usize
    }
}

/// Whether rows carry more than a label.
fn is_detailed(matrix: &Matrix) -> bool {
    matrix.blocks().iter().any(|block| block.weights.is_some() || block.offsets.is_some() || block.folds.is_some())
}

fn sparse_runs<'a>(
    matrix: &'a Matrix,
    rows: &Range<usize>,
) -> impl Iterator<Item = (&'a Sparse, Range<usize>)> + Clone + use<'a> {
    matrix.spans(rows.clone()).into_iter().filter_map(|span| Some((span.block.sparse.as_ref()?, span.rows)))
}

pub fn entries(matrix: &Matrix, rows: &Range<usize>) -> usize {
    sparse_runs(matrix, rows)
        .map(|(sparse, rows)| if rows.len() == sparse.rows() { sparse.entries() } else { sparse.span(rows).len() })
        .sum()
}

/// About what some rows take on the device.
pub fn bytes(matrix: &Matrix, rows: &Range<usize>) -> usize {
    let shape = matrix.shape();
    16 * (rows.len() * (1 + shape.dense_columns.div_ceil(4)) + entries(matrix, rows)) + 8 * shape.sparse_columns()
}

pub fn shard(uploader: &mut Uploader, matrix: &Matrix, rows: Range<usize>) -> Result<Shard> {
    let shape = matrix.shape();
    let vectors = shape.dense_columns.div_ceil(4);
    let detailed = is_detailed(matrix);
    let mut sparse = None;
    if shape.sparse_columns() > 0 {
        let by_row = Sparse::join(sparse_runs(matrix, &rows));
        sparse = Some([
            DeviceSparse::upload(uploader, &by_row, shape.outputs())?,
            DeviceSparse::upload(uploader, &by_row.transposed(shape.sparse_columns()), shape.outputs())?,
        ]);
    }
    let x = upload_rows(uploader, matrix, &rows, 4 * vectors, |span, out| {
        let dense = &span.block.dense;
        dense.tile(span.rows.clone(), &dense.frame.to(matrix.frame()), out, 4 * vectors);
    })?;
    let facts = upload_rows(uploader, matrix, &rows, if detailed { 4 } else { 1 }, |Span { block, rows, .. }, out| {
        if !detailed {
            return out.copy_from_slice(&block.labels[rows.clone()]);
        }
        for (row, out) in rows.clone().zip(out.as_chunks_mut().0) {
            let fold = block.folds.as_ref().map_or(u16::MAX, |folds| folds[row].into());
            *out = [block.packed_label(row) as f32, block.weight(row) as f32, block.offset(row) as f32, fold.into()];
        }
    })?;
    let params = Params {
        rows: rows.len(),
        first_row: rows.start,
        columns: shape.dense_columns,
        vectors,
        classes: shape.class_weights.len(),
        ..Params::default()
    };
    Ok(Shard { rows, params, x, facts, detailed, sparse })
}

/// Uploads `width` floats for each row, which `fill` writes one span at a time.
fn upload_rows(
    uploader: &mut Uploader,
    matrix: &Matrix,
    rows: &Range<usize>,
    width: usize,
    fill: impl Fn(&Span, &mut [f32]) + Sync,
) -> Result<Buffer> {
    uploader.upload(rows.len(), width, |part, mut out: &mut [f32]| {
        let mut trail = matrix.trail();
        for span in matrix.spans(rows.start + part.start..rows.start + part.end) {
            trail.visit(span.block, span.rows.clone());
            fill(&span, out.split_off_mut(..span.rows.len() * width).expect("room for every row"));
        }
    })
}
