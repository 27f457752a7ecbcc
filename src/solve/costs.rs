//! What each piece of work is expected to cost. They are constants, so that no choice depends on a clock.
//!
//! The unit is the time that a CPU pass with two classes takes for one dense value.

use crate::matrix::Shape;

/// Work that is over in a millisecond or two.
pub const NEGLIGIBLE: f64 = 2e7;
/// One multiply-add of a matrix product in f32.
const MULTIPLY_ADD: f64 = 1.0 / 12.0;
/// One entry of a sparse row, which is gathered and scattered.
const SPARSE_ENTRY: f64 = 10.0;
/// A value that a GPU finds in its cache, before its speed is counted.
const CACHED_VALUE: f64 = 0.5;
/// The solver's own loops over θ in one step, for each parameter.
const PARAMETER: f64 = 60.0;
/// Starting the twenty dispatches of an iteration on a GPU.
const DISPATCHES: f64 = 1e6;

#[derive(Clone, Copy)]
pub struct SketchSize {
    pub rows: f64,
    pub pairs: f64,
    /// The padded width of the head.
    pub stride: f64,
}

/// A pass, with the solver's work on its gradient. `speed` is the engine's.
pub fn pass(shape: &Shape, speed: f64) -> f64 {
    let outputs = shape.outputs() as f64;
    let dense = shape.dense_columns as f64 * (1.0 + 2.0 * MULTIPLY_ADD * (outputs - 1.0));
    let sparse = shape.entries_per_row() * (SPARSE_ENTRY + outputs - 1.0);
    shape.rows as f64 * (dense + sparse + 8.0 * outputs) / speed + PARAMETER * shape.parameters() as f64
}

/// One row of a Gram matrix, with this many dense columns and sparse entries. Sparse ones are summed on the host.
pub fn gram_row(dense: f64, entries: f64, speed: f64) -> f64 {
    (0.5 * MULTIPLY_ADD * dense * dense + 6.0 * dense + 100.0) / speed
        + entries * (SPARSE_ENTRY * entries + 4.0 * dense + 50.0)
}

/// A Cholesky factorisation in f64, with the scaling before it.
pub fn factorisation(side: f64) -> f64 {
    side * side * (0.5 * MULTIPLY_ADD * side + 60.0)
}

/// A solve with a factor in f64. One in f32 is half of it.
pub fn triangular_solves(side: f64) -> f64 {
    3.0 * side * side + 200.0 * side
}

/// One product with a sketch, with the vector work of conjugate gradients on `length` values.
pub fn product(size: SketchSize, tail_entries: usize, length: usize) -> f64 {
    let heads = 0.5 * size.rows * size.stride + size.pairs * (0.4 * size.stride + 50.0);
    heads + 0.6 * SPARSE_ENTRY * tail_entries as f64 + 8.0 * length as f64
}

/// An iteration of conjugate gradients on a GPU, whose preconditioner reads this many entries of its matrices.
pub fn device_iteration(pairs: usize, width: usize, entries: usize, speed: f64) -> f64 {
    DISPATCHES + (2 * pairs * width + entries) as f64 * CACHED_VALUE / speed
}

/// Finding the leading eigenvectors of a sample: four products with it, and two QR factorisations.
pub fn subspace(rows: f64, width: f64, rank: f64) -> f64 {
    width * rows * (4.0 * MULTIPLY_ADD * rank + 10.0) + rank * rank * (2.0 * width + 8.0 * rank)
}

/// Applying that subspace to every output.
pub fn subspace_solves(outputs: f64, width: f64, rank: f64) -> f64 {
    width * rank * (2.0 + 2.0 * MULTIPLY_ADD * outputs)
}
