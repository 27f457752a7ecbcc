//! A sparse matrix in any of SciPy's layouts CSR, CSC and COO.

use super::ArrayPart;
use crate::error::bad_input;
use crate::matrix::{Buffer, Dense, Sparse, Values};
use crate::{Error, Result, linalg};

/// The arrays of a SciPy matrix.
pub enum SparseLayout {
    /// Where each row starts, and the column of each entry.
    Csr(Buffer<u64>, Buffer<u32>),
    /// Where each column starts, and the row of each entry.
    Csc(Buffer<u64>, Buffer<u32>),
    /// The row and the column of each entry.
    Coo(Buffer<u32>, Buffer<u32>),
}

impl SparseLayout {
    /// Checks the arrays, and brings them into rows. Repeated entries are added up, as SciPy does.
    pub(super) fn into_part(self, name: &str, values: Values, (rows, columns): (usize, usize)) -> Result<ArrayPart> {
        let damaged = || {
            Error::Input(format!("{name} is not a valid sparse matrix: its indices do not fit its shape or its values"))
        };
        super::array::check_width(name, columns)?;
        // Only CSR stores something for each row, so the others could claim any number.
        if !matches!(self, Self::Csr(..)) && rows > (64 * values.count()).clamp(1 << 24, u32::MAX as usize) {
            bad_input!("{name} claims {rows} rows for {} values. Save it as CSR", values.count());
        }
        let compressed = |starts: Buffer<u64>, indices: Buffer<u32>, lines: usize, width: usize| {
            let fits = starts.len().checked_sub(1) == Some(lines)
                && starts.is_sorted()
                && starts[lines] <= indices.len() as u64;
            let sparse =
                (fits && indices.len() == values.count()).then(|| Sparse::new(starts, indices, Some(values.clone())));
            sparse.filter(|sparse| sparse.width() <= width).ok_or_else(damaged)
        };
        let sparse = match self {
            Self::Csr(starts, indices) => compressed(starts, indices, rows, columns)?,
            Self::Csc(starts, indices) => compressed(starts, indices, columns, rows)?.transposed(rows),
            Self::Coo(row_of, column_of) => {
                // With one entry in each line, the transpose lists the entries of each row.
                let entries = row_of.len();
                let by_row = compressed(linalg::tabulate(entries + 1, |i| i as u64).into(), row_of, entries, rows)?
                    .transposed(rows);
                Some(by_row)
                    .filter(|_| column_of.len() == entries)
                    .map(|by_row| by_row.renumbered(&column_of))
                    .filter(|sparse| sparse.width() <= columns)
                    .ok_or_else(damaged)?
            }
        };
        Ok(ArrayPart { name: name.into(), dense: Dense::without_columns(rows), sparse: Some(sparse.canonical()) })
    }
}
