//! Finds the pairs that a direction separates, sets them aside, and gives engines over what is left.
//!
//! A pair is a row and a class other than its label. Its margin along a direction is how much more that direction
//! raises the label's logit than that class's. A row whose trials went both ways has a pair for each outcome.

mod barrier;
mod clusters;
mod leverage;
mod pairs;
mod units;

pub use barrier::{LENGTHS, Probe};
pub use clusters::{ClusterRequest, ClusterSums, PIECES_OF_CLUSTERS};
pub use pairs::Pairs;

use super::{Engine, Sums, Symmetric};
use crate::Result;
use crate::matrix::{ClassRanges, Recombination};
use serde::{Deserialize, Serialize};

/// The pairs whose margin along a direction is above Σ slackⱼ·|xⱼ|.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cut {
    /// Laid out as θ.
    pub direction: Vec<f64>,
    /// For the intercept and each column.
    pub slack: Vec<f64>,
    /// Whether both are for the columns as they were before any recombination.
    pub is_on_original_columns: bool,
}

/// What a cut leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remainder {
    /// Pairs that it took.
    pub taken: usize,
    /// Pairs that it left.
    pub pairs: usize,
    /// Rows that have such a pair.
    pub rows: usize,
    /// Pairs whose margin is below minus the slack. Without any, the direction lowers the loss for ever.
    pub violations: usize,
}

impl std::ops::AddAssign for Remainder {
    fn add_assign(&mut self, other: Self) {
        self.taken += other.taken;
        self.pairs += other.pairs;
        self.rows += other.rows;
        self.violations += other.violations;
    }
}

/// Which pairs an engine sums over.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Part {
    /// Those that the kept cuts leave.
    Rest,
    /// All pairs of the rows that have lost one to a kept cut, with the original columns.
    Separated,
    /// Those that the last cut leaves too, without offsets, and weighted so that all rows have about the same length.
    /// Their Gram matrix at θ = 0 shows what they determine, whatever the weights and the outliers are.
    Span,
}

/// Rows, on this machine or on others, from which pairs can be set aside. It also makes the sums that only inference needs.
pub trait Sieve: Sync {
    /// Those of all rows, and of the original columns.
    fn ranges(&self) -> Result<ClassRanges>;

    /// Goes on with other columns. It may be called once.
    fn recombine(&self, recombination: &Recombination) -> Result<()>;

    /// Applies a cut to what the kept ones leave, in place of any other that was not kept.
    fn try_cut(&self, cut: &Cut) -> Result<Remainder>;

    /// The gradient and Hessian of the [barrier](self::Probe) over what the kept cuts leave.
    fn barrier(&self, theta: &[f64]) -> Result<Sums>;

    /// Follows the barrier along a Newton step. Its rising pairs take the place of any cut that was not kept.
    fn probe(&self, theta: &[f64], step: &[f64]) -> Result<Probe>;

    /// Keeps the last cut.
    fn keep_cut(&self) -> Result<()>;

    /// The gradients of some clusters, over what the kept cuts leave.
    fn cluster_sums(&self, request: &ClusterRequest) -> Result<ClusterSums>;

    /// The gradient of ½ ln det H, given an upper triangle R with RRᵀ = H⁻¹.
    fn leverage_sums(&self, theta: &[f64], root: &Symmetric) -> Result<Vec<f64>>;

    /// An earlier engine of the same part must no longer be used.
    fn engine(&self, part: Part) -> Result<Box<dyn Engine + '_>>;
}
