//! Parquet and Arrow, and public collections of awkward files.

use crate::reading::cells;
use crate::support::{Problem, Sandbox, assert_all_near, numbers, public};
use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use serde_json::Value;
use std::path::PathBuf;
use std::sync::Arc;
use wlogit::ReadOptions;

/// A table of many types, and the same as CSV.
fn typed_table() -> (RecordBatch, String) {
    let (problem, rows) = (Problem::new(1, 500, 1), 0..500usize);
    let (town, count) =
        (|i: usize| [Some("a"), Some("b"), None][i % 3], |i: usize| (i % 11 != 3).then_some(i as i16 % 7));
    let columns: [(&str, ArrayRef); 8] = [
        ("x", Arc::new(Float32Array::from_iter_values(problem.x.iter().map(|x| x[0] as f32)))),
        ("count", Arc::new(rows.clone().map(count).collect::<Int16Array>())),
        ("town", Arc::new(rows.clone().map(town).collect::<StringArray>())),
        ("code", Arc::new(rows.clone().map(|i| ["10", "20"][i % 13 / 7]).collect::<DictionaryArray<Int8Type>>())),
        ("member", Arc::new(rows.clone().map(|i| Some(i % 5 > 1)).collect::<BooleanArray>())),
        (
            "when",
            Arc::new(
                TimestampMillisecondArray::from_iter_values(rows.clone().map(|i| 43_200_000 * (i as i64 % 59)))
                    .with_timezone("Europe/Paris"),
            ),
        ),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rows.clone().map(|_| Some([Some(1)]))))),
        ("y", Arc::new(Int64Array::from_iter_values(problem.y.iter().map(|&y| y as i64)))),
    ];
    let line = |i: usize| {
        let count = count(i).map_or_else(String::new, |count| count.to_string());
        let (town, code, days) = (town(i).unwrap_or_default(), 10 + i % 13 / 7 * 10, (i % 59) as f64 / 2.0);
        format!("{},{count},{town},{code},{},{days},,{}\n", problem.x[i][0], i % 5 > 1, problem.y[i])
    };
    (
        RecordBatch::try_from_iter(columns).unwrap(),
        "x,count,town,code,member,when,list,y\n".to_owned() + &rows.map(line).collect::<String>(),
    )
}

pub fn parquet_of(batch: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    for top in (0..batch.num_rows()).step_by(group_rows) {
        writer.write(&batch.slice(top, group_rows.min(batch.num_rows() - top))).and_then(|()| writer.flush()).unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn parquet_and_arrow_give_the_model_of_the_same_csv() {
    let ((batch, csv), sandbox) = (typed_table(), Sandbox::new());
    let expected = sandbox.write("d.csv", csv).json("train d.csv --target y --ignore list --categorical code");
    let mut file = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    for half in [batch.slice(0, 250), batch.slice(250, 250)] {
        file.write(&half).and_then(|()| stream.write(&half)).unwrap();
    }
    for bytes in [parquet_of(&batch, 130), file.into_inner().unwrap(), stream.into_inner().unwrap()] {
        let model = sandbox.write("d", &bytes).json("train d --target y --ignore list -o m.json");
        assert_eq!(model["features"], expected["features"]);
        assert_all_near(&numbers(&model["coefficients"]), &numbers(&expected["coefficients"]), 1e-8, "coefficients");
        let log_loss = numbers(&sandbox.json("evaluate m.json d")["log_loss"]);
        assert_all_near(&log_loss, &numbers(&expected["fit"]["objective"]), 1e-10, "log loss");
        sandbox.fails("train d --target y", 1, &["column \"list\"", "--ignore"]);
        sandbox.write("cut", &bytes[..bytes.len() * 3 / 4]).fails(
            "train cut --target y --ignore list",
            1,
            &["cut off"],
        );
    }
}

#[test]
fn predictions_can_be_parquet() {
    let sandbox = Sandbox::new();
    sandbox.ok("train students.csv --target result -o m.json");
    let [text, typed] = ["p.csv", "p.parquet"].map(|name| {
        sandbox.ok(&format!("predict m.json students.csv --keep marks -o {name}"));
        let (names, rows) = cells(sandbox.path(name), &ReadOptions::default()).unwrap();
        (names, rows.iter().map(|row| (row[..2].to_vec(), row[2].parse::<f64>().unwrap())).collect::<Vec<_>>())
    });
    assert!(text.1.len() == 200 && text == typed);
}

fn files(folder: &str, endings: &[&str]) -> Vec<PathBuf> {
    let entries =
        public(&format!("formats/{folder}")).into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| endings.iter().any(|ending| path.to_string_lossy().ends_with(ending)))
        .collect()
}

#[test]
fn the_csv_spectrum() {
    // That one's expected cells are wrong at their source.
    for path in
        files("csv-spectrum/csvs", &[".csv"]).into_iter().filter(|path| !path.ends_with("location_coordinates.csv"))
    {
        let answer = path.to_string_lossy().replace("/csvs/", "/json/").replace(".csv", ".json");
        let expected: Vec<Value> = serde_json::from_str(&std::fs::read_to_string(answer).unwrap()).unwrap();
        let (names, rows) = cells(path.clone(), &ReadOptions::default()).unwrap();
        let found: Vec<Value> = rows.into_iter().map(|row| names.iter().cloned().zip(row).collect()).collect();
        assert_eq!(found, expected, "{path:?}");
    }
}

#[test]
fn every_flat_column_of_apaches_test_files_reads() {
    for path in [files("parquet-testing", &[".parquet"]), files("arrow-ipc", &[".arrow_file", ".stream"])].concat() {
        // Its writer put a list where the format now has a number, which the Parquet library refuses.
        if path.ends_with("dict-page-offset-zero.parquet") {
            Sandbox::new().fails(&format!("train {} --target last", path.display()), 1, &["damaged"]);
            continue;
        }
        let wlogit::Source::Table(table) =
            wlogit::Source::open(std::slice::from_ref(&path), None, &Default::default()).unwrap()
        else {
            panic!("{path:?}")
        };
        for column in 0..table.columns().len() {
            let plan = [(column, wlogit::read::Parse::Text), (column, wlogit::read::Parse::Number)];
            let outcome = wlogit::read::scan(table.jobs(&plan), &Default::default(), |_| Ok(()), Ok);
            assert!(
                outcome.as_ref().err().is_none_or(|error| error.to_string().contains("lists or records")),
                "{path:?}: {outcome:?}"
            );
        }
    }
    for answer in files("parquet-testing", &["_expect.csv"]) {
        let mut reader = csv::Reader::from_path(&answer).unwrap();
        let expected: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
        let found = cells(answer.to_string_lossy().replace("_expect.csv", ".parquet").into(), &ReadOptions::default())
            .unwrap()
            .1;
        assert!(found == expected, "{answer:?}");
    }
    for answer in files("arrow-ipc", &["primitive.json.gz", "lz4.json.gz", "zstd.json.gz"]) {
        let expected: Value =
            serde_json::from_reader(flate2::read::GzDecoder::new(std::fs::File::open(&answer).unwrap())).unwrap();
        let (names, rows) =
            cells(answer.to_string_lossy().replace("json.gz", "arrow_file").into(), &ReadOptions::default()).unwrap();
        for (column, name) in names.iter().enumerate().filter(|(_, name)| !name.contains("binary")) {
            let parts = expected["batches"].as_array().unwrap().iter().map(|batch| &batch["columns"][column]);
            let stored = parts
                .flat_map(|part| part["DATA"].as_array().unwrap().iter().zip(part["VALIDITY"].as_array().unwrap()));
            for ((value, is_valid), row) in stored.zip(&rows) {
                let text =
                    if is_valid == 0 { String::new() } else { value.as_str().map_or(value.to_string(), String::from) };
                assert!(
                    text == row[column]
                        || text.parse::<f64>().ok().is_some_and(|value| Ok(value) == row[column].parse()),
                    "{name}: {text}"
                );
            }
        }
    }
}

#[test]
fn threads_share_a_lone_row_group_without_changing_the_result() {
    let (sandbox, rows) = (Sandbox::new(), 0..150_000);
    let x = arrow_array::Float64Array::from_iter_values(rows.clone().map(|row| f64::from(row % 1_009)));
    let y = arrow_array::Int32Array::from_iter_values(rows.map(|row| i32::from(row % 1_009 > row % 701)));
    let batch = RecordBatch::try_from_iter([("x", Arc::new(x) as ArrayRef), ("y", Arc::new(y))]).unwrap();
    let mut ipc = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    ipc.write(&batch).unwrap();
    for bytes in [parquet_of(&batch, 1 << 20), ipc.into_inner().unwrap()] {
        let train =
            |threads: usize| sandbox.json(&format!("train d --target y --holdout 0.1 -o m.json --threads {threads}"));
        sandbox.write("d", bytes);
        assert_eq!(train(1), train(4));
        let predictions = sandbox.ok("predict m.json d --keep x --threads 4").out;
        let kept = predictions.lines().skip(1).map(|line| line.split(',').next().unwrap().parse::<f64>().unwrap());
        assert!(kept.eq((0..150_000).map(|row| f64::from(row % 1_009))));
    }
}

#[test]
fn a_parquet_page_may_not_claim_more_than_it_holds() {
    let (sandbox, bytes) = (Sandbox::new(), parquet_of(&typed_table().0, 500));
    // The first page is a dictionary. Its header gives the kind, two sizes, and then the number of entries.
    let entries = 4 + bytes[4..].windows(2).position(|pair| pair == [0x4c, 0x15]).unwrap() + 2;
    for at in [7, entries] {
        let end = at + 1 + bytes[at..].iter().position(|&byte| byte < 0x80).unwrap();
        sandbox.write("d", [&bytes[..at], b"\xfe\xff\xff\xff\x0f", &bytes[end..]].concat());
        sandbox.fails("train d --target y --ignore list", 1, &["claims more than it can hold"]);
    }
}
