//! What a model keeps of the uncertainty of its estimates, and of the data behind them.

use serde::{Deserialize, Serialize};

/// Laid out as the estimates are. A parameter that has no estimate, or is held at zero, has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandardErrors {
    /// Of the coefficients.
    pub coefficients: Vec<Vec<Option<f64>>>,
    /// Of the intercepts.
    pub intercepts: Vec<Option<f64>>,
}

/// How standard errors were found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// From the inverse of the Hessian. A weight counts observations.
    #[default]
    Hessian,
    /// The sandwich, times n/(n − 1). Each row is one observation, and the scale of the weights does not matter.
    Sandwich,
    /// The sandwich as it is, known as HC0.
    Robust,
    /// The sandwich over G clusters, times G/(G − 1).
    Clustered,
}

impl ErrorKind {
    pub(super) fn is_usual(&self) -> bool {
        *self == Self::Hessian
    }
}

/// The covariance of the parameters that have a standard error, in the data's units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Covariance {
    /// In ascending order. Each is a position in `[intercept, coefficients…]` of all outputs, one after the other.
    pub parameters: Vec<usize>,
    /// A row for each of them, up to the diagonal.
    pub lower: Vec<Vec<f64>>,
}

impl Covariance {
    /// The entry of two rows, in either order.
    pub fn at(&self, a: usize, b: usize) -> f64 {
        self.lower[a.max(b)][a.min(b)]
    }

    /// The standard error of a function with this gradient by all parameters.
    pub fn deviation(&self, gradient: &[f64]) -> f64 {
        let own = Vec::from_iter(self.parameters.iter().map(|&parameter| gradient[parameter]));
        let mut variance = 0.0;
        for (a, row) in self.lower.iter().enumerate() {
            variance += own[a] * (2.0 * crate::linalg::dot(&row[..a], &own[..a]) + row[a] * own[a]);
        }
        variance.sqrt()
    }

    /// `count` is the number of all parameters.
    pub(super) fn is_consistent(&self, count: usize) -> bool {
        self.parameters.len() == self.lower.len()
            && self.parameters.iter().all(|&parameter| parameter < count)
            && self.lower.iter().enumerate().all(|(a, row)| row.len() == a + 1)
    }
}

/// Weighted facts of the training data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    /// The weight of each class.
    pub class_weights: Vec<f64>,
    /// The mean of each feature.
    pub means: Vec<f64>,
    /// Its standard deviation.
    pub deviations: Vec<f32>,
}
