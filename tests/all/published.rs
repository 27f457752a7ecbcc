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

/// Fits on every device, checks lines of "feature estimate [standard error]", and returns the last model, which is saved as m.json.
fn check(sandbox: &Sandbox, arguments: &str, published: &[&str]) -> Value {
    let fit = |device| {
        let model = sandbox.json(&format!("train {arguments} --device {device} -o m.json"));
        assert!(model["fit"]["device"].as_str().unwrap().starts_with(device));
        for line in published {
            let words: Vec<_> = line.split(' ').collect();
            assert_digits(entry(&model, &model, 0, words[0]), words[1]);
            words.get(2).inspect(|error| assert_digits(entry(&model, &model["standard_errors"], 0, words[0]), error));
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

#[test]
fn credit_default() {
    let (Some(file), sandbox) = (public("tables/Default.csv"), Sandbox::new()) else { return };
    let published = [
        "intercept -10.87 0.4923",
        "student=Yes -0.6468 0.2363",
        "balance 5.737e-3 2.319e-4",
        "income 3.033e-6 8.203e-6",
    ];
    check(&sandbox, &format!("{file} --target default"), &published);
    let summary = sandbox.json("summary m.json");
    assert_digits(&summary["deviance"], "1571.5");
    assert_digits(&summary["aic"], "1579.5");
}

#[test]
fn graduate_admissions() {
    let (Some(file), sandbox) = (public("tables/ucla_binary.csv"), Sandbox::new()) else { return };
    let published = [
        "intercept -3.989979 1.139951",
        "gre 0.002264426",
        "gpa 0.8040375",
        "rank=2 -0.6754429 0.316490",
        "rank=3 -1.340204",
        "rank=4 -1.551464",
    ];
    check(&sandbox, &format!("{file} --target admit --categorical rank"), &published);
    assert_digits(&sandbox.json("summary m.json")["deviance"], "458.52");
}

#[test]
fn heart_disease() {
    let (Some(file), sandbox) = (public("tables/SAheart.csv"), Sandbox::new()) else { return };
    let published = [
        "intercept -4.204 0.498",
        "tobacco 0.081 0.026",
        "ldl 0.168 0.054",
        "famhist=Present 0.924 0.223",
        "age 0.044 0.010",
    ];
    check(&sandbox, &format!("{file} --target chd --features tobacco,ldl,famhist,age"), &published);
}

#[test]
fn spam_has_huge_logits_but_is_not_separated() {
    let (Some(file), sandbox) = (public("tables/spam_esl.csv"), Sandbox::new()) else { return };
    let text = std::fs::read_to_string(&file).unwrap();
    for (name, other) in [("train.csv", "1,"), ("test.csv", "0,")] {
        sandbox.write(name, text.lines().filter(|line| !line.starts_with(other)).collect::<Vec<_>>().join("\n"));
    }
    for data in [&file, "train.csv"] {
        assert_eq!(check(&sandbox, &format!("{data} --target spam --ignore test"), &[])["penalty"]["lambda"], 0.0);
    }
    assert_digits(&sandbox.json("evaluate m.json test.csv")["accuracy"], "0.924");
}

#[test]
fn every_two_class_table_trains_with_only_its_target_named() {
    let targets = "Smarket.csv:Direction Default.csv:default SAheart.csv:chd ucla_binary.csv:admit anes96.csv:vote endometrial.csv:HG \
        adult.data:last adult.test:last bank.csv:y Telco-Customer-Churn.csv:Churn titanic.csv:Survived spam_esl.csv:spam \
        breast-cancer-wisconsin.data:last criteo_sample.txt:label lightgbm_binary.train:1 lightgbm_binary.test:1";
    for (name, target) in targets.split_whitespace().filter_map(|pair| pair.split_once(':')) {
        let (Some(file), sandbox) = (public(&format!("tables/{name}")), Sandbox::new()) else { return };
        let fit = |device| {
            sandbox.json(&format!("train {file} --target {target} --device {device}"))["fit"]["objective"]
                .as_f64()
                .unwrap()
        };
        let objectives: Vec<f64> = device_names().into_iter().map(fit).collect();
        assert_near(objectives[objectives.len() - 1], objectives[0], 1e-6 * objectives[0], name);
    }
}

#[test]
fn the_column_that_separates_is_named() {
    let (Some(file), sandbox) = (public("tables/endometrial.csv"), Sandbox::new()) else { return };
    let model = sandbox.ok(&format!("train {file} --target HG --json")).says(&["\"NV\""]).json();
    assert_eq!(model["penalty"]["columns"], serde_json::json!(["NV"]));
    // R's glm, as Agresti's Foundations of Linear and Generalized Linear Models prints it.
    check(&sandbox, &format!("{file} --target HG"), &["intercept 4.305 1.637", "PI -0.042 0.044", "EH -2.903 0.846"]);
}

#[test]
fn census_labels_with_a_dot_are_unknown_but_prediction_works() {
    let (Some(tables), sandbox) = (public("tables"), Sandbox::new()) else { return };
    sandbox.ok(&format!("train {tables}/adult.data --target last -o m.json"));
    sandbox.fails(&format!("evaluate m.json {tables}/adult.test"), 1, &["line 2", "\"<=50K.\"", "\"<=50K\", \">50K\""]);
    assert_eq!(sandbox.ok(&format!("predict m.json {tables}/adult.test")).out.lines().count(), 1 + 16_281);
}

#[test]
fn menarche_counts_trials() {
    let (Some(file), sandbox) = (public("tables/menarche.csv"), Sandbox::new()) else { return };
    // R prints 0.77068, from the weights of its last step but one. At the optimum, statsmodels gives 0.770686.
    check(
        &sandbox,
        &format!("{file} --target Menarche --trials Total"),
        &["intercept -21.22639 0.770686", "Age 1.63197 0.05895"],
    );
    let summary = sandbox.json("summary m.json");
    assert_digits(&summary["deviance"], "26.703");
    assert_digits(&summary["aic"], "114.76");
}

#[test]
fn party_identification_has_seven_classes() {
    let (Some(file), sandbox) = (public("tables/anes96.csv"), Sandbox::new()) else { return };
    let text = std::fs::read_to_string(file).unwrap();
    let logged = |(first, rest): (&str, &str)| {
        format!("{}\t{rest}\n", first.parse::<f64>().map_or(first.into(), |people| (people + 0.1).ln().to_string()))
    };
    sandbox.write("d.csv", text.lines().filter_map(|line| line.split_once('\t')).map(logged).collect::<String>());
    for device in device_names() {
        let model = sandbox
            .json(&format!("train d.csv --target PID --features popul,selfLR,age,educ,income --device {device}"));
        assert_digits(&model["fit"]["log_likelihood"], "-1461.922747");
        // The standard errors are those of statsmodels' MNLogit.
        for (feature, estimate, error) in [("intercept", "-12.105751", "1.059955"), ("selfLR", "2.070080", "0.143409")]
        {
            assert_digits(entry(&model, &model, 6, feature), estimate);
            assert_digits(entry(&model, &model["standard_errors"], 6, feature), error);
        }
    }
}

#[test]
fn one_of_three_irises_is_separated() {
    let (Some(file), sandbox) = (public("tables/iris.csv"), Sandbox::new()) else { return };
    for device in device_names() {
        sandbox.fails(&format!("train {file} --target last --lambda 0 --device {device}"), 3, &["separated"]);
        let model =
            sandbox.ok(&format!("train {file} --target last --device {device} --json")).says(&["separation"]).json();
        // R's fit of virginica against versicolor has a deviance of 11.899, and 18.286 for the petal's width.
        assert_near(-2.0 * model["fit"]["log_likelihood"].as_f64().unwrap(), 11.899, 5e-4, "the deviance");
        let widths = [1, 2].map(|class| model["coefficients"][class][3].as_f64().unwrap());
        assert_near(widths[1] - widths[0], 18.286, 5e-4, "the petal's width");
        assert_eq!(model["penalty"]["columns"], model["features"]);
    }
}

#[test]
fn the_default_for_separated_clicks_beats_having_no_model() {
    let (Some(file), sandbox) = (public("tables/criteo_sample.txt"), Sandbox::new()) else { return };
    let path = &sandbox.json(&format!("train {file} --target label"))["path"];
    let losses = crate::support::numbers(&path["log_loss"]);
    assert!(losses[path["chosen"].as_u64().unwrap() as usize] < losses[0]);
}

#[test]
fn digits_and_dna_train_with_no_flags() {
    for (name, flags) in [("tables/digits.csv", "--target last"), ("libsvm/dna.scale", "")] {
        let (Some(file), sandbox) = (public(name), Sandbox::new()) else { return };
        sandbox.ok(&format!("train {file} {flags} -o m.json"));
        assert!(sandbox.json(&format!("evaluate m.json {file}"))["accuracy"].as_f64().unwrap() > 0.95, "{name}");
    }
}
