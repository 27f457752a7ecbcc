//! Standard errors from the exact Hessian, alone or as a sandwich.

use crate::linalg::{self, SparseVector, Symmetric, Threads, add_scaled, view, view_mut};

/// Rounding can make the information indefinite along a direction that only certain rows bear on. With one of these on
/// its unit diagonal, that direction gets a huge error and the others keep theirs.
const JITTERS: [f64; 4] = [0.0, 1e-15, 1e-14, 1e-13];

/// The covariance of the parameters that were estimated. With RRᵀ for the inverse of the information, it is RRᵀ itself
/// or, with M for the covariance of the gradient, the sandwich R(RᵀMR)Rᵀ.
pub struct FactoredCovariance {
    /// The parameter of each row of R, and what it was scaled by.
    kept: Vec<(usize, f64)>,
    /// Those without any information, since all rows that bear on them are certain.
    flat: Vec<(usize, f64)>,
    root: Symmetric,
    /// R(RᵀMR), row by row.
    filling: Option<Vec<f64>>,
}

impl FactoredCovariance {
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

    /// Whether Σ factor·θ[index] has a part without any information.
    pub fn is_flat_along(&self, terms: &[(usize, f64)]) -> bool {
        terms.iter().any(|&(index, _)| self.flat.binary_search_by_key(&index, |flat| flat.0).is_ok())
    }

    /// The covariance of such sums, each row up to the diagonal.
    pub fn between(&self, combinations: &[&SparseVector]) -> Vec<Vec<f64>> {
        let side = self.kept.len();
        let count = combinations.len();
        if side == 0 {
            return (1..=count).map(|length| vec![0.0; length]).collect();
        }
        let mut images = vec![0.0; count * side];
        let mut filled = vec![0.0; if self.filling.is_some() { count * side } else { 0 }];
        for (number, terms) in combinations.iter().enumerate() {
            for &(index, factor) in *terms {
                let Ok(row) = self.kept.binary_search_by_key(&index, |kept| kept.0) else { continue };
                let factor = factor * self.kept[row].1;
                add_scaled(factor, self.root.row(row), &mut images[number * side + row..]);
                if let Some(filling) = &self.filling {
                    add_scaled(factor, &filling[row * side..][..side], &mut filled[number * side..]);
                }
            }
        }
        let others = view(if self.filling.is_some() { &filled } else { &images }, count, side, side);
        let mut products = vec![0.0; count * count];
        let out = view_mut(&mut products, count, count, count);
        linalg::multiply(out, view(&images, count, side, side), others.transpose(), Threads::for_side(side));
        (0..count).map(|row| products[row * count..][..=row].to_vec()).collect()
    }
}
