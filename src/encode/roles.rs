//! The columns that describe a row rather than its features: target, weight, offset and trials.

use super::classes;
use crate::Result;
use crate::error::{bad_input, quoted};
use crate::matrix::label_and_minority;
use crate::read::number::Style;
use crate::read::{Batch, Parse, Table};
use serde::{Deserialize, Serialize};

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

impl RowColumns {
    fn named(&self) -> impl Iterator<Item = &String> {
        [&self.target, &self.weights, &self.offset, &self.trials].into_iter().flatten()
    }

    /// How to read them. These entries must come last in a batch's plan.
    pub fn plan(&self, table: &dyn Table) -> Result<Vec<(usize, Parse)>> {
        let mut plan = Vec::from_iter(
            table.find_all(&Vec::from_iter(self.named()))?.into_iter().map(|column| (column, Parse::Number)),
        );
        if self.target.is_some() && self.trials.is_none() {
            plan[0].1 = Parse::Text;
        }
        Ok(plan)
    }

    /// Marks the rows that have a target.
    pub fn labelled(&self, batch: &Batch, style: &Style) -> Vec<bool> {
        let target = || &batch.columns[batch.columns.len() - self.named().count()];
        match (&self.target, &self.trials) {
            (None, _) => vec![true; batch.rows],
            (_, Some(_)) => target().numbers().values.iter().map(|value| !value.is_nan()).collect(),
            (_, None) => {
                let text = target().text();
                let present =
                    |label: &String| !classes::is_missing(label, text.levels.iter().map(String::as_str), style);
                let present: Vec<bool> = text.levels.iter().map(present).collect();
                text.codes.iter().map(|&code| present[code as usize]).collect()
            }
        }
    }

    /// Fails on a word in any of these columns that holds numbers.
    pub fn check_strays(&self, batch: &Batch) -> Result<()> {
        let columns = &batch.columns[batch.columns.len() - self.named().count()..];
        for (name, column) in self.named().zip(columns) {
            if let crate::read::Column::Numbers(crate::read::Numbers { stray: Some((row, text)), .. }) = column {
                bad_input!(
                    "{}: {} is not a finite number. Correct it, or remove the row",
                    batch.place.numbered(*row, name),
                    quoted(text)
                );
            }
        }
        Ok(())
    }

    /// Reads and checks the facts of a batch in which every row is labelled.
    pub fn facts(&self, batch: &Batch) -> Result<RowFacts> {
        let mut columns = batch.columns[batch.columns.len() - self.named().count()..].iter();
        let target = self.target.as_ref().and_then(|_| columns.next());
        let mut numbers = |name: &Option<String>, least: f64, what: &str| {
            let Some(name) = name else { return Ok(None) };
            let values = &columns.next().expect("a planned column").numbers().values;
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
        let weights = numbers(&self.weights, 0.0, "the weight")?;
        let offsets = numbers(&self.offset, f64::MIN, "the offset")?;
        let has_fractional_weights = weights.as_deref().is_some_and(has_fraction);
        let mut facts = RowFacts { weights, has_fractional_weights, offsets, ..RowFacts::default() };
        match (target, numbers(&self.trials, 0.0, "the number of trials")?) {
            (None, _) => {}
            (Some(target), None) => {
                facts.spellings = target.text().levels.clone();
                facts.labels = target.text().codes.iter().map(|&code| code as f32).collect();
            }
            (Some(target), Some(trials)) => {
                let weights = facts.weights.get_or_insert_with(|| vec![1.0; batch.rows]);
                let minorities = facts.minorities.insert(Vec::new());
                for (row, (&successes, trials)) in target.numbers().values.iter().zip(trials).enumerate() {
                    if !(0.0..=trials).contains(&successes) {
                        let place = batch.place.of(row, self.target.as_deref().unwrap_or_default());
                        bad_input!(
                            "{place}: {successes} successes in {trials} trials. The target must count from 0 to the trials"
                        );
                    }
                    let counts = [trials - successes, successes];
                    let (label, minority) = label_and_minority(counts);
                    facts.labels.push(label);
                    minorities.push(minority);
                    let weight = if trials > 0.0 { weights[row] } else { 0.0 };
                    let log_factorial = |count: f64| statrs::function::gamma::ln_gamma(count + 1.0);
                    let log_share = if minority > 0.0 { minority.ln() } else { 0.0 };
                    let entropy = -minority * log_share - (1.0 - minority) * (-minority).ln_1p();
                    facts.totals += TrialTotals {
                        observations: weight,
                        log_binomials: weight * (log_factorial(trials) - counts.map(log_factorial).iter().sum::<f64>()),
                        least_loss: weight * trials * entropy,
                    };
                    weights[row] *= trials;
                }
            }
        }
        Ok(facts)
    }
}
