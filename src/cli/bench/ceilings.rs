//! Work that shows the most that the CPU can do. Each function returns how much it did.

use crate::matrix::{Block, Matrix};
use crate::simd;
use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;
use std::hint::black_box;

/// Independent multiply-adds, enough to hide the latency of each.
const CHAINS: usize = 12;
const LINKS: usize = 2_000_000;

/// Reads the memory that a pass reads. Returns its bytes.
pub fn bare_read(matrix: &Matrix) -> f64 {
    #[inline(always)]
    fn fold(bytes: &[u8]) -> u64 {
        bytes.as_chunks().0.iter().fold(0, |all, word| all ^ u64::from_ne_bytes(*word))
    }
    let pieces: Vec<&[u8]> =
        matrix.blocks().iter().flat_map(Block::memory).flat_map(|bytes| bytes.chunks(4 << 20)).collect();
    black_box(pieces.par_iter().map(|bytes| dispatch!(simd::level(), _ => fold(bytes))).reduce(|| 0, |a, b| a ^ b));
    matrix.bytes() as f64
}

/// Does nothing but multiply-adds in f32, on every thread. Returns their number.
pub fn bare_arithmetic() -> f64 {
    #[inline(always)]
    fn multiply<S: Simd>(simd: S) -> usize {
        let half = S::f32s::splat(simd, black_box(0.5));
        let mut chains = black_box([half; CHAINS]);
        for _ in 0..LINKS {
            for chain in &mut chains {
                *chain = chain.mul_add(half, half);
            }
        }
        black_box(chains);
        LINKS * CHAINS * S::f32s::LEN
    }
    rayon::broadcast(|_| dispatch!(simd::level(), simd => multiply(simd))).iter().sum::<usize>() as f64
}
