//! Kinds of standard error, Firth's fit, joint tests, marginal effects, and the summary's formats.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, assert_near, device_names, numbers, public};
use serde_json::{Value, json};
use wlogit::{Array, Dense, Labels, Options, Order, Source};

/// Rows of `x,y` with these numbers of failures and successes for each x.
fn counts(groups: &[(&str, usize, usize)]) -> String {
    let rows = groups.iter().map(|&(x, no, yes)| format!("{x},0\n").repeat(no) + &format!("{x},1\n").repeat(yes));
    "x,y\n".to_owned() + &String::from_iter(rows)
}

fn errors(model: &Value) -> Vec<f64> {
    let outputs = model["standard_errors"]["coefficients"].as_array().unwrap();
    numbers(&outputs[outputs.len() - 1])
}

#[test]
fn copies_of_a_row_in_its_cluster_add_nothing() {
    let sandbox = Sandbox::new();
    for classes in [2, 3] {
        let text = Problem::with(1, 900, 3, classes, 1.0).csv();
        let (header, rows) = text.split_once('\n').unwrap();
        let numbered = String::from_iter(rows.lines().enumerate().map(|(row, line)| format!("{line},p{row},3\n")));
        let robust = errors(&sandbox.write("d.csv", &text).json("train d.csv -t y --robust"));
        sandbox
            .write("once.csv", format!("{header},person,n\n{numbered}"))
            .write("thrice.csv", format!("{header},person,n\n{}", numbered.repeat(3)));
        let expected = Vec::from_iter(robust.iter().map(|error| error * f64::sqrt(900.0 / 899.0)));
        for flags in
            device_names().into_iter().map(|device| format!("--device {device}")).chain(["--memory 64KiB".into()])
        {
            let model = sandbox.json(&format!("train thrice.csv -t y --ignore n --cluster person {flags}"));
            assert_all_near(&errors(&model), &expected, 1e-6, &flags);
            assert_eq!((&model["fit"]["clusters"], &model["fit"]["error_kind"]), (&json!(900), &json!("clustered")));
        }
        assert_all_near(
            &errors(&sandbox.json("train once.csv -t y --ignore person --sampling-weights n")),
            &expected,
            1e-6,
            "a survey",
        );
        let counted = errors(&sandbox.json("train once.csv -t y --ignore person --weights n --robust"));
        assert_all_near(
            &counted,
            &errors(&sandbox.json("train thrice.csv -t y --ignore person,n --robust")),
            1e-6,
            "counts",
        );
    }
    sandbox.fails("train once.csv -t y --robust --C 1", 2, &["penalty"]);
}

#[test]
fn with_clusters_and_no_effect_one_test_in_twenty_rejects() {
    let mut rejected = [0.0; 2];
    for seed in 0..1_000 {
        let mut rng = Rng(seed);
        let (mut x, mut y) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            let (treatment, own) = (rng.normal(), 1.5 * rng.normal());
            for _ in 0..8 {
                x.push(treatment);
                y.push(f32::from(rng.uniform() < 1.0 / (1.0 + (-own).exp())));
            }
        }
        let array =
            Array::dense(Dense::new(x, 800, 1, Order::RowMajor), Some(Labels::from_numbers("y", y.into()).unwrap()));
        for (rejected, clusters) in
            rejected.iter_mut().zip([None, Some(Vec::from_iter((0..800).map(|row| row / 8)).into())])
        {
            let model =
                wlogit::train(&Source::Array(Array { clusters, ..array.clone() }), &Options::default()).unwrap().model;
            *rejected += f64::from(model.tests()[0].test.p < 0.05) / 1_000.0;
        }
    }
    assert!(rejected[0] > 0.2, "{rejected:?}");
    assert_near(rejected[1], 0.05, 0.02, "three standard errors of a share");
}

#[test]
fn firth_adds_a_half_to_each_cell_of_a_table() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", counts(&[("a", 7, 2), ("b", 0, 5), ("c", 4, 0)]));
    for device in device_names() {
        let model = sandbox.json(&format!("train d.csv -t y --firth --device {device}"));
        let odds = [2.5 / 7.5, 5.5 / 0.5, 0.5 / 4.5f64];
        assert_all_near(&numbers(&model["coefficients"]), &odds.map(|own| (own / odds[0]).ln()), 1e-6, device);
        let variance = |rows: f64, odds: f64| (1.0 + odds).powi(2) / odds / rows;
        let found = numbers(&model["standard_errors"]["coefficients"][0][1]);
        assert_all_near(&found, &[(variance(9.0, odds[0]) + variance(5.0, odds[1])).sqrt()], 1e-6, device);
    }
    sandbox.write("d.csv", Problem::with(1, 50, 2, 3, 1.0).csv()).fails(
        "train d.csv -t y --firth",
        1,
        &["two classes"],
    );
}

/// Heinze and Schemper (2002), as R's brglm2 gives it.
#[test]
fn firth_on_the_endometrial_table() {
    let Some(data) = public("tables/endometrial.csv") else { return };
    let model = Sandbox::new().json(&format!("train {data} -t HG --firth"));
    assert_all_near(&numbers(&model["coefficients"]), &[2.92927335, -0.03475176, -2.60416392], 1e-6, "estimates");
    assert_all_near(&errors(&model), &[1.55076373, 0.03957815, 0.77601764], 1e-6, "errors");
}

#[test]
fn tests_and_effects_of_a_table_of_three_levels() {
    let sandbox = Sandbox::new();
    let cells = [("a", 30, 10), ("b", 20, 25), ("c", 12, 18)];
    sandbox.write("d.csv", counts(&cells)).ok("train d.csv -t y -o big.json");
    let cells = cells.map(|(_, no, yes)| [no as f64, yes as f64]);

    // Wald's statistic is the weighted sum of squares of the log odds about their mean.
    let logs = cells.map(|[no, yes]| ((yes / no).ln(), no * yes / (no + yes)));
    let mean =
        logs.iter().map(|(log, weight)| log * weight).sum::<f64>() / logs.iter().map(|(_, weight)| weight).sum::<f64>();
    let chi2: f64 = logs.iter().map(|(log, weight)| weight * (log - mean).powi(2)).sum();
    let test = &sandbox.json("summary big.json")["tests"][0];
    assert_eq!((&test["term"], &test["df"]), (&json!("x"), &json!(2)));
    assert_all_near(&numbers(&json!([test["chi2"], test["p"]])), &[chi2, (-chi2 / 2.0).exp()], 1e-7, "Wald");

    let fit = |[no, yes]: [f64; 2]| no * (no / (no + yes)).ln() + yes * (yes / (no + yes)).ln();
    let chi2 = 2.0 * (cells.map(fit).iter().sum::<f64>() - fit([62.0, 53.0]));
    sandbox.ok("train d.csv --formula y~1 -o small.json");
    let test = sandbox.json("compare small.json big.json");
    assert_all_near(
        &numbers(&json!([test["chi2"], test["df"], test["p"]])),
        &[chi2, 2.0, (-chi2 / 2.0).exp()],
        1e-7,
        "G",
    );

    let shares = cells.map(|[no, yes]| (yes / (no + yes), no * yes / (no + yes).powi(3)));
    let effect = &sandbox.json("margins big.json d.csv")["effects"][1];
    assert_eq!(effect["name"], "x=c");
    let expected = [shares[2].0 - shares[0].0, (shares[2].1 + shares[0].1).sqrt()];
    assert_all_near(
        &numbers(&json!([effect["effect"], effect["std_error"]])),
        &expected,
        1e-7,
        "a difference of shares",
    );
}

#[test]
fn compare_refuses_what_is_no_test() {
    let sandbox = Sandbox::new();
    sandbox.ok("train students.csv --formula result~marks --holdout 0.2 -o small.json");
    for (flags, part) in
        [("", "different rows"), ("--holdout 0.2 --seed 1", "different rows"), ("--holdout 0.2 --C 1", "penalised")]
    {
        sandbox.ok(&format!("train students.csv -t result {flags} -o big.json"));
        sandbox.fails("compare small.json big.json", 1, &[part]);
    }
    sandbox.ok("train students.csv --formula result~attendance+I(attendance^2) --holdout 0.2 -o big.json");
    sandbox.fails("compare small.json big.json", 1, &["not nested"]);
    sandbox.fails("compare big.json small.json", 1, &["smaller one first"]);
}

/// Against differences of `predict`: by the column for the effect, and by each parameter for its error.
#[test]
fn effects_go_through_the_formula() {
    let sandbox = Sandbox::new();
    for (classes, offset) in [(2, "+ offset(x0 / 9)"), (3, "")] {
        let mut problem = Problem::with(1, 600, 2, classes, 1.0);
        sandbox.write("d.csv", problem.csv());
        sandbox.ok(&format!("train d.csv --formula 'y ~ exp(x0) + bs(x0, 4) + x0:bins(x1, 2) {offset}' -o m.json"));
        problem.x.retain(|x| x[0].abs() < 1.4);
        problem.y.truncate(problem.x.len());
        let [below, at, above] = [-1e-4, 0.0, 1e-4].map(|step| {
            let moved = Problem { x: problem.x.iter().map(|x| vec![x[0] + step, x[1]]).collect(), ..problem.clone() };
            Source::open(
                &[sandbox.write(&format!("{step}.csv"), moved.csv()).path(&format!("{step}.csv"))],
                None,
                &Default::default(),
            )
            .unwrap()
        });
        let slope = |model: &wlogit::Model| {
            let [low, high] = [&below, &above].map(|source| {
                model.predict(source).unwrap().probabilities.chunks(classes).map(|p| p[classes - 1]).sum::<f64>()
            });
            (high - low) / 2e-4 / problem.x.len() as f64
        };
        let model = wlogit::Model::load(sandbox.path("m.json")).unwrap();
        let covariance = model.covariance.as_ref().unwrap();
        let gradient = Vec::from_iter(covariance.parameters.iter().map(|&parameter| {
            let [low, high] = [-1e-4, 1e-4].map(|step| {
                let mut moved = model.clone();
                match (parameter / (1 + model.width()), parameter % (1 + model.width())) {
                    (output, 0) => moved.intercepts[output] += step,
                    (output, place) => moved.coefficients[output][place - 1] += step,
                }
                slope(&moved)
            });
            (high - low) / 2e-4
        }));
        let pairs = (0..gradient.len()).flat_map(|a| (0..gradient.len()).map(move |b| (a, b)));
        let variance: f64 = pairs.map(|(a, b)| gradient[a] * gradient[b] * covariance.at(a, b)).sum();
        let effect = &model.margins(&at).unwrap().effects[model.outputs() - 1];
        assert_eq!(effect.name, "x0");
        assert_all_near(&[effect.effect, effect.std_error.unwrap()], &[slope(&model), variance.sqrt()], 1e-4, classes);
    }
}

#[test]
fn a_summary_says_what_each_number_is_in_every_format() {
    let sandbox = Sandbox::new();
    let text = counts(&[("a", 30, 10), ("b|<i>_$", 10, 30), ("c", 0, 4)]).replacen("x,y", "=x,y", 1);
    sandbox.write("d.csv", text).ok("train d.csv -t y --robust -o m.json");
    let out = sandbox.ok("summary m.json").out;
    let line = |start: &str| out.lines().find(|line| line.starts_with(start)).unwrap();
    let error = f64::sqrt(2.0 / 30.0 + 2.0 / 10.0);
    let [low, high] = [-1.959_964, 1.959_964].map(|z: f64| 9.0 * (z * error).exp());
    assert_eq!(
        Vec::from_iter(line("=x=b").split_whitespace().skip(5)),
        [9.0, low, high].map(|odds| format!("{odds:.4}"))
    );
    assert!(
        line("=x=a").ends_with("reference")
            && line("=x=c").ends_with("separated")
            && line("standard errors").contains("HC0")
    );

    let csv = sandbox.ok("summary m.json --format csv").out;
    let rows = Vec::from_iter(csv.lines().map(|line| Vec::from_iter(line.split(','))));
    assert_eq!(rows[0].join(","), "term,estimate,std_error,z,p,low,high,odds_ratio,odds_low,odds_high");
    assert_eq!((rows[3][0], rows[4][1]), ("'=x=b|<i>_$", ""));
    assert_all_near(
        &Vec::from_iter(rows[3][7..].iter().map(|cell| cell.parse().unwrap())),
        &[9.0, low, high],
        1e-6,
        "odds",
    );
    assert!(sandbox.ok("summary m.json --format markdown").out.contains("| =x=b\\|\\<i\\>\\_\\$ |"));
    assert!(
        sandbox
            .ok("summary m.json --format latex")
            .out
            .contains("=x=b\\textbar{}\\textless{}i\\textgreater{}\\_\\$ & ")
    );
}
