//! What a table's rows show. Surveys add up, whether of batches or of the shards of a cluster.

use crate::design::{Cells, Slab, TrialTotals};
use crate::formula::Wish;
use crate::linalg;
use crate::matrix::with_values;
use crate::schema::{Census, Frequencies, Seen};
use crate::simd::Real;
use serde::{Deserialize, Serialize};

/// What all rows show.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The rows that are used.
    pub(super) rows: usize,
    /// The rows left out by a split, for a missing target, and for a gap.
    pub(super) held_out: usize,
    pub(super) unlabelled: usize,
    pub(super) incomplete: usize,
    /// One for each candidate.
    pub(super) columns: Vec<Seen>,
    /// One for each variable. Those of text are empty.
    pub(super) variables: Vec<Values>,
    /// The target's.
    pub(super) spellings: Census,
    /// If gaps are errors, the first of each candidate that has one: its number, and where the gap is.
    pub(super) first_gaps: Vec<(usize, String)>,
    pub(super) totals: TrialTotals,
    pub(super) has_fractional_weights: bool,
    pub(super) narrowed: bool,
}

/// What the rows show of a variable of numbers or lists.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Values {
    /// Weighted, for each place of a list.
    sums: Vec<f64>,
    weight: f64,
    pub gaps: usize,
    /// The rows with each value, unless the variable is plain.
    pub frequencies: Frequencies,
}

impl Survey {
    /// Adds the survey of the rows that follow.
    pub fn add(&mut self, mut more: Self) {
        self.columns.resize_with(self.columns.len().max(more.columns.len()), Seen::default);
        for (total, seen) in self.columns.iter_mut().zip(more.columns) {
            total.add(seen);
        }
        self.variables.resize_with(self.variables.len().max(more.variables.len()), Values::default);
        for (total, values) in self.variables.iter_mut().zip(more.variables) {
            total.add(values);
        }
        if !more.first_gaps.is_empty() {
            let known = foldhash::HashSet::from_iter(self.first_gaps.iter().map(|(candidate, _)| *candidate));
            more.first_gaps.retain(|(candidate, _)| !known.contains(candidate));
            self.first_gaps.extend(more.first_gaps);
        }
        self.spellings.add(more.spellings);
        self.rows += more.rows;
        self.held_out += more.held_out;
        self.unlabelled += more.unlabelled;
        self.incomplete += more.incomplete;
        self.totals += more.totals;
        self.has_fractional_weights |= more.has_fractional_weights;
        self.narrowed |= more.narrowed;
    }
}

impl Values {
    /// `gaps` are those of the cells.
    pub fn of(cells: &Cells, gaps: &[u32], wish: Wish, weights: Option<&[f64]>) -> Self {
        let mut facts = Self { gaps: gaps.len(), ..Self::default() };
        match cells {
            Cells::Numbers(values) if wish != Wish::Plain => {
                facts.frequencies = Frequencies::of(values.iter().map(|&value| (value, 1)));
            }
            Cells::Numbers(values) if weights.is_none() && gaps.is_empty() => {
                facts.sums.push(linalg::sum(values));
                facts.weight = values.len() as f64;
            }
            Cells::Numbers(values) => facts.add_rows(values, 1, weights),
            Cells::Slab(Slab { dense, .. }) => {
                with_values!(&dense.values, values => facts.add_rows(values, dense.columns, weights))
            }
            Cells::Levels(_) | Cells::Words(_) => {}
        }
        facts
    }

    #[inline(always)]
    fn add_rows<T: Real>(&mut self, values: &[T], width: usize, weights: Option<&[f64]>) {
        let mut sums = vec![0.0; width];
        let mut total = 0.0;
        for (row, values) in values.chunks_exact(width).enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            if !values[0].wide().is_nan() {
                total += weight;
                for (sum, value) in sums.iter_mut().zip(values) {
                    *sum += weight * value.wide();
                }
            }
        }
        self.sums = sums;
        self.weight = total;
    }

    fn add(&mut self, more: Self) {
        self.sums.resize(self.sums.len().max(more.sums.len()), 0.0);
        for (sum, more) in self.sums.iter_mut().zip(more.sums) {
            *sum += more;
        }
        self.weight += more.weight;
        self.gaps += more.gaps;
        self.frequencies.add(more.frequencies);
    }

    /// Zeros if there are only gaps.
    pub fn means(&self) -> Vec<f64> {
        self.sums.iter().map(|sum| if self.weight > 0.0 { sum / self.weight } else { 0.0 }).collect()
    }
}
