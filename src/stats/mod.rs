//! Measures of a fitted model.

mod inference;
mod metrics;

pub use inference::{Covariance, Estimate, Goodness};
pub use metrics::{BinaryMetrics, Metrics, Outcomes};
