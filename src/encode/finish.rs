//! Finishes staged batches as blocks, by applying the design.

use super::Staged;
use super::stage::{StagedBatch, StagedCells};
use crate::Result;
use crate::design::{
    Cells, ClassIndex, Coding, Counts, Features, Matching, Piece, Slab, TableDesign, Term, join, sparse_rows,
};
use crate::matrix::{Block, Buffer, Dense, Matrix, Spill};
use foldhash::HashSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// All that it takes to finish any batch of a table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blueprint {
    pub(super) design: TableDesign,
    /// The number that each of the design's variables, and each of its columns, had when the table was read.
    pub(super) variables: Vec<usize>,
    pub(super) columns: Vec<usize>,
    pub(super) classes: Vec<String>,
    pub(super) matching: Matching,
    pub(super) narrow: bool,
}

/// For each interaction, the keys of the products that some rows have.
pub type Products = Vec<HashSet<u64>>;

/// Joins what two sets of rows have.
pub fn join_products(mut all: Products, more: Products) -> Products {
    all.resize_with(all.len().max(more.len()), HashSet::default);
    for (keys, more) in all.iter_mut().zip(more) {
        keys.extend(more);
    }
    all
}

/// A copy of staged values, without the pages that they were read from.
fn copy<T: Copy>(staged: &Buffer<T>) -> Vec<T> {
    let values = staged.to_vec();
    staged.release(0..values.len(), &mut Default::default());
    values
}

impl StagedCells {
    /// `number_of` has the level or the phrase of each code.
    fn cells(&self, packed: &Arc<Dense>, number_of: &[u32]) -> Cells {
        match self {
            Self::Packed(column, gaps) => Cells::Slab(Slab {
                dense: packed.clone(),
                columns: *column..column + 1,
                gaps: copy(gaps),
                fills: Vec::new(),
            }),
            Self::Numbers(values) => Cells::Numbers(copy(values)),
            Self::Lists(slab) => Cells::Slab(slab.clone()),
            Self::Codes(codes) => Cells::Levels(copy(codes).into_iter().map(|code| number_of[code as usize]).collect()),
            Self::Words(ends, entries) => {
                let mut counts = Counts { ends: copy(ends), entries: copy(entries) };
                counts.renumber(number_of);
                Cells::Words(counts)
            }
        }
    }
}

impl Blueprint {
    /// For each variable of text, the level or the phrase of each code.
    fn translations(&self, staged: &Staged) -> Vec<Vec<u32>> {
        let design = &self.design;
        let translate = |variable: &crate::design::Variable| {
            let Some(kind) = variable.source.kind(&design.columns).filter(|kind| kind.is_text()) else {
                return Vec::new();
            };
            let interner = &staged.interners[self.columns[variable.source.columns()[0]]];
            match &variable.coding {
                Coding::Levels(levels) => interner.translate(|cell| levels.of_cell(cell, kind, &design.dialect)),
                Coding::Words(vocabulary) => interner.translate(|phrase| vocabulary.find(phrase)),
                Coding::Numbers { .. } => panic!("numbers were read as text"),
            }
        };
        design.variables.par_iter().map(translate).collect()
    }

    /// Which products of features occur in these rows.
    pub fn products(&self, staged: &Staged) -> Products {
        let design = &self.design;
        let translations = self.translations(staged);
        let interactions = Vec::from_iter(design.terms.iter().filter_map(Term::interaction));
        let crossed =
            HashSet::from_iter(interactions.iter().flat_map(|combinations| combinations.variables.iter().copied()));
        let of_batch = |batch: &StagedBatch| {
            let packed = Arc::new(batch.block.dense.clone());
            let mut coded = Vec::new();
            coded.resize_with(design.variables.len(), Features::default);
            for &variable in &crossed {
                let cells = batch.cells[self.variables[variable]].cells(&packed, &translations[variable]);
                coded[variable] = design.variables[variable].coding.apply(cells).0;
            }
            let keys = interactions
                .iter()
                .map(|combinations| combinations.keys_in(&coded, &design.variables, batch.block.rows()));
            keys.collect()
        };
        staged.batches.par_iter().map(of_batch).reduce(Vec::new, join_products)
    }

    /// The matrix has the dense features of all terms, and then their sparse ones.
    pub fn finish(&self, staged: Staged, spill: &Arc<Spill>) -> Result<Matrix> {
        let translations = self.translations(&staged);
        let index = ClassIndex::new(&self.classes, &self.matching, &self.design.dialect);
        // A spelling of no class stands only in rows that are not used.
        let class_of = staged.labels.translate(|label| index.find(label).unwrap_or(0) as u32);
        let mut first_columns = Vec::new();
        let mut sparse_columns = 0;
        for span in self.design.spans() {
            first_columns.push(sparse_columns as u32);
            sparse_columns += span.sparse.len();
        }
        let has_words = self.design.variables.iter().any(|variable| matches!(variable.coding, Coding::Words(_)));

        let finish = |StagedBatch { cells, block, .. }| {
            let rows = block.rows();
            let packed = Arc::new(block.dense);
            let used = self
                .variables
                .iter()
                .zip(&translations)
                .map(|(&variable, number_of)| cells[variable].cells(&packed, number_of));
            let (terms, unseen) = self.design.apply(used.collect(), rows);
            assert!(unseen.is_empty(), "the design was learnt from these rows");
            let mut pieces: Vec<Piece> = Vec::with_capacity(terms.len());
            let mut entries = Vec::new();
            for (Features { dense, sparse }, &first) in terms.into_iter().zip(&first_columns) {
                pieces.extend(dense);
                entries.push((first, sparse));
            }
            let dense = join(&pieces, rows, self.narrow);
            for source in cells.iter().filter_map(StagedCells::lists).chain([&packed]) {
                source.release(0..rows, &mut Default::default());
            }
            let mut sparse = (sparse_columns > 0).then(|| sparse_rows(&entries, rows));
            if self.narrow && has_words {
                sparse = sparse.map(|sparse| sparse.narrowed());
            }
            let class = |label: f32| class_of.get(label as usize).map_or(label, |&class| class as f32);
            let labels = Vec::from_iter(copy(&block.labels).into_iter().map(class)).into();
            drop((pieces, cells, packed));
            spill.adopt_block(Block { dense, sparse, labels, ..block })
        };
        let blocks = staged.batches.into_par_iter().map(finish).collect::<Result<_>>()?;
        Ok(Matrix::within(spill, blocks, sparse_columns, self.classes.len()))
    }
}
