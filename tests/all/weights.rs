//! Weights that are not counts, and trials by the hundred million.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, assert_near, device_names, devices, numbers, theta_of};
use wlogit::{ErrorKind, Options, Status};

#[test]
fn successes_and_failures_give_opposite_slopes() {
    let sandbox = Sandbox::new();
    for trials in [100_000_000u64, 1_000_000_000_000] {
        let [low, high] = [7.0, 19.0];
        let logit = |failures: f64| (failures / (trials as f64 - failures)).ln();
        for (counts, sign) in [([7, 19], 1.0), ([trials - 7, trials - 19], -1.0)] {
            sandbox.write("d.csv", format!("x,k,n\n0,{},{trials}\n1,{},{trials}\n", counts[0], counts[1]));
            for device in device_names() {
                let model = sandbox.json(&format!("train d.csv -t k --trials n --device {device} -o m.json"));
                assert_all_near(&numbers(&model["coefficients"]), &[sign * (logit(high) - logit(low))], 1e-8, trials);
                let error = numbers(&model["standard_errors"]["coefficients"]);
                assert_all_near(&error, &[f64::sqrt(1.0 / low + 1.0 / high)], 1e-6, "Woolf");
                assert_near(
                    numbers(&sandbox.json("summary m.json")["deviance"])[0],
                    0.0,
                    1e-6,
                    "the model is saturated",
                );
                let loss = numbers(&sandbox.json("evaluate m.json d.csv")["log_loss"]);
                assert_all_near(&loss, &numbers(&model["fit"]["log_loss"]), 1e-9, "the loss");
            }
        }
    }
}

#[test]
fn the_scale_of_fractional_weights_changes_nothing() {
    for classes in [2, 3] {
        let mut problem = Problem::with(1, 500, 3, classes, 1.0);
        let mut rng = Rng(2);
        let weights = Vec::from_iter((0..500).map(|_| 0.1 + rng.uniform()));
        problem.weights = Some(weights.clone());
        let optimum = problem.optimum(&[0.0; 3]).theta;
        let mut first_errors = None;
        for unit in [1.0, 1e4, 1e-9, 1e-60] {
            problem.weights = Some(weights.iter().map(|weight| unit * weight).collect());
            for device in devices() {
                let trained = wlogit::train(&problem.source(false), &Options { device, ..Options::default() }).unwrap();
                let model = trained.model;
                assert_eq!((model.fit.status, model.fit.error_kind), (Status::Converged, ErrorKind::Sandwich));
                assert!(trained.notes.concat().contains("sandwich") && model.summary().contains("sandwich"));
                assert_all_near(&theta_of(&model), &optimum, 1e-7, unit);
                let errors = Vec::from_iter(model.standard_errors.unwrap().coefficients.concat().into_iter().flatten());
                assert_all_near(&errors, first_errors.get_or_insert(errors.clone()), 1e-7, unit);
            }
        }
    }
}

/// Within a group, the log of the ratio of two classes' weights has the variance Σw²/(Σw)² of one plus that of the other.
#[test]
fn sandwich_errors_are_those_of_the_formula() {
    let sandbox = Sandbox::new();
    for classes in [2, 3] {
        let weight = |row: usize| 0.5 + (row % 7) as f64 * 10.25;
        let cell = |row: usize| (row % 5 / 3, row % 11 % classes);
        let lines = (0..90).map(|row| format!("{},{},{}\n", cell(row).0, cell(row).1, weight(row)));
        sandbox.write("d.csv", "x,y,w\n".to_owned() + &lines.collect::<String>());
        let variance = |group: usize| {
            let of_class = |class: usize| {
                let weights = (0..90).filter(|&row| cell(row) == (group, class)).map(weight);
                weights.clone().map(|w| w * w).sum::<f64>() / weights.sum::<f64>().powi(2)
            };
            (of_class(0) + of_class(classes - 1)) * 90.0 / 89.0
        };
        let errors = &sandbox.json("train d.csv -t y --weights w")["standard_errors"];
        let output = if classes == 2 { 0 } else { 2 };
        let found = [&errors["intercepts"][output], &errors["coefficients"][output][0]].map(|error| numbers(error)[0]);
        assert_all_near(&found, &[variance(0).sqrt(), (variance(0) + variance(1)).sqrt()], 1e-8, classes);
    }
    let counts = sandbox.write("d.csv", "x,y,w\n0,0,4\n0,1,4\n1,0,4\n1,1,4\n").json("train d.csv -t y --weights w");
    assert_all_near(&numbers(&counts["standard_errors"]["coefficients"]), &[1.0], 1e-9, "whole weights are counts");
}
