//! Penalised fits that are nearly separated, as real pictures, embeddings and text are.

use crate::support::{Problem, Rng, Sandbox, assert_all_near, assert_near, devices, duality_gap, numbers};
use wlogit::{Device, Form, Model, Options, Penalty, Status};

/// Each class is a cloud around its own centre, and a hundredth of the labels are wrong.
fn clusters(rows: usize, columns: usize, classes: usize) -> Problem {
    let mut rng = Rng(2);
    let centres: Vec<_> = (0..classes).map(|_| rng.normals(columns, 0.5)).collect();
    let mut problem = Problem::with(1, rows, columns, classes, 1.0);
    for (row, (x, y)) in problem.x.iter_mut().zip(&mut problem.y).enumerate() {
        *y = if row % 100 == 99 { rng.below(classes) } else { row % classes };
        for (x, centre) in x.iter_mut().zip(&centres[row % classes]) {
            *x = f64::from((*x + centre) as f32);
        }
    }
    problem
}

/// Rows of unit length, with a few common words and many rare ones. Each class favours its own.
fn texts(rows: usize, words: usize, classes: usize) -> Problem {
    let mut rng = Rng(3);
    let mut problem = Problem { x: Vec::new(), y: Vec::new(), classes, weights: None, offsets: None };
    for row in 0..rows {
        let mut x = vec![0.0; words];
        for position in 0..16 {
            let rank = (words as f64).powf(rng.uniform()) as usize;
            x[(rank + if position < 3 { 37 * (row % classes) } else { 0 }) % words] = 0.25;
        }
        problem.x.push(x);
        problem.y.push(row % classes);
    }
    problem
}

fn fit(problem: &Problem, is_sparse: bool, options: &Options) -> Model {
    let model = wlogit::train(&problem.source(is_sparse), options).unwrap().model;
    assert_eq!(model.fit.status, Status::Converged, "{:?}", model.fit);
    model
}

/// The default tolerance on every device, against a tight fit that the duality gap vouches for.
fn check(problem: &Problem, is_sparse: bool, c: f64, l1_ratio: f64, form: Form, most_passes: f64) {
    let options = Options { penalty: Penalty::C(c), l1_ratio, device: Device::Cpu, ..Options::default() };
    let tight = fit(problem, is_sparse, &Options { tolerance: 1e-13, ..options.clone() });
    let gap = duality_gap(problem, &tight, c, l1_ratio);
    assert!(gap < 1e-7, "the gap is {gap}");
    for device in devices() {
        // Without the finish in f64, small data takes the way of large data.
        let model = fit(problem, is_sparse, &Options { f64_finish: false, device: device.clone(), ..options.clone() });
        assert_near(model.fit.objective, tight.fit.objective, 1e-6 * tight.fit.objective, &model.fit.device);
        if device == Device::Cpu {
            assert!(model.fit.forms.contains(&form) && model.fit.passes <= most_passes, "{:?}", model.fit);
        }
    }
}

#[test]
fn dense_rows_with_many_classes() {
    check(&clusters(1_500, 200, 30), false, 1.0, 0.0, Form::SubspaceSketch, 30.0);
    check(&clusters(3_000, 40, 20), false, 10.0, 0.0, Form::BlockSketch, 40.0);
    check(&clusters(600, 40, 8), false, 1.0, 0.5, Form::Exact, 30.0);
    check(&clusters(900, 80, 12), false, 1.0, 0.5, Form::ColumnSketch, 30.0);
}

#[test]
fn classes_that_weigh_less_than_one_draw_are_fitted_too() {
    let mut problem = Problem::with(1, 1_500, 22, 130, 1.0);
    let mut rng = Rng(4);
    problem.y = (0..1_500).map(|row| if row < 130 { row } else { rng.below(20) }).collect();
    problem.weights = Some((0..1_500).map(|_| rng.uniform().ln().powi(2)).collect());
    let options = Options { penalty: Penalty::C(0.01), device: Device::Cpu, f64_finish: false, ..Options::default() };
    let tight = fit(&problem, false, &Options { tolerance: 1e-13, f64_finish: true, ..options.clone() });
    // At the optimum, each class's predicted weight is its own.
    let mut excess = vec![0.0; 130];
    for ((x, &y), weight) in problem.x.iter().zip(&problem.y).zip(problem.weights.iter().flatten()) {
        let logit =
            |k: usize| tight.intercepts[k] + x.iter().zip(&tight.coefficients[k]).map(|(x, w)| x * w).sum::<f64>();
        let total: f64 = (0..130).map(|k| logit(k).exp()).sum();
        for (k, excess) in excess.iter_mut().enumerate() {
            *excess += weight * (logit(k).exp() / total - f64::from(k == y));
        }
    }
    assert!(excess.iter().all(|excess| excess.abs() < 1e-3), "{excess:?}");
    // Whether such a class is drawn is a matter of luck.
    for seed in 0..40 {
        let found = fit(&problem, false, &Options { seed, ..options.clone() }).fit;
        assert_near(found.objective, tight.fit.objective, 1e-6 * tight.fit.objective, seed);
    }
}

#[test]
fn folds_solve_on_their_own_sketches_on_every_device() {
    let problem = clusters(900, 130, 20);
    let penalty = Penalty::CrossValidated { folds: 3, candidates: vec![0.003, 0.01] };
    let losses = |device: Device| {
        let model = fit(&problem, false, &Options { penalty: penalty.clone(), device, ..Options::default() });
        model.path.unwrap().log_loss
    };
    let expected = losses(Device::Reference);
    for device in devices() {
        assert_all_near(&losses(device.clone()), &expected, 5e-3, format!("{device:?}"));
    }
}

#[test]
fn columns_that_are_all_but_constant_or_in_huge_units() {
    let mut problem = clusters(1_500, 100, 30);
    problem.map_column(3, |x| x * 2f64.powi(-110));
    problem.map_column(4, |x| x * 64.0);
    check(&problem, false, 1.0, 0.0, Form::BlockSketch, 35.0);
}

#[test]
fn sparse_rows_with_two_classes_and_many() {
    for classes in [2, 3, 20] {
        check(&texts(800, 12_000, classes), true, 30.0, 0.0, Form::DualAscent, 30.0);
    }
    check(&texts(800, 12_000, 2), true, 30.0, 0.9, Form::ColumnSketch, 30.0);
    check(&texts(800, 2_000, 5), true, 30.0, 0.9, Form::ColumnSketch, 30.0);
}

/// Dual ascent cannot settle a column that every row has in large units.
#[test]
fn newton_takes_over_from_dual_ascent() {
    let mut problem = texts(800, 4_000, 4);
    for (row, x) in problem.x.iter_mut().enumerate() {
        x[0] = (row % 97) as f64;
    }
    let options = Options { penalty: Penalty::C(3.0), device: Device::Cpu, tolerance: 1e-13, ..Options::default() };
    let tight = fit(&problem, true, &options);
    assert!(duality_gap(&problem, &tight, 3.0, 0.0) < 1e-7);
    let model = fit(&problem, true, &Options { tolerance: 1e-6, f64_finish: false, ..options });
    assert!(model.fit.forms[0] == Form::DualAscent && model.fit.forms.len() > 1, "{:?}", model.fit);
    assert_near(model.fit.objective, tight.fit.objective, 1e-6 * tight.fit.objective, "the objective");
}

#[test]
fn a_huge_sparse_row_does_not_end_the_fit_early() {
    for classes in [2, 4] {
        let mut problem = texts(800, 12_000, classes);
        problem.x[5] = problem.x[6].iter().map(|x| x * 2f64.powi(16)).collect();
        let options = Options { penalty: Penalty::C(1.0), device: Device::Cpu, ..Options::default() };
        let tight = fit(&problem, true, &Options { device: Device::Reference, ..options.clone() });
        assert_near(
            fit(&problem, true, &options).fit.objective,
            tight.fit.objective,
            1e-6 * tight.fit.objective,
            classes,
        );
        // This is the way of large data, but with f64 forbidden it may stall on such a row.
        let found = wlogit::train(&problem.source(true), &Options { f64_finish: false, ..options }).unwrap().model.fit;
        let is_right = (found.objective / tight.fit.objective - 1.0).abs() <= 1e-6;
        assert!(found.forms.len() > 1 && (is_right || found.status != Status::Converged), "{found:?}");
    }
}

/// The reference engine has no rows to lend, so it goes by Newton's method.
#[test]
fn dual_ascent_keeps_weights_offsets_trials_and_folds() {
    let sandbox = Sandbox::new();
    let mut rng = Rng(6);
    let mut text = String::from("a,b,c,w,o,n,k,y\n");
    for _ in 0..6_000 {
        let [a, b, c] = [1_500, 1_500, 5].map(|levels| rng.below(levels));
        let successes = (a % 3 + c % 2 + rng.below(2)).min(4);
        let [weight, offset] = [rng.below(3), rng.below(2)];
        text += &format!("a{a},b{b},c{c},{weight},{offset},4,{successes},{}\n", u8::from(successes > 2));
    }
    sandbox.write("d.csv", text);
    for flags in ["-t y --weights w --offset o --C 5", "-t k --trials n --C 2 --no-intercept", "-t y --cv 3"] {
        let [dual, newton] = ["cpu", "reference"]
            .map(|device| sandbox.json(&format!("train d.csv --features a,b,c {flags} --device {device}")));
        assert_eq!(dual["fit"]["forms"][0], "dual_ascent");
        let objective = numbers(&newton["fit"]["objective"])[0];
        assert_near(numbers(&dual["fit"]["objective"])[0], objective, 1e-8 * objective, flags);
        // The finish in f64 must have had nothing left to do.
        assert_near(numbers(&dual["fit"]["history"])[0], objective, 1e-6 * objective, flags);
        if !dual["path"].is_null() {
            for (found, expected) in numbers(&dual["path"]["log_loss"]).iter().zip(numbers(&newton["path"]["log_loss"]))
            {
                assert_near(*found, expected, 5e-3 * expected, "the held-out loss");
            }
        }
    }
}

#[test]
fn a_path_ends_once_the_held_out_loss_has_turned_unless_its_values_were_given() {
    let problem = Problem::new(5, 150, 100);
    let path = |candidates| {
        let options = Options { penalty: Penalty::CrossValidated { folds: 5, candidates }, ..Options::default() };
        fit(&problem, false, &options).path.unwrap()
    };
    let cut = path(Vec::new());
    let [.., last] = cut.log_loss[..] else { panic!("an empty path") };
    assert!(cut.lambdas.len() < 20 && cut.chosen + 2 < cut.lambdas.len() && last > cut.log_loss[cut.chosen], "{cut:?}");
    assert_eq!(path(Vec::from_iter((-4..8).map(|power| 10f64.powi(power)))).lambdas.len(), 12);
}

/// Every row of a small model and every piece of a large one.
#[test]
fn coefficients_read_back_exactly_however_many_they_are() {
    let mut model =
        fit(&Problem::with(1, 50, 2, 3, 1.0), false, &Options { penalty: Penalty::C(1.0), ..Options::default() });
    model.moments = None;
    for width in [0, 1, 8_192, 8_193, 100_000] {
        model.coefficients = (0..3).map(|class| Rng(class).normals(width, 1e-3)).collect();
        let mut json = Vec::new();
        model.write_json(&mut json).unwrap();
        assert_eq!(Model::from_json(&json, "the model").unwrap(), model);
    }
}
