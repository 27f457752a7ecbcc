//! A model and its metrics, as text and as a page.

pub mod escape;
pub mod metrics;
#[cfg(feature = "plots")]
mod report;
pub mod sheet;
pub mod summary;
mod text;

#[cfg(feature = "plots")]
pub use report::page;
pub use text::{duration, number, pairs, table};
