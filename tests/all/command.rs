//! What the commands print and write.

use crate::support::{self, Problem, Run, Sandbox, assert_all_near, assert_near, npy, numbers};
use serde_json::json;

/// The odds of "yes" are 1/3 at x = 0 and 3 at x = 1.
pub const ODDS: &str = "x,y\n0,no\n0,no\n0,no\n0,yes\n1,no\n1,yes\n1,yes\n1,yes\n";

#[test]
fn train_prints_the_fit_and_writes_the_model_file() {
    let sandbox = Sandbox::new();
    let run = sandbox.write("odds.csv", ODDS).ok("train odds.csv --target y -o m.json").says(&["8 rows", "a header"]);
    for part in ["-1.098612", "2.197225", "log loss", "0.562335", "converged", "cpu", "time"] {
        assert!(run.out.contains(part), "{part} is not in {}", run.out);
    }
    let model: serde_json::Value = serde_json::from_str(&sandbox.read("m.json")).unwrap();
    assert_eq!(
        [&model["format"], &model["version"], &model["classes"], &model["features"]],
        [&json!("wlogit-model"), &json!(2), &json!(["no", "yes"]), &json!(["x"])]
    );
    assert_eq!(model["penalty"], json!({"lambda": 0.0, "l1_ratio": 0.0, "standardize": false, "columns": null}));
    assert_all_near(&numbers(&model["coefficients"]), &[9f64.ln()], 1e-9, "the log of the odds ratio");
    assert_all_near(
        &numbers(&model["fit"]["log_likelihood"]),
        &[6.0 * 0.75f64.ln() + 2.0 * 0.25f64.ln()],
        1e-12,
        "log-likelihood",
    );
    assert_eq!(model, sandbox.json("train odds.csv --target y"), "numbers read back exactly");
    let quiet = sandbox.ok("train odds.csv --target y -o m.json --quiet");
    assert_eq!(quiet.out + &quiet.err, "");
}

#[test]
fn classes_are_sorted_whatever_the_row_order() {
    let sandbox = Sandbox::new();
    for (no, yes, flags, sign) in
        [("9", "10", "", 1.0), ("-1", "+1", "", 1.0), ("b", "a", "", -1.0), ("b", "a", "--positive a", 1.0)]
    {
        let mut lines: Vec<_> = ODDS.replace("no", no).replace("yes", yes).lines().map(String::from).collect();
        for _ in 0..2 {
            lines[1..].reverse();
            let model = sandbox.write("d.csv", lines.join("\n")).json(&format!("train d.csv --target y {flags}"));
            assert_eq!(model["classes"], if sign > 0.0 { json!([no, yes]) } else { json!([yes, no]) });
            assert_all_near(&numbers(&model["coefficients"]), &[sign * 9f64.ln()], 1e-9, yes);
        }
    }
}

#[test]
fn predict_matches_columns_by_name_and_needs_no_target() {
    let sandbox = Sandbox::new();
    sandbox.write("odds.csv", ODDS).ok("train odds.csv --target y -o m.json");
    let out = sandbox
        .write("new.csv", "note,x\n007,1\n\"a, \"\"b\"\"\",0\n 1.50,2\n")
        .ok("predict m.json new.csv --keep note")
        .out;
    let rows: Vec<_> = out.lines().map(|line| line.rsplit_once(',').unwrap()).collect();
    assert_eq!(
        rows.iter().map(|row| row.0).collect::<Vec<_>>(),
        ["note,prediction", "007,yes", "\"a, \"\"b\"\"\",no", " 1.50,yes"]
    );
    assert_all_near(
        &rows[1..].iter().map(|row| row.1.parse().unwrap()).collect::<Vec<_>>(),
        &[0.75, 0.25, 27.0 / 28.0],
        1e-9,
        rows[0].1,
    );
    let strict = sandbox.json("predict m.json new.csv --threshold 0.8");
    assert_eq!([0, 1, 2].map(|row| strict[row]["prediction"].as_str().unwrap()), ["no", "no", "yes"]);
    sandbox.ok("predict m.json new.csv --keep note -o out.csv");
    assert_eq!(sandbox.read("out.csv"), out);
    assert_eq!(sandbox.write("none.csv", "x\n").ok("predict m.json none.csv").out, "prediction,probability\n");
}

#[test]
fn formulas_and_control_characters_stay_text() {
    let sandbox = Sandbox::new();
    let run = sandbox.write("d.csv", ODDS.replace('x', "x\u{1b}[2J")).ok("train d.csv --target y -o m.json");
    assert!(!run.out.contains('\u{1b}') && run.out.contains("x\\u{1b}[2J"));
    sandbox.write("new.csv", "x\u{1b}[2J,note\n1,=1+2\n1,-5\n1,@SUM(A1)\n");
    let kept = |flags| {
        sandbox
            .ok(&format!("predict m.json new.csv --keep note {flags}"))
            .out
            .lines()
            .map(|line| line.split(',').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(kept(""), ["note", "'=1+2", "-5", "'@SUM(A1)"]);
    assert_eq!(kept("--verbatim"), ["note", "=1+2", "-5", "@SUM(A1)"]);
}

#[test]
fn evaluate_gives_metrics_that_were_worked_by_hand() {
    let sandbox = Sandbox::new();
    sandbox.write("odds.csv", ODDS).ok("train odds.csv --target y -o m.json");
    // p is 1/4 for the first three rows, 3/4 for the next two, and 27/28 for the last.
    let metrics =
        sandbox.write("test.csv", "y,x\nno,0\nno,0\nyes,0\nno,1\nyes,1\nyes,2\n").json("evaluate m.json test.csv");
    assert_eq!((&metrics["rows"], &metrics["confusion"]), (&json!(6), &json!([[2, 1], [1, 2]])));
    let log_loss = -(3.0 * 0.75f64.ln() + 2.0 * 0.25f64.ln() + (27.0f64 / 28.0).ln()) / 6.0;
    let brier = (3.0 / 16.0 + 18.0 / 16.0 + 1.0 / 784.0) / 6.0;
    let thirds = ["accuracy", "precision", "recall", "f1"].map(|name| (name, 2.0 / 3.0));
    for (name, expected) in
        [("log_loss", log_loss), ("brier", brier), ("auc", 6.5 / 9.0), ("average_precision", 13.0 / 18.0)]
            .into_iter()
            .chain(thirds)
    {
        assert_near(numbers(&metrics[name])[0], expected, 1e-9, name);
    }
    let unclipped = sandbox.write("far.csv", "y,x\nno,1000\n").json("evaluate m.json far.csv");
    assert_near(numbers(&unclipped["log_loss"])[0], 1000.0 * 9f64.ln() - 3f64.ln(), 1e-5, "log loss");
    assert!(unclipped["auc"].is_null());
}

#[test]
fn npy_in_every_type_and_order_gives_the_same_model() {
    let (problem, sandbox) = (Problem::new(1, 300, 3), Sandbox::new());
    let expected = problem.optimum(&[0.0; 3]).theta;
    let (rows, columns): (Vec<f64>, Vec<f64>) =
        (problem.x.concat(), (0..900).map(|i| problem.x[i % 300][i / 300]).collect());
    let short = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
    let y = &problem.y;
    let data = [
        (
            npy("<f8", false, &[300, 3], &rows),
            npy("<i8", false, &[300], &y.iter().map(|&y| 2 * y as i64 - 1).collect::<Vec<_>>()),
        ),
        (
            npy("<f8", true, &[300, 3], &columns),
            npy("|b1", false, &[300], &y.iter().map(|&y| y as u8).collect::<Vec<_>>()),
        ),
        (
            npy("<f4", false, &[300, 3], &short(&rows)),
            npy("<f4", false, &[300, 1], &y.iter().map(|&y| y as f32).collect::<Vec<_>>()),
        ),
        (
            npy("<f4", true, &[300, 3], &short(&columns)),
            npy(">u2", false, &[300], &y.iter().map(|&y| (y as u16 + 255).to_be()).collect::<Vec<_>>()),
        ),
        (
            npy(">f8", false, &[300, 3], &rows.iter().map(|x| x.to_be_bytes()).collect::<Vec<_>>()),
            npy("<U1", false, &[300], &y.iter().map(|&y| 97 + y as u32).collect::<Vec<_>>()),
        ),
    ];
    for (x, y) in data {
        let model = sandbox.write("x.npy", x).write("y.npy", y).json("train x.npy --labels y.npy -o m.json");
        assert!(model["features"].is_null());
        assert_all_near(
            &[numbers(&model["intercepts"]), numbers(&model["coefficients"])].concat(),
            &expected,
            1e-8,
            &model["classes"],
        );
        let metrics = sandbox.json("evaluate m.json x.npy --labels y.npy");
        assert_near(numbers(&metrics["log_loss"])[0], problem.objective(&expected, &[0.0; 3]), 1e-12, "log loss");
        assert_eq!(sandbox.ok("predict m.json x.npy").out.lines().count(), 301);
    }
}

#[test]
fn a_fit_that_did_not_converge_never_looks_as_if_it_had() {
    let sandbox = Sandbox::new();
    let run =
        sandbox.fails("train students.csv --target result --max-iter 1 -o m.json --quiet", 3, &["did not converge"]);
    assert!(run.out.is_empty() && sandbox.read("m.json").contains("\"max_iter\""));
    sandbox.ok("predict m.json students.csv --quiet").says(&["warning", "max_iter"]);
}

#[test]
fn without_a_gpu_auto_takes_the_cpu_and_gpu_says_what_to_install() {
    let sandbox = Sandbox::new();
    let run = |arguments: &str| Run::of(sandbox.command(arguments).env("WGPU_BACKEND", "noop"));
    assert_eq!(run("train students.csv --target result --json").json()["fit"]["device"], "cpu");
    assert_eq!(
        run("train students.csv --target result --device gpu").says(&["no GPU", "mesa-vulkan-drivers"]).code,
        Some(1)
    );
    assert_eq!(run("devices --json").json().as_array().unwrap().len(), 1);
}

#[test]
fn devices_and_bench_report_the_gpu() {
    let (Some(context), sandbox) = (support::gpu(), Sandbox::new()) else { return };
    let listing = sandbox.ok("devices");
    assert!(listing.out.contains("gpu:0") && listing.out.contains(&context.adapter.info.name));
    assert_eq!(listing.err, "", "the driver's complaints are not shown");
    let report = sandbox.json("bench --rows 3000 --columns 28");
    let [cpu, gpu] = [0, 1].map(|device| &report["devices"][device]);
    assert!(numbers(&gpu["error"])[0] <= 1e-6 && gpu["device"].as_str().unwrap().starts_with("gpu"));
    assert_all_near(&numbers(&gpu["objective"]), &numbers(&cpu["objective"]), 1e-6, "objective");
    assert_eq!(report["auto"], "cpu");

    let report = sandbox.json("bench --rows 600 --columns 20 --classes 5");
    assert_eq!(report["classes"], 5);
    for device in report["devices"].as_array().unwrap() {
        let [rate, seconds, peak] =
            ["teraflops_per_second", "pass_seconds", "peak_teraflops_per_second"].map(|key| numbers(&device[key])[0]);
        assert_all_near(&[1e12 * rate * seconds], &[4.0 * 600.0 * 20.0 * 5.0], 1e-9, "operations");
        assert!(peak > 0.0 && device["status"] == "converged", "{device}");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let sandbox = Sandbox::new();
    sandbox.ok("train students.csv --target result -o m.json");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = Run::of(sandbox.command("predict m.json students.csv").stdout(writer));
    assert_eq!((run.code, run.err.as_str()), (Some(0), ""));
}
