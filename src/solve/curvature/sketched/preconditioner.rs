//! The preconditioner of a sketch. Each output's columns are centred and scaled by that output's own members.
//! A [`Correlation`], which may come from an earlier sketch, then relates the columns of the head.

use super::correlation::Correlation;
use super::operator::Operator;
use crate::engine::gpu::System;
use crate::engine::sketch::HEAD;
use crate::linalg;
use rayon::prelude::*;

/// A variance below this share of the uncentred square is lost in the rounding of f32.
const LEAST_VARIANCE_SHARE: f32 = 1e-5;
/// Rare columns share their rows, so that along most directions they have only part of their diagonal.
const TAIL_SHARE: f32 = 0.3;

pub struct Preconditioner<'a> {
    operator: &'a Operator,
    ridge: &'a [f32],
    /// Vectors of the operator. The intercept has the mean zero, and what is held has the inverse zero.
    mean: Vec<f32>,
    inverse: Vec<f32>,
    /// A row for each output: the roots of the head's `inverse`, and room to work on a head.
    scales: Vec<f32>,
    heads: Vec<f32>,
}

/// How one output's head is standardised.
pub struct Scaling<'a> {
    pub mean: &'a [f32],
    /// 1/√(variance + ridge)
    pub scale: &'a [f32],
    pub ridge: &'a [f32],
}

impl Scaling<'_> {
    /// The share of a standardised column's curvature that comes from the data, and not from the ridge.
    pub fn data_share(&self, j: usize) -> f32 {
        if self.scale[j] > 0.0 { (1.0 - self.ridge[j] * self.scale[j] * self.scale[j]).max(0.0) } else { 0.0 }
    }

    /// Its mean over the columns.
    pub fn mean_data_share(&self) -> f32 {
        (0..self.scale.len()).map(|j| self.data_share(j)).sum::<f32>() / self.scale.len() as f32
    }
}

impl<'a> Preconditioner<'a> {
    pub fn new(operator: &'a Operator, ridge: &'a [f32], held: &[bool]) -> Self {
        let mut mean = operator.zeros();
        let mut inverse = operator.gather(|_, j| if held[j] { 0.0 } else { 1.0 });
        let segments = operator.segments(&mut mean).zip(operator.segments(&mut inverse));
        segments.enumerate().for_each(|(output, (mean, inverse))| {
            let segment = operator.segment(output);
            let sums = &operator.sums[segment.clone()];
            let squares = &operator.squares[segment.clone()];
            let ridge = &ridge[segment];
            let centring = if held[0] || sums[0] <= 0.0 { 0.0 } else { 1.0 / sums[0] };
            for j in 0..sums.len() {
                mean[j] = if j == 0 { 0.0 } else { sums[j] * centring };
                let variance = (squares[j] - mean[j] * sums[j]).max(LEAST_VARIANCE_SHARE * squares[j]);
                let curvature = if j < operator.tail_start() { variance } else { TAIL_SHARE * variance } + ridge[j];
                inverse[j] = if curvature > 1e-30 { inverse[j] / curvature } else { 0.0 };
            }
        });
        let mut scales = Vec::new();
        for output in 0..operator.outputs() {
            let head = &inverse[operator.segment(output)][HEAD..][..operator.head_width()];
            scales.extend(head.iter().map(|inverse| inverse.sqrt()));
        }
        Self { operator, ridge, mean, inverse, heads: vec![0.0; scales.len()], scales }
    }

    pub fn outputs(&self) -> usize {
        self.operator.outputs()
    }

    pub fn head_width(&self) -> usize {
        self.operator.head_width()
    }

    pub fn scaling(&self, output: usize) -> Scaling<'_> {
        let width = self.head_width();
        let start = self.operator.segment(output).start + HEAD;
        Scaling {
            mean: &self.mean[start..][..width],
            scale: &self.scales[output * width..][..width],
            ridge: &self.ridge[start..][..width],
        }
    }

    /// What a device needs to apply this, and to solve for `descent`.
    pub fn system(&self, descent: &[f32]) -> System {
        let mut scale = self.operator.zeros();
        for output in 0..self.operator.outputs() {
            let start = self.operator.segment(output).start;
            scale[start] = self.inverse[start];
            scale[start + HEAD..][..self.head_width()].copy_from_slice(self.scaling(output).scale);
        }
        System::new(self.ridge, &self.mean, &scale, descent)
    }

    /// z ← P⁻¹r
    pub fn apply(&mut self, correlation: &Correlation, r: &[f32], z: &mut [f32]) {
        let operator = self.operator;
        let width = self.head_width();
        for output in 0..operator.outputs() {
            let start = operator.segment(output).start;
            let head = self.heads[output * width..][..width].iter_mut().zip(&self.scales[output * width..]);
            for ((out, scale), (entry, mean)) in head.zip(r[start + HEAD..].iter().zip(&self.mean[start + HEAD..])) {
                *out = (entry - mean * r[start]) * scale;
            }
        }
        correlation.solve(&mut self.heads, width);

        operator.segments(z).enumerate().for_each(|(output, z)| {
            let start = operator.segment(output).start;
            let solved = self.heads[output * width..][..width].iter().zip(&self.scales[output * width..]);
            for (z, (solved, scale)) in z[HEAD..].iter_mut().zip(solved) {
                *z = solved * scale;
            }
            let (head, tail) = z.split_at_mut(operator.tail_start());
            let mut along_mean = linalg::dot(&head[HEAD..], &self.mean[start + HEAD..]);
            along_mean += linalg::sum_runs(tail, |first, run| {
                let at = start + operator.tail_start() + first;
                for ((z, entry), (mean, inverse)) in
                    run.iter_mut().zip(&r[at..]).zip(self.mean[at..].iter().zip(&self.inverse[at..]))
                {
                    *z = (entry - mean * r[start]) * inverse;
                }
                linalg::dot(run, &self.mean[at..])
            });
            head[0] = r[start] * self.inverse[start] - along_mean as f32;
        });
        if operator.outputs() > 1 {
            self.centre_classes(z);
        }
    }

    /// Adding one vector to every class changes no probability. Each class's own curvature cannot see that, so it is
    /// taken out wherever all classes have the column.
    fn centre_classes(&self, z: &mut [f32]) {
        let outputs = self.operator.outputs();
        let mut mean = vec![0.0; self.operator.tail_start()];
        for output in 0..outputs {
            linalg::add_scaled(1.0 / outputs as f64, &z[self.operator.segment(output)], &mut mean);
        }
        for output in 0..outputs {
            linalg::add_scaled(-1.0, &mean, &mut z[self.operator.segment(output)]);
        }
    }
}
