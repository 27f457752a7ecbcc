//! Formulas: their terms, their values and their mistakes.

use crate::reading::seeded;
use crate::support::{Rng, Sandbox, assert_all_near, assert_near, device_names, numbers};
use proptest::prelude::*;
use serde_json::{Value, json};

/// Numbers `x` and `z`, levels `a` and `b`, a date and a time in `at`, and a target.
fn table(rows: usize) -> String {
    let mut rng = Rng(3);
    let mut text = "x,z,a,b,at,odd name,y\n".to_owned();
    for _ in 0..rows {
        let x = 1.0 + 4.0 * rng.uniform();
        let z = rng.normal();
        let a = ["p", "q", "r"][rng.below(3)];
        let b = ["u", "v"][rng.below(2)];
        let at = format!("2024-{:02}-{:02} {:02}:30", 1 + rng.below(3), 1 + rng.below(28), 6 * rng.below(4));
        let y = u8::from(rng.uniform() < 1.0 / (1.0 + (z - x.ln()).exp()));
        text += &format!("{x},{z},{a},{b},{at},{},{y}\n", rng.below(3));
    }
    text
}

fn probabilities(rows: &Value) -> Vec<f64> {
    rows.as_array().unwrap().iter().map(|row| row["probability"].as_f64().unwrap()).collect()
}

#[test]
fn operators_give_rs_terms_in_rs_order() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", table(300));
    for (right, expected) in [
        ("x:z + z + x", json!(["z", "x", "x:z"])),
        ("x * b", json!(["x", "b=u", "b=v", "x:b=u", "x:b=v"])),
        ("b / x", json!(["b=u", "b=v", "b=u:x", "b=v:x"])),
        ("(x + z + `odd name`)^2 - x:z", json!(["x", "z", "odd name", "x:odd name", "z:odd name"])),
        (". - a - b - at", json!(["x", "z", "odd name"])),
        ("C(`odd name`) + x + x", json!(["C(`odd name`)=0", "C(`odd name`)=1", "C(`odd name`)=2", "x"])),
        ("month(at) + I(hour(at))", json!(["month(at)=Jan", "month(at)=Feb", "month(at)=Mar", "I(hour(at))"])),
        ("bs(x, df=4) + offset(z)", json!(["bs(x, df=4)[0]", "bs(x, df=4)[1]", "bs(x, df=4)[2]", "bs(x, df=4)[3]"])),
    ] {
        assert_eq!(sandbox.json(&format!("train d.csv --formula 'y ~ {right}'"))["features"], expected, "{right}");
    }
    for (right, has_intercept) in
        [("x - 1", false), ("0 + x", false), ("-1 + x", false), ("x + 1", true), ("0 + x + 1", true)]
    {
        assert_eq!(
            sandbox.json(&format!("train d.csv --formula 'y ~ {right}'"))["intercepts"][0] != 0.0,
            has_intercept,
            "{right}"
        );
    }
}

#[test]
fn arithmetic_equals_columns_that_were_worked_out_beforehand() {
    let sandbox = Sandbox::new();
    let text = table(500);
    let mut worked_out = "a,b,c,d,e,f,o,y\n".to_owned();
    for line in text.lines().skip(1) {
        let cells = Vec::from_iter(line.split(','));
        let [x, z] = [0, 1].map(|column| cells[column].parse::<f64>().unwrap());
        let values = [
            x.ln(),
            -(z * z) + x / 2.0 - z - 1.0,
            z.abs().sqrt(),
            (-x).exp() * x.ln_1p(),
            f64::from(z > 0.5),
            z * x.ln(),
            0.3 * x,
        ];
        worked_out += &format!("{},{}\n", values.map(|value| value.to_string()).join(","), cells[6]);
    }
    let expected = sandbox.write("plain.csv", worked_out).json("train plain.csv --target y --offset o -o plain.json");
    let formula = "y ~ log(x) + I(-z^2 + x/2 - z - 1) + sqrt(abs(z)) + I(exp(-x) * log1p(x)) + I(z > .5) + z:log(x) + offset(0.3*x)";
    sandbox.write("d.csv", text);
    for device in device_names() {
        let model = sandbox.json(&format!("train d.csv --formula '{formula}' -o m.json --device {device}"));
        assert_all_near(&numbers(&model["coefficients"]), &numbers(&expected["coefficients"]), 1e-6, device);
    }
    let found = probabilities(&sandbox.json("predict m.json d.csv"));
    assert_all_near(&found, &probabilities(&sandbox.json("predict plain.json plain.csv")), 1e-6, "predictions");
}

#[test]
fn crossed_levels_give_each_cell_its_share_and_the_log_of_a_ratio_of_odds_ratios() {
    let sandbox = Sandbox::new();
    let cells = [("p,u", 4, 2), ("p,v", 2, 3), ("q,u", 1, 5), ("q,v", 3, 7)];
    let rows = cells.map(|(cell, no, yes)| format!("{cell},0\n").repeat(no) + &format!("{cell},1\n").repeat(yes));
    sandbox.write("d.csv", "a,b,y\n".to_owned() + &rows.concat()).write("new.csv", "a,b\np,u\np,v\nq,u\nq,v\n");
    for right in ["a:b", "a/b", "a:b - 1", "a*b"] {
        sandbox.ok(&format!("train d.csv --formula 'y ~ {right}' -o m.json"));
        assert_all_near(
            &probabilities(&sandbox.json("predict m.json new.csv")),
            &[2.0 / 6.0, 0.6, 5.0 / 6.0, 0.7],
            1e-8,
            right,
        );
    }
    let model: Value = serde_json::from_str(&sandbox.read("m.json")).unwrap();
    let ratio: f64 = (7.0 / 3.0 / 5.0) / (3.0 / 2.0 / 0.5);
    assert_all_near(&numbers(&model["coefficients"])[4..], &[0.0, 0.0, 0.0, ratio.ln()], 1e-8, "the interaction");
}

#[test]
fn bins_hold_equal_shares_and_gaps_get_their_own() {
    let sandbox = Sandbox::new();
    let rows = String::from_iter((1..=12).map(|x| format!("{x},{}\n", u8::from([1, 5, 6, 9, 10, 11].contains(&x)))));
    sandbox.write("d.csv", format!("x,y\n{rows},0\n,1\n,1\n"));
    let model = sandbox.json("train d.csv --formula 'y ~ bins(x, 3)' -o m.json");
    assert_eq!(model["features"][1], "bins(x, 3)=(4.66666666667, 8.33333333333]");
    let found = probabilities(&sandbox.write("new.csv", "x\n-5\n4.7\n100\nNA\n").json("predict m.json new.csv"));
    assert_all_near(&found, &[0.25, 0.5, 0.75, 2.0 / 3.0], 1e-8, "each bin's share");
}

#[test]
fn a_spline_without_inner_knots_is_a_cubic_that_is_flat_outside_the_data() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", table(400)).write("new.csv", "x\n1.5\n3\n4.5\n6\n60\n");
    let predict = |right: &str| {
        sandbox.ok(&format!("train d.csv --formula 'y ~ {right}' -o m.json"));
        probabilities(&sandbox.json("predict m.json new.csv"))
    };
    let spline = predict("bs(x, 3)");
    assert_all_near(&spline[..3], &predict("x + I(x^2) + I(x^3)")[..3], 1e-7, "inside");
    assert_eq!(spline[3], spline[4]);
}

#[test]
fn a_date_has_a_weekday() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", "at,y\n2024-02-29,0\n2024-03-07,1\n1969-12-28,0\n2000-01-02,1\n");
    assert_eq!(
        sandbox.json("train d.csv --formula y~weekday(at)")["features"],
        json!(["weekday(at)=Thu", "weekday(at)=Sun"])
    );
}

#[test]
fn scoring_makes_the_features_of_training_also_in_little_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", table(60_000).replace(",q,", ",,"));
    let formula = "y ~ bs(x, 6) * b + a * z + bins(z, 5):weekday(at) + hour(at)";
    let model = sandbox.json(&format!("train d.csv --formula '{formula}' --C 1 -o m.json"));
    let loss = numbers(&model["fit"]["log_loss"])[0];
    assert_near(numbers(&sandbox.json("evaluate m.json d.csv")["log_loss"])[0], loss, 1e-6, "scoring");
    let spilled = sandbox.json(&format!("train d.csv --formula '{formula}' --C 1 --memory 2MB"));
    assert_all_near(&numbers(&spilled["fit"]["objective"]), &numbers(&model["fit"]["objective"]), 2e-6, "spilled");
}

#[test]
fn a_mistake_is_pointed_at() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", table(100));
    for (formula, code, problem, marks) in [
        ("y ~ x + * z", 2, "is missing", "        ^"),
        ("y ~ log(x", 2, "never closed", "       ^"),
        ("y ~ x z", 2, "backticks", "      ^"),
        ("y ~ x^2", 2, "I(x^2)", "    ^^^"),
        ("y ~ 2 * x", 2, "I(2 * x)", "    ^"),
        ("y ~ sin(x)", 2, "no function \"sin\"", "    ^^^^^^"),
        ("y ~ bs(x, df=2)", 2, "from 3", "             ^"),
        ("y ~ x:offset(z)", 2, "offset", "      ^^^^^^^^^"),
        ("log(y) ~ x", 2, "target", "^^^^^^"),
        ("y ~ x + größe", 1, "no column \"größe\"", "        ^^^^^"),
    ] {
        sandbox.fails(
            &format!("train d.csv --formula '{formula}'"),
            code,
            &[problem, &format!("\n  {formula}\n  {marks}\n")],
        );
    }
    for (formula, parts) in [
        ("y ~ log(z)", &["d.csv, line ", "log(z) has no finite value", "-"][..]),
        ("y ~ log(a)", &["line", "column \"a\""]),
        ("y ~ hour(x)", &["dates"]),
        ("y ~ x + y", &["is the target"]),
    ] {
        sandbox.fails(&format!("train d.csv --formula '{formula}'"), 1, parts);
    }
    sandbox.fails(&format!("train d.csv --formula 'y ~ {}x{}'", "(".repeat(5_000), ")".repeat(5_000)), 2, &["limit"]);
    let factors = Vec::from_iter((0..20).map(|power| format!("I(x^{power})")));
    sandbox.fails(&format!("train d.csv --formula 'y ~ {}'", factors.join("*")), 2, &["limit"]);
}

proptest! {
    #![proptest_config(seeded(3_000))]

    #[test]
    fn any_formula_gives_an_error_or_a_model_that_opens_and_scores(
        tokens in prop::collection::vec(prop::sample::select(&[
            "x", "z", "a", "b", "at", "`odd name`", ".", "0", "1", "2", "+", "+", "+", "-", "*", ":", ":", "/", "^", "(", ")", ")", ",4)",
            "I(", "C(", "exp(", "bs(", "bins(", "hour(", "offset(", ">", "=", "`", "é", " ", "1e999", "~",
        ][..]), 1..8),
    ) {
        static SOURCE: std::sync::LazyLock<(Sandbox, wlogit::Source)> = std::sync::LazyLock::new(|| {
            let sandbox = Sandbox::new();
            let source = wlogit::Source::open(&[sandbox.write("d.csv", table(40)).path("d.csv")], None, &Default::default());
            (sandbox, source.unwrap())
        });
        let mut options = wlogit::Options { penalty: wlogit::Penalty::Lambda(0.1), ..Default::default() };
        options.columns.formula = Some(format!("y ~ {}", tokens.concat()));
        if let Ok(trained) = wlogit::train(&SOURCE.1, &options) {
            let mut json = Vec::new();
            trained.model.write_json(&mut json).unwrap();
            let model = wlogit::Model::from_json(&json, "the model").unwrap();
            assert_all_near(&[model.evaluate(&SOURCE.1).unwrap().log_loss], &[model.fit.log_loss], 1e-6, tokens.concat());
        }
    }
}
