//! Arrays need no encoding: their values are used where they lie.

use super::{ColumnOptions, Encoded};
use crate::design::{ClassIndex, Design, Layout, has_fraction};
use crate::matrix::{Block, Matrix, Spill};
use crate::read::{Array, Dialect};
use crate::schema::Target;
use crate::{Error, Result};
use std::sync::Arc;

pub fn encode(array: &Array, options: &ColumnOptions, spill: &Arc<Spill>) -> Result<Encoded> {
    if options.names_a_column() || (options.weight_column().is_some() && array.weights.is_none()) {
        return Err(Error::Usage(
            "an array has no named columns to choose from. Its labels come from --labels FILE, or from LIBSVM text itself".into(),
        ));
    }
    let labels = array.labels()?;
    array.check_weights()?;
    if let Some(clusters) = array.clusters.as_ref().filter(|clusters| clusters.len() != array.rows()) {
        return Err(Error::Input(format!(
            "there are {} clusters for {} rows. Give one for each row",
            clusters.len(),
            array.rows()
        )));
    }
    let clusters = array
        .clusters
        .as_ref()
        .map(|clusters| spill.keep(clusters.iter().map(crate::schema::hash_of).collect()))
        .transpose()?;
    let dialect = Dialect::default();
    let spellings = Vec::from_iter(labels.names.iter().map(|name| (name.as_str(), array.rows() / labels.names.len())));
    let (classes, rule) = Target::of_array(&labels.names).classes(&spellings, &dialect, options.positive.as_deref())?;
    let index = ClassIndex::new(&classes, &rule.matching, &dialect);
    let labels = labels.classes(&Vec::from_iter(labels.names.iter().map(|name| index.find(name).expect("a class"))));

    let stored_from = array.first_index.unwrap_or(0);
    let (sparse, indices) = super::compact::compact(&array.parts, stored_from, spill)?;
    let (mut first, mut sparse) = (0, sparse.into_iter());
    let blocks = array.parts.iter().map(|part| {
        let rows = first..first + part.dense.rows;
        first = rows.end;
        let weights = array.weights.as_ref().map(|weights| weights.slice(rows.clone()));
        let clusters = clusters.as_ref().map(|clusters| clusters.slice(rows.clone()));
        Block { weights, clusters, ..Block::new(part.dense.clone(), sparse.next(), labels.slice(rows)) }
    });
    Ok(Encoded {
        matrix: Matrix::within(spill, blocks.collect(), indices.len(), classes.len()).into(),
        design: Design { layout: Layout::Array { first_index: array.first_index }, labels: rule }.into(),
        classes,
        feature_names: None,
        features: array.columns,
        feature_of_column: (0..array.parts[0].dense.columns as u32)
            .chain(indices.iter().map(|index| index - stored_from))
            .collect(),
        factors: Vec::new(),
        totals: Default::default(),
        fills: Vec::new(),
        has_clusters: array.clusters.is_some(),
        has_sampling_weights: options.sampling_weights.is_some() || array.weights.as_deref().is_some_and(has_fraction),
        narrowed: false,
        notes: Vec::new(),
    })
}
