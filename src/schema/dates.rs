//! Which pattern a column's dates have.

use super::{Cells, Doubt, FEW, rows_of};
use crate::read::{DATE_FORMATS, DateFormat};
use std::sync::LazyLock;

static KNOWN: LazyLock<Vec<DateFormat>> =
    LazyLock::new(|| DATE_FORMATS.into_iter().filter_map(DateFormat::new).collect());

/// A pattern that reads nearly all cells.
struct Fit<'a> {
    format: &'a DateFormat,
    missed_rows: usize,
    least_missed: Option<&'a str>,
}

fn fit<'a>(format: &'a DateFormat, cells: &Cells<'a>, allowed: usize) -> Option<Fit<'a>> {
    let mut fit = Fit { format, missed_rows: 0, least_missed: None };
    for &(cell, rows) in cells {
        if format.days_or_iso(cell).is_none() {
            fit.missed_rows += rows;
            fit.least_missed = Some(fit.least_missed.map_or(cell, |least| least.min(cell)));
            if fit.missed_rows > allowed {
                return None;
            }
        }
    }
    Some(fit)
}

/// The pattern of these cells, none of which is a gap. Only the user's pattern, `given`, makes dates of numbers.
/// With `is_sample`, further cells may follow, so no second pattern may fit.
pub fn pattern(
    cells: &Cells,
    given: Option<&DateFormat>,
    are_numbers: bool,
    is_sample: bool,
) -> Result<Option<DateFormat>, Doubt> {
    if cells.is_empty() || (are_numbers && given.is_none()) {
        return Ok(None);
    }
    let allowed = if cells.len() > FEW { rows_of(cells) / 20 } else { 0 };
    let mut fits = Vec::from_iter(given.and_then(|given| fit(given, cells, allowed)));
    if fits.is_empty() && !are_numbers {
        // Every date has a digit, which is quicker to look for than all patterns are to try.
        let mut wordy_rows = 0;
        for &(cell, rows) in cells {
            wordy_rows += if cell.bytes().any(|byte| byte.is_ascii_digit()) { 0 } else { rows };
            if wordy_rows > allowed {
                return Ok(None);
            }
        }
        if fit(DateFormat::iso(), cells, 0).is_some() {
            return Ok(Some(DateFormat::iso().clone()));
        }
        fits.extend(KNOWN.iter().filter_map(|format| fit(format, cells, allowed)));
    }
    fits.sort_by_key(|fit| fit.missed_rows);
    let Some((best, others)) = fits.split_first() else { return Ok(None) };
    if let Some(cell) = best.least_missed {
        return Err(Doubt::Stray { cell: cell.into(), among: "dates" });
    }
    for other in others.iter().filter(|other| other.missed_rows == 0) {
        let differs = |cell: &&str| is_sample || best.format.days(cell) != other.format.days(cell);
        if let Some(cell) = cells.iter().map(|&(cell, _)| cell).filter(differs).min() {
            return Err(Doubt::DateOrder {
                cell: cell.into(),
                patterns: [best, other].map(|fit| fit.format.pattern.clone()),
            });
        }
    }
    Ok(Some(best.format.clone()))
}
