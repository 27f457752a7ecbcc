//! Public data sets, against their published fits.

use crate::support::{Sandbox, assert_near, device_names, public};
use serde_json::Value;

/// Equal to the last digit that is given.
#[track_caller]
pub fn assert_digits(found: &Value, published: &str) {
    let (digits, exponent) = published.split_once('e').unwrap_or((published, "0"));
    let last_place =
        exponent.parse::<i32>().unwrap() - digits.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
    assert_near(found.as_f64().unwrap(), published.parse().unwrap(), 0.5001 * 10f64.powi(last_place), published);
}

/// The entry for a feature or for "intercept", in a model or in its standard errors.
fn entry<'a>(model: &Value, part: &'a Value, output: usize, feature: &str) -> &'a Value {
    match model["features"].as_array().unwrap().iter().position(|name| name == feature) {
        Some(feature) => &part["coefficients"][output][feature],
        None => &part["intercepts"][output],
    }
}

/// Fits on every device, checks "feature estimate" pairs, and returns the last model, which is saved as m.json.
fn check(sandbox: &Sandbox, arguments: &str, published: &[&str]) -> Value {
    let fit = |device| {
        let model = sandbox.json(&format!("train {arguments} --device {device} -o m.json"));
        assert!(model["fit"]["device"].as_str().unwrap().starts_with(device));
        for line in published {
            let words: Vec<_> = line.split(' ').collect();
            assert_digits(entry(&model, &model, 0, words[0]), words[1]);
        }
        model
    };
    device_names().into_iter().map(fit).collect::<Vec<_>>().pop().unwrap()
}

#[test]
fn stock_market() {
    let (Some(file), sandbox) = (public("tables/Smarket.csv"), Sandbox::new()) else { return };
    let published = [
        "intercept -0.126000 0.241",
        "Lag1 -0.073074 0.050",
        "Lag2 -0.042301",
        "Lag3 0.011085",
        "Lag4 0.009359",
        "Lag5 0.010313",
        "Volume 0.135441 0.158",
    ];
    check(&sandbox, &format!("{file} --target Direction --ignore Year,Today"), &published);
    assert_digits(&sandbox.json(&format!("evaluate m.json {file}"))["accuracy"], "0.5216");
    let run = sandbox.fails(&format!("train {file} --target Direction --lambda 0 --json"), 3, &["separated"]);
    assert_eq!(run.json()["fit"]["status"], "separated");
}
