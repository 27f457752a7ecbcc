//! `wlogit bench`

mod ceilings;
mod generate;
mod measure;

use super::fit_flags::FitFlags;
use super::screen::Screen;
use crate::engine::gpu::{self, AdapterKind};
use crate::read::MAX_CLASSES;
use crate::show;
use crate::train::estimate::Job;
use crate::{Device, Options, Penalty, Result};
use generate::Workload;
use measure::Timing;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  wlogit bench
  wlogit bench --rows 5000000 --columns 200
  wlogit bench --rows 200000 --columns 768 --classes 100
  wlogit bench --workload clicks
  wlogit bench data.csv --target result";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    /// Files to use instead of generated data
    data: Vec<PathBuf>,
    /// The kind of data to generate
    #[arg(long, default_value = "dense", conflicts_with = "data")]
    workload: Workload,
    /// Rows to generate [default: about 25 million values' worth]
    #[arg(long, value_name = "N", conflicts_with = "data", value_parser = clap::value_parser!(u32).range(100..))]
    rows: Option<u32>,
    /// Columns to generate
    #[arg(long, value_name = "N", conflicts_with = "data", value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    columns: Option<u32>,
    /// Classes to generate
    #[arg(long, value_name = "K", default_value_t = 2, conflicts_with = "data", value_parser = clap::value_parser!(u32).range(2..=MAX_CLASSES as i64))]
    classes: u32,
    #[command(flatten)]
    fit: FitFlags,
}

#[derive(serde::Serialize)]
struct Report {
    rows: usize,
    columns: usize,
    classes: usize,
    /// What a pass has to read.
    bytes: usize,
    devices: Vec<Timing>,
    /// The device that `auto` takes for this data.
    auto: &'static str,
    verdict: String,
}

impl Bench {
    pub fn run(self, screen: Screen) -> Result<()> {
        let mut options = self.fit.options(false)?;
        let source = if self.data.is_empty() {
            if options.penalty == Penalty::WhereNeeded {
                options.penalty = Penalty::C(1.0);
            }
            self.workload.generate(self.rows, self.columns, self.classes as usize, options.seed)?
        } else {
            self.fit.open(&self.data, &options)?
        };
        let encoded = crate::train::prepare(&source, &options, false)?;
        let shape = encoded.matrix.shape();

        let mut devices = vec![measure::cpu(&encoded, &Options { device: Device::Cpu, ..options.clone() })?];
        let listing = std::time::Instant::now();
        let numbers = match options.device {
            Device::Auto => (0..gpu::adapters().len())
                .filter(|&n| n == 0 || gpu::adapters()[n].kind != AdapterKind::Software)
                .collect(),
            ref device => device
                .adapters()
                .iter()
                .map(|&number| gpu::adapter(number).map(|_| number))
                .collect::<Result<Vec<_>>>()?,
        };
        let listing = listing.elapsed().as_secs_f64();
        for &number in &numbers {
            devices.push(measure::gpu(&encoded, number, listing, &options)?);
        }
        let auto = if Device::for_job(Job::new(shape, &options)) == Device::Cpu { "cpu" } else { "gpu" };
        let verdict = verdict(&devices, auto);
        let report = Report {
            rows: shape.rows,
            columns: shape.columns,
            classes: shape.class_weights.len(),
            bytes: encoded.matrix.bytes(),
            devices,
            auto,
            verdict,
        };
        screen.result(&report, || describe(&report))
    }
}

fn verdict(devices: &[Timing], auto: &str) -> String {
    let Some(gpu) = devices[1..].iter().min_by(|a, b| a.total_seconds.total_cmp(&b.total_seconds)) else {
        return "No GPU was timed.".into();
    };
    let compare = |gpu: f64, cpu: f64| {
        if gpu <= cpu { format!("{:.1} times faster", cpu / gpu) } else { format!("{:.1} times slower", gpu / cpu) }
    };
    let cpu = &devices[0];
    let auto_was = if (auto == "gpu") == (gpu.total_seconds < cpu.total_seconds) { "right" } else { "wrong" };
    format!(
        "{}A pass is {} on the GPU than on the CPU. With start-up and upload, a fit is {}.\n--device auto takes the {} for this data, which is {auto_was}.",
        if gpu.software {
            "The GPU here is a software adapter: its speed says nothing about a real one.\n"
        } else {
            ""
        },
        compare(gpu.pass_seconds, cpu.pass_seconds),
        compare(gpu.total_seconds, cpu.total_seconds),
        auto.to_uppercase(),
    )
}

fn describe(report: &Report) -> String {
    let row = |name: &str, cell: &dyn Fn(&Timing) -> String| {
        [name.to_owned()].into_iter().chain(report.devices.iter().map(cell)).collect()
    };
    let rows = [
        row("", &|timing| timing.device.clone()),
        row("error against the reference", &|timing| format!("{:.1e}", timing.error)),
        row("start-up", &|timing| show::duration(timing.start_seconds)),
        row("upload", &|timing| show::duration(timing.upload_seconds)),
        row("pass", &|timing| show::duration(timing.pass_seconds)),
        row("  timed by", &|timing| timing.clock.into()),
        row("  GB/s", &|timing| format!("{:.1}", timing.gigabytes_per_second)),
        row("  share of the ceiling", &|timing| {
            format!(
                "{:.0}% of {:.1}",
                100.0 * timing.gigabytes_per_second / timing.ceiling_gigabytes_per_second,
                timing.ceiling_gigabytes_per_second
            )
        }),
        row("  TFLOP/s", &|timing| format!("{:.3}", timing.teraflops_per_second)),
        row("  share of the peak", &|timing| {
            let peak = timing.peak_teraflops_per_second;
            format!("{:.0}% of {peak:.3}", 100.0 * timing.teraflops_per_second / peak)
        }),
        row("fit, data in place", &|timing| show::duration(timing.fit_seconds)),
        row("  passes", &|timing| format!("{:.1}", timing.passes)),
        row("  objective", &|timing| format!("{:.9} ({})", timing.objective, timing.status)),
        row("time to a model", &|timing| show::duration(timing.total_seconds)),
    ];
    let Report { rows: height, columns, classes, bytes, .. } = report;
    let size = format!("{height} rows, {columns} columns, {classes} classes, {:.1} MB", *bytes as f64 / 1e6);
    format!("{size}\n\n{}\n{}", show::table(1, rows), report.verdict)
}
