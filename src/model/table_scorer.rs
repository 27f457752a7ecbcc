//! Applies a model's encoder and coefficients to the batches of a table.

use super::locate::{columns_by_position, locator};
use super::term::{Term, add_numbers};
use super::{Ask, Model, Scored};
use crate::encode::{ClassNames, ColumnRule, Encoder, RowColumns, Rule};
use crate::error::{bad_input, counted, listed, quoted};
use crate::read::{Batch, Column, DateFormat, Parse, Table, Text};
use crate::{Result, linalg};
use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
        let logits = self.logits(&mut batch, facts.offsets.as_deref());
        if !linalg::sum(&logits).is_finite()
            && let Some(index) = logits.iter().position(|z| !z.is_finite())
        {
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
            batch.columns[index].numbers().values.clone()
        };
        let features = self.ask.features.iter().map(values).collect();
        let as_text = |column| if let Column::Text(text) = column { text } else { Text::default() };
        let kept = batch.columns.into_iter().skip(self.terms.len()).take(self.ask.keep.len()).map(as_text).collect();
        Ok(Scored {
            logits,
            kept,
            features,
            labels: facts.labels,
            minorities: facts.minorities,
            weights: facts.weights,
        })
    }

    /// Also fills the gaps of the numeric columns.
    fn logits(&self, batch: &mut Batch, offsets: Option<&[f64]>) -> Vec<f64> {
        let (coefficients, outputs) = (&self.model.coefficients, self.model.outputs());
        let mut logits = self.model.intercepts.repeat(batch.rows);
        if let Some(offsets) = offsets {
            logits.chunks_mut(outputs).zip(offsets).for_each(|(z, offset)| z.iter_mut().for_each(|z| *z += offset));
        }
        let mut numeric = Vec::new();
        for (term, column) in self.terms.iter().zip(&mut batch.columns) {
            match column {
                Column::Text(text) => term.add_levels(text, coefficients, &mut logits),
                Column::Numbers(numbers) => {
                    term.fill_gaps(&mut numbers.values, coefficients, &mut logits);
                    numeric.push((term.first_feature, &numbers.values[..]));
                }
            }
        }
        fearless_simd::dispatch!(crate::simd::level(), _ => add_numbers(&numeric, coefficients, &mut logits));
        logits
    }

    pub fn notes(&self) -> Vec<String> {
        let unlabelled = Some(self.unlabelled.load(Relaxed)).filter(|&rows| rows > 0);
        let unseen = self.terms.iter().filter_map(Term::note);
        unlabelled
            .map(|rows| format!("skipped {} with no target", counted(rows, "row")))
            .into_iter()
            .chain(unseen)
            .collect()
    }
}
