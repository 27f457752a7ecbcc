//! The columns that describe a row rather than its features: target, weight, offset, trials, group and cluster.

use super::{Gaps, Matching};
use crate::Result;
use crate::error::{bad_input, quoted};
use crate::matrix::label_and_minority;
use crate::read::{Batch, Column, Dialect, Parse, Table};
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// The names of those columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowColumns {
    /// The class or, with trials, the number of successes.
    pub target: Option<String>,
    /// Frequencies.
    pub weights: Option<String>,
    /// Added to the logit.
    pub offset: Option<String>,
    /// The number of trials.
    pub trials: Option<String>,
    /// Rows that share its value stay in one fold.
    pub group: Option<String>,
    /// Rows that share its value may depend on each other.
    pub cluster: Option<String>,
}

/// What they say of each row of a batch.
#[derive(Default)]
pub struct RowFacts {
    /// The target's distinct spellings. Empty with trials.
    pub spellings: Vec<String>,
    /// The index of the row's spelling or, with trials, its commoner outcome.
    pub labels: Vec<f32>,
    /// With trials, the share of the other outcome.
    pub minorities: Option<Vec<f64>>,
    /// Whether some weight is not a whole number.
    pub has_fractional_weights: bool,
    /// Weight times trials.
    pub weights: Option<Vec<f64>>,
    /// Offsets.
    pub offsets: Option<Vec<f64>>,
    /// Each row's group.
    pub groups: Option<Vec<u64>>,
    /// Each row's cluster.
    pub clusters: Option<Vec<u64>>,
    /// With trials, what the likelihood needs beside the loss.
    pub totals: TrialTotals,
}

/// Weighted sums over rows that count trials. Without trials, all are zero.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct TrialTotals {
    /// The rows.
    pub observations: f64,
    /// ln (trials choose successes).
    pub log_binomials: f64,
    /// The loss of predicting each row's own share.
    pub least_loss: f64,
}

impl std::ops::AddAssign for TrialTotals {
    fn add_assign(&mut self, other: Self) {
        self.observations += other.observations;
        self.log_binomials += other.log_binomials;
        self.least_loss += other.least_loss;
    }
}

/// Whether some value is not a whole number.
pub fn has_fraction(values: &[f64]) -> bool {
    values.iter().any(|value| value.fract() != 0.0)
}

/// A number for each row's group. It depends on nothing but the cell, so batches and shards agree on it.
pub fn group_of(batch: &Batch, column: &Column, name: &str, dialect: &Dialect) -> Result<Vec<u64>> {
    let text = column.text();
    let hash = |cell: &String| {
        let is_gap = Gaps::AmongCountries.has(cell, dialect);
        (!is_gap).then(|| foldhash::quality::FixedState::default().hash_one(Matching::Value.key(cell, dialect)))
    };
    let hashes = Vec::from_iter(text.levels.iter().map(hash));
    let mut groups = Vec::with_capacity(batch.rows);
    for (row, &code) in text.codes.iter().enumerate() {
        let Some(group) = hashes[code as usize] else {
            bad_input!("{}: the group or cluster is missing. Fill it in, or remove the row", batch.place.of(row, name))
        };
        groups.push(group);
    }
    Ok(groups)
}

impl RowColumns {
    /// Each role's column, if it has one, and how that is read.
    fn roles(&self) -> [(&Option<String>, Parse); 6] {
        [
            (&self.target, if self.trials.is_some() { Parse::Number } else { Parse::Text }),
            (&self.weights, Parse::Number),
            (&self.offset, Parse::Number),
            (&self.trials, Parse::Number),
            (&self.group, Parse::Text),
            (&self.cluster, Parse::Text),
        ]
    }

    /// How to read them. These entries must come last in a batch's plan.
    pub fn plan(&self, table: &Table) -> Result<Vec<(usize, Parse)>> {
        let mut plan = Vec::new();
        for (name, parse) in self.roles() {
            if let Some(name) = name {
                plan.push((table.find(name)?, parse));
            }
        }
        Ok(plan)
    }

    /// Each role's name and cells, if it has a column.
    fn columns<'a>(&'a self, batch: &'a Batch) -> [Option<(&'a str, &'a Column)>; 6] {
        let count = self.roles().iter().filter(|(name, _)| name.is_some()).count();
        let mut columns = batch.columns[batch.columns.len() - count..].iter();
        self.roles().map(|(name, _)| Some((name.as_deref()?, columns.next()?)))
    }

    /// Removes the rows that have no target, and returns their number. Fails on a word where a role needs a number.
    pub fn remove_unlabelled(&self, batch: &mut Batch, is_gap: impl Fn(&str) -> bool) -> Result<usize> {
        let columns = self.columns(batch);
        for (name, column) in columns.into_iter().flatten() {
            let Column::Numbers(numbers) = column else { continue };
            if let Some((row, cell)) =
                numbers.strays.iter().find_map(|(number, cell)| Some((batch.place.row(*number)?, cell)))
            {
                bad_input!(
                    "{}: {} is not a finite number. Correct it, or remove the row",
                    batch.place.of(row, name),
                    quoted(cell)
                );
            }
        }
        let unlabelled: Vec<bool> = match columns[0] {
            Some((_, Column::Text(text))) => {
                let gaps = Vec::from_iter(text.levels.iter().map(|label| is_gap(label)));
                text.codes.iter().map(|&code| gaps[code as usize]).collect()
            }
            Some((_, successes)) => successes.numbers().values.iter().map(|value| value.is_nan()).collect(),
            None => Vec::new(),
        };
        Ok(batch.remove(&unlabelled))
    }

    /// Reads and checks the facts of a batch in which every row is labelled.
    pub fn facts(&self, batch: &Batch, dialect: &Dialect) -> Result<RowFacts> {
        let [target, weights, offset, trials, group, cluster] = self.columns(batch);
        let numbers = |role: Option<(&str, &Column)>, least: f64, what: &str| {
            let Some((name, column)) = role else { return Ok(None) };
            let values = &column.numbers().values;
            match values.iter().position(|value| value.is_nan() || *value < least) {
                Some(row) if values[row].is_nan() => {
                    bad_input!("{}: {what} is missing. Fill it in, or remove the row", batch.place.of(row, name))
                }
                Some(row) => {
                    bad_input!("{}: {what} is {}, but cannot be negative", batch.place.of(row, name), values[row])
                }
                None => Ok(Some(values.clone())),
            }
        };
        let weights = numbers(weights, 0.0, "the weight")?;
        let mut facts = RowFacts {
            has_fractional_weights: weights.as_deref().is_some_and(has_fraction),
            weights,
            offsets: numbers(offset, f64::MIN, "the offset")?,
            groups: group.map(|(name, column)| group_of(batch, column, name, dialect)).transpose()?,
            clusters: cluster.map(|(name, column)| group_of(batch, column, name, dialect)).transpose()?,
            ..RowFacts::default()
        };
        match (target, numbers(trials, 0.0, "the number of trials")?) {
            (None, _) => {}
            (Some((_, target)), None) => {
                facts.spellings = target.text().levels.clone();
                facts.labels = target.text().codes.iter().map(|&code| code as f32).collect();
            }
            (Some((name, target)), Some(trials)) => {
                let successes = &target.numbers().values;
                if let Some(row) = (0..batch.rows).find(|&row| !(0.0..=trials[row]).contains(&successes[row])) {
                    bad_input!(
                        "{}: {} successes in {} trials. The target must count from 0 to the trials",
                        batch.place.of(row, name),
                        successes[row],
                        trials[row]
                    );
                }
                facts.count_trials(successes, &trials);
            }
        }
        Ok(facts)
    }
}

impl RowFacts {
    fn count_trials(&mut self, successes: &[f64], trials: &[f64]) {
        let weights = self.weights.get_or_insert_with(|| vec![1.0; trials.len()]);
        let minorities = self.minorities.insert(Vec::new());
        for (row, (&successes, &trials)) in successes.iter().zip(trials).enumerate() {
            let counts = [trials - successes, successes];
            let (label, minority) = label_and_minority(counts);
            self.labels.push(label);
            minorities.push(minority);
            let weight = if trials > 0.0 { weights[row] } else { 0.0 };
            let log_factorial = |count: f64| statrs::function::gamma::ln_gamma(count + 1.0);
            let log_share = if minority > 0.0 { minority.ln() } else { 0.0 };
            let entropy = -minority * log_share - (1.0 - minority) * (-minority).ln_1p();
            self.totals += TrialTotals {
                observations: weight,
                log_binomials: weight * (log_factorial(trials) - counts.map(log_factorial).iter().sum::<f64>()),
                least_loss: weight * trials * entropy,
            };
            weights[row] *= trials;
        }
    }
}
