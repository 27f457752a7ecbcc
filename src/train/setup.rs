//! From options and column summaries to the solver's problem: what is penalised, and what is held at zero.

use super::{Method, Task};
use crate::Result;
use crate::encode::{Encoded, Factor};
use crate::error::listed;
use crate::linalg::tabulate;
use crate::matrix::{ClassRanges, Summary};
use crate::model::{AppliedPenalty, Path};
use crate::solve::{self, Aliases, Problem, Status};
use std::cmp::Reverse;

pub struct Setup {
    /// Before cross-validation, its penalty is that of λ = 1.
    pub problem: Problem,
    pub penalty: AppliedPenalty,
    pub path: Option<Path>,
    /// `Converged`, unless a fold that bears on the choice of λ did not.
    pub status_of_folds: Status,
    pub notes: Vec<String>,
    /// Reads of the data before the last solve.
    pub passes: f64,
    pub summary: Option<Summary>,
    /// The columns that are held at zero as reference levels.
    pub references: Vec<usize>,
}

/// What the penalty multiplies a working coefficient by. With a summary, it is on the standardised scale.
pub fn penalty_scale(encoded: &Encoded, summary: Option<&Summary>, column: usize) -> f64 {
    summary.map_or(1.0, |summary| summary.columns[column].penalty_scale()) * encoded.matrix.frame().of(column).1
}

/// The ridge and the lasso that the options ask for, at this λ.
pub fn strengths(task: Task, summary: Option<&Summary>, lambda: f64) -> (Vec<f64>, Vec<f64>) {
    let summary = if task.options.standardizes() { summary } else { None };
    let l1_ratio = task.options.l1_ratio;
    let strengths = |share: f64, power: i32| {
        tabulate(1 + task.engine.shape().columns, |j| {
            if j == 0 || share == 0.0 {
                return 0.0;
            }
            (lambda * share * penalty_scale(task.encoded, summary, j - 1).powi(power)).clamp(1e-300, 1e200)
        })
    };
    (strengths(1.0 - l1_ratio, 2), if l1_ratio > 0.0 { strengths(l1_ratio, 1) } else { Vec::new() })
}

/// The textbook loop gets the problem just as it is.
pub fn is_textbook(task: Task) -> bool {
    matches!(task.options.method, Method::GradientDescent { learning_rate: Some(_) })
}

impl Setup {
    pub fn new(task: Task) -> Result<Self> {
        // An array with a plain penalty needs nothing but its passes.
        let is_plain = task.options.penalty.lambda(1.0) > 0.0 && !task.options.standardizes();
        let needs_summary =
            !is_plain || task.encoded.feature_names.is_some() || task.options.penalty.choice().is_some();
        let summary = needs_summary.then(|| task.encoded.matrix.summary());
        if summary
            .iter()
            .flat_map(|summary| &summary.columns)
            .any(|column| !(column.mean + column.deviation).is_finite())
        {
            return Err(crate::Error::squares_overflow());
        }
        Ok(Self::with_summary(task, summary))
    }

    pub fn with_summary(task: Task, summary: Option<Summary>) -> Self {
        let (encoded, options, shape) = (task.encoded, task.options, task.engine.shape());
        let mut setup = Self {
            problem: Problem { neighbours: neighbours(encoded), ..Problem::unpenalised(shape.columns) },
            penalty: AppliedPenalty::default(),
            path: None,
            status_of_folds: Status::Converged,
            notes: Vec::new(),
            passes: f64::from(summary.is_some()),
            summary,
            references: Vec::new(),
        };
        setup.problem.held[0] = !options.intercept;
        if let (Some(summary), false) = (&setup.summary, is_textbook(task)) {
            let is_constant = |&j: &usize| summary.columns[j].adds_nothing(options.intercept);
            let constant = Vec::from_iter((0..shape.columns).filter(is_constant));
            setup.hold(encoded, &constant, "constant");
        }
        for factor in &encoded.factors {
            if let Some(level) = factor.reference {
                setup.hold_reference(factor, level, true);
            }
        }
        let lambda = options.penalty.lambda(shape.weight());
        if lambda > 0.0 {
            (setup.problem.ridge, setup.problem.lasso) = strengths(task, setup.summary.as_ref(), lambda);
            setup.penalty = AppliedPenalty {
                lambda,
                l1_ratio: options.l1_ratio,
                standardize: options.standardizes(),
                columns: None,
            };
        }
        setup
    }

    fn hold(&mut self, encoded: &Encoded, columns: &[usize], reason: &str) {
        for &j in columns {
            self.problem.held[1 + j] = true;
        }
        if !columns.is_empty() {
            self.notes
                .push(format!("held at 0, as {reason}: {}", listed(columns.iter().map(|&j| encoded.column_name(j)))));
        }
    }

    /// Holds a level's products, and with `holds_own` its own column.
    fn hold_reference(&mut self, factor: &Factor, level: usize, holds_own: bool) {
        let (own, products) = factor.columns_of(level);
        for column in own.filter(|_| holds_own).into_iter().chain(products) {
            self.problem.held[1 + column] = true;
            self.references.push(column);
        }
    }

    /// Holds the reference levels and the aliased columns of an unpenalised problem.
    pub fn identify(&mut self, task: Task, ranges: &ClassRanges) -> Result<Aliases> {
        let Task { encoded, engine, sieve, options, settings } = task;
        // Without an intercept, one column of levels takes its place.
        let mut has_intercept = options.intercept;
        for factor in encoded.factors.iter().filter(|factor| factor.reference.is_none()) {
            // Where the reference lacks a class, no other level has an estimate for it.
            let rank = |&level: &usize| {
                (Reverse(ranges.classes_with(factor.columns.start + level)), Some(level) == factor.missing)
            };
            self.hold_reference(factor, (0..factor.columns.len()).min_by_key(rank).unwrap_or(0), has_intercept);
            has_intercept |= !factor.columns.is_empty();
        }
        let mut order: Vec<usize> = (0..engine.shape().columns).filter(|&j| !self.problem.held[1 + j]).collect();
        order.sort_by_key(|&j| encoded.feature_of_column[j]);
        let aliases = solve::aliased(engine, sieve, &self.problem, &order, settings)?;
        self.hold(encoded, &aliases.columns, "other columns determine them");
        self.passes += aliases.passes;
        Ok(aliases)
    }
}

/// The sparse columns in the order of their features. The marks of a table's gaps go after its levels.
fn neighbours(encoded: &Encoded) -> Vec<u32> {
    let shape = encoded.matrix.shape();
    let marks = foldhash::HashSet::from_iter(encoded.fills.iter().map(|fill| fill.mark as u32));
    let mut columns: Vec<u32> = (shape.dense_columns as u32..shape.columns as u32).collect();
    columns.sort_by_key(|j| (marks.contains(j), encoded.feature_of_column[*j as usize]));
    columns
}
