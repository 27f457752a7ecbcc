//! Seeded hard problems at default settings, against an independent Newton solve.
//! `WLOGIT_HARD_PROBLEMS` says how many to run.

use crate::support::{Problem, Rng, Strengths, devices, theta_of};
use wlogit::{ColumnOptions, Options, Penalty, Source, Status};

const KINDS: [&str; 7] = ["ill-conditioned", "units", "outliers", "near-copies", "rare", "wide", "separated"];

/// What a problem may have beside its kind.
#[derive(Debug, Default)]
struct Extras {
    classes: usize,
    weights: bool,
    offsets: bool,
    trials: bool,
    is_sparse: bool,
    l1_ratio: f64,
    is_partly_separated: bool,
}

impl Extras {
    fn plain() -> Self {
        Self { classes: 2, ..Self::default() }
    }

    fn drawn(seed: u64) -> Self {
        let mut rng = Rng(!seed);
        let mut one_in = |count: usize| rng.below(count) == 0;
        // These kinds set their own labels, or are separated throughout.
        let has_free_labels = !["rare", "wide", "separated"].contains(&KINDS[seed as usize % KINDS.len()]);
        let classes = if has_free_labels && one_in(3) { 3 + seed as usize % 4 } else { 2 };
        let is_sparse = one_in(4);
        // Offsets and trials are columns of a table.
        let is_table = classes == 2 && !is_sparse;
        Self {
            classes,
            weights: one_in(3),
            offsets: is_table && one_in(3),
            trials: is_table && has_free_labels && one_in(3),
            is_sparse,
            l1_ratio: if one_in(3) { 0.9 } else { 0.0 },
            is_partly_separated: has_free_labels && one_in(3),
        }
    }
}

fn hard_problem(seed: u64, extras: &Extras) -> (Problem, Option<f64>) {
    let (mut rng, kind) = (Rng(seed), KINDS[seed as usize % KINDS.len()]);
    let (rows, columns) = match kind {
        "rare" => (100_000 * (1 + rng.below(3)), 2 + rng.below(3)),
        // From a few hundred columns on, a ridge fit runs in the span of the rows.
        "wide" if seed.is_multiple_of(5) => (15 + rng.below(30), 260),
        "wide" => (15 + rng.below(30), 50 + rng.below(20)),
        // Past a million values there is no finish in f64 to lean on.
        _ if rng.below(12) == 0 && extras.classes == 2 => (260_000, 4),
        _ => (100 + rng.below(2_000), 2 + rng.below(10)),
    };
    let mut problem = Problem::with(seed, rows, columns, extras.classes, if extras.is_sparse { 0.4 } else { 1.0 });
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
    if extras.weights {
        let unit = power(-12.0, 6.0);
        problem.weights = Some((0..rows).map(|_| unit * power(-1.0, 1.0)).collect());
    }
    if extras.offsets {
        let level = power(0.0, 2.0);
        problem.offsets = Some((0..rows).map(|_| level + power(-1.0, 0.7)).collect());
    }
    let mut last_unit = 1.0;
    if kind == "units" || seed.is_multiple_of(3) {
        for j in 0..columns {
            let (unit, origin) =
                (power(-9.0, 12.0), if kind == "units" && !extras.is_sparse { power(-2.0, 6.0) } else { 0.0 });
            problem.map_column(j, |x| unit * (x + origin));
            last_unit = unit;
        }
    }
    if extras.is_partly_separated {
        // The new column is a flag, or differs from another by one. The first class never has it.
        for (row, (x, &y)) in problem.x.iter_mut().zip(&problem.y).enumerate() {
            let flag = last_unit * f64::from(y != 0 && row % 5 == 4);
            x.push(if seed.is_multiple_of(2) { flag } else { flag + x[columns - 1] });
        }
    }
    let c = (seed / 7 % 2 == 1).then(|| power(-2.0, 3.0) / problem.weight(0));
    (problem, c)
}

/// Gives each row trials, most of which end as its label. Returns the table, and the same as weighted rows.
fn with_trials(
    problem: &Problem,
    seed: u64,
    may_dissent: impl Fn(usize) -> bool,
) -> ((Source, ColumnOptions), Problem) {
    let mut rng = Rng(seed);
    let most = 10f64.powi(1 + rng.below(8) as i32);
    let mut counts = [Vec::new(), Vec::new()];
    let mut expanded = Problem { x: Vec::new(), y: Vec::new(), classes: 2, weights: Some(Vec::new()), offsets: None };
    for (row, &label) in problem.y.iter().enumerate() {
        let agreeing = (most * rng.uniform()).floor() + 1.0;
        let dissenting = if may_dissent(row) { rng.below(4) as f64 } else { 0.0 };
        for (class, count) in [(label, agreeing), (1 - label, dissenting)] {
            counts[class].push(count);
            if count > 0.0 {
                expanded.x.push(problem.x[row].clone());
                expanded.y.push(class);
                expanded.weights.get_or_insert_default().push(count * problem.weight(row));
                if let Some(offsets) = &problem.offsets {
                    expanded.offsets.get_or_insert_default().push(offsets[row]);
                }
            }
        }
    }
    let trials = counts[0].iter().zip(&counts[1]).map(|(no, yes)| no + yes).collect();
    let (source, columns) = problem.table(&[("k", counts[1].clone()), ("n", trials)]);
    ((source, ColumnOptions { target: Some("k".into()), trials: Some("n".into()), ..columns }), expanded)
}

fn faults_of(seed: u64, extras: &Extras) -> Vec<String> {
    let kind = KINDS[seed as usize % KINDS.len()];
    let (mut problem, c) = hard_problem(seed, extras);
    let (source, columns) = if extras.trials {
        let (table, expanded) = with_trials(&problem, seed, |row| row % 5 < 2);
        problem = expanded;
        table
    } else if extras.offsets {
        problem.table(&[])
    } else {
        (problem.source(extras.is_sparse), ColumnOptions::default())
    };
    let lambda = c.map_or(0.0, |c| 1.0 / (c * (0..problem.y.len()).map(|row| problem.weight(row)).sum::<f64>()));
    let l1_ratio = if c.is_some() { extras.l1_ratio } else { 0.0 };
    let strengths = Strengths { ridge: &vec![lambda * (1.0 - l1_ratio); problem.columns()], lasso: lambda * l1_ratio };
    // With more columns than rows, any labels can be separated.
    let optimum = (kind != "wide" || c.is_some()).then(|| problem.optimum_under(strengths));
    let is_partial = extras.is_partly_separated && c.is_none();
    let exists = c.is_some() || (!is_partial && optimum.as_ref().is_some_and(|optimum| optimum.exists));
    let penalty = c.map_or(if is_partial { Penalty::WhereNeeded } else { Penalty::Lambda(0.0) }, Penalty::C);

    let mut faults = Vec::new();
    for device in devices() {
        let options =
            Options { columns: columns.clone(), penalty: penalty.clone(), l1_ratio, device, ..Options::default() };
        let model = wlogit::train(&source, &options).unwrap().model;
        let fit = &model.fit;
        let objective = if is_partial { fit.objective } else { problem.penalised_loss(&theta_of(&model), strengths) };
        let excess = optimum.as_ref().map_or(f64::NAN, |optimum| objective / optimum.objective - 1.0);
        let is_right = if is_partial {
            let last = model.width() - 1;
            let is_named =
                model.penalty.columns.as_ref().is_some_and(|names| names.contains(&model.feature_name(last)));
            fit.status == Status::Converged && excess.abs() <= 1e-6 && is_named
        } else if exists {
            fit.status == Status::Converged && excess <= 1e-6
        } else {
            fit.status == Status::Separated
        };
        if !is_right {
            let case = format!("{seed}: {kind}, {} rows, C {c:?}, {extras:?}", problem.y.len());
            faults.push(format!(
                "{case}: {} after {} on {:.3}, excess {excess:e}",
                fit.status, fit.iterations, fit.device
            ));
        }
    }
    faults
}

#[test]
fn an_optimum_is_reached_wherever_there_is_one_and_claimed_nowhere_else() {
    let count = std::env::var("WLOGIT_HARD_PROBLEMS").map_or(56, |count| count.parse().unwrap());
    // The last three are under L1, with columns that nearly repeat.
    let seeds = (0..count).chain([66, 654, 920]);
    let mut faults = Vec::from_iter(seeds.flat_map(|seed| faults_of(seed, &Extras::drawn(seed))));
    // These have an outlier whose logit still moves when all else has converged.
    for seed in [338, 436] {
        faults.extend(faults_of(seed, &Extras::plain()));
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
