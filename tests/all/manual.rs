//! The manual's commands run, and model files of format version 1 still open.

use crate::support::{Sandbox, assert_all_near, gpu, numbers};

#[test]
fn every_command_in_the_manual_runs() {
    let pages = [
        include_str!("../../README.md"),
        include_str!("../../docs/commands.md"),
        include_str!("../../docs/scale.md"),
        include_str!("../../docs/features.md"),
        include_str!("../../docs/deploying.md"),
    ];
    let commands: Vec<_> = pages
        .iter()
        .flat_map(|page| page.split("```sh\n").skip(1))
        .flat_map(|block| block.split("```").next().unwrap().lines())
        .filter_map(|line| line.strip_prefix("wlogit ").or(line.strip_prefix("cargo run --release -- ")))
        .collect();
    assert!(commands.len() > 10);
    let sandbox = Sandbox::new();
    sandbox.write("requests.csv", include_str!("../../examples/requests.csv"));
    for command in commands.iter().filter(|command| !command.contains("--device gpu") || gpu().is_some()) {
        sandbox.ok(&command.replace("examples/", ""));
    }
}

/// The expected probabilities come from the formula, applied to the numbers in each file.
#[test]
fn a_model_of_each_kind_in_format_version_1_opens_whole() {
    let table = "town,age\nEly,30\n";
    let cases: [(&str, &str, &[f64]); 4] = [
        (include_str!("../models/table.json"), table, &[0.0, 1.0, 0.0, 30.0, 0.0]),
        (include_str!("../models/classes.json"), table, &[0.0, 1.0, 0.0, 30.0, 0.0]),
        (include_str!("../models/path.json"), table, &[0.0, 1.0, 0.0, 30.0, 0.0]),
        (include_str!("../models/libsvm.json"), "1 1:2 3:0.5\n", &[2.0, 0.0, 0.5]),
    ];
    for (text, data, x) in cases {
        let (sandbox, saved) = (Sandbox::new(), serde_json::from_str::<serde_json::Value>(text).unwrap());
        sandbox.write("model.json", text).write("data", data);
        wlogit::Model::load(sandbox.path("model.json")).unwrap().save(sandbox.path("again.json")).unwrap();
        let again: serde_json::Value = serde_json::from_str(&sandbox.read("again.json")).unwrap();
        for (key, value) in saved.as_object().unwrap().iter().filter(|(key, _)| *key != "version" && *key != "encoder")
        {
            // Later versions may say more about the fit.
            match value.as_object().filter(|_| key == "fit") {
                Some(facts) => facts.iter().for_each(|(name, fact)| assert_eq!(&again[key][name], fact, "{name}")),
                None => assert_eq!(&again[key], value, "{key}"),
            }
        }
        assert_eq!(sandbox.ok("predict again.json data").out, sandbox.ok("predict model.json data").out);

        let odds: Vec<f64> = (numbers(&saved["coefficients"]).chunks(x.len()).zip(numbers(&saved["intercepts"])))
            .map(|(w, b)| (b + w.iter().zip(x).map(|(w, x)| w * x).sum::<f64>()).exp())
            .collect();
        let total = odds.iter().sum::<f64>() + f64::from(odds.len() == 1);
        let out = sandbox.ok("predict model.json data").out;
        let found: Vec<f64> = out.lines().nth(1).unwrap().split(',').skip(1).map(|p| p.parse().unwrap()).collect();
        assert_all_near(&found, &odds.iter().map(|odds| odds / total).collect::<Vec<_>>(), 1e-12, &saved["classes"]);
    }
}

/// In version 1 a flag had two levels, `NA` was a level, and so were a few dates and a few padded codes.
#[test]
fn a_model_in_format_version_1_predicts_as_it_did() {
    let rows = "\
flag,colour,day,code,grade,born,probability
True,NA,2020-01-01,007,2.0,13/02/2021,0.6001878051069827
FALSE,,2020-02-01,-9,02,,0.5991791313101636
true,rare3,2020-03-01,NA,2.50,01/02/2021,0.5260492507710917
False,green,,3.5,7,28/12/2021,0.5837590472831087
,none,2020-01-01,12,1,05/05/2021,0.6388418728901466
";
    let sandbox = Sandbox::new();
    sandbox.write("model.json", include_str!("../models/spellings.json")).write("d.csv", rows);
    let probabilities =
        |text: &str| Vec::from_iter(text.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse().unwrap()));
    let expected = probabilities(rows);
    assert_all_near(
        &probabilities(&sandbox.ok("predict model.json d.csv").out),
        &expected,
        1e-12,
        "the released command's",
    );
}
