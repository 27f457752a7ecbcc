//! Each status, and data that is sound but easy to take for aliased, separated or solved.

use crate::support::{Problem, Sandbox, assert_all_near, assert_near, devices, theta_of};
use wlogit::{Options, Penalty, Status};

#[test]
fn each_status_is_reported_and_only_one_has_standard_errors() {
    let problem = Problem::new(1, 3_000, 4);
    let separated = Problem { y: problem.x.iter().map(|x| usize::from(x[0] > x[1])).collect(), ..problem.clone() };
    for (problem, options, status) in [
        (&problem, Options::default(), Status::Converged),
        (&problem, Options { max_iterations: Some(1), ..Options::default() }, Status::MaxIter),
        // f32 cannot reach this tolerance.
        (&problem, Options { tolerance: 1e-30, f64_finish: false, ..Options::default() }, Status::Stalled),
        (&separated, Options { penalty: Penalty::Lambda(0.0), ..Options::default() }, Status::Separated),
    ] {
        for device in devices() {
            let model = wlogit::train(&problem.source(false), &Options { device, ..options.clone() }).unwrap().model;
            assert_eq!(model.fit.status, status, "{}", model.fit.device);
            assert_eq!(model.standard_errors.is_some(), status == Status::Converged);
            assert!(model.summary().contains(&status.to_string()));
        }
    }
    let sandbox = Sandbox::new();
    sandbox.fails("train students.csv -t result --max-iter 1", 3, &["did not converge", "--max-iter"]);
    sandbox.fails("train students.csv -t result --tol 1e-60", 3, &["did not converge", "no step helped"]);
}

#[test]
fn one_row_of_sentinels_makes_no_column_aliased() {
    for (label, is_sparse, sentinel) in
        [(1, false, 999_999_999.0), (0, false, 999_999_999.0), (1, true, -99_999_999.0), (0, true, 1e9)]
    {
        let mut problem = Problem::new(2, 500, 3);
        problem.x[9][..2].fill(sentinel);
        problem.y[9] = label;
        let optimum = problem.optimum(&[0.0; 3]);
        for device in devices() {
            let trained = wlogit::train(&problem.source(is_sparse), &Options { device, ..Options::default() }).unwrap();
            let model = trained.model;
            assert_eq!((model.fit.status, model.fit.parameters), (Status::Converged, Some(4)), "{:?}", trained.notes);
            assert_near(problem.objective_of(&model, &[]), optimum.objective, 1e-6 * optimum.objective, sentinel);
        }
    }
}

/// An offset that the columns can undo moves their coefficients by just that much.
#[test]
fn huge_offsets_only_move_the_optimum() {
    let plain = Problem::new(3, 400, 2);
    let optimum = plain.optimum(&[0.0; 2]).theta;
    for (level, slope) in [(700.0, 0.0), (-5_000.0, 0.0), (0.0, 2_000.0), (1e6, -300.0)] {
        let offsets = Some(plain.x.iter().map(|x| level + slope * x[0]).collect());
        let (source, columns) = Problem { offsets, ..plain.clone() }.table(&[]);
        for device in devices() {
            let options = Options { columns: columns.clone(), device, ..Options::default() };
            let model = wlogit::train(&source, &options).unwrap().model;
            assert_eq!(model.fit.status, Status::Converged, "{level}, {slope}");
            let theta = theta_of(&model);
            assert_all_near(&[theta[0] + level, theta[1] + slope, theta[2]], &optimum, 1e-6, &model.fit.device);
        }
    }
}

#[test]
fn near_copies_beside_a_rare_value_converge() {
    for (gap, rare_rows) in [(1e-4, 1), (1e-6, 1), (1e-6, 3), (3e-7, 4)] {
        let mut problem = Problem::new(4, 2_000, 2);
        for (row, x) in problem.x.iter_mut().enumerate() {
            x[1] = x[0] + gap * x[1];
            x.push(f64::from(row < rare_rows));
        }
        problem.y[..2].copy_from_slice(&[1, 0]);
        let infimum = problem.optimum(&[0.0; 3]).objective;
        for device in devices() {
            let model = wlogit::train(&problem.source(false), &Options { device, ..Options::default() }).unwrap().model;
            assert_eq!((model.fit.status, model.penalty.columns.is_some()), (Status::Converged, rare_rows == 1));
            assert_near(model.fit.objective, infimum, 1e-9, gap);
        }
    }
}

/// The sentinel's column is filled with its mean, which is far from all its other values.
#[test]
fn gaps_beside_a_sentinel_are_fitted_exactly() {
    let mut problem = Problem::new(5, 300, 2);
    problem.x[1][0] = 1e12;
    let text = problem.csv();
    let with_gap = |(line, text): (usize, &str)| {
        format!("{}\n", if line % 4 == 1 { &text[text.find(',').unwrap()..] } else { text })
    };
    let model = Sandbox::new()
        .write("d.csv", text.lines().enumerate().map(with_gap).collect::<String>())
        .json("train d.csv -t y");
    // Any other fill gives the same likelihood.
    for (row, x) in problem.x.iter_mut().enumerate() {
        x[0] = if row % 4 == 0 { 0.0 } else { x[0] };
        x.push(f64::from(row % 4 == 0));
    }
    assert_near(model["fit"]["objective"].as_f64().unwrap(), problem.optimum(&[0.0; 3]).objective, 1e-8, "F");
}
