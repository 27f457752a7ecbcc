//! A sketch that stays on the device, against the same sketch from the reference, written out in f64.

use crate::support::engines::{detailed, in_f32, theta_for};
use crate::support::{self, Problem, Rng, assert_near};
use std::sync::Arc;
use wlogit::Cancel;
use wlogit::engine::gpu::{Factors, Gpu, System, Tuning};
use wlogit::engine::reference::Reference;
use wlogit::engine::sketch::HEAD;
use wlogit::engine::{Engine, Head, Request, ResidentSketch, Sampling, Stop, Symmetric, Want, softening};

const SOFTENING: f64 = 0.5;

/// A drawn row. `x` is laid out as a segment of a vector is.
struct Row {
    x: Vec<f64>,
    /// Each pair's output if it has one, its q, and its q once it is softened.
    pairs: Vec<(Option<usize>, f64, f64)>,
}

struct Case {
    name: String,
    found: Arc<ResidentSketch>,
    rows: Vec<Row>,
    outputs: usize,
    columns: usize,
    segment: usize,
}

fn cases() -> Vec<Case> {
    let Some(context) = support::gpu() else { return Vec::new() };
    let mut cases = Vec::new();
    for (rows, columns, classes, rate, subgroups, buffer_bytes) in [
        (900, 5, 2, 3.0, true, usize::MAX),
        (900, 37, 2, 3.0, false, 300 * 160),
        (9_000, 1, 3, 1.5, true, usize::MAX),
        (700, 33, 7, 4.0, false, 250 * 144),
        (300, 270, 5, 20.0, true, usize::MAX),
        (400, 9, 300, 30.0, true, 150 * 48),
    ] {
        let problem = Problem { offsets: None, ..detailed(Problem::with(3, rows, columns, classes, 1.0)) };
        let matrix = problem.matrix(columns, 300, in_f32);
        let theta = theta_for(&matrix, 2.0);
        let head = Head::new(matrix.shape(), &[]);
        let sampling = Sampling { rate, seed: 4, head: &head, may_stay: true, softening: SOFTENING };
        let request = Request { held_out: Some(1), ..Request::new(&theta, Want::Sketch(sampling)) };
        let gpu = Gpu::new(context, matrix.clone(), Tuning { subgroups, buffer_bytes, ..Tuning::default() }).unwrap();
        let mut answers = gpu.sums(&[request, request], &Cancel::default()).unwrap();
        assert_eq!(answers[0], answers[1], "it repeats bit for bit");
        let found = answers.swap_remove(1).resident.unwrap();

        let segment = HEAD + head.stride();
        let mut rows = Vec::new();
        let mut values = vec![0.0; head.stride()];
        for part in Reference(matrix.clone()).sum(request, &Cancel::default()).unwrap().sketch {
            for row in 0..part.rows() {
                part.head.row(row).unpack(&mut values);
                let mut x = vec![0.0; HEAD];
                x[0] = 1.0;
                x.extend(values.iter().map(|&value| f64::from(value)));
                let mut pairs = Vec::new();
                for pair in &part.pairs()[part.pair_span(row)] {
                    let output = (pair.class as usize).checked_sub(usize::from(classes == 2));
                    pairs.push((output, f64::from(pair.weight), f64::from(pair.weight)));
                }
                if part.misclassified[row] {
                    let mass: f64 = pairs.iter().map(|pair| pair.1).sum();
                    pairs[1].2 += SOFTENING * mass * softening::extra_probability(pairs[1].1 / mass);
                }
                rows.push(Row { x, pairs });
            }
        }
        let name = format!("{columns} columns, {classes} classes");
        cases.push(Case { name, found, rows, outputs: matrix.shape().outputs(), columns, segment });
    }
    cases
}

impl Case {
    /// A vector with `value(place)` for each intercept and column.
    fn vector(&self, mut value: impl FnMut(usize) -> f64) -> Vec<f32> {
        let is_used = |place: usize| place == 0 || (HEAD..HEAD + self.columns).contains(&place);
        let places = (0..self.outputs * self.segment).map(|at| at % self.segment);
        places.map(|place| if is_used(place) { value(place) as f32 } else { 0.0 }).collect()
    }

    /// Calls `visit(output, curvature, x)` for each member.
    fn for_members(&self, mut visit: impl FnMut(usize, f64, &[f64])) {
        for Row { x, pairs } in &self.rows {
            let total: f64 = pairs.iter().map(|pair| pair.2).sum();
            for &(output, _, q) in pairs {
                if let Some(output) = output {
                    visit(output, q * (1.0 - q / total), x);
                }
            }
        }
    }

    fn moves(&self, row: &Row, v: &[f64]) -> Vec<f64> {
        let along = |output: usize| row.x.iter().zip(&v[output * self.segment..]).map(|(x, v)| x * v).sum();
        row.pairs.iter().map(|pair| pair.0.map_or(0.0, along)).collect()
    }

    /// (H + diag(ridge))·v
    fn product(&self, ridge: &[f32], v: &[f64]) -> Vec<f64> {
        let mut out = Vec::from_iter(ridge.iter().zip(v).map(|(&ridge, v)| f64::from(ridge) * v));
        for row in &self.rows {
            let u = self.moves(row, v);
            let mean = row.pairs.iter().zip(&u).map(|(pair, u)| pair.2 * u).sum::<f64>()
                / row.pairs.iter().map(|pair| pair.2).sum::<f64>();
            for (&(output, _, q), u) in row.pairs.iter().zip(u) {
                let Some(output) = output else { continue };
                for (out, x) in out[output * self.segment..].iter_mut().zip(&row.x) {
                    *out += q * (u - mean) * x;
                }
            }
        }
        out
    }
}

#[test]
fn its_moments_and_correlations_are_those_of_its_members() {
    for case in cases() {
        let Case { name, found, outputs, columns, segment, .. } = &case;
        let mut rng = Rng(2);
        let mean = case.vector(|place| if place == 0 { 0.0 } else { rng.uniform() - 0.5 });
        let scale = case.vector(|_| rng.uniform() + 0.5);
        let mut count = 0;
        let mut moments = [vec![0.0; mean.len()], vec![0.0; mean.len()]];
        // Of the even outputs, of which there is at least one.
        let group = Vec::from_iter((0..*outputs).step_by(2));
        let mut gram = vec![vec![0.0; *columns]; *columns];
        case.for_members(|output, curvature, x| {
            count += 1;
            let start = output * segment;
            for (place, x) in x.iter().enumerate() {
                moments[0][start + place] += curvature * x;
                moments[1][start + place] += curvature * x * x;
            }
            let standardised =
                |place: usize| (x[place] - f64::from(mean[start + place])) * f64::from(scale[start + place]);
            let y = Vec::from_iter((HEAD..HEAD + columns).map(standardised));
            for (row, a) in gram.iter_mut().zip(&y).filter(|_| output % 2 == 0) {
                for (entry, b) in row.iter_mut().zip(&y) {
                    *entry += curvature * a * b / group.len() as f64;
                }
            }
        });
        assert_eq!(found.pairs(), count, "{name}");
        for (found, expected) in found.moments().iter().zip(&moments) {
            for at in 0..found.len() {
                let size = moments[1][at] + moments[1][at / segment * segment];
                assert_near(found[at].into(), expected[at], 2e-4 * size, format_args!("{name}: moment {at}"));
            }
        }

        let system = System::new(&mean, &mean, &scale, &mean);
        let [whole, sampled] =
            [1 << 20, count / 4].map(|rows| found.correlations(&system, std::slice::from_ref(&group), rows).unwrap());
        for (i, row) in gram.iter().enumerate() {
            for (j, &entry) in row.iter().enumerate() {
                assert_near(
                    whole[0].at(i, j),
                    entry,
                    2e-4 * (row[i] * gram[j][j]).sqrt(),
                    format_args!("{name}: ({i}, {j})"),
                );
            }
        }
        let trace: f64 = (0..*columns).map(|i| gram[i][i]).sum();
        assert_near(
            (0..*columns).map(|i| sampled[0].at(i, i)).sum(),
            trace,
            0.25 * trace,
            format_args!("{name}: a sample"),
        );
    }
}

/// Centres and scales, solves with UᵀU, undoes both, and takes out the mean over the outputs.
struct Preconditioner<'a> {
    mean: &'a [f32],
    scale: &'a [f32],
    /// U⁻¹.
    inverse: Option<&'a Symmetric>,
}

impl Preconditioner<'_> {
    fn apply(&self, case: &Case, r: &[f64]) -> Vec<f64> {
        let mut z = vec![0.0; r.len()];
        for start in (0..r.len()).step_by(case.segment) {
            let mean = |j: usize| f64::from(self.mean[start + HEAD + j]);
            let scale = |j: usize| f64::from(self.scale[start + HEAD + j]);
            let columns = 0..case.columns;
            let mut y = Vec::from_iter(columns.clone().map(|j| (r[start + HEAD + j] - mean(j) * r[start]) * scale(j)));
            if let Some(inverse) = self.inverse {
                y = columns.clone().map(|j| (0..=j).map(|i| inverse.at(i, j) * y[i]).sum()).collect();
                y = columns.clone().map(|i| (i..case.columns).map(|j| inverse.at(i, j) * y[j]).sum()).collect();
            }
            z[start] = r[start] * f64::from(self.scale[start]);
            for j in columns {
                z[start + HEAD + j] = y[j] * scale(j);
                z[start] -= y[j] * scale(j) * mean(j);
            }
        }
        for place in (0..case.segment).filter(|_| case.outputs > 1) {
            let mean = z[place..].iter().step_by(case.segment).sum::<f64>() / case.outputs as f64;
            for entry in z[place..].iter_mut().step_by(case.segment) {
                *entry -= mean;
            }
        }
        z
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

/// The textbook's conjugate gradients: the gain of each step.
fn gains(case: &Case, ridge: &[f32], preconditioner: &Preconditioner, descent: &[f32], steps: usize) -> Vec<f64> {
    let mut residual = widened(descent);
    let mut direction = vec![0.0; residual.len()];
    let mut size = f64::INFINITY;
    let mut gains = Vec::new();
    for _ in 0..steps {
        let z = preconditioner.apply(case, &residual);
        let before = std::mem::replace(&mut size, dot(&residual, &z));
        direction = z.iter().zip(&direction).map(|(z, last)| z + size / before * last).collect();
        let product = case.product(ridge, &direction);
        let length = size / dot(&direction, &product);
        residual = residual.iter().zip(&product).map(|(entry, change)| entry - length * change).collect();
        gains.push(0.5 * length * size);
    }
    gains
}

#[test]
fn it_takes_the_steps_of_conjugate_gradients() {
    for case in cases() {
        let Case { name, found, outputs, columns, segment, .. } = &case;
        let mut rng = Rng(3);
        let stiffness = found.moments()[0].iter().step_by(*segment).fold(0.0, |most, &sum| f64::max(most, sum.into()));
        let ridge = case.vector(|_| stiffness);
        let mean = case.vector(|place| if place == 0 { 0.0 } else { 0.2 * rng.uniform() - 0.1 });
        let scale = case.vector(|_| rng.uniform() + 0.5);
        let descent = case.vector(|_| stiffness * (rng.uniform() - 0.5) / (*columns as f64).sqrt());
        let system = System::new(&ridge, &mean, &scale, &descent);
        let inverse = Symmetric::from_rows(*columns, |i, row| {
            for (distance, entry) in row.iter_mut().enumerate() {
                *entry = if distance == 0 { 1.0 } else { 0.2 * ((i + distance) % 3) as f64 / distance as f64 };
            }
        });
        let factors = Factors::new(&[(0..*outputs).collect()], std::slice::from_ref(&inverse));

        for (factors, inverse) in [(None, None), (Some(&factors), Some(&inverse))] {
            let stop = Stop { small_gain: 0.0, steps: 500 };
            let solved = found.solve(&system, factors, stop, 0).unwrap();
            let again = found.solve(&system, factors, stop, 40).unwrap();
            assert!(!solved.is_truncated && solved.x == again.x && solved.steps == again.steps, "{name}");
            let x = widened(&solved.x);
            let gains =
                gains(&case, &ridge, &Preconditioner { mean: &mean, scale: &scale, inverse }, &descent, solved.steps);
            let gain = dot(&widened(&descent), &x) - 0.5 * dot(&case.product(&ridge, &x), &x);
            assert_near(gain, gains.iter().sum(), 2e-4 * gain, format_args!("{name}: the gain"));
            let is_last = |steps: &usize| *steps as f64 * gains[steps - 1] <= 0.2 * gains[..*steps].iter().sum::<f64>();
            assert_eq!((1..=solved.steps).find(is_last), Some(solved.steps), "{name}: Nash and Sofer's rule");

            let mut expected = [0.0; 2];
            for row in &case.rows {
                let u = case.moves(row, &x);
                let moment = |t: f64, power: i32| -> f64 {
                    row.pairs.iter().zip(&u).map(|(pair, u)| pair.1 * (t * u).exp() * u.powi(power)).sum()
                };
                let mean = moment(2.0, 1) / moment(2.0, 0);
                expected[0] += moment(0.0, 0) * mean - moment(0.0, 1);
                expected[1] += moment(0.0, 0) * (moment(2.0, 2) / moment(2.0, 0) - mean * mean);
            }
            support::assert_all_near(
                &found.derivatives(2.0).unwrap(),
                &expected,
                1e-3,
                format_args!("{name}: derivatives"),
            );
        }
    }
}
