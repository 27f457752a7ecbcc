//! The tests and intervals of a model's estimates, and how well it fits.

use crate::model::Model;
use serde::Serialize;

/// The 97.5% point of the standard normal distribution.
const Z_95: f64 = 1.959_963_984_540_054;

/// What a parameter's value means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It was fitted.
    Estimated,
    /// It is held at zero, and other levels are measured against it.
    Reference,
    /// It is held at zero, and other classes are measured against its class.
    ReferenceClass,
    /// It is held at zero, since its feature is constant or others determine it.
    Aliased,
    /// It has no finite estimate, and its value only serves to predict.
    Separated,
}

/// What follows from a normal estimate and its standard error.
pub(super) struct Wald {
    pub z: Option<f64>,
    pub p: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

impl Wald {
    pub fn of(estimate: f64, error: Option<f64>) -> Self {
        let z = error.map(|error| estimate / error);
        Self {
            z,
            p: z.map(|z| statrs::function::erf::erfc(z.abs() / std::f64::consts::SQRT_2)),
            interval: error.map(|error| [estimate - Z_95 * error, estimate + Z_95 * error]),
        }
    }
}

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
    /// That of the odds ratio.
    pub odds_interval: Option<[f64; 2]>,
    /// What the estimate means.
    pub role: Role,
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
        let Wald { z, p, interval } = Wald::of(estimate, error);
        Estimate {
            class: self.classes[self.classes.len() - self.outputs() + output].clone(),
            feature: feature.map_or("(intercept)".into(), |j| self.feature_name(j)),
            estimate,
            odds_ratio: estimate.exp(),
            standard_error: error,
            z,
            p,
            interval,
            odds_interval: interval.map(|interval| interval.map(f64::exp)),
            role: self.role(output, feature),
        }
    }

    fn role(&self, output: usize, feature: Option<usize>) -> Role {
        let estimate = feature.map_or(self.intercepts[output], |j| self.coefficients[output][j]);
        let errors = self.standard_errors.as_ref();
        let has_error = errors
            .map(|errors| feature.map_or(errors.intercepts[output], |j| errors.coefficients[output][j]).is_some());
        let is_named = |names: &Vec<String>| feature.is_some_and(|j| names.contains(&self.feature_name(j)));
        match has_error {
            _ if output == 0 && self.has_reference_class() => Role::ReferenceClass,
            _ if feature.is_some_and(|j| self.fit.references.binary_search(&j).is_ok()) => Role::Reference,
            Some(true) => Role::Estimated,
            _ if self.penalty.columns.as_ref().is_some_and(is_named) => Role::Separated,
            Some(false) if estimate == 0.0 => Role::Aliased,
            Some(false) => Role::Separated,
            None => Role::Estimated,
        }
    }

    /// All estimates, class by class.
    pub fn estimates(&self) -> impl Iterator<Item = Estimate> {
        (0..self.outputs()).flat_map(move |output| {
            [None].into_iter().chain((0..self.width()).map(Some)).map(move |feature| self.estimate(output, feature))
        })
    }

    /// The standard deviation of a feature, or 1 if the model does not have it.
    pub(crate) fn deviation(&self, feature: usize) -> f64 {
        self.moments.as_ref().map_or(1.0, |moments| moments.deviations[feature].into())
    }

    /// The size of a coefficient, times its feature's standard deviation.
    pub(crate) fn strength(&self, output: usize, feature: usize) -> f64 {
        self.coefficients[output][feature].abs() * self.deviation(feature)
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
