//! How data becomes features. A design is plain data, which the model keeps: training and prediction both apply it.
//!
//! Columns give the cells of each variable, and those give the features of each term.

mod apply;
mod cache;
mod expression;
mod features;
mod input;
mod interaction;
mod join;
mod matching;
mod roles;
mod spline;
mod variable;
mod words;

pub use apply::{Cells, Unseen};
pub use expression::{Expression, Function, Operator};
pub use features::{Entries, Features, Piece, Slab, UNSEEN, sparse_rows};
pub use input::{Gaps, Input, Kind};
pub use interaction::Combinations;
pub use join::join;
pub use matching::{ClassIndex, Matching};
pub use roles::{RowColumns, RowFacts, TrialTotals, group_of, has_fraction};
pub use spline::Spline;
pub use variable::{Coding, LevelRule, Levels, MISSING, POOLED, Variable};
pub use words::{Counts, Ngrams, Vocabulary};

use crate::read::Dialect;
use serde::de::Error;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How data becomes features and classes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Design {
    /// Where the features come from.
    #[serde(flatten)]
    pub layout: Layout,
    /// How labels are read.
    pub labels: LabelRule,
}

/// Reads the JSON twice, which for a wide table is much quicker than holding all of it until its kind is known.
impl<'de> Deserialize<'de> for Design {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            kind: String,
            labels: LabelRule,
            first_index: Option<u32>,
        }
        let json = Box::<serde_json::value::RawValue>::deserialize(deserializer)?;
        let Head { kind, labels, first_index } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let layout = match kind.as_str() {
            "array" => Layout::Array { first_index },
            _ => Layout::Table(serde_json::from_str(json.get()).map_err(D::Error::custom)?),
        };
        Ok(Self { layout, labels })
    }
}

/// Where the features come from.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Layout {
    /// Each column is a feature.
    Array {
        /// The index of the first feature, if training read LIBSVM text.
        first_index: Option<u32>,
    },
    /// Columns are found by name.
    Table(Box<TableDesign>),
}

/// How labels are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelRule {
    /// When two labels are one class.
    pub matching: Matching,
    /// Which labels mean that a row has none.
    pub gaps: Gaps,
    /// The labels' type, by Arrow's name for it.
    pub data_type: String,
}

/// The design of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableDesign {
    /// Whether the training file named its columns.
    pub header: bool,
    /// The number of columns that it had.
    pub width: usize,
    /// How it wrote numbers and gaps.
    pub dialect: Dialect,
    /// The columns that describe a row, not its features.
    pub roles: RowColumns,
    /// The formula, if there was one.
    pub formula: Option<String>,
    /// The columns that variables and offsets read.
    pub columns: Vec<Input>,
    /// What the terms are made of.
    pub variables: Vec<Variable>,
    /// In the features' order.
    pub terms: Vec<Term>,
    /// These are added to the logit.
    pub offsets: Vec<Offset>,
    /// The columns that were left out as ids.
    pub left_out: Vec<String>,
}

/// An `offset(…)` of a formula.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offset {
    /// As the formula has it.
    pub name: String,
    /// Its value.
    pub source: Expression,
}

/// Consecutive features. The dense ones come first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    /// The features of the variable with this number.
    Main(usize),
    /// Products of the features of several.
    Interaction(Combinations),
}

/// Where a term's features lie among all.
#[derive(Clone, Debug)]
pub struct Span {
    /// Those that have a value in most rows.
    pub dense: Range<usize>,
    /// The others, which follow them.
    pub sparse: Range<usize>,
}

impl Span {
    /// Both sorts.
    pub fn all(&self) -> Range<usize> {
        self.dense.start..self.sparse.end
    }
}

impl Design {
    /// The design of a table, if it is one.
    pub fn table(&self) -> Option<&TableDesign> {
        if let Layout::Table(table) = &self.layout { Some(table) } else { None }
    }

    /// The index of the first feature in LIBSVM text, if training showed it.
    pub fn first_index(&self) -> Option<u32> {
        if let Layout::Array { first_index } = self.layout { first_index } else { None }
    }

    /// Stands for a feature that has no name.
    pub fn index_of(&self, feature: usize) -> usize {
        feature + self.first_index().unwrap_or(1) as usize
    }
}

impl Term {
    /// Its products, unless it has one variable.
    pub fn interaction(&self) -> Option<&Combinations> {
        if let Self::Interaction(combinations) = self { Some(combinations) } else { None }
    }

    /// The numbers of its variables.
    pub fn variables(&self) -> &[usize] {
        match self {
            Self::Main(variable) => std::slice::from_ref(variable),
            Self::Interaction(combinations) => &combinations.variables,
        }
    }
}

impl TableDesign {
    /// One for each term.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::with_capacity(self.terms.len());
        let mut first = 0;
        for term in &self.terms {
            let (dense, width) = match term {
                Term::Main(variable) => {
                    let coding = &self.variables[*variable].coding;
                    (coding.dense_width(), coding.width())
                }
                Term::Interaction(combinations) => {
                    (combinations.dense_width(&self.variables), combinations.factors.len())
                }
            };
            spans.push(Span { dense: first..first + dense, sparse: first + dense..first + width });
            first += width;
        }
        spans
    }

    /// As a formula would have it.
    pub fn term_name(&self, term: &Term) -> String {
        Vec::from_iter(term.variables().iter().map(|&variable| self.variables[variable].name.as_str())).join(":")
    }

    /// The names of all features, in order.
    pub fn feature_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for term in &self.terms {
            match term {
                Term::Main(variable) => {
                    let variable = &self.variables[*variable];
                    names.extend((0..variable.coding.width()).map(|feature| variable.feature_name(feature)));
                }
                Term::Interaction(combinations) => names.extend(combinations.names(&self.variables)),
            }
        }
        names
    }

    /// The names of the columns that prediction needs, each once.
    pub fn column_names(&self) -> Vec<String> {
        indexmap::IndexSet::<&String>::from_iter(self.columns.iter().map(|input| &input.name))
            .into_iter()
            .cloned()
            .collect()
    }

    /// Whether anything is added to the logit.
    pub fn has_offset(&self) -> bool {
        self.roles.offset.is_some() || !self.offsets.is_empty()
    }

    /// Whether its features are the numbers of its columns, so that an array can stand in for them.
    pub fn takes_arrays(&self) -> bool {
        let is_plain = |term: &Term| {
            let Term::Main(variable) = term else { return false };
            let Variable { source, coding, .. } = &self.variables[*variable];
            matches!((source, coding), (Expression::Column(_), Coding::Numbers { has_gaps: false, spline: None, .. }))
        };
        self.terms.iter().all(is_plain) && !self.has_offset()
    }

    /// Whether every number in it refers to something of the right sort, so that it can be applied.
    pub fn is_consistent(&self) -> bool {
        let mut is_main = vec![false; self.variables.len()];
        let term_fits = |term: &Term| match term {
            Term::Main(variable) => is_main.get_mut(*variable).is_some_and(|seen| !std::mem::replace(seen, true)),
            Term::Interaction(combinations) => combinations.is_consistent(&self.variables),
        };
        self.variables.iter().all(|variable| variable.is_consistent(&self.columns))
            && self.offsets.iter().all(|offset| offset.source.is_numeric(&self.columns))
            && self.terms.iter().all(term_fits)
    }
}
