//! A matrix on this machine, and which of its pairs are set aside.

use super::units::Units;
use super::{Cut, Part, Remainder};
use crate::engine::wide_rows::{WideRows, for_each_run};
use crate::matrix::{Block, Buffer, ClassRanges, Matrix, Recombination, Span};
use crate::{Cancel, Result};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

const TILE_ROWS: usize = 256;
/// Rows that one task takes.
const TASK_ROWS: usize = 8 * TILE_ROWS;

/// For each block, row and class: 1 if the pair is set aside. Empty if none is.
type Masks = Vec<Buffer<u8>>;

#[derive(Default)]
struct State {
    kept: Masks,
    tried: Masks,
}

/// Its methods are those of a [`Sieve`](super::Sieve).
pub struct Pairs {
    original: Arc<Matrix>,
    recombined: OnceLock<Matrix>,
    state: Mutex<State>,
    units: OnceLock<Units>,
}

/// Calls `visit` with the label and the other class of each pair of a row that is not set aside.
#[inline(always)]
pub(super) fn for_each_pair(
    block: &Block,
    row: usize,
    classes: usize,
    mask: &[u8],
    mut visit: impl FnMut(usize, usize),
) {
    if block.weight(row) > 0.0 {
        for label in block.classes_of(row) {
            for class in (0..classes).filter(|&class| class != label && mask.get(class) != Some(&1)) {
                visit(label, class);
            }
        }
    }
}

/// Given a row's logits. With one output, the first class's is zero.
#[inline(always)]
pub(super) fn margin(logits: &[f64], label: usize, class: usize) -> f64 {
    match logits {
        [z] => (label as f64 - class as f64) * z,
        _ => logits[label] - logits[class],
    }
}

impl Pairs {
    /// With no pair set aside.
    pub fn new(matrix: Arc<Matrix>) -> Self {
        Self { original: matrix, recombined: OnceLock::new(), state: Mutex::default(), units: OnceLock::new() }
    }

    pub(super) fn matrix(&self) -> &Matrix {
        self.recombined.get().unwrap_or(&self.original)
    }

    /// Goes on with other columns.
    pub fn recombine(&self, recombination: &Recombination) -> Result<()> {
        let matrix = self.original.recombined(recombination)?;
        self.recombined.get_or_init(|| matrix);
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn classes(&self) -> usize {
        self.matrix().shape().class_weights.len()
    }

    pub(super) fn kept(&self) -> Masks {
        self.state().kept.clone()
    }

    pub(super) fn units(&self) -> Result<&Units> {
        if let Some(units) = self.units.get() {
            return Ok(units);
        }
        let units = Units::of(self.matrix())?;
        Ok(self.units.get_or_init(|| units))
    }

    /// Those of all rows.
    pub fn ranges(&self) -> ClassRanges {
        self.original.class_ranges()
    }

    /// Keeps the last cut.
    pub fn keep_cut(&self) {
        let mut state = self.state();
        state.kept = state.tried.clone();
    }

    /// Applies a cut to what the kept ones leave.
    pub fn try_cut(&self, cut: &Cut, cancel: &Cancel) -> Result<Remainder> {
        let classes = self.classes();
        let matrix = if cut.is_on_original_columns { &self.original } else { self.matrix() };
        self.mark(matrix, cancel, |rows, masks, remainder: &mut Remainder| {
            let block = rows.span.block;
            let logits = rows.logits(&cut.direction);
            let logits = logits.chunks(self.matrix().shape().outputs());
            let mut taken = Vec::new();
            for (i, (logits, mask)) in logits.zip(masks.chunks_mut(classes)).enumerate() {
                let row = rows.span.rows.start + i;
                let mut slack = 0.0;
                rows.for_each_in(i, |j, x| slack += cut.slack[j] * x.abs());
                let before = remainder.pairs;
                for_each_pair(block, row, classes, mask, |label, class| {
                    let margin = margin(logits, label, class);
                    if margin > slack {
                        taken.push(class);
                    } else {
                        remainder.pairs += 1;
                        remainder.violations += usize::from(margin < -slack || margin.is_nan());
                    }
                });
                remainder.rows += usize::from(remainder.pairs > before);
                remainder.taken += taken.len();
                for class in taken.drain(..) {
                    mask[class] = 1;
                }
            }
        })
    }

    /// Lets `visit` add to a copy of the kept masks, which become those of the last cut. Adds up its results.
    pub(super) fn mark<R: Default + Send + std::ops::AddAssign>(
        &self,
        matrix: &Matrix,
        cancel: &Cancel,
        visit: impl Fn(&WideRows, &mut [u8], &mut R) + Sync,
    ) -> Result<R> {
        let kept = self.kept();
        let mut total = R::default();
        let mut tried = Vec::new();
        for (number, block) in matrix.blocks().iter().enumerate() {
            let mut mask =
                kept.get(number).map_or_else(|| vec![0; block.rows() * self.classes()], |mask| mask.to_vec());
            for result in map_rows(matrix, block, 0..block.rows(), &mut mask, &visit)? {
                total += result;
            }
            cancel.check()?;
            tried.push(self.matrix().keep(mask)?);
        }
        self.state().tried = tried;
        Ok(total)
    }

    /// The matrix of a part.
    pub fn part(&self, part: Part) -> Result<Matrix> {
        let classes = self.classes();
        let matrix = if part == Part::Separated { &self.original } else { self.matrix() };
        let masks = if part == Part::Span { self.state().tried.clone() } else { self.kept() };
        let mut blocks = Vec::new();
        for (number, block) in matrix.blocks().iter().enumerate() {
            let mask = masks.get(number);
            let mut weights = vec![1.0; block.rows()];
            if part == Part::Span {
                let units = self.units()?;
                map_rows(matrix, block, 0..block.rows(), &mut weights, |rows, weights, ()| {
                    for (i, weight) in weights.iter_mut().enumerate() {
                        *weight = units.inverse_length(rows, i).powi(2);
                    }
                })?;
            }
            for (row, weight) in weights.iter_mut().enumerate() {
                let of_row = mask.map_or(&[][..], |mask| &mask[row * classes..][..classes]);
                let open = classes - of_row.iter().filter(|&&is_set_aside| is_set_aside != 0).count();
                *weight = match part {
                    Part::Rest if open > 1 => block.weight(row),
                    Part::Separated if open < classes => block.weight(row),
                    // At θ = 0 each open class has p = 1/open. This makes the terms of the Gram matrix exact.
                    Part::Span if open > 1 && block.weight(row) > 0.0 => *weight * (open * open) as f64,
                    _ => 0.0,
                };
            }
            blocks.push(Block {
                weights: Some(self.matrix().keep(weights)?),
                offsets: if part == Part::Span { None } else { block.offsets.clone() },
                excluded: if classes > 2 && part != Part::Separated { mask.cloned() } else { None },
                ..block.clone()
            });
        }
        Ok(matrix.with_blocks(blocks))
    }
}

/// Visits some of a block's rows in parallel, with their equal shares of `out` and a result for each task.
pub(super) fn map_rows<T: Send, R: Default + Send>(
    matrix: &Matrix,
    block: &Block,
    rows: Range<usize>,
    out: &mut [T],
    visit: impl Fn(&WideRows, &mut [T], &mut R) + Sync,
) -> Result<Vec<R>> {
    let stride = out.len() / rows.len();
    let of_task = |(task, out): (usize, &mut [T])| {
        let first = rows.start + task * TASK_ROWS;
        let span = Span { block, base: 0, rows: first..first + out.len() / stride };
        let mut result = R::default();
        let mut runs = out.chunks_mut(TILE_ROWS * stride);
        for_each_run(matrix, &[span], TILE_ROWS, |rows| {
            visit(&rows, runs.next().expect("a run"), &mut result);
            Ok(())
        })?;
        Ok(result)
    };
    out.par_chunks_mut(TASK_ROWS * stride).enumerate().map(of_task).collect()
}
