//! A count for each distinct number.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// A count for each distinct number. These add up, and take memory only for the numbers whose count is not zero.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Frequencies {
    entries: Vec<(f64, i64)>,
    /// So many of the first entries are distinct and in order.
    merged: usize,
}

impl Frequencies {
    /// NaN is passed over.
    pub fn of(counted: impl Iterator<Item = (f64, i64)>) -> Self {
        let mut counts = foldhash::HashMap::<u64, i64>::default();
        for (value, count) in counted.filter(|(value, _)| !value.is_nan()) {
            // −0 becomes 0.
            *counts.entry((value + 0.0).to_bits()).or_default() += count;
        }
        Self { entries: counts.into_iter().map(|(bits, count)| (f64::from_bits(bits), count)).collect(), merged: 0 }
    }

    pub fn add(&mut self, more: Self) {
        self.entries.extend(more.entries);
        if self.entries.len() > (4 * self.merged).max(1 << 16) {
            self.merge();
        }
    }

    fn merge(&mut self) {
        self.entries.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        self.entries.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            kept.1 += if is_same { next.1 } else { 0 };
            is_same
        });
        self.entries.retain(|&(_, count)| count != 0);
        self.merged = self.entries.len();
    }

    /// Each number with its count, from the least up.
    pub fn in_order(&mut self) -> &[(f64, i64)] {
        if self.merged < self.entries.len() {
            self.merge();
        }
        &self.entries
    }
}
