//! A model and its metrics, as text and as a page.

pub mod escape;
pub mod metrics;
mod report;
pub mod sheet;
pub mod summary;
mod text;

pub use report::page;
pub use text::{duration, number, pairs, table};
