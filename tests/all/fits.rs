//! Whole fits, on every device, against an independent Newton solve.

use crate::support::{Problem, Sandbox, assert_all_near, assert_near, devices};
use wlogit::{ColumnOptions, Device, Method, Model, Options, Penalty, Source, Status};

fn fit(source: &Source, options: Options) -> Model {
    wlogit::train(source, &options).unwrap().model
}

/// Converged, and truly within the default tolerance.
#[track_caller]
fn assert_optimal(problem: &Problem, model: &Model, ridge: &[f64], optimum: f64) {
    assert_eq!(model.fit.status, Status::Converged, "{}", model.fit.device);
    assert_near(problem.objective_of(model, ridge), optimum, 1e-6 * optimum, &model.fit.device);
    assert_near(model.fit.objective, optimum, 1e-6 * optimum, format_args!("as reported by {}", model.fit.device));
}

#[test]
fn the_f32_kernels_reach_the_optimum_without_the_f64_finish() {
    for (rows, columns, penalty) in
        [(3_000, 5, Penalty::Lambda(0.0)), (40_000, 28, Penalty::C(1.0)), (900, 130, Penalty::C(0.05))]
    {
        let mut problem = Problem::new(1, rows, columns);
        problem.map_column(0, |x| 5e4 + 2e3 * x);
        let ridge = vec![if let Penalty::C(c) = penalty { 1.0 / (c * rows as f64) } else { 0.0 }; columns];
        let optimum = problem.optimum(&ridge).objective;
        for device in devices() {
            let options = Options { penalty: penalty.clone(), device, f64_finish: false, ..Options::default() };
            let model = fit(&problem.source(false), options.clone());
            assert_optimal(&problem, &model, &ridge, optimum);
            assert_eq!(model, fit(&problem.source(false), options), "a rerun repeats bit for bit");
        }
    }
}

#[test]
fn small_data_is_finished_to_the_last_digit() {
    let problem = Problem::new(2, 500, 4);
    let optimum = problem.optimum(&[0.0; 4]);
    for device in devices().into_iter().chain([Device::Reference]) {
        let model = fit(&problem.source(false), Options { device, ..Options::default() });
        assert_all_near(
            &[&model.intercepts[..], &model.coefficients[0]].concat(),
            &optimum.theta,
            1e-8,
            &model.fit.device,
        );
    }
}

#[test]
fn a_standardised_penalty_follows_each_columns_scale() {
    let mut problem = Problem::new(3, 600, 3);
    problem.map_column(0, |x| 40.0 * x);
    problem.map_column(1, |x| f64::from(x > -0.5));
    problem.map_column(2, |x| if x > 0.8 { 7.0 } else { 0.0 });
    let mean = problem.x.iter().map(|row| row[0]).sum::<f64>() / 600.0;
    let variance = problem.x.iter().map(|row| (row[0] - mean).powi(2)).sum::<f64>() / 600.0;
    // A flag, and a column of mostly zeros, are scaled by their non-zero values.
    let (standardised, raw) = ([0.1 * variance, 0.1, 0.1 * 49.0], [0.1; 3]);
    for (penalty, standardize, ridge) in [
        (Penalty::Lambda(0.1), None, standardised),
        (Penalty::Lambda(0.1), Some(false), raw),
        (Penalty::C(1.0 / 60.0), None, raw),
        (Penalty::C(1.0 / 60.0), Some(true), standardised),
    ] {
        let model =
            fit(&problem.source(false), Options { penalty: penalty.clone(), standardize, ..Options::default() });
        assert_all_near(&model.coefficients[0], &problem.optimum(&ridge).theta[1..], 1e-7, format_args!("{penalty:?}"));
    }
}

#[test]
fn timestamps_and_extreme_units_need_no_scaling() {
    let mut problem = Problem::new(4, 400_000, 3);
    problem.map_column(0, |x| 1.8e9 + 300.0 * x);
    problem.map_column(1, |x| 1e-9 * x);
    problem.map_column(2, |x| 1e12 * x);
    let optimum = problem.optimum(&[0.0; 3]);
    let sandbox = Sandbox::new();
    sandbox.write("data.csv", problem.csv());
    let table = Source::open(&[sandbox.path("data.csv")], None, &Default::default()).unwrap();
    for (source, target) in [(problem.source(false), None), (table, Some("y".to_owned()))] {
        for device in devices().into_iter().chain([Device::Reference]) {
            let columns = ColumnOptions { target: target.clone(), ..ColumnOptions::default() };
            let model = fit(&source, Options { columns, device, f64_finish: false, ..Options::default() });
            assert_optimal(&problem, &model, &[0.0; 3], optimum.objective);
            assert_all_near(&model.coefficients[0], &optimum.theta[1..], 2e-4, &model.fit.device);
        }
    }
}

#[test]
fn sorted_rows_and_rare_positives_take_few_passes() {
    let mut problem = Problem::new(5, 300_000, 6);
    let mut rng = crate::support::Rng(1);
    problem.y.iter_mut().for_each(|y| *y *= usize::from(rng.uniform() < 0.002));
    let mut rows: Vec<_> = problem.y.iter().copied().zip(problem.x.clone()).collect();
    rows.sort_by_key(|row| row.0);
    (problem.y, problem.x) = rows.into_iter().unzip();
    let ridge = [1.0 / 300_000.0; 6];
    let model = fit(&problem.source(false), Options { penalty: Penalty::C(1.0), ..Options::default() });
    assert_optimal(&problem, &model, &ridge, problem.optimum(&ridge).objective);
    assert!(model.fit.passes <= 6.0, "{} passes", model.fit.passes);
}

#[test]
fn more_columns_than_a_gram_matrix_takes() {
    let problem = Problem::new(6, 150, 5_000);
    let options = Options { penalty: Penalty::C(0.1), ..Options::default() };
    // At the optimum, w = −C·Xᵀ(p − y) and Σ(p − y) = 0.
    for device in devices() {
        let model = fit(&problem.source(false), Options { device, ..options.clone() });
        assert_eq!(model.fit.status, Status::Converged);
        let logits = model.predict(&problem.source(false)).unwrap().logits;
        let residuals: Vec<f64> =
            logits.iter().zip(&problem.y).map(|(z, &y)| 1.0 / (1.0 + (-z).exp()) - y as f64).collect();
        for (j, &w) in model.coefficients[0].iter().enumerate() {
            assert_near(w, -0.1 * problem.x.iter().zip(&residuals).map(|(x, r)| x[j] * r).sum::<f64>(), 2e-5, j);
        }
    }
}

#[test]
fn separated_data_never_converges() {
    let base = Problem::new(7, 2_000, 3);
    let complete = Problem { y: base.x.iter().map(|x| usize::from(x[0] + x[1] > 0.3)).collect(), ..base.clone() };
    // Rows on the boundary keep both classes, so the loss does not vanish.
    let mut partial = base.clone();
    for (x, y) in partial.x.iter_mut().zip(&mut partial.y) {
        let side = x[0].round();
        (x[0], *y) = (x[1] + side, if side == 0.0 { *y } else { usize::from(side > 0.0) });
    }
    let mut one_column = base.clone();
    one_column
        .x
        .iter_mut()
        .zip(&base.y)
        .enumerate()
        .for_each(|(row, (x, &y))| x[2] = f64::from(y == 1 && row % 100 == 0));
    for (name, problem) in [("complete", complete), ("partial", partial), ("one column", one_column)] {
        for (device, method) in devices()
            .into_iter()
            .map(|device| (device, Method::Auto))
            .chain([(Device::Cpu, Method::GradientDescent { learning_rate: None })])
        {
            let options = Options { device, method, max_iterations: Some(200), ..Options::default() };
            let model = fit(&problem.source(false), Options { penalty: Penalty::Lambda(0.0), ..options.clone() });
            assert_eq!(model.fit.status, Status::Separated, "{name}, {method:?}, {}", model.fit.device);
            let model = fit(&problem.source(false), Options { method: Method::Auto, ..options });
            assert!(
                model.fit.status == Status::Converged && model.penalty.lambda > 0.0,
                "{name}: the default adds a penalty"
            );
        }
    }
}

#[test]
fn an_outlier_neither_stops_the_fit_early_nor_passes_for_separation() {
    for (size, label, c) in [(1e9, 1, f64::INFINITY), (1e9, 0, f64::INFINITY), (1e7, 1, 1.0), (1e7, 0, 1.0)] {
        let mut problem = Problem::new(8, 5_000, 3);
        (problem.x[17][0], problem.y[17]) = (size, label);
        let ridge = [1.0 / (c * 5_000.0); 3];
        let optimum = problem.optimum(&ridge);
        assert!(optimum.exists);
        for device in devices() {
            assert_optimal(
                &problem,
                &fit(&problem.source(false), Options { penalty: Penalty::C(c), device, ..Options::default() }),
                &ridge,
                optimum.objective,
            );
        }
    }
}

#[test]
fn gradient_descent_scales_columns_and_picks_its_own_rate() {
    let mut problem = Problem::new(9, 1_000, 4);
    problem.map_column(0, |x| 1e6 + 1e3 * x);
    problem.map_column(1, |x| 1e-4 * x);
    for device in devices() {
        let model = fit(
            &problem.source(false),
            Options { method: Method::GradientDescent { learning_rate: None }, device, ..Options::default() },
        );
        assert_optimal(&problem, &model, &[0.0; 4], problem.optimum(&[0.0; 4]).objective);
    }
}

#[test]
fn gradient_descent_with_a_rate_is_the_textbook_loop() {
    let mut problem = Problem::new(10, 200, 2);
    problem.map_column(0, |x| 3.0 + 2.0 * x);
    let mut theta = [0.0; 3];
    for _ in 0..25 {
        let mut gradient = [0.0; 3];
        for (x, &y) in problem.x.iter().zip(&problem.y) {
            let error = 1.0 / (1.0 + f64::exp(-theta[0] - theta[1] * x[0] - theta[2] * x[1])) - y as f64;
            gradient.iter_mut().zip([1.0, x[0], x[1]]).for_each(|(gradient, x)| *gradient += error * x / 200.0);
        }
        theta.iter_mut().zip(gradient).for_each(|(theta, gradient)| *theta -= 0.1 * gradient);
    }
    for device in devices() {
        let (method, digits) =
            (Method::GradientDescent { learning_rate: Some(0.1) }, if device == Device::Cpu { 1e-11 } else { 1e-4 });
        let model =
            fit(&problem.source(false), Options { method, device, max_iterations: Some(25), ..Options::default() });
        assert_all_near(&[&model.intercepts[..], &model.coefficients[0]].concat(), &theta, digits, &model.fit.device);
        assert_eq!((model.fit.iterations, model.fit.status), (25, Status::MaxIter));
    }
}
