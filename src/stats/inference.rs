//! Standard errors from the exact Hessian, and the tests and intervals that follow from them.

use crate::linalg::{Symmetric, add_scaled, dot};
use crate::model::Model;
use serde::Serialize;

/// The 97.5% point of the standard normal distribution.
const Z_95: f64 = 1.959_963_984_540_054;

/// The inverse of the information, on the parameters that were estimated.
pub struct Covariance {
    /// Each parameter's row of `root`, and what it was scaled by.
    places: Vec<Option<(usize, f64)>>,
    root: Symmetric,
}

impl Covariance {
    /// Returns `None` if the information, with `ridge` added to its diagonal, is singular.
    pub fn new(
        information: &Symmetric,
        is_estimated: impl Fn(usize) -> bool,
        ridge: impl Fn(usize) -> f64,
    ) -> Option<Self> {
        let kept = (0..information.side).filter(|&index| is_estimated(index));
        let kept: Vec<(usize, f64)> =
            kept.map(|index| (index, (information.at(index, index) + ridge(index)).powf(-0.5))).collect();
        let scaled = Symmetric::from_rows(kept.len(), |a, row| {
            row.iter_mut()
                .zip(&kept[a..])
                .for_each(|(entry, (other, scale))| *entry = information.at(kept[a].0, *other) * kept[a].1 * scale);
            row[0] = 1.0;
        });
        let mut places = vec![None; information.side];
        kept.iter().enumerate().for_each(|(row, &(index, scale))| places[index] = Some((row, scale)));
        let factor = scaled.cholesky().filter(|_| kept.iter().all(|(_, scale)| scale.is_finite()))?;
        Some(Self { places, root: factor.inverse_factor() })
    }

    /// The standard error of Σ factor·θ[index].
    pub fn deviation(&self, terms: impl IntoIterator<Item = (usize, f64)>) -> f64 {
        let mut image = vec![0.0; self.root.side];
        for ((row, scale), factor) in
            terms.into_iter().filter_map(|(index, factor)| Some((self.places[index]?, factor)))
        {
            add_scaled(factor * scale, self.root.row(row), &mut image[row..]);
        }
        dot(&image, &image).sqrt()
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
    pub fn estimate(&self, output: usize, feature: Option<usize>) -> Estimate {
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

    /// The (output, feature) of the strongest non-zero coefficients: by |z| where there is one, else by size.
    pub fn strongest(&self, count: usize) -> Vec<(usize, usize)> {
        let error = |(k, j): (usize, usize)| self.standard_errors.as_ref().and_then(|errors| errors.coefficients[k][j]);
        let strength = |&(k, j): &(usize, usize)| (self.coefficients[k][j] / error((k, j)).unwrap_or(1.0)).abs();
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
