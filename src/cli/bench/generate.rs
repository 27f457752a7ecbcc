//! Seeded data for `bench`, with two classes drawn from a logistic model, or many that are nearly separated.

use crate::engine::reference::sigmoid;
use crate::error::bad_input;
use crate::random::{derive, normal, uniform};
use crate::{Array, Dense, Labels, Order, Result, Source, SparseLayout, linalg};
use rayon::prelude::*;

const USUAL_VALUES: usize = 25_000_000;
const WORDS_PER_ROW: usize = 80;
const FIELDS: usize = 39;
/// With many classes: a class's centre lies this many deviations past the largest that noise gives to any other class,
/// and this share of a sparse row's entries is moved to columns of its class.
const MARGIN: f32 = 1.5;
const TELLING_SHARE: f32 = 0.2;
const MAX_VALUES: usize = 1 << 32;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Workload {
    /// Correlated numeric columns in unequal units
    Dense,
    /// Sparse rows of uneven length over a Zipf vocabulary
    Text,
    /// 39 one-hot fields with Zipf levels
    Clicks,
}

impl Workload {
    pub fn generate(self, rows: Option<u32>, columns: Option<u32>, classes: usize, seed: u64) -> Result<Source> {
        let columns = columns.unwrap_or([100, 50_000, 1_000_000][self as usize]) as usize;
        let per_row = [columns, WORDS_PER_ROW, FIELDS][self as usize];
        let rows = rows.map_or((USUAL_VALUES / per_row).max(100), |rows| rows as usize);
        if rows * per_row > MAX_VALUES {
            bad_input!("bench generates at most {MAX_VALUES} values. Lower --rows or --columns");
        }
        if rows < classes {
            bad_input!("{classes} classes need at least as many rows. Raise --rows");
        }
        let truth: Vec<f32> = (0..columns).map(|j| normal(derive(seed, 0), j)).collect();
        let seed_of = |row: usize| derive(seed, 2 + row as u32);
        let moved = |row: usize, mut entries: Vec<(u32, f32)>| {
            for (number, (column, _)) in entries.iter_mut().enumerate() {
                if classes > 2 && uniform(!seed_of(row), number) < TELLING_SHARE {
                    *column = ((*column as usize + row % classes * columns / classes) % columns) as u32;
                }
            }
            entries
        };
        let (array, logits) = match self {
            Self::Dense => dense(rows, &truth, &centres(classes, columns, seed), seed_of),
            Self::Text => sparse(rows, &truth, |row| moved(row, document(columns, seed_of(row))))?,
            Self::Clicks => sparse(rows, &truth, |row| moved(row, click(columns, seed_of(row))))?,
        };
        let labels = if classes == 2 {
            drawn_labels(&logits, seed)
        } else {
            linalg::tabulate(rows, |row| (row % classes) as f32)
        };
        Ok(Source::Array(Array { labels: Some(Labels::from_numbers("the labels", labels.into())?), ..array }))
    }
}

/// What each class adds to the noise of its rows. Two classes add nothing.
fn centres(classes: usize, columns: usize, seed: u64) -> Vec<Vec<f32>> {
    if classes == 2 {
        return vec![vec![0.0; columns]];
    }
    // The noise is uniform, with the variance 1/12.
    let size = ((2.0 * (classes as f32).ln()).sqrt() + MARGIN) / (12.0 * columns as f32).sqrt();
    let centre = |class: usize| (0..columns).map(|j| size * normal(derive(seed, 1), class * columns + j)).collect();
    (0..classes).map(centre).collect()
}

fn dense(rows: usize, truth: &[f32], centres: &[Vec<f32>], seed_of: impl Fn(usize) -> u32 + Sync) -> (Array, Vec<f64>) {
    let mut values = vec![0f32; rows * truth.len()];
    let logits = values.par_chunks_mut(truth.len()).enumerate().map(|(row, values)| {
        let (mut x, mut z, seed) = (0.0, 0.0, seed_of(row));
        for (j, value) in values.iter_mut().enumerate() {
            x = 0.7 * x + uniform(seed, j) - 0.5 + centres[row % centres.len()][j];
            z += x * truth[j];
            *value = (x + (j % 3) as f32) * [1.0, 30.0, 0.05, 7.0][j % 4];
        }
        f64::from(z)
    });
    let logits = logits.collect();
    (Array::dense(Dense::new(values, rows, truth.len(), Order::RowMajor), None), logits)
}

fn sparse(
    rows: usize,
    truth: &[f32],
    row: impl Fn(usize) -> Vec<(u32, f32)> + Sync + Send,
) -> Result<(Array, Vec<f64>)> {
    let (mut starts, mut indices, mut values, mut logits) = (vec![0], Vec::new(), Vec::new(), Vec::new());
    for mut entries in (0..rows).into_par_iter().map(row).collect::<Vec<_>>() {
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by_key(|entry| entry.0);
        logits.push(entries.iter().map(|&(j, x)| f64::from(x * truth[j as usize])).sum());
        indices.extend(entries.iter().map(|entry| entry.0));
        values.extend(entries.iter().map(|entry| entry.1));
        starts.push(indices.len() as u64);
    }
    Ok((
        Array::sparse(SparseLayout::Csr(starts.into(), indices.into()), values.into(), (rows, truth.len()), None)?,
        logits,
    ))
}

/// One of `levels`, with a chance of about 1/rank.
fn zipf(levels: usize, chance: f32) -> usize {
    (((levels + 1) as f32).powf(chance) as usize - 1).min(levels - 1)
}

fn document(words: usize, seed: u32) -> Vec<(u32, f32)> {
    let length = (WORDS_PER_ROW as f32 * (0.7 * normal(seed, 0)).exp()).clamp(3.0, 3_000.0);
    let entry = |word: usize| (word as u32, (2.0 + word as f32).ln() / (6.0 * length.sqrt()));
    (1..=length as usize).map(|i| entry(zipf(words, uniform(seed, i)))).collect()
}

/// Each field has about a third more levels than the one before.
fn click(columns: usize, seed: u32) -> Vec<(u32, f32)> {
    let start = |field: usize| {
        (columns as f64 * (1.33f64.powi(field as i32) - 1.0) / (1.33f64.powi(FIELDS as i32) - 1.0)) as usize
    };
    let fields = (0..FIELDS).map(|field| (field, start(field), start(field + 1))).filter(|(_, first, end)| first < end);
    fields.map(|(field, first, end)| ((first + zipf(end - first, uniform(seed, field))) as u32, 1.0)).collect()
}

/// Scales the logits to a standard deviation of 2, and draws a label from each.
fn drawn_labels(logits: &[f64], seed: u64) -> Vec<f32> {
    let mean = linalg::sum(logits) / logits.len() as f64;
    let scale = 2.0 / (linalg::dot(logits, logits) / logits.len() as f64 - mean * mean).sqrt();
    let draw = |row: usize| f32::from(f64::from(uniform(derive(seed, 1), row)) < sigmoid(scale * (logits[row] - mean)));
    linalg::tabulate(logits.len(), draw)
}
