//! Random choices as a function of (seed, row number), so that no choice depends on blocks or threads.

/// Multipliers of the two xor-shift rounds. `shaders/draw.wgsl` gets them from here.
pub const MIXERS: [u32; 2] = [0x7feb_352d, 0x846c_a68b];

#[inline(always)]
fn mix(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(MIXERS[0]);
    bits = (bits ^ (bits >> 15)).wrapping_mul(MIXERS[1]);
    bits ^ (bits >> 16)
}

/// A seed for one purpose, unrelated to the seeds for others.
pub fn derive(seed: u64, purpose: u32) -> u32 {
    mix(mix(seed as u32 ^ mix(purpose)).wrapping_add((seed >> 32) as u32) ^ 0x9e37_79b9)
}

/// Uniform in [0, 1), in steps of 2⁻²⁴. The draws repeat after 2³² rows.
#[inline(always)]
pub fn uniform(seed: u32, row: usize) -> f32 {
    (mix(mix(row as u32) ^ seed) >> 8) as i32 as f32 / 16_777_216.0
}

/// Standard normal, by Box and Muller's formula.
pub fn normal(seed: u32, row: usize) -> f32 {
    let radius = (-2.0 * (1.0 - uniform(seed, row)).ln()).sqrt();
    radius * (std::f32::consts::TAU * uniform(mix(seed), row)).cos()
}

/// Puts values into a random order, by Fisher and Yates's method.
pub fn shuffle<T>(seed: u32, values: &mut [T]) {
    for i in 1..values.len() {
        let other = (u64::from(mix(mix(i as u32) ^ seed)) * (i as u64 + 1)) >> 32;
        values.swap(i, other as usize);
    }
}

/// Cuts the rows into at most `count` even runs. Gives a random row of each, and the run's length.
pub fn strata(seed: u32, rows: usize, count: usize) -> impl Iterator<Item = (usize, usize)> {
    let count = rows.min(count);
    (0..count).map(move |i| {
        let (start, end) = (i * rows / count, (i + 1) * rows / count);
        (start + (f64::from(uniform(seed, i)) * (end - start) as f64) as usize, end - start)
    })
}

/// Calls `visit(i)` for each `i` with `uniform(seed, first_row + i) < chances[i]`.
pub fn for_each_drawn(seed: u32, first_row: usize, chances: &[f32], mut visit: impl FnMut(usize)) {
    #[inline(always)]
    fn drawn(seed: u32, first_row: usize, chances: &[f32]) -> u64 {
        let mut flags = [0u8; 64];
        for (i, (flag, &chance)) in flags.iter_mut().zip(chances).enumerate() {
            *flag = u8::from(uniform(seed, first_row + i) < chance);
        }
        // The product gathers the low bit of each of eight bytes into the top byte.
        let pack = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        flags.as_chunks().0.iter().rev().fold(0, |mask, bytes| mask << 8 | pack(bytes))
    }
    for (group, chances) in chances.chunks(64).enumerate() {
        let mut mask =
            fearless_simd::dispatch!(crate::simd::level(), _ => drawn(seed, first_row + 64 * group, chances));
        while mask != 0 {
            visit(64 * group + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
}
