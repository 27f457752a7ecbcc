//! A bound on the distance from the optimum, from the formula, for any number of classes.

use super::Problem;
use wlogit::Model;

/// The duality gap, relative to the objective. It bounds the distance from the optimum, if the intercepts are right.
pub fn duality_gap(problem: &Problem, model: &Model, c: f64, l1_ratio: f64) -> f64 {
    let (rows, outputs) = (problem.y.len() as f64, model.outputs());
    let (ridge, lasso) = ((1.0 - l1_ratio) / (c * rows), l1_ratio / (c * rows));
    let (mut loss, mut gradient) = (0.0, vec![vec![0.0; 1 + problem.columns()]; outputs]);
    for (x, &y) in problem.x.iter().zip(&problem.y) {
        let logit =
            |k: usize| model.intercepts[k] + x.iter().zip(&model.coefficients[k]).map(|(x, w)| x * w).sum::<f64>();
        let odds =
            Vec::from_iter((outputs == 1).then_some(1.0).into_iter().chain((0..outputs).map(|k| logit(k).exp())));
        let total: f64 = odds.iter().sum();
        loss -= (odds[y] / total).ln() / rows;
        for (class, gradient) in (odds.len() - outputs..).zip(&mut gradient) {
            let residual = (odds[class] / total - f64::from(class == y)) / rows;
            gradient.iter_mut().zip([1.0].iter().chain(x)).for_each(|(sum, x)| *sum += residual * x);
        }
    }
    let (mut penalty, mut gap) = (0.0, 0.0);
    for (gradient, w) in gradient.iter().zip(&model.coefficients) {
        assert!(gradient[0].abs() < 1e-4 * loss, "the intercept's gradient is {}", gradient[0]);
        for (g, w) in gradient[1..].iter().zip(w) {
            let own = lasso * w.abs() + 0.5 * ridge * w * w;
            // Fenchel and Young's inequality, for the penalty and its conjugate.
            (penalty, gap) = (penalty + own, gap + own + g * w + (g.abs() - lasso).max(0.0).powi(2) / (2.0 * ridge));
        }
    }
    gap / (loss + penalty)
}
