//! Finds whether a text writes 1,234.5 or 1.234,5.

use super::number::{self, Cell, Decimal};
use super::options::Trained;
use super::{NameIndex, Parse, Table};
use crate::Result;
use crate::error::{bad_input, quoted};

/// So many cells that are numbers only with a decimal point leave no doubt.
const AMPLE_EVIDENCE: usize = 1_000;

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
        if self.commas > self.points { Some(Decimal::Comma) } else { (self.points > 0).then_some(Decimal::Point) }
    }
}

/// `None` if no cell has a mark. A model's mark holds, unless the cells of its numeric columns prove the other.
pub fn find(table: &Table, trained: Option<&Trained>) -> Result<Option<Decimal>> {
    let mut evidence = Evidence::default();
    let mut plan = Vec::new();
    for column in telling_columns(table, trained) {
        let cells = table.preview(column);
        evidence.add_column(column, &cells);
        let words = cells.iter().filter(|cell| table.dialect.classify(cell) == Cell::Word).count();
        if words <= cells.len() / 2 && table.is_in_all_parts(column) {
            plan.push((column, Parse::Text));
        }
        if evidence.points > AMPLE_EVIDENCE && evidence.commas == 0 {
            break;
        }
    }
    let delimiter = table.dialect.delimiter;
    let usual = trained.and_then(|trained| trained.dialect.decimal);
    let is_like_training = trained.is_some_and(|trained| delimiter.is_none() || delimiter == trained.dialect.delimiter);
    if usual.is_some() && is_like_training {
        return Ok(if evidence.ambiguous.is_some() { usual } else { evidence.verdict().or(usual) });
    }
    let has_commas = delimiter.is_none_or(|delimiter| delimiter == ',');
    if evidence.verdict().is_none() && (!has_commas || usual == Some(Decimal::Comma)) {
        read_on(table, &plan, &mut evidence)?;
    }
    if let Some(decimal) = evidence.verdict() {
        return Ok(Some(decimal));
    }
    let Some((cell, column)) = evidence.ambiguous else { return Ok(usual.or(has_commas.then_some(Decimal::Point))) };
    match usual {
        Some(decimal) if cell.as_bytes().contains(&decimal.mark()) => Ok(usual),
        None if has_commas || (delimiter != Some(';') && !cell.contains(',')) => Ok(Some(Decimal::Point)),
        _ => bad_input!(
            "{}, column {}: {} could have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,",
            table.name(),
            quoted(&table.columns()[column]),
            quoted(&cell)
        ),
    }
}

fn telling_columns(table: &Table, trained: Option<&Trained>) -> Vec<usize> {
    let Some(numeric) = trained.and_then(|trained| trained.numeric_columns.as_ref()) else {
        return (0..table.columns().len()).collect();
    };
    let index = NameIndex::new(table.columns());
    numeric.iter().filter_map(|name| index.exact(name).or_else(|| index.alike(name))).collect()
}

/// The top of the file has only whole numbers, or ones like 1.234. Reads until a cell settles it.
fn read_on(table: &Table, plan: &[(usize, Parse)], evidence: &mut Evidence) -> Result<()> {
    for job in table.jobs(plan) {
        job?(&mut |batch| {
            for ((column, _), cells) in plan.iter().zip(&batch.columns) {
                evidence.add_column(*column, &cells.text().levels);
            }
            Ok(())
        })?;
        if evidence.verdict().is_some() {
            break;
        }
    }
    Ok(())
}
