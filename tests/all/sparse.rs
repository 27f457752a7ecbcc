//! Sparse data: its formats, and its fits.

use crate::support::{
    Problem, Rng, Sandbox, assert_all_near, assert_near, device_names, devices, npy, numbers, public,
};
use serde_json::{Value, json};
use std::io::Write;
use wlogit::matrix::{Block, Matrix, Sparse};
use wlogit::{Array, Buffer, Dense, Labels, Options, Penalty, Source, SparseLayout, Status};

fn entries(row: &[f64]) -> impl DoubleEndedIterator<Item = (usize, f64)> {
    row.iter().copied().enumerate().filter(|entry| entry.1 != 0.0)
}

pub fn libsvm(problem: &Problem, labels: &[&str], first_index: usize) -> String {
    let line = |(row, &y): (&Vec<f64>, &usize)| {
        labels[y].to_owned()
            + &entries(row).map(|(j, x)| format!(" {}:{x}", j + first_index)).collect::<String>()
            + "\n"
    };
    problem.x.iter().zip(&problem.y).map(line).collect()
}

fn theta(model: &Value) -> Vec<f64> {
    [numbers(&model["intercepts"]), numbers(&model["coefficients"])].concat()
}

/// A problem with some empty rows, and its optimum at C = 1.
fn example() -> (Problem, Vec<f64>) {
    let problem = Problem::with(1, 400, 12, 2, 0.2);
    assert!(problem.x.iter().any(|row| entries(row).count() == 0));
    let optimum = problem.optimum(&[1.0 / 400.0; 12]).theta;
    (problem, optimum)
}

#[test]
fn libsvm_in_every_spelling_gives_the_same_model() {
    let ((problem, expected), sandbox) = (example(), Sandbox::new());
    let clean = libsvm(&problem, &["0", "1"], 1);
    let untidy = problem.x.iter().zip(&problem.y).map(|(row, y)| {
        format!(
            "{y}.0\tqid:3 {}# why:not\r\n\r\n",
            entries(row).rev().map(|(j, x)| format!("{}:{x:e}  ", j + 1)).collect::<String>()
        )
    });
    let reversed: Vec<_> = clean.lines().rev().collect();
    for text in [
        &clean,
        &libsvm(&problem, &["-1", "+1"], 0),
        &format!("# made by hand\n{}", untidy.collect::<String>()),
        &reversed.join("\n"),
    ] {
        assert_all_near(&theta(&sandbox.write("d", text).json("train d --C 1")), &expected, 1e-7, &text[..40]);
    }
}

#[test]
fn text_may_be_compressed_but_not_cut_off() {
    let ((problem, expected), sandbox) = (example(), Sandbox::new());
    type Compress = fn(&[u8]) -> Vec<u8>;
    let compressors: [Compress; 3] = [
        |text| {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(text).and_then(|()| encoder.finish()).unwrap()
        },
        |text| zstd::encode_all(text, 1).unwrap(),
        |text| {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(text).and_then(|()| encoder.finish()).unwrap()
        },
    ];
    for compress in compressors {
        for (text, flags) in [(libsvm(&problem, &["0", "1"], 1), ""), (problem.csv(), "--target y")] {
            let (first, second) = text.as_bytes().split_at(999);
            let members = [compress(first), compress(second)].concat();
            assert_all_near(
                &theta(&sandbox.write("d", &members).json(&format!("train d --C 1 {flags}"))),
                &expected,
                1e-7,
                flags,
            );
            sandbox.write("d", &members[..members.len() - 9]).fails(&format!("train d --C 1 {flags}"), 1, &["cut off"]);
        }
    }
}

#[test]
fn the_model_fixes_base_width_and_classes() {
    let ((problem, w), sandbox) = (example(), Sandbox::new());
    let probability = |z: f64| 1.0 / (1.0 + (-z).exp());
    for first in [0, 1] {
        let model = sandbox.write("d", libsvm(&problem, &["0", "1"], first)).json("train d --C 1 -o m.json");
        assert!(model["features"].is_null() && model["classes"] == json!(["0", "1"]));
        // This file lacks index 0, and has one that training did not.
        let run = sandbox.write("t", "+1 2:1\n-1 2:1 500:9\n").ok("predict m.json t --json").says(&["ignored 1 value"]);
        let p = probability(w[0] + w[3 - first]);
        (0..2).for_each(|row| assert_near(numbers(&run.json()[row]["probability"])[0], p, 1e-8, first));
        assert_near(
            numbers(&sandbox.json("evaluate m.json t")["log_loss"])[0],
            -(p * (1.0 - p)).ln() / 2.0,
            1e-8,
            "labels of ±1",
        );
        assert_near(
            numbers(&sandbox.write("t", "2:1\n").json("predict m.json t")[0]["probability"])[0],
            p,
            1e-8,
            "no labels",
        );
    }
    sandbox.write("t", "0 1:1\n-1 1:1\n").fails("evaluate m.json t", 1, &["t, line 2", "\"-1\""]);
}

#[test]
fn a_malformed_entry_gets_its_line_and_its_text() {
    let sandbox = Sandbox::new();
    for fault in [
        "3:abc",
        "3:1x",
        "3",
        ":1",
        "3:",
        "-3:1",
        "3:nan",
        "3:1e999",
        "3.5:1",
        "99999999999999999999999:1",
        "4294967297:1",
        "1:",
    ] {
        let row = if fault == "1:" { "1:1" } else { fault };
        sandbox.write("d", format!("1 1:1\n# note\n0 1:2 {row}\n")).fails(
            "train d --C 1",
            1,
            &["d, line 3", &format!("\"{fault}\"")],
        );
    }
    sandbox.write("d", "1 1:1\n1,2 1:2\n").fails("train d", 1, &["line 2", "\"1,2\""]);
    sandbox.write("d", "1 1:1\n1:2\n").fails("train d", 1, &["line 2", "no label"]);
}

#[test]
fn a_buffer_may_end_on_any_byte() {
    let (sandbox, rows) = (Sandbox::new(), "1 7:2.5e-1 # c\r\n0 7:1\r\n");
    for padding in 0..rows.len() {
        sandbox.write("d", format!("#{}\n{}0 x", " ".repeat(padding), rows.repeat(50_000))).fails(
            "train d",
            1,
            &["line 100002", "\"x\""],
        );
    }
}

#[test]
fn npz_in_every_layout_gives_the_same_model() {
    let ((problem, expected), sandbox) = (example(), Sandbox::new());
    sandbox.write("y.npy", npy("|u1", false, &[400], &problem.y.iter().map(|&y| y as u8).collect::<Vec<_>>()));
    let by_row: Vec<_> = problem
        .x
        .iter()
        .enumerate()
        .flat_map(|(i, row)| entries(row).map(move |(j, x)| (i as i32, j as i32, x)))
        .collect();
    let mut by_column = by_row.clone();
    by_column.sort_by_key(|entry| entry.1);
    // SciPy adds up repeated entries.
    let halves: Vec<_> = by_row.iter().chain(&by_column).map(|&(i, j, x)| (i, j, x / 2.0)).collect();
    let vector = |values: Vec<i32>| npy("<i4", false, &[values.len()], &values);
    let starts = |lines: Vec<i32>, count: i32| {
        npy(
            "<i8",
            false,
            &[count as usize + 1],
            &(0..=count).map(|line| lines.partition_point(|&other| other < line) as i64).collect::<Vec<_>>(),
        )
    };
    let [rows, columns] = [|entry: &(i32, i32, f64)| entry.0, |entry: &(i32, i32, f64)| entry.1];
    let of = |all: &[(i32, i32, f64)], part: fn(&(i32, i32, f64)) -> i32| all.iter().map(part).collect::<Vec<_>>();
    for (format, all, first, second) in [
        ("csr", &by_row, ("indptr", starts(of(&by_row, rows), 400)), ("indices", vector(of(&by_row, columns)))),
        ("csc", &by_column, ("indptr", starts(of(&by_column, columns), 12)), ("indices", vector(of(&by_column, rows)))),
        ("coo", &halves, ("row", vector(of(&halves, rows))), ("col", vector(of(&halves, columns)))),
    ] {
        for (method, width) in [
            (zip::CompressionMethod::Stored, 12),
            (zip::CompressionMethod::Deflated, 12),
            (zip::CompressionMethod::Stored, 5),
        ] {
            let values =
                ("data", npy("<f8", false, &[all.len()], &all.iter().map(|entry| entry.2).collect::<Vec<_>>()));
            let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
            for (name, bytes) in [
                &first,
                &second,
                &values,
                &("format", npy("|S3", false, &[], format.as_bytes())),
                &("shape", vector(vec![400, width])),
            ] {
                archive
                    .start_file(
                        format!("{name}.npy"),
                        zip::write::SimpleFileOptions::default().compression_method(method),
                    )
                    .unwrap();
                archive.write_all(bytes).unwrap();
            }
            sandbox.write("x.npz", archive.finish().unwrap().into_inner());
            if width < 12 {
                sandbox.fails("train x.npz --labels y.npy", 1, &["not a valid sparse matrix"]);
                continue;
            }
            assert_all_near(
                &theta(&sandbox.json("train x.npz --labels y.npy --C 1 -o m.json")),
                &expected,
                1e-7,
                format,
            );
            let loss = sandbox.json("evaluate m.json x.npz --labels y.npy")["log_loss"].clone();
            assert_near(numbers(&loss)[0], problem.objective(&expected, &[0.0; 12]), 1e-9, format);
        }
    }
}

/// Blocks that share one buffer stand in for more values than 32 bits can count.
#[test]
fn counts_are_64_bit() {
    let (starts, indices): (Buffer<u64>, Buffer<u32>) =
        (vec![0, 1 << 20].into(), (0..1 << 20).collect::<Vec<_>>().into());
    let block = Block::new(Dense::without_columns(1), Some(Sparse::new(starts, indices, None)), vec![1.0].into());
    assert_eq!(Matrix::new(vec![block; 4_097], 1 << 20, 2).shape().values(), (1 << 32) + (1 << 20));
}

#[test]
fn one_hot_fields_with_many_levels_take_few_passes() {
    let (rows, sizes, mut rng) = (60_000, [3, 10, 40, 300, 2_000, 9_000, 90_000], Rng(2));
    let columns: usize = sizes.iter().sum();
    let truth = rng.normals(columns, 0.5);
    let (mut indices, mut y) = (Vec::new(), Vec::new());
    for _ in 0..rows {
        let firsts = sizes.iter().scan(0, |first, size| Some(std::mem::replace(first, *first + size)));
        let row: Vec<usize> = firsts
            .zip(sizes)
            .map(|(first, size)| first + ((size as f64).powf(rng.uniform()) as usize * 7_919) % size)
            .collect();
        y.push(f32::from(rng.uniform() < 1.0 / (1.0 + (-row.iter().map(|&j| truth[j]).sum::<f64>()).exp())));
        indices.extend(row.iter().map(|&j| j as u32));
    }
    let layout =
        SparseLayout::Csr((0..=rows as u64).map(|row| 7 * row).collect::<Vec<_>>().into(), indices.clone().into());
    let labels = Labels::from_numbers("y", y.clone().into()).ok();
    let source = Source::Array(Array::sparse(layout, vec![1f32; 7 * rows].into(), (rows, columns), labels).unwrap());
    for device in devices() {
        let model = wlogit::train(
            &source,
            &Options { penalty: Penalty::C(0.5), device, f64_finish: false, ..Options::default() },
        )
        .unwrap()
        .model;
        assert!(model.fit.status == Status::Converged && model.fit.passes <= 18.0, "{:?}", model.fit);
        // S·F is 2-strongly convex in w, so the gap is at most |∇|²/4.
        let mut gradient: Vec<f64> = model.coefficients[0].iter().map(|w| 2.0 * w).collect();
        for ((z, &y), row) in model.predict(&source).unwrap().logits.iter().zip(&y).zip(indices.chunks(7)) {
            row.iter().for_each(|&j| gradient[j as usize] += 1.0 / (1.0 + (-z).exp()) - f64::from(y));
        }
        let bound = gradient.iter().map(|g| g * g).sum::<f64>() / 4.0 / rows as f64;
        assert!(bound < 1e-4 * model.fit.objective, "the gap may be {bound}");
    }
}

/// The objectives are those of LIBLINEAR with `-s 0 -c 1 -B 1 -R -e 1e-10`, recomputed from its coefficients.
#[test]
fn public_files_reach_liblinears_optimum() {
    for (file, optimum) in [
        ("a1a", 0.321202617929),
        ("a1a.t", 0.322684788907),
        ("agaricus.txt.train", 0.015120477983),
        ("agaricus.txt.test", 0.034677942389),
        ("heart_scale", 0.350574904509),
        ("rcv1_small.train.libsvm", 0.476664630926),
        ("rcv1_small.test.libsvm", 0.519488551439),
    ] {
        let (Some(path), sandbox) = (public(&format!("libsvm/{file}")), Sandbox::new()) else { return };
        for device in device_names() {
            let model = sandbox.json(&format!("train {path} --C 1 --device {device} -o m.json"));
            let metrics = sandbox.json(&format!("evaluate m.json {path}"));
            let penalty =
                numbers(&model["coefficients"]).iter().map(|w| w * w).sum::<f64>() / 2.0 / numbers(&metrics["rows"])[0];
            assert_near(
                numbers(&metrics["log_loss"])[0] + penalty,
                optimum,
                1e-6 * optimum,
                format_args!("{file} on {device}"),
            );
        }
    }
}

#[test]
fn a_malformed_first_entry_does_not_hide_the_format() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "1 1:0.9:2 2:1\n-1 1:3\n1 2:1\n");
    sandbox.fails("train rows", 1, &["line 1", "1:0.9:2"]);
}
