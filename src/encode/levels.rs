//! The distinct cells of a column of text.

use crate::read::Text;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Text with at least this many cells may be an id.
const CELLS_OF_AN_ID: usize = 50;
/// A column that still looks like an id at this many levels is only hashed from then on.
const MOST_LEVELS_OF_AN_ID: usize = 1 << 16;

/// What the rows show of a column of text.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Levels {
    /// The distinct cells, each with its number of rows.
    pub counted: Vec<(String, usize)>,
    /// The filled cells of all other rows. If there are any, the column must be read again before it can be used.
    pub hashed: Vec<u64>,
}

fn hash(cell: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(cell)
}

impl Levels {
    pub fn add(&mut self, more: Self) {
        if !more.counted.is_empty() {
            let all = Interner::default();
            all.lock().count(std::mem::take(&mut self.counted).into_iter().chain(more.counted));
            self.counted = all.into_levels().counted;
        }
        self.hashed.extend(more.hashed);
    }

    /// Whether over 90% of the filled cells differ.
    pub fn are_ids(&self) -> bool {
        let filled = || self.counted.iter().filter(|(cell, _)| !cell.is_empty());
        let cells = filled().map(|(_, rows)| rows).sum::<usize>() + self.hashed.len();
        let mut distinct = filled().count();
        if !self.hashed.is_empty() {
            let mut all = Vec::from_iter(self.hashed.iter().copied().chain(filled().map(|(cell, _)| hash(cell))));
            all.par_sort_unstable();
            distinct = all.chunk_by(u64::eq).count();
        }
        cells >= CELLS_OF_AN_ID && 10 * distinct > 9 * cells
    }
}

/// Gives each distinct cell of a column one code, for all threads. The order of the codes depends on timing.
#[derive(Default)]
pub struct Interner {
    cells: Mutex<Cells>,
    may_be_id: bool,
    /// These two follow `cells`, and can be read without waiting for it.
    distinct: AtomicUsize,
    only_hashes: AtomicBool,
}

#[derive(Default)]
struct Cells {
    levels: IndexMap<String, usize, foldhash::fast::RandomState>,
    filled: usize,
    hashed: Vec<u64>,
}

impl Cells {
    /// Returns the code of each level.
    fn count(&mut self, levels: impl Iterator<Item = (String, usize)>) -> Vec<u32> {
        let code_of = |(level, rows): (String, usize)| {
            self.filled += if level.is_empty() { 0 } else { rows };
            // Every row of this level may have been dropped.
            let entry = (rows > 0).then(|| self.levels.entry(level))?;
            let code = entry.index() as u32;
            *entry.or_default() += rows;
            Some(code)
        };
        levels.map(code_of).map(Option::unwrap_or_default).collect()
    }

    fn look_like_ids(&self) -> bool {
        self.levels.len() > MOST_LEVELS_OF_AN_ID && 100 * self.levels.len() > 98 * self.filled
    }
}

impl Interner {
    pub fn new(may_be_id: bool) -> Self {
        Self { may_be_id, ..Self::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Cells> {
        self.cells.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a batch's cells, and returns their shared codes. Cells that are only hashed have none.
    pub fn intern(&self, Text { mut codes, levels }: Text) -> Vec<u32> {
        if self.only_hashes.load(Relaxed) {
            let filled = codes.iter().map(|&code| &levels[code as usize]).filter(|cell| !cell.is_empty());
            let hashes = Vec::from_iter(filled.map(|cell| hash(cell)));
            self.lock().hashed.extend(hashes);
            return Vec::new();
        }
        let mut counts = vec![0; levels.len()];
        codes.iter().for_each(|&code| counts[code as usize] += 1);
        let mut cells = self.lock();
        let shared = cells.count(levels.into_iter().zip(counts));
        self.distinct.store(cells.levels.len(), Relaxed);
        self.only_hashes.fetch_or(self.may_be_id && cells.look_like_ids(), Relaxed);
        drop(cells);
        codes.iter_mut().for_each(|code| *code = shared[*code as usize]);
        codes
    }

    pub fn distinct(&self) -> usize {
        self.distinct.load(Relaxed)
    }

    pub fn into_levels(self) -> Levels {
        let Cells { levels, hashed, .. } = self.cells.into_inner().unwrap_or_else(PoisonError::into_inner);
        Levels { counted: levels.into_iter().collect(), hashed }
    }
}
