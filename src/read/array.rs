//! Numbers without names, dense or sparse, in parts.

use super::file::DataFile;
use super::{Labels, SparseLayout};
use crate::Result;
use crate::error::bad_input;
use crate::matrix::{Buffer, Dense, Sparse, Values};
use rayon::prelude::*;

/// The most columns that an array may have, and the most levels of a table. The model lists a coefficient for each.
pub const MAX_FEATURES: usize = 1 << 26;

pub(super) fn check_width(name: &str, columns: usize) -> Result<()> {
    if columns > MAX_FEATURES {
        bad_input!("{name} has {columns} columns, over the limit of {MAX_FEATURES}. Renumber or hash the features");
    }
    Ok(())
}

/// Numbers without names.
#[derive(Clone)]
pub struct Array {
    /// Runs of rows, in order.
    #[doc(hidden)]
    pub parts: Vec<ArrayPart>,
    /// The number of columns.
    #[doc(hidden)]
    pub columns: usize,
    /// For rows from LIBSVM text, the index of the first column. Other sparse rows count from zero.
    #[doc(hidden)]
    pub first_index: Option<u32>,
    /// One for each row.
    pub labels: Option<Labels>,
    /// One for each row.
    pub weights: Option<Buffer<f64>>,
    /// For clustered standard errors: one number for each row, which the rows of a cluster share.
    pub clusters: Option<Buffer<u64>>,
    /// Names the files of a folder that were passed over.
    #[doc(hidden)]
    pub note: Option<String>,
}

/// Consecutive rows of an [`Array`].
#[derive(Clone)]
pub struct ArrayPart {
    /// Where they came from, for messages.
    pub name: String,
    /// The columns, if they are dense.
    pub dense: Dense,
    /// The columns, if they are sparse.
    pub sparse: Option<Sparse>,
}

impl Array {
    /// An array in memory. Its values are used in place.
    pub fn dense(dense: Dense, labels: Option<Labels>) -> Self {
        Self::of_part(dense.columns, ArrayPart { name: "the array".into(), dense, sparse: None }, labels)
    }

    /// A sparse matrix in memory, with this many (rows, columns). CSR with sorted indices is used in place.
    pub fn sparse(layout: SparseLayout, values: Values, shape: (usize, usize), labels: Option<Labels>) -> Result<Self> {
        Ok(Self::of_part(shape.1, layout.into_part("the matrix", values, shape)?, labels))
    }

    fn of_part(columns: usize, part: ArrayPart, labels: Option<Labels>) -> Self {
        Self { parts: vec![part], columns, first_index: None, labels, weights: None, clusters: None, note: None }
    }

    pub(super) fn of_files(files: &[DataFile], open: fn(&DataFile) -> Result<(ArrayPart, usize)>) -> Result<Self> {
        let (first, columns) = open(&files[0])?;
        let mut array = Self::of_part(columns, first, None);
        for file in &files[1..] {
            match open(file)? {
                (part, width) if width == columns => array.parts.push(part),
                (_, width) => bad_input!(
                    "{} has {width} columns, but {} has {columns}. All parts need the same",
                    file.name,
                    files[0].name
                ),
            }
        }
        Ok(array)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.dense.rows).sum()
    }

    /// Fails unless every row has a label.
    pub(crate) fn labels(&self) -> Result<&Labels> {
        let Some(labels) = &self.labels else { bad_input!("an array holds no labels. Give them with --labels FILE") };
        if labels.codes.len() != self.rows() {
            bad_input!("there are {} labels for {} rows. Give one label for each row", labels.codes.len(), self.rows());
        }
        let names = 0.0..labels.names.len() as f32;
        let are_names = |codes: &[f32]| codes.iter().fold(true, |all, code| all & names.contains(code));
        if !labels.codes.par_chunks(1 << 18).all(are_names) {
            bad_input!("the labels have a code that is no index into their {} names", labels.names.len());
        }
        Ok(labels)
    }

    /// Fails unless there are no weights, or every row has one that is usable.
    pub(crate) fn check_weights(&self) -> Result<()> {
        let Some(weights) = &self.weights else { return Ok(()) };
        if weights.len() != self.rows() {
            bad_input!("there are {} weights for {} rows. Give one weight for each row", weights.len(), self.rows());
        }
        if let Some(row) = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
            bad_input!("the weight of row {} is not a finite number of 0 or more", row + 1);
        }
        Ok(())
    }

    /// Fails at the first NaN or infinity. This is a pass of its own, so it is only called once a sum has shown one.
    pub(crate) fn check_finite(&self) -> Result<()> {
        for ArrayPart { name, dense, sparse } in &self.parts {
            let mut found = dense.first_non_finite().map(|(row, column)| (row, column, dense.at(row, column)));
            if let Some(sparse) = sparse.as_ref().filter(|sparse| !sparse.largest().is_finite()) {
                for row in 0..sparse.rows() {
                    sparse.for_each_in(row, |column, x| found = found.or((!x.is_finite()).then_some((row, column, x))));
                }
            }
            if let Some((row, column, value)) = found {
                bad_input!(
                    "{name}, row {}, column {}: {value} is not a finite number. Replace it, or remove the row",
                    row + 1,
                    column + 1
                );
            }
        }
        Ok(())
    }
}
