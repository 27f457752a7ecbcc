//! From an Arrow array of any flat type to numbers or to text.

use crate::read::{Column, Dialect, Numbers, Parse, Place, Text, TextBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use std::fmt::Write;

pub fn is_flat(data_type: &DataType) -> bool {
    match data_type {
        DataType::RunEndEncoded(_, values) => is_flat(values.data_type()),
        _ => !data_type.is_nested(),
    }
}

/// A type that holds the values of two parts, if they are of one sort.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        (DataType::Null, other) | (other, DataType::Null) => Some(other.clone()),
        _ if a == b => Some(a.clone()),
        _ if a.is_integer() && b.is_integer() => Some(DataType::Int64),
        _ if a.is_numeric() && b.is_numeric() => Some(DataType::Float64),
        _ if a.is_string() && b.is_string() => Some(DataType::Utf8),
        (DataType::Dictionary(_, a), DataType::Dictionary(_, b)) => {
            Some(DataType::Dictionary(DataType::Int32.into(), common_type(a, b)?.into()))
        }
        (DataType::Dictionary(_, values), other) | (other, DataType::Dictionary(_, values)) => {
            common_type(values, other)
        }
        (DataType::Timestamp(unit, zone), DataType::Timestamp(other, _)) => {
            Some(DataType::Timestamp(*unit.max(other), zone.clone()))
        }
        _ if super::is_list_of_floats(a) && super::is_list_of_floats(b) => Some(a.clone()),
        _ => None,
    }
}

pub fn column(array: &ArrayRef, parse: &Parse, dialect: &Dialect, place: &Place) -> Result<Column, ArrowError> {
    let data_type = array.data_type();
    let found = match (parse, data_type, ticks_per_day(data_type)) {
        (Parse::Date(_), _, Some(ticks)) => numbers(&whole_numbers(array)?, ticks, place)?,
        (Parse::Number | Parse::Flag, DataType::Duration(unit), _) => {
            numbers(&whole_numbers(array)?, per_second(unit), place)?
        }
        (Parse::Number | Parse::Flag, ..) if data_type.is_numeric() || *data_type == DataType::Boolean => {
            let mut found = numbers(array, 1.0, place)?;
            found
                .strays
                .retain(|(_, cell)| !dialect.missing_tokens.iter().any(|token| token.eq_ignore_ascii_case(cell)));
            let stored = |value: f64| if *data_type == DataType::Float32 { f64::from(value as f32) } else { value };
            found.blank_out(&Vec::from_iter(dialect.missing_values().into_iter().map(stored)));
            found
        }
        // All else is read as it would be in a CSV file.
        _ => return Ok(Column::of_text(text(array, *parse == Parse::Verbatim)?, parse, dialect, place)),
    };
    Ok(Column::Numbers(found))
}

fn per_second(unit: &TimeUnit) -> f64 {
    match unit {
        TimeUnit::Second => 1.0,
        TimeUnit::Millisecond => 1e3,
        TimeUnit::Microsecond => 1e6,
        TimeUnit::Nanosecond => 1e9,
    }
}

fn ticks_per_day(data_type: &DataType) -> Option<f64> {
    match data_type {
        DataType::Date32 => Some(1.0),
        DataType::Date64 => Some(86_400e3),
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => {
            Some(86_400.0 * per_second(unit))
        }
        _ => None,
    }
}

/// The integers that a temporal array stores.
fn whole_numbers(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    cast(array, if array.data_type().primitive_width() == Some(4) { &DataType::Int32 } else { &DataType::Int64 })
}

fn floats(array: &ArrayRef, divisor: f64) -> Result<Vec<f64>, ArrowError> {
    let mut values: Vec<f64> = match array.as_primitive_opt::<Float32Type>() {
        Some(short) => short.values().iter().map(|&value| value.into()).collect(),
        None => cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec(),
    };
    if divisor != 1.0 {
        for value in &mut values {
            *value /= divisor;
        }
    }
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        for (value, is_valid) in values.iter_mut().zip(nulls) {
            *value = if is_valid { *value } else { f64::NAN };
        }
    }
    Ok(values)
}

fn numbers(array: &ArrayRef, divisor: f64, place: &Place) -> Result<Numbers, ArrowError> {
    let mut numbers = Numbers { values: floats(array, divisor)?, ..Numbers::default() };
    if numbers.values.iter().fold(false, |any, value| any | value.is_infinite()) {
        for (value, &number) in numbers.values.iter_mut().zip(&place.numbers) {
            if value.is_infinite() {
                numbers.strays.push((number, value.to_string().into()));
                *value = f64::NAN;
            }
        }
    }
    Ok(numbers)
}

pub fn text(array: &ArrayRef, verbatim: bool) -> Result<Text, ArrowError> {
    // Each row has a key, and only the first row with each key is spelt out.
    let (cells, keys): (ArrayRef, Vec<u32>) = match array.data_type() {
        DataType::Dictionary(_, values) => {
            let array = cast(array, &DataType::Dictionary(DataType::Int32.into(), values.clone()))?;
            let dictionary = array.as_dictionary::<Int32Type>();
            (
                dictionary.values().clone(),
                dictionary.keys().iter().map(|key| key.map_or(u32::MAX, |key| key as u32)).collect(),
            )
        }
        _ => (array.clone(), first_alike(array)),
    };
    let cells = match cells.data_type() {
        // A zone that has only a name is shown as UTC.
        DataType::Timestamp(unit, Some(zone)) => {
            let offset = if zone.starts_with(['+', '-']) { zone.clone() } else { "+00:00".into() };
            cast(&whole_numbers(&cells)?, &DataType::Timestamp(*unit, Some(offset)))?
        }
        DataType::Duration(unit) => {
            std::sync::Arc::new(arrow_array::Float64Array::from(floats(&whole_numbers(&cells)?, per_second(unit))?))
        }
        // Bytes that are not text are shown in hexadecimal.
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => cast(&cells, &DataType::Utf8View)
            .ok()
            .filter(|text| text.null_count() == cells.null_count())
            .unwrap_or(cells),
        _ => cells,
    };
    let (formatter, is_float) =
        (ArrayFormatter::try_new(&cells, &FormatOptions::new())?, cells.data_type().is_floating());
    let (mut builder, mut cell) = (TextBuilder::default(), String::new());
    let mut code_of = vec![u32::MAX; cells.len() + 1];
    for key in keys.into_iter().map(|key| cells.len().min(key as usize)) {
        if code_of[key] != u32::MAX {
            builder.repeat(code_of[key]);
            continue;
        }
        cell.clear();
        if key < cells.len() {
            write!(cell, "{}", formatter.value(key)).map_err(|error| ArrowError::CastError(error.to_string()))?;
        }
        let cell = if is_float && cell == "NaN" {
            ""
        } else if verbatim {
            &cell
        } else {
            cell.trim_ascii()
        };
        code_of[key] = builder.push(cell.as_bytes());
    }
    Ok(builder.finish().expect("the cells were strings"))
}

/// For each row, an earlier one with the same value, where that is quick to tell. Otherwise the row itself.
fn first_alike(array: &ArrayRef) -> Vec<u32> {
    let (data, rows) = (array.to_data(), 0..array.len() as u32);
    let mut firsts = foldhash::HashMap::<&[u8], u32>::default();
    let width = array.data_type().primitive_width();
    let bytes = |row: usize| match array.data_type() {
        DataType::Utf8 => Some(array.as_string::<i32>().value(row).as_bytes()),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(row).as_bytes()),
        DataType::Utf8View => Some(array.as_string_view().value(row).as_bytes()),
        DataType::Boolean => Some(if array.as_boolean().value(row) { &b"1"[..] } else { b"0" }),
        _ => width.map(|width| &data.buffers()[0][(data.offset() + row) * width..][..width]),
    };
    let mut first = |row: u32| bytes(row as usize).map_or(row, |bytes| *firsts.entry(bytes).or_insert(row));
    rows.map(|row| if data.is_null(row as usize) { u32::MAX } else { first(row) }).collect()
}
