//! What one column of a table adds to the logits.

use super::Model;
use crate::encode::{self, ColumnRule, MISSING, POOLED, Rule};
use crate::error::{counted, quoted};
use crate::read::Text;
use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Lookup<K> = foldhash::HashMap<K, usize>;

pub struct Term<'a> {
    pub column: Cow<'a, ColumnRule>,
    pub first_feature: usize,
    /// The level of each spelling, and of each value where levels are numbers.
    by_spelling: Lookup<&'a str>,
    by_value: Lookup<u64>,
    /// The column's mean effect in training, for each output.
    usual: Vec<f64>,
    /// Cells that got that effect.
    unseen: AtomicUsize,
}

impl<'a> Term<'a> {
    pub fn new(model: &Model, column: Cow<'a, ColumnRule>, first_feature: usize) -> Self {
        let (mut by_spelling, mut by_value, mut usual) = (Lookup::default(), Lookup::default(), Vec::new());
        if let Cow::Borrowed(ColumnRule { rule: Rule::Levels { levels, shares, pooled }, .. }) = column {
            by_spelling.extend(levels.iter().map(String::as_str).zip(0..));
            if let Some(&other) = by_spelling.get(POOLED) {
                by_spelling.extend(pooled.iter().map(|cell| (cell.as_str(), other)));
            }
            let whole = |cell: &str| encode::value_of(cell).filter(|value| value.abs() < 1e15);
            let numbers = levels
                .iter()
                .chain(pooled)
                .filter_map(|cell| Some((whole(cell)?.to_bits(), by_spelling[cell.as_str()])));
            by_value.extend(numbers);
            usual.extend(
                model.coefficients.iter().map(|w| crate::linalg::dot(&w[first_feature..][..shares.len()], shares)),
            );
        }
        Self { column, first_feature, by_spelling, by_value, usual, unseen: AtomicUsize::new(0) }
    }

    fn level(&self, cell: &str) -> Option<usize> {
        let spelt = self.by_spelling.get(if cell.is_empty() { MISSING } else { cell });
        // Programs differ in how they spell truth.
        let truths = [["true", "True", "TRUE"], ["false", "False", "FALSE"]];
        let spelt = spelt.or_else(|| {
            truths.iter().find(|all| all.contains(&cell))?.iter().find_map(|other| self.by_spelling.get(other))
        });
        // A column of codes may be saved as 2 in one file and as 2.0 in the next. But 02 is not 2.
        let padded = cell.len() > 1 && cell.starts_with('0') && !cell.contains('.');
        spelt.or_else(|| self.by_value.get(&encode::value_of(cell).filter(|_| !padded)?.to_bits())).copied()
    }

    /// Adds the effect of each row's level.
    pub fn add_levels(&self, text: &Text, coefficients: &[Vec<f64>], logits: &mut [f64]) {
        let levels = Vec::from_iter(text.levels.iter().map(|cell| self.level(cell)));
        if levels.contains(&None) {
            self.unseen.fetch_add(text.codes.iter().filter(|&&code| levels[code as usize].is_none()).count(), Relaxed);
        }
        let effects = Vec::from_iter(levels.iter().flat_map(|level| {
            let outputs = coefficients.iter().zip(&self.usual);
            outputs.map(move |(w, &usual)| level.map_or(usual, |level| w[self.first_feature + level]))
        }));
        let outputs = coefficients.len();
        if outputs == 1 {
            return logits.iter_mut().zip(&text.codes).for_each(|(z, &code)| *z += effects[code as usize]);
        }
        for (z, &code) in logits.chunks_mut(outputs).zip(&text.codes) {
            z.iter_mut().zip(&effects[code as usize * outputs..]).for_each(|(z, effect)| *z += effect);
        }
    }

    /// Gives each gap the mean, and adds the effect of its mark if training had any.
    pub fn fill_gaps(&self, values: &mut [f64], coefficients: &[Vec<f64>], logits: &mut [f64]) {
        let Rule::Number { mean, has_gaps, .. } = self.column.rule else { return };
        if !crate::linalg::sum(values).is_nan() {
            return;
        }
        let mut gaps = 0;
        for (value, z) in values.iter_mut().zip(logits.chunks_mut(coefficients.len())).filter(|(x, _)| x.is_nan()) {
            (*value, gaps) = (mean, gaps + 1);
            z.iter_mut().zip(coefficients).filter(|_| has_gaps).for_each(|(z, w)| *z += w[self.first_feature + 1]);
        }
        self.unseen.fetch_add(if has_gaps { 0 } else { gaps }, Relaxed);
    }

    /// Counts the cells that training had nothing to say about.
    pub fn note(&self) -> Option<String> {
        let (cells, what) = (self.unseen.load(Relaxed), if self.usual.is_empty() { "gap" } else { "new level" });
        let name = &self.column.name;
        (cells > 0).then(|| format!("{} in {} got the column's average effect", counted(cells, what), quoted(name)))
    }
}

/// Adds the numeric columns, each given with its feature, a strip of rows at a time.
#[inline(always)]
pub fn add_numbers(columns: &[(usize, &[f64])], coefficients: &[Vec<f64>], logits: &mut [f64]) {
    const STRIP: usize = 64;
    let outputs = coefficients.len();
    for (top, logits) in (0..).step_by(STRIP).zip(logits.chunks_mut(STRIP * outputs)) {
        for (output, w) in coefficients.iter().enumerate() {
            let mut z = [0.0; STRIP];
            for &(feature, values) in columns {
                let w = w[feature];
                match values[top..].first_chunk::<STRIP>() {
                    Some(x) => z = std::array::from_fn(|i| z[i] + x[i] * w),
                    None => z.iter_mut().zip(&values[top..]).for_each(|(z, x)| *z += x * w),
                }
            }
            logits.chunks_mut(outputs).zip(z).for_each(|(row, z)| row[output] += z);
        }
    }
}
