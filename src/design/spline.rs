//! Cubic B-splines.

use serde::{Deserialize, Serialize};

/// The B-splines on some knots, without the first, which the intercept stands in for. They are flat outside the knots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spline {
    /// In order. The first and the last come four times.
    pub knots: Vec<f64>,
}

impl Spline {
    /// The degree of the polynomials.
    pub const DEGREE: usize = 3;

    /// Inner knots that are not strictly between the ends would add nothing, and are left out.
    pub fn new(least: f64, inner: &[f64], greatest: f64) -> Self {
        let mut knots = vec![least; Self::DEGREE + 1];
        knots.extend(inner.iter().filter(|&&knot| least < knot && knot < greatest));
        knots.extend([greatest; Self::DEGREE + 1]);
        Self { knots }
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.knots.len() - Self::DEGREE - 2
    }

    /// Whether the knots are as [`Self::new`] makes them.
    pub fn is_consistent(&self) -> bool {
        let [least, .., greatest] = self.knots[..] else { return false };
        self.knots.is_sorted() && *self == Self::new(least, &self.knots, greatest)
    }

    /// For each feature, the c with Σ cᵢuⁱ for its value at the share u of the way between two neighbouring knots.
    pub fn cubics(&self, from: f64, to: f64) -> Vec<[f64; 4]> {
        // Four values inside settle a cubic. A feature may jump at a knot that comes four times.
        let shares = [0.125, 0.375, 0.625, 0.875];
        let mut cubics = vec![[0.0; 4]; self.width()];
        let places = shares.map(|u| from + u * (to - from));
        let shares = places.map(|x| (x - from) / (to - from));
        for (i, x) in places.into_iter().enumerate() {
            let [a, b, c] = [1, 2, 3].map(|next| shares[(i + next) % 4]);
            let size = (shares[i] - a) * (shares[i] - b) * (shares[i] - c);
            let lagrange = [-a * b * c, a * b + a * c + b * c, -(a + b + c), 1.0];
            self.for_each_at(x, |feature, value| {
                crate::linalg::add_scaled(value / size, &lagrange, &mut cubics[feature])
            });
        }
        cubics
    }

    /// Calls `visit(feature, value)` for the features that may be non-zero at x, by Cox and de Boor's recursion.
    #[inline]
    pub fn for_each_at(&self, x: f64, mut visit: impl FnMut(usize, f64)) {
        let t = &self.knots;
        if t[0] == t[t.len() - 1] {
            return;
        }
        let x = x.clamp(t[0], t[t.len() - 1]);
        // t[i] ≤ x < t[i + 1], but the last interval is closed.
        let i = t[..t.len() - Self::DEGREE - 1].partition_point(|&knot| knot <= x) - 1;
        let mut basis = [1.0, 0.0, 0.0, 0.0];
        for degree in 1..=Self::DEGREE {
            let mut carried = 0.0;
            for r in 0..degree {
                let low = t[i + r + 1 - degree];
                let high = t[i + r + 1];
                let share = basis[r] / (high - low);
                basis[r] = carried + (high - x) * share;
                carried = (x - low) * share;
            }
            basis[degree] = carried;
        }
        for (r, value) in basis.into_iter().enumerate() {
            if let Some(feature) = (i + r).checked_sub(Self::DEGREE + 1) {
                visit(feature, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn without_inner_knots_it_is_bernsteins_polynomials() {
        for (x, u) in [(1.0, 0.0), (2.0, 0.25), (5.0, 1.0), (9.0, 1.0), (-3.0, 0.0)] {
            let mut found = [0.0; 3];
            super::Spline::new(1.0, &[], 5.0).for_each_at(x, |feature, value| found[feature] = value);
            assert_eq!(found, [3.0 * u * (1.0 - u) * (1.0 - u), 3.0 * u * u * (1.0 - u), u * u * u]);
        }
    }
}
