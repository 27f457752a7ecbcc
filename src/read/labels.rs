//! The labels that go with an array.

use super::dialect::{USUAL_GAPS, is_one_of};
use super::file::DataFile;
use super::npy::{Npy, with_numbers};
use super::{Format, ReadOptions, TextBuilder};
use crate::Result;
use crate::error::bad_input;
use crate::linalg::{RUN, tabulate};
use crate::matrix::Buffer;
use npyz::TypeChar;
use num_traits::AsPrimitive;
use rayon::prelude::*;
use std::io::Read;
use std::path::Path;

/// A target with more distinct values than this is a measurement, not a set of classes.
pub const MAX_CLASSES: usize = 2_000;

/// A label for each row, as numbers into a short list of names.
#[derive(Clone)]
pub struct Labels {
    /// The distinct labels.
    pub names: Vec<String>,
    /// Each row's index into `names`.
    pub codes: Buffer<f32>,
}

impl Labels {
    /// Reads an NPY vector, or a text file with one label on each line.
    pub(super) fn open(path: &Path, rows: usize) -> Result<Self> {
        let file = DataFile::open(path)?;
        let labels = if file.format(&ReadOptions::default())? == Format::Npy {
            Self::from_npy(&Npy::parse(&file.name, file.map()?)?)?
        } else {
            let mut text = String::new();
            file.text(None)?.read_to_string(&mut text).map_err(|error| file.fault(error))?;
            let labels = Self::from_names(&file.name, text.trim_end().lines().map(str::trim))?;
            let is_gap = Vec::from_iter(labels.names.iter().map(|name| is_one_of(&USUAL_GAPS, name)));
            if let Some(row) = labels.codes.iter().position(|&code| is_gap[code as usize]) {
                bad_input!("{}, line {}: the label is missing. Give it a class, or remove the row", file.name, row + 1);
            }
            labels
        };
        if labels.codes.len() != rows {
            bad_input!(
                "{} has {} labels, but the data has {rows} rows. Give one label for each row",
                file.name,
                labels.codes.len()
            );
        }
        Ok(labels)
    }

    fn from_npy(npy: &Npy) -> Result<Self> {
        if npy.shape.iter().filter(|&&extent| extent != 1).count() > 1 {
            bad_input!("{} has shape {:?}. Labels are a vector, with one for each row", npy.name, npy.shape);
        }
        let cells = npy.bytes.chunks(npy.size);
        let unpadded = |text: String| text.trim_end_matches('\0').to_owned();
        match npy.kind {
            TypeChar::UnicodeStr => {
                let letter = |code: &[u8; 4]| char::from_u32(u32::from_ne_bytes(*code)).unwrap_or_default();
                Self::from_names(&npy.name, cells.map(|cell| unpadded(cell.as_chunks().0.iter().map(letter).collect())))
            }
            TypeChar::ByteStr => {
                Self::from_names(&npy.name, cells.map(|cell| unpadded(String::from_utf8_lossy(cell).into())))
            }
            _ => with_numbers!(npy, values => Self::from_numbers(&npy.name, values)),
        }
    }

    /// Labels that are words. `source` names them in messages.
    pub fn from_names(source: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut text = TextBuilder::default();
        labels.into_iter().for_each(|label| _ = text.push(label.as_ref().as_bytes()));
        let text = text.finish().expect("the labels were strings");
        check_class_count(source, text.levels.len())?;
        Ok(Self { codes: text.codes.iter().map(|&code| code as f32).collect::<Vec<_>>().into(), names: text.levels })
    }

    /// Labels that are numbers. f32 labels 0, 1, 2… are used in place.
    pub fn from_numbers<T>(source: &str, values: Buffer<T>) -> Result<Self>
    where
        T: PartialOrd + AsPrimitive<f64> + std::fmt::Display + Send + Sync,
    {
        let all: &[T] = &values;
        let order = |a: &T, b: &T| a.partial_cmp(b).unwrap_or_else(|| a.as_().total_cmp(&b.as_()));
        let note = |seen: &mut Vec<T>, value: T| match seen.binary_search_by(|known| order(known, &value)) {
            Err(at) if seen.len() <= MAX_CLASSES => seen.insert(at, value),
            _ => {}
        };
        let distinct_in = |run: &[T]| {
            let mut seen = vec![run[0]];
            for group in run.chunks(256) {
                let (low, high) = (seen[0], seen[seen.len() - 1]);
                if seen.len() <= MAX_CLASSES && !group.iter().fold(true, |known, &y| known & ((y == low) | (y == high)))
                {
                    group.iter().for_each(|&value| note(&mut seen, value));
                }
            }
            seen
        };
        let mut seen = Vec::new();
        let runs: Vec<_> = all.par_chunks(8 * RUN).map(distinct_in).collect();
        runs.into_iter().flatten().for_each(|value| note(&mut seen, value));
        if seen.iter().any(|value| !value.as_().is_finite()) {
            let row = all.iter().position(|value| !value.as_().is_finite()).expect("it was seen");
            bad_input!("{source}, row {}: the label is {}. Give it a class, or remove the row", row + 1, all[row]);
        }
        check_class_count(source, seen.len())?;

        let counts_up = seen.iter().enumerate().all(|(code, value)| value.as_() == code as f64);
        let codes = match ((&values as &dyn std::any::Any).downcast_ref::<Buffer<f32>>(), &seen[..]) {
            (Some(codes), _) if counts_up => codes.clone(),
            (_, &[_, second]) => tabulate(all.len(), |row| f32::from(all[row] == second)).into(),
            _ => tabulate(all.len(), |row| seen.partition_point(|known| *known < all[row]) as f32).into(),
        };
        let name = |value: &T| if value.as_() == 0.0 { "0".into() } else { value.to_string() };
        Ok(Self { names: seen.iter().map(name).collect(), codes })
    }

    /// Each row's class, given the class of each name.
    pub(crate) fn classes(&self, class_of_name: &[usize]) -> Buffer<f32> {
        if class_of_name.iter().enumerate().all(|(code, &class)| code == class) {
            return self.codes.clone();
        }
        let codes = &*self.codes;
        tabulate(codes.len(), |row| class_of_name[codes[row] as usize] as f32).into()
    }
}

/// Refuses a target with too many values. `target` names it.
pub fn check_class_count(target: &str, distinct: usize) -> Result<()> {
    if distinct > MAX_CLASSES {
        bad_input!(
            "{target} has over {MAX_CLASSES} distinct values, so it is a measurement or an id. The target must be a class"
        );
    }
    Ok(())
}
