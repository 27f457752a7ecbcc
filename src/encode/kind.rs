//! Decides what a column holds, from its distinct cells and their counts. The order of rows plays no part.

use crate::read::number::{self, Cell, Style};
use crate::read::{DATE_FORMATS, DateFormat};

/// Text with more than this many values may be dates.
const MANY: usize = 50;

/// What a column holds.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Number,
    Date(DateFormat),
    Levels,
    /// Whole numbers under a name like `id`. They are kept aside until it is known whether all differ.
    Serial,
}

/// Why a column has no clear kind.
pub enum Doubt {
    /// Mostly numbers or dates, but not this cell.
    Stray { cell: String, among: &'static str },
    /// This cell is a number only with the other decimal mark.
    OtherDecimal(String),
    /// Two patterns fit every cell, and read this one differently.
    DateOrder { cell: String, patterns: [String; 2] },
}

/// `cells` are the distinct cells, with their counts. `date_format` is the user's.
pub fn decide(cells: &[(&str, usize)], style: &Style, date_format: Option<&DateFormat>) -> Result<Kind, Doubt> {
    let (mut numbers, mut present, mut words, mut infinite) = (0, Vec::new(), Vec::new(), None);
    for &(cell, count) in cells {
        match style.classify(cell) {
            Cell::Missing => continue,
            Cell::Word => words.push((cell, count)),
            Cell::Infinite => infinite = infinite.max(Some(cell)),
            Cell::Plain(_) | Cell::Formatted(_) => numbers += count,
        }
        present.push((cell, count));
    }
    if let Some(format) = dates(&present, date_format, words.is_empty())? {
        return Ok(Kind::Date(format));
    }

    let total = |cells: &[(&str, usize)]| cells.iter().map(|(_, count)| count).sum::<usize>();
    let (wordy, all) = (total(&words), total(&present));
    let stray = |cell: &str| Err(Doubt::Stray { cell: cell.into(), among: "numbers" });
    let under_other_mark = |cell: &str| number::parse(cell, style.decimal.other()).value().is_some();
    match (words.iter().min(), infinite) {
        (_, Some(cell)) if numbers > wordy => stray(cell),
        (None, None) => Ok(Kind::Number),
        (None, Some(_)) => Ok(Kind::Levels),
        (Some(_), _) if present.len() <= 20 && words.iter().all(|(word, _)| is_bracket(word)) => Ok(Kind::Levels),
        (Some((word, _)), _) if words.iter().all(|(word, _)| under_other_mark(word)) => {
            Err(Doubt::OtherDecimal((*word).into()))
        }
        (Some((word, _)), _) if 20 * wordy < all || (2 * wordy < all && words.len() <= 3) => stray(word),
        (Some(_), _) => Ok(Kind::Levels),
    }
}

/// A spelling such as `3+`, `<5` or `10-19`.
fn is_bracket(word: &str) -> bool {
    let bare = word.trim_start_matches(['<', '>', '≤', '≥', '=', ' ']).trim_end_matches(['+', ' ']);
    let is_number = |text: &str| text.trim().parse::<f64>().is_ok();
    (bare != word && is_number(bare))
        || bare.split_once(['-', '–']).is_some_and(|(low, high)| is_number(low) && is_number(high))
}

fn dates(cells: &[(&str, usize)], given: Option<&DateFormat>, all_numbers: bool) -> Result<Option<DateFormat>, Doubt> {
    if cells.len() <= MANY || (all_numbers && given.is_none()) {
        return Ok(None);
    }
    let allowed = cells.iter().map(|(_, count)| count).sum::<usize>() / 20;
    // The first cell that a pattern misses, if it misses few enough to be meant.
    let misses = |format: DateFormat| {
        let (mut missed, mut first) = (0, None);
        for &(cell, count) in cells.iter().filter(|(cell, _)| format.days(cell).is_none()) {
            (missed, first) = (missed + count, first.or(Some(cell)));
            if missed > allowed {
                return None;
            }
        }
        Some((missed, first, format))
    };
    let mut fits: Vec<_> = given.cloned().and_then(misses).into_iter().collect();
    if fits.is_empty() && !all_numbers {
        fits.extend(DATE_FORMATS.iter().filter_map(|pattern| misses(DateFormat::new(pattern)?)));
    }
    fits.sort_by_key(|&(missed, ..)| missed);
    match &fits[..] {
        [] => Ok(None),
        [(_, Some(cell), _), ..] => Err(Doubt::Stray { cell: (*cell).into(), among: "dates" }),
        [(_, _, best), others @ ..] => {
            for (.., other) in others.iter().filter(|(missed, ..)| *missed == 0) {
                if let Some((cell, _)) = cells.iter().find(|(cell, _)| best.days(cell) != other.days(cell)) {
                    return Err(Doubt::DateOrder {
                        cell: (*cell).into(),
                        patterns: [best, other].map(|format| format.pattern.clone()),
                    });
                }
            }
            Ok(Some(best.clone()))
        }
    }
}

/// Whether a column is called what an index or an id would be.
pub fn is_id_name(name: &str) -> bool {
    let lower = name.to_lowercase();
    let ends_a_word = |stem: &str| {
        stem.ends_with([' ', '_', '-', '.'])
            || (stem.ends_with(char::is_lowercase) && name[stem.len()..].starts_with('I'))
    };
    let known = [
        "",
        "id",
        "index",
        "idx",
        "row",
        "row.names",
        "rownames",
        "row_number",
        "rownumber",
        "obs",
        "#",
        "...1",
        "__index_level_0__",
    ];
    known.contains(&lower.as_str())
        || lower.starts_with("unnamed: ")
        || ["id", "Id", "ID"].iter().any(|end| name.strip_suffix(end).is_some_and(ends_a_word))
}

/// The first and last value of each run that counts up by one, so that a row counter takes no memory.
pub fn runs(values: &[f64]) -> Vec<(f64, f64)> {
    values.chunk_by(|a, b| a + 1.0 == *b).map(|run| (run[0], run[run.len() - 1])).collect()
}

/// Whether all values in these runs are whole numbers, and all differ.
pub fn are_serial(mut runs: Vec<(f64, f64)>) -> bool {
    runs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let are_whole = runs.iter().all(|run| run.0.fract() == 0.0);
    are_whole
        && runs.first().is_some_and(|first| first.0 < runs[runs.len() - 1].1)
        && runs.windows(2).all(|pair| pair[0].1 < pair[1].0)
}
