//! Dense data with thousands of correlated columns. The conditions for an optimum are checked from the formula.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, devices, duality_gap, numbers};
use wlogit::{Options, Penalty, Status};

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
            let (fit, gap) = (&model.fit, duality_gap(&problem, &model, 0.5, l1_ratio));
            assert!(
                fit.status == Status::Converged && fit.iterations < 80 && gap < 1e-6,
                "{columns} columns: gap {gap}, {fit:?}"
            );
        }
    }
}

#[test]
fn thousands_of_correlated_columns_need_no_whole_hessian() {
    let problem = factors(2_400, 2_600, 2);
    let options = Options { penalty: Penalty::C(0.002), tolerance: 1e-10, ..Options::default() };
    let model = wlogit::train(&problem.source(false), &options).unwrap().model;
    let (fit, gap) = (&model.fit, duality_gap(&problem, &model, 0.002, 0.0));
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
