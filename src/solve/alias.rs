//! Finds the columns that earlier ones determine.

use super::curvature::factored::{ColumnInverse, Hessian};
use super::newton::LEAST_F32_PIVOT;
use super::objective::Objective;
use super::sizes::{MOST_PARAMETERS, gram_rate};
use super::{Problem, Settings};
use crate::Result;
use crate::engine::sieve::{Part, Sieve};
use crate::engine::{Engine, Gram, Request, Want};
use crate::linalg::{Symmetric, add_scaled, dot};
use crate::matrix::Recombination;

/// A column is aliased if the earlier ones leave less than 1e-7 of its standard deviation.
const LEAST_VARIANCE: f64 = 1e-14;
/// A dense column of which they leave less than this share of its square is replaced by what they leave.
const NEARLY_ALIASED: f64 = 1e-6;

/// What the search found.
pub struct Aliases {
    pub columns: Vec<usize>,
    /// For those that are nearly aliased.
    pub recombination: Recombination,
    /// The least share of another column's square that the ones before it leave, without that and with it.
    pub smallest_pivot: f64,
    pub smallest_recombined_pivot: f64,
    pub passes: f64,
}

impl Aliases {
    pub fn none() -> Self {
        let recombination = Recombination::default();
        Self { columns: Vec::new(), recombination, smallest_pivot: 1.0, smallest_recombined_pivot: 1.0, passes: 0.0 }
    }
}

/// Those of the columns in `order` that the intercept and the ones before them determine.
pub fn aliased(
    engine: &dyn Engine,
    sieve: &dyn Sieve,
    problem: &Problem,
    order: &[usize],
    settings: Settings,
) -> Result<Aliases> {
    if engine.shape().columns > MOST_PARAMETERS {
        return Ok(Aliases::none());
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
        return Ok(Aliases { passes: objective.passes, ..Aliases::none() });
    }
    let pooled = Want::Gram(Gram { by_class: false, ..Gram::EXACT });
    let request = Request::in_f64(&zero, pooled);
    let exact = sieve.engine(Part::Span)?.sum(request, settings.cancel)?.gram;
    Ok(Aliases {
        passes: objective.passes + 3.0,
        ..eliminate(&exact, order, !problem.held[0], engine.shape().dense_columns)
    })
}

/// A Cholesky factorisation in the given order, which passes over each column that has nothing left.
fn eliminate(gram: &Symmetric, order: &[usize], has_intercept: bool, dense_columns: usize) -> Aliases {
    let size = |j: usize| gram.at(j, j).sqrt();
    let mut found = Aliases::none();
    let mut kept = Vec::<usize>::new();
    // Row i of the lower factor, for columns scaled to unit size.
    let mut factor: Vec<Vec<f64>> = Vec::new();
    for j in has_intercept.then_some(0).into_iter().chain(order.iter().map(|j| 1 + j)) {
        let mut row: Vec<f64> = Vec::with_capacity(kept.len() + 1);
        for (i, (&other, above)) in kept.iter().zip(&factor).enumerate() {
            let product = gram.at(j, other) / size(j) / size(other);
            row.push((product - dot(&row, &above[..i])) / above[i]);
        }
        let left = if size(j) > 0.0 { 1.0 - dot(&row, &row) } else { 0.0 };
        if left < NEARLY_ALIASED {
            let coefficients = regression(&factor, &row);
            let variance = if has_intercept { 1.0 - row[0] * row[0] } else { 1.0 };
            // What rounding alone can leave of a column grows with the square of the coefficients that explain it.
            let rounding = 16.0 * f64::EPSILON * (1.0 + dot(&coefficients, &coefficients));
            // For a column of zeros both bounds are NaN, and `max` then gives 0.
            if left <= (LEAST_VARIANCE * variance).max(rounding).max(0.0) {
                found.columns.push(j - 1);
                continue;
            }
            found.smallest_pivot = found.smallest_pivot.min(left);
            if j <= dense_columns {
                let terms =
                    kept.iter().zip(coefficients).map(|(&other, share)| (other, -share * size(j) / size(other)));
                // The last comes first, while the columns that explain it are still as they were.
                found.recombination.additions.insert(0, (j, terms.collect()));
            } else {
                found.smallest_recombined_pivot = found.smallest_recombined_pivot.min(left);
            }
        }
        row.push(left.sqrt());
        factor.push(row);
        kept.push(j);
    }
    found
}

/// A column's coefficients on the earlier ones, given its row of the factor.
fn regression(factor: &[Vec<f64>], row: &[f64]) -> Vec<f64> {
    let mut coefficients = row.to_vec();
    for (i, above) in factor.iter().enumerate().rev() {
        coefficients[i] /= above[i];
        add_scaled(-coefficients[i], &above[..i], &mut coefficients[..i]);
    }
    coefficients
}
