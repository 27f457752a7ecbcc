//! Measures of a fitted model.

mod metrics;

pub use metrics::{BinaryMetrics, Metrics};
