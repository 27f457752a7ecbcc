//! A sketch, with its pairs also listed by output.

use crate::engine::{Head, Sketch};
use crate::linalg;
use rayon::prelude::*;
use std::ops::Range;
use crate::engine::sketch::{Entry, Pair, SketchPart};
use crate::solve::costs::SketchSize;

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
    pub stride: usize,
    pub by_output: Vec<Vec<Member>>,
    /// For each part and row, the curvature of its members together.
    row_curvatures: Vec<Vec<f32>>,
}

impl Members {
    pub fn new(parts: Sketch, stride: usize, outputs: usize) -> Self {
        let mut members = Self { first_pairs: vec![0], stride, by_output: vec![Vec::new(); outputs], ..Self::default() };
        let mut number = 0;
        for (index, part) in parts.iter().enumerate() {
            let mut row_curvatures = vec![0.0; part.rows()];
            for (row, row_curvature) in row_curvatures.iter_mut().enumerate() {
                let pairs = &part.pairs()[part.pair_span(row)];
                // The top class is kept out of the sum, so that the others keep their digits beside it.
                let others: f32 = pairs[1..].iter().map(|pair| pair.weight).sum();
                let total = pairs[0].weight + others;
                for (position, pair) in pairs.iter().enumerate() {
                    if let Some(output) = members.output_of(pair) {
                        let rest = if position == 0 { others } else { total - pair.weight };
                        let curvature = pair.weight / total * rest;
                        *row_curvature += curvature;
                        members.by_output[output].push(Member { part: index as u32, row: row as u32, pair: number, curvature });
                    }
                    number += 1;
                }
            }
            members.row_curvatures.push(row_curvatures);
            members.first_pairs.push(number as usize);
        }
        members.parts = parts;
        members
    }

    pub fn outputs(&self) -> usize {
        self.by_output.len()
    }

    /// `None` for the first of two classes, whose logit is always zero.
    #[inline(always)]
    pub fn output_of(&self, pair: &Pair) -> Option<usize> {
        (pair.class as usize).checked_sub(usize::from(self.outputs() == 1))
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
        let of_share = |parts: Range<usize>| {
            let mut squares = vec![0.0; width];
            let mut of_head = vec![0.0; self.stride];
            for (part, curvatures) in self.parts[parts.clone()].iter().zip(&self.row_curvatures[parts]) {
                for (row, curvature) in curvatures.iter().enumerate() {
                    squares[0] += curvature;
                    for (square, x) in of_head.iter_mut().zip(&part.head[row * self.stride..]) {
                        *square += curvature * x * x;
                    }
                    for entry in part.tail_of(row) {
                        squares[1 + entry.index as usize] += curvature * entry.value * entry.value;
                    }
                }
            }
            for (&column, square) in head.columns().iter().zip(of_head) {
                squares[1 + column as usize] = square;
            }
            squares
        };
        let mut shares: Vec<_> = self.shares().into_par_iter().map(of_share).collect();
        let mut total = shares.pop().unwrap_or_else(|| vec![0.0; width]);
        for squares in shares {
            linalg::add_scaled(1.0, &squares, &mut total);
        }
        total
    }

    #[inline(always)]
    pub fn head(&self, member: &Member) -> &[f32] {
        &self.parts[member.part as usize].head[member.row as usize * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn tail(&self, member: &Member) -> &[Entry] {
        self.parts[member.part as usize].tail_of(member.row as usize)
    }
}
