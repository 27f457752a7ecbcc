//! The plain formulas, one row at a time in f64. Every other engine is tested against this one.

use super::sketch::{EXTRA_PAIRS, Pair, SketchPart};
use super::{Cancel, Engine, Gram, Groups, LEAST_CURVATURE, Request, Sampling, Sketch, Sums, Want};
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

    fn room(&self) -> usize {
        self.0.room()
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
        pieces.try_for_each(|sums| sums.map(|sums| total.add(sums)))?;
        Ok(total)
    }

    fn answer(&self, spans: &[Span], request: &Request, cancel: &Cancel) -> Result<Sums> {
        let mut sums = Sums::zeros(self.shape(), request.want);
        let (shape, width) = (self.shape(), 1 + self.shape().columns);
        let whole = matches!(request.want, Want::Gram(gram) if gram.by_class && shape.outputs() > 1);
        sums.gram = Symmetric::zeros(match request.want {
            Want::Gram(gram) if !whole => 1 + gram.groups.map_or(shape.columns, |groups| groups.count),
            Want::Gram(_) | Want::Scores { .. } => shape.parameters(),
            _ => 0,
        });
        let mut sketch = Vec::new();
        for (&Span { block, base, .. }, row) in
            spans.iter().flat_map(|span| span.rows.clone().map(move |row| (span, row)))
        {
            cancel.check()?;
            let x = self.row(block, row);
            let mut z: Vec<f64> =
                request.coefficients.chunks(width).map(|w| x.iter().map(|&(j, x)| x * w[j]).sum()).collect();
            for k in 0..z.len() {
                if block.exclusions(row, z.len()).get(k) == Some(&1) {
                    z[k] = f64::NEG_INFINITY;
                }
            }
            let label = block.labels[row] as usize;
            let s = block.weight(row);
            let held_out = block.is_in(request.held_out, row);
            if matches!(request.want, Want::LargestLogit) {
                let spread = if let [z] = z[..] {
                    z.abs()
                } else {
                    z.iter()
                        .flat_map(|a| z.iter().map(move |b| a - b))
                        .filter(|gap| gap.is_finite())
                        .fold(0.0, f64::max)
                };
                sums.largest_logit = sums.largest_logit.max(if s > 0.0 && !held_out { spread } else { 0.0 });
                continue;
            }

            let Terms { loss, p, q, residuals, curvature } =
                if let [z] = z[..] { logistic(z + block.offset(row), block.shares(row)) } else { softmax(&z, label) };
            if held_out {
                sums.held_out_loss += s * loss;
                continue;
            }
            let h = s * curvature;
            sums.loss += s * loss;
            for &(j, x) in &x {
                residuals.iter().enumerate().for_each(|(k, r)| sums.gradient[k * width + j] += s * r * x);
                if request.want.has_curvature() {
                    sums.hx[j] += h * x;
                    sums.hxx[j] += h * x * x;
                }
            }
            if let Want::Sketch(sampling) = request.want {
                let pairs = if let [p] = p[..] {
                    pairs_of_two(sampling, base + row, s, [q[0], p], residuals[0])
                } else {
                    pairs_of_many(sampling, base + row, s, &p, label, q[label])
                };
                if !pairs.is_empty() {
                    let is_misclassified = pairs[0].class != label as u32;
                    add_to_sketch(&mut sketch, sampling, &x, &pairs, is_misclassified);
                }
            } else if let Want::Scores { unit, counts_rows } = request.want {
                for (k, l) in (0..p.len()).flat_map(|k| (k..p.len()).map(move |l| (k, l))) {
                    let product = (s * residuals[k] / unit) * (if counts_rows { 1.0 } else { s } * residuals[l] / unit);
                    add_outer_product(&mut sums.gram, (k * width, l * width), product, &x);
                }
            } else if let Want::Gram(gram) = request.want
                && whole
            {
                // With weights w, the curvature is diag(w) − wwᵀ/Σw.
                let is_misclassified = p.iter().any(|&other| other > p[label]);
                let margin = f64::min(-p[label].ln(), 60.0);
                let extra = if is_misclassified { gram.softening * q[label] / (1.0 + margin) } else { 0.0 };
                let extra = extra.max(LEAST_CURVATURE - p[label]);
                let weight = |k: usize| if k == label { p[k] + extra } else { p[k] };
                let others = |k: usize| if k == label { q[k] } else { q[k] + extra };
                for (k, l) in (0..p.len()).flat_map(|k| (k..p.len()).map(move |l| (k, l))) {
                    let curvature = s * weight(k) / (1.0 + extra) * if k == l { others(k) } else { -weight(l) };
                    add_outer_product(&mut sums.gram, (k * width, l * width), curvature, &x);
                }
            } else if let Want::Gram(gram) = request.want
                && f64::from(random::uniform(gram.seed, base + row)) < gram.rate * h
            {
                add_outer_product(&mut sums.gram, (0, 0), h.max(1.0 / gram.rate), &grouped(x, gram));
            }
        }
        sums.sketch = sketch;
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

/// One row's loss and h/s and, for each output, p, 1 − p and p − y.
struct Terms {
    loss: f64,
    curvature: f64,
    p: Vec<f64>,
    q: Vec<f64>,
    residuals: Vec<f64>,
}

fn logistic(z: f64, [no, yes]: [f64; 2]) -> Terms {
    let (p, q) = (sigmoid(z), sigmoid(-z));
    let residual = no * p - yes * q;
    let misfit = if z < 0.0 { -residual } else { residual };
    Terms {
        loss: yes * softplus(-z) + no * softplus(z),
        curvature: f64::max(p * q, LEAST_CURVATURE * misfit),
        p: vec![p],
        q: vec![q],
        residuals: vec![residual],
    }
}

fn softmax(z: &[f64], y: usize) -> Terms {
    let largest = z.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = z.iter().map(|z| (z - largest).exp()).sum();
    let p: Vec<f64> = z.iter().map(|z| (z - largest).exp() / total).collect();
    let others = |k: usize| if p[k] < 0.5 { 1.0 - p[k] } else { p[..k].iter().chain(&p[k + 1..]).sum() };
    let q: Vec<f64> = (0..p.len()).map(others).collect();
    let loss = if p[y] < 0.5 { largest - z[y] + total.ln() } else { -(-q[y]).ln_1p() };
    let curvature = p.iter().zip(&q).map(|(p, q)| p * q).sum();
    Terms { loss, curvature, residuals: (0..p.len()).map(|k| if k == y { -q[k] } else { p[k] }).collect(), p, q }
}

/// 1 / (1 + e⁻ᶻ)
pub fn sigmoid(z: f64) -> f64 {
    1.0 / (1.0 + (-z).exp())
}

/// ln(1 + eᶻ), without overflow.
pub fn softplus(z: f64) -> f64 {
    z.max(0.0) + (-z.abs()).exp().ln_1p()
}

/// The pairs of a row, or none if it is not drawn. `p` has both classes.
fn pairs_of_two(sampling: Sampling, row: usize, s: f64, p: [f64; 2], residual: f64) -> Vec<Pair> {
    let chance = (sampling.rate * s * residual.abs().max(p[0] * p[1])).min(1.0);
    if f64::from(random::uniform(sampling.seed, row)) >= chance {
        return Vec::new();
    }
    let pair = |class: usize| Pair { class: class as u32, weight: (sampling.rate * s * p[class] / chance) as f32 };
    if p[1] > p[0] { vec![pair(1), pair(0)] } else { vec![pair(0), pair(1)] }
}

/// The same for many classes. `missed` is 1 − p of the label.
fn pairs_of_many(sampling: Sampling, row: usize, s: f64, p: &[f64], label: usize, missed: f64) -> Vec<Pair> {
    let row_chance = (sampling.rate * s * missed).min(1.0);
    if f64::from(random::uniform(sampling.seed, row)) >= row_chance {
        return Vec::new();
    }
    let row_weight = sampling.rate * s / row_chance;
    let pair = |k: usize, chance: f64| Pair { class: k as u32, weight: (row_weight * p[k] / chance) as f32 };
    let top = (0..p.len()).fold(0, |top, k| if p[k] > p[top] { k } else { top });
    let mut pairs = vec![pair(top, 1.0)];
    if label != top {
        pairs.push(pair(label, 1.0));
    }
    let mut position = f64::from(random::uniform(sampling.seed_of_pairs(), row));
    for k in (0..p.len()).filter(|&k| k != top && k != label) {
        let chance = (p[k] * row_weight.max(1.0 / missed + EXTRA_PAIRS)).min(1.0);
        position += chance;
        if position >= 1.0 {
            position -= 1.0;
            pairs.push(pair(k, chance));
        }
    }
    pairs
}

fn add_to_sketch(sketch: &mut Sketch, sampling: Sampling, x: &Row, pairs: &[Pair], is_misclassified: bool) {
    if sketch.is_empty() {
        sketch.push(SketchPart::with_capacity(sampling.head, 0));
    }
    let sketch = &mut sketch[0];
    let mut head = vec![0.0; sampling.head.stride()];
    for &(j, x) in &x[1..] {
        match sampling.head.place_of(j - 1) {
            Some(place) => head[place] = x as f32,
            None => sketch.push_entry(j - 1, x),
        }
    }
    sketch.end_row(&mut head, sampling.head, pairs, is_misclassified);
}

fn grouped(x: Row, gram: Gram) -> Row {
    let Some(groups) = gram.groups else { return x };
    let members = x[1..].iter().map(|&(j, x)| (groups.of_column[j - 1], x));
    let members = members.filter(|&(group, _)| group != Groups::NONE).map(|(group, x)| (1 + group as usize, x));
    std::iter::once(x[0]).chain(members).collect()
}

fn add_outer_product(gram: &mut Symmetric, (top, left): (usize, usize), weight: f64, x: &Row) {
    for &(i, a) in x {
        for &(j, b) in x.iter().filter(|&&(j, _)| left + j >= top + i) {
            gram.values[(top + i) * gram.side + left + j] += weight * a * b;
        }
    }
}
