//! From the spellings of a target to sorted classes.

use super::levels::{self, sort_by_name, value_of};
use super::{Cells, Census, Hint, Judge, count, rows_of};
use crate::Result;
use crate::design::{ClassIndex, LabelRule};
use crate::error::{bad_input, listed, quoted};
use crate::read::{Dialect, Table};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The labels that training reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    /// What messages call it.
    pub name: String,
    pub rule: LabelRule,
    hint: Hint,
    is_typed: bool,
    is_settled: bool,
}

/// The rule for labels that have these spellings and no type.
pub fn label_rule(names: &[String]) -> LabelRule {
    let judge = Judge { dialect: &Dialect::default(), date_format: None, minds_gaps: true };
    let (matching, gaps) = levels::rules_of(&count(names), Hint::Values, &judge);
    LabelRule { matching, gaps, data_type: type_of(names).to_string() }
}

/// The type that loses nothing of these spellings.
fn type_of(names: &[String]) -> DataType {
    let is_whole = |name: &String| name.parse::<i64>().is_ok_and(|value| value.to_string() == *name);
    let is_float = |name: &String| value_of(name).is_some_and(|value| format!("{value:?}") == *name);
    if names.iter().all(|name| name.to_lowercase().parse::<bool>().is_ok()) {
        DataType::Boolean
    } else if names.iter().all(is_whole) {
        DataType::Int64
    } else if names.iter().all(is_float) {
        DataType::Float64
    } else {
        DataType::Utf8
    }
}

impl Target {
    /// A first guess, from a few rows.
    pub fn of_column(table: &Table, column: usize, judge: &Judge) -> Self {
        let stored = table.data_type(column);
        let hint = Hint::of(stored.as_ref());
        let (matching, gaps) = levels::rules_of(&count(&table.preview(column)), hint, judge);
        let data_type = match &stored {
            Some(DataType::Dictionary(_, values)) => values.to_string(),
            other => other.as_ref().unwrap_or(&DataType::Utf8).to_string(),
        };
        Self {
            name: format!("the target {}", quoted(&table.columns()[column])),
            rule: LabelRule { matching, gaps, data_type },
            hint,
            is_typed: stored.is_some(),
            is_settled: false,
        }
    }

    /// The labels of an array, with these distinct spellings.
    pub fn of_array(spellings: &[String]) -> Self {
        Self {
            name: "the target".into(),
            rule: label_rule(spellings),
            hint: Hint::Values,
            is_typed: false,
            is_settled: true,
        }
    }

    /// Corrects the rule by all labels. Returns whether that changes which rows have none.
    pub fn judge(&mut self, census: &Census, judge: &Judge) -> bool {
        if self.is_settled {
            return false;
        }
        let assumed = self.rule.gaps;
        (self.rule.matching, self.rule.gaps) = levels::rules_of(&census.used(), self.hint, judge);
        let differs =
            |label: &str| assumed.has_label(label, judge.dialect) != self.rule.gaps.has_label(label, judge.dialect);
        self.is_settled = census.counted.iter().any(|(label, _)| differs(label));
        self.is_settled
    }

    /// The classes in order, each under its commonest spelling, and how to read labels.
    pub fn classes(
        &self,
        spellings: &Cells,
        dialect: &Dialect,
        positive: Option<&str>,
    ) -> Result<(Vec<String>, LabelRule)> {
        let group_by = |key: &dyn Fn(&str) -> String| {
            let mut commonest = BTreeMap::<String, (usize, &str)>::new();
            for &(label, rows) in spellings {
                let entry = commonest.entry(key(label)).or_default();
                *entry = (rows, label).max(*entry);
            }
            Vec::from_iter(commonest.into_values().map(|(_, label)| (self.rule.matching.key(label, dialect), label)))
        };
        let mut groups = group_by(&|label| self.rule.matching.key(label, dialect).to_lowercase());
        if groups.len() != 2 {
            groups = group_by(&|label| self.rule.matching.key(label, dialect).into_owned());
        }
        sort_by_name(&mut groups, |(key, _)| key);
        let mut classes = Vec::from_iter(groups.iter().map(|(_, label)| label.to_string()));
        let values: Option<Vec<f64>> = groups.iter().map(|(key, _)| value_of(key)).collect();
        self.check(&classes, rows_of(spellings), values.is_some_and(|values| crate::design::has_fraction(&values)))?;

        if let Some(positive) = positive {
            let found = ClassIndex::new(&classes, &self.rule.matching, dialect).find(positive);
            let Some(class) = found.filter(|_| classes.len() == 2) else {
                bad_input!(
                    "--positive {} must name one of two classes, but {} has {}",
                    quoted(positive),
                    self.name,
                    listed(&classes)
                );
            };
            classes.swap(class, 1);
        }
        let mut rule = self.rule.clone();
        if !self.is_typed {
            rule.data_type = type_of(&classes).to_string();
        }
        Ok((classes, rule))
    }

    fn check(&self, classes: &[String], rows: usize, are_fractions: bool) -> Result<()> {
        let target = &self.name;
        let count = classes.len();
        let has_twin =
            |class: &&String| class.strip_suffix('.').is_some_and(|stem| classes.iter().any(|other| other == stem));
        if count == 0 {
            bad_input!("{target} has no labels: there are no rows, or every label is missing");
        } else if count == 1 {
            bad_input!(
                "{target} has a single class, {}. Training needs rows of more than one class",
                quoted(&classes[0])
            );
        } else if count > 20 && (are_fractions || count > rows / 2) {
            bad_input!(
                "{target} has {count} distinct values in {rows} rows, so it is a measurement or an id. The target must be a class"
            );
        } else if count <= 4
            && let Some(dotted) = classes.iter().find(has_twin)
        {
            bad_input!(
                "{target} has the label {} both with and without its final dot. Spell each class one way",
                quoted(dotted)
            );
        }
        Ok(())
    }
}
