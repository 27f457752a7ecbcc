//! Logistic regression on large data, on any GPU or the CPU, to the exact optimum and with no tuning.
//!
//! ```
//! use wlogit::{Array, Dense, Labels, Options, Order, Source, Status};
//!
//! // One in four passes without revision, and three in four with it.
//! let revised = Dense::new(vec![0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0f64], 8, 1, Order::RowMajor);
//! let passed = Labels::from_names("passed", ["no", "no", "no", "yes", "no", "yes", "yes", "yes"])?;
//! let data = Source::Array(Array::dense(revised, Some(passed)));
//!
//! let model = wlogit::train(&data, &Options::default())?.model;
//! assert_eq!(model.fit.status, Status::Converged);
//! assert!((model.coefficients[0][0].exp() - 9.0).abs() < 1e-8, "the odds ratio is 9");
//! assert_eq!(model.evaluate(&data)?.accuracy, 0.75);
//! # Ok::<(), wlogit::Error>(())
//! ```
//!
//! The items at the top of this crate are its interface. The hidden modules serve its own command, tests and
//! benchmarks, and may change in any release.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod encode;
#[doc(hidden)]
pub mod engine;
mod error;
#[doc(hidden)]
pub mod linalg;
#[doc(hidden)]
pub mod matrix;
#[doc(hidden)]
pub mod model;
mod plot;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod read;
mod simd;
#[doc(hidden)]
pub mod solve;
mod stats;
mod train;

pub use encode::{ColumnOptions, Missing};
pub use engine::Cancel;
pub use error::{Error, Result};
pub use matrix::{Buffer, Dense, Order, Values};
pub use model::{AppliedPenalty, Fit, Model, Path, PathFeature, StandardErrors};
pub use read::{Array, Decimal, Format, Labels, ReadOptions, Source, SparseLayout};
pub use solve::{Progress, Status};
pub use stats::{BinaryMetrics, Estimate, Goodness, Metrics};
pub use train::{Device, Method, Options, Penalty, Trained, train, train_with_progress};
