//! The names of a table's columns.

use super::batch::tidy;
use crate::Error;
use foldhash::HashMap;
use std::cell::OnceCell;

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 1 << 20;

pub fn too_many(place: &str) -> Error {
    Error::Input(format!(
        "{place}: there are over {MAX_COLUMNS} columns, which is the limit. Save wider data as NPY or NPZ"
    ))
}

/// Finds columns by name.
pub struct NameIndex<'a> {
    exact: HashMap<&'a str, usize>,
    /// `None` where several names differ only in letter case.
    folded: OnceCell<HashMap<String, Option<usize>>>,
}

impl<'a> NameIndex<'a> {
    /// The names must all differ.
    pub fn new(names: &'a [String]) -> Self {
        Self { exact: names.iter().map(String::as_str).zip(0..).collect(), folded: OnceCell::new() }
    }

    /// The column of this very name.
    pub fn exact(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied()
    }

    /// The only column whose name differs just in letter case or padding.
    pub fn alike(&self, name: &str) -> Option<usize> {
        let fold = |name: &str| tidy(name).to_lowercase();
        let folded = self.folded.get_or_init(|| {
            let mut folded = HashMap::default();
            for (name, &column) in &self.exact {
                folded.entry(fold(name)).and_modify(|only| *only = None).or_insert(Some(column));
            }
            folded
        });
        *folded.get(&fold(name))?
    }
}

/// A name that comes twice.
pub fn repeated(names: &[String]) -> Option<&String> {
    let mut seen = foldhash::HashSet::default();
    names.iter().find(|name| !seen.insert(*name))
}
