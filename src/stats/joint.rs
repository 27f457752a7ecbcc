//! Tests of several coefficients at once: Wald's of each term, and the likelihood ratio of two models.

use crate::error::{bad_input, quoted};
use crate::linalg::{self, Symmetric, Threads};
use crate::model::{ErrorKind, Model};
use crate::{Result, Status};
use serde::Serialize;

/// Below this pivot the covariance of a term is singular, as it is with fewer clusters than coefficients.
const LEAST_PIVOT: f64 = 1e-11;
/// Sums over the same rows differ by no more than this share, even where they were rounded to f32.
const ROUNDING: f64 = 1e-5;

/// A chi-squared test.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Test {
    /// The statistic.
    pub chi2: f64,
    /// Its degrees of freedom.
    pub df: usize,
    /// The chance of one as large, if the coefficients are all zero.
    pub p: f64,
}

/// Wald's test that a term has no effect on any class.
#[derive(Clone, Debug, Serialize)]
pub struct TermTest {
    /// The term, as a formula has it.
    pub term: String,
    /// The test, of those of its coefficients that have an estimate.
    #[serde(flatten)]
    pub test: Test,
}

impl Test {
    fn new(chi2: f64, df: usize) -> Self {
        let p =
            statrs::function::gamma::checked_gamma_ur(df as f64 / 2.0, chi2 / 2.0).unwrap_or(f64::from(chi2 <= 0.0));
        Self { chi2, df, p }
    }
}

impl Model {
    /// One test for each term that has an estimate and a covariance of full rank.
    pub fn tests(&self) -> Vec<TermTest> {
        let Some(covariance) = &self.covariance else { return Vec::new() };
        let width = 1 + self.width();
        let terms = self.terms();
        let mut rows_of_term = vec![Vec::new(); terms.len()];
        for (row, &parameter) in
            covariance.parameters.iter().enumerate().filter(|(_, parameter)| *parameter % width > 0)
        {
            rows_of_term[terms.partition_point(|(_, features)| features.end < parameter % width)].push(row);
        }
        let mut tests = Vec::new();
        for ((term, _), rows) in terms.into_iter().zip(rows_of_term).filter(|(_, rows)| !rows.is_empty()) {
            let errors = Vec::from_iter(rows.iter().map(|&row| covariance.at(row, row).sqrt()));
            let correlation = Symmetric::from_rows(rows.len(), |a, row| {
                for (b, entry) in (a..).zip(row) {
                    *entry = covariance.at(rows[a], rows[b]) / errors[a] / errors[b];
                }
            });
            let factor = correlation.cholesky(Threads::for_side(rows.len()));
            let Some(factor) = factor.filter(|factor| factor.smallest_pivot() > LEAST_PIVOT) else { continue };
            let estimate = |row: usize| {
                self.coefficients[covariance.parameters[row] / width][covariance.parameters[row] % width - 1]
            };
            let z = Vec::from_iter(rows.iter().zip(&errors).map(|(&row, error)| estimate(row) / error));
            let mut solved = z.clone();
            factor.solve(&mut solved);
            tests.push(TermTest { term, test: Test::new(linalg::dot(&z, &solved), rows.len()) });
        }
        tests
    }

    /// The likelihood-ratio test of this model against a bigger one, of which it must be a special case.
    pub fn compare(&self, bigger: &Self) -> Result<Test> {
        let small = self.free_parameters("the first")?;
        let big = bigger.free_parameters("the second")?;
        if let Some(difference) = self.difference_in_rows(bigger) {
            bad_input!(
                "the models were fitted to different rows: {difference}. Fit both to the same, and mind what --missing drop removes"
            );
        } else if big <= small {
            bad_input!("the first model has {small} parameters and the second {big}. Give the smaller one first");
        }
        if let (Some(small), Some(big)) = (self.design.table(), bigger.design.table()) {
            let columns = foldhash::HashSet::from_iter(big.column_names());
            let in_terms = small.variables.iter().flat_map(|variable| variable.source.columns());
            if let Some(name) = in_terms.map(|column| &small.columns[column].name).find(|name| !columns.contains(*name))
            {
                bad_input!("the models are not nested: only the first has {}. Compare their AIC instead", quoted(name));
            }
        }
        let gain = bigger.fit.log_likelihood - self.fit.log_likelihood;
        if gain < ROUNDING * self.fit.log_likelihood {
            bad_input!(
                "the models are not nested: the second has more parameters, but fits worse. Compare their AIC instead"
            );
        }
        Ok(Test::new(2.0 * gain.max(0.0), big - small))
    }

    /// Fails unless its log-likelihood is the maximum of a true likelihood. `which` stands for it in messages.
    fn free_parameters(&self, which: &str) -> Result<usize> {
        // A model of format version 1 tells of such weights only by its kind of error.
        let has_other_weights =
            self.fit.has_sampling_weights || self.fit.is_balanced || self.fit.error_kind == ErrorKind::Sandwich;
        match self.fit.parameters {
            _ if self.fit.status != Status::Converged => {
                bad_input!("{which} model did not converge, so its likelihood is no maximum")
            }
            Some(_) if has_other_weights => {
                bad_input!(
                    "{which} model has weights that are not counts, so it has no likelihood. Use the tests of `wlogit summary`"
                )
            }
            Some(count) if !self.fit.is_firth => Ok(count),
            _ => bad_input!("{which} model is penalised, so its likelihood is no maximum. Fit it without a penalty"),
        }
    }

    /// The order of the rows, and the file that held them, make no difference.
    fn difference_in_rows(&self, other: &Self) -> Option<String> {
        let is_close = |a: f64, b: f64, size: f64| (a - b).abs() <= ROUNDING * size;
        let target = |model: &Self| {
            model.design.table().filter(|table| table.header).and_then(|table| table.roles.target.clone())
        };
        let weights = |model: &Self| {
            let mut weights = model.moments.as_ref()?.class_weights.clone();
            weights.sort_by(f64::total_cmp);
            Some(weights)
        };
        if self.fit.rows != other.fit.rows {
            return Some(format!("{} against {}", self.fit.rows, other.fit.rows));
        } else if self.classes.len() != other.classes.len()
            || target(self).zip(target(other)).is_some_and(|(a, b)| a != b)
        {
            return Some("their targets differ".into());
        } else if !is_close(self.fit.observations, other.fit.observations, 1e-6 * self.fit.observations) {
            return Some("their weights differ".into());
        } else if weights(self)
            .zip(weights(other))
            .is_some_and(|(a, b)| a.iter().zip(b).any(|(a, b)| !is_close(*a, b, 1e-6 * b)))
        {
            return Some("their classes differ in size".into());
        }
        let (own, others) = (self.moments.as_ref()?, other.moments.as_ref()?);
        let positions = foldhash::HashMap::from_iter(other.features.as_ref()?.iter().zip(0..));
        let differs = |(j, name): &(usize, &String)| {
            let size = f64::from(own.deviations[*j]) + 1e-9 * own.means[*j].abs();
            positions.get(name).is_some_and(|&k: &usize| !is_close(own.means[*j], others.means[k], size))
        };
        let (_, name) = self.features.as_ref()?.iter().enumerate().find(differs)?;
        Some(format!("the mean of {} differs", quoted(name)))
    }
}
