//! Newton's method on a sketch that is drawn anew in every pass. The Hessian is never formed, only multiplied by.

mod columns;
mod correlation;
mod damping;
mod heads;
mod lasso;
mod length;
mod light_classes;
mod members;
mod on_device;
mod operator;
mod preconditioner;
mod tail;

pub use correlation::{BLOCK_ROWS_PER_COLUMN, Kind, SUBSPACE_RANK, SUBSPACE_ROWS};
pub use on_device::{DEVICE_ROWS_PER_COLUMN, POOLED_GROUPS};

use super::{Curvature, Limits, Order, Step};
use crate::Result;
use crate::engine::{Head, Processor, Sampling, Want};
use crate::linalg::conjugate::{self, Stop};
use crate::linalg::{self, RUN};
use crate::matrix::Shape;
use crate::solve::classes::centre_classes;
use crate::solve::line_search::Accepted;
use crate::solve::objective::Point;
use crate::solve::{Problem, costs};
use correlation::Correlation;
use damping::Damping;
use length::{Derivatives, Line};
use members::Members;
use on_device::OnDevice;
use operator::Operator;
use preconditioner::Preconditioner;
use rayon::prelude::*;

/// The sketch is taken to understate the curvature by at most this factor.
const MOST_INFLATION: f64 = 4.0;
/// One step's evidence of that is noisy, so only this power of it is taken.
const LEARNING_RATE: f64 = 0.7;
/// A ridge above this would overflow f32. It keeps its parameter too small to matter, so that is held.
const RIGID: f64 = 1e24;

pub struct Sketched {
    kind: Kind,
    head: Head,
    /// S.
    weight: f64,
    class_weights: Vec<f64>,
    processor: Processor,
    /// Empty while the sketch is on a device.
    members: Members,
    on_device: OnDevice,
    /// `None` under L1.
    operator: Option<Operator>,
    /// The sketch's sums are this many times those of the mean loss.
    units: f64,
    /// `None` until the next step has made it.
    correlation: Option<Correlation>,
    /// A step is longest where its sketch happens to be flat, so it meets more curvature than the sketch has.
    /// This is the factor that the last steps showed.
    inflation: f64,
    /// `None` under L1, which has its own.
    damping: Option<Damping>,
}

impl Sketched {
    pub fn new(kind: Kind, head: Head, shape: &Shape, processor: Processor) -> Self {
        Self {
            kind,
            head,
            weight: shape.weight(),
            class_weights: shape.class_weights.clone(),
            processor,
            members: Members::default(),
            on_device: OnDevice::default(),
            operator: None,
            units: 1.0,
            correlation: None,
            inflation: 1.0,
            damping: None,
        }
    }

    /// For each parameter of one output: the ridge, the damping, and the curvature that the sketch has missed.
    fn stiffness(&self, point: &Point, problem: &Problem) -> Vec<f64> {
        let sampled = match (&self.on_device.sketch, &self.operator) {
            (Some(_), Some(operator)) => on_device::squares_by_column(operator),
            _ => self.members.squares_by_column(&self.head, problem.held.len()),
        };
        let mut stiffness = linalg::tabulate(sampled.len(), |j| {
            problem.ridge[j] + missed_curvature(point.hxx[j] / self.weight, f64::from(sampled[j]) / self.units)
        });
        if let Some(damping) = &self.damping {
            damping.add_to(point.value, &mut stiffness);
        }
        stiffness
    }

    /// For each output, what its intercept needs beyond that, in the sketch's units.
    fn intercept_curvatures(&self, operator: &Operator, point: &Point) -> Vec<f64> {
        if operator.outputs() == 1 {
            return vec![0.0];
        }
        let gradients = point.gradient.iter().step_by(point.gradient.len() / operator.outputs());
        let mut curvatures = Vec::new();
        for (output, (weight, gradient)) in self.class_weights.iter().zip(gradients).enumerate() {
            let sampled = operator.sums[operator.segment(output).start].into();
            let weight = self.units * weight / self.weight;
            curvatures.push(light_classes::extra_curvature(weight, self.units * gradient, sampled));
        }
        curvatures
    }

    fn smooth_step(&mut self, point: &Point, problem: &Problem, limits: Limits) -> Result<Step> {
        let operator = self.operator.as_ref().expect("a sketch");
        let stiffness = self.stiffness(point, problem);
        let width = stiffness.len();
        let of_intercepts = self.intercept_curvatures(operator, point);
        let ridge =
            operator.gather(|output, j| self.units * stiffness[j] + if j == 0 { of_intercepts[output] } else { 0.0 });
        let held = linalg::tabulate(width, |j| problem.held[j] || self.units * stiffness[j] > RIGID);
        let descent =
            operator.gather(|output, j| if held[j] { 0.0 } else { -self.units * point.gradient[output * width + j] });
        let mut preconditioner = Preconditioner::new(operator, &ridge, &held);
        let stop =
            |work: f64| Stop { small_gain: self.units * limits.allowed_gap, steps: (limits.work / work) as usize };
        let (solved, work) = if let Some(sketch) = &self.on_device.sketch {
            let related = if self.kind == Kind::Diagonal { 0 } else { operator.head_width() };
            let work = costs::device_iteration(
                sketch.pairs(),
                operator.head_width(),
                related * ridge.len(),
                self.processor.speed,
            );
            (self.on_device.solve(self.kind, &preconditioner, &descent, stop(work))?, work)
        } else {
            let correlation =
                self.correlation.get_or_insert_with(|| Correlation::new(self.kind, &self.members, &preconditioner));
            let work = costs::product(self.members.size(), operator.entries(), ridge.len())
                + correlation.work(operator.outputs(), operator.head_width());
            let multiply = |v: &[f32], out: &mut [f32]| operator.multiply(&self.members, &ridge, v, out);
            (conjugate::solve(multiply, |r, z| preconditioner.apply(correlation, r, z), descent, stop(work)), work)
        };

        // A parameter that the sketch does not touch takes a diagonal step.
        let reach =
            linalg::tabulate(width, |j| if problem.held[j] || stiffness[j] == 0.0 { 0.0 } else { -1.0 / stiffness[j] });
        let mut direction = vec![0.0; point.theta.len()];
        let outputs = direction.par_chunks_mut(width).with_min_len(RUN.div_ceil(width));
        outputs.zip(point.gradient.par_chunks(width)).enumerate().for_each(|(output, (direction, gradient))| {
            linalg::for_runs(direction, |first, run| {
                for ((change, gradient), reach) in run.iter_mut().zip(&gradient[first..]).zip(&reach[first..]) {
                    *change = gradient * reach;
                }
            });
            operator.scatter(output, &solved.x, direction);
        });
        if operator.outputs() > 1 {
            centre_classes(&point.theta, &mut direction, width);
        }

        let slope = linalg::dot(&point.gradient, &direction);
        let along_intercepts: f64 =
            direction.iter().step_by(width).zip(&of_intercepts).map(|(change, extra)| extra * change * change).sum();
        let line = Line {
            slope: slope * self.units,
            stiffness: linalg::cyclic_weighted_squares(&direction, &stiffness) * self.units + along_intercepts,
            inflation: self.inflation,
        };
        let length = match &self.on_device.sketch {
            Some(sketch) => {
                line.minimum(|length| sketch.derivatives(length).map(|[first, second]| Derivatives { first, second }))?
            }
            None => {
                let moves = operator.logits(&self.members, &solved.x);
                line.minimum(|length| Ok(length::derivatives(&self.members, &moves, length)))?
            }
        };
        linalg::scale(length, &mut direction);
        if let Some(damping) = &mut self.damping {
            damping.note_gap(-0.5 * slope * length / point.value);
        }
        Ok(Step {
            direction,
            slope: length * slope,
            gap: -0.5 * slope * length.max(1.0),
            is_truncated: solved.is_truncated,
            work: work * solved.steps as f64,
        })
    }
}

/// Gives each column of the head the size that it has at a point with a diagonal. `weight` is S.
pub fn scale_head(head: &mut Head, point: &Point, problem: &Problem, weight: f64) {
    if point.hxx[0] > 0.0 {
        head.rescale(|column| ((point.hxx[1 + column] + weight * problem.ridge[1 + column]) / point.hxx[0]).sqrt());
    }
}

/// What to add to a sampled entry of the diagonal. Mere noise is left alone, since correcting it would blur the
/// near-dependences between columns, which a sample shows exactly.
fn missed_curvature(exact: f64, sampled: f64) -> f64 {
    (exact - 2.0 * sampled).max(0.0)
}

impl Curvature for Sketched {
    fn want(&self, order: Order) -> Want<'_> {
        let Order { rate, seed, softening, .. } = order;
        Want::Sketch(Sampling { rate, seed, head: &self.head, may_stay: self.processor.keeps_sketches, softening })
    }

    fn update(&mut self, point: &mut Point, problem: &Problem, order: Order) {
        let outputs = point.theta.len() / problem.held.len();
        self.members = Members::new(std::mem::take(&mut point.sketch), &self.head, outputs, order.softening);
        self.on_device.sketch = point.resident.take();
        scale_head(&mut self.head, point, problem, self.weight);
        self.units = order.rate * self.weight;
        if let Some(sketch) = &self.on_device.sketch {
            self.operator = Some(Operator::of_resident(sketch, &self.head, outputs));
            self.damping.get_or_insert_with(|| Damping::new(point, sketch.pairs() as f64));
        } else if problem.lasso.is_empty() {
            self.operator = Some(Operator::new(&self.members, &self.head, problem.held.len() - 1));
            self.damping.get_or_insert_with(|| Damping::new(point, self.members.size().pairs));
        }
        if order.rebuild {
            self.correlation = None;
            self.on_device.factors = None;
        }
    }

    fn release(&mut self) {
        self.members = Members::default();
        self.on_device.sketch = None;
        self.operator = None;
    }

    fn change_penalty(&mut self, _: &Problem) {}

    fn step(&mut self, point: &Point, problem: &Problem, limits: Limits) -> Result<Step> {
        if problem.lasso.is_empty() {
            self.smooth_step(point, problem, limits)
        } else {
            lasso::step(self, point, problem, limits)
        }
    }

    fn learn(&mut self, _: &Point, accepted: &Accepted) {
        let change = accepted.curvature_ratio.clamp(0.5, 2.0).powf(LEARNING_RATE);
        self.inflation = (self.inflation * change).clamp(1.0, MOST_INFLATION);
        if let Some(damping) = &mut self.damping {
            damping.learn(accepted.curvature_ratio);
        }
    }

    fn understatement(&self) -> f64 {
        self.inflation
    }
}
