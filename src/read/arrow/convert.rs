//! From an Arrow array of any flat type to numbers or to text.

use crate::read::number::Style;
use crate::read::{Column, Numbers, Parse, Text, TextBuilder};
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

pub fn column(array: &ArrayRef, parse: &Parse, style: &Style) -> Result<Column, ArrowError> {
    let is_plain = style.missing_tokens.is_empty();
    Ok(match (parse, array.data_type(), ticks_per_day(array.data_type())) {
        (Parse::Text | Parse::Verbatim, ..) => Column::Text(text(array, *parse == Parse::Verbatim)?),
        (Parse::Date(_), _, Some(ticks)) => Column::Numbers(numbers(&whole_numbers(array)?, ticks)?),
        (Parse::Number, DataType::Duration(unit), _) => {
            Column::Numbers(numbers(&whole_numbers(array)?, per_second(unit))?)
        }
        (Parse::Number, data_type, _) if data_type.is_numeric() && is_plain => Column::Numbers(numbers(array, 1.0)?),
        // Text is read as it would be in a CSV file, once for each distinct cell.
        (_, data_type, _) => {
            let style =
                if data_type.is_numeric() { &Style { decimal: Default::default(), ..style.clone() } } else { style };
            let (text, mut distinct) = (text(array, false)?, Numbers::default());
            distinct.values = text
                .levels
                .iter()
                .enumerate()
                .map(|(code, cell)| distinct.read_cell(code, cell, parse, style))
                .collect();
            let first_row =
                |code: u64| text.codes.iter().position(|&other| u64::from(other) == code).unwrap_or(0) as u64;
            let values = text.codes.iter().map(|&code| distinct.values[code as usize]).collect();
            Column::Numbers(Numbers {
                values,
                stray: distinct.stray.map(|(code, cell)| (first_row(code), cell)),
                ..distinct
            })
        }
    })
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

fn numbers(array: &ArrayRef, divisor: f64) -> Result<Numbers, ArrowError> {
    let mut values: Vec<f64> = match array.as_primitive_opt::<Float32Type>() {
        Some(short) => short.values().iter().map(|&value| value.into()).collect(),
        None => cast(array, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .map(|value| value / divisor)
            .collect(),
    };
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        values.iter_mut().zip(nulls).for_each(|(value, is_valid)| *value = if is_valid { *value } else { f64::NAN });
    }
    let mut stray = None;
    if values.iter().fold(false, |any, value| any | value.is_infinite()) {
        for (row, value) in (0..).zip(&mut values).filter(|(_, value)| value.is_infinite()) {
            stray.get_or_insert((row, std::mem::replace(value, f64::NAN).to_string()));
        }
    }
    Ok(Numbers { values, stray, formatted: None })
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
        // As the instant in UTC, whatever the zone.
        DataType::Timestamp(unit, Some(_)) => cast(&whole_numbers(&cells)?, &DataType::Timestamp(*unit, None))?,
        DataType::Duration(unit) => std::sync::Arc::new(arrow_array::Float64Array::from(
            numbers(&whole_numbers(&cells)?, per_second(unit))?.values,
        )),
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
