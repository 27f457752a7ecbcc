//! Sums over rows. This is the seam between the solver and every kind of storage and device.
//!
//! Symbols, here and in the shaders: x is a row in working units with a leading 1 for the intercept,
//! y its label, s its weight, z its logit, p = sigmoid(z), r = s(p − y) its residual, and
//! h = s·p(1 − p) its curvature. With more than two classes, h = s·Σₖ pₖ(1 − pₖ).

pub mod cpu;
pub mod fallback;
pub mod folds;
pub mod gpu;
pub mod outer;
pub mod packed;
mod parcel;
pub mod reference;
pub mod refill;
pub mod sieve;
pub mod sketch;
pub mod softening;
mod wide_rows;

pub use gpu::ResidentSketch;
pub use parcel::Parcel;
pub use sketch::{Head, Sampling, Sketch};

pub use crate::linalg::Symmetric;
pub use crate::linalg::conjugate::Stop;

use crate::linalg::add_scaled;
use crate::matrix::{Draw, Matrix, Shape};
use crate::{Cancel, Result};
use std::sync::Arc;

/// With two classes, h is at least this share of a misclassified row's |r|. In the whole Hessian of many, the label's p is
/// at least this. A row far from its label would otherwise pull with no curvature, and leave Newton's method no step.
pub const LEAST_CURVATURE: f64 = 1e-9;

/// Something that can sum over the rows of a matrix.
pub trait Engine: Send + Sync {
    /// The matrix's size.
    fn shape(&self) -> &Shape;

    /// The device, in words that start with `cpu`, `gpu` or `reference`.
    fn name(&self) -> String;

    /// Answers every request, from one read of the data where it can.
    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>>;

    /// An engine over a reweighted sample of the rows, if fitting one first would save time here.
    fn sample(&self, _draw: &Draw) -> Option<Box<dyn Engine>> {
        None
    }

    /// The rows themselves, if they are in this machine's memory and its CPU is to work on them.
    fn local_rows(&self) -> Option<LocalRows> {
        None
    }

    /// What does the passes.
    fn processor(&self) -> Processor {
        Processor::CPU
    }

    /// The bytes that the solver may take for a sketch, and again for its preconditioner.
    fn room(&self) -> usize;

    /// Answers one request.
    fn sum(&self, request: Request, cancel: &Cancel) -> Result<Sums> {
        Ok(self.sums(&[request], cancel)?.swap_remove(0))
    }
}

/// What a solver needs to know of an engine's device.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Processor {
    /// Whether passes in f32 run on a GPU.
    pub is_gpu: bool,
    /// How many times faster than the host's CPU a pass is expected to be. It never comes from a clock.
    pub speed: f64,
    /// Whether a sketch can stay on the device, to be solved on there.
    pub keeps_sketches: bool,
}

impl Processor {
    /// The host's own.
    pub const CPU: Self = Self { is_gpu: false, speed: 1.0, keeps_sketches: false };
}

/// Rows that can be visited in any order.
#[derive(Clone)]
pub struct LocalRows {
    /// All of them.
    pub matrix: Arc<Matrix>,
    /// A fold to leave out.
    pub held_out: Option<u8>,
}

/// The arithmetic of a pass.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Precision {
    /// Short runs in f32, added up in f64.
    Single,
    /// f64 throughout. A GPU engine does this on the host.
    Double,
}

/// One model's question.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// `[intercept, coefficients…]` for each output in turn, in working units.
    pub coefficients: &'a [f64],
    /// A fold whose rows count only towards [`Sums::held_out_loss`].
    pub held_out: Option<u8>,
    /// Which sums to fill.
    pub want: Want<'a>,
    /// The least precision that will do.
    pub precision: Precision,
}

impl<'a> Request<'a> {
    /// A request over all rows, in single precision.
    pub fn new(coefficients: &'a [f64], want: Want<'a>) -> Self {
        Self { coefficients, held_out: None, want, precision: Precision::Single }
    }

    /// As [`Self::new`], in f64.
    pub fn in_f64(coefficients: &'a [f64], want: Want<'a>) -> Self {
        Self { precision: Precision::Double, ..Self::new(coefficients, want) }
    }
}

/// Which sums are wanted. `Curvature` includes `Gradient`, and `Gram` and `Sketch` include `Curvature`.
#[derive(Clone, Copy)]
pub enum Want<'a> {
    /// Only [`Sums::largest_logit`], with the coefficients taken as a direction: offsets do not count.
    LargestLogit,
    /// The losses. The gradient may be left out.
    Loss,
    /// The losses and the gradient.
    Gradient,
    /// Also Σ h·x and Σ h·x².
    Curvature,
    /// Also a Gram matrix.
    Gram(Gram<'a>),
    /// Also a sketch.
    Sketch(Sampling<'a>),
    /// The gradient and, as [`Sums::gram`], Σ ggᵀ over the rows' own gradients g, each divided by `unit` first.
    Scores {
        /// It keeps the squares in range.
        unit: f64,
        /// Whether a row of weight s stands for s rows, so that ggᵀ grows with s and not with its square.
        counts_rows: bool,
    },
}

impl<'a> Want<'a> {
    fn has_curvature(self) -> bool {
        matches!(self, Self::Curvature | Self::Gram(_) | Self::Sketch(_))
    }

    fn any_gram(self) -> Option<Gram<'a>> {
        if let Self::Gram(gram) = self { Some(gram) } else { None }
    }

    /// The Gram matrix to draw rows for. One by class is made from all rows afterwards.
    fn gram(self, shape: &Shape) -> Option<Gram<'a>> {
        self.any_gram().filter(|gram| !gram.by_class || shape.outputs() == 1)
    }
}

/// Asks for an estimate of Σ h·xxᵀ.
#[derive(Clone, Copy)]
pub struct Gram<'a> {
    /// A row is drawn with probability min(1, rate·h), and then weighs max(h, 1/rate). Infinity draws all.
    pub rate: f64,
    /// Chooses the rows.
    pub seed: u32,
    /// Sums of columns to use in place of the columns.
    pub groups: Option<&'a Groups>,
    /// With many classes: the whole Hessian from all rows, with the block Σ s·pₖ(δₖₗ − pₗ)·xxᵀ for classes k and l.
    pub by_class: bool,
    /// The share of [`softening`] in that whole Hessian.
    pub softening: f64,
}

impl Gram<'_> {
    /// Every row, column and class.
    pub const EXACT: Self = Self { rate: f64::INFINITY, seed: 0, groups: None, by_class: true, softening: 0.0 };

    fn side(&self, shape: &Shape) -> usize {
        1 + self.groups.map_or(shape.columns, |groups| groups.count)
    }
}

/// Puts each column into at most one group. Groups of dense columns come first and hold no sparse ones.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Groups {
    /// Each column's group, or [`Groups::NONE`].
    pub of_column: Vec<u32>,
    /// The groups that hold dense columns.
    pub dense: usize,
    /// All groups.
    pub count: usize,
}

impl Groups {
    /// Marks a column that is in no group.
    pub const NONE: u32 = u32::MAX;
}

/// The answer to a request. What was not wanted is empty or zero.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Sums {
    /// Σ s·crossentropy.
    pub loss: f64,
    /// The same over the held-out fold.
    pub held_out_loss: f64,
    /// Σ r·x, laid out as the coefficients are.
    pub gradient: Vec<f64>,
    /// Σ h·x. The first entry is Σ h.
    pub hx: Vec<f64>,
    /// Σ h·x². The first entry is Σ h.
    pub hxx: Vec<f64>,
    /// The estimate of Σ h·xxᵀ.
    pub gram: Symmetric,
    /// The rows that were drawn. Sketches add up by joining.
    pub sketch: Sketch,
    /// In its place, a sketch that has stayed on the device. It is of all rows.
    #[serde(skip)]
    pub resident: Option<Arc<ResidentSketch>>,
    /// The largest |z| of a row that has weight or, with many classes, the largest spread of its logits.
    pub largest_logit: f64,
}

impl Sums {
    /// Zeros, with room for the vectors that are wanted.
    fn zeros(shape: &Shape, want: Want) -> Self {
        let gradient = if matches!(want, Want::LargestLogit) { 0 } else { shape.parameters() };
        let curvature = if want.has_curvature() { shape.columns + 1 } else { 0 };
        Self { gradient: vec![0.0; gradient], hx: vec![0.0; curvature], hxx: vec![0.0; curvature], ..Self::default() }
    }

    /// Adds the answers to the same requests over other rows. Either list may be empty.
    pub fn add_each(totals: &mut Vec<Self>, more: Vec<Self>) {
        if totals.is_empty() {
            *totals = more;
        } else {
            totals.iter_mut().zip(more).for_each(|(total, more)| total.add(more));
        }
    }

    /// Adds the sums of other rows.
    pub fn add(&mut self, other: Self) {
        self.loss += other.loss;
        self.held_out_loss += other.held_out_loss;
        add_scaled(1.0, &other.gradient, &mut self.gradient);
        add_scaled(1.0, &other.hx, &mut self.hx);
        add_scaled(1.0, &other.hxx, &mut self.hxx);
        add_scaled(1.0, &other.gram.values, &mut self.gram.values);
        self.sketch.extend(other.sketch);
        self.largest_logit = self.largest_logit.max(other.largest_logit);
    }
}
