//! The features of one term, for a run of rows.

use crate::matrix::{Dense, Sparse};
use std::ops::Range;
use std::sync::Arc;

/// Stands for a level or a phrase that training did not have.
pub const UNSEEN: u32 = u32::MAX;

/// The features of one term.
#[derive(Default)]
pub struct Features {
    /// The dense ones, side by side.
    pub dense: Vec<Piece>,
    /// The sparse ones, counted from the first of them.
    pub sparse: Entries,
}

/// One dense feature, or several.
pub enum Piece {
    /// A value for each row.
    Column(Vec<f64>),
    /// Some columns of rows that are stored already.
    Slab(Slab),
}

/// Some columns of a row-major array.
#[derive(Clone)]
pub struct Slab {
    /// The array, which other slabs may share.
    pub dense: Arc<Dense>,
    /// The columns.
    pub columns: Range<usize>,
    /// The rows that are gaps.
    pub gaps: Vec<u32>,
    /// What stands in those rows, for each column. Empty until that is known.
    pub fills: Vec<f64>,
}

impl Slab {
    /// All columns of an array whose gaps are rows of NaN.
    pub fn of(dense: Dense) -> Self {
        let gaps = (0..dense.rows as u32).filter(|&row| dense.at(row as usize, 0).is_nan()).collect();
        Self { columns: 0..dense.columns, dense: dense.into(), gaps, fills: Vec::new() }
    }
}

impl Piece {
    /// The number of features.
    pub fn width(&self) -> usize {
        match self {
            Self::Column(_) => 1,
            Self::Slab(slab) => slab.columns.len(),
        }
    }
}

/// The sparse features that are not zero.
#[derive(Default)]
pub enum Entries {
    /// There are none.
    #[default]
    None,
    /// The one feature that is 1 in each row, or [`UNSEEN`].
    Levels(Vec<u32>),
    /// Any entries, in order of their rows.
    Listed {
        /// The row of each.
        rows: Vec<u32>,
        /// Its feature.
        features: Vec<u32>,
        /// Its value, unless all are 1.
        values: Option<Vec<f64>>,
    },
}

impl Entries {
    /// One feature, which is 1 in these rows.
    pub(super) fn marks(rows: Vec<u32>) -> Self {
        Self::Listed { features: vec![0; rows.len()], rows, values: None }
    }

    /// Calls `visit(row, feature, value)` for each.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(usize, u32, f64)) {
        match self {
            Self::None => {}
            Self::Levels(levels) => {
                for (row, &level) in levels.iter().enumerate() {
                    visit(row, level, 1.0);
                }
            }
            Self::Listed { rows, features, values } => {
                for (entry, (&row, &feature)) in rows.iter().zip(features).enumerate() {
                    visit(row as usize, feature, values.as_ref().map_or(1.0, |values| values[entry]));
                }
            }
        }
    }
}

/// Joins the entries of training rows, which have no unseen level. Each term comes with the column of its first sparse feature.
pub fn sparse_rows(terms: &[(u32, Entries)], rows: usize) -> Sparse {
    let mut starts = vec![0u64; rows + 1];
    let mut in_every_row = 0;
    let mut has_values = false;
    for (_, entries) in terms {
        match entries {
            Entries::None => {}
            Entries::Levels(_) => in_every_row += 1,
            Entries::Listed { rows, values, .. } => {
                has_values |= values.is_some();
                for &row in rows {
                    starts[row as usize + 1] += 1;
                }
            }
        }
    }
    for row in 0..rows {
        starts[row + 1] += starts[row] + in_every_row;
    }

    let mut next = starts[..rows].to_vec();
    let mut indices = vec![0; starts[rows] as usize];
    let mut values = vec![0.0; if has_values { indices.len() } else { 0 }];
    for (first, entries) in terms {
        entries.for_each(|row, feature, value| {
            let entry = next[row] as usize;
            next[row] += 1;
            indices[entry] = first + feature;
            if has_values {
                values[entry] = value;
            }
        });
    }
    Sparse::new(starts.into(), indices.into(), has_values.then(|| values.into()))
}
