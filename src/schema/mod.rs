//! What each column holds, and what the classes are. Both follow from all rows, whatever their order or format.
//!
//! A first guess comes from a few rows. [`Candidate::judge`] then checks it against what all rows showed.

mod candidate;
mod classes;
mod dates;
mod frequencies;
mod ids;
mod kind;
mod levels;
mod seen;

pub use candidate::{Candidate, Judge, Verdict};
pub use classes::{Target, label_rule};
pub use frequencies::Frequencies;
pub use ids::{hash_of, is_row_names};
pub use kind::{Doubt, Hint, Wanted};
pub use levels::levels_of;
pub use seen::{Census, Seen};

/// The distinct cells of a column, each with its number of rows.
type Cells<'a> = [(&'a str, usize)];

/// Up to this many distinct values may be a scale, a list of codes or the like.
const FEW: usize = 50;

fn rows_of(cells: &Cells) -> usize {
    cells.iter().map(|(_, rows)| rows).sum()
}

/// The distinct cells among these.
fn count(cells: &[String]) -> Vec<(&str, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    for cell in cells {
        *counts.entry(cell.as_str()).or_insert(0) += 1;
    }
    counts.into_iter().collect()
}
