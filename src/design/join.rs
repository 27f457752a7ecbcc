//! Joins dense features into one row-major array.

use super::{Piece, Slab};
use crate::matrix::{Dense, Frame, Order, Values, spread_rows, with_values};
use crate::simd::Real;
use std::sync::Arc;

/// Rows that are written at a time, so that they stay in cache while each piece adds its columns.
const STRIP: usize = 64;

/// To narrow is to centre, scale and round to f32. Slabs that make up one array without gaps are not copied.
pub fn join(pieces: &[Piece], rows: usize, narrow: bool) -> Dense {
    let is_f32 = |dense: &Dense| matches!(dense.values, Values::F32(_));
    let mut dense = match whole_array(pieces) {
        Some(whole) if is_f32(whole) || !narrow => Dense::clone(whole),
        _ => pack(pieces, rows, narrow),
    };
    if pieces.iter().any(|piece| matches!(piece, Piece::Slab(slab) if !slab.gaps.is_empty() && !slab.fills.is_empty()))
    {
        let filled = with_values!(&dense.values, values => fill_gaps(values.to_vec(), &dense, pieces).into());
        dense.release(0..rows, &mut Default::default());
        dense.values = filled;
    }
    dense
}

/// The array whose columns the pieces are, in order.
fn whole_array(pieces: &[Piece]) -> Option<&Arc<Dense>> {
    let Some(Piece::Slab(Slab { dense, .. })) = pieces.first() else { return None };
    let mut next = 0;
    for piece in pieces {
        match piece {
            Piece::Slab(slab) if Arc::ptr_eq(&slab.dense, dense) && slab.columns.start == next => {
                next = slab.columns.end
            }
            _ => return None,
        }
    }
    (next == dense.columns).then_some(dense)
}

fn fill_gaps<T: Real>(mut values: Vec<T>, dense: &Dense, pieces: &[Piece]) -> Vec<T> {
    let mut first = 0;
    for piece in pieces {
        if let Piece::Slab(slab) = piece {
            for (column, fill) in (first..).zip(&slab.fills) {
                let (shift, scale) = dense.frame.of(column);
                for &row in &slab.gaps {
                    values[row as usize * dense.columns + column] = T::of((fill - shift) * scale);
                }
            }
        }
        first += piece.width();
    }
    values
}

fn pack(pieces: &[Piece], rows: usize, narrow: bool) -> Dense {
    let width = pieces.iter().map(Piece::width).sum();
    if narrow {
        let frame = own_frame(pieces, rows);
        let values = write::<f32>(pieces, rows, &frame);
        if !values.iter().fold(false, |any, value| any | value.is_infinite()) {
            return Dense { frame, ..Dense::new(values, rows, width, Order::RowMajor) };
        }
    }
    Dense::new(write::<f64>(pieces, rows, &Frame::identity(width)), rows, width, Order::RowMajor)
}

/// Columns that are in f32 already keep their units, and so every digit.
fn own_frame(pieces: &[Piece], rows: usize) -> Frame {
    let mut frame = Frame::default();
    for piece in pieces {
        match piece {
            Piece::Column(values) => add_units(&mut frame, rows, |row| values[row]),
            Piece::Slab(Slab { dense, columns, .. }) if matches!(dense.values, Values::F32(_)) => {
                frame.shift.extend(&dense.frame.shift[columns.clone()]);
                frame.scale.extend(&dense.frame.scale[columns.clone()]);
            }
            Piece::Slab(slab) => {
                for column in slab.columns.clone() {
                    add_units(&mut frame, rows, |row| slab.dense.at(row, column));
                }
            }
        }
    }
    frame
}

fn add_units(frame: &mut Frame, rows: usize, value: impl Fn(usize) -> f64) {
    let mut sample = Vec::from_iter(spread_rows(rows).map(&value));
    // A column that is nearly constant, or nearly all gaps, takes its units from what else it has.
    let usual = sample.iter().copied().find(|value| !value.is_nan());
    let is_other = |value: &f64| !value.is_nan() && Some(*value) != usual;
    if !sample.iter().any(is_other) {
        sample.extend((0..rows).map(value).find(is_other));
    }
    frame.push_from_sample(&mut sample);
}

/// Row-major values in the given frame.
fn write<T: Real>(pieces: &[Piece], rows: usize, frame: &Frame) -> Vec<T> {
    let width = frame.shift.len();
    let mut values = vec![T::of(0.0); rows * width];
    for (top, out) in (0..).step_by(STRIP).zip(values.chunks_mut(STRIP * width.max(1))) {
        let mut first = 0;
        for piece in pieces {
            match piece {
                Piece::Column(column) => {
                    let (shift, scale) = frame.of(first);
                    for (row, &value) in out.chunks_exact_mut(width).zip(&column[top..]) {
                        row[first] = T::of((value - shift) * scale);
                    }
                }
                Piece::Slab(slab) => write_slab(slab, top, frame, first, out),
            }
            first += piece.width();
        }
    }
    values
}

/// Writes the rows from `top` on, into the columns from `first` on.
fn write_slab<T: Real>(Slab { dense, columns, .. }: &Slab, top: usize, frame: &Frame, first: usize, out: &mut [T]) {
    let changes = Vec::from_iter(columns.clone().zip(first..).map(|(from, to)| {
        let (old_shift, old_scale) = dense.frame.of(from);
        let (shift, scale) = frame.of(to);
        [scale / old_scale, (old_shift - shift) * scale]
    }));
    with_values!(&dense.values, values => {
        for (row, source) in out.chunks_exact_mut(frame.shift.len()).zip(values[top * dense.columns..].chunks(dense.columns)) {
            for ((out, value), [factor, term]) in row[first..].iter_mut().zip(&source[columns.clone()]).zip(&changes) {
                *out = T::of(value.wide() * factor + term);
            }
        }
    });
}
