//! Dense algebra. The only module that calls faer.

pub mod conjugate;
mod null_space;
mod product;
mod qr;
mod symmetric;
mod vector;

pub use null_space::{NullSpace, SparseVector, rewritten, sparse_dot};
pub use product::{Threads, add_product, multiply, multiply_by_upper, orthonormal_rows, view, view_mut};
pub use qr::Qr;
pub use symmetric::{Cholesky, Symmetric};
pub use vector::{
    RUN, add_scaled, cyclic_weighted_squares, dot, for_runs, scale, sum, sum_over_runs, sum_runs, tabulate,
};

/// Matrices at least this wide are worth several threads.
pub const PARALLEL_SIDE: usize = 384;
