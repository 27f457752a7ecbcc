//! The sums with which separation is found, against their formulas.

use crate::support::engines::theta_for;
use crate::support::{Problem, Rng, assert_near};
use wlogit::Cancel;
use wlogit::engine::sieve::{Cut, LENGTHS, Pairs, Remainder};

/// For each pair that has weight, its row and the vector whose product with θ is its margin.
fn pair_vectors(problem: &Problem) -> Vec<(usize, Vec<f64>)> {
    let outputs = usize::from(problem.classes == 2)..problem.classes;
    let mut vectors = Vec::new();
    for (row, (x, &y)) in problem.x.iter().zip(&problem.y).enumerate().filter(|&(row, _)| problem.weight(row) > 0.0) {
        for class in (0..problem.classes).filter(|&class| class != y) {
            let signs = outputs.clone().map(|k| f64::from(k == y) - f64::from(k == class));
            vectors.push((row, signs.flat_map(|sign| [1.0].iter().chain(x).map(move |x| sign * x)).collect()));
        }
    }
    vectors
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn cuts_and_the_barrier_match_their_formulas() {
    let cancel = Cancel::default();
    for classes in [2, 4] {
        // Rows of flags all have a length of 1.
        let mut problem = Problem::with(1, 2_500, 6, classes, 0.4);
        for column in 0..6 {
            problem.map_column(column, |x| f64::from(x != 0.0));
        }
        problem.weights = Some((0..2_500).map(|row| (row % 4) as f64).collect());
        let matrix = problem.matrix(0, 2_200, |dense| dense);
        let pairs = Pairs::new(matrix.clone());
        let theta = theta_for(&matrix, 3.0);
        let step = Rng(8).normals(theta.len(), 2.0);

        let mut vectors = pair_vectors(&problem);
        let all = vectors.len();
        vectors.retain(|(_, a)| dot(a, &step) <= 1.0);
        let mut rows = Vec::from_iter(vectors.iter().map(|(row, _)| row));
        rows.dedup();
        let violations = vectors.iter().filter(|(_, a)| dot(a, &step) < -1.0).count();
        let expected = Remainder { taken: all - vectors.len(), pairs: vectors.len(), rows: rows.len(), violations };
        let slack = vec![1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        let cut = Cut { direction: step.clone(), slack, is_on_original_columns: false };
        assert_eq!(pairs.try_cut(&cut, &cancel).unwrap(), expected);
        assert!(expected.taken > 0 && expected.pairs > 0);
        pairs.keep_cut();

        let root = |m: f64| m.hypot(2.0);
        let slope = |m: f64| -2.0 / (m + root(m));
        let total =
            |term: &dyn Fn(&[f64], f64) -> f64| vectors.iter().map(|(_, a)| term(a, dot(a, &theta))).sum::<f64>();
        let sums = pairs.barrier(&theta, &cancel).unwrap();
        for i in 0..theta.len() {
            assert_near(sums.gradient[i], total(&|a, m| slope(m) * a[i]), 1e-8, "the gradient");
            for j in 0..theta.len() {
                assert_near(sums.gram.at(i, j), total(&|a, m| -slope(m) / root(m) * a[i] * a[j]), 1e-8, "the Hessian");
            }
        }
        let probe = pairs.probe(&theta, &step, &cancel).unwrap();
        for (found, length) in probe.slopes.into_iter().zip(LENGTHS) {
            assert_near(found, total(&|a, m| slope(m + length * dot(a, &step)) * dot(a, &step)), 1e-7, length);
        }
        assert_eq!(probe.rising as f64, total(&|a, m| f64::from(dot(a, &step) > 0.5 * root(m))));
        assert_eq!(probe.wrong as f64, total(&|a, m| f64::from(m + dot(a, &step) <= 0.0)));
    }
}
