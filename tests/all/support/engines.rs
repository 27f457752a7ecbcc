//! Every engine, and the comparison of its sums with the reference's.

use super::{Problem, Rng, assert_near, gpu};
use fearless_simd::Level;
use std::sync::Arc;
use wlogit::engine::cpu::Cpu;
use wlogit::engine::gpu::{Gpu, Tuning};
use wlogit::engine::reference::Reference;
use wlogit::engine::{Engine, LEAST_CURVATURE, Precision, Request, Sums, Want};
use wlogit::matrix::Matrix;
use wlogit::{Cancel, Dense, Order};

/// Each engine, with the paths that other machines would take.
pub fn engines(matrix: &Arc<Matrix>, buffer_bytes: usize) -> Vec<(&'static str, Box<dyn Engine>)> {
    let mut engines: Vec<(_, Box<dyn Engine>)> = vec![("cpu", Box::new(Cpu::new(matrix.clone())))];
    engines.push(("cpu, baseline", Box::new(Cpu::with_level(matrix.clone(), Level::baseline()))));
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Level::new().as_avx2() {
        engines.push(("cpu, AVX2", Box::new(Cpu::with_level(matrix.clone(), Level::Avx2(avx2)))));
    }
    if let Some(context) = gpu() {
        assert_eq!(context.has_subgroups(), context.adapter.has_subgroups(), "the self-test of subgroups");
        for (name, usual) in [("gpu", true), ("gpu, portable", false)] {
            let tuning = Tuning { subgroups: usual, upload_in_place: usual, buffer_bytes, ..Tuning::default() };
            engines.push((name, Box::new(Gpu::new(context, matrix.clone(), tuning).unwrap())));
        }
    }
    engines
}

/// Row-major f32, which the CPU reads in place.
pub fn in_f32(dense: Dense) -> Dense {
    stored(&dense, Order::RowMajor, |value| value as f32)
}

pub fn stored<T>(dense: &Dense, order: Order, convert: impl Fn(f64) -> T) -> Dense
where
    Vec<T>: Into<wlogit::Values>,
{
    let (rows, columns) = (dense.rows, dense.columns);
    let at =
        |i| if order == Order::RowMajor { dense.at(i / columns, i % columns) } else { dense.at(i % rows, i / rows) };
    Dense::new((0..rows * columns).map(|i| convert(at(i))).collect::<Vec<_>>(), rows, columns, order)
}

/// What each sum may be off by: a share of the sum of its terms' sizes, and what each logit's own rounding brings.
fn allowance(matrix: &Arc<Matrix>, theta: &[f64], share: f64, rounding: f64) -> Sums {
    let (shape, reference) = (matrix.shape(), Reference(matrix.clone()));
    let (width, binary) = (1 + shape.columns, shape.outputs() == 1);
    // f32 takes exp(−60) for zero.
    let floor = vec![1e-22; theta.len()];
    let mut allowed = Sums { loss: 1e-22, gradient: floor.clone(), hx: floor.clone(), hxx: floor, ..Sums::default() };
    for (block, row) in (0..shape.rows).map(|row| matrix.locate(row)) {
        let (x, s, y) = (reference.row(block, row), block.weight(row), block.labels[row] as usize);
        let sum = |w: &[f64], term: fn(f64) -> f64| {
            x.iter().map(|&(j, x)| term(x * w[j])).sum::<f64>() + term(block.offset(row))
        };
        let z: Vec<f64> =
            binary.then_some(0.0).into_iter().chain(theta.chunks(width).map(|w| sum(w, |term| term))).collect();
        let blur = rounding
            * theta.chunks(width).map(|w| sum(w, f64::abs)).fold(0.0, f64::max)
            * if binary { 1.0 } else { 2.0 };
        let p: Vec<f64> = z.iter().map(|own| 1.0 / z.iter().map(|other| (other - own).exp()).sum::<f64>()).collect();
        let others = |k: usize| p.iter().enumerate().filter(|&(l, _)| l != k).map(|(_, p)| p).sum::<f64>();
        let loss =
            if p[y] > 0.5 { -(-others(y)).ln_1p() } else { z.iter().fold(f64::MIN, |a, &b| a.max(b)) - z[y] + 1.0 };
        allowed.loss += s * (share * loss + others(y) * blur);
        allowed.largest_logit = allowed.largest_logit.max(2.0 * blur);
        let h: f64 = (usize::from(binary)..p.len()).map(|k| s * p[k] * others(k)).sum();
        let h = if binary { h.max(LEAST_CURVATURE * s * others(y)) } else { h };
        let minority = block.minorities.as_ref().map_or(0.0, |minorities| minorities[row]);
        allowed.loss += s * minority * (share * z[1].abs() + blur);
        for &(j, x) in &x {
            for (output, k) in (usize::from(binary)..p.len()).enumerate() {
                let r = if k == y { others(k) } else { p[k] };
                allowed.gradient[output * width + j] +=
                    s * x.abs() * (share * (r + minority) + p[k] * others(k) * blur);
            }
            allowed.hx[j] += h * x.abs() * (share + blur);
            allowed.hxx[j] += h * x * x * (share + blur);
        }
    }
    allowed
}

#[track_caller]
fn assert_agree(found: &Sums, expected: &Sums, allowed: &Sums, case: &str) {
    assert_near(found.loss, expected.loss, allowed.loss, format_args!("{case}: loss"));
    assert_near(found.held_out_loss, expected.held_out_loss, allowed.loss, format_args!("{case}: held-out loss"));
    assert_near(
        found.largest_logit,
        expected.largest_logit,
        allowed.largest_logit,
        format_args!("{case}: largest logit"),
    );
    for (name, part) in [
        ("gradient", (|sums| &sums.gradient) as fn(&Sums) -> &Vec<f64>),
        ("hx", |sums| &sums.hx),
        ("hxx", |sums| &sums.hxx),
    ] {
        assert_eq!(part(found).len(), part(expected).len(), "{case}: {name}");
        for (j, ((&a, &b), &allowed)) in part(found).iter().zip(part(expected)).zip(part(allowed)).enumerate() {
            assert_near(a, b, allowed, format_args!("{case}: {name} {j}"));
        }
    }
    assert_eq!(found.gram.side, expected.gram.side, "{case}");
    let gram = &expected.gram;
    for (i, j) in (0..gram.side).flat_map(|i| (i..gram.side).map(move |j| (i, j))) {
        let size = (gram.at(i, i) * gram.at(j, j)).sqrt();
        assert_near(found.gram.at(i, j), gram.at(i, j), 1e-5 * size, format_args!("{case}: Gram matrix ({i}, {j})"));
    }
}

pub fn theta_for(matrix: &Matrix, size: f64) -> Vec<f64> {
    let shape = matrix.shape();
    Rng(5).normals(shape.parameters(), size / (shape.values() as f64 / shape.rows as f64).max(1.0).sqrt())
}

/// Asks every engine for all of `requests` at once, twice.
pub fn check_requests(matrix: &Arc<Matrix>, requests: &[Request], buffer_bytes: usize) {
    let (shape, cancel) = (matrix.shape(), Cancel::default());
    let expected = Reference(matrix.clone()).sums(requests, &cancel).unwrap();
    let allowed = requests.iter().map(|request| match request.precision {
        Precision::Single => allowance(matrix, request.coefficients, 1e-6, 2.4e-7),
        Precision::Double => allowance(matrix, request.coefficients, 1e-13, 1e-15),
    });
    let allowed: Vec<Sums> = allowed.collect();
    for (name, engine) in engines(matrix, buffer_bytes) {
        let found = engine.sums(requests, &cancel).unwrap();
        for (number, found) in found.iter().enumerate() {
            let case = format!("{name}, {} × {}, request {number}", shape.rows, shape.columns);
            // An answer to this may leave the gradient out.
            let is_left_out = matches!(requests[number].want, Want::Loss) && found.gradient.is_empty();
            let gradient = if is_left_out { Vec::new() } else { expected[number].gradient.clone() };
            assert_agree(found, &Sums { gradient, ..expected[number].clone() }, &allowed[number], &case);
        }
        assert_eq!(found, engine.sums(requests, &cancel).unwrap(), "{name} repeats bit for bit");
    }
}

/// With weights, some of them zero, offsets and folds.
pub fn detailed(mut problem: Problem) -> Problem {
    let mut rng = Rng(9);
    problem.weights = Some(problem.y.iter().map(|_| rng.below(5) as f64 / 2.0).collect());
    problem.offsets = Some(problem.y.iter().map(|_| rng.below(9) as f64 / 4.0 - 1.0).collect());
    problem
}
