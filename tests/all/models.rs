//! Many classes, L1, weights, cross-validation and standard errors.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, assert_near, device_names, devices, numbers};
use serde_json::{Value, json};
use wlogit::engine::reference::Reference;
use wlogit::engine::{Engine, Request, Want};
use wlogit::{Cancel, Model, Options, Penalty, Source, Status};

/// The largest violation of the optimality conditions at a model, by the reference engine's gradient.
fn violation(problem: &Problem, model: &Model, intercept: bool) -> f64 {
    // Sparse columns keep the data's own units.
    let matrix = problem.matrix(0, usize::MAX, |dense| dense);
    let theta: Vec<f64> =
        model.intercepts.iter().zip(&model.coefficients).flat_map(|(b, w)| [&[*b], &w[..]].concat()).collect();
    let gradient =
        Reference(matrix.clone()).sum(Request::new(&theta, Want::Gradient), &Cancel::default()).unwrap().gradient;
    let (l1, l2) =
        (model.penalty.lambda * model.penalty.l1_ratio, model.penalty.lambda * (1.0 - model.penalty.l1_ratio));
    let of = |(index, (gradient, &w)): (usize, (&f64, &f64))| match (
        index % (1 + problem.columns()),
        gradient / matrix.shape().weight(),
    ) {
        (0, slope) => {
            if intercept {
                slope.abs()
            } else {
                w.abs()
            }
        }
        (_, slope) if w == 0.0 => (slope.abs() - l1).max(0.0),
        (_, slope) => (slope + l2 * w + l1 * w.signum()).abs(),
    };
    gradient.iter().zip(&theta).enumerate().map(of).max_by(f64::total_cmp).unwrap()
}

#[test]
fn every_combination_meets_the_optimality_conditions() {
    let penalties = [(0.0, 0.0), (0.02, 0.0), (0.02, 0.5), (0.02, 1.0)];
    let mut seed = 0;
    for (classes, sparse, weighted) in
        [2, 4].into_iter().flat_map(|classes| (0..4).map(move |bits| (classes, bits & 1 == 1, bits & 2 == 2)))
    {
        for ((lambda, l1_ratio), device) in
            penalties.into_iter().flat_map(|penalty| devices().into_iter().map(move |device| (penalty, device)))
        {
            seed += 1;
            let (mut problem, mut rng) =
                (Problem::with(seed, 900, 9, classes, if sparse { 0.4 } else { 1.0 }), Rng(seed));
            problem.weights = weighted.then(|| problem.y.iter().map(|_| rng.below(4) as f64 * 0.7).collect());
            let (intercept, f64_finish) = (seed % 5 > 0, seed % 3 > 0);
            let options = Options {
                penalty: Penalty::Lambda(lambda),
                l1_ratio,
                standardize: Some(false),
                intercept,
                f64_finish,
                device,
                ..Options::default()
            };
            let model = wlogit::train(&problem.source(sparse), &options).unwrap().model;
            let case = format!("seed {seed}: {classes} classes, sparse {sparse}, {:?}, {:?}", model.penalty, model.fit);
            assert_eq!(model.fit.status, Status::Converged, "{case}");
            assert_near(violation(&problem, &model, intercept), 0.0, if f64_finish { 1e-5 } else { 3e-4 }, &case);
            assert!(l1_ratio < 1.0 || model.coefficients.concat().contains(&0.0), "{case}: zeros are exact");
            match (classes, lambda) {
                (2, _) => {}
                (_, 0.0) => assert!(model.intercepts[0] == 0.0 && model.coefficients[0] == [0.0; 9], "{case}"),
                _ => assert_near(model.intercepts.iter().sum(), 0.0, 1e-12, &case),
            }
        }
    }
}

#[test]
fn large_models_stop_no_earlier() {
    // Hundreds of classes, more sparse columns than a Gram matrix takes, and L1 on both.
    for (rows, columns, classes, density, l1_ratio) in [
        (6_000, 12, 300, 1.0, 0.0),
        (1_500, 3_000, 3, 0.01, 0.0),
        (1_500, 3_000, 2, 0.01, 1.0),
        (1_500, 3_000, 3, 0.01, 0.8),
    ] {
        let mut problem = Problem::with(1, rows, columns, classes, density);
        (0..classes).for_each(|class| problem.y[class] = class);
        for device in devices() {
            let options = Options { penalty: Penalty::C(1.0), l1_ratio, device, ..Options::default() };
            let model = wlogit::train(&problem.source(density < 1.0), &options).unwrap().model;
            assert_eq!(model.fit.status, Status::Converged, "{classes} classes, {columns} columns");
            assert_near(
                violation(&problem, &model, true),
                0.0,
                1e-5,
                format_args!("{classes} classes, {:?}", model.fit),
            );
        }
    }
}

fn estimates(model: &Value) -> Vec<f64> {
    let errors = model["standard_errors"]["intercepts"].as_array().into_iter().flatten().filter_map(Value::as_f64);
    [
        numbers(&model["intercepts"]),
        numbers(&model["coefficients"]),
        numbers(&model["fit"]["log_likelihood"]),
        errors.collect(),
    ]
    .concat()
}

#[test]
fn a_weight_of_k_is_k_copies_and_zero_is_absence() {
    let sandbox = Sandbox::new();
    for classes in [2, 3] {
        let (mut problem, mut rng) = (Problem::with(2, 200, 3, classes, 1.0), Rng(2));
        let counts: Vec<usize> = problem.y.iter().map(|_| rng.below(4)).collect();
        let rows = counts.iter().enumerate().flat_map(|(row, &count)| std::iter::repeat_n(row, count));
        let (x, y) = rows.map(|row| (problem.x[row].clone(), problem.y[row])).unzip();
        sandbox.write("copies.csv", Problem { x, y, ..problem.clone() }.csv());
        problem.weights = Some(counts.iter().map(|&count| count as f64).collect());
        sandbox.write("weighted.csv", problem.csv() + "1,2,3,another class,0\n");
        for flags in
            ["", "--C 0.1", "--lambda 0.03", "--class-weight balanced", "--class-weight balanced --lambda 0.03"]
        {
            let [copies, weighted] = ["copies.csv", "weighted.csv --weights w"]
                .map(|data| sandbox.json(&format!("train {data} --target y {flags} -o m.json")));
            assert_all_near(&estimates(&weighted), &estimates(&copies), 1e-7, flags);
        }
    }
    sandbox.write("d.csv", "x,y,w\n1,0,1\n2,1,-1\n").fails(
        "train d.csv --target y --weights w",
        1,
        &["line 3, column \"w\"", "negative"],
    );
}

#[test]
fn balanced_classes_have_even_odds() {
    let sandbox = Sandbox::new();
    // Within each class, x = 1 in 1/2, 1/4 and 3/4 of the rows.
    let rows = [("0,a", 30), ("1,a", 30), ("0,b", 6), ("1,b", 2), ("0,c", 1), ("1,c", 3)]
        .map(|(row, count)| format!("{row}\n").repeat(count));
    let model = sandbox
        .write("d.csv", format!("x,y\n{}", rows.concat()))
        .json("train d.csv --target y --class-weight balanced -o m.json");
    assert_all_near(&numbers(&model["intercepts"]), &[0.0, 1.5f64.ln(), 0.5f64.ln()], 1e-7, "intercepts");
    assert!(sandbox.ok("summary m.json").out.contains("no standard errors, because balanced"));
}

#[test]
fn an_offset_is_added_to_the_logit() {
    let (mut problem, sandbox) = (Problem::new(3, 300, 2), Sandbox::new());
    problem.offsets = Some(Rng(3).normals(300, 1.0));
    let optimum = problem.optimum(&[0.0; 2]);
    let null = Problem { x: vec![Vec::new(); 300], ..problem.clone() }.optimum(&[]).objective;
    for device in device_names() {
        let model = sandbox
            .write("d.csv", problem.csv())
            .json(&format!("train d.csv --target y --offset o -o m.json --device {device}"));
        assert_all_near(&estimates(&model)[..3], &optimum.theta, 1e-7, device);
        assert_near(
            numbers(&sandbox.json("evaluate m.json d.csv")["log_loss"])[0],
            optimum.objective,
            1e-10,
            "predictions use it",
        );
        assert_near(
            numbers(&sandbox.json("summary m.json")["null_deviance"])[0],
            600.0 * null,
            1e-7,
            "the null model keeps it",
        );
    }
}

#[test]
fn very_negative_scores_still_give_probabilities() {
    let model = wlogit::train(&Problem::with(1, 100, 1, 3, 1.0).source(false), &Options::default()).unwrap().model;
    let p = model.probabilities(&[-1e4, -1e4 + 3f64.ln(), -2e4]);
    assert_all_near(&p, &[0.25, 0.75, 0.0], 1e-11, "softmax");
}

#[test]
fn a_summary_has_the_textbook_values_of_a_two_by_two_table() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", crate::command::ODDS).ok("train d.csv --target y -o m.json");
    let summary = sandbox.json("summary m.json");
    let (slope, error) = (&summary["coefficients"][1], (2.0f64 + 2.0 / 3.0).sqrt());
    let found = ["odds_ratio", "standard_error", "z", "interval"].map(|name| numbers(&slope[name])).concat();
    let (w, reach) = (9f64.ln(), 1.959_963_985 * error);
    assert_all_near(&found, &[9.0, error, w / error, w - reach, w + reach], 1e-8, "Woolf's formula");
    assert_near(numbers(&slope["p"])[0], 0.178_457, 1e-6, "2·Φ(−1.345520)");
    let deviance = -2.0 * (6.0 * 0.75f64.ln() + 2.0 * 0.25f64.ln());
    let found = ["deviance", "aic", "bic", "pseudo_r2"].map(|name| numbers(&summary[name])[0]);
    assert_all_near(
        &found,
        &[deviance, deviance + 4.0, deviance + 2.0 * 8f64.ln(), 1.0 - deviance / (16.0 * 2f64.ln())],
        1e-10,
        "goodness",
    );
    sandbox.ok("train d.csv --target y --C 1 -o m.json");
    assert!(sandbox.ok("summary m.json").out.contains("no standard errors, because a penalty"));
}

#[test]
fn a_separated_or_aliased_column_gets_no_p_value() {
    let (mut problem, sandbox) = (Problem::new(4, 300, 2), Sandbox::new());
    problem
        .x
        .iter_mut()
        .zip(&problem.y)
        .enumerate()
        .for_each(|(row, (x, &y))| x.extend([x[0] + x[1], f64::from(y == 1 && row < 20)]));
    sandbox.write("d.csv", problem.csv()).ok("train d.csv --target y -o m.json");
    let has_p: Vec<bool> = sandbox.json("summary m.json")["coefficients"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| !row["p"].is_null())
        .collect();
    assert_eq!(has_p, [true, true, true, false, false]);
}

#[test]
fn a_measurement_is_refused_as_the_target() {
    let sandbox = Sandbox::new();
    for rows in [300, 50_000] {
        sandbox.write("d.csv", Problem::new(5, rows, 2).csv()).fails(
            "train d.csv --target x1",
            1,
            &["\"x1\"", "measurement"],
        );
    }
    let rows = (0..3_000).map(|row| format!("{} 60000000:1\n", row % 300));
    sandbox.write("d.svm", rows.collect::<String>()).fails(
        "train d.svm --C 1",
        1,
        &["300 classes × 60000000 features"],
    );
}

#[test]
fn cross_validation_reports_the_held_out_loss_of_separate_fits() {
    let problem = Problem::new(6, 240, 30);
    let matrix = problem.matrix(0, usize::MAX, |dense| dense).with_folds(4, wlogit::random::derive(0, u32::MAX - 1));
    let folds = matrix.blocks()[0].folds.clone().unwrap();
    let part = |keep: &dyn Fn(u8) -> bool| {
        let (x, y) =
            (0..240).filter(|&row| keep(folds[row])).map(|row| (problem.x[row].clone(), problem.y[row])).unzip();
        Problem { x, y, ..problem.clone() }
    };
    for device in devices() {
        let penalty = Penalty::CrossValidated { folds: 4, candidates: Vec::new() };
        let model = wlogit::train(
            &problem.source(false),
            &Options { penalty, standardize: Some(false), device, ..Options::default() },
        )
        .unwrap()
        .model;
        let path = model.path.as_ref().unwrap();
        assert!(
            path.lambdas.len() <= 20
                && (1..path.lambdas.len() - 1).contains(&path.chosen)
                && model.penalty.lambda == path.lambdas[path.chosen]
        );
        assert!(path.log_loss.iter().all(|&loss| loss >= path.log_loss[path.chosen]));
        assert_near(violation(&problem, &model, true), 0.0, 1e-8, "the final fit");
        for step in [0, path.chosen, path.lambdas.len() - 1] {
            let held_out = |fold: u8| {
                let (theta, test) = (
                    part(&|other| other != fold).optimum(&[path.lambdas[step]; 30]).theta,
                    part(&|other| other == fold),
                );
                test.objective(&theta, &[]) * test.y.len() as f64 / 240.0
            };
            assert_near(path.log_loss[step], (0..4).map(held_out).sum(), 2e-3, step);
        }
    }
    let positives: Vec<usize> = (0..4).map(|fold| part(&|other| other == fold).y.iter().sum()).collect();
    assert!(positives.iter().max().unwrap() - positives.iter().min().unwrap() <= 1, "stratified: {positives:?}");
}

#[test]
fn a_rare_class_is_in_every_folds_training_rows() {
    let mut problem = Problem::with(7, 150, 3, 2, 1.0);
    (problem.classes, problem.y[0], problem.y[1], problem.y[2]) = (4, 2, 3, 3);
    for (source, l1_ratio) in [(problem.source(false), 0.0), (problem.source(true), 1.0)] as [(Source, f64); 2] {
        let penalty = Penalty::CrossValidated { folds: 5, candidates: Vec::new() };
        let model = wlogit::train(&source, &Options { penalty, l1_ratio, ..Options::default() }).unwrap().model;
        assert!(model.fit.status == Status::Converged && model.path.unwrap().log_loss.iter().all(|&loss| loss < 1.5));
    }
}

#[test]
fn many_classes_get_a_probability_each() {
    let sandbox = Sandbox::new();
    let model = sandbox
        .write("d.csv", "x,y\n0,a\n0,a\n0,b\n0,c\n1,a\n1,b\n1,c\n1,c\n1,c\n")
        .json("train d.csv --target y -o m.json");
    assert_near(numbers(&model["standard_errors"]["intercepts"][1])[0], 1.5f64.sqrt(), 1e-8, "√(1/2 + 1/1)");
    let row = &sandbox.write("new.csv", "x\n1\n").json("predict m.json new.csv")[0];
    assert_eq!(row["prediction"], "c");
    assert_all_near(
        &["a", "b", "c"].map(|class| numbers(&row[format!("probability_{class}")])[0]),
        &[0.2, 0.2, 0.6],
        1e-8,
        "shares",
    );
    let metrics = sandbox.json("evaluate m.json d.csv");
    assert_eq!(metrics["confusion"], json!([[2, 0, 1], [1, 0, 1], [1, 0, 3]]));
    assert_near(
        numbers(&metrics["log_loss"])[0],
        -(2.0 * 0.5f64.ln() + 2.0 * 0.25f64.ln() + 2.0 * 0.2f64.ln() + 3.0 * 0.6f64.ln()) / 9.0,
        1e-10,
        "log loss",
    );
    sandbox.fails("train d.csv --target y --l1-ratio 1", 2, &["--lambda"]);
}
