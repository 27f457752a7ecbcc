//! The whole Hessian of a softmax. Every engine but the reference gets it from the host.

use super::{Cancel, Request, Sums, softening};
use crate::Result;
use crate::linalg::{self, Symmetric, Threads, view, view_mut};
use crate::matrix::{Matrix, Span};
use crate::simd::{self, Real};
use fearless_simd::dispatch;

const TILE_ROWS: usize = 256;
/// The rows are shared out in at most this many pieces, whose matrices have at most this many entries together.
const MOST_PIECES: usize = 16;
const MOST_ENTRIES: usize = 1 << 22;

/// Turns logits into probabilities, in place.
pub fn softmax(z: &mut [f64]) {
    let largest = z.iter().copied().fold(f64::MIN, f64::max);
    let mut total = 0.0;
    for z in z.iter_mut() {
        *z = (*z - largest).exp();
        total += *z;
    }
    for p in z {
        *p /= total;
    }
}

/// Fills in the whole Hessian, if there are many classes and it is wanted.
///
/// Block (k, l) is Σ s·pₖ(δₖₗ − pₗ)·xxᵀ. Those off the diagonal come from one product of the rows p ⊗ x. The blocks
/// of a class add up to zero, which gives the one on the diagonal without the loss of digits in 1 − pₖ.
pub fn complete<T: Real>(matrix: &Matrix, request: &Request, sums: &mut Sums, cancel: &Cancel) -> Result<()> {
    let shape = matrix.shape();
    let Some(gram) = request.want.any_gram().filter(|gram| gram.by_class && shape.outputs() > 1) else { return Ok(()) };
    let side = shape.parameters();
    let pieces = (shape.rows / (2 * TILE_ROWS.max(side))).min(MOST_ENTRIES / (side * side)).clamp(1, MOST_PIECES);
    let threads = if pieces < 4 { Threads::for_side(side) } else { Threads::One };
    let of_piece = |spans: Vec<Span>| outer_products::<T>(matrix, request, gram.softening, &spans, threads, cancel);
    let mut products = matrix.map_pieces(1 << pieces.ilog2(), of_piece).into_iter();
    let mut total = products.next().expect("at least one piece")?;
    for more in products {
        linalg::add_scaled(1.0, &more?.values, &mut total.values);
    }

    let width = 1 + shape.columns;
    sums.gram = Symmetric::from_rows(side, |a, row| {
        let class = a / width;
        for (entry, product) in row.iter_mut().zip(total.row(a)) {
            *entry = -product;
        }
        for (j, entry) in (a % width..width).zip(row) {
            let others = (0..shape.outputs()).filter(|&other| other != class);
            *entry = others.map(|other| total.at(a, other * width + j)).sum();
        }
    });
    Ok(())
}

/// Σ s·(p ⊗ x)(p ⊗ x)ᵀ over the spans.
fn outer_products<T: Real>(
    matrix: &Matrix,
    request: &Request,
    softening: f64,
    spans: &[Span],
    threads: Threads,
    cancel: &Cancel,
) -> Result<Symmetric> {
    let shape = matrix.shape();
    let side = shape.parameters();
    let height = TILE_ROWS.max(side / 2);
    let mut total = Symmetric::zeros(side);
    let mut tile = Vec::<T>::new();
    let mut scratch = Vec::new();
    let mut trail = matrix.trail();
    for whole in spans {
        for top in whole.rows.clone().step_by(height) {
            cancel.check()?;
            let span = Span { rows: top..whole.rows.end.min(top + height), ..*whole };
            trail.visit(span.block, span.rows.clone());
            let x = rows_with_intercept(matrix, &span);
            let roots = root_weights(request, softening, &span, &x, shape.outputs());
            let start = tile.len();
            tile.resize(start + span.rows.len() * side, T::of(0.0));
            dispatch!(simd::level(), _ => write_products(&roots, &x, 1 + shape.columns, &mut tile[start..], side));
            if tile.len() >= height * side {
                total.add_gram(&tile, side, side, &mut scratch, threads);
                tile.clear();
            }
        }
    }
    if !tile.is_empty() {
        total.add_gram(&tile, side, side, &mut scratch, threads);
    }
    Ok(total)
}

/// [1, all columns] for each row, in working units.
fn rows_with_intercept(matrix: &Matrix, span: &Span) -> Vec<f64> {
    let width = 1 + matrix.shape().columns;
    let dense = &span.block.dense;
    let mut x = vec![0.0; span.rows.len() * width];
    dense.gather(span.rows.clone(), &dense.frame.to(matrix.frame()), &mut x[1..], width);
    for (row, x) in span.rows.clone().zip(x.chunks_mut(width)) {
        x[0] = 1.0;
        if let Some(sparse) = &span.block.sparse {
            sparse.for_each_in(row, |j, value| x[1 + dense.columns + j] = value);
        }
    }
    x
}

/// p·√(s / Σp) for each row and class. Σp exceeds 1 where the label's p has been raised.
fn root_weights(request: &Request, softening: f64, span: &Span, x: &[f64], classes: usize) -> Vec<f64> {
    let rows = span.rows.len();
    let width = x.len() / rows;
    let mut roots = vec![0.0; rows * classes];
    let w = view(request.coefficients, classes, width, width);
    let logits = view_mut(&mut roots, rows, classes, classes);
    linalg::multiply(logits, view(x, rows, width, width), w.transpose(), Threads::One);
    for (row, p) in span.rows.clone().zip(roots.chunks_mut(classes)) {
        softmax(p);
        let label = span.block.labels[row] as usize;
        let is_misclassified = softening > 0.0 && p.iter().any(|&other| other > p[label]);
        let extra = if is_misclassified { softening * softening::extra_probability(p[label]) } else { 0.0 };
        p[label] += extra;
        let weight = if span.block.is_in(request.held_out, row) { 0.0 } else { span.block.weight(row) };
        let factor = (weight / (1.0 + extra)).sqrt();
        for p in p {
            *p *= factor;
        }
    }
    roots
}

/// Writes roots ⊗ x for each row.
#[inline(always)]
fn write_products<T: Real>(roots: &[f64], x: &[f64], width: usize, out: &mut [T], side: usize) {
    // Products too small to matter would be subnormal, and slow.
    let least = (-T::EXP_LIMIT / 2.0).exp();
    for ((out, roots), x) in out.chunks_mut(side).zip(roots.chunks(side / width)).zip(x.chunks(width)) {
        for (out, &root) in out.chunks_mut(width).zip(roots) {
            let root = if root > least { root } else { 0.0 };
            for (out, x) in out.iter_mut().zip(x) {
                *out = T::of(root * x);
            }
        }
    }
}
