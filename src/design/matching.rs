//! When two cells are the same level or class.

use crate::Result;
use crate::error::{bad_input, listed, quoted};
use crate::read::number::{self, Decimal};
use crate::read::{DateFormat, Dialect};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Past this size, f64 no longer tells whole numbers apart.
const LARGEST_EXACT: f64 = 1e15;

/// When two cells are the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matching {
    /// When they are spelt alike. This is for text that a format has typed as such.
    Spelling,
    /// Also when they are one number, as `2` and `2.0` are. `02` is not 2, and `4.10` is not 4.1.
    Value,
    /// When both are true or 1, or both are false or 0.
    Flag,
    /// When they are one instant.
    Date(DateFormat),
}

impl Matching {
    /// The spelling that all cells which are the same have in common.
    pub fn key<'a>(&self, cell: &'a str, dialect: &Dialect) -> Cow<'a, str> {
        let key = match self {
            Self::Spelling => None,
            Self::Value => number_key(cell, dialect),
            Self::Flag => Self::flag(cell, dialect).map(|flag| flag.to_string()),
            Self::Date(format) => format.days_or_iso(cell).and_then(|days| format.spell(days)),
        };
        key.map_or(cell.into(), Cow::Owned)
    }

    /// The value of a word for true or false, or of 1 or 0.
    pub fn flag(cell: &str, dialect: &Dialect) -> Option<bool> {
        match dialect.plain_value(cell) {
            Some(value) => (value == 0.0 || value == 1.0).then_some(value == 1.0),
            None => number::truth(cell),
        }
    }
}

/// Works on the digits, since f64 may not hold them all.
fn number_key(cell: &str, dialect: &Dialect) -> Option<String> {
    let value = dialect.plain_value(cell)?;
    if cell.contains(['e', 'E']) {
        // Without a sign in the exponent, it may be a hexadecimal code.
        return cell[1..].contains(['+', '-']).then(|| value.to_string());
    } else if value == 0.0 {
        return Some("0".into());
    }
    let cell = cell.strip_prefix('+').unwrap_or(cell);
    let (whole, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, ""));
    Some(if fraction.bytes().all(|digit| digit == b'0') { whole.into() } else { format!("{whole}.{fraction}") })
}

/// Finds the name that a cell stands for.
pub struct Lookup {
    by_key: HashMap<Box<str>, u32>,
    /// For cells that another program has saved: as `True` for `true` or 1, or as `2.50` for `2.5`.
    by_value: HashMap<u64, u32>,
}

impl Lookup {
    /// Each name comes with its number.
    pub fn new<'a>(names: impl Iterator<Item = (&'a str, u32)> + Clone, matching: &Matching) -> Self {
        let mut lookup = Self {
            by_key: names.clone().map(|(name, number)| (name.into(), number)).collect(),
            by_value: HashMap::default(),
        };
        // This dialect takes either mark.
        let lenient = Dialect { decimal: Some(Decimal::Comma), ..Dialect::default() };
        for dialect in [&Dialect::default(), &lenient] {
            for (name, number) in names.clone().filter(|(name, _)| dialect.decimal.is_none() || name.contains(',')) {
                if let Cow::Owned(key) = matching.key(name, dialect) {
                    lookup.by_key.entry(key.into()).or_insert(number);
                }
                if let Some(value) = Self::value(name, matching, dialect) {
                    lookup.by_value.entry(value).or_insert(number);
                }
            }
        }
        lookup
    }

    fn value(cell: &str, matching: &Matching, dialect: &Dialect) -> Option<u64> {
        if cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false") {
            return number::truth(cell).map(|flag| f64::from(flag).to_bits());
        }
        let value: f64 = number_key(cell, dialect)?.parse().ok()?;
        let counts = value.abs() < LARGEST_EXACT && (*matching != Matching::Spelling || value.fract() == 0.0);
        counts.then_some(value.to_bits())
    }

    pub fn find(&self, cell: &str, matching: &Matching, dialect: &Dialect) -> Option<u32> {
        let found = self.by_key.get(cell).or_else(|| self.by_key.get(&*matching.key(cell, dialect)));
        found.or_else(|| self.by_value.get(&Self::value(cell, matching, dialect)?)).copied()
    }
}

/// Finds the class of a label.
pub struct ClassIndex<'a> {
    classes: &'a [String],
    matching: &'a Matching,
    dialect: &'a Dialect,
    lookup: Lookup,
}

impl<'a> ClassIndex<'a> {
    /// `dialect` is that of the labels.
    pub fn new(classes: &'a [String], matching: &'a Matching, dialect: &'a Dialect) -> Self {
        Self { classes, matching, dialect, lookup: Lookup::new(classes.iter().map(String::as_str).zip(0..), matching) }
    }

    /// With two classes, letter case does not matter.
    pub fn find(&self, label: &str) -> Option<usize> {
        match self.lookup.find(label, self.matching, self.dialect) {
            Some(class) => Some(class as usize),
            None if self.classes.len() == 2 => {
                self.classes.iter().position(|class| class.to_lowercase() == label.to_lowercase())
            }
            None => None,
        }
    }

    /// Beside a class 1, both 0 and −1 mean the other class, unless the data has both.
    fn twin(&self, label: &str, spellings: &[String]) -> Option<usize> {
        let twin = match self.dialect.plain_value(label)? {
            0.0 => self.find("-1")?,
            -1.0 => self.find("0")?,
            _ => return None,
        };
        let is_free = spellings.iter().all(|spelling| self.find(spelling) != Some(twin));
        (is_free && self.classes.len() == 2 && self.find("1").is_some()).then_some(twin)
    }

    /// Turns each row's index into `spellings` into its class. `place` says where a row stands.
    pub fn recode(&self, spellings: &[String], labels: &mut [f32], place: impl Fn(usize) -> String) -> Result<()> {
        let mut class_of = vec![None; spellings.len()];
        for (row, label) in labels.iter_mut().enumerate() {
            let code = *label as usize;
            let spelling = &spellings[code];
            let Some(class) = class_of[code].or_else(|| self.find(spelling)).or_else(|| self.twin(spelling, spellings))
            else {
                bad_input!(
                    "{}: the label {} is not one of the model's, {}. Spell it as in training",
                    place(row),
                    quoted(spelling),
                    listed(self.classes)
                )
            };
            class_of[code] = Some(class);
            *label = class as f32;
        }
        Ok(())
    }
}
