//! NumPy's NPY format. Floats are used where they lie in the mapped file.

use super::ArrayPart;
use super::file::DataFile;
use crate::error::bad_input;
use crate::matrix::{Buffer, Dense, Order, Values};
use crate::{Result, linalg};
use npyz::{DType, Endianness, TypeChar};

/// One array, with its values still as bytes.
pub struct Npy {
    pub name: String,
    pub shape: Vec<usize>,
    pub order: Order,
    pub kind: TypeChar,
    /// Bytes in one value.
    pub size: usize,
    /// In this machine's byte order.
    pub bytes: Buffer<u8>,
}

/// Runs an expression on the values of an [`Npy`] of any real type, as a `Buffer`. Other types are an error.
macro_rules! with_numbers {
    ($npy:expr, $values:ident => $body:expr) => {
        with_numbers!($npy, $values => $body; Bool 1 u8, Uint 1 u8, Uint 2 u16, Uint 4 u32, Uint 8 u64,
            Int 1 i8, Int 2 i16, Int 4 i32, Int 8 i64, Float 2 half::f16, Float 4 f32, Float 8 f64)
    };
    ($npy:expr, $values:ident => $body:expr; $($kind:ident $size:literal $type:ty),*) => {
        match ($npy.kind, $npy.size) {
            $((npyz::TypeChar::$kind, $size) => {
                let $values = $npy.bytes.clone().cast::<$type>();
                $body
            })*
            _ => bad_input!("{} does not hold real numbers. Convert it with astype(\"float32\")", $npy.name),
        }
    };
}
pub(super) use with_numbers;

impl Npy {
    pub fn parse(name: &str, bytes: Buffer<u8>) -> Result<Self> {
        // The parser allocates as much as the header claims to be long.
        let claimed = match *bytes {
            [_, _, _, _, _, _, 2..=255, _, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]),
            _ => 0,
        };
        let mut rest = &bytes[..];
        let header = (claimed < 1 << 16).then(|| npyz::NpyHeader::from_reader(&mut rest).ok()).flatten();
        let Some(header) = header else { bad_input!("{name} has no valid NPY header. Save it again with numpy.save") };
        let plain = if let DType::Plain(plain) = header.dtype() { plain.num_bytes().zip(Some(plain)) } else { None };
        let Some((size, plain)) = plain.filter(|(size, _)| *size > 0) else {
            bad_input!("{name} holds records or Python objects. Save a plain array of numbers")
        };
        let shape: Vec<usize> = header.shape().iter().map(|&length| length as usize).collect();
        let length = shape.iter().try_fold(size, |length, &extent| length.checked_mul(extent));
        let Some(length) = length.filter(|&length| length <= rest.len()) else {
            bad_input!("{name} is cut off: it is too short for its shape {shape:?}. Save or copy it again")
        };

        let start = bytes.len() - rest.len();
        let mut bytes = bytes.slice(start..start + length);
        if ![Endianness::Irrelevant, Endianness::of_machine()].contains(&plain.endianness()) {
            let mut swapped = bytes.to_vec();
            swapped
                .chunks_mut(if plain.type_char() == TypeChar::UnicodeStr { 4 } else { size })
                .for_each(<[u8]>::reverse);
            bytes = swapped.into();
        }
        let order = if header.order() == npyz::Order::C { Order::RowMajor } else { Order::ColumnMajor };
        Ok(Self { name: name.into(), shape, order, kind: plain.type_char(), size, bytes })
    }

    /// f32 and f64 in place. Other numbers as a copy, in the narrower type that holds them.
    pub fn values(&self) -> Result<Values> {
        use num_traits::AsPrimitive;
        Ok(match (self.kind, self.size) {
            (TypeChar::Float, 4) => Values::F32(self.bytes.clone().cast()),
            (TypeChar::Float, 8) => Values::F64(self.bytes.clone().cast()),
            (_, ..=2) => {
                with_numbers!(self, all => { let all = &*all; linalg::tabulate::<f32>(all.len(), |i| all[i].as_()).into() })
            }
            _ => {
                with_numbers!(self, all => { let all = &*all; linalg::tabulate::<f64>(all.len(), |i| all[i].as_()).into() })
            }
        })
    }
}

/// The array, and its number of columns.
pub fn open(file: &DataFile) -> Result<(ArrayPart, usize)> {
    let npy = Npy::parse(&file.name, file.map()?)?;
    let (rows, columns) = match npy.shape[..] {
        [rows] => (rows, 1),
        [rows, columns] if rows > 0 && columns > 0 => (rows, columns),
        _ => bad_input!(
            "{} has shape {:?}. It needs one row for each case and one column for each feature",
            npy.name,
            npy.shape
        ),
    };
    super::array::check_width(&npy.name, columns)?;
    Ok((
        ArrayPart { dense: Dense::new(npy.values()?, rows, columns, npy.order), sparse: None, name: npy.name },
        columns,
    ))
}
