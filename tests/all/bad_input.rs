//! Bad input gets a message that says where and what to do, and an existing model stays as it was.

use crate::command::ODDS;
use crate::support::{Problem, Run, Sandbox, device_names, npy};

#[test]
fn faults_in_a_table() {
    let sandbox = Sandbox::new();
    sandbox.write("m.json", "precious");
    let with_line = |line: &str| format!("{ODDS}{line}\n1,yes\n");
    let many_numbers = String::from_iter((0..60).map(|x| format!("{x},no\n")));
    for (content, flags, parts) in [
        (ODDS.into(), "--target z", &["d.csv", "no column \"z\"", "\"x\", \"y\""][..]),
        (ODDS.into(), "--target y --ignore w", &["no column \"w\""]),
        (ODDS.into(), "--target y --positive maybe", &["\"maybe\"", "\"no\", \"yes\""]),
        (with_line("1"), "--target y", &["d.csv, line 10", "1 field where the table has 2"]),
        (with_line("1,yes,2"), "--target y", &["d.csv, line 10", "3 fields"]),
        (
            with_line(&(many_numbers + "abc,yes")),
            "--target y",
            &["d.csv, line 70, column \"x\"", "\"abc\"", "--na", "--categorical"],
        ),
        (with_line("inf,yes"), "--target y", &["line 10, column \"x\"", "\"inf\""]),
        (with_line("1e999,yes"), "--target y", &["line 10, column \"x\"", "\"1e999\""]),
        (with_line("1e200,yes"), "--target y", &["so large"]),
        (with_line("1,\"yes"), "--target y", &["line 10", "never closed"]),
        (ODDS.replace("no", "yes"), "--target y", &["single class", "\"yes\""]),
        (ODDS.replace("x,y", "y,y"), "--target y", &["two columns are called \"y\""]),
        ("x,y\n".into(), "--target y", &["no rows"]),
        (String::new(), "--target y", &["d.csv is empty"]),
        ("\0\u{1}\u{2}".into(), "--target y", &["not a text file"]),
    ] {
        sandbox.write("d.csv", content).fails(&format!("train d.csv {flags} -o m.json"), 1, parts);
    }
    sandbox.fails("train absent.csv --target y -o m.json", 1, &["absent.csv", "no such file"]);
    assert_eq!(sandbox.read("m.json"), "precious");
}

#[test]
fn a_fault_far_down_a_file_has_the_right_line() {
    let (sandbox, text) = (Sandbox::new(), Problem::new(1, 60_000, 3).csv());
    for ending in ["\n", "\r\n", "\r"] {
        sandbox.write("d.csv", (text.clone() + "1,oops,3,0\n").replace('\n', ending));
        sandbox.fails("train d.csv --target y", 1, &["line 60002, column \"x1\"", "\"oops\""]);
    }
}

#[test]
fn wrong_usage() {
    let sandbox = Sandbox::new();
    sandbox.fails("train students.csv", 2, &["--target", "\"result\""]);
    for flags in [
        "--C 0",
        "--C nan",
        "--lambda -1",
        "--C 1 --lambda 1",
        "--tol 0",
        "--learning-rate 0.1",
        "--device tpu",
        "--threads 0",
    ] {
        sandbox.fails(&format!("train students.csv --target result {flags}"), 2, &["error"]);
    }
}

#[test]
fn faults_in_an_array() {
    let sandbox = Sandbox::new();
    let (mut x, y): (Vec<f32>, Vec<u8>) =
        ((0..200).map(|i| (i % 7) as f32).collect(), (0..100).map(|i| i % 2).collect());
    let whole = npy("<f4", false, &[100, 2], &x);
    sandbox
        .write("x.npy", &whole)
        .write("y.npy", npy("|u1", false, &[100], &y))
        .ok("train x.npy --labels y.npy -o m.json");
    sandbox.fails("train x.npy", 1, &["--labels"]);
    sandbox.write("short.npy", npy("|u1", false, &[99], &y[..99])).fails(
        "train x.npy --labels short.npy",
        1,
        &["99 labels", "100 rows"],
    );
    let labels = "a\nb\n".repeat(49) + "NA\nb\n";
    sandbox.write("y.txt", labels).fails("train x.npy --labels y.txt", 1, &["y.txt, line 99", "missing"]);
    sandbox.write("cut.npy", &whole[..500]).fails("train cut.npy --labels y.npy", 1, &["cut.npy is cut off"]);
    sandbox.write("huge.npy", npy("<f4", false, &[1 << 40, 1 << 40], &x)).fails(
        "train huge.npy --labels y.npy",
        1,
        &["huge.npy"],
    );
    sandbox.write("complex.npy", npy("<c8", false, &[100, 1], &x)).fails(
        "train complex.npy --labels y.npy",
        1,
        &["real numbers"],
    );
    sandbox.write("narrow.npy", npy("<f4", false, &[200, 1], &x)).fails(
        "predict m.json narrow.npy",
        1,
        &["1 columns", "has 2"],
    );
    for value in [f32::NAN, f32::INFINITY] {
        x[83] = value;
        sandbox.write("x.npy", npy("<f4", false, &[100, 2], &x)).fails(
            "predict m.json x.npy",
            1,
            &["x.npy, row 42, column 2"],
        );
        for (device, flags) in device_names().into_iter().flat_map(|device| [(device, ""), (device, "--C 1")]) {
            sandbox.fails(
                &format!("train x.npy --labels y.npy --device {device} {flags}"),
                1,
                &["x.npy, row 42, column 2"],
            );
        }
    }
}

#[test]
fn faults_in_a_model_or_in_its_data() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", ODDS).ok("train d.csv --target y -o m.json");
    let model = sandbox.read("m.json");
    for (content, part) in [
        (&model[..model.len() / 2], "damaged"),
        (&model.replace("\"coefficients\":[[", "\"coefficients\":[[1.0,"), "damaged"),
        (&model.replace("\"no\",", ""), "damaged"),
        (&model.replace("\"version\":2", "\"version\":3"), "newer"),
        ("{}", "not a wlogit model"),
        (ODDS, "not a wlogit model"),
    ] {
        sandbox.write("bad.json", content).fails("predict bad.json d.csv", 1, &["bad.json", part]);
    }
    sandbox.write("out.csv", "precious").write("new.csv", "x\n1\n2\nabc\n").fails(
        "predict m.json new.csv -o out.csv",
        1,
        &["line 4, column \"x\"", "\"abc\""],
    );
    assert_eq!(sandbox.read("out.csv"), "precious");
    sandbox.write("new.csv", "z\n1\n").fails("predict m.json new.csv", 1, &["lacks", "\"x\""]);
    sandbox.write("new.csv", "x,y\n1,maybe\n").fails(
        "evaluate m.json new.csv",
        1,
        &["line 2", "\"maybe\"", "\"no\", \"yes\""],
    );
}

#[test]
fn an_output_that_is_also_an_input_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", ODDS).ok("train d.csv --target y -o m.json");
    for arguments in
        ["train d.csv --target y -o ./d.csv", "predict m.json d.csv -o d.csv", "predict m.json d.csv -o m.json"]
    {
        sandbox.fails(arguments, 1, &["also an input"]);
    }
    sandbox.write("d.svm", "0 1:1\n1 1:2\n").write("w.npy", npy("<f8", false, &[2], &[1.0, 2.0]));
    sandbox.fails("train d.svm --weights w.npy -o w.npy", 1, &["also an input"]);
    if cfg!(target_os = "linux") {
        let input = std::fs::File::open(sandbox.path("d.csv")).unwrap();
        Run::of(sandbox.command("train - --target y -o d.csv").stdin(input)).says(&["also an input"]);
    }
    sandbox.fails("train d.csv --target y -o absent/m.json", 1, &["folder"]);
    assert_eq!(sandbox.read("d.csv"), ODDS);
}

#[test]
fn a_label_with_and_without_a_final_dot_is_not_two_classes() {
    let sandbox = Sandbox::new();
    sandbox.write("joined.csv", "x,y\n1,low\n2,high\n3,low.\n4,high.\n5,low\n");
    sandbox.fails("train joined.csv --target y", 1, &["\"high.\"", "final dot"]);
}
