//! Renumbers sparse columns: empty ones go, and frequent ones come first, where they share cache lines.

use crate::matrix::Sparse;
use crate::read::ArrayPart;
use rayon::prelude::*;

/// Up to this many columns fit a cache as they are.
const FEW_COLUMNS: usize = 1 << 16;
/// About how many columns the first tier has.
const HOT_COLUMNS: usize = 1 << 13;

/// The parts' matrices in new columns, and the old index of each. Indices below `first_index` do not occur.
pub fn compact(parts: &[ArrayPart], first_index: u32) -> (Vec<Sparse>, Vec<u32>) {
    let parts: Vec<&Sparse> = parts.iter().filter_map(|part| part.sparse.as_ref()).collect();
    let width = parts.iter().map(|sparse| sparse.width()).max().unwrap_or(0);
    if first_index == 0 && width <= FEW_COLUMNS {
        return (parts.into_iter().cloned().collect(), (0..width as u32).collect());
    }

    let runs: Vec<&[u32]> =
        parts.iter().flat_map(|sparse| sparse.indices()[sparse.span(0..sparse.rows())].chunks(1 << 20)).collect();
    let entries: usize = runs.iter().map(|run| run.len()).sum();
    let count = |runs: &[&[u32]]| {
        let mut counts = vec![0u32; width];
        runs.iter()
            .copied()
            .flatten()
            .for_each(|&index| counts[index as usize] = counts[index as usize].saturating_add(1));
        counts
    };
    let add = |mut total: Vec<u32>, more: Vec<u32>| {
        total.iter_mut().zip(more).for_each(|(total, more)| *total = total.saturating_add(more));
        total
    };
    let shares = (entries / width.max(1)).clamp(1, rayon::current_num_threads());
    let mut counts =
        runs.par_chunks(runs.len().div_ceil(shares).max(1)).map(count).reduce_with(add).unwrap_or_default();

    // Within a tier columns keep their order: the solver sums neighbours, which are often levels of one field.
    let hot = if width <= FEW_COLUMNS { 1 } else { (entries / HOT_COLUMNS / 12).max(1) as u32 };
    let mut tiers = [const { Vec::new() }; 3];
    for (index, &count) in (0..).zip(&counts).filter(|(_, count)| **count > 0) {
        tiers[usize::from(count < hot) + usize::from(count < hot / 32)].push(index);
    }
    let old_indices = tiers.concat();
    (0..).zip(&old_indices).for_each(|(column, &index)| counts[index as usize] = column);
    (parts.into_par_iter().map(|sparse| sparse.renumbered(&counts)).collect(), old_indices)
}
