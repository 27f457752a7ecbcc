//! Which cells of a column are gaps, which are one level, and what the levels are called.

use super::{Cells, Hint, Judge, dates, rows_of};
use crate::design::{Gaps, Kind, LevelRule, Levels, MISSING, Matching, POOLED};
use crate::read::{Dialect, number};
use indexmap::IndexMap;
use rayon::prelude::*;
use std::borrow::Cow;

/// Whether these cells, none of which is a gap, are true and false in words, or in words and digits.
pub fn are_flags(cells: &Cells, dialect: &Dialect) -> bool {
    // An F alone is more likely a sex or a grade.
    let is_telling = |cell: &str| number::truth(cell).is_some_and(|truth| truth || cell.len() > 1);
    cells.iter().all(|(cell, _)| Matching::flag(cell, dialect).is_some())
        && cells.iter().any(|(cell, _)| is_telling(cell))
}

/// When two of these cells are the same, and which are gaps.
pub fn rules_of(cells: &Cells, hint: Hint, judge: &Judge) -> (Matching, Gaps) {
    let dialect = judge.dialect;
    let values = Vec::from_iter(cells.iter().copied().filter(|(cell, _)| !Gaps::AmongNumbers.has(cell, dialect)));
    let numbers = Vec::from_iter(values.iter().copied().filter(|(cell, _)| dialect.classify(cell).value().is_some()));
    let is_country = |cell: &str| cell.len() == 2 && cell.bytes().all(|byte| byte.is_ascii_uppercase());
    let gaps = if values.is_empty() {
        Gaps::AmongWords
    } else if numbers.len() == values.len() {
        Gaps::AmongNumbers
    } else if 2 * rows_of(&numbers) >= rows_of(&values) {
        Gaps::AmongCodes
    } else if values.iter().all(|(cell, _)| is_country(cell)) {
        Gaps::AmongCountries
    } else {
        Gaps::AmongWords
    };
    let matching = if are_flags(&values, dialect) {
        Matching::Flag
    } else if let Ok(Some(format)) =
        dates::pattern(&values, judge.date_format.as_ref(), gaps == Gaps::AmongNumbers, false)
    {
        Matching::Date(format)
    } else if matches!(hint, Hint::Strings | Hint::Categories) {
        Matching::Spelling
    } else {
        Matching::Value
    };
    (matching, gaps)
}

pub fn kind_of(cells: &Cells, hint: Hint, judge: &Judge) -> Kind {
    let (matching, gaps) = rules_of(cells, hint, judge);
    Kind::Levels { matching, gaps }
}

pub fn value_of(name: &str) -> Option<f64> {
    name.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Sorts as numbers if all are numbers, else as text.
pub fn sort_by_name<T: Send>(items: &mut [T], name: impl Fn(&T) -> &str + Sync) {
    items.par_sort_unstable_by(|a, b| name(a).cmp(name(b)));
    if items.iter().all(|item| value_of(name(item)).is_some()) {
        // The bits of a float, flipped so that they order as it does.
        let rank = |value: f64| if value < 0.0 { !value.to_bits() } else { value.to_bits() | 1 << 63 };
        items.sort_by_cached_key(|item| value_of(name(item)).map(rank));
    }
}

/// The levels of a column with these cells. Those with fewer rows than `min_count` are pooled.
pub fn levels_of(cells: &Cells, matching: &Matching, gaps: Gaps, dialect: &Dialect, min_count: usize) -> Levels {
    let mut missing_rows = 0;
    // Each key's shortest spelling, and its rows.
    let mut groups = IndexMap::<Cow<str>, (&str, usize), foldhash::fast::RandomState>::default();
    groups.reserve(cells.len());
    for &(cell, rows) in cells {
        if cell == MISSING || gaps.has(cell, dialect) {
            missing_rows += rows;
            continue;
        }
        let group = groups.entry(matching.key(cell, dialect)).or_insert((cell, 0));
        *group = (std::cmp::min_by_key(group.0, cell, |cell| (cell.len(), *cell)), group.1 + rows);
    }

    // Among words, a cell that looks like a number need not be one, and keeps its spelling.
    let keeps_spelling = *matching == Matching::Value && gaps != Gaps::AmongNumbers;
    let mut kept = Vec::new();
    let mut pooled = Vec::new();
    let mut pooled_rows = 0;
    for (key, (spelling, rows)) in groups {
        let name = if keeps_spelling { spelling.to_owned() } else { key.into_owned() };
        if rows < min_count || (min_count > 1 && name == POOLED) {
            pooled.push(name);
            pooled_rows += rows;
        } else {
            kept.push((name, rows));
        }
    }
    sort_by_name(&mut kept, |(name, _)| name);
    sort_by_name(&mut pooled, String::as_str);
    for (name, rows) in [(POOLED, pooled_rows), (MISSING, missing_rows)] {
        if rows > 0 {
            kept.push((name.into(), rows));
        }
    }
    let (names, rows): (Vec<String>, Vec<usize>) = kept.into_iter().unzip();
    Levels::new(names, &rows, LevelRule::Cells { pooled })
}
