//! One thread's share of a product with a sketch: the intercepts, the heads, and the response of each row.
//!
//! It takes a part at a time, which stays in cache while each output in turn visits its members there.

use super::members::{Member, Members};
use crate::engine::packed::{self, PackedRows};
use crate::engine::sketch::HEAD;
use crate::simd::{self, MAX_LANES};
use fearless_simd::Simd;
use std::ops::Range;

/// Members that share one reading of their output's values.
const GROUP: usize = 4;

/// `v` has [`HEAD`] + stride values for each output, in the head's units. `by_pair` comes with the tails' logits of
/// these parts, and gets the whole logits. With `RESPOND` it gets the responses instead, and the result is
/// Σ response·x, laid out as `v` is.
#[inline(always)]
pub fn visit<S: Simd, const RESPOND: bool>(
    simd: S,
    members: &Members,
    parts: Range<usize>,
    v: &[f32],
    by_pair: &mut [f32],
) -> Vec<f32> {
    let width = HEAD + members.stride;
    let first_pair = members.first_pairs[parts.start];
    let mut sums = vec![0.0; if RESPOND { v.len() } else { 0 }];
    let mut remaining: Vec<&[Member]> = Vec::new();
    for list in &members.by_output {
        remaining.push(&list[list.partition_point(|member| (member.part as usize) < parts.start)..]);
    }
    let mut lists = remaining.clone();
    for index in parts {
        let heads = &members.parts[index].head;
        for (list, remaining) in lists.iter_mut().zip(&mut remaining) {
            let count = remaining.iter().take_while(|member| member.part as usize == index).count();
            (*list, *remaining) = remaining.split_at(count);
            // The next part's members are about as many.
            simd::prefetch_all(&remaining[..remaining.len().min(count.min(16) + 4)]);
        }
        let mut later = v.chunks(width).skip(1);
        for (list, v) in lists.iter().zip(v.chunks(width)) {
            simd::prefetch_all(later.next().unwrap_or_default());
            let (groups, rest) = list.as_chunks::<GROUP>();
            for group in groups {
                add_logits(simd, heads, group, v, first_pair, by_pair);
            }
            for member in rest {
                add_logits(simd, heads, &[*member], v, first_pair, by_pair);
            }
        }
        if !RESPOND {
            continue;
        }

        let pairs = members.first_pairs[index]..members.first_pairs[index + 1];
        let logits = &mut by_pair[pairs.start - first_pair..pairs.end - first_pair];
        let weights = &members.weights[pairs.clone()];
        for row in 0..members.parts[index].rows() {
            let span = members.parts[index].pair_span(row);
            respond(&weights[span.clone()], &mut logits[span]);
        }

        // This part is in cache, so memory is free to bring the next one.
        let next = members.parts.get(index + 1).map_or(&[][..], |part| part.head.words());
        let groups: usize = lists.iter().map(|list| list.len().div_ceil(GROUP)).sum();
        let mut ahead = next.chunks(next.len().div_ceil(groups.max(1)).next_multiple_of(MAX_LANES).max(1));
        for (output, list) in lists.iter().enumerate() {
            let (sums, later) = sums[output * width..].split_at_mut(width);
            simd::prefetch_all(&later[..later.len().min(width)]);
            for group in list.chunks(GROUP) {
                simd::prefetch_all(ahead.next().unwrap_or_default());
                let mut rows = [heads.row(group[0].row as usize); GROUP];
                let mut responses = [0.0; GROUP];
                for (i, member) in group.iter().enumerate() {
                    rows[i] = heads.row(member.row as usize);
                    responses[i] = by_pair[member.pair as usize - first_pair];
                }
                sums[0] += responses.iter().sum::<f32>();
                packed::add_scaled(simd, rows, responses, &mut sums[HEAD..]);
            }
        }
    }
    sums
}

#[inline(always)]
fn add_logits<S: Simd, const N: usize>(
    simd: S,
    heads: &PackedRows,
    group: &[Member; N],
    v: &[f32],
    first_pair: usize,
    by_pair: &mut [f32],
) {
    let mut logits = [0.0; N];
    if v.len() > HEAD {
        let mut rows = [heads.row(group[0].row as usize); N];
        for (row, member) in rows.iter_mut().zip(group) {
            *row = heads.row(member.row as usize);
        }
        logits = packed::dots(simd, rows, &v[HEAD..]);
    }
    for (member, logit) in group.iter().zip(logits) {
        by_pair[member.pair as usize - first_pair] += v[0] + logit;
    }
}

/// Turns a row's u into its responses q·(u − ū). They are taken relative to the top class, whose q may dwarf the rest.
#[inline(always)]
fn respond(weights: &[f32], u: &mut [f32]) {
    let top = u[0];
    let mut total = 0.0;
    let mut moment = 0.0;
    for (weight, u) in weights.iter().zip(u.iter()) {
        total += weight;
        moment += weight * (u - top);
    }
    let mean = moment / total;
    for (weight, u) in weights.iter().zip(u) {
        *u = weight * ((*u - top) - mean);
    }
}
