//! Firth's penalised likelihood for two classes: the summed loss less ½ ln det H, which always has a finite minimum.
//!
//! The steps are those of L-BFGS on top of the exact H⁻¹. With many rows the penalty barely curves, so they are Newton's.

use super::{Problem, Progress, Search, Settings, Solution, Status, minimise};
use crate::Result;
use crate::engine::{Gram, Request, Want};
use crate::linalg::{self, Cholesky, Symmetric, Threads};

/// The fit starts at the optimum under a normal prior with this deviation, in working units.
const START_DEVIATION: f64 = 2.5;
const START_TOLERANCE: f64 = 1e-11;
/// It ends when the next step's squared length, in standard errors, is below this times the number of rows.
const LEAST_STEP: f64 = 1e-17;
/// No step is longer than this many standard errors, or it could leave for where H underflows.
const LONGEST_STEP: f64 = 5.0;
/// Rounding may raise the objective by this share.
const ROUNDING: f64 = 1e-12;
const MOST_HALVINGS: usize = 30;
const REMEMBERED_STEPS: usize = 8;

struct Point {
    theta: Vec<f64>,
    loss: f64,
    value: f64,
    /// That of the loss, until the penalty's has been added.
    gradient: Vec<f64>,
    information: Symmetric,
    /// Of the information, with the identity for what is held.
    factor: Cholesky,
}

/// `None` where H is singular.
fn point_at(search: Search, theta: Vec<f64>) -> Result<Option<Point>> {
    let sums = search.engine.sum(Request::in_f64(&theta, Want::Gram(Gram::EXACT)), search.settings.cancel)?;
    let held = &search.problem.held;
    let free = Symmetric::from_rows(held.len(), |i, row| {
        for (j, entry) in (i..).zip(row) {
            *entry = if held[i] || held[j] { f64::from(i == j) } else { sums.gram.at(i, j) };
        }
    });
    Ok(free.cholesky(Threads::for_side(held.len())).map(|factor| Point {
        theta,
        loss: sums.loss,
        value: sums.loss - 0.5 * factor.log_determinant(),
        gradient: sums.gradient,
        information: sums.gram,
        factor,
    }))
}

fn add_penalty_gradient(search: Search, point: &mut Point) -> Result<()> {
    let held = || (0..point.theta.len()).filter(|&j| search.problem.held[j]);
    let mut root = point.factor.inverse_factor();
    for j in held() {
        root.row_mut(j)[0] = 0.0;
    }
    linalg::add_scaled(-1.0, &search.sieve.leverage_sums(&point.theta, &root)?, &mut point.gradient);
    for j in held() {
        point.gradient[j] = 0.0;
    }
    Ok(())
}

/// The two-loop recursion. Each pair is a step and its change in the gradient.
fn direction(point: &Point, pairs: &[[Vec<f64>; 2]]) -> Vec<f64> {
    let mut direction = Vec::from_iter(point.gradient.iter().map(|entry| -entry));
    let mut shares = Vec::new();
    for [step, change] in pairs.iter().rev() {
        let share = linalg::dot(step, &direction) / linalg::dot(step, change);
        linalg::add_scaled(-share, change, &mut direction);
        shares.push(share);
    }
    point.factor.solve(&mut direction);
    for ([step, change], share) in pairs.iter().zip(shares.into_iter().rev()) {
        linalg::add_scaled(share - linalg::dot(change, &direction) / linalg::dot(step, change), step, &mut direction);
    }
    direction
}

/// The first point along a direction that is no worse. `passes` counts the tries.
fn descend(search: Search, from: &Point, direction: &[f64], mut share: f64, passes: &mut f64) -> Result<Option<Point>> {
    for _ in 0..MOST_HALVINGS {
        let mut theta = from.theta.clone();
        linalg::add_scaled(share, direction, &mut theta);
        *passes += 1.0;
        let point = point_at(search, theta)?;
        if point.as_ref().is_some_and(|point| point.value <= from.value + ROUNDING * (from.loss + from.value.abs())) {
            return Ok(point);
        }
        share /= 2.0;
    }
    Ok(None)
}

/// The objective is divided by the weight of all rows, and its determinant is that of working units.
pub fn firth(search: Search) -> Result<Solution> {
    let shape = search.engine.shape();
    let weight = shape.weight();
    let mut ridge = vec![1.0 / (weight * START_DEVIATION.powi(2)); 1 + shape.columns];
    ridge[0] = 0.0;
    let quiet = Settings { tolerance: START_TOLERANCE, progress: &|_| {}, ..search.settings };
    let start = minimise(
        search.engine,
        &Problem { ridge, ..search.problem.clone() },
        search.guess.map(<[f64]>::to_vec),
        quiet,
    )?;
    let Some(mut point) = point_at(search, start.coefficients.clone())? else {
        return Ok(Solution { status: Status::Stalled, information: None, ..start });
    };
    add_penalty_gradient(search, &mut point)?;

    let mut passes = start.passes + 2.0;
    let mut history = vec![point.value / weight];
    let mut pairs: Vec<[Vec<f64>; 2]> = Vec::new();
    let status = loop {
        let direction = direction(&point, &pairs);
        let squared_length = -linalg::dot(&direction, &point.gradient);
        if squared_length.abs() <= LEAST_STEP * shape.rows as f64 {
            break Status::Converged;
        } else if history.len() > search.settings.max_iterations {
            break Status::MaxIter;
        }
        let share = (LONGEST_STEP / squared_length.sqrt()).min(1.0);
        let Some(mut next) = descend(search, &point, &direction, share, &mut passes)? else { break Status::Stalled };
        add_penalty_gradient(search, &mut next)?;
        passes += 1.0;
        let difference = |a: &[f64], b: &[f64]| linalg::tabulate(a.len(), |j| a[j] - b[j]);
        let pair = [difference(&next.theta, &point.theta), difference(&next.gradient, &point.gradient)];
        if linalg::dot(&pair[0], &pair[1]) > 0.0 {
            pairs.push(pair);
            pairs.drain(..pairs.len().saturating_sub(REMEMBERED_STEPS));
        }
        point = next;
        (search.settings.progress)(Progress { iteration: history.len(), objective: point.value / weight });
        history.push(point.value / weight);
    };
    Ok(Solution {
        coefficients: point.theta,
        status,
        objective: point.value / weight,
        loss: point.loss / weight,
        history,
        passes,
        information: Some(point.information),
        ..start
    })
}
