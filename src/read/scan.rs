//! The one loop that reads any file in parallel.

use super::Batch;
use crate::Cancel;
use crate::Result;
use rayon::prelude::*;

/// A part of a file that can be read by itself. It hands over its batches in order.
pub type Job<'a, B = Batch> = Box<dyn FnOnce(&mut dyn FnMut(B) -> Result<()>) -> Result<()> + Send + 'a>;

/// The parts of a table, in order.
pub type Jobs<'a, B = Batch> = Box<dyn Iterator<Item = Result<Job<'a, B>>> + Send + 'a>;

/// Maps every batch in parallel, and consumes the results in order. Only a few are in memory at once.
pub fn scan<B, T: Send>(
    mut jobs: Jobs<B>,
    cancel: &Cancel,
    map: impl Fn(B) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let run = |job: Result<Job<B>>| -> Result<Vec<T>> {
        let mut results = Vec::new();
        job?(&mut |batch| {
            cancel.check()?;
            results.push(map(batch)?);
            Ok(())
        })?;
        Ok(results)
    };
    // Waves grow, so that a fault near the top is reported at once.
    let (mut wave, mut finished) = (rayon::current_num_threads(), Vec::<(usize, Result<Vec<T>>)>::new());
    loop {
        let drain =
            || finished.into_iter().try_for_each(|(_, results)| results?.into_iter().try_for_each(&mut consume));
        let read =
            || jobs.by_ref().take(wave).enumerate().par_bridge().map(|(i, job)| (i, run(job))).collect::<Vec<_>>();
        let (consumed, next) = rayon::join(drain, read);
        consumed?;
        if next.is_empty() {
            return Ok(());
        }
        finished = next;
        finished.sort_by_key(|&(index, _)| index);
        // A job with many batches, such as a row group, counts as several.
        let batches = finished.iter().flat_map(|(_, results)| results).map(Vec::len).max().unwrap_or(1);
        wave = (4 * wave).min((256 / batches.max(1)).clamp(2, 16) * rayon::current_num_threads());
    }
}
