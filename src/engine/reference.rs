//! The plain formulas, one row at a time in f64. Every other engine is tested against this one.

use super::{Cancel, Engine, Gram, Groups, Request, Sums, Want};
use crate::linalg::Symmetric;
use crate::matrix::{Block, Matrix, Shape, Span};
use crate::{Result, random};
use std::sync::Arc;

/// The reference engine.
pub struct Reference(pub Arc<Matrix>);

/// The non-zero entries (parameter, value) of a row, the intercept's 1 first.
type Row = Vec<(usize, f64)>;

impl Engine for Reference {
    fn shape(&self) -> &Shape {
        self.0.shape()
    }

    fn name(&self) -> String {
        "reference".into()
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        let all = self.0.spans(0..self.shape().rows);
        requests.iter().map(|request| self.answer(&all, request, cancel)).collect()
    }
}

impl Reference {
    /// The same sums from every core, for checking large data.
    pub fn in_parallel(&self, request: Request, cancel: &Cancel) -> Result<Sums> {
        let mut pieces =
            self.0.map_pieces(rayon::current_num_threads(), |spans| self.answer(&spans, &request, cancel)).into_iter();
        let mut total = pieces.next().expect("at least one piece")?;
        pieces.try_for_each(|sums| sums.map(|sums| total.add(&sums)))?;
        Ok(total)
    }

    fn answer(&self, spans: &[Span], request: &Request, cancel: &Cancel) -> Result<Sums> {
        let mut sums = Sums::zeros(self.shape(), request.want);
        sums.gram = Symmetric::zeros(request.want.gram().map_or(0, |gram| gram.side(self.shape())));
        for (&Span { block, base, .. }, row) in
            spans.iter().flat_map(|span| span.rows.clone().map(move |row| (span, row)))
        {
            cancel.check()?;
            let x = self.row(block, row);
            let z: f64 = x.iter().map(|&(j, x)| x * request.coefficients[j]).sum();
            let (y, s) = (f64::from(block.labels[row]), block.weight(row));
            let held_out = block.folds.as_ref().is_some_and(|folds| Some(folds[row]) == request.held_out);
            if matches!(request.want, Want::LargestLogit) {
                sums.largest_logit = sums.largest_logit.max(if s > 0.0 && !held_out { z.abs() } else { 0.0 });
                continue;
            }

            let z = z + block.offset(row);
            let loss = s * (y * softplus(-z) + (1.0 - y) * softplus(z));
            if held_out {
                sums.held_out_loss += loss;
                continue;
            }
            let (p, q) = (sigmoid(z), sigmoid(-z));
            let (r, h) = (s * ((1.0 - y) * p - y * q), s * p * q);
            sums.loss += loss;
            for &(j, x) in &x {
                sums.gradient[j] += r * x;
                if request.want.has_curvature() {
                    sums.hx[j] += h * x;
                    sums.hxx[j] += h * x * x;
                }
            }
            if let Want::Gram(gram) = request.want
                && f64::from(random::uniform(gram.seed, base + row)) < gram.rate * h
            {
                add_outer_product(&mut sums.gram, h.max(1.0 / gram.rate), &grouped(x, gram));
            }
        }
        Ok(sums)
    }

    /// One row of a block, in working units.
    pub fn row(&self, block: &Block, row: usize) -> Row {
        let (frame, dense) = (self.0.frame(), block.dense.columns);
        let mut x = vec![(0, 1.0)];
        x.extend((0..dense).map(|j| (1 + j, (block.dense.at(row, j) - frame.shift[j]) * frame.scale[j])));
        if let Some(sparse) = &block.sparse {
            sparse.for_each_in(row, |j, value| x.push((1 + dense + j, value)));
        }
        x
    }
}

/// 1 / (1 + e⁻ᶻ)
pub fn sigmoid(z: f64) -> f64 {
    1.0 / (1.0 + (-z).exp())
}

/// ln(1 + eᶻ), without overflow.
pub fn softplus(z: f64) -> f64 {
    z.max(0.0) + (-z.abs()).exp().ln_1p()
}

fn grouped(x: Row, gram: Gram) -> Row {
    let Some(groups) = gram.groups else { return x };
    let members = x[1..].iter().map(|&(j, x)| (groups.of_column[j - 1], x));
    let members = members.filter(|&(group, _)| group != Groups::NONE).map(|(group, x)| (1 + group as usize, x));
    std::iter::once(x[0]).chain(members).collect()
}

fn add_outer_product(gram: &mut Symmetric, weight: f64, x: &Row) {
    for &(i, a) in x {
        for &(j, b) in x.iter().filter(|&&(j, _)| j >= i) {
            gram.values[i * gram.side + j] += weight * a * b;
        }
    }
}
