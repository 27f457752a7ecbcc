//! Tables as people have them: levels, gaps, ids, dates, and the default for separated data.

use crate::support::{Problem, Rng, Run, Sandbox, assert_all_near, assert_near, device_names, numbers};
use serde_json::{Value, json};

/// Rows of `cell,y`, with the given numbers of failures and successes for each cell.
fn counts(groups: &[(&str, usize, usize)]) -> String {
    let rows =
        groups.iter().map(|&(cell, no, yes)| format!("{cell},0\n").repeat(no) + &format!("{cell},1\n").repeat(yes));
    "g,y\n".to_owned() + &rows.collect::<String>()
}

fn probabilities(run: &Run) -> Vec<f64> {
    run.json().as_array().unwrap().iter().map(|row| row["probability"].as_f64().unwrap()).collect()
}

/// The example, with one more column in front.
fn with_column(sandbox: &Sandbox, name: &str, cell: impl Fn(usize) -> String) {
    let lines = sandbox.read("students.csv");
    let lines = lines
        .lines()
        .enumerate()
        .map(|(i, line)| format!("{},{line}\n", if i == 0 { name.into() } else { cell(i - 1) }));
    sandbox.write("d.csv", lines.collect::<String>());
}

#[test]
fn levels_give_log_odds_ratios_against_a_reference() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", counts(&[("b", 2, 6), ("N", 4, 2), ("", 1, 5), ("a", 3, 3)]));
    for device in device_names() {
        let model = sandbox.json(&format!("train d.csv --target y -o m.json --device {device}"));
        assert_eq!(model["features"], json!(["g=N", "g=a", "g=b", "g=(missing)"]));
        assert_all_near(&numbers(&model["coefficients"]), &[0.0, 2f64.ln(), 6f64.ln(), 10f64.ln()], 1e-8, device);
    }
    let run = sandbox
        .write("new.csv", "g,other\nb,1\n,1\nnever seen,1\n")
        .ok("predict m.json new.csv --json")
        .says(&["1 row with a level in \"g\""]);
    let usual = (6.0 * 0.5f64.ln() + 8.0 * 3f64.ln() + 6.0 * 5f64.ln()) / 26.0;
    assert_all_near(&probabilities(&run), &[0.75, 5.0 / 6.0, 1.0 / (1.0 + (-usual).exp())], 1e-8, "probabilities");

    assert_all_near(
        &numbers(&sandbox.json("train d.csv --target y --reference g=b")["intercepts"]),
        &[3f64.ln()],
        1e-8,
        "reference",
    );
    sandbox.fails("train d.csv --target y --reference g=z", 1, &["no level \"z\""]);
    let pooled = sandbox.json("train d.csv --target y --min-count 7 -o m.json");
    assert_eq!(pooled["features"], json!(["g=b", "g=(other)", "g=(missing)"]));
    assert_all_near(
        &probabilities(&sandbox.write("new.csv", "g\na\n").ok("predict m.json new.csv --json")),
        &[5.0 / 12.0],
        1e-8,
        "pooled",
    );
}

#[test]
fn a_gap_gets_the_mean_and_a_feature_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", counts(&[("0", 3, 1), ("2", 1, 3), ("NA", 1, 2), ("?", 0, 1), (" ", 0, 1)]) + "1,\n1,NA\n");
    let run = sandbox.ok("train d.csv --target y --json").says(&["gaps filled", "skipped 2 rows with no target"]);
    assert_eq!(run.json()["features"], json!(["g", "g=(missing)"]));
    assert_all_near(&numbers(&run.json()["coefficients"]), &[3f64.ln(), 4f64.ln()], 1e-8, "coefficients");
    sandbox.fails("train d.csv --target y --missing error", 1, &["line 10, column \"g\"", "missing"]);
    assert_eq!(
        sandbox.ok("train d.csv --target y --missing drop -o m.json --json").says(&["5 rows with a gap"]).json()["features"],
        json!(["g"])
    );
    let run = sandbox.write("new.csv", "g\nNA\n").ok("predict m.json new.csv --json").says(&["1 row with a gap"]);
    assert_all_near(&probabilities(&run), &[0.5], 1e-8, "the average effect");
    sandbox.write("d.csv", counts(&[("0", 3, 1), ("2", 1, 3), ("-999", 1, 4)]));
    assert_all_near(
        &numbers(&sandbox.json("train d.csv --target y --na -999")["coefficients"]),
        &[3f64.ln(), 4f64.ln()],
        1e-8,
        "--na",
    );
}

#[test]
fn constant_and_determined_columns_are_held_at_zero() {
    let (mut problem, sandbox) = (Problem::new(1, 400_000, 2), Sandbox::new());
    for rows in [400_000, 500] {
        problem.x.truncate(rows);
        problem.y.truncate(rows);
        let optimum = problem.optimum(&[0.0; 2]).theta;
        // The difference is much smaller than its terms, so that rounding them to f32 would hide it.
        let x = problem.x.iter().map(|x| vec![x[0] / 3.0, x[0] / 3.0 + x[1] / 700.0, 0.1, x[1] / 700.0]).collect();
        sandbox.write("d.csv", Problem { x, ..problem.clone() }.csv());
        let run = sandbox.ok("train d.csv --target y --json").says(&["constant: \"x2\"", "determine them: \"x3\""]);
        let expected = [3.0 * optimum[1] - 700.0 * optimum[2], 700.0 * optimum[2], 0.0, 0.0];
        assert_all_near(&numbers(&run.json()["coefficients"]), &expected, 2e-4, rows);
    }
}

#[test]
fn a_separating_level_is_named_and_is_not_the_reference() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", counts(&[("a", 0, 2), ("b", 30, 10), ("c", 10, 30)]));
    let model = sandbox.ok("train d.csv --target y --json").says(&["2 rows", "no estimate", "\"g=a\""]).json();
    assert_eq!((&model["penalty"]["columns"], &model["fit"]["status"]), (&json!(["g=a"]), &json!("converged")));
    // The reference is b. Under the prior, the coefficient is 2.5² times the sum of its rows' residuals.
    let (w, b) = (numbers(&model["coefficients"]), numbers(&model["intercepts"])[0]);
    assert_near(w[0], 6.25 * 2.0 / (1.0 + (b + w[0]).exp()), 1e-8, "optimality");
    assert_all_near(&[w[1], b, w[2]], &[0.0, -3f64.ln(), 9f64.ln()], 1e-8, "the others");
}

#[test]
fn ids_are_left_out() {
    let sandbox = Sandbox::new();
    let features = |run: Run| run.json()["features"].as_array().unwrap().len();
    for name in ["", "Unnamed: 0", "index", "row.names", "obs", "student id", "StudentId"] {
        with_column(&sandbox, name, |row| (row + 1).to_string());
        assert_eq!(features(sandbox.ok("train d.csv --target result --json").says(&["left out as ids"])), 2, "{name}");
    }
    assert_eq!(features(sandbox.ok("train d.csv --target result --features StudentId,marks,attendance --json")), 3);
    with_column(&sandbox, "name", |row| format!("student {row}"));
    assert_eq!(features(sandbox.ok("train d.csv --target result --json").says(&["left out as ids: \"name\""])), 2);
    with_column(&sandbox, "paid", |row| (row + 1990).to_string());
    assert_eq!(features(sandbox.ok("train d.csv --target result --json")), 3);
    with_column(&sandbox, "id", |row| (row % 99).to_string());
    assert_eq!(features(sandbox.ok("train d.csv --target result --json")), 3);
}

#[test]
fn numbers_as_a_spreadsheet_formats_them() {
    let sandbox = Sandbox::new();
    let amount = |row: usize| (row * 7_919 % 3_000) as i64 - 500;
    let grouped = |row: usize, mark: &str, decimals: &str| match amount(row).abs() {
        size @ 1000.. => format!("{}{mark}{:03}{decimals}", size / 1000, size % 1000),
        size => format!("{size}{decimals}"),
    };
    let sign = |row: usize| if amount(row) < 0 { "-" } else { "" };
    with_column(&sandbox, "a", |row| format!("{}.25", amount(row)));
    let clean = sandbox.json("train d.csv --target result")["coefficients"].clone();
    let spellings: [&dyn Fn(usize) -> String; 5] = [
        &|row| format!("\"{}{}\"", sign(row), grouped(row, ",", ".25")),
        &|row| format!("\"{}${}\"", sign(row), grouped(row, ",", ".25")),
        &|row| format!("\"{}{} €\"", sign(row), grouped(row, ".", ",25")),
        &|row| if amount(row) < 0 { format!("({})", grouped(row, " ", ".25")) } else { grouped(row, " ", ".25") },
        &|row| format!("{}25%", amount(row)),
    ];
    for spelling in spellings {
        with_column(&sandbox, "a", spelling);
        assert_eq!(
            sandbox.ok("train d.csv --target result --json").says(&["read as numbers"]).json()["coefficients"],
            clean,
            "{}",
            spelling(1)
        );
    }
    sandbox.write("d.csv", "a;y\n1.234;0\n2.345;1\n3.456;0\n").fails(
        "train d.csv --target y",
        1,
        &["\"1.234\"", "--decimal"],
    );
    assert_eq!(
        sandbox.json("train d.csv --target y --decimal ,")["encoder"]["variables"][0]["coding"]["numbers"]["means"][0],
        2345.0
    );
}

#[test]
fn files_as_people_save_them_give_the_clean_files_model() {
    let sandbox = Sandbox::new();
    let rows = Problem::new(2, 120, 2);
    let clean = "x,größe,town,y\n".to_owned()
        + &rows
            .x
            .iter()
            .zip(&rows.y)
            .enumerate()
            .map(|(i, (x, y))| format!("{:.2},{:.3},{},{y}\n", x[0], x[1], ["Köln", "Bad Ems"][i % 2]))
            .collect::<String>();
    let expected = sandbox.write("d.csv", &clean).json("train d.csv --target y");
    let quoted: String = clean.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    let utf16: Vec<u8> =
        format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<u8> = clean.chars().map(|letter| letter as u8).collect();
    let texts = [
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', "|"),
        clean.replacen("Köln", "Ko\u{308}ln", 1).replacen("Bad Ems", "Bad\u{a0}Ems", 1).replacen(",y\n", ",Y\n", 1),
        clean.replace(',', " , "),
        clean.replace('\n', ",\r\n"),
        clean.replace("0\n", "0\n\n,,,\n"),
        format!("\u{feff}{quoted}"),
        format!("sep=;\n{}", clean.replace(',', ";")),
        format!("Survey of towns\nExported, 2 January\n\n{clean}"),
        format!("Survey of towns,,,\n,,,\n{clean}"),
    ];
    for (bytes, flags) in
        texts.map(|text| (text.into_bytes(), "")).into_iter().chain([(utf16, ""), (latin.clone(), "--encoding latin1")])
    {
        let model = sandbox.write("d.csv", &bytes).json(&format!("train d.csv --target y {flags}"));
        assert_eq!(
            (&model["features"], &model["coefficients"]),
            (&expected["features"], &expected["coefficients"]),
            "{}",
            String::from_utf8_lossy(&bytes[..60])
        );
    }
    sandbox.write("d.csv", latin).fails("train d.csv --target y", 1, &["not UTF-8", "--encoding"]);
}

#[test]
fn a_header_that_counts_up_is_no_row() {
    let sandbox = Sandbox::new();
    let text = Problem::new(3, 100, 3).csv().replace("x0,x1,x2,y", "0,1,2,3");
    let model = sandbox.write("d.csv", text).json("train d.csv --target 3");
    assert_eq!((&model["classes"], &model["features"]), (&json!(["0", "1"]), &json!(["0", "1", "2"])));
}

#[test]
fn a_columns_kind_does_not_depend_on_which_rows_come_first() {
    let (sandbox, mut rng) = (Sandbox::new(), Rng(4));
    let cell = |row: usize| if row < 150_000 { ["1", "01", "2"][row % 3] } else { ["a", "b", "c", "d"][row % 4] };
    let mut rows: Vec<String> = (0..260_000)
        .map(|row| format!("{},{},{}\n", cell(row), ["0", "1", "2", "3+"][row / 70_000], rng.below(2)))
        .collect();
    let mut models: Vec<Value> = Vec::new();
    for _ in 0..2 {
        models.push(sandbox.write("d.csv", format!("g,n,y\n{}", rows.concat())).json("train d.csv --target y --C 1"));
        rows.reverse();
    }
    assert_eq!(
        models[0]["features"],
        json!(["g=01", "g=1", "g=2", "g=a", "g=b", "g=c", "g=d", "n=0", "n=1", "n=2", "n=3+"])
    );
    assert_eq!(models[0]["features"], models[1]["features"]);
    assert_all_near(
        &numbers(&models[0]["fit"]["objective"]),
        &numbers(&models[1]["fit"]["objective"]),
        1e-6,
        "objective",
    );
}

#[test]
fn dates_are_days_since_1970() {
    let sandbox = Sandbox::new();
    let parts = |row: usize| (1 + row % 28, 1 + row % 3);
    // 1 January 2021 is day 18,628.
    with_column(&sandbox, "when", |row| (18_627 + parts(row).0 + [0, 31, 59][parts(row).1 - 1]).to_string());
    let expected = numbers(&sandbox.json("train d.csv --target result")["intercepts"]);
    let spellings: [&dyn Fn(usize, usize) -> String; 5] = [
        &|day, month| format!("2021-{month:02}-{day:02}"),
        &|day, month| format!("2021-{month:02}-{day:02}T01:00:00+01:00"),
        &|day, month| format!("{month}/{day}/21 12:00 AM"),
        &|day, month| format!("{day:02}.{month:02}.2021"),
        &|day, month| format!("{day}-{}-2021", ["Jan", "Feb", "Mar"][month - 1]),
    ];
    for spelling in spellings {
        with_column(&sandbox, "when", |row| spelling(parts(row).0, parts(row).1));
        let run = sandbox.ok("train d.csv --target result -o m.json --json").says(&["days since 1970"]);
        assert_all_near(&numbers(&run.json()["intercepts"]), &expected, 1e-9, spelling(1, 1));
        sandbox.ok("predict m.json d.csv");
    }
    with_column(&sandbox, "when", |row| format!("{}/{}/2021", 1 + row % 11, 1 + row % 12));
    sandbox.fails("train d.csv --target result", 1, &["column \"when\"", "--date-format %d/%m/%Y"]);
    sandbox.ok("train d.csv --target result --date-format %d/%m/%Y").says(&["days since 1970"]);
}

#[test]
fn letter_case_joins_two_classes_but_not_levels() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", "g,y\nAA,Yes\nAA,no\nAA,Yes\nAa,yes\nAa,no\nAa,NO\n");
    let model = sandbox.ok("train d.csv --target y -o m.json --json").says(&["letter case"]).json();
    assert_eq!((&model["classes"], &model["features"]), (&json!(["Yes", "no"]), &json!(["g=AA", "g=Aa"])));
    assert_eq!(sandbox.json("evaluate m.json d.csv")["confusion"], json!([[2, 1], [1, 2]]));
}

#[test]
fn parts_folders_and_standard_input() {
    let sandbox = Sandbox::new();
    let expected = numbers(&sandbox.json("train students.csv --target result")["coefficients"]);
    let text = sandbox.read("students.csv");
    let lines: Vec<&str> = text.lines().collect();
    let reversed = |line: &&str| line.rsplit(',').collect::<Vec<_>>().join(",") + "\n";
    std::fs::create_dir(sandbox.path("parts")).unwrap();
    sandbox.write("parts/a.csv", lines[..90].join("\n")).write("parts/_SUCCESS", "").write("parts/c.csv", lines[0]);
    sandbox.write("parts/b.csv", lines[..1].iter().chain(&lines[90..]).map(reversed).collect::<String>());
    for data in ["parts", "parts/a.csv parts/b.csv"] {
        assert_all_near(
            &numbers(&sandbox.json(&format!("train {data} --target result"))["coefficients"]),
            &expected,
            1e-9,
            data,
        );
    }
    let input = std::fs::File::open(sandbox.path("students.csv")).unwrap();
    assert_eq!(
        numbers(&Run::of(sandbox.command("train - --target result --json").stdin(input)).json()["coefficients"]),
        expected
    );
    sandbox.fails("train parts --target result -o parts/b.csv", 1, &["also an input"]);
    sandbox.write("parts/d.csv", "marks,result\n1,pass\n").fails(
        "train parts --target result",
        1,
        &["d.csv has the columns"],
    );
}

#[test]
fn held_out_rows_are_unseen_in_training() {
    let (problem, sandbox) = (Problem::new(5, 90_000, 2), Sandbox::new());
    sandbox.write("d.csv", problem.csv()).write("d.svm", crate::sparse::libsvm(&problem, &["0", "1"], 1));
    let [table, sparse] =
        ["d.csv --target y -o m.json", "d.svm"].map(|data| sandbox.json(&format!("train {data} --holdout 0.25")));
    let [kept, held] = [&table["fit"]["rows"], &table["holdout"]["rows"]].map(|rows| numbers(rows)[0]);
    assert!(kept + held == 90_000.0 && (held - 22_500.0).abs() < 2.0, "{kept} and {held}");
    assert_eq!(
        (&table["fit"]["rows"], &table["holdout"]["confusion"]),
        (&sparse["fit"]["rows"], &sparse["holdout"]["confusion"])
    );
    // The two sides together are the whole file.
    let whole = 90_000.0 * numbers(&sandbox.json("evaluate m.json d.csv")["log_loss"])[0];
    assert_near(
        held * numbers(&table["holdout"]["log_loss"])[0] - numbers(&table["fit"]["log_likelihood"])[0],
        whole,
        1e-6,
        "loss",
    );
}
