//! What the features of a table's terms add to the logits.

use super::Model;
use crate::design::{Coding, Features, Piece, Span, TableDesign, Term, UNSEEN, join};
use crate::engine::cpu::{Weights, add_column_logits};
use crate::linalg;
use std::sync::OnceLock;

/// A model's coefficients, by term.
pub struct Effects<'a> {
    coefficients: &'a [Vec<f64>],
    terms: Vec<TermEffects<'a>>,
    of_sparse: Weights<'a>,
}

struct TermEffects<'a> {
    span: Span,
    /// Made if its dense features come as an array.
    of_array: OnceLock<Weights<'a>>,
    /// Those of its levels, if it has any.
    shares: &'a [f64],
    /// Their mean effect in training, for each output. Made when a new level comes.
    usual: OnceLock<Vec<f64>>,
}

impl<'a> Effects<'a> {
    /// About `entries` sparse values will come.
    pub fn new(model: &'a Model, design: &'a TableDesign, entries: usize) -> Self {
        let coefficients = &model.coefficients[..];
        let mut terms = Vec::new();
        for (term, span) in design.terms.iter().zip(design.spans()) {
            let mut shares = &[][..];
            if let Term::Main(variable) = term
                && let Coding::Levels(levels) = &design.variables[*variable].coding
            {
                shares = &levels.shares;
            }
            terms.push(TermEffects { span, of_array: OnceLock::new(), shares, usual: OnceLock::new() });
        }
        Self { coefficients, terms, of_sparse: Weights::new(coefficients, 0..0, entries) }
    }

    /// Adds the effects of some terms, each given with its number. An unseen level has its term's mean effect.
    pub fn add<'f>(&self, terms: impl Iterator<Item = (usize, &'f Features)>, logits: &mut [f64]) {
        let outputs = self.coefficients.len();
        let rows = logits.len() / outputs;
        let mut columns = Vec::new();
        for (term, Features { dense, sparse }) in terms {
            let TermEffects { span, of_array, shares, usual } = &self.terms[term];
            let usual = || {
                usual.get_or_init(|| self.coefficients.iter().map(|w| linalg::dot(&w[span.all()], shares)).collect())
            };
            for (feature, piece) in span.dense.clone().zip(dense) {
                match piece {
                    Piece::Column(values) => columns.push((feature, &values[..])),
                    Piece::Slab(_) => {
                        let weights = of_array.get_or_init(|| Weights::new(self.coefficients, span.dense.clone(), 0));
                        weights.add_dense_logits(&join(dense, rows, false), 0..rows, logits);
                    }
                }
            }
            if let [w] = self.coefficients {
                let w = &w[span.sparse.clone()];
                sparse.for_each(|row, feature, x| {
                    logits[row] += w.get(feature as usize).map_or_else(|| usual()[0], |w| x * w)
                });
                continue;
            }
            sparse.for_each(|row, feature, x| {
                let logits = &mut logits[row * outputs..][..outputs];
                match feature {
                    UNSEEN => linalg::add_scaled(1.0, usual(), logits),
                    _ => self.of_sparse.add_entry(span.sparse.start + feature as usize, x, logits),
                }
            });
        }
        add_column_logits(&columns, self.coefficients, logits);
    }

    /// The values of a dense feature.
    pub fn values(&self, terms: &[Features], feature: usize, rows: usize) -> Vec<f64> {
        let term = self.terms.partition_point(|term| term.span.sparse.end <= feature);
        let dense = join(&terms[term].dense, rows, false);
        (0..rows).map(|row| dense.at(row, feature - self.terms[term].span.dense.start)).collect()
    }
}
