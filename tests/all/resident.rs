//! A sketch that stays on the device, against the same sketch from the reference, written out in f64.

use crate::support::engines::{detailed, in_f32, theta_for};
use crate::support::{self, Problem, Rng, assert_near};
use std::sync::Arc;
use wlogit::Cancel;
use wlogit::engine::gpu::{Factors, Gpu, System, Tuning};
use wlogit::engine::reference::Reference;
use wlogit::engine::sketch::HEAD;
use wlogit::engine::{Engine, Head, Request, ResidentSketch, Sampling, Stop, Want, softening};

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

    fn moves(&self, row: &Row, v: &[f32]) -> Vec<f64> {
        let along = |output: usize| row.x.iter().zip(&v[output * self.segment..]).map(|(x, &v)| x * f64::from(v)).sum();
        row.pairs.iter().map(|pair| pair.0.map_or(0.0, along)).collect()
    }

    /// (H + diag(ridge))·v
    fn product(&self, ridge: &[f32], v: &[f32]) -> Vec<f64> {
        let mut out = Vec::from_iter(ridge.iter().zip(v).map(|(ridge, v)| f64::from(ridge * v)));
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

/// Each step of conjugate gradients leaves a residual that is orthogonal to the solution.
#[test]
fn it_solves_its_system_under_any_preconditioner() {
    for case in cases() {
        let Case { name, found, outputs, columns, segment, .. } = &case;
        let mut rng = Rng(3);
        let stiffness = f64::from(found.moments()[0][0]);
        let ridge = case.vector(|_| stiffness);
        let mean = case.vector(|place| if place == 0 { 0.0 } else { 0.2 * rng.uniform() - 0.1 });
        let scale = case.vector(|_| rng.uniform() + 0.5);
        // Like a gradient, it sums to zero over the classes.
        let mut descent = case.vector(|_| stiffness * (rng.uniform() - 0.5) / (*columns as f64).sqrt());
        for place in (0..*segment).filter(|_| *outputs > 1) {
            descent[place] = -descent[segment + place..].iter().step_by(*segment).sum::<f32>();
        }
        let system = System::new(&ridge, &mean, &scale, &descent);
        let banded = |i: usize, row: &mut [f64]| {
            row.iter_mut().zip([1.0, 0.1 * (i % 3) as f64]).for_each(|(out, entry)| *out = entry)
        };
        let factors =
            Factors::new(&[(0..*outputs).collect()], &[wlogit::engine::Symmetric::from_rows(*columns, banded)]);

        for factors in [None, Some(&factors)] {
            let stop = Stop { small_gain: f64::INFINITY, steps: 500 };
            let solved = found.solve(&system, factors, stop, 0).unwrap();
            let again = found.solve(&system, factors, stop, 40).unwrap();
            assert!(!solved.is_truncated && solved.x == again.x && solved.steps == again.steps, "{name}");
            let product = case.product(&ridge, &solved.x);
            let dot = |a: &[f64]| a.iter().zip(&solved.x).map(|(a, &x)| a * f64::from(x)).sum::<f64>();
            let descent = Vec::from_iter(descent.iter().map(|&entry| f64::from(entry)));
            assert_near(dot(&product), dot(&descent), 1e-3 * dot(&descent), format_args!("{name}: xᵀAx"));
            // The gain that is left is at most |r|²/ridge.
            let left = product.iter().zip(&descent).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / stiffness;
            assert!(left < 0.1 * dot(&descent), "{name}: {left} is left of {}", dot(&descent));

            let mut expected = [0.0; 2];
            for row in &case.rows {
                let u = case.moves(row, &solved.x);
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
