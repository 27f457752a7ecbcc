//! Measures of a fitted model.

mod covariance;
mod inference;
mod metrics;
mod outcomes;

pub use covariance::Covariance;
pub use inference::{Estimate, Goodness};
pub use metrics::{BinaryMetrics, ClassMetrics, ManyClassMetrics, Metrics};
pub use outcomes::{BatchOutcomes, Outcomes};
