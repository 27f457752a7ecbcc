//! Renumbers sparse columns: empty ones go, and frequent ones come first, where they share cache lines.

use crate::matrix::{Sparse, Spill};
use crate::read::ArrayPart;
use rayon::prelude::*;

/// Up to this many columns fit a cache as they are.
const FEW_COLUMNS: usize = 1 << 16;
/// About how many columns the first tier has.
const HOT_COLUMNS: usize = 1 << 13;

/// The parts' matrices in new columns, and the old index of each. Indices below `first_index` do not occur.
pub fn compact(parts: &[ArrayPart], first_index: u32, spill: &Spill) -> crate::Result<(Vec<Sparse>, Vec<u32>)> {
    let parts: Vec<&Sparse> = parts.iter().filter_map(|part| part.sparse.as_ref()).collect();
    let width = parts.iter().map(|sparse| sparse.width()).max().unwrap_or(0);
    if first_index == 0 && width <= FEW_COLUMNS {
        return Ok((parts.into_iter().cloned().collect(), (0..width as u32).collect()));
    }

    let runs: Vec<_> = parts
        .iter()
        .flat_map(|&sparse| {
            (0..sparse.rows()).step_by(1 << 14).map(move |top| (sparse, top..sparse.rows().min(top + (1 << 14))))
        })
        .collect();
    let entries: usize = parts.iter().map(|sparse| sparse.entries()).sum();
    let count = |runs: &[(&Sparse, std::ops::Range<usize>)]| {
        let mut counts = vec![0u32; width];
        for (sparse, rows) in runs {
            sparse.indices()[sparse.span(rows.clone())]
                .iter()
                .for_each(|&index| counts[index as usize] = counts[index as usize].saturating_add(1));
            sparse.release(rows.clone(), &mut Default::default());
        }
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
    let renumber = |sparse: &Sparse| {
        sparse.renumbered(&counts).kept_in(spill).inspect(|_| sparse.release(0..sparse.rows(), &mut Default::default()))
    };
    Ok((parts.into_par_iter().map(renumber).collect::<crate::Result<_>>()?, old_indices))
}
