//! Logits and column sums of sparse rows.

use crate::matrix::{Sparse, with_values};
use crate::simd::{self, Real};
use std::ops::Range;

const RUN: usize = 256;

/// Runs `$body` for each row, with its position `$i`, its `$indices`, and `$value(position in the row)`.
macro_rules! for_each_row {
    ($sparse:expr, $rows:expr, |$i:ident, $indices:ident, $value:ident| $body:block) => {{
        let (indices, starts) = ($sparse.indices(), &$sparse.starts()[$rows.start..=$rows.end]);
        let spans = starts.windows(2).map(|pair| pair[0] as usize..pair[1] as usize).enumerate();
        match $sparse.values() {
            None => {
                for ($i, span) in spans {
                    let ($indices, $value) = (&indices[span], |_: usize| 1f32);
                    $body
                }
            }
            Some(values) => with_values!(values, values => for ($i, span) in spans {
                let ($indices, values) = (&indices[span.clone()], &values[span]);
                // SAFETY: it is called with positions in `$indices`, which is as long.
                let $value = |entry: usize| unsafe { *values.get_unchecked(entry) };
                $body
            }),
        }
    }};
}
pub(super) use for_each_row;

/// z += X·w
#[inline(always)]
pub fn add_logits<T: Real>(sparse: &Sparse, rows: Range<usize>, w: &[T], z: &mut [T]) {
    assert!(sparse.width() <= w.len());
    for_each_row!(sparse, rows, |i, indices, value| {
        // SAFETY: no index reaches the matrix's width.
        let term = |entry: usize, index: u32| T::of(value(entry).wide()) * unsafe { *w.get_unchecked(index as usize) };
        let mut total = 0.0;
        // Short runs keep a long row accurate in f32.
        for (run, indices) in indices.chunks(RUN).enumerate() {
            let (groups, rest) = indices.as_chunks::<4>();
            let mut sums = [T::of(0.0); 4];
            for (group, indices) in groups.iter().enumerate() {
                (0..4).for_each(|lane| sums[lane] += term(RUN * run + 4 * group + lane, indices[lane]));
            }
            rest.iter()
                .enumerate()
                .for_each(|(lane, &index)| sums[0] += term(RUN * run + 4 * groups.len() + lane, index));
            total += ((sums[0] + sums[1]) + (sums[2] + sums[3])).wide();
        }
        z[i] += T::of(total);
    });
}

/// Adds `terms(row)` times x, and the third of them times x², to the sums of each entry's column.
/// They are f64 throughout, since any one column may be long.
#[inline(always)]
pub fn add_column_sums<const N: usize>(
    sparse: &Sparse,
    rows: Range<usize>,
    sums: &mut [[f64; N]],
    terms: impl Fn(usize) -> [f64; N],
) {
    assert!(sparse.width() <= sums.len());
    let (entries, values) = (sparse.span(rows.clone()), sparse.values());
    let (mut next_index, value_size) = (
        sparse.indices().as_ptr().wrapping_add(entries.end),
        values.map_or(0, |values| values.bytes().len() / values.count()),
    );
    let mut next_value =
        values.map_or(std::ptr::null(), |values| values.bytes().as_ptr()).wrapping_add(entries.end * value_size);
    for_each_row!(sparse, rows, |i, indices, value| {
        // These rows are in cache, so memory is free to bring the next ones.
        for entry in (0..indices.len()).step_by(16) {
            simd::prefetch(next_index.wrapping_add(entry));
            simd::prefetch(next_value.wrapping_add(entry * value_size));
        }
        (next_index, next_value) =
            (next_index.wrapping_add(indices.len()), next_value.wrapping_add(indices.len() * value_size));
        let terms = terms(i);
        for (entry, &index) in indices.iter().enumerate() {
            // SAFETY: no index reaches the matrix's width.
            let (sums, x) = (unsafe { sums.get_unchecked_mut(index as usize) }, value(entry).wide());
            *sums = std::array::from_fn(|k| sums[k] + terms[k] * if k == 2 { x * x } else { x });
        }
    });
}

/// Adds one component of the sums from column `start` on to `totals`. Sums that are empty or lack it add nothing.
pub fn add_component<const N: usize>(sums: &[[f64; N]], start: usize, component: usize, totals: &mut [f64]) {
    if component < N && !sums.is_empty() {
        for (total, sums) in totals.iter_mut().zip(&sums[start..]) {
            *total += sums[component];
        }
    }
}
