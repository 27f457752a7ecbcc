//! Data that has no finite optimum: what keeps its estimate, and what has none.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, assert_near, device_names, devices, numbers, theta_of};
use serde_json::json;
use wlogit::{Model, Options, Penalty, Status};

fn fit(problem: &Problem, is_sparse: bool, options: &Options) -> Model {
    wlogit::train(&problem.source(is_sparse), options).unwrap().model
}

/// 8 of 400 unexposed patients die, 1 of 50 exposed, and all 10 who are exposed and in intensive care.
fn patients(code: fn(u8) -> u8) -> String {
    let groups = [(0, 0, 0, 392), (0, 0, 1, 8), (1, 0, 0, 49), (1, 0, 1, 1), (1, 1, 1, 10)];
    let lines = groups.map(|(exposed, care, died, rows)| format!("{exposed},{},{died}\n", code(care)).repeat(rows));
    "exposed,care,died\n".to_owned() + &lines.concat()
}

#[test]
fn the_other_terms_absorb_nothing_of_a_separating_flag_however_it_is_coded() {
    let sandbox = Sandbox::new();
    // Woolf's formula, and the likelihood of 9 deaths in 450.
    let error = f64::sqrt(1.0 / 392.0 + 1.0 / 8.0 + 1.0 / 49.0 + 1.0);
    let supremum = 9.0 * 0.02f64.ln() + 441.0 * 0.98f64.ln();
    let codes: [fn(u8) -> u8; 3] = [|care| care, |care| 1 - care, |care| 1 + care];
    for (number, code) in codes.into_iter().enumerate() {
        sandbox.write("d.csv", patients(code));
        for device in device_names().into_iter().chain(["reference"]) {
            let train = format!("train d.csv -t died --device {device} --json");
            let model = sandbox.ok(&train).says(&["10 rows", "\"care\""]).json();
            let unpenalised = sandbox.fails(&format!("{train} --lambda 0"), 3, &["separated", "\"care\""]).json();
            assert_eq!(
                (&model["penalty"]["columns"], &model["fit"]["status"]),
                (&json!(["care"]), &json!("converged"))
            );
            assert_eq!(
                (&unpenalised["penalty"]["lambda"], &unpenalised["fit"]["status"]),
                (&json!(0.0), &json!("separated"))
            );
            assert_near(numbers(&unpenalised["fit"]["log_loss"])[0], -supremum / 460.0, 1e-8, "the loss");
            for model in [&model, &unpenalised] {
                let errors = &model["standard_errors"];
                assert_near(numbers(&model["coefficients"])[0], 0.0, 1e-8, "the odds ratio is 1");
                assert_near(numbers(&errors["coefficients"][0][0])[0], error, 1e-8, "its error");
                assert_near(numbers(&model["fit"]["log_likelihood"])[0], supremum, 1e-8, "the supremum");
                assert!(errors["coefficients"][0][1].is_null());
                // The intercept is that of the other rows only if they have 0.
                assert_eq!(errors["intercepts"][0].is_null(), number > 0);
            }
            if number < 2 {
                let effect = numbers(&model["coefficients"])[1].abs();
                assert_near(effect, 6.25 * 10.0 / (1.0 + effect.exp() / 49.0), 1e-7, "the optimum under the prior");
            }
        }
    }
}

/// No single column separates: x3 − x0 is 0, or else has the sign of the label.
fn separated_by_a_difference(rows: usize) -> (Problem, impl Fn(usize) -> bool) {
    let mut problem = Problem::new(7, rows, 3);
    let is_separated = |row: usize| row.is_multiple_of(7);
    for (row, (x, &y)) in problem.x.iter_mut().zip(&problem.y).enumerate() {
        let difference = if is_separated(row) { (y as f64 - 0.5) * (1 + row % 3) as f64 } else { 0.0 };
        x.push(x[0] + difference);
    }
    (problem, is_separated)
}

#[test]
fn what_the_other_rows_determine_is_their_optimum() {
    for (rows, is_sparse, gap) in [(700, false, 1.0), (700, true, 1.0), (700, false, 1e-6), (280_000, false, 1.0)] {
        let (mut problem, is_separated) = separated_by_a_difference(rows);
        for x in &mut problem.x {
            x[2] = x[1] + gap * x[2];
        }
        let mut rest = problem.part(|row| !is_separated(row));
        for x in &mut rest.x {
            x.pop();
        }
        let optimum = rest.optimum(&[0.0; 3]);
        let errors = fit(&rest, false, &Options::default()).standard_errors.unwrap().coefficients.concat();
        for device in devices() {
            let model = fit(&problem, is_sparse, &Options { device, ..Options::default() });
            assert_eq!(model.fit.status, Status::Converged);
            assert_eq!(model.penalty.columns.as_deref().unwrap(), ["1", "4"]);
            assert_all_near(&[model.fit.log_likelihood], &[-optimum.objective * rest.y.len() as f64], 1e-6, rows);
            assert_all_near(&[model.fit.log_loss], &[problem.objective_of(&model, &[])], 1e-8, "the model's own loss");
            let w = &model.coefficients[0];
            let found = model.standard_errors.unwrap().coefficients.concat();
            assert_eq!((found[0], found[3]), (None, None));
            for (j, estimate) in [w[0] + w[3], w[1], w[2]].into_iter().enumerate() {
                assert_near(estimate, optimum.theta[1 + j], 0.01 * errors[j].unwrap(), j);
            }
            assert_all_near(
                &[found[1].unwrap(), found[2].unwrap()],
                &[errors[1].unwrap(), errors[2].unwrap()],
                1e-4,
                rows,
            );
        }
    }
}

#[test]
fn a_class_that_a_level_lacks_costs_only_that_coefficient() {
    let sandbox = Sandbox::new();
    let cells = [("u,a", 4), ("u,b", 2), ("u,c", 6), ("v,a", 3), ("v,c", 9)];
    let model = sandbox
        .write("d.csv", "g,y\n".to_owned() + &cells.map(|(cell, rows)| format!("{cell}\n").repeat(rows)).concat())
        .json("train d.csv -t y");
    assert_eq!(model["penalty"]["columns"], json!(["g=v"]));
    let errors = &model["standard_errors"]["coefficients"];
    assert!(errors[1][1].is_null());
    assert_near(numbers(&model["coefficients"][2][1])[0], 2f64.ln(), 1e-8, "(9/3) / (6/4)");
    assert_near(numbers(&errors[2][1])[0], f64::sqrt(1.0 / 9.0 + 1.0 / 3.0 + 1.0 / 6.0 + 1.0 / 4.0), 1e-8, "Woolf");
    let supremum: f64 = cells.iter().map(|&(_, rows)| rows as f64 * (rows as f64 / 12.0).ln()).sum();
    assert_near(numbers(&model["fit"]["log_likelihood"])[0], supremum, 1e-9, "each level's own shares");
}

#[test]
fn a_flag_is_seen_among_many_classes_and_in_a_model_too_large_to_resolve() {
    for (classes, columns, rows) in [(70, 1, 4_200), (70, 80, 700)] {
        let mut problem = Problem::new(3, rows, columns);
        let mut rng = Rng(4);
        problem.classes = classes;
        for (row, (x, y)) in problem.x.iter_mut().zip(&mut problem.y).enumerate() {
            *y = row % classes;
            x.push(if *y != 65 && rng.below(2) == 0 { 1.0 } else { 2.0 });
        }
        let trained = wlogit::train(&problem.source(false), &Options::default()).unwrap();
        assert!(trained.model.fit.status == Status::Converged && trained.model.penalty.lambda > 0.0);
        if columns == 1 {
            assert_eq!(trained.model.penalty.columns.unwrap(), ["2"]);
            let errors = trained.model.standard_errors.unwrap().coefficients;
            assert!((1..classes).all(|class| errors[class][1].is_none() == (class == 65)));
        } else {
            assert!(trained.notes.concat().contains("too large") && trained.model.standard_errors.is_none());
        }
    }
}

#[test]
fn separation_of_all_rows_is_seen_beside_a_rare_level() {
    let sandbox = Sandbox::new();
    let row = |i: usize| format!("{i},{},{}\n", if i >= 37 { "rare" } else { ["a", "b"][i % 2] }, u8::from(i >= 20));
    sandbox.write("d.csv", "x,g,y\n".to_owned() + &(0..40).map(|i| row(i * 7 % 40)).collect::<String>());
    let model = sandbox.ok("train d.csv --target y --features x,g --json").says(&["every column is penalised"]).json();
    assert_eq!(model["fit"]["status"], "converged");
    assert!(model["penalty"]["columns"].is_null() && model["standard_errors"].is_null());
}

#[test]
fn offsets_that_predict_the_labels_are_no_separation() {
    let mut problem = Problem::new(5, 200, 2);
    problem.offsets = Some(problem.y.iter().map(|&y| if y == 1 { 12.0 } else { -12.0 }).collect());
    let (source, columns) = problem.table(&[]);
    for penalty in [Penalty::WhereNeeded, Penalty::Lambda(0.0)] {
        let model =
            wlogit::train(&source, &Options { columns: columns.clone(), penalty, ..Options::default() }).unwrap().model;
        assert_eq!((model.fit.status, model.penalty.lambda), (Status::Converged, 0.0));
        assert_all_near(&theta_of(&model), &problem.optimum(&[0.0; 2]).theta, 1e-6, "θ");
    }
}

#[test]
fn a_row_whose_trials_went_both_ways_is_not_separated() {
    let sandbox = Sandbox::new();
    let train = |last: u64| {
        sandbox.write("d.csv", format!("x,k,n\n0,3,10\n1,{last},1000000000\n")).json("train d.csv -t k --trials n")
    };
    assert_eq!(train(1_000_000_000)["penalty"]["columns"], json!(["x"]));
    assert_all_near(&numbers(&train(999_999_999)["coefficients"]), &[(999_999_999.0f64 * 7.0 / 3.0).ln()], 1e-7, "x");
}
