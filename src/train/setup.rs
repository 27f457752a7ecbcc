//! From options and column summaries to the solver's problem: what is penalised, and what is held at zero.

use super::{Method, Penalty, Task};
use crate::Result;
use crate::encode::Encoded;
use crate::error::listed;
use crate::matrix::Summary;
use crate::model::{AppliedPenalty, Path};
use crate::solve::{self, Problem};

/// Standard errors, and a penalty on single columns, are for models of at most this many parameters.
pub const MAX_EXACT_PARAMETERS: usize = 2_000;

pub struct Setup {
    /// Before cross-validation, its penalty is that of λ = 1.
    pub problem: Problem,
    pub penalty: AppliedPenalty,
    pub path: Option<Path>,
    pub notes: Vec<String>,
    /// Reads of the data before the last solve.
    pub passes: f64,
    pub remedy: Remedy,
    /// Whether some unpenalised column is known to separate the classes.
    pub has_separating_columns: bool,
    pub summary: Option<Summary>,
}

/// What is to be done about separated classes.
#[derive(Clone, Copy, PartialEq)]
pub enum Remedy {
    /// Nothing: the user chose the penalty.
    None,
    /// A penalty may be added if they turn out to be.
    Allowed,
    /// They are, and the model is too large to penalise column by column.
    PenaliseAll,
}

impl Setup {
    pub fn new(task: Task) -> Result<Self> {
        // An array with a plain penalty needs nothing but its passes.
        let is_plain = task.options.penalty.lambda(1.0) > 0.0 && !task.options.standardizes();
        let needs_summary = !is_plain
            || task.encoded.feature_names.is_some()
            || matches!(task.options.penalty, Penalty::CrossValidated { .. });
        let summary = needs_summary.then(|| task.encoded.matrix.summary());
        if summary
            .iter()
            .flat_map(|summary| &summary.columns)
            .any(|column| !(column.mean + column.deviation).is_finite())
        {
            return Err(crate::Error::squares_overflow());
        }
        Self::with_summary(task, summary)
    }

    pub fn with_summary(task: Task, summary: Option<Summary>) -> Result<Self> {
        let (encoded, options, shape) = (task.encoded, task.options, task.engine.shape());
        let mut setup = Self {
            problem: Problem { neighbours: neighbours(encoded), ..Problem::unpenalised(shape.columns) },
            penalty: AppliedPenalty::default(),
            path: None,
            notes: Vec::new(),
            passes: f64::from(summary.is_some()),
            remedy: Remedy::None,
            has_separating_columns: false,
            summary,
        };
        setup.problem.held[0] = !options.intercept;
        // The textbook loop gets the problem just as it is.
        let is_textbook = matches!(options.method, Method::GradientDescent { learning_rate: Some(_) });
        let columns = setup.summary.iter().flat_map(|summary| &summary.columns).enumerate();
        let constant = columns
            .filter(|(_, column)| column.is_constant() && (options.intercept || column.least == 0.0) && !is_textbook);
        setup.hold(encoded, &constant.map(|(j, _)| j).collect::<Vec<_>>(), "constant");

        let lambda = options.penalty.lambda(shape.weight());
        if lambda > 0.0 {
            setup.penalise(
                encoded,
                AppliedPenalty {
                    lambda,
                    l1_ratio: options.l1_ratio,
                    standardize: options.standardizes(),
                    columns: None,
                },
                |_| true,
            );
        } else if !is_textbook {
            setup.remedy = if options.penalty == Penalty::WhereNeeded { Remedy::Allowed } else { Remedy::None };
            setup.identify(task)?;
        }
        Ok(setup)
    }

    fn hold(&mut self, encoded: &Encoded, columns: &[usize], reason: &str) {
        columns.iter().for_each(|&j| self.problem.held[1 + j] = true);
        if !columns.is_empty() {
            self.notes
                .push(format!("held at 0, as {reason}: {}", listed(columns.iter().map(|&j| encoded.column_name(j)))));
        }
    }

    /// What the penalty multiplies a working coefficient by.
    pub fn penalty_scale(&self, encoded: &Encoded, column: usize, standardize: bool) -> f64 {
        self.summary.as_ref().filter(|_| standardize).map_or(1.0, |summary| summary.columns[column].penalty_scale())
            * encoded.matrix.frame().of(column).1
    }

    fn penalise(&mut self, encoded: &Encoded, penalty: AppliedPenalty, applies: impl Fn(usize) -> bool + Sync) {
        let AppliedPenalty { lambda, l1_ratio, standardize, .. } = penalty;
        let strengths = |share: f64, power: i32| {
            let strength = |j: usize| {
                (lambda * share * self.penalty_scale(encoded, j, standardize).powi(power)).clamp(1e-300, 1e200)
            };
            crate::linalg::tabulate(self.problem.held.len(), |j| {
                if j > 0 && share > 0.0 && applies(j - 1) { strength(j - 1) } else { 0.0 }
            })
        };
        let (ridge, lasso) =
            (strengths(1.0 - l1_ratio, 2), if l1_ratio > 0.0 { strengths(l1_ratio, 1) } else { Vec::new() });
        (self.problem.ridge, self.problem.lasso, self.penalty) = (ridge, lasso, penalty);
    }

    /// Gives an unpenalised problem a single optimum, as far as single columns are in the way.
    fn identify(&mut self, Task { encoded, engine, options, settings }: Task) -> Result<()> {
        let (shape, summary) = (engine.shape(), self.summary.as_ref().expect("a summary"));
        let mut separates: Vec<bool> =
            summary.columns.iter().map(|column| column.separates(summary.all_classes)).collect();
        // Without an intercept, the first column of levels takes its place.
        for factor in encoded.factors.iter().skip(usize::from(!options.intercept)) {
            let usable = factor.columns.clone().filter(|&j| !separates[j]).min_by_key(|&j| Some(j) == factor.missing);
            if let Some(reference) = factor.reference.or(usable) {
                (self.problem.held[1 + reference], separates[reference]) = (true, false);
            }
        }
        let mut separating: Vec<usize> = (0..shape.columns).filter(|&j| separates[j]).collect();
        self.has_separating_columns = !separating.is_empty() && self.remedy == Remedy::None;
        if self.remedy == Remedy::Allowed && !separating.is_empty() {
            if shape.parameters() > MAX_EXACT_PARAMETERS {
                self.remedy = Remedy::PenaliseAll;
                return Ok(());
            }
            separating.sort_by_key(|&j| encoded.feature_of_column[j]);
            let names: Vec<String> = separating.into_iter().map(|j| encoded.column_name(j)).collect();
            self.notes.push(format!("separating columns are penalised as by --C 1 --standardize: {}", listed(&names)));
            let penalty =
                AppliedPenalty { lambda: 1.0 / shape.weight(), l1_ratio: 0.0, standardize: true, columns: Some(names) };
            self.penalise(encoded, penalty, |j| separates[j]);
        }

        let mut order: Vec<usize> = (0..shape.columns).filter(|&j| !self.problem.held[1 + j]).collect();
        order.sort_by_key(|&j| (!separates[j], encoded.feature_of_column[j]));
        let (mut aliased, passes) = solve::aliased(engine, &self.problem, &order, settings)?;
        aliased.retain(|&j| !self.problem.is_penalised(1 + j));
        self.hold(encoded, &aliased, "other columns determine them");
        self.passes += passes;
        Ok(())
    }
}

/// The sparse columns in the order of their features. The marks of a table's gaps go after its levels.
fn neighbours(encoded: &Encoded) -> Vec<u32> {
    let (shape, factors) = (encoded.matrix.shape(), &encoded.factors);
    let is_level = |j: usize| {
        factors
            .get(factors.partition_point(|factor| factor.columns.end <= j))
            .is_some_and(|factor| factor.columns.start <= j)
    };
    let mut columns: Vec<u32> = (shape.dense_columns as u32..shape.columns as u32).collect();
    columns.sort_by_key(|&j| (!is_level(j as usize), encoded.feature_of_column[j as usize]));
    columns
}
