//! Named columns, from one file or from several parts.

use super::folder::Key;
use super::part::{PREVIEW_ROWS, Part};
use super::{Batch, Column, Decimal, Dialect, Job, Jobs, NameIndex, Parse, ReadOptions, Text};
use crate::error::{bad_input, counted, listed, quoted};
use crate::{Error, Result};
use arrow_schema::DataType;
use indexmap::IndexSet;
use std::sync::Arc;

/// Named columns that can be read any number of times.
#[derive(Clone)]
pub struct Table {
    members: Arc<[Member]>,
    /// The columns of all parts.
    names: Arc<[String]>,
    pub(super) dialect: Dialect,
    pub(super) note: Option<String>,
    /// For each part and each of its line or row numbers: whether a split has given that row to its other side.
    set_aside: Arc<[Vec<bool>]>,
}

struct Member {
    part: Box<dyn Part>,
    /// One for each of the table's columns.
    origins: Vec<Origin>,
}

/// Where one part has a column.
#[derive(Clone)]
enum Origin {
    Column(usize),
    /// The value in the name of a `key=value` folder.
    Folder(String),
    Absent,
}

impl Table {
    /// Each part comes with the keys of its folders.
    pub(super) fn new(parts: Vec<(Box<dyn Part>, Vec<Key>)>, options: &ReadOptions) -> Self {
        let mut names = IndexSet::<String, foldhash::fast::RandomState>::default();
        for (part, _) in &parts {
            for name in part.columns() {
                if !names.contains(name) {
                    names.insert(name.clone());
                }
            }
        }
        // A key above the named folder is a column only if it tells parts apart, or if a model needs it.
        for key in parts.iter().flat_map(|(_, keys)| keys) {
            let differs = parts[0].1.iter().any(|first| first.name == key.name && first.value != key.value);
            if key.is_inside || differs || options.expected_names.iter().flatten().any(|name| *name == key.name) {
                names.insert(key.name.clone());
            }
        }
        let first = &parts[0].0;
        let dialect = Dialect {
            delimiter: first.delimiter().filter(|_| first.columns().len() > 1).map(char::from),
            decimal: options.decimal,
            missing_tokens: options.missing_tokens.clone(),
        };
        let mut members = Vec::new();
        for (part, keys) in parts {
            let mut origins = vec![Origin::Absent; names.len()];
            for key in keys {
                if let Some(column) = names.get_index_of(&key.name) {
                    origins[column] = Origin::Folder(key.value);
                }
            }
            for (position, name) in part.columns().iter().enumerate() {
                origins[names.get_index_of(name).expect("all names")] = Origin::Column(position);
            }
            members.push(Member { part, origins });
        }
        Self {
            members: members.into(),
            names: names.into_iter().collect(),
            dialect,
            note: None,
            set_aside: Arc::new([]),
        }
    }

    /// The same table, with these rows set aside too.
    pub(crate) fn setting_aside(&self, mut set_aside: Vec<Vec<bool>>) -> Self {
        set_aside.resize(self.members.len(), Vec::new());
        for (marks, earlier) in set_aside.iter_mut().zip(self.set_aside.iter()) {
            marks.resize(marks.len().max(earlier.len()), false);
            for (mark, earlier) in marks.iter_mut().zip(earlier) {
                *mark |= earlier;
            }
        }
        Self { set_aside: set_aside.into(), ..self.clone() }
    }

    /// The name of the first file.
    pub fn name(&self) -> &str {
        self.members[0].part.name()
    }

    /// The columns' names. Without a header they are `1`, `2`, …
    pub fn columns(&self) -> &[String] {
        &self.names
    }

    /// Whether the names came from the file.
    pub fn has_header(&self) -> bool {
        self.members[0].part.has_header()
    }

    /// How numbers and gaps are written.
    pub fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    /// The format, and what was found out about it, in a few words.
    pub fn description(&self) -> String {
        let mut description = self.members[0].part.description();
        if self.dialect.mark() == Decimal::Comma {
            description += ", with decimal commas";
        }
        if self.members.len() > 1 {
            description += &format!(", in {}", counted(self.members.len(), "file"));
        }
        description
    }

    /// About its size, as it is stored.
    pub fn bytes(&self) -> u64 {
        self.members.iter().map(|member| member.part.bytes()).sum()
    }

    /// The parts that store a column, each with its position there.
    fn stores(&self, column: usize) -> impl Iterator<Item = (&dyn Part, usize)> {
        self.members.iter().filter_map(move |member| match member.origins[column] {
            Origin::Column(position) => Some((&*member.part, position)),
            _ => None,
        })
    }

    pub(super) fn is_in_all_parts(&self, column: usize) -> bool {
        self.stores(column).count() == self.members.len()
    }

    /// The type that the parts give a column. `None` for text, and where they disagree.
    pub fn data_type(&self, column: usize) -> Option<DataType> {
        let mut common = DataType::Null;
        for member in self.members.iter() {
            match member.origins[column] {
                Origin::Column(position) => {
                    common = super::arrow::common_type(&common, member.part.data_type(position)?)?
                }
                Origin::Folder(_) => return None,
                Origin::Absent => {}
            }
        }
        Some(common)
    }

    /// A column's first few cells, for a first guess of what it holds.
    pub fn preview(&self, column: usize) -> Vec<String> {
        let mut cells = Vec::new();
        for member in self.members.iter() {
            match &member.origins[column] {
                _ if cells.len() >= PREVIEW_ROWS => break,
                Origin::Column(position) => cells.extend(member.part.preview(*position)),
                Origin::Folder(value) => cells.push(value.clone()),
                Origin::Absent => {}
            }
        }
        cells
    }

    /// The length of a column's first list that is not empty.
    pub fn list_length(&self, column: usize) -> Option<usize> {
        self.stores(column).find_map(|(part, position)| part.list_length(position))
    }

    /// Reads these columns, each in a given way. A column may be named twice.
    pub fn jobs<'a>(&'a self, plan: &'a [(usize, Parse)]) -> Jobs<'a> {
        if let Some(error) = self.lacking(plan) {
            return Box::new(std::iter::once(Err(error)));
        }
        Box::new(self.members.iter().enumerate().flat_map(move |(number, member)| {
            let mut own_plan = Vec::new();
            for (column, parse) in plan {
                if let Origin::Column(position) = member.origins[*column] {
                    own_plan.push((position, parse.clone()));
                }
            }
            let completed = move |job: Job<'a>| -> Job<'a> {
                Box::new(move |emit| job(&mut |batch| emit(self.complete(batch, number, plan))))
            };
            member.part.jobs(own_plan.into(), &self.dialect).map(move |job| job.map(completed))
        }))
    }

    fn lacking(&self, plan: &[(usize, Parse)]) -> Option<Error> {
        for member in self.members.iter() {
            let absent = plan.iter().filter(|(column, _)| matches!(member.origins[*column], Origin::Absent));
            let names = listed(absent.map(|(column, _)| &self.names[*column]));
            if !names.is_empty() {
                return Some(Error::Input(format!(
                    "{} has the columns {}, and lacks {names}. Every part needs the columns that are used: add them, or leave them out with --ignore",
                    member.part.name(),
                    listed(member.part.columns())
                )));
            }
        }
        None
    }

    /// Adds the columns that folders give, and marks the rows that are set aside.
    fn complete(&self, mut batch: Batch, part: usize, plan: &[(usize, Parse)]) -> Batch {
        batch.place.part = part;
        for (slot, (column, parse)) in plan.iter().enumerate() {
            if let Origin::Folder(value) = &self.members[part].origins[*column] {
                let text = Text { codes: vec![0; batch.rows], levels: vec![super::batch::tidy(value)] };
                batch.columns.insert(slot, Column::of_text(text, parse, &self.dialect, &batch.place));
            }
        }
        if let Some(marks) = self.set_aside.get(part) {
            let is_set_aside = |&number: &u64| marks.get(number as usize) == Some(&true);
            batch.set_aside = batch.place.numbers.iter().map(is_set_aside).collect();
        }
        batch
    }

    /// The position of a column. `last` is the last one that is stored, unless one is called that.
    pub fn find(&self, name: &String) -> Result<usize> {
        Ok(self.find_all([name])?[0])
    }

    /// The same for several.
    pub fn find_all<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<usize>> {
        let index = std::cell::LazyCell::new(|| NameIndex::new(&self.names));
        let find = |name: &String| {
            let last = || self.members[0].part.columns().len().checked_sub(1).filter(|_| name == "last");
            match index.exact(name).or_else(|| index.alike(name)).or_else(last) {
                Some(column) => Ok(column),
                None if self.has_header() => {
                    bad_input!("{} has no column {}. Use one of {}", self.name(), quoted(name), listed(self.columns()))
                }
                None => bad_input!(
                    "{} has no column {}. It was read without a header, so its columns are 1 to {}. If it has one, use --header",
                    self.name(),
                    quoted(name),
                    self.names.len()
                ),
            }
        };
        names.into_iter().map(find).collect()
    }
}
