//! Arrays need no encoding: their values are used where they lie.

use super::{ColumnOptions, Encoded, Encoder, classes};
use crate::error::bad_input;
use crate::matrix::{Block, Matrix};
use crate::read::Array;
use crate::{Error, Result};

pub fn encode(array: &Array, options: &ColumnOptions, spill: &std::sync::Arc<crate::matrix::Spill>) -> Result<Encoded> {
    let ColumnOptions { target, features, ignore, categorical, references, weights, offset, trials, .. } = options;
    let names_a_column =
        [target, offset, trials].iter().any(|name| name.is_some()) || (weights.is_some() && array.weights.is_none());
    if names_a_column || features.len() + ignore.len() + categorical.len() + references.len() > 0 {
        return Err(Error::Usage(
            "an array has no named columns to choose from. Its labels come from --labels FILE, or from LIBSVM text itself".into(),
        ));
    }
    let labels = array.labels()?;
    if let Some(row) = array
        .weights
        .as_ref()
        .and_then(|weights| weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)))
    {
        bad_input!("the weight of row {} is not a finite number of 0 or more", row + 1);
    }
    let spellings: Vec<_> =
        labels.names.iter().map(|name| (name.as_str(), array.rows() / labels.names.len())).collect();
    let (classes, class_of) = classes::from_spellings("the target", &spellings, options.positive.as_deref())?;
    let labels = labels.classes(&class_of);

    let stored_from = array.first_index.unwrap_or(0);
    let (sparse, indices) = super::compact::compact(&array.parts, stored_from, spill)?;
    let (mut first, mut sparse) = (0, sparse.into_iter());
    let blocks = array.parts.iter().map(|part| {
        let rows = first..first + part.dense.rows;
        first = rows.end;
        let weights = array.weights.as_ref().map(|weights| weights.slice(rows.clone()));
        Block { weights, ..Block::new(part.dense.clone(), sparse.next(), labels.slice(rows)) }
    });
    Ok(Encoded {
        matrix: Matrix::within(spill, blocks.collect(), indices.len(), classes.len()).into(),
        encoder: Encoder::Array { first_index: array.first_index.unwrap_or(1) },
        classes,
        feature_names: None,
        features: array.columns,
        feature_of_column: (0..array.parts[0].dense.columns as u32)
            .chain(indices.iter().map(|index| index - stored_from))
            .collect(),
        factors: Vec::new(),
        totals: Default::default(),
        fills: Vec::new(),
        has_fractional_weights: array.weights.as_deref().is_some_and(super::roles::has_fraction),
        narrowed: false,
        notes: Vec::new(),
    })
}
