//! Logistic regression on large data, on any GPU or the CPU, to the exact optimum and with no tuning.
//!
//! [`Source`] is data, [`train`] fits it under [`Options`], and the [`Model`] does the rest.
//!
//! # From a file
//!
//! ```
//! use wlogit::{Model, Options, Plot, ReadOptions, Source};
//! # let folder = tempfile::tempdir().unwrap();
//! # let folder = folder.path();
//!
//! let data = Source::open(&["examples/students.csv"], None, &ReadOptions::default())?;
//! let mut options = Options::default();
//! options.columns.target = Some("result".into());
//! wlogit::train(&data, &options)?.model.save(folder.join("model.json"))?;
//!
//! let model = Model::load(folder.join("model.json"))?;
//! println!("{}", model.summary());
//! let new = Source::open(&["examples/students.csv"], None, &model.read_options(ReadOptions::default()))?;
//! assert_eq!(model.predict(&new)?.classes.len(), 200);
//! model.plot(Plot::Roc, Some(&new))?.save(folder.join("roc.svg"))?;
//! assert!(model.report(Some(&new))?.starts_with("<!DOCTYPE html>"));
//! # Ok::<(), wlogit::Error>(())
//! ```
//!
//! # From memory
//!
//! Arrays are used in place, whether [dense](Array::dense) or [sparse](Array::sparse). [`Source::from_arrow`] takes a table.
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
//! assert!((model.predict(&data)?.probabilities[1] - 0.25).abs() < 1e-9);
//! assert_eq!(model.evaluate(&data)?.accuracy, 0.75);
//! # Ok::<(), wlogit::Error>(())
//! ```
//!
//! Work runs on the current [rayon](https://docs.rs/rayon) pool. The items that are documented here are the interface.
//! The hidden ones serve the command, the Python package and the tests, and may change in any release.

#![warn(missing_docs)]
// Some helpers serve only the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod cancel;
#[doc(hidden)]
#[cfg(feature = "cli")]
pub mod cli;
#[doc(hidden)]
pub mod cluster;
mod design;
mod encode;
#[doc(hidden)]
pub mod engine;
mod error;
mod export;
mod formula;
mod linalg;
#[doc(hidden)]
pub mod matrix;
mod model;
mod output;
mod panics;
#[cfg(feature = "plots")]
mod plot;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod read;
mod schema;
mod show;
mod simd;
mod solve;
mod split;
mod stats;
mod train;

pub use cancel::Cancel;
pub use encode::{ColumnOptions, Missing};
pub use error::{Error, Result};
pub use export::SqlDialect;
pub use matrix::{Buffer, Dense, Order, Values};
pub use model::{
    AppliedPenalty, Covariance, ErrorKind, Fit, Model, Moments, Path, PathFeature, Predictions, StandardErrors,
};
pub use panics::silence_caught_panics;
#[cfg(feature = "plots")]
pub use plot::{Chart, Plot};
pub use read::{Array, Decimal, Format, Labels, ReadOptions, Source, SparseLayout};
pub use show::sheet::SummaryFormat;
pub use solve::{Form, Progress, Status};
pub use stats::{
    BinaryMetrics, ClassMetrics, Effect, Estimate, Goodness, ManyClassMetrics, Margins, Metrics, Role, TermTest, Test,
};
pub use train::{Device, Method, Options, Penalty, Trained, train, train_with_progress};

#[doc(hidden)]
pub use {
    model::{Ask, OnUnseen, Remarks, Scored},
    output::save,
};
#[cfg(feature = "plots")]
#[doc(hidden)]
pub use {plot::Evidence, show::page};
