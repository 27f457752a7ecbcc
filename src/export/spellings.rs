//! The texts that stand for each level, where there is no parser to match them by value.

use crate::design::{Kind, Levels, Matching, UNSEEN};
use crate::read::dialect::{MARKS_OF_GAPS, USUAL_GAPS, WORDS_FOR_GAPS};
use crate::read::{Dialect, instant};
use std::collections::BTreeMap;

/// In lower case.
pub fn gaps() -> impl Iterator<Item = &'static str> {
    USUAL_GAPS.into_iter().chain(MARKS_OF_GAPS).chain(WORDS_FOR_GAPS)
}

fn in_each_case(word: &str) -> [String; 3] {
    let first = word.chars().next().map_or(0, char::len_utf8);
    [word.into(), word.to_uppercase(), word[..first].to_uppercase() + &word[first..]]
}

/// Each level as training spelt it and as a database would print its value, and the gaps. The design itself says which
/// level each of those is.
pub fn of_levels(levels: &Levels, kind: &Kind, dialect: &Dialect) -> Vec<(String, i64)> {
    let mut cells = Vec::from_iter(gaps().chain(["true", "false", "t", "f"]).flat_map(in_each_case));
    cells.extend(["NaN", "0", "1", "0.0", "1.0"].map(String::from));
    for name in levels.spellings().map(|(name, _)| name).chain(dialect.missing_tokens.iter().map(String::as_str)) {
        cells.push(name.into());
        if let Some(value) = dialect.plain_value(name) {
            cells.extend([value.to_string(), format!("{value:?}")]);
        }
        if let Kind::Levels { matching: Matching::Date(format), .. } = kind
            && let Some(at) = format.days_or_iso(name).and_then(instant)
        {
            cells.extend([at.to_string(), format!("{at}+00"), format!("{at:?}"), format!("{at:?}Z")]);
            cells.extend(format.write(at));
        }
    }
    let mut found = BTreeMap::new();
    for cell in cells {
        let level = levels.of_cell(&cell, kind, dialect);
        if level != UNSEEN {
            found.insert(cell, i64::from(level));
        }
    }
    found.into_iter().collect()
}
