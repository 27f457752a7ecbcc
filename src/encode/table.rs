//! Reads a table for training. Each column's kind is guessed from the first rows and checked against all of them.
//! Where a guess was wrong, the table is read again.

use super::finish::Blueprint;
use super::kind::{self, Doubt, Kind};
use super::stage::{Candidate, StagedBatch};
use super::survey::{Reading, Seen, Survey};
use super::{ColumnOptions, Encoded, RowColumns, assemble};
use crate::Cancel;
use crate::error::{bad_input, listed, quoted};
use crate::matrix::{Matrix, Spill};
use crate::read::{self, Batch, DateFormat, Parse, Table};
use crate::{Error, Result};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// The rows of a table, on this machine or on others.
pub trait Rows {
    /// Reads and stages all of them.
    fn survey(&mut self, reading: &Reading) -> Result<Survey>;

    /// Finishes what was staged last.
    fn finish(&mut self, blueprint: Blueprint) -> Result<Matrix>;
}

/// Rows on this machine.
pub struct Local<'a> {
    pub table: &'a dyn Table,
    pub spill: &'a Arc<Spill>,
    pub cancel: &'a Cancel,
    pub staged: (Survey, Vec<StagedBatch>),
}

impl Rows for Local<'_> {
    fn survey(&mut self, reading: &Reading) -> Result<Survey> {
        self.staged = Default::default();
        self.staged = reading.read(self.table, self.spill, self.cancel)?;
        Ok(self.staged.0.clone())
    }

    fn finish(&mut self, blueprint: Blueprint) -> Result<Matrix> {
        let (survey, batches) = std::mem::take(&mut self.staged);
        blueprint.finish(&survey, batches, self.spill)
    }
}

/// `table` gives the names and the first guesses.
pub fn encode(
    table: &dyn Table,
    rows: &mut dyn Rows,
    options: &ColumnOptions,
    keep_f64: bool,
    cancel: &Cancel,
) -> Result<Encoded> {
    let date_format = options.date_format.as_deref().map(|pattern| {
        DateFormat::new(pattern)
            .ok_or_else(|| Error::Usage(format!("{} is not a date format. An example is %d/%m/%Y", quoted(pattern))))
    });
    let reader =
        Reader { table, options, date_format: date_format.transpose()?, roles: row_columns(table, options)?, cancel };
    let mut reading =
        Reading { candidates: reader.candidates()?, roles: reader.roles.clone(), missing: options.missing, keep_f64 };
    let mut ids = Vec::new();
    loop {
        let mut survey = rows.survey(&reading)?;
        let verdicts: Vec<_> = reading
            .candidates
            .par_iter()
            .zip(&mut survey.columns)
            .map(|(candidate, seen)| reader.judge(candidate, seen))
            .collect();
        let mut again = false;
        for (candidate, verdict) in reading.candidates.iter_mut().zip(verdicts) {
            match verdict.map_err(|doubt| reader.explain(candidate, doubt))? {
                Verdict::Keep => {}
                Verdict::ReadAs(kind, settled) => {
                    (candidate.kind, candidate.settled, again) = (kind, settled, true);
                    candidate.may_be_id &= !settled;
                }
                Verdict::ReadInFull => (candidate.may_be_id, again) = (false, true),
                Verdict::Id => {
                    ids.push(candidate.name.clone());
                    // Rows may have been dropped for gaps in this column.
                    (candidate.kind, again) = (Kind::Serial, again || survey.incomplete > 0);
                }
            }
        }
        if !again {
            let note = (!ids.is_empty())
                .then(|| format!("left out as ids: {}. Name a column in --features to use it", listed(&ids)));
            return assemble::assemble(table, rows, options, reading, survey, Vec::from_iter(note));
        }
        let left_out: HashSet<&String> = ids.iter().collect();
        reading.candidates.retain(|candidate| !left_out.contains(&candidate.name));
    }
}

fn row_columns(table: &dyn Table, options: &ColumnOptions) -> Result<RowColumns> {
    let resolve = |name: &Option<String>| {
        name.as_ref().map(|name| Ok(table.columns()[table.find_all(&[name])?[0]].clone())).transpose()
    };
    let [target, weights, offset, trials] =
        [&options.target, &options.weights, &options.offset, &options.trials].map(resolve);
    let roles = RowColumns { target: target?, weights: weights?, offset: offset?, trials: trials? };
    if roles.target.is_none() {
        let distinct = |column: usize| table.preview(column).into_iter().collect::<HashSet<_>>().len();
        let mut likely: Vec<usize> = (0..table.columns().len()).filter(|&column| distinct(column) <= 10).collect();
        likely.sort_by_cached_key(|&column| (distinct(column) != 2, std::cmp::Reverse(column)));
        let names = if likely.is_empty() {
            listed(table.columns())
        } else {
            listed(likely.iter().map(|&column| &table.columns()[column]))
        };
        return Err(Error::Usage(format!("name the column to predict with --target. It could be {names}")));
    }
    Ok(roles)
}

struct Reader<'a> {
    table: &'a dyn Table,
    options: &'a ColumnOptions,
    date_format: Option<DateFormat>,
    roles: RowColumns,
    cancel: &'a Cancel,
}

enum Verdict {
    Keep,
    Id,
    /// Its cells were only hashed, but it is no id.
    ReadInFull,
    /// With whether that is final.
    ReadAs(Kind, bool),
}

impl Reader<'_> {
    fn candidates(&self) -> Result<Vec<Candidate>> {
        let (table, options) = (self.table, self.options);
        let find_all = |names: &[String]| table.find_all(&Vec::from_iter(names)).map(HashSet::<usize>::from_iter);
        let (chosen, ignored, categorical) =
            (find_all(&options.features)?, find_all(&options.ignore)?, find_all(&options.categorical)?);
        let taken: Vec<usize> = self.roles.plan(table)?.into_iter().map(|(column, _)| column).collect();
        if chosen.contains(&taken[0]) || taken[1..].contains(&taken[0]) {
            bad_input!(
                "{} is the target, so it cannot also be a feature, weight, offset or trials",
                quoted(&table.columns()[taken[0]])
            );
        }
        let is_used = |column: &usize| {
            !ignored.contains(column)
                && if chosen.is_empty() { !taken.contains(column) } else { chosen.contains(column) }
        };
        let candidate = |column: usize| {
            let (name, settled) =
                (table.columns()[column].clone(), categorical.contains(&column) || table.is_categorical(column));
            let kind = if settled { Kind::Levels } else { self.guess(column) };
            Candidate { name, column, kind, settled, may_be_id: !settled && options.features.is_empty() }
        };
        Ok((0..table.columns().len()).into_par_iter().with_min_len(64).filter(is_used).map(candidate).collect())
    }

    fn guess(&self, column: usize) -> Kind {
        let (preview, style) = (self.table.preview(column), self.table.style());
        let mut counts = BTreeMap::new();
        preview.iter().for_each(|cell| *counts.entry(cell.as_str()).or_insert(0) += 1);
        let kind = kind::decide(&Vec::from_iter(counts), style, self.date_format.as_ref()).unwrap_or(Kind::Levels);
        let values = || preview.iter().map(|cell| style.classify(cell).value().unwrap_or(f64::NAN)).collect::<Vec<_>>();
        let may_be_id = self.options.features.is_empty() && kind::is_id_name(&self.table.columns()[column]);
        if kind == Kind::Number && may_be_id && kind::are_serial(kind::runs(&values())) { Kind::Serial } else { kind }
    }

    fn judge(&self, candidate: &Candidate, seen: &mut Seen) -> Result<Verdict, Doubt> {
        Ok(match seen {
            _ if candidate.settled => Verdict::Keep,
            Seen::Number(facts) if facts.has_strays => Verdict::ReadAs(Kind::Levels, false),
            Seen::Number(_) => Verdict::Keep,
            Seen::Serial(values) => match kind::are_serial(std::mem::take(values)) {
                true => Verdict::Id,
                false => Verdict::ReadAs(Kind::Number, false),
            },
            Seen::Levels(levels) => {
                let cells: Vec<_> = levels.counted.iter().map(|(cell, rows)| (cell.as_str(), *rows)).collect();
                match kind::decide(&cells, self.table.style(), self.date_format.as_ref()) {
                    Ok(Kind::Levels) if candidate.may_be_id && levels.are_ids() => Verdict::Id,
                    _ if !levels.hashed.is_empty() => Verdict::ReadInFull,
                    Ok(Kind::Levels) => Verdict::Keep,
                    kind => Verdict::ReadAs(kind?, true),
                }
            }
        })
    }

    /// Finds where the doubtful cell stands, and says what would settle it.
    fn explain(&self, candidate: &Candidate, doubt: Doubt) -> Error {
        let name = quoted(&candidate.name);
        let (cell, problem) = match &doubt {
            Doubt::Stray { cell, among } => (
                cell,
                format!(
                    "stands in a column of {among}. Correct it, mark it as missing with --na {}, or use --categorical {name} or --ignore {name}",
                    quoted(cell)
                ),
            ),
            Doubt::OtherDecimal(cell) => {
                let mark = char::from(self.table.style().decimal.other().mark());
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
                Some(row) => bad_input!("{}: {} {problem}", batch.place.of(row, &candidate.name), quoted(cell)),
                None => Ok(()),
            }
        };
        let found = read::scan(self.table.jobs(&[(candidate.column, Parse::Text)]), self.cancel, complain, Ok);
        found.err().unwrap_or_else(|| Error::Input(format!("column {name}: {} {problem}", quoted(cell))))
    }
}
