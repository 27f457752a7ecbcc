//! Seeded hard problems at default settings, against an independent Newton solve.
//! `WLOGIT_HARD_PROBLEMS` says how many to run.

use crate::support::{Problem, Rng, devices};
use wlogit::{Options, Penalty, Status};

const KINDS: [&str; 7] = ["ill-conditioned", "units", "outliers", "near-copies", "rare", "wide", "separated"];

fn hard_problem(seed: u64) -> (Problem, Option<f64>) {
    let (mut rng, kind) = (Rng(seed), KINDS[seed as usize % KINDS.len()]);
    let (rows, columns) = match kind {
        "rare" => (100_000 * (1 + rng.below(3)), 2 + rng.below(3)),
        // From a few hundred columns on, a ridge fit runs in the span of the rows.
        "wide" if seed.is_multiple_of(5) => (15 + rng.below(30), 260),
        "wide" => (15 + rng.below(30), 50 + rng.below(20)),
        // Past a million values there is no finish in f64 to lean on.
        _ if rng.below(12) == 0 => (260_000, 4),
        _ => (100 + rng.below(2_000), 2 + rng.below(10)),
    };
    let mut problem = Problem::new(seed, rows, columns);
    let mut power = |low: f64, high: f64| 10f64.powf(low + (high - low) * rng.uniform());
    match kind {
        "ill-conditioned" => {
            let spread = power(1.0, 5.5);
            for x in &mut problem.x {
                (1..columns).for_each(|j| x[j] = x[j - 1] + x[j] * spread.powf(-(j as f64) / (columns - 1) as f64));
            }
        }
        "near-copies" => {
            let gap = power(-6.0, -2.0);
            problem.x.iter_mut().for_each(|x| x[1] = x[0] + gap * x[1]);
        }
        "outliers" => (0..1 + seed as usize % 3).for_each(|row| problem.x[row][row % columns] *= power(2.0, 9.0)),
        "rare" => problem.y.iter_mut().enumerate().for_each(|(row, y)| *y = usize::from(row % 100_000 == 7)),
        "separated" => {
            let noise = if seed.is_multiple_of(2) { 0.0 } else { power(-3.0, -1.0) };
            problem.y = problem
                .x
                .iter()
                .zip(&problem.y)
                .map(|(x, &y)| usize::from(x[0] - x[1] + noise * y as f64 > 0.2))
                .collect();
        }
        _ => {}
    }
    if kind == "units" || seed.is_multiple_of(3) {
        for j in 0..columns {
            let (unit, origin) = (power(-9.0, 12.0), if kind == "units" { power(-2.0, 6.0) } else { 0.0 });
            problem.map_column(j, |x| unit * (x + origin));
        }
    }
    let c = (seed / 7 % 2 == 1).then(|| power(-2.0, 3.0));
    (problem, c)
}

#[test]
fn an_optimum_is_reached_wherever_there_is_one_and_claimed_nowhere_else() {
    let count = std::env::var("WLOGIT_HARD_PROBLEMS").map_or(56, |count| count.parse().unwrap());
    let mut faults = Vec::new();
    // The last two have an outlier whose logit still moves when all else has converged.
    for seed in (0..count).chain([338, 436]) {
        let (problem, c) = hard_problem(seed);
        let (rows, kind) = (problem.y.len(), KINDS[seed as usize % KINDS.len()]);
        let ridge = vec![c.map_or(0.0, |c| 1.0 / (c * rows as f64)); problem.columns()];
        // With more columns than rows, any labels can be separated.
        let optimum = (kind != "wide" || c.is_some())
            .then(|| problem.optimum(&ridge))
            .filter(|optimum| optimum.exists || c.is_some());
        for device in devices() {
            let options = Options { penalty: c.map_or(Penalty::Lambda(0.0), Penalty::C), device, ..Options::default() };
            let model = wlogit::train(&problem.source(false), &options).unwrap().model;
            let excess = optimum.as_ref().map(|optimum| problem.objective_of(&model, &ridge) / optimum.objective - 1.0);
            let is_right = excess.map_or(model.fit.status == Status::Separated, |excess| {
                model.fit.status == Status::Converged && excess <= 1e-6
            });
            let fit = &model.fit;
            faults.extend((!is_right).then(|| {
                format!(
                    "{seed}: {kind}, {rows} rows, C {c:?}, {} after {} on {:.3}, excess {excess:?}",
                    fit.status, fit.iterations, fit.device
                )
            }));
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
