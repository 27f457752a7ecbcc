//! Dense data with thousands of correlated columns. The conditions for an optimum are checked from the formula.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, devices, numbers};
use wlogit::{Model, Options, Penalty, Status};

/// A few factors run through all columns, as in gene expression or embeddings.
fn factors(rows: usize, columns: usize, classes: usize) -> Problem {
    let (mut problem, mut rng) = (Problem::with(3, rows, 8, classes, 1.0), Rng(4));
    let loadings = rng.normals(8 * columns, 1.0);
    for x in &mut problem.x {
        *x = loadings
            .chunks(8)
            .map(|row| row.iter().zip(&*x).map(|(a, x)| a * x).sum::<f64>() + rng.normal() + 5.0)
            .collect();
    }
    problem
}

/// The duality gap, relative to the objective. It bounds the distance from the optimum, if the intercepts are right.
fn gap(problem: &Problem, model: &Model, c: f64, l1_ratio: f64) -> f64 {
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

#[test]
fn wide_fits_reach_the_optimum_in_few_steps() {
    for (rows, columns, classes, l1_ratio) in
        [(80, 4_000, 2, 0.0), (60, 700, 3, 0.0), (80, 4_000, 2, 0.9), (60, 700, 3, 0.5)]
    {
        let problem = factors(rows, columns, classes);
        for device in devices() {
            let options =
                Options { penalty: Penalty::C(0.5), l1_ratio, tolerance: 1e-10, device, ..Options::default() };
            let model = wlogit::train(&problem.source(false), &options).unwrap().model;
            let (fit, gap) = (&model.fit, gap(&problem, &model, 0.5, l1_ratio));
            assert!(
                fit.status == Status::Converged && fit.iterations < 80 && gap < 1e-6,
                "{columns} columns: gap {gap}, {fit:?}"
            );
        }
    }
}

#[test]
fn a_tall_fit_has_the_whole_hessian_of_thousands_of_columns() {
    let problem = factors(2_400, 2_600, 2);
    let options = Options { penalty: Penalty::C(0.002), tolerance: 1e-10, ..Options::default() };
    let model = wlogit::train(&problem.source(false), &options).unwrap().model;
    let (fit, gap) = (&model.fit, gap(&problem, &model, 0.002, 0.0));
    assert!(fit.status == Status::Converged && fit.iterations < 100 && gap < 1e-6, "gap {gap}, {fit:?}");
}

/// A budget that has no room for the span of the rows makes the solver work on the columns themselves.
#[test]
fn the_span_of_the_rows_keeps_levels_weights_offsets_and_folds() {
    let (problem, sandbox) = (factors(60, 300, 2), Sandbox::new());
    let extras = |row: usize| format!(",v{},{},{}\n", row % 4, 1 + row % 3, row % 5);
    let lines = problem.csv().lines().enumerate().map(|(row, line)| line.to_owned() + &extras(row)).collect::<String>();
    sandbox.write("d.csv", lines.replacen(&extras(0), ",g,w,o\n", 1));
    for flags in ["--weights w --offset o --lambda 0.5", "--no-intercept --C 0.01", "--cv 3"] {
        let [narrow, wide] =
            ["", "--memory 400kB"].map(|budget| sandbox.json(&format!("train d.csv --target y {flags} {budget}")));
        assert!(narrow["fit"]["passes"] != wide["fit"]["passes"]);
        assert_all_near(&numbers(&narrow["fit"]["objective"]), &numbers(&wide["fit"]["objective"]), 1e-9, flags);
        let (found, expected) = (numbers(&narrow["coefficients"]), numbers(&wide["coefficients"]));
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-7), "{flags}");
    }
}
