//! F and its derivatives: the engine's sums, divided by S, plus the penalty.

use super::{Form, Problem, Settings, Solution, Status};
use crate::Result;
use crate::engine::{Engine, Precision, Request, ResidentSketch, Sketch, Sums, Want};
use crate::linalg::{self, Symmetric};
use crate::matrix::Shape;
use rayon::prelude::*;
use std::sync::Arc;

pub struct Objective<'a> {
    pub engine: &'a dyn Engine,
    pub problem: Problem,
    pub settings: Settings<'a>,
    pub precision: Precision,
    pub passes: f64,
    /// F at the start and after each step.
    pub history: Vec<f64>,
    /// The forms of curvature so far.
    pub forms: Vec<Form>,
    /// Whether some column that is not held has no penalty.
    pub has_free_column: bool,
}

/// An evaluated θ.
#[derive(Default)]
pub struct Point {
    pub theta: Vec<f64>,
    /// F.
    pub value: f64,
    pub loss: f64,
    pub held_out_loss: f64,
    /// The gradient of F without its L1 term, with zeros for the held parameters.
    pub gradient: Vec<f64>,
    /// Σ h·x and Σ h·x², not divided by S. Empty unless they were asked for.
    pub hx: Vec<f64>,
    pub hxx: Vec<f64>,
    /// Not divided by S, and empty unless it was asked for.
    pub gram: Symmetric,
    pub sketch: Sketch,
    pub resident: Option<Arc<ResidentSketch>>,
}

impl Point {
    pub fn is_finite(&self) -> bool {
        let sum = |values: &[f64]| linalg::sum_over_runs(values.len(), |run| linalg::sum(&values[run]));
        (self.value + sum(&self.gradient) + sum(&self.hxx)).is_finite()
    }
}

impl<'a> Objective<'a> {
    pub fn new(engine: &'a dyn Engine, problem: &Problem, settings: Settings<'a>) -> Self {
        Self {
            engine,
            problem: problem.clone(),
            settings,
            precision: settings.first_precision,
            passes: 0.0,
            history: Vec::new(),
            forms: Vec::new(),
            has_free_column: problem.has_free_column(),
        }
    }

    pub fn shape(&self) -> &'a Shape {
        self.engine.shape()
    }

    fn pass(&mut self, coefficients: &[f64], want: Want) -> Result<Sums> {
        self.passes += 1.0;
        self.engine.sum(Request { precision: self.precision, ..Request::new(coefficients, want) }, self.settings.cancel)
    }

    pub fn at(&mut self, theta: Vec<f64>, want: Want) -> Result<Point> {
        let Sums { loss, held_out_loss, gradient, hx, hxx, gram, sketch, resident, .. } = self.pass(&theta, want)?;
        let mean = 1.0 / self.shape().weight();
        let mut point =
            Point { theta, value: 0.0, loss: loss * mean, held_out_loss, gradient, hx, hxx, gram, sketch, resident };
        self.penalise(&mut point, mean);
        Ok(point)
    }

    /// A point with no derivatives.
    pub fn value_at(&mut self, theta: Vec<f64>) -> Result<Point> {
        let Sums { loss, held_out_loss, .. } = self.pass(&theta, Want::Loss)?;
        let loss = loss / self.shape().weight();
        Ok(Point { value: loss + self.problem.penalty(&theta), theta, loss, held_out_loss, ..Point::default() })
    }

    /// Evaluates a point that has to be finite, in f64 if f32 overflows.
    pub fn finite_at(&mut self, theta: &[f64], want: Want) -> Result<Point> {
        loop {
            let point = self.at(theta.to_vec(), want)?;
            if point.is_finite() {
                return Ok(point);
            } else if !self.use_f64() {
                return Err(crate::Error::squares_overflow());
            }
        }
    }

    /// Turns a point's gradient into that of F, given the factor that makes it the mean loss's.
    fn penalise(&self, point: &mut Point, factor: f64) {
        let Problem { ridge, held, .. } = &self.problem;
        let width = held.len();
        let outputs = point.gradient.par_chunks_mut(width).zip(point.theta.par_chunks(width));
        outputs.with_min_len(linalg::RUN.div_ceil(width)).for_each(|(gradient, theta)| {
            linalg::for_runs(gradient, |first, gradient| {
                let penalties = ridge[first..].iter().zip(&held[first..]);
                for ((gradient, theta), (ridge, &held)) in gradient.iter_mut().zip(&theta[first..]).zip(penalties) {
                    // A NaN must show even in a held column.
                    *gradient = if held { 0.0 * *gradient } else { *gradient * factor + ridge * theta };
                }
            });
        });
        point.value = point.loss + self.problem.penalty(&point.theta);
    }

    /// Changes the penalty, and brings a point up to date without a pass.
    pub fn switch_to(&mut self, problem: Problem, point: &mut Point) {
        for ((gradient, theta), ridge) in
            point.gradient.iter_mut().zip(&point.theta).zip(self.problem.ridge.iter().cycle())
        {
            *gradient -= ridge * theta;
        }
        self.problem = problem;
        self.history.clear();
        self.penalise(point, 1.0);
    }

    /// The most that any row's logit changes along `step`.
    pub fn largest_move(&mut self, step: &[f64]) -> Result<f64> {
        Ok(self.pass(step, Want::LargestLogit)?.largest_logit)
    }

    /// Changes of F below this share of it may be rounding.
    pub fn noise(&self) -> f64 {
        match self.precision {
            Precision::Single => 1e-6,
            Precision::Double => 1e-13,
        }
    }

    /// Whether the fit goes on past its tolerance, to the last digit.
    pub fn is_polished(&self) -> bool {
        self.settings.f64_finish && self.shape().is_small()
    }

    pub fn can_use_f64(&self) -> bool {
        self.precision == Precision::Single && self.settings.f64_finish
    }

    /// Goes on in f64. Returns false if that changes nothing or is not allowed.
    pub fn use_f64(&mut self) -> bool {
        let changes = self.can_use_f64();
        if changes {
            self.precision = Precision::Double;
        }
        changes
    }

    /// A row on the wrong side of the boundary would by itself have more loss than the point has.
    pub fn classifies_every_row(&self, point: &Point) -> bool {
        point.loss * self.shape().weight() < 0.5 * self.shape().least_weight
    }

    /// No single row can rule a sparse column whose ridge has a hundredth of the curvature that a row can have.
    pub fn one_row_can_rule_a_column(&self) -> bool {
        let shape = self.shape();
        let one_row = 0.25 * shape.largest_sparse_value.powi(2) / shape.rows as f64;
        let is_exposed = |j: usize| !self.problem.held[j] && 100.0 * self.problem.ridge[j] < one_row;
        shape.dense_columns > 0 || (1..=shape.columns).any(is_exposed)
    }

    /// Whether every column that is in the model kept its curvature, within a fifth. `None` unless both points have the diagonal.
    pub fn is_steady(&self, from: &Point, to: &Point) -> Option<bool> {
        if from.hxx.is_empty() || to.hxx.is_empty() {
            return None;
        }
        let weight = self.shape().weight();
        let width = self.problem.held.len();
        let stays_at_zero = |j: usize| {
            let has_lasso = self.problem.lasso.get(j).is_some_and(|&lasso| lasso > 0.0);
            has_lasso && to.theta[j..].iter().step_by(width).all(|&theta| theta == 0.0)
        };
        let is_kept = |j: usize| {
            let before = from.hxx[j] + weight * self.problem.ridge[j];
            self.problem.held[j] || stays_at_zero(j) || (to.hxx[j] - from.hxx[j]).abs() <= 0.2 * before
        };
        Some((0..to.hxx.len()).all(is_kept))
    }

    /// The gap F − min F that is allowed, given a relative tolerance.
    pub fn allowed_gap(&self, value: f64, tolerance: f64) -> f64 {
        // A gap of g is √(2·S·g) standard errors. At the default tolerance, that may be 0.01.
        // However small the weights are, sandwich errors are those of this many rows.
        let observations = self.shape().weight().max(self.shape().rows as f64);
        tolerance * if self.has_free_column { value.min(50.0 / observations) } else { value }
    }

    /// Counts the passes over a sample, and the one that drew it, by its share of the rows.
    pub fn count_passes(&mut self, over: &Shape, passes: f64) {
        self.passes += (passes + f64::from(over != self.shape())) * over.rows as f64 / self.shape().rows as f64;
    }

    pub fn iterations(&self) -> usize {
        self.history.len().saturating_sub(1)
    }

    pub fn record(&mut self, point: &Point) {
        self.history.push(point.value);
        (self.settings.progress)(super::Progress { iteration: self.iterations(), objective: point.value });
    }

    pub fn conclude(self, point: Point, status: Status) -> Solution {
        let Self { history, passes, forms, .. } = self;
        Solution {
            coefficients: point.theta,
            status,
            objective: point.value,
            loss: point.loss,
            history,
            passes,
            information: None,
            forms,
            smallest_pivot: 1.0,
        }
    }
}
