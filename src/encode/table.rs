//! Reads a table for training. Each column's kind is guessed from the first rows and checked against all of them.
//! Where a guess was wrong, the table is read again.

use super::finish::{Blueprint, Products};
use super::notes::LeftOut;
use super::{ColumnOptions, Encoded, Missing, Reading, Staged, Survey, assemble, outline};
use crate::error::{bad_input, quoted};
use crate::matrix::{Matrix, Spill};
use crate::read::{self, Batch, DateFormat, Parse, Table};
use crate::schema::{Doubt, Judge, Verdict};
use crate::{Cancel, Error, Result};
use rayon::prelude::*;
use std::sync::Arc;

/// The rows of a table, on this machine or on others.
pub trait Rows {
    /// Reads and stages all of them.
    fn survey(&mut self, reading: &Reading) -> Result<Survey>;

    /// Which products of features occur in what was staged last.
    fn products(&mut self, blueprint: &Blueprint) -> Result<Products>;

    /// Finishes what was staged last.
    fn finish(&mut self, blueprint: &Blueprint) -> Result<Matrix>;
}

/// Rows on this machine.
pub struct Local<'a> {
    pub table: &'a Table,
    pub spill: &'a Arc<Spill>,
    pub cancel: &'a Cancel,
    pub staged: Option<Staged>,
}

impl Rows for Local<'_> {
    fn survey(&mut self, reading: &Reading) -> Result<Survey> {
        self.staged = None;
        let (survey, staged) = reading.read(self.table, self.spill, self.cancel)?;
        self.staged = Some(staged);
        Ok(survey)
    }

    fn products(&mut self, blueprint: &Blueprint) -> Result<Products> {
        Ok(blueprint.products(self.staged.as_ref().expect("staged rows")))
    }

    fn finish(&mut self, blueprint: &Blueprint) -> Result<Matrix> {
        blueprint.finish(self.staged.take().expect("staged rows"), self.spill)
    }
}

/// `table` gives the names and the first guesses.
pub fn encode(
    table: &Table,
    rows: &mut dyn Rows,
    options: &ColumnOptions,
    keep_f64: bool,
    cancel: &Cancel,
) -> Result<Encoded> {
    let date_format = options.date_format.as_deref().map(DateFormat::given).transpose()?;
    let judge = Judge { dialect: table.dialect(), date_format, minds_gaps: options.missing != Missing::Impute };
    let (mut reading, row_names) = outline::first_reading(table, options, &judge, keep_f64)?;
    let mut left_out = LeftOut { names: row_names, prose: Vec::new() };
    loop {
        let mut survey = rows.survey(&reading)?;
        let pairs = reading.candidates.par_iter_mut().zip(&mut survey.columns);
        let verdicts: Vec<_> = pairs.map(|(candidate, seen)| candidate.judge(seen, &judge)).collect();
        let mut reads_again = reading.target.judge(&survey.spellings, &judge);
        let mut is_id = vec![false; verdicts.len()];
        for (number, verdict) in verdicts.into_iter().enumerate() {
            let name = &reading.candidates[number].input.name;
            match verdict.map_err(|doubt| explain(table, name, doubt, cancel))? {
                Verdict::Keep => {}
                Verdict::ReadAgain => reads_again = true,
                Verdict::Id => {
                    is_id[number] = true;
                    left_out.add(name, &survey.columns[number].census);
                    // Rows may have been dropped for gaps in this column.
                    reads_again |= survey.incomplete > 0;
                }
            }
        }
        let kept = reading.outline.drop_terms(|mention| is_id[mention]);
        reading.candidates = kept.mentions.iter().map(|&old| reading.candidates[old].clone()).collect();
        if reads_again {
            continue;
        } else if let Some((_, place)) = survey.first_gaps.iter().find(|(candidate, _)| !is_id[*candidate]) {
            bad_input!("{place}: the value is missing. Fill it in, or use --missing impute or drop");
        }
        return assemble::assemble(table, rows, options, reading, (survey, kept), left_out);
    }
}

/// Finds where the doubtful cell of a column stands, and says what would settle it.
fn explain(table: &Table, column: &String, doubt: Doubt, cancel: &Cancel) -> Error {
    let name = quoted(column);
    let (cell, problem) = match &doubt {
        Doubt::Stray { cell, among } => {
            let remedies = format!(
                "mark it as missing with --na {}, or use --categorical {name} or --ignore {name}",
                quoted(cell)
            );
            (cell, format!("stands in a column of {among}. Correct it, {remedies}"))
        }
        Doubt::OtherDecimal(cell) => {
            let mark = char::from(table.dialect().mark().other().mark());
            (
                cell,
                format!(
                    "has another decimal mark than the file was read with. Use --decimal {mark} or --categorical {name}"
                ),
            )
        }
        Doubt::DateOrder { cell, patterns: [a, b] } => {
            (cell, format!("could be day-first or month-first. Use --date-format {a} or --date-format {b}"))
        }
    };
    let complain = |batch: Batch| {
        let text = batch.columns[0].text();
        match text.codes.iter().position(|&code| text.levels[code as usize] == *cell) {
            Some(row) => bad_input!("{}: {} {problem}", batch.place.of(row, column), quoted(cell)),
            None => Ok(()),
        }
    };
    let found =
        table.find(column).and_then(|column| read::scan(table.jobs(&[(column, Parse::Text)]), cancel, complain, Ok));
    found.err().unwrap_or_else(|| Error::Input(format!("column {name}: {} {problem}", quoted(cell))))
}
