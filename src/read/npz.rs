//! SciPy's sparse matrices, in any of the layouts CSR, CSC and COO, and the NPZ files that hold them.

use super::file::DataFile;
use super::npy::{Npy, with_numbers};
use super::{ArrayPart, MAX_SPARSE_COLUMNS};
use crate::error::bad_input;
use crate::matrix::{Buffer, Dense, Sparse, Values};
use crate::{Error, Result, linalg};
use npyz::TypeChar;
use num_traits::AsPrimitive;
use std::io::{Cursor, Read};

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
    pub fn into_part(self, name: &str, values: Values, (rows, columns): (usize, usize)) -> Result<ArrayPart> {
        let damaged = || {
            Error::Input(format!("{name} is not a valid sparse matrix: its indices do not fit its shape or its values"))
        };
        if columns > MAX_SPARSE_COLUMNS {
            bad_input!(
                "{name} has {columns} columns, over the limit of {MAX_SPARSE_COLUMNS}. Renumber or hash the features"
            );
        }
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

/// The matrix, and its number of columns.
pub fn open(file: &DataFile) -> Result<(ArrayPart, usize)> {
    let (name, bytes) = (&file.name, file.map()?);
    let damaged = |cause: zip::result::ZipError| Error::damaged(name, cause);
    let mut archive = zip::ZipArchive::new(Cursor::new(&bytes[..])).map_err(damaged)?;
    let has_coordinates = archive.index_for_name("coords.npy").is_some();
    let mut member = |key: &str| -> Result<Npy> {
        let Some(index) = archive.index_for_name(&format!("{key}.npy")) else {
            bad_input!(
                "{name} is not a matrix from scipy.sparse.save_npz. Save a dense array with numpy.save, and a spreadsheet as CSV"
            )
        };
        let mut member = archive.by_index(index).map_err(damaged)?;
        let stored = member.data_start().filter(|_| member.compression() == zip::CompressionMethod::Stored);
        let range = stored.map(|start| start as usize..start.saturating_add(member.compressed_size()) as usize);
        Npy::parse(
            name,
            match range.filter(|range| range.end <= bytes.len()) {
                Some(range) => bytes.slice(range),
                None => {
                    let mut inflated = Vec::new();
                    member.read_to_end(&mut inflated).map_err(|error| damaged(error.into()))?;
                    inflated.into()
                }
            },
        )
    };

    let format: Vec<u8> = member("format")?.bytes.iter().copied().filter(|&byte| byte != 0).collect();
    let [rows, columns] = starts(&member("shape")?)?[..] else {
        bad_input!("{name} is not a matrix: it needs rows and columns")
    };
    let layout = match &format[..] {
        b"csr" => SparseLayout::Csr(starts(&member("indptr")?)?, indices(&member("indices")?)?),
        b"csc" => SparseLayout::Csc(starts(&member("indptr")?)?, indices(&member("indices")?)?),
        b"coo" if has_coordinates => {
            let both = indices(&member("coords")?)?;
            SparseLayout::Coo(both.slice(0..both.len() / 2), both.slice(both.len() / 2..both.len()))
        }
        b"coo" => SparseLayout::Coo(indices(&member("row")?)?, indices(&member("col")?)?),
        _ => bad_input!("{name} is not in the layout CSR, CSC or COO. Convert it with tocsr()"),
    };
    Ok((layout.into_part(name, member("data")?.values()?, (rows as usize, columns as usize))?, columns as usize))
}

/// A negative number becomes one that is too large.
fn starts(npy: &Npy) -> Result<Buffer<u64>> {
    Ok(with_numbers!(npy, all => all.iter().map(|start| start.as_()).collect::<Vec<u64>>().into()))
}

/// Likewise.
fn indices(npy: &Npy) -> Result<Buffer<u32>> {
    if matches!((npy.kind, npy.size), (TypeChar::Int | TypeChar::Uint, 4)) {
        return Ok(npy.bytes.clone().cast());
    }
    Ok(with_numbers!(npy, all => {
        let all = &*all;
        linalg::tabulate(all.len(), |i| u32::try_from(AsPrimitive::<u64>::as_(all[i])).unwrap_or(u32::MAX)).into()
    }))
}
