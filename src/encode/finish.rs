//! Finishes staged batches as blocks, once the whole table's encoder is known.

use super::levels::Levels;
use super::stage::{Staged, StagedBatch};
use super::survey::{Seen, Survey};
use crate::Result;
use crate::linalg::tabulate;
use crate::matrix::{Block, Buffer, Dense, Matrix, Sparse, Spill, Values, with_values};
use crate::simd::Real;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Where one candidate's cells go.
#[derive(Clone, Serialize, Deserialize)]
pub enum Placement {
    LeftOut,
    /// The next dense column. Its gaps get the mean, and are marked in a sparse column.
    Number {
        mean: f64,
        gap_column: u32,
    },
    /// The sparse column of each distinct cell.
    Levels(Vec<(String, usize)>),
}

/// All that it takes to finish any batch of a table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blueprint {
    pub(super) placements: Vec<Placement>,
    /// The class of each spelling of the target. Empty with trials.
    pub(super) class_of: Vec<(String, usize)>,
    pub(super) classes: usize,
    pub(super) sparse_columns: usize,
}

/// For each code of a survey, the number that the blueprint gives its cell.
fn translate(own: &Levels, shared: &[(String, usize)]) -> Vec<u32> {
    let shared: foldhash::HashMap<&str, usize> = shared.iter().map(|(cell, number)| (cell.as_str(), *number)).collect();
    tabulate(own.counted.len(), |code| shared[own.counted[code].0.as_str()] as u32)
}

impl Blueprint {
    /// `survey` is that of these batches alone.
    pub fn finish(&self, survey: &Survey, batches: Vec<StagedBatch>, spill: &Arc<Spill>) -> Result<Matrix> {
        let pairs = survey.columns.iter().zip(&self.placements);
        let column_of: Vec<Vec<u32>> = pairs
            .map(|pair| {
                if let (Seen::Levels(own), Placement::Levels(shared)) = pair {
                    translate(own, shared)
                } else {
                    Vec::new()
                }
            })
            .collect();
        let class_of = translate(&survey.spellings, &self.class_of);
        let blocks = batches.into_par_iter().map(|batch| spill.adopt_block(self.block(batch, &column_of, &class_of)));
        Ok(Matrix::within(spill, blocks.collect::<Result<_>>()?, self.sparse_columns, self.classes))
    }

    fn block(&self, batch: StagedBatch, column_of: &[Vec<u32>], class_of: &[u32]) -> Block {
        let StagedBatch { rows, dense, columns, labels, minorities, weights, offsets, .. } = batch;
        let (mut gaps, mut levels) = (Vec::new(), Vec::new());
        for (pair, column_of) in columns.iter().zip(&self.placements).zip(column_of) {
            match pair {
                (Staged::Number(rows), Placement::Number { mean, gap_column }) => {
                    gaps.push((*mean, take(rows), *gap_column))
                }
                (Staged::Levels(codes), Placement::Levels(_)) => levels.push((take(codes), column_of)),
                _ => {}
            }
        }
        let sparse = (self.sparse_columns > 0).then(|| {
            let mut marks: Vec<_> = gaps
                .iter()
                .flat_map(|(_, rows, column)| rows.iter().map(move |&row| (row as usize, *column)))
                .collect();
            marks.sort_unstable();
            let mut indices = Vec::with_capacity(rows * levels.len() + marks.len());
            let (mut starts, mut marks) = (Vec::with_capacity(rows + 1), marks.into_iter().peekable());
            starts.push(0);
            for row in 0..rows {
                indices.extend(levels.iter().map(|(codes, column_of)| column_of[codes[row] as usize]));
                indices.extend(std::iter::from_fn(|| marks.next_if(|mark| mark.0 == row)).map(|mark| mark.1));
                starts.push(indices.len() as u64);
            }
            Sparse::new(starts.into(), indices.into(), None)
        });

        let mut dense = dense.expect("a packed batch");
        if gaps.iter().any(|(_, rows, _)| !rows.is_empty()) {
            let filled = with_values!(&dense.values, values => fill_gaps(values.to_vec(), &dense, &gaps));
            dense.release(0..rows, &mut Default::default());
            dense.values = filled;
        }
        let class = |label: f32| class_of.get(label as usize).map_or(label, |&class| class as f32);
        let labels: Vec<f32> = take(&labels).into_iter().map(class).collect();
        Block { minorities, weights, offsets, ..Block::new(dense, sparse, labels.into()) }
    }
}

/// A copy of staged values, which are not needed again.
fn take<T: Copy>(staged: &Buffer<T>) -> Vec<T> {
    let values = staged.to_vec();
    staged.release(0..values.len(), &mut Default::default());
    values
}

fn fill_gaps<T: Real>(mut values: Vec<T>, Dense { frame, columns, .. }: &Dense, gaps: &[(f64, Vec<u32>, u32)]) -> Values
where
    Vec<T>: Into<Values>,
{
    for (j, (mean, rows, _)) in gaps.iter().enumerate() {
        let stored = T::of((mean - frame.shift[j]) * frame.scale[j]);
        rows.iter().for_each(|&row| values[row as usize * columns + j] = stored);
    }
    values.into()
}
