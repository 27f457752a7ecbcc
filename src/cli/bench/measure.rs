//! Checks one device against the reference, then times it.

use super::ceilings::{bare_arithmetic, bare_read};
use crate::encode::Encoded;
use crate::engine::cpu::Cpu;
use crate::engine::gpu::{self, AdapterKind, Gpu, Tuning};
use crate::engine::reference::Reference;
use crate::engine::{Engine, Request, Want};
use crate::matrix::Matrix;
use crate::{Error, Options, Result, Status, random};
use std::sync::Arc;
use std::time::Instant;

/// The largest error that passes, relative to the sum of the terms' sizes.
const TOLERANCE: f64 = 1e-6;
/// Past this many values × outputs, the plain formula would take minutes. The CPU engine in f64 stands in for it.
const MOST_REFERENCE_WORK: usize = 1 << 32;

#[derive(serde::Serialize)]
pub struct Timing {
    pub device: String,
    pub software: bool,
    pub error: f64,
    pub start_seconds: f64,
    pub upload_seconds: f64,
    pub pass_seconds: f64,
    pub clock: &'static str,
    pub gigabytes_per_second: f64,
    /// On the CPU, a bare read of the same memory. On a GPU, a copy, with both its read and its write counted.
    pub ceiling_gigabytes_per_second: f64,
    /// A pass counts two products, of a multiplication and an addition for each value and output.
    pub teraflops_per_second: f64,
    /// Of a loop that does nothing but multiply-adds.
    pub peak_teraflops_per_second: f64,
    pub fit_seconds: f64,
    pub total_seconds: f64,
    pub passes: f64,
    pub objective: f64,
    pub status: Status,
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

/// The least of up to 20 runs, within about a second.
fn best_of(mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (start, mut best) = (Instant::now(), run()?);
    for _ in (1..20).take_while(|_| start.elapsed().as_secs_f64() < 1.0) {
        best = best.min(run()?);
    }
    Ok(best)
}

pub fn cpu(encoded: &Encoded, options: &Options) -> Result<Timing> {
    let matrix = &encoded.matrix;
    let device = Measured {
        engine: &Cpu::new(matrix.clone()),
        bytes: matrix.bytes(),
        traffic: &|| Ok(bare_read(matrix)),
        arithmetic: &|| Ok(bare_arithmetic()),
        own_clock: &|| None,
    };
    device.time(encoded, options)
}

/// `listing` is the time that it took to find the adapters.
pub fn gpu(encoded: &Encoded, number: usize, listing: f64, options: &Options) -> Result<Timing> {
    let (context, start_seconds) = timed(|| gpu::adapter(number)?.open())?;
    let (gpu, upload_seconds) = timed(|| Gpu::new(context, encoded.matrix.clone(), Tuning::default()))?;
    let device = gpu.name();
    // The first fit compiles the kernels, which is part of starting.
    let (_, cold) = timed(|| crate::train::fit(encoded, &gpu, options, &|_| {}))?;
    gpu.start_timing();
    let measured = Measured {
        engine: &gpu,
        bytes: gpu.bytes(),
        traffic: &context.copying()?,
        arithmetic: &context.multiplying(),
        own_clock: &|| gpu.last_pass_seconds(),
    };
    let timing = measured.time(encoded, options)?;
    let start_seconds = listing + start_seconds + (cold - timing.fit_seconds).max(0.0);
    let total_seconds = start_seconds + upload_seconds + timing.fit_seconds;
    Ok(Timing {
        device,
        software: context.adapter.kind == AdapterKind::Software,
        start_seconds,
        upload_seconds,
        total_seconds,
        ..timing
    })
}

struct Measured<'a> {
    engine: &'a dyn Engine,
    bytes: usize,
    /// Work at the device's limits. One returns its bytes, and the other its multiply-adds.
    traffic: &'a dyn Fn() -> Result<f64>,
    arithmetic: &'a dyn Fn() -> Result<f64>,
    own_clock: &'a dyn Fn() -> Option<f64>,
}

impl Measured<'_> {
    fn time(&self, encoded: &Encoded, options: &Options) -> Result<Timing> {
        let (engine, shape) = (self.engine, self.engine.shape());
        let size = 0.5 / (shape.values() as f64 / shape.rows as f64).max(1.0).sqrt();
        let theta: Vec<f64> = (0..shape.parameters()).map(|j| f64::from(size as f32 * random::normal(1, j))).collect();
        let request = Request::new(&theta, Want::Gradient);
        let error = error(&encoded.matrix, engine, request, options)?;
        if error.is_nan() || error > TOLERANCE {
            return Err(Error::Gpu(format!(
                "{} is off the reference by {error:.1e}, so it was not timed",
                engine.name()
            )));
        }
        // They take turns, so that all see the same load on the machine.
        let rate = |work: &dyn Fn() -> Result<f64>| timed(work).map(|(amount, seconds)| amount / seconds);
        let mut ceiling = 0f64;
        // Its first run compiles a kernel.
        let mut peak = rate(self.arithmetic)?;
        let pass_seconds = best_of(|| {
            ceiling = ceiling.max(rate(self.traffic)?);
            peak = peak.max(rate(self.arithmetic)?);
            let (_, wall) = timed(|| engine.sum(request, &options.cancel))?;
            Ok((self.own_clock)().unwrap_or(wall))
        })?;
        let mut fit = None;
        let fit_seconds = best_of(|| {
            timed(|| crate::train::fit(encoded, engine, options, &|_| {}).map(|fitted| fit = Some(fitted.0.model.fit)))
                .map(|run| run.1)
        })?;
        let fit = fit.expect("at least one run");
        Ok(Timing {
            device: engine.name(),
            software: false,
            error,
            start_seconds: 0.0,
            upload_seconds: 0.0,
            pass_seconds,
            clock: if (self.own_clock)().is_some() { "timestamps" } else { "the host" },
            gigabytes_per_second: self.bytes as f64 / pass_seconds / 1e9,
            ceiling_gigabytes_per_second: ceiling / 1e9,
            teraflops_per_second: 4.0 * (shape.values() * shape.outputs()) as f64 / pass_seconds / 1e12,
            peak_teraflops_per_second: 2.0 * peak / 1e12,
            fit_seconds,
            total_seconds: fit_seconds,
            passes: fit.passes,
            objective: fit.objective,
            status: fit.status,
        })
    }
}

/// The largest error of the loss and the gradient. A column's is relative to √(S·Σ s·x²), which bounds Σ |r·x|.
fn error(matrix: &Arc<Matrix>, engine: &dyn Engine, request: Request, options: &Options) -> Result<f64> {
    let found = engine.sum(request, &options.cancel)?;
    let expected = if matrix.shape().values() * matrix.shape().outputs() <= MOST_REFERENCE_WORK {
        Reference(matrix.clone()).in_parallel(request, &options.cancel)?
    } else {
        Cpu::new(matrix.clone()).sum(Request::in_f64(request.coefficients, request.want), &options.cancel)?
    };
    let (summary, weight) = (matrix.summary(), matrix.shape().weight());
    let sizes = summary.columns.iter().enumerate().map(|(j, column)| {
        let (shift, scale) = matrix.frame().of(j);
        column.deviation.hypot(column.mean - shift) * scale * weight
    });
    let sizes = [weight].into_iter().chain(sizes).cycle();
    let errors =
        found.gradient.iter().zip(&expected.gradient).zip(sizes).map(|((a, b), size)| (a - b).abs() / size.max(1e-300));
    Ok(errors.chain([(found.loss / expected.loss - 1.0).abs()]).max_by(f64::total_cmp).expect("the loss"))
}
