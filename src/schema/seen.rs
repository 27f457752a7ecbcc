//! What the rows show of one column. All of it adds up, over batches and over the shards of a cluster.

use super::ids::Numbering;
use crate::read::{Numbers, Place};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The model lists up to this many words from rows that training did not use.
const MOST_UNUSED_STRAYS: usize = 1_000;

/// The cells of a column of text.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Census {
    /// The distinct cells, each with its number of rows among those that are used. That may be zero.
    pub counted: Vec<(String, usize)>,
    /// The filled cells of all other rows. If there are any, the column must be read again before it can be used.
    pub hashed: Vec<u64>,
}

impl Census {
    pub fn add(&mut self, more: Self) {
        self.hashed.extend(more.hashed);
        if self.counted.is_empty() {
            self.counted = more.counted;
        } else if !more.counted.is_empty() {
            let mut all = indexmap::IndexMap::<String, usize, foldhash::fast::RandomState>::default();
            for (cell, rows) in self.counted.drain(..).chain(more.counted) {
                *all.entry(cell).or_default() += rows;
            }
            self.counted = all.into_iter().collect();
        }
    }

    /// The cells of the rows that are used.
    pub fn used(&self) -> Vec<(&str, usize)> {
        self.counted.iter().filter(|(_, rows)| *rows > 0).map(|(cell, rows)| (cell.as_str(), *rows)).collect()
    }
}

/// What the rows show of one column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    /// If it was read as text.
    pub census: Census,
    /// Whether some number has separators, or a sign such as % or $.
    pub is_formatted: bool,
    pub(super) has_codes: bool,
    pub(super) has_other_than_flags: bool,
    /// The least cell that is no number, among the rows that are used.
    pub(super) stray: Option<String>,
    /// Such cells of the other rows.
    pub(super) unused_strays: BTreeSet<String>,
    pub(super) numbering: Numbering,
}

impl Seen {
    /// Looks at a column of numbers once the rows that are not used have been removed.
    pub fn look_at_used(&mut self, numbers: &Numbers, place: &Place) {
        self.is_formatted = numbers.is_formatted;
        self.has_codes = numbers.has_codes;
        let are_flags = |run: &[f64]| run.iter().fold(true, |all, &x| all & ((x == 0.0) | (x == 1.0) | x.is_nan()));
        self.has_other_than_flags = !numbers.values.chunks(32).all(are_flags);
        for (number, cell) in &numbers.strays {
            if place.row(*number).is_some() {
                self.note_stray(cell);
            } else {
                self.note_unused_stray(cell);
            }
        }
    }

    fn note_stray(&mut self, cell: &str) {
        if self.stray.as_deref().is_none_or(|least| cell < least) {
            self.stray = Some(cell.into());
        }
    }

    fn note_unused_stray(&mut self, cell: &str) {
        self.unused_strays.insert(cell.into());
        if self.unused_strays.len() > MOST_UNUSED_STRAYS {
            self.unused_strays.pop_last();
        }
    }

    pub fn add(&mut self, more: Self) {
        self.census.add(more.census);
        self.is_formatted |= more.is_formatted;
        self.has_codes |= more.has_codes;
        self.has_other_than_flags |= more.has_other_than_flags;
        if let Some(cell) = &more.stray {
            self.note_stray(cell);
        }
        for cell in &more.unused_strays {
            self.note_unused_stray(cell);
        }
        self.numbering.add(more.numbering);
    }
}
