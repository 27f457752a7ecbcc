//! One table, saved by different programs, in any order and in any parts, is the same table.

use crate::reading::seeded;
use crate::support::{Rng, Sandbox, assert_all_near, assert_near};
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, RecordBatch, StringArray, TimestampSecondArray,
};
use proptest::prelude::*;
use std::sync::Arc;
use wlogit::{Model, Options, Penalty, ReadOptions, Source};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    /// In hundredths.
    Float,
    Whole,
    Flag,
    Word,
    /// Digits with leading zeros.
    Code,
    /// A scale that ends in `5+`.
    Scale,
    Date,
    /// In minutes.
    Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Program {
    Pandas,
    R,
    /// With German settings.
    Spreadsheet,
    Parquet,
    Arrow,
}

const TYPES: [Type; 8] =
    [Type::Float, Type::Whole, Type::Flag, Type::Word, Type::Code, Type::Scale, Type::Date, Type::Time];
const PROGRAMS: [Program; 5] = [Program::Pandas, Program::R, Program::Spreadsheet, Program::Parquet, Program::Arrow];
const WORDS: [&str; 5] = ["none", "red", "Bad Ems", "a, b", "Köln"];

/// The last column is the target.
struct Table {
    types: Vec<Type>,
    rows: Vec<Vec<Option<i64>>>,
}

impl Table {
    fn random(types: Vec<Type>, rows: usize, rng: &mut Rng) -> Self {
        let mut table = Self { rows: vec![Vec::new(); rows], types };
        for &kind in &table.types {
            let gaps = [0.0, 0.1][rng.below(2)];
            let distinct = match kind {
                Type::Flag => 2,
                Type::Word | Type::Code | Type::Scale => 5,
                _ => [4, 5_000][rng.below(2)],
            };
            for (number, row) in table.rows.iter_mut().enumerate() {
                // The first rows make sure of every level.
                let value = if number < 5 { number % distinct } else { rng.below(distinct) };
                row.push((number < 5 || rng.uniform() >= gaps).then_some(value as i64));
            }
        }
        table
    }

    fn names(&self) -> Vec<String> {
        (1..self.types.len()).map(|column| format!("x{column}")).chain(["y".into()]).collect()
    }

    fn text(&self, rows: &[usize], program: Program) -> String {
        let delimiter = if program == Program::Spreadsheet { ";" } else { "," };
        let quote = |cell: &str| {
            if program == Program::R || cell.contains(delimiter) { format!("\"{cell}\"") } else { cell.into() }
        };
        let row_name = |name: String| (program != Program::Spreadsheet).then(|| quote(&name));
        let mut lines = vec![Vec::from_iter(
            row_name(String::new()).into_iter().chain(self.names().iter().map(|name| quote(name))),
        )];
        for (number, &row) in rows.iter().enumerate() {
            let mut cells = Vec::from_iter(row_name(number.to_string()));
            for (column, (&value, &kind)) in self.rows[row].iter().zip(&self.types).enumerate() {
                let has_gaps = || rows.iter().any(|&row| self.rows[row][column].is_none());
                cells.push(match (value, kind, program) {
                    (None, _, Program::R) => "NA".into(),
                    (None, ..) => String::new(),
                    (Some(value), Type::Word | Type::Code | Type::Scale, _) => quote(&spelling(kind, value)),
                    (Some(value), Type::Whole, Program::Pandas) if has_gaps() => format!("{value}.0"),
                    (Some(value), ..) => value_as_text(kind, value, program),
                });
            }
            lines.push(cells);
        }
        let (start, end) = if program == Program::Spreadsheet { ("\u{feff}", "\r\n") } else { ("", "\n") };
        String::from(start) + &String::from_iter(lines.iter().map(|cells| cells.join(delimiter) + end))
    }

    fn batch(&self, rows: &[usize]) -> RecordBatch {
        let array = |(column, &kind): (usize, &Type)| -> ArrayRef {
            let values = rows.iter().map(|&row| self.rows[row][column]);
            match kind {
                Type::Float => Arc::new(Float64Array::from_iter(values.map(|value| value.map(hundredths)))),
                Type::Whole => Arc::new(Int64Array::from_iter(values)),
                Type::Flag => Arc::new(BooleanArray::from_iter(values.map(|value| value.map(|value| value == 1)))),
                Type::Date => {
                    Arc::new(Date32Array::from_iter(values.map(|value| value.map(|days| 18_000 + days as i32))))
                }
                Type::Time => Arc::new(TimestampSecondArray::from_iter(values.map(|value| value.map(seconds)))),
                _ => Arc::new(StringArray::from_iter(values.map(|value| value.map(|value| spelling(kind, value))))),
            }
        };
        let columns = self.names().into_iter().zip(self.types.iter().enumerate().map(array));
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap()
    }

    fn file(&self, rows: &[usize], program: Program) -> Vec<u8> {
        let batch = self.batch(rows);
        match program {
            Program::Parquet => {
                let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
                writer.write(&batch).unwrap();
                writer.into_inner().unwrap()
            }
            Program::Arrow => {
                let mut writer = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
                writer.write(&batch).unwrap();
                writer.into_inner().unwrap()
            }
            _ => self.text(rows, program).into(),
        }
    }
}

fn hundredths(value: i64) -> f64 {
    (value - 1_000) as f64 / 100.0
}

fn seconds(minutes: i64) -> i64 {
    1_600_000_020 + 60 * minutes
}

fn spelling(kind: Type, value: i64) -> String {
    match (kind, value) {
        (Type::Word, _) => WORDS[value as usize].into(),
        (Type::Code, _) => format!("{:03}", 40 * value),
        (_, 4) => "5+".into(),
        _ => (value + 1).to_string(),
    }
}

fn value_as_text(kind: Type, value: i64, program: Program) -> String {
    let is_german = program == Program::Spreadsheet;
    let instant = |seconds: i64, pattern: &str| {
        use chrono::{Datelike, Timelike};
        let at = chrono::DateTime::from_timestamp(seconds, 0).unwrap();
        let parts = [("Y", at.year() as u32), ("m", at.month()), ("d", at.day()), ("H", at.hour()), ("M", at.minute())];
        parts.iter().fold(pattern.to_owned(), |text, (letter, part)| text.replace(letter, &format!("{part:02}")))
    };
    match (kind, program) {
        (Type::Float, _) => hundredths(value).to_string().replace('.', if is_german { "," } else { "." }),
        (Type::Flag, Program::Pandas) => ["False", "True"][value as usize].into(),
        (Type::Flag, Program::R) => ["FALSE", "TRUE"][value as usize].into(),
        (Type::Flag, _) => ["FALSCH", "WAHR"][value as usize].into(),
        (Type::Date, _) => instant(86_400 * (18_000 + value), if is_german { "d.m.Y" } else { "Y-m-d" }),
        (Type::Time, _) => instant(seconds(value), if is_german { "d.m.Y H:M" } else { "Y-m-d H:M:00" }),
        _ => value.to_string(),
    }
}

/// Saves the rows in a random order, as up to four files. Returns the folder and the order.
fn save(table: &Table, program: Program, sandbox: &Sandbox, rng: &mut Rng) -> (std::path::PathBuf, Vec<usize>) {
    let mut order = Vec::from_iter(0..table.rows.len());
    for last in 1..order.len() {
        order.swap(last, rng.below(last + 1));
    }
    let mut cuts = Vec::from_iter((0..rng.below(4)).map(|_| 1 + rng.below(order.len() - 1)).chain([0, order.len()]));
    cuts.sort_unstable();
    cuts.dedup();
    let folder = sandbox.path(&format!("{program:?}"));
    std::fs::create_dir(&folder).unwrap();
    for (number, ends) in cuts.windows(2).enumerate() {
        std::fs::write(folder.join(format!("part-{number}")), table.file(&order[ends[0]..ends[1]], program)).unwrap();
    }
    (folder, order)
}

fn open_for(model: &Model, folder: &std::path::Path) -> Source {
    Source::open(&[folder], None, &model.read_options(ReadOptions::default())).unwrap()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_copy_gives_the_same_model_and_predictions(
        features in prop::collection::vec(prop::sample::select(&TYPES[..]), 1..6),
        target in prop::sample::select(&[Type::Flag, Type::Word, Type::Code][..]),
        rows in 30..400usize,
        seed: u64,
    ) {
        let mut rng = Rng(seed);
        let table = Table::random([features, vec![target]].concat(), rows, &mut rng);
        let sandbox = Sandbox::new();
        let copies = PROGRAMS.map(|program| save(&table, program, &sandbox, &mut rng));
        let mut options = Options { penalty: Penalty::Lambda(0.02), tolerance: 1e-13, ..Options::default() };
        options.columns.target = Some("y".into());
        let models = copies.each_ref().map(|(folder, _)| {
            let model = wlogit::train(&Source::open(&[folder], None, &ReadOptions::default()).unwrap(), &options).unwrap().model;
            let mut json = Vec::new();
            model.write_json(&mut json).unwrap();
            Model::from_json(&json, "the model").unwrap()
        });

        for (model, program) in models.iter().zip(PROGRAMS) {
            prop_assert_eq!(&model.features, &models[0].features, "{:?}", program);
            assert_near(model.fit.objective, models[0].fit.objective, 1e-8, format!("the objective of {program:?}"));
            let mut first = None;
            for ((folder, order), other) in copies.iter().zip(PROGRAMS) {
                let what = format!("the model of {program:?} on the copy of {other:?}");
                let source = open_for(model, folder);
                let predictions = model.predict(&source).unwrap();
                prop_assert!(predictions.notes.is_empty(), "{}: {:?}", what, predictions.notes);
                let mut by_row = Vec::from_iter(order.iter().zip(predictions.probabilities.chunks(model.classes.len())));
                by_row.sort_by_key(|(row, _)| **row);
                let probabilities = Vec::from_iter(by_row.into_iter().flat_map(|(_, p)| p.iter().copied()));
                prop_assert_eq!(probabilities.len(), rows * model.classes.len());
                assert_all_near(&probabilities, first.get_or_insert_with(|| probabilities.clone()), 1e-6, &what);
                // The fit's loss is that of the training matrix times θ, so scoring must make the same features.
                assert_near(model.evaluate(&source).unwrap().log_loss, model.fit.log_loss, 1e-8, &what);
            }
        }
    }
}
