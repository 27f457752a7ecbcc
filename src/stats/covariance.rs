//! Standard errors from the exact Hessian, alone or as a sandwich.

use crate::linalg::{self, Symmetric, Threads, add_scaled, dot, view, view_mut};

/// Rounding can make the information indefinite along a direction that only certain rows bear on. With one of these on
/// its unit diagonal, that direction gets a huge error and the others keep theirs.
const JITTERS: [f64; 4] = [0.0, 1e-15, 1e-14, 1e-13];

/// The covariance of the parameters that were estimated. With RRᵀ for the inverse of the information, it is RRᵀ itself
/// or, with M for the covariance of the gradient, the sandwich R(RᵀMR)Rᵀ.
pub struct Covariance {
    /// The parameter of each row of R, and what it was scaled by.
    kept: Vec<(usize, f64)>,
    /// Those without any information, since all rows that bear on them are certain.
    flat: Vec<(usize, f64)>,
    root: Symmetric,
    /// R(RᵀMR), row by row.
    filling: Option<Vec<f64>>,
}

impl Covariance {
    /// `estimated` is in ascending order. Returns `None` if the information is singular on them.
    pub fn new(information: &Symmetric, estimated: &[usize]) -> Option<Self> {
        let scaled = estimated.iter().map(|&index| (index, information.at(index, index).powf(-0.5)));
        let (kept, flat): (Vec<_>, Vec<_>) = scaled.partition(|(_, scale)| scale.is_finite());
        let factor = JITTERS.into_iter().find_map(|jitter| {
            let scaled = Symmetric::from_rows(kept.len(), |a, row| {
                for (entry, &(other, scale)) in row.iter_mut().zip(&kept[a..]) {
                    *entry = information.at(kept[a].0, other) * kept[a].1 * scale;
                }
                row[0] = 1.0 + jitter;
            });
            scaled.cholesky(Threads::for_side(kept.len()))
        });
        let root = factor?.inverse_factor();
        Some(Self { kept, flat, root, filling: None })
    }

    /// Makes it the sandwich with M = unit²·squares.
    pub fn sandwich(&mut self, squares: &Symmetric, unit: f64) {
        let side = self.kept.len();
        let threads = Threads::for_side(side);
        let mut product = linalg::tabulate(side * side, |cell| {
            let [(a, first), (b, second)] = [self.kept[cell / side], self.kept[cell % side]];
            squares.at(a, b) * (unit * first) * (unit * second)
        });
        let root = view(&self.root.values, side, side, side);
        let mut next = vec![0.0; side * side];
        linalg::multiply(view_mut(&mut next, side, side, side), view(&product, side, side, side), root, threads);
        linalg::multiply(
            view_mut(&mut product, side, side, side),
            root.transpose(),
            view(&next, side, side, side),
            threads,
        );
        linalg::multiply(view_mut(&mut next, side, side, side), root, view(&product, side, side, side), threads);
        self.filling = Some(next);
    }

    /// The standard error of Σ factor·θ[index], if it is finite.
    pub fn deviation(&self, terms: &[(usize, f64)]) -> Option<f64> {
        let side = self.kept.len();
        let mut image = vec![0.0; side];
        let mut filled = vec![0.0; side];
        for &(index, factor) in terms {
            if self.flat.binary_search_by_key(&index, |flat| flat.0).is_ok() {
                return None;
            }
            let Ok(row) = self.kept.binary_search_by_key(&index, |kept| kept.0) else { continue };
            let factor = factor * self.kept[row].1;
            add_scaled(factor, self.root.row(row), &mut image[row..]);
            if let Some(filling) = &self.filling {
                add_scaled(factor, &filling[row * side..], &mut filled);
            }
        }
        let variance = dot(&image, if self.filling.is_some() { &filled } else { &image }).abs();
        variance.is_finite().then(|| variance.sqrt())
    }
}
