//! One suite over all engines: every sum against the reference.

use crate::support::engines::{check_requests, detailed, engines, in_f32, stored, theta_for};
use crate::support::{self, Problem, Rng, assert_near};
use std::sync::Arc;
use wlogit::engine::cpu::Cpu;
use wlogit::engine::gpu::{Gpu, Tuning};
use wlogit::engine::reference::Reference;
use wlogit::engine::{Engine, Gram, Groups, Precision, Request, Want};
use wlogit::matrix::{Block, Matrix, Sparse};
use wlogit::{Cancel, Dense, Order};

fn check(matrix: &Arc<Matrix>, wants: &[Want]) {
    let theta = theta_for(matrix, 1.0);
    check_requests(matrix, &wants.iter().map(|&want| Request::new(&theta, want)).collect::<Vec<_>>(), usize::MAX);
}

fn dense(rows: usize, columns: usize) -> Arc<Matrix> {
    Problem::new(columns as u64, rows, columns).matrix(columns, usize::MAX, in_f32)
}

/// Every kind of request, with and without a held-out fold, in both precisions.
fn check_everything(matrix: &Arc<Matrix>, buffer_bytes: usize) {
    let theta = theta_for(matrix, 1.0);
    let sampled = Gram { rate: 1.5, seed: 3, softening: 0.5, ..Gram::EXACT };
    let wants = [
        Want::Gradient,
        Want::Gram(Gram::EXACT),
        Want::Gram(sampled),
        Want::LargestLogit,
        Want::Scores { unit: 0.5, counts_rows: false },
        Want::Scores { unit: 1.0, counts_rows: true },
        Want::Loss,
    ];
    for precision in [Precision::Single, Precision::Double] {
        let requests = wants.iter().zip([Some(1), None, Some(2), Some(0), Some(1), Some(2)]);
        let requests = requests.map(|(&want, held_out)| Request { held_out, precision, ..Request::new(&theta, want) });
        check_requests(matrix, &requests.collect::<Vec<_>>(), buffer_bytes);
    }
}

#[test]
fn narrow_widths() {
    for columns in [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 28, 31, 32, 33, 47, 63, 64, 65] {
        check(&dense(333, columns), &[Want::Gradient]);
    }
}

#[test]
fn every_width_of_a_team() {
    for columns in [4, 8, 16, 100, 200, 500, 1_000, 2_000, 4_000] {
        check(&dense(150, columns), &[Want::Curvature]);
    }
}

#[test]
fn widths_around_the_limits_of_a_team_and_of_the_fused_kernel() {
    for columns in [128, 129, 1_023, 1_024, 1_025, 4_096, 4_097, 5_121, 20_000] {
        check(&dense(67, columns), &[Want::Gradient]);
    }
    check(&dense(131, 20_000), &[Want::Curvature, Want::LargestLogit]);
}

#[test]
fn row_counts_around_every_boundary() {
    let boundaries = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1_024, 2_048, 4_096, 8_192];
    for rows in boundaries.into_iter().flat_map(|boundary| boundary - 1..=boundary + 1) {
        for columns in [3, 28, 200].into_iter().filter(|columns| rows * columns < 250_000) {
            check(&dense(rows, columns), &[Want::Curvature]);
        }
    }
    // More records than one workgroup reduces, and more than one piece on the CPU.
    check(&dense(256 * 4_096 + 1, 3), &[Want::Curvature]);
}

#[test]
fn rows_split_across_blocks_and_buffers() {
    for rows in [299, 300, 301, 1_201] {
        let matrix = Problem::new(1, rows, 28).matrix(28, 128, in_f32);
        let theta = theta_for(&matrix, 1.0);
        check_requests(&matrix, &[Request::new(&theta, Want::Gram(Gram::EXACT))], 300 * 28 * 4);
        if let Some(context) = support::gpu() {
            let tuning = Tuning { buffer_bytes: 300 * 28 * 4, ..Tuning::default() };
            assert_eq!(Gpu::new(context, matrix, tuning).unwrap().shards(), rows.div_ceil(300));
        }
    }
}

#[test]
fn logits_of_a_thousand() {
    for columns in [3, 200] {
        let matrix = dense(500, columns);
        let (wild, mut high, mut low) = (theta_for(&matrix, 1_000.0), theta_for(&matrix, 1.0), theta_for(&matrix, 1.0));
        (high[0], low[0]) = (1_000.0, -1_000.0);
        let zero = vec![0.0; 1 + columns];
        check_requests(
            &matrix,
            &[&wild, &high, &low, &zero].map(|theta| Request::new(theta, Want::Curvature)),
            usize::MAX,
        );
    }
}

#[test]
fn every_layout_and_type() {
    let problem = Problem::new(2, 700, 28);
    for order in [Order::RowMajor, Order::ColumnMajor] {
        let wants = [Want::Gram(Gram::EXACT)];
        check(&problem.matrix(28, 333, |dense| stored(&dense, order, |value| value as f32)), &wants);
        check(&problem.matrix(28, 333, |dense| stored(&dense, order, |value| value)), &wants);
    }
}

#[test]
fn weights_offsets_folds_and_samples() {
    check_everything(&detailed(Problem::new(3, 9_000, 13)).matrix(13, 4_000, in_f32), 100_000);
}

/// The same matrix, with other facts about its rows.
fn changed(matrix: &Matrix, change: impl Fn(&mut Block)) -> Arc<Matrix> {
    let mut blocks = matrix.blocks().to_vec();
    blocks.iter_mut().for_each(change);
    matrix.with_blocks(blocks).into()
}

#[test]
fn shares_of_trials_keep_their_digits_on_both_sides() {
    let mut problem = detailed(Problem::new(3, 900, 5));
    problem.offsets = Some(problem.y.iter().map(|&y| if y == 1 { 18.0 } else { -18.0 }).collect());
    for largest in [0.5, 1e-8] {
        let matrix = changed(&problem.matrix(5, 400, in_f32), |block| {
            block.minorities =
                Some(Vec::from_iter((0..block.rows()).map(|row| largest * (row % 5) as f64 / 4.0)).into());
        });
        let theta = theta_for(&matrix, 1.0);
        check_requests(
            &matrix,
            &[Want::Gradient, Want::Scores { unit: 2.0, counts_rows: false }].map(|want| Request::new(&theta, want)),
            usize::MAX,
        );
    }
}

#[test]
fn classes_that_are_left_out_of_a_row() {
    let problem = Problem { offsets: None, ..detailed(Problem::with(3, 700, 30, 5, 0.1)) };
    for dense_columns in [2, 30] {
        let matrix = changed(&problem.matrix(dense_columns, 300, in_f32), |block| {
            let is_left_out = |cell: usize| cell % 7 < 2 && block.labels[cell / 5] as usize != cell % 5;
            block.excluded = Some(Vec::from_iter((0..5 * block.rows()).map(|cell| u8::from(is_left_out(cell)))).into());
        });
        check_everything(&matrix, usize::MAX);
    }
}

#[test]
fn gram_matrices_of_many_tiles_and_of_groups() {
    for columns in [27, 63, 64, 200, 450] {
        check(&dense(300, columns), &[Want::Gram(Gram::EXACT)]);
    }
    let of_column = (0..200).map(|j| if j % 7 == 0 { Groups::NONE } else { j % 30 }).collect();
    let groups = Groups { of_column, dense: 30, count: 30 };
    check(&dense(300, 200), &[Want::Gram(Gram { groups: Some(&groups), ..Gram::EXACT })]);
}

/// The working buffers keep what a larger request left in them.
#[test]
fn leftovers_in_oversized_buffers_do_not_count() {
    let matrix = dense(1_001, 28);
    let (huge, theta) = (theta_for(&matrix, 1e9), theta_for(&matrix, 1.0));
    let requests = [
        Request::new(&huge, Want::LargestLogit),
        Request::new(&theta, Want::LargestLogit),
        Request::new(&theta, Want::Gram(Gram::EXACT)),
    ];
    check_requests(&matrix, &requests, 700 * 28 * 4);
}

#[test]
fn the_reference_matches_a_case_worked_by_hand() {
    // z = ln 3 in both rows, so p = 3/4 and h = 3/16.
    let problem = Problem {
        x: vec![vec![1.0], vec![1.0]],
        y: vec![1, 0],
        classes: 2,
        weights: Some(vec![1.0, 2.0]),
        offsets: None,
    };
    let theta = [0.0, 3f64.ln()];
    let engine = Reference(problem.matrix(0, 2, in_f32));
    let sums = engine.sum(Request::new(&theta, Want::Gram(Gram::EXACT)), &Cancel::default()).unwrap();
    assert_near(sums.loss, -(0.75f64.ln() + 2.0 * 0.25f64.ln()), 1e-15, "loss");
    assert_near(sums.gradient[1], -0.25 + 2.0 * 0.75, 1e-15, "gradient");
    assert_near(sums.gram.at(0, 1), 9.0 / 16.0, 1e-15, "Gram matrix");
}

fn check_derivatives(matrix: &Arc<Matrix>) {
    let (theta, cancel, rows) = (theta_for(matrix, 1.0), Cancel::default(), matrix.shape().rows as f64);
    let mut all = engines(matrix, usize::MAX);
    all.push(("reference", Box::new(Reference(matrix.clone()))));
    for (name, engine) in all {
        let (step, allowed) = if name == "reference" { (1e-5, 1e-8) } else { (1e-2, 1e-4) };
        let at = |theta: &[f64], want| engine.sum(Request::new(theta, want), &cancel).unwrap();
        let here = at(&theta, Want::Gram(Gram::EXACT));
        for j in 0..theta.len() {
            let [above, below] = [step, -step].map(|step| {
                let mut moved = theta.clone();
                moved[j] += step;
                at(&moved, Want::Gradient)
            });
            assert_near(
                here.gradient[j],
                (above.loss - below.loss) / (2.0 * step),
                allowed * rows,
                format_args!("{name}: gradient {j}"),
            );
            for i in 0..theta.len() {
                let change = (above.gradient[i] - below.gradient[i]) / (2.0 * step);
                assert_near(here.gram.at(i, j), change, allowed * rows, format_args!("{name}: Hessian ({i}, {j})"));
            }
        }
    }
}

#[test]
fn derivatives_match_finite_differences() {
    check_derivatives(&dense(400, 5));
}

#[test]
fn the_cpu_gives_the_same_bits_on_any_number_of_threads() {
    let matrix = dense(60_000, 28);
    let theta = theta_for(&matrix, 1.0);
    let on = |threads| {
        let sum =
            || Cpu::new(matrix.clone()).sum(Request::new(&theta, Want::Gram(Gram::EXACT)), &Cancel::default()).unwrap();
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(sum)
    };
    assert_eq!(on(1), on(5));
}

#[test]
fn a_cancelled_pass_stops() {
    let (matrix, cancel) = (dense(100, 3), Cancel::default());
    cancel.cancel();
    for (name, engine) in engines(&matrix, usize::MAX) {
        assert!(
            matches!(engine.sum(Request::new(&[0.0; 4], Want::Gradient), &cancel), Err(wlogit::Error::Cancelled)),
            "{name}"
        );
    }
}

#[test]
fn sparse_one_hot_and_mixed_columns() {
    let problem = detailed(Problem::with(4, 3_000, 60, 2, 0.1));
    let mut one_hot = problem.clone();
    (13..60).for_each(|j| one_hot.map_column(j, |x| f64::from(x != 0.0)));
    for (problem, dense_columns) in [(&problem, 0), (&problem, 13), (&one_hot, 13)] {
        check_everything(&problem.matrix(dense_columns, 1_100, in_f32), 20_000);
    }
    check_derivatives(&Problem::with(4, 300, 7, 2, 0.4).matrix(2, 100, in_f32));
    check(&Problem::with(5, 40, 4_300, 2, 0.5).matrix(4_200, 100, in_f32), &[Want::Curvature, Want::LargestLogit]);
}

#[test]
fn sparse_gram_matrices_of_groups() {
    let of_column = (0..900)
        .map(|j| {
            if j % 7 == 0 {
                Groups::NONE
            } else if j < 4 {
                j % 2
            } else {
                2 + j % 500
            }
        })
        .collect();
    let groups = Groups { of_column, dense: 2, count: 502 };
    check(
        &Problem::with(6, 5_000, 900, 2, 0.02).matrix(4, 2_000, in_f32),
        &[Want::Gram(Gram { groups: Some(&groups), ..Gram::EXACT })],
    );
}

/// Either would pass the 65,535 loop trips that one thread of the software adapter may make.
#[test]
fn one_row_and_one_column_hold_most_of_the_values() {
    let (rows, columns) = (300_000, 600_000);
    let (mut starts, mut indices, mut rng) = (vec![0], Vec::new(), Rng(7));
    for row in 0..rows {
        match row % 100_000 {
            7 if row == 7 => indices.extend(0..columns as u32),
            8..20 => {}
            _ => indices.extend([3, 4 + rng.below(1_000) as u32]),
        }
        starts.push(indices.len() as u64);
    }
    let values: Vec<f32> = indices.iter().map(|_| rng.uniform() as f32 - 0.3).collect();
    let labels: Vec<f32> = (0..rows).map(|_| rng.below(2) as f32).collect();
    for values in [None, Some(values.into())] {
        let sparse = Sparse::new(starts.clone().into(), indices.clone().into(), values);
        let block = Block::new(Dense::without_columns(rows), Some(sparse), labels.clone().into());
        let matrix = Arc::new(Matrix::new(vec![block], columns, 2));
        let theta = theta_for(&matrix, 0.002);
        check_requests(&matrix, &[Request::new(&theta, Want::Curvature)], usize::MAX);
    }
}

#[test]
fn many_classes() {
    let pooled = Want::Gram(Gram { rate: 1.5, by_class: false, ..Gram::EXACT });
    for (rows, columns, classes) in
        [(63, 1, 3), (64, 5, 4), (65, 28, 5), (700, 130, 10), (129, 1_100, 17), (300, 9, 300), (20, 3, 2_000)]
    {
        check(
            &Problem::with(1, rows, columns, classes, 1.0).matrix(columns, 400, in_f32),
            &[Want::Gradient, pooled, Want::LargestLogit],
        );
    }
    check(&Problem::with(1, 64 * 2_048 * 8 + 1, 2, 3, 1.0).matrix(2, usize::MAX, in_f32), &[Want::Curvature]);
    check_derivatives(&Problem::with(2, 300, 3, 3, 0.7).matrix(2, 100, in_f32));
    let problem = Problem { offsets: None, ..detailed(Problem::with(3, 1_500, 20, 6, 0.3)) };
    for dense_columns in [0, 7, 20] {
        check_everything(&problem.matrix(dense_columns, 700, in_f32), 30_000);
    }
}

/// Tiles are 16, 32, 64 or 128 classes broad, a vec4 holds four, and a team of the softmax grows at each power of two.
#[test]
fn class_counts_around_every_tile_boundary() {
    let boundaries = [4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1_024];
    for classes in boundaries.into_iter().flat_map(|boundary| boundary - 1..=boundary + 1) {
        check(&Problem::with(1, 70, 6, classes, 1.0).matrix(6, 40, in_f32), &[Want::Curvature, Want::LargestLogit]);
    }
}

#[test]
fn rows_and_columns_around_every_tile_boundary() {
    let around = |boundaries: [usize; 4]| boundaries.into_iter().flat_map(|boundary| boundary - 1..=boundary + 1);
    for classes in [3, 20, 40, 100] {
        for (rows, columns) in around([8, 64, 128, 256]).zip(around([256, 128, 16, 8])) {
            check(&Problem::with(2, rows, columns, classes, 1.0).matrix(columns, 100, in_f32), &[Want::Curvature]);
        }
    }
}

#[test]
fn sparse_columns_with_many_classes() {
    for classes in [16, 17, 130, 257] {
        let problem = Problem { offsets: None, ..detailed(Problem::with(3, 400, 150, classes, 0.6)) };
        let matrix = problem.matrix(classes % 2 * 5, 250, in_f32);
        let theta = theta_for(&matrix, 1.0);
        check_requests(&matrix, &[Request::new(&theta, Want::Curvature)], 100_000);
    }
}

#[test]
fn folds_share_their_products() {
    for (classes, models) in [(2, 3), (2, 6), (2, 35), (3, 6), (30, 6)] {
        let problem = detailed(Problem::with(3, 300, 170, classes, 1.0));
        let offsets = problem.offsets.clone().filter(|_| classes == 2);
        let matrix = Problem { offsets, ..problem }.matrix(170, 200, in_f32);
        let thetas = Vec::from_iter((0..models).map(|model| theta_for(&matrix, 0.5 + model as f64 / 16.0)));
        let pooled = Want::Gram(Gram { rate: 1.5, by_class: false, ..Gram::EXACT });
        let wants = [Want::Gradient, pooled, Want::Curvature, Want::LargestLogit, Want::Loss];
        let mut requests = Vec::new();
        for (model, theta) in thetas.iter().enumerate() {
            requests.push(Request { held_out: Some(model as u8 % 3), ..Request::new(theta, wants[model % 5]) });
        }
        check_requests(&matrix, &requests, 120 * 172 * 4);
    }
}

#[test]
fn class_scores_of_a_thousand() {
    let matrix = Problem::with(4, 200, 5, 5, 1.0).matrix(5, 200, in_f32);
    let (wild, mut low) = (theta_for(&matrix, 1_000.0), theta_for(&matrix, 1.0));
    low.iter_mut().step_by(6).for_each(|intercept| *intercept -= 1_000.0);
    check_requests(&matrix, &[&wild, &low].map(|theta| Request::new(theta, Want::Curvature)), usize::MAX);
}
