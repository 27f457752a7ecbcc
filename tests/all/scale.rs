//! Past GPU memory, past RAM, and across several GPUs and workers: each gives the optimum of a fit in memory.

use crate::support::{self, Problem, Sandbox, assert_all_near, assert_near, numbers};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use wlogit::cluster::{self, Transport, Worker};
use wlogit::engine::cpu::Cpu;
use wlogit::engine::fallback::Fallback;
use wlogit::engine::gpu::{Gpu, Tuning};
use wlogit::engine::{Engine, Request, Sums, Want};
use wlogit::{Cancel, ColumnOptions, Error, Options, Source};

/// Numbers with gaps, levels, and weights.
fn table(rows: usize, classes: usize) -> String {
    let problem = Problem::with(1, rows, 4, classes, 1.0);
    let line = |(i, (x, y)): (usize, (&Vec<f64>, &usize))| {
        let gappy = if i % 9 == 0 { String::new() } else { format!("{:.4}", x[1]) };
        format!("{:.4},{gappy},{:.4},v{},{},{y}\n", x[0], x[2], (3.0 * x[3]) as i32, 1 + i % 3)
    };
    "a,b,c,g,w,y\n".to_owned() + &problem.x.iter().zip(&problem.y).enumerate().map(line).collect::<String>()
}

#[test]
fn a_small_memory_budget_gives_the_same_fit() {
    let sandbox = Sandbox::new();
    sandbox
        .write("d.csv", table(300_000, 2))
        .write("d.svm", crate::sparse::libsvm(&Problem::with(2, 60_000, 40, 2, 0.5), &["0", "1"], 1));
    for data in ["d.csv --target y --weights w", "d.csv --target y --cv 3 --class-weight balanced", "d.svm --C 1"] {
        let [whole, spilled] =
            ["", "--memory 1MB"].map(|budget| sandbox.json(&format!("train {data} {budget} -o m.json")));
        assert_all_near(&numbers(&spilled["fit"]["objective"]), &numbers(&whole["fit"]["objective"]), 1e-6, data);
    }
    let held_out = "train d.svm --C 1 --holdout 0.2";
    let spilled = sandbox.ok(&format!("{held_out} --memory 1MB --json")).says(&["streams it from a file"]).json();
    let losses = [&spilled, &sandbox.json(held_out)].map(|model| numbers(&model["holdout"]["log_loss"]));
    assert_all_near(&losses[0], &losses[1], 1e-4, held_out);
    let [whole, spilled] =
        ["", "--memory 100kB"].map(|budget| sandbox.json(&format!("evaluate m.json d.svm {budget}")));
    assert_eq!(whole, spilled);
}

#[cfg(unix)]
#[test]
fn spill_files_have_no_name_and_a_full_disk_is_an_error() {
    use support::Run;
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("spill")).unwrap();
    let mut train = sandbox.write("d.csv", table(300_000, 2)).command("train d.csv --target y --memory 1MB");
    assert_eq!(Run::of(train.env("TMPDIR", sandbox.path("spill"))).code, Some(0));
    assert_eq!(std::fs::read_dir(sandbox.path("spill")).unwrap().count(), 0);
    // A limit on the size of files stands in for the disk.
    let limited = |arguments: &str| {
        let script = format!("trap '' XFSZ; ulimit -f 0; exec {:?} {arguments}", train.get_program());
        Run::of(std::process::Command::new("sh").args(["-c", &script]).current_dir(sandbox.path("")))
    };
    assert_eq!(limited("train d.csv --target y --memory 1MB").says(&["exceeds memory", "TMPDIR"]).code, Some(1));
    sandbox.write("m.json", "precious");
    assert_eq!(limited("train students.csv --target result -o m.json").says(&["m.json"]).code, Some(1));
    assert_eq!(sandbox.read("m.json"), "precious");
}

#[test]
fn streamed_and_split_gpus_give_the_same_fit() {
    let (Some(context), sandbox) = (support::gpu(), Sandbox::new()) else { return };
    for (classes, penalty) in [(2, ""), (3, "--C 0.1 --l1-ratio 1")] {
        sandbox.write("d.csv", table(20_000, classes));
        let objective = |machine: &str| {
            numbers(
                &sandbox.json(&format!("train d.csv --target y --weights w {penalty} {machine}"))["fit"]["objective"],
            )
        };
        for machine in [
            "--device gpu --gpu-memory 500kB",
            "--device gpu:0,0",
            "--device gpu:0,0,0 --gpu-memory 200kB --memory 100kB",
        ] {
            assert_all_near(&objective(machine), &objective("--device cpu"), 1e-6, machine);
        }
    }
    let matrix = Problem::new(3, 20_000, 28).matrix(28, usize::MAX, |dense| dense);
    let gpu = Gpu::new(context, matrix, Tuning { memory: 1_000_000, ..Tuning::default() }).unwrap();
    assert!((300_000..=500_000).contains(&gpu.bytes()), "{} bytes stay on the card", gpu.bytes());
}

/// Fails after a few passes.
struct Doomed(Cpu, AtomicUsize);

impl Engine for Doomed {
    fn shape(&self) -> &wlogit::matrix::Shape {
        self.0.shape()
    }

    fn name(&self) -> String {
        "gpu".into()
    }

    fn room(&self) -> usize {
        self.0.room()
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> wlogit::Result<Vec<Sums>> {
        if self.1.fetch_add(1, Ordering::Relaxed) == 2 {
            Err(Error::Gpu("the card was lost".into()))
        } else {
            self.0.sums(requests, cancel)
        }
    }
}

#[test]
fn a_lost_gpu_hands_over_to_the_cpu() {
    let matrix = Problem::new(4, 100, 2).matrix(2, 100, |dense| dense);
    let engine = Fallback::new(Box::new(Doomed(Cpu::new(matrix.clone()), 0.into())), Box::new(Cpu::new(matrix)));
    for name in ["gpu", "gpu", "cpu, after the card was lost", "cpu, after the card was lost"] {
        let sums = engine.sum(Request::new(&[0.0; 3], Want::Gradient), &Cancel::default()).unwrap();
        assert_near(sums.loss, 100.0 * 2f64.ln(), 1e-4, name);
        assert_eq!(engine.name(), name);
    }
}

struct InProcess(Mutex<Vec<Worker>>);

impl Transport for InProcess {
    fn broadcast(&self, message: Vec<u8>, _: bool) -> wlogit::Result<Vec<Vec<u8>>> {
        self.0.lock().unwrap().iter_mut().map(|worker| worker.answer(&message, &Cancel::default())).collect()
    }
}

#[test]
fn workers_add_up_to_the_whole_table() {
    let (sandbox, text) = (Sandbox::new(), table(3_000, 3));
    let (header, body) = text.split_once('\n').unwrap();
    let open = |name: &str, keep: fn(&&str) -> bool| {
        sandbox.write(name, format!("{header}\n{}", body.lines().filter(keep).collect::<Vec<_>>().join("\n")));
        Source::open(&[sandbox.path(name)], None, &Default::default()).unwrap()
    };
    let columns = ColumnOptions { target: Some("y".into()), weights: Some("w".into()), ..ColumnOptions::default() };
    for (intercept, device) in [true, false].into_iter().zip(support::devices().into_iter().rev().cycle()) {
        let options = Options {
            columns: columns.clone(),
            penalty: wlogit::Penalty::Lambda(0.01),
            intercept,
            device,
            ..Options::default()
        };
        let shards =
            [open("1", |_| false), open("2", |line| line.ends_with('0')), open("3", |line| !line.ends_with('0'))];
        let workers =
            InProcess(shards.map(|shard| Worker::new(shard, options.clone())).into_iter().collect::<Vec<_>>().into());
        let together = cluster::train(&open("4", |line| line.contains("v1")), &workers, &options).unwrap().model;
        let alone = wlogit::train(&open("5", |_| true), &options).unwrap().model;
        assert_eq!(together.features, alone.features);
        assert_all_near(&together.coefficients.concat(), &alone.coefficients.concat(), 1e-5, &together.fit.device);
    }
}

#[test]
fn workers_find_the_same_separation() {
    let sandbox = Sandbox::new();
    let mut problem = Problem::with(3, 900, 3, 3, 1.0);
    for (row, (x, &y)) in problem.x.iter_mut().zip(&problem.y).enumerate() {
        x[2] = x[1] + 1e-5 * x[2];
        x.extend([x[0] + f64::from(y == 1 && row % 9 == 0), f64::from(y != 2 && row % 11 == 0)]);
    }
    problem.weights = Some((0..900).map(|row| 0.5 + (row % 3) as f64).collect());
    let text = problem.csv();
    let open = |name: &str, keeps: &dyn Fn(usize) -> bool| {
        let lines = text.lines().enumerate().filter(|&(line, _)| line == 0 || keeps(line));
        sandbox.write(name, lines.map(|(_, line)| format!("{line}\n")).collect::<String>());
        Source::open(&[sandbox.path(name)], None, &Default::default()).unwrap()
    };
    let columns = ColumnOptions { target: Some("y".into()), weights: Some("w".into()), ..ColumnOptions::default() };
    let options = Options { columns, ..Options::default() };
    let shards = [open("1", &|_| false), open("2", &|line| line < 200), open("3", &|line| line >= 200)];
    let workers = InProcess(Vec::from(shards.map(|shard| Worker::new(shard, options.clone()))).into());
    let whole = open("4", &|_| true);
    let models =
        [cluster::train(&whole, &workers, &options), wlogit::train(&whole, &options)].map(|fit| fit.unwrap().model);
    assert_eq!(models[0].penalty.columns.as_deref().unwrap(), ["x0", "x3", "x4"]);
    assert_all_near(&models[0].coefficients.concat(), &models[1].coefficients.concat(), 1e-5, "coefficients");
    let errors = models.map(|model| model.standard_errors.unwrap().coefficients.concat());
    let errors = errors.map(|errors| Vec::from_iter(errors.into_iter().map(|error| error.unwrap_or(0.0))));
    assert_all_near(&errors[0], &errors[1], 1e-5, "errors");
}
