//! What a column becomes, however it was spelt, and which rows and files count.

use crate::support::{Rng, Sandbox, assert_all_near, numbers};
use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray, TimestampMillisecondArray};
use serde_json::{Value, json};
use std::sync::Arc;

/// A table `x,y` in which each of these cells comes with both classes.
fn table_of(cells: &[&str]) -> String {
    let rows = cells.iter().map(|cell| format!("{cell},0\n{cell},1\n{cell},1\n"));
    "x,y\n".to_owned() + &String::from_iter(rows)
}

fn features(cells: &[&str], flags: &str) -> Value {
    Sandbox::new().write("d.csv", table_of(cells)).json(&format!("train d.csv --target y {flags}"))["features"].clone()
}

pub fn parquet_of(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn each_spelling_gives_the_features_that_the_manual_says() {
    for (cells, flags, expected) in [
        (&["true", "FALSE", "1", "0.0"][..], "", json!(["x"])),
        (&["F"], "", json!(["x=F"])),
        (&["007", "120"], "", json!(["x=007", "x=120"])),
        (&["1935-", "1920"], "", json!(["x=1920", "x=1935-"])),
        (&["1", "2", "2.0", "K", "?"], "", json!(["x=1", "x=2", "x=K", "x=(missing)"])),
        (&["2", "2.0", "10", "1e+01"], "--categorical x", json!(["x=2", "x=10"])),
        (&["2020-01-31", "2020-02-01"], "", json!(["x"])),
        (&["31.01.2020", "2020-01-31 00:00:00"], "--categorical x", json!(["x=2020-01-31"])),
        (&["red", "NA", "none"], "", json!(["x=none", "x=red", "x=(missing)"])),
        (&["ZA", "NA", "BW"], "", json!(["x=BW", "x=NA", "x=ZA"])),
        (&["red", "unknown"], "--na unknown", json!(["x=red", "x=(missing)"])),
        (&["1", "3", "-999.0"], "--na -999", json!(["x", "x=(missing)"])),
        (&["red", "blue", "NA"], "--missing drop", json!(["x=blue", "x=red"])),
    ] {
        assert_eq!(features(cells, flags), expected, "{cells:?} {flags}");
    }
}

#[test]
fn typed_strings_are_levels_unless_they_are_many_numbers() {
    let sandbox = Sandbox::new();
    let train = |cell: &dyn Fn(usize) -> String| {
        let x = Arc::new(StringArray::from_iter_values((0..400).map(cell)));
        let y = Arc::new(StringArray::from_iter_values((0..400).map(|row| ["4.1", "4.10"][row / 7 % 2])));
        sandbox.write("d.parquet", parquet_of(vec![("x", x), ("y", y)])).ok("train d.parquet --target y --json")
    };
    let model = train(&|row| ["4.1", "4.10"][row % 2].into()).json();
    assert_eq!((&model["features"], &model["classes"]), (&json!(["x=4.1", "x=4.10"]), &json!(["4.1", "4.10"])));
    assert_eq!(train(&|row| (row % 60).to_string()).says(&["stored as strings"]).json()["features"], json!(["x"]));
}

#[test]
fn prediction_guesses_nothing_that_training_decided() {
    let sandbox = Sandbox::new();
    sandbox
        .write("d.csv", "x;y\n0,5;0\n0,5;1\n0,5;0\n1.250;0\n1.250;1\n1.250;1\n")
        .ok("train d.csv --target y -o m.json");
    let rows = sandbox.write("new.csv", "x;y\n1.250;1\n").json("predict m.json new.csv");
    assert_all_near(&numbers(&rows[0]["probability"]), &[2.0 / 3.0], 1e-8, "1250");

    sandbox.write("d.csv", "x,y\n14102100,0\n14102100,1\n14102100,0\n14102106,0\n14102106,1\n14102106,1\n");
    let model = sandbox.json("train d.csv --target y --date-format %y%m%d%H");
    assert_all_near(&numbers(&model["coefficients"]), &[4.0 * 4f64.ln()], 1e-6, "a quarter of a day");
}

#[test]
fn a_model_predicts_its_own_file_and_every_row_of_another() {
    let sandbox = Sandbox::new();
    sandbox
        .write("d.csv", table_of(&["1", "2"]) + "Total,\n")
        .ok("train d.csv --target y -o m.json")
        .says(&["not trained on"]);
    assert_eq!(sandbox.ok("predict m.json d.csv").out.lines().count(), 8);
    assert_eq!(sandbox.write("new.csv", "x,z\n1,a\n,\n2,b\n").ok("predict m.json new.csv").out.lines().count(), 4);
}

#[test]
fn none_is_a_class_in_every_batch() {
    let rows = (0..400_000).map(|row| format!("{},{}\n", row % 7, if row < 399_000 { "none" } else { "mild" }));
    let model =
        Sandbox::new().write("d.csv", "x,y\n".to_owned() + &String::from_iter(rows)).json("train d.csv --target y");
    assert_eq!((&model["classes"], &model["fit"]["rows"]), (&json!(["mild", "none"]), &json!(400_000)));
}

#[test]
fn a_quote_among_tabs_may_be_a_character() {
    let sandbox = Sandbox::new();
    sandbox.write("d.tsv", "y\tx\n0\t\"so\n1\tb\n0\tb\n1\tshe said\"\n0\t\"a\" b\n");
    let model = sandbox.json("train d.tsv --target y --C 1");
    assert_eq!(model["features"], json!(["x=\"a\" b", "x=\"so", "x=b", "x=she said\""]));
}

#[test]
fn r_writes_a_table_of_text_with_row_names() {
    let text =
        "\"\",\"sex\",\"lived\"\n\"1\",\"m\",\"no\"\n\"2\",\"m\",\"yes\"\n\"3\",\"w\",\"no\"\n\"4\",\"w\",\"yes\"\n";
    assert_eq!(
        Sandbox::new().write("d.csv", text).json("train d.csv --target lived")["features"],
        json!(["sex=m", "sex=w"])
    );
}

#[test]
fn a_target_that_is_a_year_shows_the_header() {
    let model = Sandbox::new().write("d.csv", "1999,2000\n1,0\n1,1\n2,0\n2,1\n").json("train d.csv --target 2000");
    assert_eq!(model["features"], json!(["1999"]));
}

#[test]
fn nothing_that_numbers_the_rows_leaks_their_order() {
    let sandbox = Sandbox::new();
    let numberings: [(&str, &dyn Fn(usize) -> usize); 5] = [
        ("n", &|row| row),
        ("rank", &|row| 600 - row),
        ("index", &|row| row % 400),
        ("Unnamed: 0", &|row| row % 7),
        ("customer_id", &|row| 5_000 + 3 * row.max(1)),
    ];
    for (name, number) in numberings {
        let mut rng = Rng(1);
        let rows = String::from_iter(
            (0..600).map(|row| format!("{},{},{}\n", number(row), rng.uniform(), u8::from(row >= 400))),
        );
        let run =
            sandbox.write("d.csv", format!("{name},x,y\n{rows}")).ok("train d.csv --target y --holdout 0.3 --json");
        assert_eq!(run.says(&["left out as ids", name]).json()["features"], json!(["x"]), "{name}");
    }
    let rows = String::from_iter((0..100).map(|row| format!("{row},{}\n", row % 2)));
    sandbox.write("d.csv", format!("id,y\n{rows}")).fails("train d.csv --target y", 1, &["no column left", "\"id\""]);
    assert_eq!(sandbox.json("train d.csv --formula y~1")["features"], json!([]));
}

#[test]
fn folders_give_their_keys_and_each_part_once() {
    let sandbox = Sandbox::new();
    for folder in ["t/region=east", "t/region=far%20west"] {
        std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    let part = table_of(&["1", "2"]);
    sandbox
        .write("t/region=east/part.csv", &part)
        .write("t/region=east/part.csv~", &part)
        .write("t/region=east/_late.csv", &part);
    sandbox.write("t/region=far%20west/part.csv", part.replace('\n', ",extra\n"));
    let model = sandbox.ok("train t --target y --ignore extra --json").says(&["part.csv~"]).json();
    assert_eq!(
        (&model["features"], &model["fit"]["rows"]),
        (&json!(["x", "region=east", "region=far west"]), &json!(18))
    );
    sandbox.fails("train t --target y", 1, &["lacks \"extra\""]);
    sandbox.fails("train t --target y -o t/m.json", 1, &["folder of the data"]);
    std::fs::create_dir(sandbox.path("t/_delta_log")).unwrap();
    sandbox.fails("train t --target y", 1, &["Delta"]);
}

#[test]
fn libsvm_text_for_the_model_of_an_array_may_count_from_either_end() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", crate::support::npy("<f8", false, &[4, 2], &[1.0, 0.0, 0.0, 1.0, 2.0, 1.0, 0.0, 3.0]));
    sandbox.write("y.txt", "0\n1\n0\n1\n").ok("train x.npy --labels y.txt --C 1 -o m.json");
    let expected = sandbox.json("predict m.json x.npy")[2].clone();
    for text in ["0 0:2 1:1\n", "0 1:2 2:1\n"] {
        assert_eq!(sandbox.write("d.svm", text).json("predict m.json d.svm")[0], expected, "{text}");
    }
    sandbox.write("d.svm", "0 1:2\n").fails("predict m.json d.svm", 1, &["--first-index"]).says(&["from 0 or from 1"]);
    sandbox.ok("predict m.json d.svm --first-index 0");
}

#[test]
fn a_reference_holds_under_a_penalty() {
    let model = Sandbox::new()
        .write("d.csv", table_of(&["a", "b"]) + "b,0\nb,0\n")
        .json("train d.csv --target y --C 1 --reference x=b");
    let w = numbers(&model["coefficients"]);
    assert!(w[0] > 0.1 && w[1] == 0.0, "{w:?}");
}

#[test]
fn kept_columns_and_classes_keep_their_types_in_parquet() {
    let sandbox = Sandbox::new();
    let at: ArrayRef = Arc::new(TimestampMillisecondArray::from(vec![0, 1, 2, 3]).with_timezone("Europe/Paris"));
    let x = Arc::new(Float64Array::from(vec![0.0, 1.0, 2.0, 3.0]));
    let y: ArrayRef = Arc::new(Int32Array::from(vec![5, 5, 7, 7]));
    sandbox.write("d.parquet", parquet_of(vec![("at", at.clone()), ("x", x), ("y", y.clone())]));
    sandbox.ok("train d.parquet --target y --features x --C 1 -o m.json");
    sandbox.ok("predict m.json d.parquet --keep at -o out.parquet");
    let file = std::fs::File::open(sandbox.path("out.parquet")).unwrap();
    let batch =
        parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(file, 10).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.columns()[..2], [at, y]);
}

#[cfg(unix)]
#[test]
fn outputs_that_are_streams_links_or_read_only() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("later.json", sandbox.path("link.json")).unwrap();
    sandbox.ok("train students.csv --target result -o link.json");
    assert!(sandbox.path("link.json").is_symlink());
    assert_eq!(sandbox.path("later.json").metadata().unwrap().permissions().mode() & 0o111, 0);

    let log = std::fs::File::options().append(true).open(sandbox.write("log", "earlier\n").path("log")).unwrap();
    assert!(sandbox.command("predict link.json students.csv -o /dev/stdout").stdout(log).status().unwrap().success());
    assert!(sandbox.read("log").starts_with("earlier\nprediction,probability\n"));

    std::fs::set_permissions(sandbox.write("kept.csv", "precious").path("kept.csv"), PermissionsExt::from_mode(0o444))
        .unwrap();
    sandbox.fails("predict link.json students.csv -o kept.csv", 1, &["read-only"]);
    assert_eq!(sandbox.read("kept.csv"), "precious");
}

#[test]
fn a_split_holds_on_a_pool_of_another_size() {
    use wlogit::{Options, ReadOptions, Source};
    let sandbox = Sandbox::new();
    let column =
        |value: fn(usize) -> f64| -> ArrayRef { Arc::new(Float64Array::from_iter_values((0..200_000).map(value))) };
    sandbox.write(
        "d.parquet",
        parquet_of(vec![("x", column(|row| (row % 9) as f64)), ("y", column(|row| (row % 2) as f64))]),
    );
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let source = Source::open(&[sandbox.path("d.parquet")], None, &ReadOptions::default()).unwrap();
    let [rest, held_out] = pool(1).install(|| source.split(0.25, 1)).unwrap();
    let mut options = Options::default();
    options.columns.target = Some("y".into());
    let model = pool(7).install(|| wlogit::train(&rest, &options)).unwrap().model;
    assert_eq!((model.fit.rows, pool(3).install(|| model.evaluate(&held_out)).unwrap().rows), (150_000, 50_000));
    let [inner, _] = rest.split(0.5, 2).unwrap();
    assert_eq!(model.evaluate(&inner).unwrap().rows, 75_000);
}

#[test]
fn an_arrays_labels_are_counted() {
    use wlogit::{Array, Dense, Labels, Options, Order, Source};
    let labels = Labels::from_names("y", ["a", "b", "a"]).unwrap();
    let source = Source::Array(Array::dense(Dense::new(vec![0.0, 1.0f64], 2, 1, Order::RowMajor), Some(labels)));
    assert!(wlogit::train(&source, &Options::default()).unwrap_err().to_string().contains("3 labels for 2 rows"));
}
