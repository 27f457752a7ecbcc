//! `--init`: the same optimum from any model, sooner from a good one.

use crate::support::{Problem, Sandbox, assert_all_near, numbers};
use serde_json::json;

#[test]
fn the_optimum_is_the_same_from_any_model_and_nearer_from_yesterdays() {
    let sandbox = Sandbox::new();
    for (classes, flags) in [(2, ""), (2, "--C 1"), (3, ""), (3, "--lambda 0.001 --l1-ratio 1")] {
        let text = Problem::with(1, 3_000, 4, classes, 3.0).csv();
        sandbox.write("old.csv", Vec::from_iter(text.lines().take(2_980)).join("\n")).write("d.csv", &text);
        sandbox.ok(&format!("train old.csv --target y {flags} -o old.json"));
        sandbox
            .write("other.csv", Problem::with(2, 100, 6, 4, 1.0).csv())
            .ok("train other.csv --target y --C 9 -o other.json");
        let mut wild: serde_json::Value = serde_json::from_str(&sandbox.read("old.json")).unwrap();
        wild["coefficients"][0] = json!([1e300, -1e300, 1e9, 0]);
        sandbox.write("wild.json", wild.to_string());
        let cold = sandbox.json(&format!("train d.csv --target y {flags}"));
        sandbox.fails("train d.csv --init other.json", 1, &["no column \"x4\""]);
        for init in ["old", "other", "wild"] {
            let warm = sandbox.json(&format!("train d.csv --target y --init {init}.json {flags}"));
            assert_all_near(&numbers(&warm["fit"]["objective"]), &numbers(&cold["fit"]["objective"]), 1e-6, init);
            assert!(
                init != "old" || warm["fit"]["iterations"].as_u64() < cold["fit"]["iterations"].as_u64(),
                "{classes} {flags}"
            );
        }
    }
}

#[test]
fn columns_keep_their_types_and_gain_levels() {
    let sandbox = Sandbox::new();
    sandbox.write("old.csv", "code,x,y\n1,1,0\nK,2,1\n2,3,1\n").ok("train old.csv --target y --C 1 -o m.json");
    let model = sandbox.write("d.csv", "code,x,y\n1,1,0\n3,2,1\n2,3,1\n").json("train d.csv --init m.json --C 1");
    assert_eq!(model["features"], json!(["code=1", "code=2", "code=3", "x"]));
    sandbox.write("d.csv", "code,x,y\n1,1,0\n3,oops,1\n").fails(
        "train d.csv --init m.json --C 1",
        1,
        &["line 3", "\"oops\""],
    );
}

#[test]
fn without_a_target_every_column_keeps_its_part() {
    let sandbox = Sandbox::new();
    let row = |i: usize| format!("{},{},{},{},{}\n", i % 7, i % 2, 1 + i % 3, i % 10, ["a", "b"][i * i % 11 % 2]);
    sandbox.write("d.csv", format!("x,leak,w,g,y\n{}", String::from_iter((0..200).map(row))));
    let cold = sandbox.json("train d.csv -t y --ignore leak --sampling-weights w --cluster g --positive a -o m.json");
    let warm = sandbox.json("train d.csv --init m.json");
    assert_eq!((&warm["features"], &warm["classes"]), (&json!(["x"]), &json!(["b", "a"])));
    assert_all_near(&numbers(&warm["coefficients"]), &numbers(&cold["coefficients"]), 1e-4, "coefficients");
    assert_eq!(warm["fit"]["clusters"], 10);
    sandbox.fails("compare m.json m.json", 1, &["not counts"]);
}
