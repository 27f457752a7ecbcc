//! Gives each distinct cell or phrase of a column one code, for all threads.

use crate::read::Text;
use crate::schema::{Census, hash_of};
use indexmap::IndexMap;
use rayon::prelude::*;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A column that still looks like an id at this many levels is only hashed from then on.
const MOST_LEVELS_OF_AN_ID: usize = 1 << 16;

/// Each cell with its rows.
type Shard = IndexMap<String, usize, foldhash::fast::RandomState>;

/// A code is a position in a shard, times the number of shards, plus the shard's number. Their order depends on timing.
pub struct Interner {
    shards: Vec<Mutex<Shard>>,
    distinct: AtomicUsize,
    /// The rows that are not empty.
    filled: AtomicUsize,
    may_hash: bool,
    only_hashes: AtomicBool,
    hashed: Mutex<Vec<u64>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Interner {
    /// With several shards, threads seldom wait for each other.
    pub fn new(shards: usize, may_hash: bool) -> Self {
        Self {
            shards: (0..shards).map(|_| Mutex::default()).collect(),
            distinct: 0.into(),
            filled: 0.into(),
            may_hash,
            only_hashes: false.into(),
            hashed: Mutex::default(),
        }
    }

    /// Adds cells, each with its number of rows, and returns their codes.
    pub fn count(&self, cells: &[(&str, usize)]) -> Vec<u32> {
        let count = self.shards.len();
        let mut by_shard = vec![Vec::new(); count];
        for (position, (cell, _)) in cells.iter().enumerate() {
            by_shard[if count == 1 { 0 } else { hash_of(cell) as usize % count }].push(position);
        }
        let mut codes = vec![0; cells.len()];
        let first = rayon::current_thread_index().unwrap_or(0) * count / rayon::current_num_threads();
        for number in (first..count).chain(0..first) {
            let mut shard = lock(&self.shards[number]);
            let before = shard.len();
            for &position in &by_shard[number] {
                let (cell, rows) = cells[position];
                let index = shard.get_index_of(cell).unwrap_or_else(|| shard.insert_full(cell.into(), 0).0);
                shard[index] += rows;
                codes[position] = (index * count + number) as u32;
            }
            self.distinct.fetch_add(shard.len() - before, Relaxed);
        }
        codes
    }

    /// Counts a batch's cells, and returns the code of each row. Cells that are only hashed have none.
    pub fn intern(&self, Text { codes, levels }: &Text) -> Vec<u32> {
        if self.only_hashes.load(Relaxed) {
            let filled = codes.iter().map(|&code| levels[code as usize].as_str()).filter(|cell| !cell.is_empty());
            let hashes = Vec::from_iter(filled.map(hash_of));
            lock(&self.hashed).extend(hashes);
            return Vec::new();
        }
        let mut cells = Vec::from_iter(levels.iter().map(|cell| (cell.as_str(), 0)));
        for &code in codes {
            cells[code as usize].1 += 1;
        }
        let more: usize = cells.iter().filter(|(cell, _)| !cell.is_empty()).map(|(_, rows)| rows).sum();
        let filled = self.filled.fetch_add(more, Relaxed) + more;
        let shared = self.count(&cells);
        let looks_like_id = self.distinct() > MOST_LEVELS_OF_AN_ID && 100 * self.distinct() > 98 * filled;
        self.only_hashes.fetch_or(self.may_hash && looks_like_id, Relaxed);
        codes.iter().map(|&code| shared[code as usize]).collect()
    }

    pub fn distinct(&self) -> usize {
        self.distinct.load(Relaxed)
    }

    pub fn census(&self) -> Census {
        let of_shard = |shard| Vec::from_iter(Shard::iter(&lock(shard)).map(|(cell, rows)| (cell.clone(), *rows)));
        let counted = self.shards.par_iter().flat_map_iter(of_shard).collect();
        Census { counted, hashed: std::mem::take(&mut lock(&self.hashed)) }
    }

    /// What `number` makes of each code's cell.
    pub fn translate(&self, number: impl Fn(&str) -> u32 + Sync) -> Vec<u32> {
        let of_shard = |shard| Vec::from_iter(Shard::keys(&lock(shard)).map(|cell| number(cell)));
        let by_shard: Vec<Vec<u32>> = self.shards.par_iter().map(of_shard).collect();
        let mut numbers = Vec::new();
        for index in 0..by_shard.iter().map(Vec::len).max().unwrap_or(0) {
            numbers.extend(by_shard.iter().map(|shard| shard.get(index).unwrap_or(&0)));
        }
        numbers
    }
}
