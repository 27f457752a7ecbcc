//! Plots and the report.

use crate::support::{Problem, Sandbox, numbers};
use base64::Engine;

const KINDS: [(&str, &str); 7] = [
    ("boundary", "Decision boundary"),
    ("loss", "Loss by iteration"),
    ("roc", "ROC curve"),
    ("pr", "Precision and recall"),
    ("calibration", "Calibration"),
    ("coefficients", "Coefficients"),
    ("path", "Cross-validation"),
];

#[test]
fn every_kind_is_drawn_as_svg_and_png() {
    let sandbox = Sandbox::new();
    for (columns, classes) in [(1, 2), (3, 2), (1, 3), (3, 12)] {
        sandbox
            .write("d.csv", Problem::with(1, 400, columns, classes, 1.0).csv())
            .ok("train d.csv --target y --cv 3 -o m.json");
        for (kind, title) in KINDS {
            sandbox.ok(&format!("plot {kind} m.json d.csv -o p.svg"));
            let svg = sandbox.read("p.svg");
            assert!(svg.to_lowercase().contains(&title.to_lowercase()) && !svg.contains("NaN"), "{kind}");
        }
    }
    sandbox.ok("plot boundary m.json d.csv --features x2,x0 -o p.png");
    assert!(std::fs::read(sandbox.path("p.png")).unwrap().starts_with(b"\x89PNG"));
    sandbox.fails("plot roc m.json -o p.svg", 2, &["needs labelled data"]);
    sandbox.fails("plot loss m.json -o p.gif", 2, &[".svg or .png"]);
    sandbox.ok("train d.csv --target y -o m.json");
    sandbox.fails("plot path m.json -o p.svg", 1, &["--cv"]);
}

#[test]
fn pictures_stay_small_and_agree_with_the_metrics() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", Problem::new(2, 200_000, 2).csv()).ok("train d.csv --target y -o m.json");
    sandbox.ok("report m.json d.csv -o r.html");
    assert!(sandbox.read("r.html").len() < 400_000);
    sandbox.ok("plot roc m.json d.csv -o p.svg");
    assert!(
        sandbox
            .read("p.svg")
            .contains(&format!("AUC {:.3}", numbers(&sandbox.json("evaluate m.json d.csv")["auc"])[0]))
    );
}

#[test]
fn pictures_do_not_mislead() {
    let sandbox = Sandbox::new();
    let text = sandbox.read("students.csv");
    sandbox.write("d.csv", text.clone() + "1000000,50,pass\n").ok("train d.csv --target result -o m.json");
    sandbox.ok("plot boundary m.json d.csv -o p.svg");
    assert!(
        ["1 outlier not shown", "predicted: pass", "predicted: fail"]
            .iter()
            .all(|part| sandbox.read("p.svg").contains(part))
    );
    sandbox.ok("report m.json d.csv -o r.html");
    assert!(["<b>result</b>", "On d.csv", "threshold"].iter().all(|part| sandbox.read("r.html").contains(part)));

    // The strong column has the smallest coefficient, and comes last.
    let mut problem = Problem::new(1, 500, 70);
    for (x, &y) in problem.x.iter_mut().zip(&problem.y) {
        x[69] = 1e6 * (x[69] + 5.0 * y as f64);
    }
    let out = sandbox.write("d.csv", problem.csv()).ok("train d.csv --target y --lambda 0.01 -o m.json").out;
    assert!(out.lines().nth(2).unwrap().starts_with("x69"), "{out}");
    sandbox.ok("plot coefficients m.json -o p.svg");
    assert!(sandbox.read("p.svg").contains("x69"));

    sandbox.write("d.csv", Problem::with(1, 400, 3, 12, 1.0).csv()).ok("train d.csv --target y -o m.json");
    sandbox.ok("plot roc m.json d.csv -o p.svg");
    assert!(sandbox.read("p.svg").contains("the 10 commonest of 12 classes"));
}

#[test]
fn names_and_levels_stay_text() {
    let sandbox = Sandbox::new();
    let text = sandbox.read("students.csv").replace("marks", "<script>$a_1$ & \u{1}b").replace("pass", "<img src=x>");
    sandbox.write("d.csv", text).ok("train d.csv --target result -o m.json");
    sandbox.ok("report m.json d.csv -o r.html");
    let page = sandbox.read("r.html");
    let images = page
        .split("base64,")
        .skip(1)
        .map(|rest| base64::engine::general_purpose::STANDARD.decode(rest.split('"').next().unwrap()).unwrap());
    let images: Vec<String> = images.map(|svg| String::from_utf8(svg).unwrap()).collect();
    assert_eq!(images.len(), 6);
    for markup in images.iter().chain([&page]) {
        assert!(!markup.contains("<script") && !markup.contains("<img src=x") && !markup.contains('\u{1}'));
    }
    assert!([&page, &images[0]].iter().all(|markup| markup.contains("&lt;script&gt;$a_1$ &amp; ")));
}
