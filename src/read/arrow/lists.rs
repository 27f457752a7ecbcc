//! From a column of lists of floats to rows of numbers, in place where the layout allows it.

use crate::Result;
use crate::error::{bad_input, quoted};
use crate::matrix::{Buffer, Dense, Order, Values};
use crate::read::Place;
use crate::simd::Real;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_schema::DataType;
use std::ops::Range;

/// Whether a column of this type can hold embeddings.
pub fn is_list_of_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            item.data_type().is_floating()
        }
        _ => false,
    }
}

/// The items of all lists, and where each list lies among them. That of a gap is empty.
fn items(array: &ArrayRef) -> Option<(ArrayRef, Vec<Range<usize>>)> {
    let (items, mut spans): (ArrayRef, Vec<Range<usize>>) = match array.data_type() {
        DataType::Null => (arrow_array::new_empty_array(&DataType::Float32), vec![0..0; array.len()]),
        data_type if !is_list_of_floats(data_type) => return None,
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            (
                lists.values().clone(),
                lists.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect(),
            )
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            (
                lists.values().clone(),
                lists.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect(),
            )
        }
        _ => {
            let lists = array.as_fixed_size_list();
            let length = lists.value_length() as usize;
            (lists.values().clone(), (0..lists.len()).map(|row| row * length..(row + 1) * length).collect())
        }
    };
    let first = spans.first().map_or(0, |span| span.start);
    let items = items.slice(first, spans.last().map_or(0, |span| span.end) - first);
    for (row, span) in spans.iter_mut().enumerate() {
        *span = if array.is_null(row) { 0..0 } else { span.start - first..span.end - first };
    }
    Some((items, spans))
}

pub fn first_length(array: &ArrayRef) -> Option<usize> {
    items(array)?.1.iter().map(Range::len).find(|&length| length > 0)
}

/// A list that is null or empty gives a row of NaN.
pub fn vectors(array: &ArrayRef, length: usize, place: &Place, name: &str) -> Result<Dense> {
    let Some((items, spans)) = items(array) else {
        bad_input!("{}, column {}: it must hold lists of {length} floats", place.file, quoted(name));
    };
    if let Some(row) = spans.iter().position(|span| !span.is_empty() && span.len() != length) {
        bad_input!(
            "{}: the list has {} numbers, where {length} are expected. Give every row as many, or leave the column out with --ignore",
            place.of(row, name),
            spans[row].len()
        );
    }
    let values = match items.as_primitive_opt::<Float64Type>() {
        Some(items) => rows(items, &spans, length).map(Values::F64),
        None => {
            let items = arrow_cast::cast(&items, &DataType::Float32).expect("floats");
            rows(items.as_primitive::<Float32Type>(), &spans, length).map(Values::F32)
        }
    };
    match values {
        Ok(values) => Ok(Dense::new(values, spans.len(), length, Order::RowMajor)),
        Err(row) => bad_input!(
            "{}: the list holds a value that is not a finite number. Correct it, or make the whole list null",
            place.of(row, name)
        ),
    }
}

/// Fails with the first row that has an item which is null or not finite.
fn rows<T>(items: &PrimitiveArray<T>, spans: &[Range<usize>], length: usize) -> Result<Buffer<T::Native>, usize>
where
    T: ArrowPrimitiveType<Native: Real>,
{
    let values = items.values();
    for (row, span) in spans.iter().enumerate() {
        let is_finite = values[span.clone()].iter().fold(true, |all, value| all & value.wide().is_finite());
        if !is_finite || (items.null_count() > 0 && span.clone().any(|item| items.is_null(item))) {
            return Err(row);
        }
    }
    if spans.iter().all(|span| !span.is_empty()) {
        return Ok(Buffer::new(values.clone()));
    }
    let mut rows = vec![T::Native::of(f64::NAN); spans.len() * length];
    for (row, span) in rows.chunks_mut(length).zip(spans) {
        row[..span.len()].copy_from_slice(&values[span.clone()]);
    }
    Ok(rows.into())
}
