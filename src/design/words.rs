//! Prose as TF-IDF features, as scikit-learn's `TfidfVectorizer` has them by default.

use super::cache::Cache;
use super::{Entries, Gaps, UNSEEN};
use crate::read::{Dialect, Text};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The fewest and the most words in a phrase.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ngrams(pub usize, pub usize);

impl Default for Ngrams {
    fn default() -> Self {
        Self(1, 1)
    }
}

/// How often each row has each of its phrases.
#[derive(Clone, Default)]
pub struct Counts {
    /// Where each row's entries end.
    pub ends: Vec<u32>,
    /// The phrase and the count of each entry.
    pub entries: Vec<[u32; 2]>,
}

/// The phrases of a column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vocabulary {
    /// Their lengths.
    pub ngrams: Ngrams,
    /// In the features' order.
    pub phrases: Vec<String>,
    /// ln((1 + rows)/(1 + rows with the phrase)) + 1, for each.
    pub idf: Vec<f64>,
    #[serde(skip)]
    index: Cache<HashMap<Box<str>, u32>>,
}

/// Python's `\w`: a letter, a number or the underscore. Rust also counts some marks and circled letters as letters.
fn is_in_words(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric() || character == '_';
    }
    let is_circled = matches!(character, '\u{24b6}'..='\u{24e9}' | '\u{1f130}'..='\u{1f189}');
    character.is_alphanumeric() && !is_circled && !unicode_normalization::char::is_combining_mark(character)
}

/// The words of some cells, in lower case and with one space after each. So a phrase is a stretch of `text`.
#[derive(Default)]
struct Words {
    text: String,
    /// Where each word starts, and where the next one would.
    starts: Vec<usize>,
    /// The words of each cell.
    cells: Vec<Range<usize>>,
}

impl Words {
    fn of(cells: &[String], dialect: &Dialect) -> Self {
        let mut words = Self { starts: vec![0], ..Self::default() };
        for cell in cells {
            let first = words.starts.len() - 1;
            if !Gaps::AmongWords.has(cell.trim(), dialect) {
                for word in cell.to_lowercase().split(|character| !is_in_words(character)) {
                    if word.chars().nth(1).is_some() {
                        words.text.push_str(word);
                        words.text.push(' ');
                        words.starts.push(words.text.len());
                    }
                }
            }
            words.cells.push(first..words.starts.len() - 1);
        }
        words
    }

    /// `count` words, from the one with the number `first`.
    fn phrase(&self, first: usize, count: usize) -> &str {
        &self.text[self.starts[first]..self.starts[first + count] - 1]
    }
}

impl Ngrams {
    /// Counts the phrases of each row. `number` gets the distinct ones, each with its number of rows.
    /// It returns what the entries are to call each.
    pub fn count(self, text: &Text, dialect: &Dialect, number: impl FnOnce(&[(&str, usize)]) -> Vec<u32>) -> Counts {
        let words = Words::of(&text.levels, dialect);
        let mut codes =
            HashMap::<&str, u32>::with_capacity_and_hasher(words.starts.len() * self.1.min(2) / 4, Default::default());
        let mut phrases: Vec<(&str, usize)> = Vec::new();
        // The latest entry of each phrase.
        let mut latest: Vec<usize> = Vec::new();
        let mut counts = Counts::default();
        for &cell in &text.codes {
            let row_start = counts.entries.len();
            let cell = &words.cells[cell as usize];
            for length in self.0..=self.1.min(cell.len()) {
                for first in cell.start..=cell.end - length {
                    let phrase = words.phrase(first, length);
                    let code = *codes.entry(phrase).or_insert(phrases.len() as u32) as usize;
                    if code == phrases.len() {
                        phrases.push((phrase, 0));
                        latest.push(0);
                    } else if latest[code] >= row_start {
                        counts.entries[latest[code]][1] += 1;
                        continue;
                    }
                    phrases[code].1 += 1;
                    latest[code] = counts.entries.len();
                    counts.entries.push([code as u32, 1]);
                }
            }
            counts.ends.push(counts.entries.len() as u32);
        }
        counts.renumber(&number(&phrases));
        counts
    }
}

impl Counts {
    /// Gives the phrases new numbers.
    pub fn renumber(&mut self, number_of: &[u32]) {
        for [phrase, _] in &mut self.entries {
            *phrase = number_of[*phrase as usize];
        }
    }
}

impl Vocabulary {
    /// Each phrase comes with the number of the rows that have it.
    pub fn new(ngrams: Ngrams, counted: Vec<(String, usize)>, rows: usize) -> Self {
        let idf = counted.iter().map(|(_, count)| ((1 + rows) as f64 / (1 + count) as f64).ln() + 1.0).collect();
        Self { ngrams, phrases: counted.into_iter().map(|(phrase, _)| phrase).collect(), idf, index: Cache::default() }
    }

    /// A phrase's feature, or [`UNSEEN`].
    pub fn find(&self, phrase: &str) -> u32 {
        let index = self.index.get(|| self.phrases.iter().map(|phrase| phrase.as_str().into()).zip(0..).collect());
        index.get(phrase).copied().unwrap_or(UNSEEN)
    }

    /// Each count times its phrase's idf, scaled so that every row has length 1.
    pub(super) fn weigh(&self, counts: &Counts) -> Entries {
        let mut rows = Vec::with_capacity(counts.entries.len());
        let mut features = Vec::with_capacity(counts.entries.len());
        let mut values = Vec::with_capacity(counts.entries.len());
        let mut start = 0;
        for (row, &end) in (0..).zip(&counts.ends) {
            let first = values.len();
            for &[feature, count] in counts.entries[start..end as usize].iter().filter(|entry| entry[0] != UNSEEN) {
                rows.push(row);
                features.push(feature);
                values.push(f64::from(count) * self.idf[feature as usize]);
            }
            let scale = 1.0 / values[first..].iter().map(|value| value * value).sum::<f64>().sqrt();
            for value in &mut values[first..] {
                *value *= scale;
            }
            start = end as usize;
        }
        Entries::Listed { rows, features, values: Some(values) }
    }
}
