//! Tells the user how a table was read.

use super::{Reading, Survey};
use crate::design::{Coding, Gaps, Kind, TableDesign};
use crate::error::{counted, listed, quoted};
use crate::read::Table;
use crate::schema::{Candidate, Census, Hint, Seen, Wanted};

/// The columns that were left out as ids.
pub struct LeftOut {
    pub names: Vec<String>,
    /// Those of them whose cells are several words.
    pub prose: Vec<String>,
}

impl LeftOut {
    pub fn add(&mut self, name: &str, census: &Census) {
        let sample = &census.counted[..census.counted.len().min(1_000)];
        let spaces: usize = sample.iter().map(|(cell, _)| cell.matches(' ').count()).sum();
        if spaces > sample.len() {
            self.prose.push(name.into());
        }
        self.names.push(name.into());
    }

    pub fn note(&self) -> Option<String> {
        let mut note = format!("left out as ids: {}. Name a column in --features to use it", listed(&self.names));
        if let Some(name) = self.prose.first() {
            note += &format!(". To learn from its words, use --text {}", quoted(name));
        }
        (!self.names.is_empty()).then_some(note)
    }
}

/// How many rows were read, and how many were not used.
pub fn of_rows(table: &Table, survey: &Survey) -> Vec<String> {
    let mut notes = vec![format!("read {} of {}", counted(survey.rows + survey.held_out, "row"), table.description())];
    if survey.held_out > 0 {
        notes[0] += &format!(", and held out {}", survey.held_out);
    }
    for (count, reason) in [(survey.unlabelled, "no target"), (survey.incomplete, "a gap")] {
        if count > 0 {
            notes.push(format!("skipped {} with {reason}", counted(count, "row")));
        }
    }
    notes
}

/// Which columns were read as something other than plain numbers. `columns` has what each candidate showed.
pub fn of_columns(reading: &Reading, columns: &[Seen]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut note = |what: &str, applies: &dyn Fn(&Candidate, &Seen) -> bool| {
        let pairs = reading.candidates.iter().zip(columns).filter(|(candidate, seen)| applies(candidate, seen));
        let names = listed(pairs.map(|(candidate, _)| &candidate.input.name));
        if !names.is_empty() {
            notes.push(format!("{what}: {names}"));
        }
    };
    let is_mostly_numbers = |candidate: &Candidate| {
        let is_numeric = matches!(candidate.input.kind, Kind::Levels { gaps, .. } if gaps >= Gaps::AmongCodes);
        is_numeric && candidate.wanted == Wanted::Anything
    };
    note("read as levels", &|candidate, _| {
        matches!(candidate.input.kind, Kind::Levels { .. }) && !is_mostly_numbers(candidate)
    });
    note(
        "read as levels, since words, leading zeros or the column's type make codes of its numbers",
        &|candidate, _| is_mostly_numbers(candidate),
    );
    note("read as dates, in days since 1970", &|candidate, _| matches!(candidate.input.kind, Kind::Date(_)));
    note("read as numbers, though they are stored as strings (--categorical makes levels)", &|candidate, _| {
        candidate.input.kind == Kind::Number && candidate.hint == Hint::Strings
    });
    note("read as numbers, without their separators and signs (5% is 0.05)", &|_, seen| seen.is_formatted);
    note("words that stand only in rows not trained on count as gaps in", &|candidate, _| {
        !candidate.input.strays.is_empty()
    });
    note("levels that differ only in letter case are kept apart in", &|candidate, seen| {
        let cells = || seen.census.counted.iter().filter(|(_, rows)| *rows > 0).map(|(cell, _)| cell);
        let is_spelt = matches!(&candidate.input.kind, Kind::Levels { matching, .. } if *matching != crate::design::Matching::Flag);
        is_spelt
            && cells().any(|cell| cell.contains(char::is_uppercase))
            && foldhash::HashSet::from_iter(cells().map(|cell| cell.to_lowercase())).len() < cells().count()
    });
    notes
}

pub fn of_variables(design: &TableDesign) -> Vec<String> {
    let mut notes = Vec::new();
    let mut filled = Vec::new();
    for variable in &design.variables {
        match &variable.coding {
            Coding::Numbers { has_gaps: true, .. } => filled.push(&variable.name),
            Coding::Words(vocabulary) => {
                let noun = if vocabulary.ngrams.1 > 1 { "phrase" } else { "word" };
                notes.push(format!(
                    "read as text: {}, with {}",
                    quoted(&variable.name),
                    counted(vocabulary.phrases.len(), noun)
                ));
            }
            _ => {}
        }
    }
    if !filled.is_empty() {
        notes.push(format!("gaps filled with the mean, and marked by a feature: {}", listed(filled)));
    }
    notes
}
