//! The common case of a number, for a vector of cells at a time and without a branch for each digit.
//!
//! A cell of up to 16 bytes after its sign is taken as two words, with its last byte last and zeros in front.

use super::split::Field;
use fearless_simd::prelude::*;

/// Cells that are fetched before any is converted.
const RUN: usize = 64;
const ZEROS: u64 = 0x3030_3030_3030_3030;
const ONES: u64 = 0x0101_0101_0101_0101;

/// Keeps the last `n` of 16 bytes.
const LAST_BYTES: [[u64; 2]; 17] = {
    let (mut masks, mut n) = ([[0; 2]; 17], 1);
    while n <= 16 {
        let mask = u128::MAX << (128 - 8 * n);
        masks[n] = [mask as u64, (mask >> 64) as u64];
        n += 1;
    }
    masks
};

/// Appends each cell that is digits, with perhaps a minus sign and a decimal mark after the first.
/// Others give NaN, as do those with a needless zero in front.
pub fn short_decimals(bytes: &[u8], fields: impl Iterator<Item = Field>, mark: u8, out: &mut Vec<f64>) {
    fearless_simd::dispatch!(crate::simd::level(), simd => convert(simd, bytes, fields, mark, out));
}

#[inline(always)]
fn convert<S: Simd>(simd: S, bytes: &[u8], mut fields: impl Iterator<Item = Field>, mark: u8, out: &mut Vec<f64>) {
    let (mut words, mut signs, mut values) = ([[0u64; RUN]; 2], [0u64; RUN], [0.0; RUN]);
    loop {
        let mut count = 0;
        for (i, (start, end)) in (0..RUN).zip(&mut fields) {
            count = i + 1;
            let (end, length) = (end as usize, (end - start) as usize);
            let negative = bytes.get(start as usize) == Some(&b'-');
            let is_padded = match bytes.get(start as usize..start as usize + 2) {
                Some(&[first, second]) => (0x3030..=0x3039).contains(&u16::from_be_bytes([first, second])),
                _ => false,
            };
            let digits = length.wrapping_sub(negative.into());
            let window = bytes.get(end.wrapping_sub(16)..end).filter(|_| (1..=16).contains(&digits));
            let Some(window) = window.filter(|window| window[16 - digits] != mark && !is_padded) else {
                signs[i] = f64::NAN.to_bits();
                continue;
            };
            for (half, word) in window.as_chunks().0.iter().enumerate() {
                words[half][i] = (u64::from_le_bytes(*word) ^ ZEROS) & LAST_BYTES[digits][half];
            }
            signs[i] = u64::from(negative) << 63;
        }
        let lanes = S::u64s::LEN;
        for at in (0..count).step_by(lanes) {
            let first = S::u64s::from_slice(simd, &words[0][at..at + lanes]);
            let second = S::u64s::from_slice(simd, &words[1][at..at + lanes]);
            let bits = size(simd, first, second, mark).to_bits() | S::u64s::from_slice(simd, &signs[at..at + lanes]);
            S::f64s::from_bits(bits).store_slice(&mut values[at..at + lanes]);
        }
        out.extend_from_slice(&values[..count]);
        if count < RUN {
            return;
        }
    }
}

/// The cells' values without their signs. Digits come as bytes from 0 to 9.
#[inline(always)]
fn size<S: Simd>(simd: S, first: S::u64s, second: S::u64s, mark: u8) -> S::f64s {
    let (zero, marks) = (S::u64s::splat(simd, 0), (ONES * u64::from(mark)) ^ ZEROS);
    // A 1 in each byte that is no digit.
    let in_first = ((first | (first + 0x76 * ONES)) >> 7) & ONES;
    let in_second = ((second | (second + 0x76 * ONES)) >> 7) & ONES;
    let (first_mark, second_mark) = ((in_first << 8) - in_first, (in_second << 8) - in_second);
    let several =
        (in_first & (in_first - 1)) | (in_second & (in_second - 1)) | in_second.simd_eq(0).select(zero, in_first);
    let faults = several | ((first ^ marks) & first_mark) | ((second ^ marks) & second_mark);

    // The digits before the mark move up by one byte, over it.
    let before_second = in_second.simd_eq(0).select(zero, in_second - 1);
    let has_no_mark = (in_first | in_second).simd_eq(0);
    let before_first = has_no_mark.select(zero, in_first - 1);
    let digits = value(
        simd,
        ((first & before_first) << 8) | (first & !(before_first | first_mark)),
        ((second & before_second) << 8) | ((first & before_first) >> 56) | (second & !(before_second | second_mark)),
    );
    // The mark's own place, read as a digit 1, is the power of ten. Both are exact, so the one rounding is right.
    let power = value(simd, in_first, has_no_mark.select(zero + (1 << 56), in_second));
    faults.simd_eq(0).select(digits / power, S::f64s::splat(simd, f64::NAN))
}

/// The number that sixteen digits spell.
#[inline(always)]
fn value<S: Simd>(simd: S, first: S::u64s, second: S::u64s) -> S::f64s {
    eight_digits(simd, first) * 1e8 + eight_digits(simd, second)
}

#[inline(always)]
fn eight_digits<S: Simd>(_: S, word: S::u64s) -> S::f64s {
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    let pairs: S::u16s = word.bitcast();
    let pairs = (pairs * 2561) >> 8;
    let fours: S::u32s = pairs.bitcast();
    let fours: S::u64s = ((fours * 6_553_601) >> 16).bitcast();
    let high = S::f64s::from_bits((fours & 0xffff) | TWO_TO_52.to_bits()) - TWO_TO_52;
    high * 1e4 + (S::f64s::from_bits((fours >> 32) | TWO_TO_52.to_bits()) - TWO_TO_52)
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_agrees_with_the_standard_library_and_takes_every_short_decimal(
            cells in prop::collection::vec(prop_oneof!["-?[0-9]{1,17}(\\.[0-9]{0,15})?", "[-0-9.:/e+ é]{0,18}", "[-0-9.]{0,3}"], 0..150),
            mark in prop::sample::select(&[".", ","][..]),
        ) {
            let (mut text, mut fields) = ("-1.".repeat(6), Vec::new());
            for cell in &cells {
                fields.push((text.len() as u32, (text.len() + cell.len()) as u32));
                text += &(cell.replace('.', mark) + ";");
            }
            for level in [crate::simd::level(), Level::baseline()] {
                let (mut found, fields) = (Vec::new(), fields.iter().copied());
                dispatch!(level, simd => super::convert(simd, text.as_bytes(), fields, mark.as_bytes()[0], &mut found));
                prop_assert_eq!(found.len(), cells.len());
                for (cell, found) in cells.iter().zip(found) {
                    let bare = cell.strip_prefix('-').unwrap_or(cell);
                    let is_short = bare.len() <= 16 && bare.starts_with(char::is_numeric) && !bare.contains(['e', '+']);
                    let is_padded = cell.strip_prefix('0').is_some_and(|rest| rest.starts_with(char::is_numeric));
                    let expected = cell.parse::<f64>().ok().filter(|_| is_short && !is_padded).map(f64::to_bits);
                    prop_assert_eq!((!found.is_nan()).then_some(found.to_bits()), expected, "{}", cell);
                }
            }
        }
    }
}
