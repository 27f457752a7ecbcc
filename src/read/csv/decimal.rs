//! Finds whether a file writes 1,234.5 or 1.234,5.

use super::Csv;
use crate::Result;
use crate::error::{bad_input, quoted};
use crate::read::number::{self, Decimal};
use crate::read::{Parse, Table};

#[derive(Default)]
struct Evidence {
    /// Cells that are numbers only with a decimal point, and only with a decimal comma.
    points: usize,
    commas: usize,
    /// A cell that is a different number with each, and its column.
    ambiguous: Option<(String, usize)>,
}

impl Evidence {
    fn add_column(&mut self, column: usize, cells: &[String]) {
        let mut found = Self::default();
        let mut words = 0;
        for cell in cells.iter().filter(|cell| cell.contains(['.', ','])) {
            match [Decimal::Point, Decimal::Comma].map(|decimal| number::parse(cell, decimal).value()) {
                [Some(_), None] => found.points += 1,
                [None, Some(_)] => found.commas += 1,
                [Some(_), Some(_)] => found.ambiguous = found.ambiguous.or_else(|| Some((cell.clone(), column))),
                [None, None] => words += 1,
            }
        }
        if words <= found.points + found.commas {
            self.points += found.points;
            self.commas += found.commas;
            self.ambiguous = self.ambiguous.take().or(found.ambiguous);
        }
    }

    fn verdict(&self) -> Option<Decimal> {
        (self.points + self.commas > 0).then_some(if self.commas > self.points {
            Decimal::Comma
        } else {
            Decimal::Point
        })
    }
}

pub fn find(csv: &Csv) -> Result<Decimal> {
    let (mut evidence, mut numeric) = (Evidence::default(), Vec::new());
    for column in 0..csv.columns().len() {
        let cells = csv.preview(column);
        evidence.add_column(column, &cells);
        if cells.iter().filter(|cell| csv.style.classify(cell) == number::Cell::Word).count() <= cells.len() / 2 {
            numeric.push((column, Parse::Text));
        }
        if evidence.points > 1_000 && evidence.commas == 0 {
            break;
        }
    }
    let delimiter = csv.layout().delimiter;
    if evidence.verdict().is_some() || delimiter == b',' {
        return Ok(evidence.verdict().unwrap_or_default());
    }
    // The top of the file has only whole numbers, or ones like 1.234: read on until a cell settles it.
    for job in csv.jobs(&numeric) {
        job?(&mut |batch| {
            numeric
                .iter()
                .zip(&batch.columns)
                .for_each(|((column, _), cells)| evidence.add_column(*column, &cells.text().levels));
            Ok(())
        })?;
        if let Some(decimal) = evidence.verdict() {
            return Ok(decimal);
        }
    }
    match evidence.ambiguous {
        Some((cell, column)) if delimiter == b';' || cell.contains(',') => bad_input!(
            "{}, column {}: {} could have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,",
            csv.name(),
            quoted(&csv.columns()[column]),
            quoted(&cell)
        ),
        _ => Ok(Decimal::Point),
    }
}
