//! A card that drops work, runs out of memory or is lost gives the right model or an error, and never a wrong model.

use crate::support::engines::{in_f32, theta_for};
use crate::support::stand_in::{StandIn, events};
use crate::support::{self, Problem, Rng, Run, Sandbox, assert_all_near, npy, numbers};
use std::process::Command;
use wlogit::engine::cpu::Cpu;
use wlogit::engine::gpu::{self, Gpu, Tuning};
use wlogit::engine::{Engine, Request, Want};
use wlogit::{Cancel, Device, Error, Options, Penalty};

const DROPPED: &str = "reported work as done that it had not done";

/// Arrays on disk, and the objective that the CPU finds for them.
struct Task {
    sandbox: Sandbox,
    stand_in: StandIn,
    objective: Vec<f64>,
}

impl Task {
    const TRAIN: &str = "train x.npy --labels y.npy --C 1 --json";

    fn new(rows: usize, columns: usize, classes: usize) -> Option<Self> {
        let stand_in = StandIn::find()?;
        let sandbox = Sandbox::new();
        let mut rng = Rng(1);
        let mut x = Vec::from_iter((0..rows * columns).map(|_| rng.uniform() as f32));
        let y = Vec::from_iter((0..rows).map(|row| (row % classes) as f32));
        for row in 0..rows {
            x[row * columns + row % classes % columns] += 0.5;
        }
        sandbox.write("x.npy", npy("<f4", false, &[rows, columns], &x));
        sandbox.write("y.npy", npy("<f4", false, &[rows], &y));
        let objective = numbers(&sandbox.ok(&format!("{} --device cpu", Self::TRAIN)).json()["fit"]["objective"]);
        Some(Self { sandbox, stand_in, objective })
    }

    /// The run and the stand-in's log. A model, if there is one, must be right.
    fn train(&self, flags: &str, settings: &[(&str, &str)]) -> (Run, String) {
        let mut command = self.sandbox.command(&format!("{} {flags}", Self::TRAIN));
        let run = Run::of(self.stand_in.apply(&mut command, settings).env("STAND_IN_LOG", "log"));
        if run.code == Some(0) {
            assert_all_near(&numbers(&run.json()["fit"]["objective"]), &self.objective, 1e-6, format!("{settings:?}"));
        }
        (run, self.sandbox.read("log"))
    }
}

fn device_of(run: &Run) -> String {
    assert_eq!(run.code, Some(0), "{}", run.err);
    run.json()["fit"]["device"].as_str().unwrap().into()
}

#[test]
fn dropped_work_is_always_noticed() {
    for (rows, columns, classes) in [(500, 12, 2), (600, 100, 26)] {
        let Some(task) = Task::new(rows, columns, classes) else { return };
        let (run, log) = task.train("--device gpu", &[]);
        assert!(device_of(&run).starts_with("gpu"));
        // The first of each is the self-test, whose failure only turns subgroups off.
        for (event, setting) in [("dispatch", "DROP_DISPATCH"), ("submission", "DROP_SUBMISSION")] {
            let count = events(&log, event).len();
            let mut numbers = vec![2, 3, 4, count / 3, count / 2, count];
            numbers.extend((5..count.min(50)).step_by(9));
            for number in numbers.into_iter().filter(|&number| number > 1) {
                let (run, _) = task.train("--device gpu", &[(setting, &number.to_string())]);
                assert!(run.code == Some(1) && run.err.contains(DROPPED), "{event} {number} of {count}: {}", run.err);
            }
        }
    }
}

#[test]
fn what_does_not_fit_a_card_streams_through_it() {
    // With two classes the rows are too large, at 48 MB. With many the scores are, at 41 MB.
    for (rows, columns, classes, mebibytes) in [(120_000, 100, 2, "40"), (20_000, 2, 500, "80")] {
        let Some(task) = Task::new(rows, columns, classes) else { return };
        let (run, log) = task.train("--device gpu", &[("MEMORY_MIB", mebibytes)]);
        assert!(device_of(&run).starts_with("gpu") && !events(&log, "refusal").is_empty(), "{classes} classes");
    }
    let Some(task) = Task::new(500, 12, 2) else { return };
    assert_eq!(task.train("--device gpu", &[("MEMORY_MIB", "1")]).0.says(&["--device cpu"]).code, Some(1));
}

#[test]
fn a_card_with_small_buffers_reads_back_in_parts() {
    let Some(task) = Task::new(3_000, 300, 600) else { return };
    assert!(device_of(&task.train("--device gpu --tol 1e-7", &[("BINDING_MIB", "1")]).0).starts_with("gpu"));
}

/// It runs again in a process of its own, under the stand-in.
#[test]
fn a_lost_device_is_opened_again() {
    let Some(stand_in) = StandIn::find() else { return };
    if std::env::var_os("STAND_IN_LOSE_AT").is_none() {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "faulty_gpus::a_lost_device_is_opened_again"]);
        let run = Run::of(stand_in.apply(&mut command, &[("LOSE_AT", "4")]));
        return assert!(run.code == Some(0) && run.out.contains("1 passed"), "{}", run.out);
    }
    let matrix = Problem::new(1, 300, 5).matrix(5, 300, in_f32);
    let theta = theta_for(&matrix, 1.0);
    let loss = |engine: &dyn Engine| {
        engine.sum(Request::new(&theta, Want::Gradient), &Cancel::default()).map(|sums| sums.loss)
    };
    let on_gpu = || loss(&Gpu::new(gpu::adapter(0)?.open()?, matrix.clone(), Tuning::default())?);
    assert!(matches!(on_gpu(), Err(Error::Gpu(cause)) if cause.contains("was lost")));
    assert_all_near(&[on_gpu().unwrap()], &[loss(&Cpu::new(matrix.clone())).unwrap()], 1e-6, "the loss");
}

/// The CPU is far quicker than a software adapter, so the card is made to fail early.
#[test]
fn auto_takes_a_strong_gpu_for_heavy_arithmetic_and_finishes_without_it() {
    let Some(task) = Task::new(12_000, 256, 200) else { return };
    let run = |settings: &[(&str, &str)]| task.train("--threads 1", settings).0;
    for settings in [&[("DROP_FROM", "2")][..], &[("LOSE_AT", "5"), ("INTEGRATED", "Apple M3 Max")]] {
        let run = run(settings).says(&["the fit was finished on the cpu, after"]);
        assert!(device_of(&run).starts_with("cpu, after"));
    }
}

#[test]
fn passes_on_the_host_are_named() {
    let Some(context) = support::gpu() else { return };
    let source = Problem::new(1, 300, 5).source(false);
    let device = |f64_finish: bool| {
        let options = Options { device: Device::Gpu(0), penalty: Penalty::C(1.0), f64_finish, ..Options::default() };
        wlogit::train(&source, &options).unwrap().model.fit.device
    };
    assert_eq!(device(false), format!("gpu ({})", context.adapter.info.name));
    assert!(device(true).starts_with(&device(false)) && device(true).ends_with("passes on the cpu"));
}

#[test]
fn an_nvidia_container_is_told_to_expose_its_driver() {
    let sandbox = Sandbox::new();
    let has_only_software = support::gpu().is_some_and(|context| context.adapter.kind == gpu::AdapterKind::Software);
    for backend in ["noop"].into_iter().chain(has_only_software.then_some("vulkan")) {
        for arguments in ["devices", "train students.csv --target result --device gpu"] {
            let mut command = sandbox.command(arguments);
            let run = Run::of(command.env("WGPU_BACKEND", backend).env("NVIDIA_VISIBLE_DEVICES", "all"));
            assert!(!run.says(&["NVIDIA_DRIVER_CAPABILITIES"]).err.contains("mesa-vulkan-drivers"));
        }
    }
}
