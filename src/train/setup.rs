//! From options and column summaries to the solver's problem: what is penalised, and what is held at zero.

use super::{Method, Options, Penalty};
use crate::Result;
use crate::encode::Encoded;
use crate::engine::Engine;
use crate::error::{bad_input, listed};
use crate::matrix::Summary;
use crate::model::AppliedPenalty;
use crate::solve::{self, Problem, Settings};

/// Standard errors, and a penalty on single columns, are for models of at most this many parameters.
pub const MAX_EXACT_PARAMETERS: usize = 2_000;

pub struct Setup {
    pub problem: Problem,
    pub penalty: AppliedPenalty,
    pub notes: Vec<String>,
    /// Reads of the data before the last solve.
    pub passes: f64,
    /// Whether a penalty may be added if the classes turn out to be separated.
    pub may_add_penalty: bool,
    /// Whether some unpenalised column is known to separate them.
    pub has_separating_columns: bool,
    pub summary: Option<Summary>,
}

impl Setup {
    pub fn new(encoded: &Encoded, engine: &dyn Engine, options: &Options, settings: Settings) -> Result<Self> {
        let shape = encoded.matrix.shape();
        let (lambda, standardize) = match options.penalty {
            Penalty::WhereNeeded => (0.0, false),
            Penalty::Lambda(lambda) => (lambda, options.standardize.unwrap_or(true)),
            Penalty::C(c) => (1.0 / (c * shape.weight()), options.standardize.unwrap_or(false)),
        };
        // An array with a plain penalty needs nothing but its passes.
        let summary =
            (lambda == 0.0 || standardize || encoded.feature_names.is_some()).then(|| encoded.matrix.summary());
        if summary
            .iter()
            .flat_map(|summary| &summary.columns)
            .any(|column| !(column.mean + column.deviation).is_finite())
        {
            bad_input!("the data holds values so large that their squares overflow. Rescale or remove them");
        }
        let is_textbook = matches!(options.method, Method::GradientDescent { learning_rate: Some(_) });
        let mut setup = Self::plain(encoded, summary, is_textbook);
        if lambda > 0.0 {
            setup.penalise(encoded, lambda, standardize, |_| true);
        } else if !is_textbook {
            setup.may_add_penalty = options.penalty == Penalty::WhereNeeded;
            setup.identify(encoded, engine, settings)?;
        }
        Ok(setup)
    }

    /// No penalty yet. Constant columns are held, unless the user wants the loop exactly as in a textbook.
    fn plain(encoded: &Encoded, summary: Option<Summary>, is_textbook: bool) -> Self {
        let mut setup = Self {
            problem: Problem::unpenalised(encoded.matrix.shape().columns),
            penalty: AppliedPenalty::default(),
            notes: Vec::new(),
            passes: f64::from(summary.is_some()),
            may_add_penalty: false,
            has_separating_columns: false,
            summary,
        };
        let shape = encoded.matrix.shape();
        setup.problem.neighbours.extend(shape.dense_columns as u32..shape.columns as u32);
        // A table's levels are in order already. The marks of its gaps go after them.
        let is_level = |j: u32| {
            encoded
                .factors
                .get(encoded.factors.partition_point(|factor| factor.columns.end <= j as usize))
                .is_some_and(|factor| factor.columns.start <= j as usize)
        };
        setup.problem.neighbours.sort_by_key(|&j| (!is_level(j), encoded.feature_of_column[j as usize]));
        let columns = setup.summary.iter().flat_map(|summary| &summary.columns).enumerate();
        let constant: Vec<_> =
            columns.filter(|(_, column)| column.is_constant() && !is_textbook).map(|(j, _)| j).collect();
        setup.hold(encoded, &constant, "constant");
        setup
    }

    fn hold(&mut self, encoded: &Encoded, columns: &[usize], reason: &str) {
        columns.iter().for_each(|&j| self.problem.held[1 + j] = true);
        if !columns.is_empty() {
            self.notes
                .push(format!("held at 0, as {reason}: {}", listed(columns.iter().map(|&j| encoded.column_name(j)))));
        }
    }

    fn penalise(&mut self, encoded: &Encoded, lambda: f64, standardize: bool, applies: impl Fn(usize) -> bool) {
        for (j, ridge) in self.problem.ridge[1..].iter_mut().enumerate().filter(|&(j, _)| applies(j)) {
            let size =
                self.summary.as_ref().filter(|_| standardize).map_or(1.0, |summary| summary.columns[j].penalty_scale());
            *ridge = (lambda * (size * encoded.matrix.frame().of(j).1).powi(2)).clamp(1e-300, 1e200);
        }
        self.penalty = AppliedPenalty { lambda, l1_ratio: 0.0, standardize, columns: None };
    }

    /// Gives an unpenalised problem a single optimum, as far as single columns are in the way.
    fn identify(&mut self, encoded: &Encoded, engine: &dyn Engine, settings: Settings) -> Result<()> {
        let (shape, summary) = (encoded.matrix.shape(), self.summary.as_ref().expect("a summary"));
        let mut separates: Vec<bool> =
            summary.columns.iter().map(|column| column.separates(summary.all_classes)).collect();
        for factor in &encoded.factors {
            let usable = factor.columns.clone().filter(|&j| !separates[j]).min_by_key(|&j| Some(j) == factor.missing);
            if let Some(reference) = factor.reference.or(usable) {
                (self.problem.held[1 + reference], separates[reference]) = (true, false);
            }
        }
        let separating: Vec<usize> = (0..shape.columns).filter(|&j| separates[j]).collect();
        if self.may_add_penalty && !separating.is_empty() {
            if shape.parameters() > MAX_EXACT_PARAMETERS {
                *self = Self::for_separated_data(encoded, self.summary.take());
                return Ok(());
            }
            self.penalise(encoded, 1.0 / shape.weight(), true, |j| separates[j]);
            let mut named = separating.clone();
            named.sort_by_key(|&j| encoded.feature_of_column[j]);
            let names: Vec<String> = named.into_iter().map(|j| encoded.column_name(j)).collect();
            self.notes.push(format!(
                "penalised as by --C 1 --standardize, since some class has only zeros there: {}",
                listed(&names)
            ));
            self.penalty.columns = Some(names);
        }
        self.has_separating_columns = !separating.is_empty() && !self.may_add_penalty;

        let mut order: Vec<usize> = (0..shape.columns).filter(|&j| !self.problem.held[1 + j]).collect();
        order.sort_by_key(|&j| (!separates[j], encoded.feature_of_column[j]));
        let (mut aliased, passes) = solve::aliased(engine, &self.problem, &order, settings)?;
        aliased.retain(|&j| self.problem.ridge[1 + j] == 0.0);
        self.hold(encoded, &aliased, "other columns determine them");
        self.passes += passes;
        Ok(())
    }

    /// The default once it is known that no finite optimum exists: every column is penalised.
    pub fn for_separated_data(encoded: &Encoded, summary: Option<Summary>) -> Self {
        let mut setup = Self::plain(encoded, summary, false);
        setup.penalise(encoded, 1.0 / encoded.matrix.shape().weight(), true, |_| true);
        setup.notes.push("the classes are separated, so every column is penalised as by --C 1 --standardize. --lambda 0 turns that off".into());
        setup
    }
}
