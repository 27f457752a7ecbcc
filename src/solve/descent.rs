//! Batch gradient descent, θ ← θ − α∇F.

use super::curvature::factored::{ColumnInverse, Hessian};
use super::objective::{Objective, Point};
use super::{Solution, Status, line_search};
use crate::Result;
use crate::engine::Want;
use crate::error::bad_input;
use crate::linalg::{add_scaled, dot};

/// How gradient descent sizes its steps.
#[derive(Clone, Debug)]
pub enum Descent {
    /// Centres and scales the columns, and picks α for each step by Barzilai and Borwein's rule.
    Automatic,
    /// The textbook loop: a fixed α, on the columns in the data's own units, for every step allowed.
    Fixed {
        /// α.
        learning_rate: f64,
        /// The (shift, scale) that took each column into working units.
        units: Vec<(f64, f64)>,
    },
}

pub fn minimise(mut objective: Objective, descent: &Descent, optimum: &Solution) -> Result<Solution> {
    let zero = vec![0.0; objective.shape().parameters()];
    let mut point = objective.finite_at(&zero, Want::Curvature)?;
    objective.record(&point);
    let (problem, steps) = (objective.problem.clone(), objective.settings.max_iterations);
    objective.passes += optimum.passes;
    let mut is_slow = false;
    let mut stuck = false;

    if let Descent::Fixed { learning_rate, units } = descent {
        let rate = |j: usize, scale: f64| if problem.held[j] { 0.0 } else { learning_rate / (scale * scale) };
        let origins = units.iter().map(|(shift, scale)| -shift * scale).collect();
        let rates = (1..).zip(units).map(|(j, &(_, scale))| rate(j, scale)).collect();
        let scaling = ColumnInverse::diagonal(rate(0, 1.0), origins, rates);
        for _ in 0..steps {
            scaling.solve(&mut point.gradient);
            add_scaled(-1.0, &point.gradient, &mut point.theta);
            point = objective.at(point.theta, Want::Gradient)?;
            if !point.is_finite() {
                bad_input!("gradient descent diverged. Lower --learning-rate, or leave it out to have it chosen");
            }
            objective.record(&point);
        }
    } else {
        let hessian = Hessian::new(&mut point, None, &problem, objective.shape().weight());
        let scaling = ColumnInverse::new(&hessian, &problem);
        let mut rate = 1.0;
        while objective.iterations() < steps && !stuck {
            let mut step: Vec<f64> = point.gradient.iter().map(|gradient| -rate * gradient).collect();
            scaling.solve(&mut step);
            let slope = dot(&point.gradient, &step);
            is_slow |= -slope <= objective.allowed_gap(point.value, objective.settings.tolerance);
            if is_slow && verdict(&objective, &point, optimum).is_some() {
                break;
            }
            match line_search::search(&mut objective, &point, &step, slope, Want::Gradient)? {
                Some(accepted) if slope < 0.0 => {
                    let flattening = slope / (slope - dot(&accepted.point.gradient, &step));
                    rate *= accepted.length * if flattening > 0.0 { flattening.min(1e3) } else { 2.0 };
                    point = accepted.point;
                    objective.record(&point);
                }
                _ => stuck = true,
            }
        }
    }

    let status = verdict(&objective, &point, optimum).unwrap_or(if stuck { Status::Stalled } else { Status::MaxIter });
    Ok(objective.conclude(point, status))
}

fn verdict(objective: &Objective, point: &Point, optimum: &Solution) -> Option<Status> {
    // ∇F·(θ − θ*) bounds the gap from above, and keeps its digits where two values of F would not.
    let gap = dot(&point.gradient, &point.theta) - dot(&point.gradient, &optimum.coefficients);
    let close = gap <= 0.8 * objective.allowed_gap(optimum.objective, objective.settings.tolerance);
    Some(optimum.status).filter(|&status| status == Status::Separated || (status == Status::Converged && close))
}
