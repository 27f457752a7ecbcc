//! A fit over the shards of a table on several machines. This says what crosses between them, but not how.
//!
//! The driver sends the same message to every worker, and adds up their answers: first surveys of the columns,
//! which give one design, then column summaries, then the sums of each pass.

mod driver;
mod worker;

pub use driver::train;
pub use worker::Worker;

use crate::encode::{Blueprint, Reading};
use crate::engine::sieve::{ClusterRequest, Cut, Part};
use crate::engine::{Parcel, Symmetric};
use crate::matrix::{Frame, Recombination};
use crate::{Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Carries messages to the workers.
pub trait Transport: Sync {
    /// Gives each worker's [`Worker::answer`] the message, and returns their answers, always in the same order.
    /// A message that `sets_up` changes a worker. One that replaces a lost worker needs all those again, in order.
    fn broadcast(&self, message: Vec<u8>, sets_up: bool) -> Result<Vec<Vec<u8>>>;
}

#[derive(Serialize, Deserialize)]
enum Call {
    /// Answered by a survey.
    Read(Reading),
    /// Answered by the products of features that occur.
    Products(Blueprint),
    /// Answered by the shard's shape, and working units that suit it.
    Finish(Blueprint),
    /// With the weight of each class in all shards, if they are to be balanced. Answered by a shape and a tally.
    Start(Frame, Option<Vec<f64>>),
    /// Over all rows, or a part that has been opened. From here on, an empty shard answers `None`.
    Sums(Option<Part>, Vec<Parcel>),
    /// Answered by the engine's name and processor.
    Device,
    /// These are the methods of a sieve.
    Ranges,
    Recombine(Recombination),
    TryCut(Cut),
    Barrier(Vec<f64>),
    Probe {
        theta: Vec<f64>,
        step: Vec<f64>,
    },
    KeepCut,
    ClusterSums(ClusterRequest),
    LeverageSums(Vec<f64>, Symmetric),
    /// Answered by the part's shape.
    Open(Part),
}

fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data")
}

fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| Error::Input("a message was not understood. Every node needs the same version of wlogit".into()))
}
