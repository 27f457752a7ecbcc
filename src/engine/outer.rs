//! Sums of (u ⊗ x)(u ⊗ x)ᵀ, where u has a value for each output: the whole Hessian of a softmax, and the scores' squares.
//! Every engine but the reference gets them from the host.

use super::wide_rows::{WideRows, for_each_run};
use super::{Cancel, LEAST_CURVATURE, Request, Sums, Want, softening};
use crate::Result;
use crate::linalg::{self, Symmetric, Threads};
use crate::matrix::{Matrix, Shape, Span};
use crate::simd::{self, Real};
use fearless_simd::dispatch;

const TILE_ROWS: usize = 256;
/// The rows are shared out in at most this many pieces, whose matrices have at most this many entries together.
const MOST_PIECES: usize = 16;
const MOST_ENTRIES: usize = 1 << 22;
/// A matrix product is this many times quicker for each of its terms than adding entry by entry is.
const PRODUCT_SPEEDUP: f64 = 4.0;
/// Reaching a pair of entries costs as much as adding this many products to it.
const ENTRY_OVERHEAD: f64 = 12.0;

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

/// The work of one row, in terms of a matrix product: as part of one, and entry by entry.
fn works(shape: &Shape) -> [f64; 2] {
    let entries = 1.0 + shape.dense_columns as f64 + shape.entries_per_row();
    let for_each_pair = PRODUCT_SPEEDUP * (triangle(shape.outputs()) as f64 + ENTRY_OVERHEAD);
    [0.5 * (shape.parameters() as f64).powi(2), 0.5 * entries * entries * for_each_pair]
}

/// The lesser of the two.
pub fn work_of_row(shape: &Shape) -> f64 {
    let [by_product, by_entries] = works(shape);
    by_product.min(by_entries)
}

pub(super) fn triangle(side: usize) -> usize {
    side * (side + 1) / 2
}

/// The place of (i, j), in either order, in a triangle that is stored row by row.
#[inline(always)]
pub(super) fn in_triangle(i: usize, j: usize) -> usize {
    triangle(i.max(j)) + i.min(j)
}

/// Whether a Gram matrix of one of these kinds is asked for.
pub fn is_wanted(want: Want, shape: &Shape) -> bool {
    matches!(want, Want::Scores { .. }) || matches!(want, Want::Gram(gram) if gram.by_class && shape.outputs() > 1)
}

/// Fills in the Gram matrix, if it is.
pub fn complete<T: Real>(matrix: &Matrix, request: &Request, sums: &mut Sums, cancel: &Cancel) -> Result<()> {
    let shape = matrix.shape();
    if !is_wanted(request.want, shape) {
        return Ok(());
    }
    let is_hessian = matches!(request.want, Want::Gram(_));
    let side = shape.parameters();
    let width = 1 + shape.columns;
    let [by_product, by_entries] = works(shape);
    let goes_by_entries = by_entries < by_product;
    let length = if goes_by_entries { triangle(width) * triangle(shape.outputs()) } else { side * side };
    let pieces = (shape.rows / (2 * TILE_ROWS.max(side))).min(MOST_ENTRIES / length).clamp(1, MOST_PIECES);
    let threads = if pieces < 4 { Threads::for_side(side) } else { Threads::One };
    let of_piece = |spans: Vec<Span>| match goes_by_entries {
        true => add_entries(matrix, request, &spans, cancel),
        false => multiply_rows::<T>(matrix, request, &spans, threads, cancel),
    };
    let mut products = matrix.map_pieces(1 << pieces.ilog2(), of_piece).into_iter();
    let mut total = products.next().expect("at least one piece")?;
    for more in products {
        linalg::add_scaled(1.0, &more?, &mut total);
    }

    sums.gram = if goes_by_entries {
        let pairs = triangle(shape.outputs());
        assemble(shape, is_hessian, |k, i, l, j| total[in_triangle(i, j) * pairs + in_triangle(k, l)])
    } else {
        let total = Symmetric { side, values: total };
        assemble(shape, is_hessian, |k, i, l, j| total.at(k * width + i, l * width + j))
    };
    Ok(())
}

/// `product(k, i, l, j)` is Σ uₖxᵢ·uₗxⱼ.
///
/// The Hessian's block (k, l) is Σ s·pₖ(δₖₗ − pₗ)·xxᵀ. Those off the diagonal are the products for u = p·√s, negated.
/// The blocks of a class add up to zero, which gives the one on the diagonal without the loss of digits in 1 − pₖ.
pub(super) fn assemble(
    shape: &Shape,
    is_hessian: bool,
    product: impl Fn(usize, usize, usize, usize) -> f64 + Sync,
) -> Symmetric {
    let width = 1 + shape.columns;
    let outputs = shape.outputs();
    let sign = if is_hessian { -1.0 } else { 1.0 };
    Symmetric::from_rows(shape.parameters(), |a, row| {
        let k = a / width;
        let i = a % width;
        let (own, others) = row.split_at_mut(width - i);
        for (l, block) in (k + 1..).zip(others.chunks_mut(width)) {
            for (j, entry) in block.iter_mut().enumerate() {
                *entry = sign * product(k, i, l, j);
            }
        }
        for l in (0..outputs).filter(|&l| (l != k) == is_hessian) {
            for (j, entry) in (i..).zip(&mut *own) {
                *entry += product(k, i, l, j);
            }
        }
    })
}

/// The products as the values of a [`Symmetric`], from the rows u ⊗ x written out in full.
fn multiply_rows<'a, T: Real>(
    matrix: &'a Matrix,
    request: &Request,
    spans: &[Span<'a>],
    threads: Threads,
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    let shape = matrix.shape();
    let side = shape.parameters();
    let height = TILE_ROWS.max(side / 2);
    let mut total = Symmetric::zeros(side);
    let mut tile = Vec::<T>::new();
    let mut scratch = Vec::new();
    let mut x = vec![0.0; 1 + shape.columns];
    for_each_run(matrix, spans, height, |rows| {
        cancel.check()?;
        let factors = factors(request, &rows, T::EXP_LIMIT);
        dispatch!(simd::level(), _ => for (i, u) in factors.chunks(shape.outputs()).enumerate() {
            if u.iter().any(|&factor| factor != 0.0) {
                x.fill(0.0);
                rows.for_each_in(i, |j, value| x[j] = value);
                for factor in u {
                    tile.extend(x.iter().map(|x| T::of(factor * x)));
                }
            }
        });
        if tile.len() >= height * side {
            total.add_gram(&tile, side, side, &mut scratch, threads);
            tile.clear();
        }
        Ok(())
    })?;
    if !tile.is_empty() {
        total.add_gram(&tile, side, side, &mut scratch, threads);
    }
    Ok(total.values)
}

/// The products for sparse rows. Each pair of columns has those of all pairs of outputs side by side.
fn add_entries<'a>(matrix: &'a Matrix, request: &Request, spans: &[Span<'a>], cancel: &Cancel) -> Result<Vec<f64>> {
    let shape = matrix.shape();
    let pairs = triangle(shape.outputs());
    let mut total = vec![0.0; triangle(1 + shape.columns) * pairs];
    let mut products = Vec::new();
    let mut entries = Vec::new();
    for_each_run(matrix, spans, TILE_ROWS, |rows| {
        cancel.check()?;
        let factors = factors(request, &rows, f64::EXP_LIMIT);
        dispatch!(simd::level(), _ => for (i, u) in factors.chunks(shape.outputs()).enumerate() {
            if u.iter().all(|&factor| factor == 0.0) {
                continue;
            }
            products.clear();
            for (k, own) in u.iter().enumerate() {
                products.extend(u[..=k].iter().map(|other| own * other));
            }
            entries.clear();
            rows.for_each_in(i, |j, x| {
                if x != 0.0 {
                    entries.push((j, x));
                }
            });
            for (position, &(a, first)) in entries.iter().enumerate() {
                for &(b, second) in &entries[..=position] {
                    for (sum, product) in total[in_triangle(a, b) * pairs..][..pairs].iter_mut().zip(&products) {
                        *sum += first * second * product;
                    }
                }
            }
        });
        Ok(())
    })?;
    Ok(total)
}

/// u for each row. Squares below e to the minus `exp_limit` would be subnormal and slow, so they become zero.
pub(super) fn factors(request: &Request, rows: &WideRows, exp_limit: f64) -> Vec<f64> {
    let block = rows.span.block;
    let least = (-exp_limit / 2.0).exp();
    let mut factors = rows.logits(request.coefficients);
    let outputs = factors.len() / rows.span.rows.len();
    for (row, u) in rows.span.rows.clone().zip(factors.chunks_mut(outputs)) {
        let weight = if block.is_in(request.held_out, row) { 0.0 } else { block.weight(row) };
        if weight == 0.0 {
            u.fill(0.0);
            continue;
        }
        let size = |unit: f64, counts_rows: bool| if counts_rows { weight.sqrt() / unit } else { weight / unit };
        if let (Want::Scores { unit, counts_rows }, [z]) = (request.want, &mut *u) {
            let mut p = [0.0, *z + block.offset(row)];
            softmax(&mut p);
            let [no, yes] = block.shares(row);
            *z = size(unit, counts_rows) * (no * p[1] - yes * p[0]);
            continue;
        }

        for (z, &is_excluded) in u.iter_mut().zip(block.exclusions(row, outputs)) {
            if is_excluded != 0 {
                *z = f64::NEG_INFINITY;
            }
        }
        softmax(u);
        let label = block.labels[row] as usize;
        let scale = match request.want {
            Want::Scores { unit, counts_rows } => {
                u[label] = 0.0;
                u[label] = -u.iter().sum::<f64>();
                size(unit, counts_rows)
            }
            // Σp exceeds 1 where the label's p has been raised.
            Want::Gram(gram) if u.iter().any(|&other| other > u[label]) => {
                let extra = gram.softening * softening::extra_probability(u[label]);
                let extra = extra.max(LEAST_CURVATURE - u[label]);
                u[label] += extra;
                (weight / (1.0 + extra)).sqrt()
            }
            _ => weight.sqrt(),
        };
        for factor in u {
            *factor = if factor.abs() < least { 0.0 } else { *factor * scale };
        }
    }
    factors
}
