//! Finds the columns that earlier ones determine.

use super::curvature::factored::{ColumnInverse, Hessian};
use super::newton::LEAST_F32_PIVOT;
use super::objective::Objective;
use super::sizes::{MOST_PARAMETERS, gram_rate};
use super::{Problem, Settings};
use crate::Result;
use crate::engine::{Engine, Gram, Precision, Want};
use crate::linalg::{Symmetric, add_scaled, dot};

/// A column is aliased if the earlier ones leave less than 1e-7 of its standard deviation.
const LEAST_VARIANCE: f64 = 1e-14;

/// Those of the columns in `order` that the intercept and the ones before them determine, and the passes that it took.
pub fn aliased(
    engine: &dyn Engine,
    problem: &Problem,
    order: &[usize],
    settings: Settings,
) -> Result<(Vec<usize>, f64)> {
    if engine.shape().columns > MOST_PARAMETERS {
        return Ok((Vec::new(), 0.0));
    }
    let unpenalised = Problem { held: problem.held.clone(), ..Problem::unpenalised(engine.shape().columns) };
    let mut objective = Objective::new(engine, &unpenalised, settings);
    let (zero, weight) = (vec![0.0; engine.shape().parameters()], engine.shape().weight());
    // Columns that are independent in a sample are independent in the data. Most data is cleared this way.
    let rate = gram_rate(engine, weight / 4.0);
    let gram = Gram { rate, seed: crate::random::derive(settings.seed, 1), by_class: false, ..Gram::EXACT };
    let mut point = objective.finite_at(&zero, Want::Gram(gram))?;
    point.hx = point.gram.row(0).to_vec();
    point.hxx = (0..point.gram.side).map(|j| point.gram.at(j, j)).collect();
    let hessian = Hessian::new(&mut point, None, &unpenalised, weight);
    let smallest_pivot = ColumnInverse::new(&hessian, &unpenalised).smallest_pivot();
    if order.iter().all(|&j| point.hxx[1 + j] > 0.0) && smallest_pivot > 10.0 * LEAST_F32_PIVOT {
        return Ok((Vec::new(), objective.passes));
    }
    let mut exact = hessian.gram;
    if gram.rate.is_finite() || objective.precision != Precision::Double {
        objective.precision = Precision::Double;
        exact = objective.finite_at(&zero, Want::Gram(Gram { by_class: false, ..Gram::EXACT }))?.gram;
    }
    Ok((eliminate(&exact, order, !problem.held[0]), objective.passes))
}

/// A Cholesky factorisation in the given order, which passes over each column that has nothing left.
fn eliminate(gram: &Symmetric, order: &[usize], has_intercept: bool) -> Vec<usize> {
    let (mut kept, mut aliased) = (Vec::<usize>::new(), Vec::new());
    // Row i of the lower factor, for columns scaled to unit size.
    let mut factor: Vec<Vec<f64>> = Vec::new();
    for j in has_intercept.then_some(0).into_iter().chain(order.iter().map(|j| 1 + j)) {
        let mut row: Vec<f64> = Vec::with_capacity(kept.len() + 1);
        for (i, (&other, above)) in kept.iter().zip(&factor).enumerate() {
            let product = gram.at(j, other) / gram.at(j, j).sqrt() / gram.at(other, other).sqrt();
            row.push((product - dot(&row, &above[..i])) / above[i]);
        }
        let left = 1.0 - dot(&row, &row);
        let variance = if has_intercept && j > 0 { 1.0 - row[0] * row[0] } else { 1.0 };
        if gram.at(j, j) > 0.0 && (left > 1e-6 || left > (LEAST_VARIANCE * variance).max(rounding(&factor, &row))) {
            row.push(left.sqrt());
            factor.push(row);
            kept.push(j);
        } else {
            aliased.push(j - 1);
        }
    }
    aliased
}

/// What rounding alone can leave of a column: it grows with the square of the coefficients that explain it.
fn rounding(factor: &[Vec<f64>], row: &[f64]) -> f64 {
    let mut coefficients = row.to_vec();
    for (i, above) in factor.iter().enumerate().rev() {
        coefficients[i] /= above[i];
        add_scaled(-coefficients[i], &above[..i], &mut coefficients[..i]);
    }
    16.0 * f64::EPSILON * (1.0 + dot(&coefficients, &coefficients))
}
