//! The NPZ files that hold SciPy's sparse matrices.

use super::file::DataFile;
use super::npy::{Npy, with_numbers};
use super::{ArrayPart, SparseLayout};
use crate::error::bad_input;
use crate::matrix::Buffer;
use crate::{Error, Result, linalg};
use npyz::TypeChar;
use num_traits::AsPrimitive;
use std::io::{Cursor, Read};

/// The matrix, and its number of columns.
pub fn open(file: &DataFile) -> Result<(ArrayPart, usize)> {
    let (name, bytes) = (&file.name, file.map()?);
    let damaged = |cause: zip::result::ZipError| Error::damaged(name, cause);
    let archive = zip::ZipArchive::new(Cursor::new(&bytes[..])).map_err(damaged)?;
    let has_coordinates = archive.index_for_name("coords.npy").is_some();
    let member = |key: &str| -> Result<Npy> {
        let mut archive = archive.clone();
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
    let layout = || {
        Ok(match &format[..] {
            b"csr" => SparseLayout::Csr(starts(&member("indptr")?)?, indices(&member("indices")?)?),
            b"csc" => SparseLayout::Csc(starts(&member("indptr")?)?, indices(&member("indices")?)?),
            b"coo" if has_coordinates => {
                let both = indices(&member("coords")?)?;
                SparseLayout::Coo(both.slice(0..both.len() / 2), both.slice(both.len() / 2..both.len()))
            }
            b"coo" => SparseLayout::Coo(indices(&member("row")?)?, indices(&member("col")?)?),
            _ => bad_input!("{name} is not in the layout CSR, CSC or COO. Convert it with tocsr()"),
        })
    };
    let (layout, values) = rayon::join(layout, || member("data")?.values());
    Ok((layout?.into_part(name, values?, (rows as usize, columns as usize))?, columns as usize))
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
