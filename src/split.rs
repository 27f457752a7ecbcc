//! Splits any source into rows to train on and rows to hold out, with the same share of each class.

use crate::design::group_of;
use crate::matrix::Groups;
use crate::read::{self, Array, Batch, MAX_CLASSES, Parse, Source, Table};
use crate::schema::{Judge, Target};
use crate::{Cancel, ColumnOptions, Error, Result, linalg, random};
use indexmap::IndexSet;

/// Chooses rows as they come, by Chromy's sequential method. Each has the same chance, and the number that a class has
/// given is always within one of its share.
#[derive(Clone)]
struct Chooser {
    fraction: f64,
    seed: u32,
    strata: Vec<Stratum>,
    is_held_out: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct Stratum {
    rows: usize,
    held_out: usize,
    last_row: usize,
}

impl Chooser {
    /// A row without a class is of no use to either side, and stays.
    fn add_row(&mut self, class: Option<usize>) {
        let Some(class) = class else { return self.is_held_out.push(false) };
        if class >= self.strata.len() {
            self.strata.resize(class + 1, Stratum::default());
        }
        let row = self.is_held_out.len();
        let stratum = &mut self.strata[class];
        let before = self.fraction * stratum.rows as f64;
        let after = self.fraction * (stratum.rows + 1) as f64;
        // The count is rounded up with a chance that equals the fractional part of the share.
        let was_rounded_up = stratum.held_out > before as usize;
        let chance_of_rounding_up = match (after.floor() > before.floor(), was_rounded_up) {
            (false, false) => self.fraction / (1.0 - before.fract()),
            (false, true) => 1.0,
            (true, false) => 0.0,
            (true, true) => after.fract() / before.fract(),
        };
        let rounds_up = f64::from(random::uniform(self.seed, row)) < chance_of_rounding_up;
        let held_out = after as usize + usize::from(rounds_up);
        self.is_held_out.push(held_out > stratum.held_out);
        *stratum = Stratum { rows: stratum.rows + 1, held_out, last_row: row };
    }

    /// Every class keeps a row to train on.
    fn finish(mut self) -> Vec<bool> {
        for stratum in &self.strata {
            if stratum.rows > 0 && stratum.held_out == stratum.rows {
                self.is_held_out[stratum.last_row] = false;
            }
        }
        self.is_held_out
    }

    fn side_of_array(mut self, array: Array, takes_held_out: bool) -> Result<Array> {
        array.check_weights()?;
        let labels = array.labels.is_some().then(|| array.labels()).transpose()?;
        let weight = |row: usize| array.weights.as_ref().map_or(1.0, |weights| weights[row]);
        for row in 0..array.rows() {
            let class = labels.map_or(0, |labels| labels.codes[row] as usize);
            self.add_row((weight(row) > 0.0).then_some(class));
        }
        let is_held_out = self.finish();
        let weights = linalg::tabulate(array.rows(), |row| f64::from(is_held_out[row] == takes_held_out) * weight(row));
        Ok(Array { weights: Some(weights.into()), ..array })
    }

    /// Rows of one group go to the same side.
    fn sides_of_table(mut self, table: &Table, columns: &ColumnOptions) -> Result<[Source; 2]> {
        // For each part and each of its line numbers: whether that is a row of this table.
        let mut is_row: Vec<Vec<bool>> = Vec::new();
        let mut groups = Groups::default();
        let mut group_of_row = Vec::new();
        for_each_row(table, columns, |part, number, class, group| {
            is_row.resize(is_row.len().max(part + 1), Vec::new());
            is_row[part].resize(number, false);
            is_row[part].push(true);
            match (group, class) {
                (Some(group), Some(class)) => groups.add(group, class),
                (Some(_), None) => {}
                (None, _) => self.add_row(class),
            }
            group_of_row.extend(group);
        })?;
        let side_of = groups.deal(&[1.0 - self.fraction, self.fraction], 0, self.seed);
        let mut is_held_out = self.finish();
        is_held_out.extend(group_of_row.iter().map(|group| side_of.get(group) == Some(&1)));

        Ok([false, true].map(|takes_held_out| {
            let mut is_held_out = is_held_out.iter();
            let mut set_aside = is_row.clone();
            for mark in set_aside.iter_mut().flatten().filter(|is_row| **is_row) {
                *mark = is_held_out.next() != Some(&takes_held_out);
            }
            Source::Table(table.setting_aside(set_aside))
        }))
    }
}

/// Calls `visit(part, line number, class, group)` for each row in order. One without a label or a weight has no class.
fn for_each_row(
    table: &Table,
    columns: &ColumnOptions,
    mut visit: impl FnMut(usize, usize, Option<usize>, Option<u64>) + Send,
) -> Result<()> {
    // With trials the target is a count, and a row has both classes.
    let target = columns.target_name()?.filter(|_| columns.trials.is_none());
    let mut plan = Vec::new();
    let mut add_to_plan = |name: &Option<String>, parse: Parse| -> Result<Option<usize>> {
        let Some(name) = name else { return Ok(None) };
        plan.push((table.find(name)?, parse));
        Ok(Some(plan.len() - 1))
    };
    let labels = add_to_plan(&target, Parse::Text)?;
    let weights = add_to_plan(&columns.weight_column(), Parse::Number)?;
    let groups = add_to_plan(&columns.group, Parse::Text)?.zip(columns.group.as_ref());
    let dialect = table.dialect();
    let judge = Judge { dialect, date_format: None, minds_gaps: true };
    let labels = labels.map(|slot| (slot, Target::of_column(table, plan[slot].0, &judge).rule));

    let mut keys = IndexSet::<String>::new();
    read::scan(table.jobs(&plan), &Cancel::default(), Ok, |mut batch: Batch| {
        batch.remove_set_aside();
        let mut classes = vec![Some(0); batch.rows];
        if let Some((slot, rule)) = &labels {
            let text = batch.columns[*slot].text();
            let mut class_of = Vec::new();
            for label in &text.levels {
                // Training will refuse so many classes, so they need not be told apart.
                let class = if keys.len() > MAX_CLASSES {
                    0
                } else {
                    keys.insert_full(rule.matching.key(label, dialect).into()).0
                };
                class_of.push((!rule.gaps.has_label(label, dialect)).then_some(class));
            }
            classes = text.codes.iter().map(|&code| class_of[code as usize]).collect();
        }
        let groups = groups.map(|(slot, name)| group_of(&batch, &batch.columns[slot], name, dialect)).transpose()?;
        for (row, class) in classes.into_iter().enumerate() {
            let has_weight = weights.is_none_or(|slot| batch.columns[slot].numbers().values[row] > 0.0);
            let group = groups.as_ref().map(|groups| groups[row]);
            visit(batch.place.part, batch.place.numbers[row] as usize, class.filter(|_| has_weight), group);
        }
        Ok(())
    })
}

impl Source {
    /// The rows to train on, and about `fraction` of all rows to hold out. Training sees nothing of the latter.
    /// An array is split by class. For a table, that needs [`Self::split_by_class`].
    pub fn split(&self, fraction: f64, seed: u64) -> Result<[Source; 2]> {
        self.split_by_class(fraction, seed, &ColumnOptions::default())
    }

    /// As [`Self::split`], with `fraction` of each class of a table's target, and with each group on one side.
    /// Every class keeps a row to train on.
    pub fn split_by_class(&self, fraction: f64, seed: u64, columns: &ColumnOptions) -> Result<[Source; 2]> {
        if !(fraction > 0.0 && fraction < 1.0) {
            return Err(Error::Usage("--holdout must be between 0 and 1".into()));
        }
        let seed = random::derive(seed, u32::MAX);
        let chooser = Chooser { fraction, seed, strata: Vec::new(), is_held_out: Vec::new() };
        if let Self::Table(table) = self {
            return chooser.sides_of_table(table, columns);
        }
        let side = |takes_held_out: bool| {
            let chooser = chooser.clone();
            self.reweighed(move |array| chooser.clone().side_of_array(array, takes_held_out))
        };
        Ok([side(false)?, side(true)?])
    }
}
