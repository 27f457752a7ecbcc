//! Applies a model's encoder and coefficients to the batches of a table.

use super::locate::{columns_by_position, locator};
use super::{Ask, Model, Scored};
use crate::Result;
use crate::encode::{self, ClassNames, ColumnRule, Encoder, MISSING, POOLED, RowColumns, Rule};
use crate::error::{bad_input, counted, listed, quoted};
use crate::read::{Batch, Column, DateFormat, Parse, Table, Text};
use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Lookup<K> = foldhash::HashMap<K, usize>;

pub struct TableScorer<'a> {
    model: &'a Model,
    table: &'a dyn Table,
    /// The features' columns, then the kept ones, then those of `roles`.
    pub plan: Vec<(usize, Parse)>,
    terms: Vec<Term<'a>>,
    ask: &'a Ask,
    roles: RowColumns,
    unlabelled: AtomicUsize,
}

/// One column's part of the logit.
struct Term<'a> {
    column: Cow<'a, ColumnRule>,
    first_feature: usize,
    /// The level of each spelling, and of each value where levels are numbers.
    by_spelling: Lookup<&'a str>,
    by_value: Lookup<u64>,
    /// The column's mean effect in training, for each output.
    usual: Vec<f64>,
    /// Cells that got that effect.
    unseen: AtomicUsize,
}

impl<'a> Term<'a> {
    fn new(model: &Model, column: Cow<'a, ColumnRule>, first_feature: usize) -> Self {
        let (mut by_spelling, mut by_value, mut usual) = (Lookup::default(), Lookup::default(), Vec::new());
        if let Cow::Borrowed(ColumnRule { rule: Rule::Levels { levels, shares, pooled }, .. }) = column {
            by_spelling.extend(levels.iter().map(String::as_str).zip(0..));
            if let Some(&other) = by_spelling.get(POOLED) {
                by_spelling.extend(pooled.iter().map(|cell| (cell.as_str(), other)));
            }
            let whole = |cell: &str| encode::value_of(cell).filter(|value| value.abs() < 1e15);
            let numbers = levels
                .iter()
                .chain(pooled)
                .filter_map(|cell| Some((whole(cell)?.to_bits(), by_spelling[cell.as_str()])));
            by_value.extend(numbers);
            usual.extend(
                model.coefficients.iter().map(|w| crate::linalg::dot(&w[first_feature..][..shares.len()], shares)),
            );
        }
        Self { column, first_feature, by_spelling, by_value, usual, unseen: AtomicUsize::new(0) }
    }

    fn level(&self, cell: &str) -> Option<usize> {
        let spelt = self.by_spelling.get(if cell.is_empty() { MISSING } else { cell });
        // Programs differ in how they spell truth.
        let truths = [["true", "True", "TRUE"], ["false", "False", "FALSE"]];
        let spelt = spelt.or_else(|| {
            truths.iter().find(|all| all.contains(&cell))?.iter().find_map(|other| self.by_spelling.get(other))
        });
        // A column of codes may be saved as 2 in one file and as 2.0 in the next. But 02 is not 2.
        let padded = cell.len() > 1 && cell.starts_with('0') && !cell.contains('.');
        spelt.or_else(|| self.by_value.get(&encode::value_of(cell).filter(|_| !padded)?.to_bits())).copied()
    }
}

impl<'a> TableScorer<'a> {
    pub fn new(model: &'a Model, table: &'a dyn Table, ask: &'a Ask) -> Result<Self> {
        let (columns, mut roles) = match &model.encoder {
            Encoder::Table(encoder) => {
                (encoder.columns.iter().map(Cow::Borrowed).collect(), encoder.row_columns.clone())
            }
            Encoder::Array { .. } => (columns_by_position(model, table, ask)?, RowColumns::default()),
        };
        let locate = locator(&model.encoder, table, ask)?;
        let lacking: Vec<_> = columns
            .iter()
            .map(|column: &Cow<ColumnRule>| &column.name)
            .chain(&roles.offset)
            .filter(|name| locate(name).is_none())
            .collect();
        if !lacking.is_empty() {
            let has = if table.has_header() {
                format!("It has {}", listed(table.columns()))
            } else {
                "It has no header: add one".into()
            };
            bad_input!("{} lacks columns that the model needs: {}. {has}", table.name(), listed(lacking));
        }

        let (mut plan, mut terms, mut feature) = (Vec::new(), Vec::new(), 0);
        for column in columns {
            let parse = match &column.rule {
                Rule::Number { date_format, .. } => {
                    date_format.as_deref().and_then(DateFormat::new).map_or(Parse::Number, Parse::Date)
                }
                Rule::Levels { .. } => Parse::Text,
            };
            plan.push((locate(&column.name).expect("checked above"), parse));
            feature += column.width();
            terms.push(Term::new(model, column.clone(), feature - column.width()));
        }
        plan.extend(table.find_all(&Vec::from_iter(&ask.keep))?.into_iter().map(|column| (column, Parse::Verbatim)));
        let here =
            |name: &Option<String>| name.as_deref().and_then(&locate).map(|column| table.columns()[column].clone());
        roles = match ask.labels {
            false => RowColumns { offset: here(&roles.offset), ..RowColumns::default() },
            true => RowColumns {
                target: ask.target.clone().or(here(&roles.target)).or(roles.target),
                weights: here(&roles.weights),
                offset: here(&roles.offset),
                trials: here(&roles.trials).or(roles.trials),
            },
        };
        plan.extend(roles.plan(table)?);
        Ok(Self { model, table, plan, terms, ask, roles, unlabelled: AtomicUsize::new(0) })
    }

    pub fn score(&self, mut batch: Batch) -> Result<Scored> {
        self.roles.check_strays(&batch)?;
        for (term, column) in self.terms.iter().zip(&batch.columns) {
            if let Column::Numbers(numbers) = column
                && let Some((row, cell)) = &numbers.stray
            {
                let (place, cell) = (batch.place.numbered(*row, &term.column.name), quoted(cell));
                let expected = match &term.column.rule {
                    Rule::Number { date_format: Some(pattern), .. } => format!("a date like {pattern}"),
                    _ => "a finite number".into(),
                };
                bad_input!(
                    "{place}: {cell} is not {expected}, as in training. Correct it, or mark it as missing with --na {cell}"
                );
            }
        }
        let labelled = self.roles.labelled(&batch, self.table.style());
        if labelled.contains(&false) {
            self.unlabelled.fetch_add(labelled.iter().filter(|&&labelled| !labelled).count(), Relaxed);
            batch.retain(&labelled);
        }
        let mut facts = self.roles.facts(&batch)?;

        let outputs = self.model.outputs();
        let mut logits = vec![0.0; batch.rows * outputs];
        let levels: Vec<_> =
            self.terms.iter().zip(&batch.columns).map(|(term, column)| self.look_up(term, column)).collect();
        for (output, w) in self.model.coefficients.iter().enumerate() {
            let mut z = facts.offsets.clone().unwrap_or_else(|| vec![0.0; batch.rows]);
            for ((term, column), levels) in self.terms.iter().zip(&batch.columns).zip(&levels) {
                let w = &w[term.first_feature..];
                if let Rule::Number { mean, has_gaps, .. } = term.column.rule {
                    let gap = mean * w[0] + if has_gaps { w[1] } else { 0.0 };
                    z.iter_mut()
                        .zip(&column.numbers().values)
                        .for_each(|(z, x)| *z += if x.is_nan() { gap } else { x * w[0] });
                } else {
                    let effects: Vec<f64> =
                        levels.iter().map(|level| level.map_or(term.usual[output], |level| w[level])).collect();
                    z.iter_mut().zip(&column.text().codes).for_each(|(z, &code)| *z += effects[code as usize]);
                }
            }
            logits
                .iter_mut()
                .skip(output)
                .step_by(outputs)
                .zip(z)
                .for_each(|(out, z)| *out = z + self.model.intercepts[output]);
        }
        if let Some(index) = logits.iter().position(|z| !z.is_finite()) {
            let place = &batch.place;
            bad_input!(
                "{}, {} {}: there is no finite logit. Look for a gap, or for a huge value",
                place.file,
                place.unit,
                place.numbers[index / outputs]
            );
        }

        if let Some(target) = self.roles.target.as_ref().filter(|_| self.roles.trials.is_none()) {
            ClassNames(&self.model.classes)
                .recode(&facts.spellings, &mut facts.labels, |row| batch.place.of(row, target))?;
        }
        let values = |&feature: &usize| {
            let index = self.terms.partition_point(|term| term.first_feature < feature);
            let Rule::Number { mean, .. } = self.terms[index].column.rule else { panic!("the feature is not numeric") };
            batch.columns[index].numbers().values.iter().map(|&x| if x.is_nan() { mean } else { x }).collect()
        };
        let features = self.ask.features.iter().map(values).collect();
        let as_text = |column| if let Column::Text(text) = column { text } else { Text::default() };
        let kept = batch.columns.into_iter().skip(self.terms.len()).take(self.ask.keep.len()).map(as_text).collect();
        Ok(Scored { logits, kept, features, labels: facts.labels, weights: facts.weights })
    }

    /// The level of each distinct cell. Counts the cells that training has nothing to say about.
    fn look_up(&self, term: &Term, column: &Column) -> Vec<Option<usize>> {
        let (levels, unseen) = match (column, &term.column.rule) {
            (Column::Text(text), _) => {
                let levels: Vec<_> = text.levels.iter().map(|cell| term.level(cell)).collect();
                let unseen = text.codes.iter().filter(|&&code| levels[code as usize].is_none()).count();
                (levels, unseen)
            }
            (_, Rule::Number { has_gaps: true, .. }) => (Vec::new(), 0),
            (Column::Numbers(numbers), _) => (Vec::new(), numbers.values.iter().filter(|x| x.is_nan()).count()),
        };
        term.unseen.fetch_add(unseen, Relaxed);
        levels
    }

    pub fn notes(&self) -> Vec<String> {
        let unlabelled = Some(self.unlabelled.load(Relaxed)).filter(|&rows| rows > 0);
        let unseen = self.terms.iter().filter(|term| term.unseen.load(Relaxed) > 0).map(|term| {
            let what = if term.usual.is_empty() { "gap" } else { "new level" };
            format!(
                "{} in {} got the column's average effect",
                counted(term.unseen.load(Relaxed), what),
                quoted(&term.column.name)
            )
        });
        unlabelled
            .map(|rows| format!("skipped {} with no target", counted(rows, "row")))
            .into_iter()
            .chain(unseen)
            .collect()
    }
}
