//! Choosing a penalty from a list or by validation data, groups, and the measures of a model.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, assert_near, numbers};
use serde_json::{Value, json};

#[test]
fn validation_data_chooses_what_separate_fits_would() {
    let sandbox = Sandbox::new();
    let text = Problem::new(1, 460, 25).csv();
    let lines = Vec::from_iter(text.lines());
    sandbox.write("d.csv", lines[..61].join("\n")).write("v.csv", [&lines[..1], &lines[61..]].concat().join("\n"));
    for (flag, values) in
        [("--C", ["0.001", "0.03", "1", "30", "1000"]), ("--lambda", ["10", "1", "0.1", "0.01", "0.0001"])]
    {
        let mut fits = Vec::new();
        for value in values {
            let model = sandbox.json(&format!("train d.csv --target y {flag} {value} -o m.json"));
            fits.push((numbers(&sandbox.json("evaluate m.json v.csv")["log_loss"])[0], model));
        }
        let chosen = sandbox.json(&format!("train d.csv --target y {flag} {} --validation v.csv", values.join(",")));
        assert_all_near(
            &numbers(&chosen["path"]["log_loss"]),
            &Vec::from_iter(fits.iter().map(|fit| fit.0)),
            1e-2,
            flag,
        );
        let (loss, best) = fits.iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert_eq!((&chosen["penalty"], &chosen["fit"]["rows"]), (&best["penalty"], &json!(60)));
        assert_near(numbers(&chosen["validation"]["log_loss"])[0], *loss, 1e-4, flag);

        let by_folds = sandbox.json(&format!("train d.csv --target y {flag} {}", values.join(",")));
        assert_eq!((&by_folds["path"]["folds"], &by_folds["path"]["lambdas"]), (&json!(5), &chosen["path"]["lambdas"]));
    }
    assert!(sandbox.ok("train d.csv --target y --validation v.csv").out.contains("chosen by validation data"));
    sandbox.write("v.csv", "y\n1\n").fails(
        "train d.csv --target y --validation v.csv",
        1,
        &["validation data", "lacks"],
    );
}

/// Each subject has one class, at random, and a feature that tells who it is.
#[test]
fn groups_keep_a_subject_from_being_learnt_and_then_tested() {
    let sandbox = Sandbox::new();
    let mut rng = Rng(1);
    let classes = Vec::from_iter((0..100).map(|_| rng.below(2)));
    let rows = String::from_iter((0..1_000).map(|row| format!("{0},s{0},{1}\n", row % 100, classes[row % 100])));
    sandbox.write("d.csv", format!("subject,voice,y\n{rows}"));
    let least = |model: &Value| numbers(&model["path"]["log_loss"]).into_iter().fold(f64::INFINITY, f64::min);
    let leaky = sandbox.json("train d.csv --target y --ignore subject --cv 5 --holdout 0.2");
    assert!(least(&leaky) < 0.1 && leaky["holdout"]["accuracy"] == 1.0);

    let model = sandbox.json("train d.csv --target y --group subject --cv 5 --holdout 0.2");
    assert!(least(&model) > 0.65, "{}", least(&model));
    let held_out = &model["holdout"];
    assert_eq!(held_out["unseen"], json!({"voice": held_out["rows"]}));
    assert_near(numbers(&held_out["rows"])[0], 200.0, 10.0, "a fifth");
    assert!(model["features"].as_array().unwrap().iter().all(|name| name.as_str().unwrap().starts_with("voice=")));
}

#[test]
fn reasons_are_the_terms_furthest_above_their_mean() {
    let sandbox = Sandbox::new();
    sandbox.ok("train students.csv --target result -o m.json");
    sandbox.write("new.csv", "attendance,marks\n100,60\n80,100\n0,100\n0,\n");
    let run = sandbox
        .ok("predict m.json new.csv --reasons 2 --json --quiet")
        .says(&["warning: 1 row with a gap in \"marks\""]);
    let model: Value = serde_json::from_str(&sandbox.read("m.json")).unwrap();
    let table = sandbox.read("students.csv");
    let mean = |column: usize| {
        table.lines().skip(1).map(|line| line.split(',').nth(column).unwrap().parse::<f64>().unwrap()).sum::<f64>()
            / 200.0
    };
    let w = numbers(&model["coefficients"]);
    for (row, x) in [[100.0, 60.0], [80.0, 100.0], [0.0, 100.0], [0.0, mean(1)]].into_iter().enumerate() {
        let mut rises = Vec::from_iter([0, 1].map(|j| (w[j] * (x[j] - mean(j)), ["attendance", "marks"][j])));
        rises.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (key, (rise, name)) in ["reason_1", "reason_2"].into_iter().zip(rises) {
            assert_eq!(run.json()[row][key], if rise > 0.0 { name } else { "" }, "row {row}");
        }
    }
}

#[test]
fn ks_and_a_threshold() {
    let sandbox = Sandbox::new();
    sandbox
        .write("d.csv", "x,y\n".to_owned() + &"0,0\n".repeat(3) + "0,1\n1,0\n" + &"1,1\n".repeat(4))
        .ok("train d.csv --target y -o m.json");
    let metrics = sandbox.json("evaluate m.json d.csv --threshold 0.2");
    assert_near(numbers(&metrics["ks"])[0], 4.0 / 5.0 - 1.0 / 4.0, 1e-15, "ks");
    assert_eq!((&metrics["confusion"], &metrics["recall"]), (&json!([[0, 4], [0, 5]]), &json!(1.0)));
}

#[test]
fn many_classes_by_rank_and_one_by_one() {
    let sandbox = Sandbox::new();
    let counts = [("p,a", 5), ("p,b", 3), ("p,c", 2), ("q,a", 1), ("q,b", 6), ("q,c", 3)];
    sandbox.write("d.csv", "x,y\n".to_owned() + &counts.map(|(row, count)| format!("{row}\n").repeat(count)).concat());
    sandbox.ok("train d.csv --target y -o m.json");
    let metrics = sandbox.json("evaluate m.json d.csv --top-k 2");
    assert_near(numbers(&metrics["top_k_accuracy"])[0], 17.0 / 20.0, 1e-15, "top 2");
    assert_near(numbers(&metrics["macro_f1"])[0], (10.0 / 16.0 + 12.0 / 19.0) / 3.0, 1e-15, "macro F1");
    assert_eq!(metrics["by_class"]["c"], json!({"precision": null, "recall": 0.0, "f1": 0.0, "support": 5.0}));

    let row = &sandbox.write("new.csv", "x\nq\nnew\n").json("predict m.json new.csv --top-k 2")[0];
    assert_eq!([&row["prediction"], &row["class_1"], &row["class_2"]], ["b", "b", "c"]);
    assert_all_near(&numbers(&json!([row["probability_1"], row["probability_2"]])), &[0.6, 0.3], 1e-7, "the likeliest");
    sandbox.fails("predict m.json new.csv --unseen error", 1, &["line 3, column \"x\"", "level"]);
    sandbox.fails("predict m.json new.csv --top-k 4", 2, &["3 classes"]);
}
