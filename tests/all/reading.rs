//! Delimited text, as people save it.

use crate::support::{Sandbox, assert_all_near, numbers};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use wlogit::read::{self, Parse};
use wlogit::{Cancel, ReadOptions, Source};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The names of a table's columns, and its cells row by row.
pub fn cells(path: std::path::PathBuf, options: &ReadOptions) -> wlogit::Result<(Vec<String>, Vec<Vec<String>>)> {
    let Source::Table(table) = Source::open(&[path], None, options)? else { panic!("not a table") };
    let plan: Vec<_> = (0..table.columns().len()).map(|column| (column, Parse::Verbatim)).collect();
    let mut rows = Vec::new();
    read::scan(table.jobs(&plan), &Cancel::default(), Ok, |batch| {
        let cell = |row: usize, text: &read::Text| text.levels[text.codes[row] as usize].clone();
        rows.extend(
            (0..batch.rows).map(|row| batch.columns.iter().map(|column| cell(row, column.text())).collect::<Vec<_>>()),
        );
        Ok(())
    })?;
    Ok((table.columns().to_vec(), rows))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn what_the_csv_crate_writes_reads_back(
        rows in prop::collection::vec(prop::collection::vec("[a1é,;\"\n\r ]{0,6}z", 3), 1..20),
        delimiter in prop::sample::select(&b",;\t|"[..]),
        crlf: bool,
    ) {
        let terminator = if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).terminator(terminator).from_writer(Vec::new());
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let sandbox = Sandbox::new();
        sandbox.write("d.csv", writer.into_inner().unwrap());
        let options = ReadOptions { delimiter: Some(delimiter), header: Some(false), skip_rows: Some(0), ..ReadOptions::default() };
        prop_assert_eq!(cells(sandbox.path("d.csv"), &options).unwrap().1, rows);
    }
}

/// Chunks are cut near each mebibyte. Padding the first row moves the cut through every byte of a later one.
#[test]
fn a_cut_may_fall_on_any_byte() {
    let (sandbox, row) = (Sandbox::new(), "5\" nail,\"a\r\n\"\"b\"\"\"\r\n");
    for padding in 1..=row.len() {
        sandbox.write("d.csv", format!("p,q\r\n{},x\r\n{}", "x".repeat(padding), row.repeat(60_000)));
        let (_, rows) = cells(sandbox.path("d.csv"), &ReadOptions::default()).unwrap();
        assert_eq!(rows.len(), 60_001);
        assert!(rows[1..].iter().all(|row| row == &["5\" nail", "a\r\n\"b\""]), "padding {padding}");
    }
}

#[test]
fn tabs_and_files_without_a_header() {
    let sandbox = Sandbox::new();
    let (text, clean) = (sandbox.read("students.csv"), sandbox.json("train students.csv --target result"));
    let bare = text.split_once('\n').unwrap().1;
    for (content, flags) in [
        (text.replace(',', "\t"), "--target result"),
        (bare.into(), "--target last"),
        (bare.replace(',', "\t"), "--target 3 --features 1,2"),
    ] {
        let model = sandbox.write("d.txt", content).json(&format!("train d.txt {flags} -o m.json"));
        assert_all_near(&numbers(&model["coefficients"]), &numbers(&clean["coefficients"]), 0.0, flags);
    }
    // Without its target, a file with no header has one column fewer.
    sandbox
        .write("first.csv", "no,0\nno,0\nyes,0\nno,1\nyes,1\nyes,1\n")
        .ok("train first.csv --target 1 -o m.json")
        .says(&["no header"]);
    assert_eq!(sandbox.write("new.csv", "1\n0\n").json("predict m.json new.csv")[1]["prediction"], "no");
}
