//! The whole Hessian of a softmax. Every engine but the reference gets it from the host.

use super::{Cancel, Request, Sums};
use crate::Result;
use crate::linalg::{self, Symmetric, Threads};
use crate::matrix::{Block, Matrix, Span};
use crate::simd::Real;

const TILE_ROWS: usize = 256;

/// Turns logits into probabilities, in place.
pub fn softmax(z: &mut [f64]) {
    let largest = z.iter().copied().fold(f64::MIN, f64::max);
    z.iter_mut().for_each(|z| *z = (*z - largest).exp());
    let total: f64 = z.iter().sum();
    z.iter_mut().for_each(|p| *p /= total);
}

/// pₖ(1 − pₖ), without the loss of digits in 1 − pₖ.
fn variance(p: &[f64], k: usize) -> f64 {
    p[k] * if p[k] < 0.5 { 1.0 - p[k] } else { p[..k].iter().chain(&p[k + 1..]).sum() }
}

/// Fills in the whole Hessian, if there are many classes and it is wanted.
pub fn complete<T: Real>(matrix: &Matrix, request: &Request, sums: &mut Sums, cancel: &Cancel) -> Result<()> {
    let Some(gram) = request.want.any_gram().filter(|_| matrix.shape().outputs() > 1) else { return Ok(()) };
    if gram.by_class {
        let parts = if matrix.shape().parameters() < linalg::PARALLEL_SIDE { matrix.pieces_for(1).min(16) } else { 1 };
        let mut parts =
            matrix.map_pieces(parts, |spans| whole_hessian::<T>(matrix, request, &spans, cancel)).into_iter();
        sums.gram = parts.next().expect("at least one piece")?;
        parts.try_for_each(|part| part.map(|part| linalg::add_scaled(1.0, &part.values, &mut sums.gram.values)))?;
    }
    Ok(())
}

/// Writes [1, the row's dense columns] into `x` and its probabilities into `p`, and returns its weight.
fn visit(matrix: &Matrix, request: &Request, (block, row): (&Block, usize), x: &mut [f64], p: &mut [f64]) -> f64 {
    let (frame, dense) = (matrix.frame(), block.dense.columns);
    x[0] = 1.0;
    (0..dense).for_each(|j| x[1 + j] = (block.dense.at(row, j) - frame.shift[j]) * frame.scale[j]);
    for (z, w) in p.iter_mut().zip(request.coefficients.chunks(1 + matrix.shape().columns)) {
        *z = linalg::dot(&x[..=dense], &w[..=dense]);
        block.sparse.iter().for_each(|sparse| sparse.for_each_in(row, |j, value| *z += value * w[1 + dense + j]));
    }
    softmax(p);
    if block.is_in(request.held_out, row) { 0.0 } else { block.weight(row) }
}

/// Block (k, l) is Σ s·pₖ(δₖₗ − pₗ)·xxᵀ. Those off the diagonal come from one product of the rows p ⊗ x.
fn whole_hessian<T: Real>(matrix: &Matrix, request: &Request, spans: &[Span], cancel: &Cancel) -> Result<Symmetric> {
    let (shape, width) = (matrix.shape(), 1 + matrix.shape().columns);
    let (side, classes) = (shape.parameters(), shape.outputs());
    let (mut total, mut blocks) = (Symmetric::zeros(side), vec![Symmetric::zeros(width); classes]);
    let (mut x, mut p, mut scratch) = (vec![0.0; width], vec![0.0; classes], Vec::new());
    let (mut across, mut within) = (Vec::<T>::new(), vec![Vec::<T>::new(); classes]);
    let mut rows = spans.iter().flat_map(|span| span.rows.clone().map(|row| (span.block, row))).peekable();
    let mut trail = matrix.trail();
    while rows.peek().is_some() {
        cancel.check()?;
        for (block, row) in rows.by_ref().take(TILE_ROWS.max(side / 2)) {
            trail.visit(block, row..row + 1);
            x.fill(0.0);
            let weight = visit(matrix, request, (block, row), &mut x, &mut p);
            block
                .sparse
                .iter()
                .for_each(|sparse| sparse.for_each_in(row, |j, value| x[1 + shape.dense_columns + j] = value));
            for (k, within) in within.iter_mut().enumerate() {
                // Products too small to matter would be subnormal, and slow.
                let [off, on] = [weight.sqrt() * p[k], (weight * variance(&p, k)).sqrt()]
                    .map(|size| if size > (-T::EXP_LIMIT / 2.0).exp() { size } else { 0.0 });
                across.extend(x.iter().map(|x| T::of(off * x)));
                within.extend(x.iter().map(|x| T::of(on * x)));
            }
        }
        total.add_gram(&across, side, side, &mut scratch, Threads::for_side(side));
        across.clear();
        for (block, within) in blocks.iter_mut().zip(&mut within) {
            block.add_gram(within, width, width, &mut scratch, Threads::for_side(width));
            within.clear();
        }
    }
    total.values.iter_mut().for_each(|entry| *entry = -*entry);
    for a in 0..side {
        let own = blocks[a / width].row(a % width);
        total.row_mut(a)[..own.len()].copy_from_slice(own);
    }
    Ok(total)
}
