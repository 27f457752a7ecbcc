//! Deals whole groups of rows out to folds, or to the two sides of a split.

use foldhash::HashMap;
use std::hash::BuildHasher;

/// The rows that each group has of each class.
#[derive(Default)]
pub struct Groups(HashMap<(u64, usize), usize>);

impl Groups {
    /// Counts a row.
    pub fn add(&mut self, group: u64, class: usize) {
        *self.0.entry((group, class)).or_default() += 1;
    }

    /// Gives each side about its share of each class, and returns the side of each group.
    /// If one side would get all rows of a class, the groups that have those rows go to `stay`.
    pub fn deal(self, shares: &[f64], stay: u8, seed: u32) -> HashMap<u64, u8> {
        let classes = self.0.keys().map(|&(_, class)| class + 1).max().unwrap_or(0);
        let mut entries = Vec::from_iter(self.0.into_iter().map(|((group, class), rows)| (group, class, rows as f64)));
        let shuffle = foldhash::quality::FixedState::with_seed(seed.into());
        entries.sort_by_cached_key(|&(group, class, _)| (shuffle.hash_one(group), group, class));
        let mut totals = vec![0.0; classes];
        for &(_, class, rows) in &entries {
            totals[class] += rows;
        }

        let mut taken = vec![vec![0.0; classes]; shares.len()];
        let mut side_of = HashMap::default();
        for group in entries.chunk_by(|a, b| a.0 == b.0) {
            // How full a side is of this group's classes, with half of the group in it.
            let fullness = |side: usize| -> f64 {
                let of_class = |&(_, class, rows): &(u64, usize, f64)| {
                    rows * (taken[side][class] + rows / 2.0) / totals[class].powi(2)
                };
                group.iter().map(of_class).sum::<f64>() / shares[side]
            };
            let side = (0..shares.len()).min_by(|&a, &b| fullness(a).total_cmp(&fullness(b))).expect("a side");
            for &(_, class, rows) in group {
                taken[side][class] += rows;
            }
            side_of.insert(group[0].0, side as u8);
        }
        for &(group, class, _) in &entries {
            if taken.iter().any(|side| side[class] == totals[class]) {
                side_of.insert(group, stay);
            }
        }
        side_of
    }
}
