//! What a file of any table format offers.

use super::{Dialect, Jobs, Parse};
use arrow_schema::DataType;
use std::sync::Arc;

/// The rows that first guesses are made from.
pub const PREVIEW_ROWS: usize = 200;

/// One file of a table. It can be read any number of times.
pub trait Part: Send + Sync {
    fn name(&self) -> &str;

    /// Without a header they are `1`, `2`, …
    fn columns(&self) -> &[String];

    fn has_header(&self) -> bool;

    /// The character between fields, if it is text.
    fn delimiter(&self) -> Option<u8>;

    /// The format, and what was found out about it, in a few words.
    fn description(&self) -> String;

    /// About its size, as it is stored.
    fn bytes(&self) -> u64;

    /// Text has no types.
    fn data_type(&self, column: usize) -> Option<&DataType>;

    /// A column's first few cells.
    fn preview(&self, column: usize) -> Vec<String>;

    /// The length of a column's first list that is not empty.
    fn list_length(&self, column: usize) -> Option<usize>;

    /// Reads these columns, each in a given way. A column may be named twice.
    fn jobs<'a>(&'a self, plan: Arc<[(usize, Parse)]>, dialect: &'a Dialect) -> Jobs<'a>;
}
