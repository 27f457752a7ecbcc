//! Measures of a fitted model.

mod covariance;
mod inference;
mod joint;
mod margins;
mod metrics;
mod outcomes;

pub use covariance::FactoredCovariance;
pub use inference::{Estimate, Goodness, Role};
pub use joint::{TermTest, Test};
pub use margins::{Effect, Margins};
pub use metrics::{BinaryMetrics, ClassMetrics, ManyClassMetrics, Metrics};
pub use outcomes::{BatchOutcomes, Outcomes};
