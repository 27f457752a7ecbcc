//! The rows and columns of a Gram matrix that belong to sparse columns.
//!
//! The drawn rows are sorted by column first. One row of the result is then finished at a time, while it is in cache.

use super::gram::Pick;
use crate::engine::Groups;
use crate::linalg::Symmetric;
use crate::simd::{self, Real};

#[derive(Default)]
pub struct Scratch<T> {
    /// (pick, column, √weight·x), as they are found.
    found: Vec<(u32, u32, T)>,
    /// (pick, position in `by_row`), column by column.
    by_column: Vec<(u32, u32)>,
    /// (column, √weight·x), row by row and in order within each.
    by_row: Vec<(u32, T)>,
}

/// `dense` holds √weight·[1, dense columns] for each pick, `width` long and `stride` apart.
pub fn add<'a, T: Real>(
    total: &mut Symmetric,
    picks: &[Pick<'a>],
    groups: Option<&Groups>,
    (dense, width, stride): (&[T], usize, usize),
    Scratch { found, by_column, by_row }: &mut Scratch<T>,
    trail: &mut crate::matrix::Trail<'a>,
) {
    let side = total.side;
    found.clear();
    let (mut column_ends, mut row_ends) = (vec![0u32; side + 1], vec![0u32; picks.len() + 1]);
    // Where each column stands in `found`, so that members of one group become one entry.
    let mut last_seen = vec![usize::MAX; side];
    for (number, pick) in picks.iter().enumerate() {
        let (Some(sparse), first, root) = (&pick.block.sparse, found.len(), pick.weight.sqrt()) else { continue };
        trail.visit(pick.block, pick.row..pick.row + 1);
        if let Some(Pick { block, row, .. }) = picks.get(number + 4) {
            block.sparse.iter().for_each(|sparse| sparse.prefetch(*row));
        }
        let groups = groups.map(|groups| &groups.of_column[pick.block.dense.columns..]);
        sparse.for_each_in(pick.row, |j, x| {
            let column = groups.map_or(width + j, |groups| 1 + groups[j] as usize);
            match last_seen.get(column).copied() {
                None => {}
                Some(at) if at >= first && at < found.len() => found[at].2 += T::of(root * x),
                Some(_) => {
                    last_seen[column] = found.len();
                    column_ends[column + 1] += 1;
                    found.push((number as u32, column as u32, T::of(root * x)));
                }
            }
        });
        row_ends[number + 1] = (found.len() - first) as u32;
    }

    // Two counting sorts. Each list of starts becomes a list of ends as it is used.
    for counts in [&mut column_ends, &mut row_ends] {
        (1..counts.len()).for_each(|i| counts[i] += counts[i - 1]);
    }
    let take = |next: &mut u32| std::mem::replace(next, *next + 1);
    by_column.resize(found.len(), (0, 0));
    for (at, &(pick, column, _)) in (0..).zip(&*found) {
        by_column[take(&mut column_ends[column as usize]) as usize] = (pick, at);
    }
    by_row.resize(found.len(), (0, T::of(0.0)));
    for (pick, at) in by_column.iter_mut() {
        let (_, column, x) = found[*at as usize];
        *at = take(&mut row_ends[*pick as usize]);
        by_row[*at as usize] = (column, x);
    }

    let (mut with_sparse, mut with_dense) = (vec![T::of(0.0); side], vec![T::of(0.0); width]);
    for column in width..side {
        let entries = &by_column[column_ends[column - 1] as usize..column_ends[column] as usize];
        for (number, &(pick, at)) in entries.iter().enumerate() {
            simd::prefetch(by_row.as_ptr().wrapping_add(entries.get(number + 4).map_or(0, |next| next.1 as usize)));
            let rest = &by_row[at as usize..row_ends[pick as usize] as usize];
            let x = rest[0].1;
            rest.iter().for_each(|&(other, value)| with_sparse[other as usize] += x * value);
            with_dense.iter_mut().zip(&dense[pick as usize * stride..]).for_each(|(sum, &value)| *sum += x * value);
        }
        if !entries.is_empty() {
            let drain = |sum: &mut T| std::mem::take(sum).wide();
            total
                .row_mut(column)
                .iter_mut()
                .zip(&mut with_sparse[column..])
                .for_each(|(total, sum)| *total += drain(sum));
            with_dense.iter_mut().enumerate().for_each(|(j, sum)| total.values[j * side + column] += drain(sum));
        }
    }
}
