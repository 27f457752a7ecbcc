//! A sketch, with its pairs also listed by output.

use crate::engine::packed::PackedRow;
use crate::engine::sketch::{Entry, SketchPart};
use crate::engine::{Head, Sketch, softening};
use crate::solve::costs::SketchSize;
use crate::{linalg, simd};
use fearless_simd::dispatch;
use rayon::prelude::*;
use std::ops::Range;

/// One pair, as its output lists it.
#[derive(Clone, Copy)]
pub struct Member {
    pub part: u32,
    pub row: u32,
    /// Its number among all pairs, in the sketch's order.
    pub pair: u32,
    /// Its own curvature, q·(1 − q/Σq).
    pub curvature: f32,
}

#[derive(Default)]
pub struct Members {
    pub parts: Sketch,
    /// The number of each part's first pair, and then the number of pairs.
    pub first_pairs: Vec<usize>,
    /// Each pair's q, softened.
    pub weights: Vec<f32>,
    pub stride: usize,
    /// From the stored values of a head to working units.
    pub units: Vec<f32>,
    pub by_output: Vec<Vec<Member>>,
    /// For each part and row, the curvature of its members together.
    row_curvatures: Vec<Vec<f32>>,
}

impl Members {
    /// `softening` is the share of [`softening`] to apply.
    pub fn new(parts: Sketch, head: &Head, outputs: usize, softening: f64) -> Self {
        let mut members = Self {
            first_pairs: vec![0],
            stride: head.stride(),
            units: head.scales().iter().map(|scale| 1.0 / scale).collect(),
            by_output: vec![Vec::new(); outputs],
            ..Self::default()
        };
        for (index, part) in parts.iter().enumerate() {
            members.add_part(index as u32, part, softening);
        }
        members.parts = parts;
        members
    }

    fn add_part(&mut self, index: u32, part: &SketchPart, softening: f64) {
        let first = self.weights.len();
        self.weights.extend(part.pairs().iter().map(|pair| pair.weight));
        self.first_pairs.push(self.weights.len());
        let mut row_curvatures = vec![0.0; part.rows()];
        for (row, row_curvature) in row_curvatures.iter_mut().enumerate() {
            let span = part.pair_span(row);
            let weights = &mut self.weights[first + span.start..first + span.end];
            if softening > 0.0 && part.misclassified[row] {
                let mass = f64::from(weights.iter().sum::<f32>());
                weights[1] += (softening * mass * softening::extra_probability(f64::from(weights[1]) / mass)) as f32;
            }
            // The top class is kept out of the sum, so that the others keep their digits beside it.
            let others: f32 = weights[1..].iter().sum();
            let total = weights[0] + others;
            for (position, (pair, &weight)) in part.pairs()[span.clone()].iter().zip(&*weights).enumerate() {
                // The first of two classes is no output: its logit is always zero.
                let Some(output) = (pair.class as usize).checked_sub(usize::from(self.by_output.len() == 1)) else {
                    continue;
                };
                let rest = if position == 0 { others } else { total - weight };
                let curvature = weight / total * rest;
                *row_curvature += curvature;
                let pair = (first + span.start + position) as u32;
                self.by_output[output].push(Member { part: index, row: row as u32, pair, curvature });
            }
        }
        self.row_curvatures.push(row_curvatures);
    }

    pub fn outputs(&self) -> usize {
        self.by_output.len()
    }

    pub fn size(&self) -> SketchSize {
        SketchSize {
            rows: self.parts.iter().map(SketchPart::rows).sum::<usize>() as f64,
            pairs: self.by_output.iter().map(Vec::len).sum::<usize>() as f64,
            stride: self.stride as f64,
        }
    }

    /// With two classes, this counts the pairs of both.
    pub fn pairs(&self) -> usize {
        self.first_pairs[self.parts.len()]
    }

    /// Consecutive parts with about equal numbers of pairs: one for each thread, if the work repays that.
    pub fn shares(&self) -> Vec<Range<usize>> {
        let worthwhile = (self.pairs() * (16 + self.stride)).div_ceil(4 * linalg::RUN);
        let count = rayon::current_num_threads().min(worthwhile);
        let boundary = |share: usize| self.first_pairs.partition_point(|&first| first < share * self.pairs() / count);
        (0..count).map(|share| boundary(share)..boundary(share + 1)).collect()
    }

    /// Σ curvature·x² over all members, for the intercept and each column.
    pub fn squares_by_column(&self, head: &Head, width: usize) -> Vec<f32> {
        let of_share = |parts| dispatch!(simd::level(), _ => self.squares_of_parts(parts, head, width));
        let mut shares: Vec<_> = self.shares().into_par_iter().map(of_share).collect();
        let mut total = shares.pop().unwrap_or_else(|| vec![0.0; width]);
        for squares in shares {
            linalg::add_scaled(1.0, &squares, &mut total);
        }
        total
    }

    #[inline(always)]
    fn squares_of_parts(&self, parts: Range<usize>, head: &Head, width: usize) -> Vec<f32> {
        let mut squares = vec![0.0; width];
        let mut of_head = vec![0.0; self.stride];
        let mut x = vec![0.0; self.stride];
        for (part, curvatures) in self.parts[parts.clone()].iter().zip(&self.row_curvatures[parts]) {
            for (row, curvature) in curvatures.iter().enumerate() {
                squares[0] += curvature;
                part.head.row(row).unpack(&mut x);
                for (square, x) in of_head.iter_mut().zip(&x) {
                    *square += curvature * x * x;
                }
                for entry in part.tail_of(row) {
                    squares[1 + entry.index as usize] += curvature * entry.value * entry.value;
                }
            }
        }
        for ((&column, square), unit) in head.columns().iter().zip(of_head).zip(&self.units) {
            squares[1 + column as usize] = square * unit * unit;
        }
        squares
    }

    #[inline(always)]
    pub fn packed_head(&self, member: &Member) -> PackedRow<'_> {
        self.parts[member.part as usize].head.row(member.row as usize)
    }

    /// Writes a member's head in working units.
    #[inline(always)]
    pub fn unpack_head(&self, member: &Member, out: &mut [f32]) {
        self.packed_head(member).unpack(out);
        for (x, unit) in out.iter_mut().zip(&self.units) {
            *x *= unit;
        }
    }

    #[inline(always)]
    pub fn tail(&self, member: &Member) -> &[Entry] {
        self.parts[member.part as usize].tail_of(member.row as usize)
    }
}
