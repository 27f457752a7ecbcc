//! Products with the Hessian that a sketch stands for, in f32.
//!
//! A vector has a segment for each output: the intercept alone in the first [`HEAD`] places, the head's columns,
//! then the columns that occur in that output's tail. Each of the three is padded with zeros to whole vectors.

use super::heads;
use super::members::{Member, Members};
use super::tail::{Tail, UNSEEN};
use crate::engine::sketch::HEAD;
use crate::engine::{Head, ResidentSketch};
use crate::linalg::{self, RUN};
use crate::simd::{self, MAX_LANES};
use fearless_simd::dispatch;
use rayon::prelude::*;
use std::ops::Range;

/// Members whose moments are summed in f32 before they are added to the others'.
const MEMBERS_PER_SUM: usize = 1_024;

pub struct Operator {
    head_columns: Vec<u32>,
    stride: usize,
    tails: Vec<Tail>,
    /// Where each output's segment starts, and then the length of a vector.
    starts: Vec<usize>,
    /// Each pair's place when the members of all outputs are put end to end. Empty if there is no tail.
    slots: Vec<u32>,
    /// Σ curvature·x and Σ curvature·x² over an output's members, as vectors.
    pub sums: Vec<f32>,
    pub squares: Vec<f32>,
}

impl Operator {
    pub fn new(members: &Members, head: &Head, columns: usize) -> Self {
        let tail_of = |places: &mut Vec<u32>, list: &Vec<Member>| Tail::new(members, list, places);
        let lists =
            members.by_output.par_iter().with_min_len(members.outputs().div_ceil(4 * rayon::current_num_threads()));
        let mut operator = Self::with_tails(head, lists.map_init(|| vec![UNSEEN; columns], tail_of).collect());
        if operator.entries() > 0 {
            // The first of two classes has the slot after all members, which stays zero.
            operator.slots = vec![members.size().pairs as u32; members.pairs()];
            for (slot, member) in members.by_output.iter().flatten().enumerate() {
                operator.slots[member.pair as usize] = slot as u32;
            }
        }
        let mut sums = operator.zeros();
        let mut squares = operator.zeros();
        let segments = operator.segments(&mut sums).zip(operator.segments(&mut squares));
        segments
            .enumerate()
            .for_each(|(output, (sums, squares))| operator.fill_moments(members, output, sums, squares));
        Self { sums, squares, ..operator }
    }

    /// The layout and moments of a sketch that has no tail. Its device does the products.
    pub fn of_resident(sketch: &ResidentSketch, head: &Head, outputs: usize) -> Self {
        let [sums, squares] = sketch.moments().clone();
        Self { sums, squares, ..Self::with_tails(head, (0..outputs).map(|_| Tail::default()).collect()) }
    }

    fn with_tails(head: &Head, tails: Vec<Tail>) -> Self {
        let mut starts = vec![0];
        for (output, tail) in tails.iter().enumerate() {
            starts.push(starts[output] + HEAD + head.stride() + tail.columns.len().next_multiple_of(MAX_LANES));
        }
        Self {
            head_columns: head.columns().to_vec(),
            stride: head.stride(),
            tails,
            starts,
            slots: Vec::new(),
            sums: Vec::new(),
            squares: Vec::new(),
        }
    }

    fn fill_moments(&self, members: &Members, output: usize, sums: &mut [f32], squares: &mut [f32]) {
        #[inline(always)]
        fn head_moments(members: &Members, list: &[Member]) -> [Vec<f32>; 2] {
            let mut sums = vec![0.0; HEAD + members.stride];
            let mut squares = sums.clone();
            let mut x = vec![0.0; members.stride];
            for (position, member) in list.iter().enumerate() {
                members.packed_head(list.get(position + 2).unwrap_or(member)).prefetch();
                members.packed_head(member).unpack(&mut x);
                sums[0] += member.curvature;
                for ((sum, square), x) in sums[HEAD..].iter_mut().zip(&mut squares[HEAD..]).zip(&x) {
                    *sum += member.curvature * x;
                    *square += member.curvature * x * x;
                }
            }
            for ((sum, square), unit) in sums[HEAD..].iter_mut().zip(&mut squares[HEAD..]).zip(&members.units) {
                *sum *= unit;
                *square *= unit * unit;
            }
            squares[0] = sums[0];
            [sums, squares]
        }
        let lists = members.by_output[output].par_chunks(MEMBERS_PER_SUM);
        let moments: Vec<_> = lists.map(|list| dispatch!(simd::level(), _ => head_moments(members, list))).collect();
        for [more_sums, more_squares] in &moments {
            linalg::add_scaled(1.0, more_sums, sums);
            linalg::add_scaled(1.0, more_squares, squares);
        }
        for (place, [sum, square]) in (self.tail_start()..).zip(&self.tails[output].moments) {
            sums[place] = *sum;
            squares[place] = *square;
        }
    }

    pub fn outputs(&self) -> usize {
        self.tails.len()
    }

    /// The columns of the head, without its padding.
    pub fn head_width(&self) -> usize {
        self.head_columns.len()
    }

    pub fn tail_start(&self) -> usize {
        HEAD + self.stride
    }

    /// Of all tails.
    pub fn entries(&self) -> usize {
        self.tails.iter().map(Tail::entries).sum()
    }

    pub fn zeros(&self) -> Vec<f32> {
        vec![0.0; self.starts[self.outputs()]]
    }

    pub fn segment(&self, output: usize) -> Range<usize> {
        self.starts[output]..self.starts[output + 1]
    }

    /// A vector's segments, in parallel where they are long.
    pub fn segments<'a>(&self, v: &'a mut [f32]) -> impl IndexedParallelIterator<Item = &'a mut [f32]> + use<'a> {
        let least = (RUN / 4 * self.outputs()).div_ceil(v.len() + self.entries());
        split(v, (0..self.outputs()).map(|output| self.segment(output).len())).into_par_iter().with_min_len(least)
    }

    /// The place in a segment, and the parameter of one output, for all that the segment has.
    fn places(&self, output: usize) -> impl Iterator<Item = (usize, usize)> {
        let parameter = |&column: &u32| 1 + column as usize;
        let head = (HEAD..).zip(self.head_columns.iter().map(parameter));
        let tail = (self.tail_start()..).zip(self.tails[output].columns.iter().map(parameter));
        std::iter::once((0, 0)).chain(head).chain(tail)
    }

    /// The vector of `value(output, parameter)`, limited to what f32 can multiply by.
    pub fn gather(&self, value: impl Fn(usize, usize) -> f64 + Sync) -> Vec<f32> {
        let mut v = self.zeros();
        self.segments(&mut v).enumerate().for_each(|(output, segment)| {
            self.places(output).for_each(|(place, j)| segment[place] = value(output, j).clamp(-1e30, 1e30) as f32);
        });
        v
    }

    /// Writes one segment of `v` over that output's parameters.
    pub fn scatter(&self, output: usize, v: &[f32], parameters: &mut [f64]) {
        let segment = &v[self.segment(output)];
        self.places(output).for_each(|(place, j)| parameters[j] = segment[place].into());
    }

    /// How far `v` moves the logit of each pair.
    pub fn logits(&self, members: &Members, v: &[f32]) -> Vec<f32> {
        self.over_rows::<false>(members, v).0
    }

    /// out ← (H + diag(ridge))·v
    pub fn multiply(&self, members: &Members, ridge: &[f32], v: &[f32], out: &mut [f32]) {
        let (responses, head_sums) = self.over_rows::<true>(members, v);
        let threads = self.threads_per_output();
        self.segments(out).enumerate().for_each(|(output, out)| {
            let start = self.starts[output];
            linalg::for_runs(out, |first, run| {
                for ((out, ridge), v) in run.iter_mut().zip(&ridge[start + first..]).zip(&v[start + first..]) {
                    *out = ridge * v;
                }
            });
            let (head, tail) = out.split_at_mut(self.tail_start());
            for sums in &head_sums {
                let sums = &sums[output * head.len()..];
                head[0] += sums[0];
                for ((out, sum), unit) in head[HEAD..].iter_mut().zip(&sums[HEAD..]).zip(&members.units) {
                    *out += sum * unit;
                }
            }
            let list = &members.by_output[output];
            self.tails[output].add_transposed(&|row| responses[list[row].pair as usize], 0..list.len(), tail, threads);
        });
    }

    fn threads_per_output(&self) -> usize {
        rayon::current_num_threads() / self.outputs()
    }

    /// The tails' part of the members' logits, by slot.
    fn tail_logits(&self, members: &Members, v: &[f32]) -> Vec<f32> {
        if self.slots.is_empty() {
            return Vec::new();
        }
        let mut logits = vec![0.0; members.size().pairs as usize + 1];
        let least = (RUN / 4 * self.outputs()).div_ceil(self.entries());
        let outputs = split(&mut logits, members.by_output.iter().map(Vec::len)).into_par_iter().with_min_len(least);
        outputs.enumerate().for_each(|(output, logits)| {
            let v = &v[self.segment(output)][self.tail_start()..];
            self.tails[output].multiply(v, 0, logits, self.threads_per_output());
        });
        logits
    }

    /// Each pair's logit. With `RESPOND`: each pair's response instead, and for each share of the rows the sums of
    /// response·x over the intercepts and heads.
    fn over_rows<const RESPOND: bool>(&self, members: &Members, v: &[f32]) -> (Vec<f32>, Vec<Vec<f32>>) {
        let tail_logits = self.tail_logits(members, v);
        let mut heads = Vec::with_capacity(self.outputs() * self.tail_start());
        for output in 0..self.outputs() {
            let v = &v[self.segment(output)];
            heads.extend(&v[..HEAD]);
            heads.extend(v[HEAD..].iter().zip(&members.units).map(|(v, unit)| v * unit));
        }
        let shares = members.shares();
        let mut by_pair = vec![0.0; members.pairs()];
        let lengths = shares.iter().map(|parts| members.first_pairs[parts.end] - members.first_pairs[parts.start]);
        let work = split(&mut by_pair, lengths).into_par_iter().zip(&shares).with_max_len(1);
        let head_sums = work.map(|(by_pair, parts)| {
            if !self.slots.is_empty() {
                for (logit, &slot) in by_pair.iter_mut().zip(&self.slots[members.first_pairs[parts.start]..]) {
                    *logit = tail_logits[slot as usize];
                }
            }
            dispatch!(simd::level(), simd => heads::visit::<_, RESPOND>(simd, members, parts.clone(), &heads, by_pair))
        });
        let head_sums = head_sums.collect();
        (by_pair, head_sums)
    }
}

/// Consecutive stretches with these lengths.
fn split<T>(mut values: &mut [T], lengths: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.map(|length| values.split_off_mut(..length).expect("room for all")).collect()
}
