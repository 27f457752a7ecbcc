//! A column that training reads: the first guess of its kind, and the verdict of all rows.

use super::ids::{self, Numbering};
use super::kind::{self, Doubt, Hint, Wanted};
use super::{Seen, count};
use crate::design::{Gaps, Input, Kind, Matching};
use crate::read::{Column, DateFormat, Dialect, Table, is_list_of_floats};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

/// How a column is read until its cells have been seen.
const UNKNOWN: Kind = Kind::Levels { matching: Matching::Value, gaps: Gaps::Empty };

/// What bears on the kinds of all columns.
pub struct Judge<'a> {
    pub dialect: &'a Dialect,
    /// The user's.
    pub date_format: Option<DateFormat>,
    /// Whether a gap drops its row or stops the reading, so that gaps must be known while it goes on.
    pub minds_gaps: bool,
}

/// A column that training reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// Its kind is the one to read it by.
    pub input: Input,
    pub hint: Hint,
    pub wanted: Wanted,
    /// Whether it is left out if it proves to be an id.
    may_be_id: bool,
    /// Whether its cells need only be hashed, once they look like an id's.
    pub may_be_hashed: bool,
    /// Whether its first rows look like an id's.
    pub is_likely_id: bool,
    is_named_as_id: bool,
    /// Whether the kind rests on all rows.
    is_settled: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Keep,
    Id,
    /// The candidate has changed.
    ReadAgain,
}

impl Judge<'_> {
    /// What a column seems to hold, by its type or else by its first rows.
    pub fn guess(&self, table: &Table, column: usize, wanted: Wanted) -> Kind {
        let data_type = table.data_type(column);
        match &data_type {
            _ if wanted == Wanted::Text => return Kind::Text,
            _ if wanted == Wanted::Levels => {}
            Some(list) if is_list_of_floats(list) => return Kind::Vector(table.list_length(column).unwrap_or(1)),
            Some(DataType::Boolean) => return Kind::Flag,
            Some(DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)) => {
                return Kind::Date(DateFormat::iso().clone());
            }
            Some(DataType::Time32(_) | DataType::Time64(_)) => return Kind::Date(DateFormat::time_of_day()),
            Some(number) if number.is_floating() || (number.is_numeric() && self.date_format.is_none()) => {
                return Kind::Number;
            }
            _ => {}
        }
        kind::decide(&count(&table.preview(column)), Hint::of(data_type.as_ref()), wanted, self, true)
            .unwrap_or(UNKNOWN)
    }
}

impl Candidate {
    pub fn new(table: &Table, column: usize, wanted: Wanted, may_be_id: bool, judge: &Judge) -> Self {
        let name = table.columns()[column].clone();
        let kind = judge.guess(table, column, wanted);
        let is_named_as_id = may_be_id && kind == Kind::Number && ids::is_id_name(&name);
        let is_likely_id = is_named_as_id && {
            let values =
                table.preview(column).into_iter().map(|cell| judge.dialect.classify(&cell).value().unwrap_or(f64::NAN));
            Numbering::of(&Vec::from_iter(values), true).is_id(&name)
        };
        Self {
            input: Input { name, kind, strays: Vec::new() },
            hint: Hint::of(table.data_type(column).as_ref()),
            wanted,
            may_be_id,
            may_be_hashed: may_be_id,
            is_likely_id,
            is_named_as_id,
            is_settled: false,
        }
    }

    /// A column that is to hold what it held for an earlier model.
    pub fn like(table: &Table, column: usize, earlier: &Kind, judge: &Judge) -> Self {
        let wanted = match earlier {
            Kind::Levels { .. } => Wanted::Levels,
            Kind::Text => Wanted::Text,
            _ => Wanted::Numbers,
        };
        let mut candidate = Self::new(table, column, wanted, false, judge);
        if earlier.is_numeric() && !(matches!(earlier, Kind::Date(_)) && judge.date_format.is_some()) {
            candidate.input.kind = earlier.clone();
            candidate.is_settled = true;
        }
        candidate
    }

    /// What a batch shows of it before any row is removed.
    pub fn look_at_all(&self, column: &Column) -> Seen {
        let mut seen = Seen::default();
        if let (Column::Numbers(numbers), Kind::Number, true) = (column, &self.input.kind, self.may_be_id) {
            seen.numbering = Numbering::of(&numbers.values, self.is_named_as_id);
        }
        seen
    }

    /// Corrects the kind by what all rows showed.
    pub fn judge(&mut self, seen: &mut Seen, judge: &Judge) -> Result<Verdict, Doubt> {
        match self.input.kind {
            Kind::Vector(_) | Kind::Text => Ok(Verdict::Keep),
            Kind::Levels { gaps, .. } => self.judge_text(seen, gaps, judge),
            Kind::Number | Kind::Flag | Kind::Date(_) => self.judge_numbers(seen),
        }
    }

    fn judge_numbers(&mut self, seen: &mut Seen) -> Result<Verdict, Doubt> {
        let kind = &mut self.input.kind;
        let is_doubtful = match kind {
            Kind::Number => seen.has_codes,
            Kind::Flag => seen.has_codes || seen.has_other_than_flags,
            _ => false,
        };
        if (is_doubtful || seen.stray.is_some()) && !self.is_settled {
            *kind = UNKNOWN;
            return Ok(Verdict::ReadAgain);
        } else if let Some(cell) = seen.stray.take() {
            return Err(Doubt::Stray { cell, among: if matches!(kind, Kind::Date(_)) { "dates" } else { "numbers" } });
        } else if seen.numbering.is_id(&self.input.name) {
            return Ok(Verdict::Id);
        }
        if *kind == Kind::Number && !seen.has_other_than_flags {
            *kind = Kind::Flag;
        }
        self.input.strays = seen.unused_strays.iter().cloned().collect();
        Ok(Verdict::Keep)
    }

    fn judge_text(&mut self, Seen { census, .. }: &Seen, assumed: Gaps, judge: &Judge) -> Result<Verdict, Doubt> {
        if self.is_settled {
            return Ok(Verdict::Keep);
        }
        let decided = kind::decide(&census.used(), self.hint, self.wanted, judge, false);
        if let (Ok(Kind::Levels { gaps, .. }), true) = (&decided, self.may_be_id)
            && ids::are_ids(census, *gaps, judge.dialect)
        {
            return Ok(Verdict::Id);
        } else if !census.hashed.is_empty() {
            self.may_be_hashed = false;
            return Ok(Verdict::ReadAgain);
        }
        self.input.kind = decided?;
        self.is_settled = match self.input.kind {
            Kind::Levels { gaps, .. } => {
                let differs = |cell: &str| gaps.has(cell, judge.dialect) != assumed.has(cell, judge.dialect);
                judge.minds_gaps && census.counted.iter().any(|(cell, _)| differs(cell))
            }
            _ => true,
        };
        Ok(if self.is_settled { Verdict::ReadAgain } else { Verdict::Keep })
    }
}
