//! Applies a model's design and coefficients to the batches of a table.

use super::effects::Effects;
use super::locate::{as_written, locator};
use super::reasons::Reasons;
use super::{Ask, Model, OnUnseen, Remarks, Scored};
use crate::design::{
    Cells, ClassIndex, Coding, Features, Input, Kind, Offset, RowColumns, RowFacts, TableDesign, Unseen,
};
use crate::error::{bad_input, counted, listed, quoted};
use crate::read::{Batch, Column, DateFormat, Parse, Table};
use crate::{Result, linalg};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct TableScorer<'a> {
    model: &'a Model,
    design: &'a TableDesign,
    table: &'a Table,
    ask: &'a Ask,
    /// The design's columns, then the kept ones, then those of `roles`.
    pub plan: Vec<(usize, Parse)>,
    /// The design's columns, as this table writes them.
    inputs: Vec<Input>,
    roles: RowColumns,
    classes: Option<ClassIndex<'a>>,
    pub effects: Effects<'a>,
    reasons: Option<Reasons>,
    unlabelled: AtomicUsize,
    /// For each variable, the rows that training had nothing to say about.
    unseen: Vec<AtomicUsize>,
}

impl<'a> TableScorer<'a> {
    pub fn new(model: &'a Model, design: &'a TableDesign, table: &'a Table, ask: &'a Ask) -> Result<Self> {
        let locate = locator(design, table, ask)?;
        let needed = design.columns.iter().map(|input| &input.name).chain(&design.roles.offset);
        let lacking = indexmap::IndexSet::<&String>::from_iter(needed.filter(|name| locate(name).is_none()));
        if !lacking.is_empty() {
            let has = if table.has_header() {
                format!("It has {}", listed(table.columns()))
            } else {
                "It has no header: add one".into()
            };
            bad_input!("{} lacks columns that the model needs: {}. {has}", table.name(), listed(lacking));
        }

        let date_format = ask.date_format.as_deref().map(DateFormat::given).transpose()?;
        let mut plan = Vec::new();
        let mut inputs = Vec::new();
        for input in &design.columns {
            let column = locate(&input.name).expect("checked above");
            let input = as_written(input, table, column, date_format.as_ref());
            plan.push((column, input.kind.parse()));
            inputs.push(input);
        }
        for column in table.find_all(&ask.keep)? {
            plan.push((
                column,
                table.data_type(column).filter(|_| ask.keeps_types).map_or(Parse::Verbatim, Parse::Stored),
            ));
        }
        let here =
            |name: &Option<String>| name.as_deref().and_then(&locate).map(|column| table.columns()[column].clone());
        let trained = &design.roles;
        let mut roles = RowColumns { offset: here(&trained.offset), ..RowColumns::default() };
        if ask.labels {
            roles.target = ask.target.clone().or(here(&trained.target)).or(trained.target.clone());
            roles.weights = here(&trained.weights);
            roles.trials = here(&trained.trials).or(trained.trials.clone());
        }
        plan.extend(roles.plan(table)?);
        let has_classes = roles.target.is_some() && roles.trials.is_none();
        Ok(Self {
            model,
            design,
            table,
            ask,
            plan,
            inputs,
            roles,
            classes: has_classes
                .then(|| ClassIndex::new(&model.classes, &model.design.labels.matching, table.dialect())),
            effects: Effects::new(model, design, table.bytes() as usize / 8),
            reasons: (ask.reasons > 0).then(|| Reasons::new(model, design, ask.reasons)).transpose()?,
            unlabelled: AtomicUsize::new(0),
            unseen: design.variables.iter().map(|_| AtomicUsize::new(0)).collect(),
        })
    }

    /// Removes the rows that are not to be scored, and returns the facts of the others.
    pub fn choose_rows(&self, batch: &mut Batch) -> Result<RowFacts> {
        let dialect = self.table.dialect();
        batch.remove_set_aside();
        let is_gap = |label: &str| {
            let is_class = || self.classes.as_ref().is_some_and(|classes| classes.find(label).is_some());
            dialect.is_token(label) || (self.model.design.labels.gaps.has_label(label, dialect) && !is_class())
        };
        self.unlabelled.fetch_add(self.roles.remove_unlabelled(batch, is_gap)?, Relaxed);
        self.check_strays(batch)?;
        let mut facts = self.roles.facts(batch, dialect)?;
        Offset::add_all(&self.design.offsets, batch, &mut facts.offsets)?;
        if let (Some(classes), Some(target)) = (&self.classes, &self.roles.target) {
            classes.recode(&facts.spellings, &mut facts.labels, |row| batch.place.of(row, target))?;
        }
        Ok(facts)
    }

    pub fn cells(&self, batch: &mut Batch) -> Result<Vec<Cells>> {
        self.design.cells(batch, &self.inputs, self.table.dialect())
    }

    pub fn logits(&self, terms: &[Features], offsets: Option<&[f64]>, batch: &Batch) -> Result<Vec<f64>> {
        let outputs = self.model.outputs();
        let mut logits = self.model.intercepts.repeat(batch.rows);
        for (logits, offset) in logits.chunks_mut(outputs).zip(offsets.into_iter().flatten()) {
            for z in logits {
                *z += offset;
            }
        }
        self.effects.add(terms.iter().enumerate(), &mut logits);
        if !linalg::sum(&logits).is_finite()
            && let Some(index) = logits.iter().position(|z| !z.is_finite())
        {
            bad_input!(
                "{}: there is no finite logit. Look for a gap, or for a huge value",
                batch.place.of_row(index / outputs)
            );
        }
        Ok(logits)
    }

    pub fn score(&self, mut batch: Batch) -> Result<Scored> {
        let facts = self.choose_rows(&mut batch)?;
        let (terms, unseen) = self.design.apply(self.cells(&mut batch)?, batch.rows);
        let logits = self.logits(&terms, facts.offsets.as_deref(), &batch)?;
        self.count_unseen(&unseen, &batch)?;
        Ok(Scored {
            reasons: self
                .reasons
                .iter()
                .flat_map(|reasons| reasons.of(&self.effects, &terms, &logits, self.model.outputs()))
                .collect(),
            logits,
            features: self
                .ask
                .features
                .iter()
                .map(|&feature| self.effects.values(&terms, feature, batch.rows))
                .collect(),
            kept: batch.columns.into_iter().skip(self.inputs.len()).take(self.ask.keep.len()).collect(),
            labels: facts.labels,
            minorities: facts.minorities,
            weights: facts.weights,
        })
    }

    /// Fails on a word among numbers, unless training took it for a gap.
    fn check_strays(&self, batch: &Batch) -> Result<()> {
        for (input, column) in self.inputs.iter().zip(&batch.columns) {
            let Column::Numbers(numbers) = column else { continue };
            for (number, cell) in &numbers.strays {
                let is_known = || input.strays.binary_search_by(|known| known.as_str().cmp(cell)).is_ok();
                let Some(row) = batch.place.row(*number).filter(|_| !is_known()) else { continue };
                let (expected, remedy) = match &input.kind {
                    Kind::Date(format) => (format!("a date like {}", format.pattern), "give its --date-format, "),
                    _ => ("a finite number".into(), ""),
                };
                let place = batch.place.of(row, &input.name);
                let cell = quoted(cell);
                bad_input!(
                    "{place}: {cell} is not {expected}, as in training. Correct it, {remedy}or mark it as missing with --na {cell}"
                );
            }
        }
        Ok(())
    }

    /// The column of a variable or, if it has several, its own name. Also what it can have that is new.
    fn describe(&self, variable: usize) -> (&String, &str) {
        let variable = &self.design.variables[variable];
        let mut columns = variable.source.columns();
        columns.dedup();
        let name = if let [column] = columns[..] { &self.inputs[column].name } else { &variable.name };
        (name, if matches!(variable.coding, Coding::Levels(_)) { "a level" } else { "a gap" })
    }

    pub fn count_unseen(&self, unseen: &[Unseen], batch: &Batch) -> Result<()> {
        if let (OnUnseen::Error, Some(first)) = (self.ask.unseen, unseen.iter().min_by_key(|unseen| unseen.rows[0])) {
            let (name, what) = self.describe(first.variable);
            let place = batch.place.of(first.rows[0] as usize, name);
            bad_input!(
                "{place}: this is {what} that training did not have. --unseen mean gives it the column's average effect"
            );
        }
        for Unseen { variable, rows } in unseen {
            self.unseen[*variable].fetch_add(rows.len(), Relaxed);
        }
        Ok(())
    }

    pub fn remarks(&self) -> Remarks {
        let mut remarks = Remarks::default();
        let unlabelled = self.unlabelled.load(Relaxed);
        if unlabelled > 0 {
            remarks.notes.push(format!("skipped {} with no target", counted(unlabelled, "row")));
        }
        for (variable, rows) in
            self.unseen.iter().map(|rows| rows.load(Relaxed)).enumerate().filter(|(_, rows)| *rows > 0)
        {
            let (name, what) = self.describe(variable);
            if !remarks.unseen.contains_key(name) {
                remarks.unseen.insert(name.clone(), rows);
                remarks.warnings.push(format!(
                    "{} with {what} in {} that training did not have got the column's average effect",
                    counted(rows, "row"),
                    quoted(name)
                ));
            }
        }
        remarks
    }
}
