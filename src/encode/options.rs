//! What a user may say about the columns of a table. The command's flags are these fields.

use crate::formula::Formula;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};

/// The most words in a phrase.
const MAX_NGRAM: usize = 8;

/// What to do with a row that has a gap among its features.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    /// Fill in the mean or the level (missing), and let the model see the gap
    #[default]
    Impute,
    /// Leave the row out
    Drop,
    /// Stop, and say where it is
    Error,
}

/// Which columns of a table play which part.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnOptions {
    /// The column to predict, by name or as "last"
    #[arg(short, long, value_name = "COLUMN")]
    pub target: Option<String>,
    /// The target and the terms, as in R: 'y ~ age * sex + log(income) + bs(bmi, df=4)'
    #[arg(long, value_name = "FORMULA", conflicts_with_all = ["target", "features"])]
    pub formula: Option<String>,

    /// Use only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns")]
    pub features: Vec<String>,
    /// Leave these columns out
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns")]
    pub ignore: Vec<String>,
    /// Read these columns as levels, even if they hold numbers
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns")]
    pub categorical: Vec<String>,
    /// Learn from the words of these columns, as TF-IDF
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Columns")]
    pub text: Vec<String>,
    /// The fewest and the most words in a phrase of text. By default both are 1
    #[arg(long, value_name = "MIN,MAX", value_parser = range, help_heading = "Columns")]
    pub ngrams: Option<(usize, usize)>,
    /// A column, and its level that is held at 0
    #[arg(long = "reference", value_name = "COLUMN=LEVEL", value_parser = column_and_level, help_heading = "Columns")]
    pub references: Vec<(String, String)>,
    /// As `references`, which take precedence. These are passed over where they name no level.
    #[doc(hidden)]
    #[arg(skip)]
    pub usual_references: Vec<(String, String)>,
    /// The class that the coefficients score. By default it is the last in sort order
    #[arg(long, value_name = "LABEL", allow_hyphen_values = true, help_heading = "Columns")]
    pub positive: Option<String>,
    /// Pool levels, and drop phrases, with fewer rows than this
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true, help_heading = "Columns")]
    pub min_count: usize,
    /// How dates are written, such as %d/%m/%Y
    #[arg(long, value_name = "PATTERN", help_heading = "Reading")]
    pub date_format: Option<String>,

    /// A column of frequencies: a weight of k counts as k copies of the row. For an array, an NPY file
    #[arg(long, value_name = "COLUMN", help_heading = "Rows")]
    pub weights: Option<String>,
    /// A column of probability weights, as a survey has. The standard errors are then sandwich errors
    #[arg(long, value_name = "COLUMN", conflicts_with = "weights", help_heading = "Inference")]
    pub sampling_weights: Option<String>,
    /// Rows that share this column's value may depend on each other. The standard errors allow for that
    #[arg(long, value_name = "COLUMN", help_heading = "Inference")]
    pub cluster: Option<String>,
    /// A column that is added to the logit
    #[arg(long, value_name = "COLUMN", help_heading = "Rows")]
    pub offset: Option<String>,
    /// A column of trials; the target then counts successes
    #[arg(long, value_name = "COLUMN", conflicts_with = "positive", help_heading = "Rows")]
    pub trials: Option<String>,
    /// Rows that share this column's value stay in one fold, and on one side of --holdout
    #[arg(long, value_name = "COLUMN", help_heading = "Rows")]
    pub group: Option<String>,
    /// What a gap among the features does
    #[arg(long, default_value = "impute", help_heading = "Rows")]
    pub missing: Missing,
    /// The design of a model to start from, whose columns keep their types.
    #[doc(hidden)]
    #[arg(skip)]
    #[serde(skip)]
    pub earlier: Option<std::sync::Arc<crate::design::TableDesign>>,
}

fn column_and_level(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(column, level)| (column.into(), level.into())).ok_or("write it as COLUMN=LEVEL")
}

fn range(text: &str) -> Result<(usize, usize), &'static str> {
    let (least, most) = text.split_once(',').unwrap_or((text, text));
    least.trim().parse().ok().zip(most.trim().parse().ok()).ok_or("write it as MIN,MAX, such as 1,2")
}

impl ColumnOptions {
    pub(crate) fn parsed_formula(&self) -> Result<Option<Formula<'_>>> {
        self.formula.as_deref().map(Formula::parse).transpose()
    }

    /// The target, as it was named or as the formula has it.
    #[doc(hidden)]
    pub fn target_name(&self) -> Result<Option<String>> {
        Ok(self.parsed_formula()?.map(|formula| formula.target).or(self.target.clone()))
    }

    /// Fills in what has not been said from an earlier model. Without a target, that is every column's part.
    pub(crate) fn complete_from(&mut self, model: &crate::Model) {
        let Some(design) = model.design.table() else { return };
        if self.target.is_none() && self.formula.is_none() {
            self.formula = design.formula.clone().filter(|_| self.features.is_empty());
            self.target = design.roles.target.clone().filter(|_| self.formula.is_none());
            self.take_roles(model, &design.roles);
            // A column that the model left out must not come back as a feature.
            if self.formula.is_none() && self.features.is_empty() {
                let roles = [&self.weight_column(), &self.offset, &self.trials].map(Option::clone);
                let is_feature = |name: &String| !self.ignore.contains(name) && !roles.contains(&Some(name.clone()));
                self.features = design.columns.iter().map(|column| column.name.clone()).filter(is_feature).collect();
            }
        }
        if self.text.is_empty() {
            for variable in design.variables.iter().filter(|variable| !self.ignore.contains(&variable.name)) {
                if let crate::design::Coding::Words(vocabulary) = &variable.coding {
                    self.text.push(variable.name.clone());
                    self.ngrams = self.ngrams.or(Some((vocabulary.ngrams.0, vocabulary.ngrams.1)));
                }
            }
        }
    }

    fn take_roles(&mut self, model: &crate::Model, roles: &crate::design::RowColumns) {
        if self.weight_column().is_none() {
            let kind = if model.fit.has_sampling_weights { &mut self.sampling_weights } else { &mut self.weights };
            kind.clone_from(&roles.weights);
        }
        self.offset = self.offset.take().or(roles.offset.clone());
        self.trials = self.trials.take().or(roles.trials.clone());
        self.group = self.group.take().or(roles.group.clone());
        self.cluster = self.cluster.take().or(roles.cluster.clone());
        if let ([_, positive], None, None) = (&model.classes[..], &self.positive, &self.trials) {
            self.positive = Some(positive.clone());
        }
    }

    /// The weights of either kind.
    pub(crate) fn weight_column(&self) -> Option<String> {
        self.weights.clone().or(self.sampling_weights.clone())
    }

    /// Whether anything is said that only a table can have.
    pub(super) fn names_a_column(&self) -> bool {
        let Self {
            target,
            formula,
            offset,
            trials,
            group,
            cluster,
            features,
            ignore,
            categorical,
            text,
            references,
            ..
        } = self;
        [target, formula, offset, trials, group, cluster].iter().any(|name| name.is_some())
            || [features, ignore, categorical, text].iter().any(|names| !names.is_empty())
            || !references.is_empty()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::Usage(message));
        if self.parsed_formula()?.is_some() && (self.target.is_some() || !self.features.is_empty()) {
            return refuse("a formula names the target and the features. Leave out --target and --features".into());
        }
        if self.weights.is_some() && self.sampling_weights.is_some() {
            return refuse("rows can have --weights or --sampling-weights, but not both".into());
        }
        match self.ngrams {
            Some(_) if self.text.is_empty() => refuse("--ngrams needs --text".into()),
            Some((least, most)) if least < 1 || least > most || most > MAX_NGRAM => {
                refuse(format!("--ngrams takes the fewest and then the most words of a phrase, from 1 to {MAX_NGRAM}"))
            }
            _ => Ok(()),
        }
    }
}
