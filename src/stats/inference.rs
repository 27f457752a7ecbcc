//! The tests and intervals of a model's estimates, and how well it fits.

use crate::model::Model;
use serde::Serialize;

/// The 97.5% point of the standard normal distribution.
const Z_95: f64 = 1.959_963_984_540_054;

/// One parameter.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    /// The class that it scores.
    pub class: String,
    /// The feature, or `(intercept)`.
    pub feature: String,
    /// The coefficient.
    pub estimate: f64,
    /// exp(estimate).
    pub odds_ratio: f64,
    /// Its standard error. The next three are there only if it is.
    pub standard_error: Option<f64>,
    /// Wald's statistic.
    pub z: Option<f64>,
    /// Two-sided.
    pub p: Option<f64>,
    /// The 95% Wald interval of the coefficient.
    pub interval: Option<[f64; 2]>,
}

/// How well a model fits its training data.
#[derive(Clone, Debug, Serialize)]
pub struct Goodness {
    /// The log-likelihood.
    pub log_likelihood: f64,
    /// Twice its distance from that of a perfect fit.
    pub deviance: f64,
    /// The same for the model without features.
    pub null_deviance: f64,
    /// Akaike's criterion. A penalised model has none.
    pub aic: Option<f64>,
    /// Schwarz's criterion. A penalised model has none.
    pub bic: Option<f64>,
    /// McFadden's.
    pub pseudo_r2: f64,
}

impl Model {
    /// The estimate for a feature or, with `None`, for the intercept.
    pub(crate) fn estimate(&self, output: usize, feature: Option<usize>) -> Estimate {
        let estimate = feature.map_or(self.intercepts[output], |j| self.coefficients[output][j]);
        let error = self
            .standard_errors
            .as_ref()
            .and_then(|errors| feature.map_or(errors.intercepts[output], |j| errors.coefficients[output][j]));
        let z = error.map(|error| estimate / error);
        Estimate {
            class: self.classes[self.classes.len() - self.outputs() + output].clone(),
            feature: feature.map_or("(intercept)".into(), |j| self.feature_name(j)),
            estimate,
            odds_ratio: estimate.exp(),
            standard_error: error,
            z,
            p: z.map(|z| statrs::function::erf::erfc(z.abs() / std::f64::consts::SQRT_2)),
            interval: error.map(|error| [estimate - Z_95 * error, estimate + Z_95 * error]),
        }
    }

    /// All estimates, class by class.
    pub fn estimates(&self) -> impl Iterator<Item = Estimate> {
        (0..self.outputs()).flat_map(move |output| {
            [None].into_iter().chain((0..self.width()).map(Some)).map(move |feature| self.estimate(output, feature))
        })
    }

    /// |z| where there is one, else the coefficient's size.
    pub(crate) fn strength(&self, output: usize, feature: usize) -> f64 {
        let error = self.standard_errors.as_ref().and_then(|errors| errors.coefficients[output][feature]);
        (self.coefficients[output][feature] / error.unwrap_or(1.0)).abs()
    }

    /// The (output, feature) of the strongest non-zero coefficients.
    pub(crate) fn strongest(&self, count: usize) -> Vec<(usize, usize)> {
        let strength = |&(k, j): &(usize, usize)| self.strength(k, j);
        let all = (0..self.outputs()).flat_map(|k| (0..self.width()).map(move |j| (k, j)));
        let mut all: Vec<_> = all.filter(|&(k, j)| self.coefficients[k][j] != 0.0).collect();
        if count < all.len() {
            all.select_nth_unstable_by(count, |a, b| strength(b).total_cmp(&strength(a)).then(a.cmp(b)));
            all.truncate(count);
        }
        all.sort_unstable();
        all
    }

    /// Likelihood, deviance and information criteria, as R gives them.
    pub fn goodness(&self) -> Goodness {
        let fit = &self.fit;
        let criterion = |price: f64| fit.parameters.map(|count| price * count as f64 - 2.0 * fit.log_likelihood);
        Goodness {
            log_likelihood: fit.log_likelihood,
            deviance: 2.0 * (fit.saturated_log_likelihood - fit.log_likelihood),
            null_deviance: 2.0 * (fit.saturated_log_likelihood - fit.null_log_likelihood),
            aic: criterion(2.0),
            bic: criterion(fit.observations.ln()),
            pseudo_r2: 1.0 - fit.log_likelihood / fit.null_log_likelihood,
        }
    }
}
