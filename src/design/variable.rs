//! A variable: a column or a function of columns, and how its values are coded as features.

use super::cache::Cache;
use super::matching::Lookup;
use super::{Expression, Input, Kind, Spline, UNSEEN, Vocabulary};
use crate::read::Dialect;
use serde::{Deserialize, Serialize};

/// The level of a gap, and the name of the feature that marks a missing number.
pub const MISSING: &str = "(missing)";
/// The level that rare levels are pooled into.
pub const POOLED: &str = "(other)";

/// A column, or a function of columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// The column's name, or the formula's text.
    pub name: String,
    /// Its value in each row.
    pub source: Expression,
    /// Its features.
    pub coding: Coding,
}

/// How a variable's values become features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coding {
    /// Dense features, and then one that marks a gap if training had any.
    /// They are the number itself, the numbers of a list, or a spline's values.
    Numbers {
        /// The mean of each dense feature, which stands in for a gap.
        means: Vec<f64>,
        /// Whether there is a mark.
        has_gaps: bool,
        /// The spline, if there is one.
        spline: Option<Spline>,
        /// Whether the features are numbered, as in `name[0]`.
        is_list: bool,
    },
    /// One feature for each level.
    Levels(Levels),
    /// One feature for each phrase.
    Words(Vocabulary),
}

/// The levels of a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Levels {
    /// In the features' order. That of gaps, if there is one, is last.
    pub names: Vec<String>,
    /// Each level's share of the training data. A new level gets the mean effect, weighted by these.
    pub shares: Vec<f64>,
    /// Which level a row has.
    pub rule: LevelRule,
    #[serde(skip)]
    lookup: Cache<Lookup>,
}

/// Which level a row has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LevelRule {
    /// The one that its cell names.
    Cells {
        /// The rare cells that count as the level `(other)`.
        pooled: Vec<String>,
    },
    /// The one that has its value, among these in order.
    Values(Vec<f64>),
    /// The number of these edges that are below its value.
    Bins(Vec<f64>),
}

impl Levels {
    /// `rows` has the number of rows of each level.
    pub fn new(names: Vec<String>, rows: &[usize], rule: LevelRule) -> Self {
        let total = rows.iter().sum::<usize>() as f64;
        Self::with_shares(names, rows.iter().map(|&rows| rows as f64 / total).collect(), rule)
    }

    /// The same, given the shares themselves.
    pub fn with_shares(names: Vec<String>, shares: Vec<f64>, rule: LevelRule) -> Self {
        Self { names, shares, rule, lookup: Cache::default() }
    }

    /// The level of a gap, or [`UNSEEN`].
    pub fn missing(&self) -> u32 {
        if self.names.last().is_some_and(|name| name == MISSING) { self.names.len() as u32 - 1 } else { UNSEEN }
    }

    /// Every spelling that training gave a level, with that level.
    pub fn spellings(&self) -> impl Iterator<Item = (&str, u32)> + Clone {
        let pooled = if let LevelRule::Cells { pooled } = &self.rule { &pooled[..] } else { &[] };
        let other = self.names.iter().rposition(|name| name == POOLED).map_or(UNSEEN, |level| level as u32);
        self.names.iter().map(String::as_str).zip(0..).chain(pooled.iter().map(move |cell| (cell.as_str(), other)))
    }

    /// The level of a cell of a column of this kind, or [`UNSEEN`].
    pub fn of_cell(&self, cell: &str, kind: &Kind, dialect: &Dialect) -> u32 {
        let Kind::Levels { matching, gaps } = kind else { panic!("the column holds no levels") };
        if gaps.has(cell, dialect) {
            return self.missing();
        }
        self.lookup.get(|| Lookup::new(self.spellings(), matching)).find(cell, matching, dialect).unwrap_or(UNSEEN)
    }

    /// The level of a number, or [`UNSEEN`].
    pub fn of_value(&self, value: f64) -> u32 {
        match &self.rule {
            _ if value.is_nan() => self.missing(),
            LevelRule::Bins(edges) => edges.partition_point(|&edge| edge < value) as u32,
            LevelRule::Values(values) => {
                let level = values.partition_point(|&known| known < value);
                if values.get(level) == Some(&value) { level as u32 } else { UNSEEN }
            }
            LevelRule::Cells { .. } => panic!("the levels are not numbers"),
        }
    }
}

impl Coding {
    /// A number as it is.
    pub fn number(mean: f64, has_gaps: bool) -> Self {
        Self::Numbers { means: vec![mean], has_gaps, spline: None, is_list: false }
    }

    /// The number of the features that have a value in most rows. They come first.
    pub fn dense_width(&self) -> usize {
        if let Self::Numbers { means, .. } = self { means.len() } else { 0 }
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        match self {
            Self::Numbers { means, has_gaps, .. } => means.len() + usize::from(*has_gaps),
            Self::Levels(levels) => levels.names.len(),
            Self::Words(vocabulary) => vocabulary.phrases.len(),
        }
    }
}

impl Variable {
    /// The name of one of its features.
    pub fn feature_name(&self, feature: usize) -> String {
        let name = &self.name;
        match &self.coding {
            Coding::Numbers { means, .. } if feature == means.len() => format!("{name}={MISSING}"),
            Coding::Numbers { is_list: true, .. } => format!("{name}[{feature}]"),
            Coding::Numbers { .. } => name.clone(),
            Coding::Levels(levels) => [name, "=", &levels.names[feature]].concat(),
            Coding::Words(vocabulary) => [name, "=", &vocabulary.phrases[feature]].concat(),
        }
    }

    pub(super) fn is_consistent(&self, inputs: &[Input]) -> bool {
        let is_numeric = self.source.is_numeric(inputs);
        match (&self.coding, self.source.kind(inputs)) {
            (Coding::Numbers { means, spline: None, is_list: true, .. }, Some(Kind::Vector(length))) => {
                means.len() == *length && *length > 0
            }
            (Coding::Numbers { means, spline: None, is_list, .. }, _) => is_numeric && means.len() == 1 && !is_list,
            (Coding::Numbers { means, spline: Some(spline), .. }, _) => {
                is_numeric && spline.is_consistent() && means.len() == spline.width()
            }
            (Coding::Levels(Levels { names, shares, rule, .. }), kind) => {
                let rule_fits = match rule {
                    LevelRule::Cells { .. } => matches!(kind, Some(Kind::Levels { .. })),
                    LevelRule::Values(values) => is_numeric && values.len() <= names.len(),
                    LevelRule::Bins(edges) => is_numeric && edges.len() < names.len(),
                };
                rule_fits && names.len() == shares.len()
            }
            (Coding::Words(Vocabulary { ngrams, phrases, idf, .. }), kind) => {
                kind == Some(&Kind::Text) && phrases.len() == idf.len() && ngrams.0 > 0
            }
        }
    }
}
