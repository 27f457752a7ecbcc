//! Every engine's sketch against the reference's, and the mean of sketches against the exact Hessian.

use crate::support::engines::{detailed, engines, in_f32, theta_for};
use crate::support::{Problem, Rng, assert_near};
use std::sync::Arc;
use wlogit::Cancel;
use wlogit::engine::reference::Reference;
use wlogit::engine::{Engine, Gram, Head, Precision, Request, Sampling, Sketch, Want};
use wlogit::matrix::Matrix;

fn matrices() -> Vec<Arc<Matrix>> {
    let mut matrices = Vec::new();
    for (classes, dense_columns) in [(2, 40), (2, 7), (3, 0), (6, 7), (40, 40)] {
        let problem = detailed(Problem::with(3, 700, 40, classes, 0.3));
        let offsets = problem.offsets.clone().filter(|_| classes == 2);
        matrices.push(Problem { offsets, ..problem }.matrix(dense_columns, 300, in_f32));
    }
    matrices
}

/// With two of the sparse columns, and scales of its own.
fn head_of(matrix: &Matrix) -> Head {
    let shape = matrix.shape();
    let mut head = Head::new(shape, if shape.sparse_columns() > 0 { &[30, 12] } else { &[] });
    head.rescale(|column| 1.0 + (column % 3) as f64);
    head
}

/// vᵀHv, by the formula that defines a sketch.
fn curvature_along(sketch: &Sketch, sampling: Sampling, width: usize, v: &[f64]) -> f64 {
    let mut total = 0.0;
    let mut values = vec![0.0; sampling.head.stride()];
    for part in sketch {
        for row in 0..part.rows() {
            part.head.row(row).unpack(&mut values);
            let mut x = vec![(0, 1.0)];
            for ((&column, value), scale) in sampling.head.columns().iter().zip(&values).zip(sampling.head.scales()) {
                x.push((1 + column as usize, f64::from(value / scale)));
            }
            x.extend(part.tail_of(row).iter().map(|entry| (1 + entry.index as usize, entry.value.into())));
            let mut moments = [0.0; 3];
            for pair in &part.pairs()[part.pair_span(row)] {
                let output = (pair.class as usize).checked_sub(usize::from(v.len() == width));
                let u = output.map_or(0.0, |output| x.iter().map(|&(j, x)| x * v[output * width + j]).sum());
                for (power, moment) in (0..).zip(&mut moments) {
                    *moment += f64::from(pair.weight) * f64::powi(u, power);
                }
            }
            total += (moments[2] - moments[1] * moments[1] / moments[0]) / sampling.rate;
        }
    }
    total
}

#[test]
fn every_engine_draws_the_sketch_of_the_reference() {
    let cancel = Cancel::default();
    for matrix in matrices() {
        let theta = theta_for(&matrix, 2.0);
        let v = Rng(1).normals(theta.len(), 1.0);
        let head = head_of(&matrix);
        let sampling = Sampling { rate: 1.5, seed: 4, head: &head, may_stay: false, softening: 0.0 };
        let labels = |sketch: &Sketch| Vec::from_iter(sketch.iter().flat_map(|part| part.misclassified.clone()));
        for precision in [Precision::Single, Precision::Double] {
            let request = Request { held_out: Some(1), precision, ..Request::new(&theta, Want::Sketch(sampling)) };
            let expected = Reference(matrix.clone()).sum(request, &cancel).unwrap();
            let curvature = curvature_along(&expected.sketch, sampling, 41, &v);
            for (name, engine) in engines(&matrix, usize::MAX) {
                let found = engine.sum(request, &cancel).unwrap();
                assert_eq!(labels(&found.sketch), labels(&expected.sketch), "{name}");
                assert_near(curvature_along(&found.sketch, sampling, 41, &v), curvature, 1e-4 * curvature, name);
                assert_near(found.hx[0], expected.hx[0], 1e-5 * expected.hx[0], name);
                let alone = engine.sum(Request { want: Want::Loss, ..request }, &cancel).unwrap();
                assert_near(alone.loss, expected.loss, 1e-5 * expected.loss, name);
                assert_near(alone.held_out_loss, expected.held_out_loss, 1e-5 * expected.loss, name);
            }
        }
    }
}

#[test]
fn sketches_have_about_the_hessian_as_their_mean_and_become_it_with_all_pairs() {
    let cancel = Cancel::default();
    for matrix in matrices().into_iter().filter(|matrix| matrix.shape().outputs() < 10) {
        let reference = Reference(matrix.clone());
        let theta = theta_for(&matrix, 2.0);
        let v = Rng(1).normals(theta.len(), 1.0);
        let hessian = reference.sum(Request::new(&theta, Want::Gram(Gram::EXACT)), &cancel).unwrap().gram;
        let exact: f64 = (0..v.len()).map(|i| (0..v.len()).map(|j| v[i] * hessian.at(i, j) * v[j]).sum::<f64>()).sum();
        let head = head_of(&matrix);
        let estimate = |rate: f64, seed: u32| {
            let sampling = Sampling { rate, seed, head: &head, may_stay: false, softening: 0.0 };
            let sums = reference.sum(Request::new(&theta, Want::Sketch(sampling)), &cancel).unwrap();
            curvature_along(&sums.sketch, sampling, 41, &v)
        };
        assert_near(estimate(1e9, 0), exact, 1e-4 * exact, "all pairs");
        assert_near((0..60).map(|seed| estimate(0.5, seed)).sum::<f64>() / 60.0, exact, 0.05 * exact, "the mean");
    }
}
