//! Standard errors from the exact Hessian.

use crate::linalg::{Symmetric, Threads, add_scaled, dot};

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
        let factor = scaled
            .cholesky(Threads::for_side(information.side))
            .filter(|_| kept.iter().all(|(_, scale)| scale.is_finite()))?;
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
