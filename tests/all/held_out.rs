//! Folds and holdouts: training learns nothing from the rows that score it.

use crate::support::{Problem, Sandbox, assert_all_near, devices, numbers};
use wlogit::{Options, Penalty, Status};

#[test]
fn a_fold_scores_as_a_split_by_hand_does() {
    // Few columns, a sketch of many classes, and the span of the rows.
    for (rows, columns, classes) in [(30, 2, 2), (60, 3, 3), (90, 100, 30), (30, 300, 2)] {
        let mut problem = Problem::new(1, rows, columns);
        problem.classes = classes;
        problem.y = (0..rows).map(|row| row / 3 % classes).collect();
        problem.x[0][0] = 40.0;
        for row in (1..rows).step_by(4) {
            problem.x[row][0] = f64::NAN;
        }
        let folds = Some(Vec::from_iter((0..rows).map(|row| (row % 3) as u8)).into());
        let (source, columns) = problem.table(&[]);
        let plain = Options { columns, ..Options::default() };
        let penalty = Penalty::CrossValidated { folds: 3, candidates: vec![0.03, 0.3] };
        for device in devices() {
            let options = Options { penalty: penalty.clone(), folds: folds.clone(), device, ..plain.clone() };
            let path = wlogit::train(&source, &options).unwrap().model.path.unwrap();
            for (fold, losses) in path.fold_log_loss.iter().enumerate() {
                let [training, test] =
                    [false, true].map(|side| problem.part(|row| (row % 3 == fold) == side).table(&[]).0);
                let by_hand = [0.03, 0.3].map(|c| {
                    let options = Options { penalty: Penalty::C(c), standardize: Some(true), ..plain.clone() };
                    wlogit::train(&training, &options).unwrap().model.evaluate(&test).unwrap().log_loss
                });
                assert_all_near(losses, &by_hand, 5e-3, format_args!("{rows} rows, fold {fold}"));
            }
        }
    }
}

#[test]
fn a_choice_among_folds_that_did_not_converge_is_not_converged() {
    let penalty = Penalty::CrossValidated { folds: 3, candidates: vec![1e3] };
    let mut problem = Problem::new(2, 90, 2);
    // Only the rows of the first fold keep the classes from being separated, so the fit without them is the longest.
    for (row, (x, y)) in problem.x.iter().zip(&mut problem.y).enumerate() {
        *y = usize::from((x[0] > 0.0) != (row % 3 == 0));
    }
    let folds = Some(Vec::from_iter((0..90).map(|row| (row % 3) as u8)).into());
    let options = Options { penalty, folds, max_iterations: Some(6), ..Options::default() };
    let trained = wlogit::train(&problem.source(false), &options).unwrap();
    assert_eq!(trained.model.fit.status, Status::MaxIter);
    assert!(trained.notes.concat().contains("a fold did not converge"));
    let alone = Options { penalty: Penalty::C(1e3), standardize: Some(true), ..options };
    assert_eq!(wlogit::train(&problem.source(false), &alone).unwrap().model.fit.status, Status::Converged);
}

fn with_a_rare_class(rare_rows: usize) -> String {
    let label = |row: usize| if row < rare_rows { "rare" } else { ["a", "a", "a", "b"][row % 4] };
    "x,y\n".to_owned()
        + &(0..100 + rare_rows).map(|row| format!("{},{}\n", row * 7 % 11, label(row))).collect::<String>()
}

#[test]
fn a_class_that_is_never_held_out_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", with_a_rare_class(1)).ok("train d.csv -t y --cv 5").says(&["ever to be held out: \"rare\""]);
    assert!(!sandbox.write("d.csv", with_a_rare_class(2)).ok("train d.csv -t y --cv 5").err.contains("held out"));
}

#[test]
fn a_holdout_takes_its_share_of_each_class_and_leaves_one_row() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", with_a_rare_class(1));
    let mut losses = Vec::new();
    for (seed, fraction) in (0..12).zip([0.2, 0.8].into_iter().cycle()) {
        let run = sandbox.ok(&format!("train d.csv -t y --C 1 --holdout {fraction} --seed {seed} --json"));
        let model = run.says(&["read 101 rows", &format!("held out {}", 100.0 * fraction)]).json();
        let held_out =
            Vec::from_iter(numbers(&model["holdout"]["confusion"]).chunks(3).map(|row| row.iter().sum::<f64>()));
        assert_eq!(held_out, [75.0 * fraction, 25.0 * fraction, 0.0]);
        losses.push(model["holdout"]["log_loss"].to_string());
    }
    losses.sort();
    losses.dedup();
    assert_eq!(losses.len(), 12, "each seed has its own split");
}

#[test]
fn a_model_is_kept_though_its_held_out_rows_cannot_be_scored() {
    let sandbox = Sandbox::new();
    // Training drops the only rows of c.
    sandbox.write("d.csv", with_a_rare_class(0) + &",c\n".repeat(4));
    sandbox.fails("train d.csv -t y --holdout 0.5 --missing drop -o m.json", 1, &["was trained", "\"c\""]);
    assert_eq!(wlogit::Model::load(sandbox.path("m.json")).unwrap().classes, ["a", "b"]);
}
