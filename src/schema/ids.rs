//! Columns that name or count the rows. As features they would leak the order of the file.

use super::{Census, FEW, Frequencies};
use crate::design::Gaps;
use crate::read::Dialect;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, Hash};

/// In a table of up to this many rows, 1, 2, 3… may well be a dose or a year of age.
const FEW_ROWS: usize = 20;

/// The same on every thread and every machine.
pub fn hash_of(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Whether this is what R or pandas calls the names of rows when it saves them.
pub fn is_row_names(name: &str, position: usize) -> bool {
    let lower = name.to_lowercase();
    let is_unnamed = position == 0 && matches!(name, "" | "...1");
    let was_unnamed = name == "Unnamed: 0" || name.starts_with("Unnamed: 0.");
    is_unnamed || was_unnamed || name.starts_with("__index_level_") || lower == "row.names" || lower == "rownames"
}

/// What pandas calls an index that it has turned into a column.
fn is_index_name(name: &str) -> bool {
    matches!(name, "index" | "level_0")
}

/// Whether a column is called what an index or an id would be.
pub fn is_id_name(name: &str) -> bool {
    let ends_a_word = |stem: &str| {
        stem.ends_with([' ', '_', '-', '.'])
            || (stem.ends_with(char::is_lowercase) && name[stem.len()..].starts_with('I'))
    };
    let known = ["id", "index", "idx", "row", "row_number", "rownumber", "obs", "#", "level_0"];
    known.contains(&name.to_lowercase().as_str())
        || ["id", "Id", "ID"].iter().any(|end| name.strip_suffix(end).is_some_and(ends_a_word))
}

fn are_mostly_distinct(distinct: usize, cells: usize) -> bool {
    10 * distinct > 9 * cells
}

/// What all rows of a numeric column show, also those that training does not use. These add up.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Numbering {
    rows: usize,
    /// Whether some value is a fraction or, where that was quick to see, whether one comes twice.
    is_no_count: bool,
    /// The sums of the values, and of their hashes.
    sums: [u64; 2],
    /// Under an id's name: at each whole number, how many more rows have it than have the number before.
    steps: Frequencies,
    has_fraction: bool,
}

impl Numbering {
    pub fn of(values: &[f64], is_named_as_id: bool) -> Self {
        let is_whole = |value: &f64| *value == (*value as i64) as f64;
        let mut numbering = Self { rows: values.len(), ..Self::default() };
        let first = &values[..values.len().min(12)];
        numbering.is_no_count =
            first.iter().enumerate().any(|(row, value)| !is_whole(value) || first[..row].contains(value));
        if !numbering.is_no_count {
            numbering.is_no_count = !values.iter().all(is_whole);
            numbering.sums = checksums(values.iter().map(|&value| value as i64 as u64));
        }
        if is_named_as_id {
            numbering.has_fraction = values.iter().any(|value| value.fract().abs() > 0.0);
            let runs = values.chunk_by(|a, b| a + 1.0 == *b);
            // Past 2⁵³, the next number is more than 1 away.
            let after = |last: f64| (last + 1.0).max(last.next_up());
            numbering.steps = Frequencies::of(runs.flat_map(|run| [(run[0], 1), (after(run[run.len() - 1]), -1)]));
        }
        numbering
    }

    pub fn add(&mut self, more: Self) {
        self.rows += more.rows;
        self.is_no_count |= more.is_no_count;
        self.has_fraction |= more.has_fraction;
        self.sums = [0, 1].map(|i| self.sums[i].wrapping_add(more.sums[i]));
        self.steps.add(more.steps);
    }

    /// Whether the values count the rows from 0 or 1, in any order.
    fn counts_rows(&self) -> bool {
        let rows = self.rows as u64;
        let counts_from = |first: u64| {
            let sum = u128::from(rows) * u128::from(rows - 1 + 2 * first) / 2;
            self.sums[0] == sum as u64 && self.sums == checksums(first..first + rows)
        };
        !self.is_no_count && self.rows > FEW_ROWS && (counts_from(0) || counts_from(1))
    }

    pub fn is_id(&mut self, name: &str) -> bool {
        if self.counts_rows() {
            return true;
        }
        let steps = self.steps.in_order();
        let mut rows_with_it = 0;
        let mut distinct = 0;
        let mut cells = 0;
        for pair in steps.windows(2) {
            rows_with_it += pair[0].1;
            if rows_with_it > 0 {
                let numbers = if pair[1].0 == pair[0].0.next_up() { 1 } else { (pair[1].0 - pair[0].0) as usize };
                distinct += numbers;
                cells += numbers * rows_with_it as usize;
            }
        }
        // Frames that were joined each count from 0, so no number has more rows than the one before it.
        let starts_over = steps.first().is_some_and(|step| step.0 == 0.0) && steps[1..].iter().all(|step| step.1 < 0);
        let is_repeating_index = is_index_name(name) && starts_over && distinct > FEW_ROWS;
        !self.has_fraction && distinct > 1 && (are_mostly_distinct(distinct, cells) || is_repeating_index)
    }
}

fn checksums(values: impl Iterator<Item = u64>) -> [u64; 2] {
    values.fold([0, 0], |[sum, hashes], value| [sum.wrapping_add(value), hashes.wrapping_add(hash_of(value))])
}

/// Whether nearly all cells of a column of text differ, leaving its gaps aside.
pub fn are_ids(census: &Census, gaps: Gaps, dialect: &Dialect) -> bool {
    let filled = || census.counted.iter().filter(|(cell, rows)| *rows > 0 && !gaps.has(cell, dialect));
    let cells = filled().map(|(_, rows)| rows).sum::<usize>() + census.hashed.len();
    let mut distinct = filled().count();
    if !census.hashed.is_empty() {
        let mut all =
            Vec::from_iter(census.hashed.iter().copied().chain(filled().map(|(cell, _)| hash_of(cell.as_str()))));
        all.par_sort_unstable();
        distinct = all.chunk_by(u64::eq).count();
    }
    cells >= FEW && are_mostly_distinct(distinct, cells)
}
