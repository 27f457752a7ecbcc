//! The terms of a design, before anything has been learnt from the rows.

use crate::design::{Expression, Offset};
use serde::{Deserialize, Serialize};

/// A column that is read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mention {
    /// Its position in the table.
    pub column: usize,
    /// Whether `C(…)` reads it as levels.
    pub is_levels: bool,
    /// Whether anything is computed from it.
    pub needs_numbers: bool,
    /// Whether the user named it.
    pub is_named: bool,
}

/// How a variable is to be coded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wish {
    /// As suits what it holds.
    Plain,
    /// Each number is a level.
    Levels,
    /// A spline with this many features.
    Spline(usize),
    /// This many bins of about the same number of rows.
    Bins(usize),
}

/// A variable without its coding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    pub name: String,
    /// Its columns are numbers of mentions.
    pub source: Expression,
    pub wish: Wish,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub mentions: Vec<Mention>,
    pub variables: Vec<Draft>,
    /// The numbers of each term's variables, in order.
    pub terms: Vec<Vec<usize>>,
    pub offsets: Vec<Offset>,
}

/// The old numbers of what an outline has kept.
pub struct Kept {
    pub mentions: Vec<usize>,
    pub variables: Vec<usize>,
}

/// The numbers of the items that are used, and the new number of each of those.
fn renumber(is_used: &[bool]) -> (Vec<usize>, Vec<usize>) {
    let kept = Vec::from_iter((0..is_used.len()).filter(|&old| is_used[old]));
    let mut number_of = vec![0; is_used.len()];
    for (new, &old) in kept.iter().enumerate() {
        number_of[old] = new;
    }
    (kept, number_of)
}

impl Outline {
    /// One term for each of these columns. `names` are those of all columns.
    pub fn of_columns(columns: &[usize], names: &[String], is_named: bool) -> Self {
        let mut outline = Self::default();
        for (number, &column) in columns.iter().enumerate() {
            outline.mentions.push(Mention { column, is_levels: false, needs_numbers: false, is_named });
            outline.variables.push(Draft {
                name: names[column].clone(),
                source: Expression::Column(number),
                wish: Wish::Plain,
            });
            outline.terms.push(vec![number]);
        }
        outline
    }

    /// Drops the terms that read an unwanted mention, and then all that no term or offset uses.
    pub fn drop_terms(&mut self, is_unwanted: impl Fn(usize) -> bool) -> Kept {
        let is_dropped =
            Vec::from_iter(self.variables.iter().map(|draft| draft.source.columns().into_iter().any(&is_unwanted)));
        self.terms.retain(|term| !term.iter().any(|&variable| is_dropped[variable]));
        let mut is_used = vec![false; self.variables.len()];
        for &variable in self.terms.iter().flatten() {
            is_used[variable] = true;
        }
        let (variables, number_of) = renumber(&is_used);
        for variable in self.terms.iter_mut().flatten() {
            *variable = number_of[*variable];
        }
        let mut marks = is_used.into_iter();
        self.variables.retain(|_| marks.next() == Some(true));

        let of_offsets = self.offsets.iter_mut().map(|offset| &mut offset.source);
        let sources = Vec::from_iter(self.variables.iter_mut().map(|draft| &mut draft.source).chain(of_offsets));
        let mut is_read = vec![false; self.mentions.len()];
        for mention in sources.iter().flat_map(|source| source.columns()) {
            is_read[mention] = true;
        }
        let (mentions, number_of) = renumber(&is_read);
        for source in sources {
            source.renumber(&number_of);
        }
        self.mentions = mentions.iter().map(|&old| self.mentions[old].clone()).collect();
        Kept { mentions, variables }
    }
}
