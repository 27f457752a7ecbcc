//! What every table format offers.

use super::number::Style;
use super::{Jobs, NameIndex, Parse};
use crate::Result;
use crate::error::{bad_input, listed, quoted};

/// Named columns that can be read any number of times.
pub trait Table: Send + Sync {
    /// The name of the first file.
    fn name(&self) -> &str;

    /// The columns' names. Without a header they are `1`, `2`, …
    fn columns(&self) -> &[String];

    /// Whether the names came from the file.
    fn has_header(&self) -> bool;

    /// How numbers are written.
    fn style(&self) -> &Style;

    /// The format, and what was found out about it, in a few words.
    fn description(&self) -> String;

    /// About its size, as it is stored.
    fn bytes(&self) -> u64;

    /// The rows of the file that a split has given to its other side.
    fn rows_set_aside(&self) -> usize {
        0
    }

    /// Whether the format itself says that a column holds categories.
    fn is_categorical(&self, _column: usize) -> bool {
        false
    }

    /// A column's first few cells, for a first guess of its type.
    fn preview(&self, column: usize) -> Vec<String>;

    /// Reads these columns, each in a given way. A column may be named twice.
    fn jobs<'a>(&'a self, plan: &'a [(usize, Parse)]) -> Jobs<'a>;

    /// The position of each of these columns. `last` is the last one, unless one is called that.
    fn find_all(&self, names: &[&String]) -> Result<Vec<usize>> {
        let columns = self.columns();
        let index = std::cell::LazyCell::new(|| NameIndex::new(columns));
        let find = |name: &&String| {
            let last = || columns.len().checked_sub(1).filter(|_| *name == "last");
            match index.exact(name).or_else(|| index.alike(name)).or_else(last) {
                Some(column) => Ok(column),
                None if self.has_header() => {
                    bad_input!("{} has no column {}. Use one of {}", self.name(), quoted(name), listed(columns))
                }
                None => bad_input!(
                    "{} has no column {}. It was read without a header, so its columns are 1 to {}. If it has one, use --header",
                    self.name(),
                    quoted(name),
                    columns.len()
                ),
            }
        };
        names.iter().map(find).collect()
    }
}
