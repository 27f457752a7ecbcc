//! Arithmetic on the columns of a row.

use super::{Input, Kind};
use crate::Result;
use crate::error::{bad_input, printable};
use crate::read::{Batch, Column};
use chrono::{Datelike, Timelike};
use serde::{Deserialize, Serialize};

/// A value for each row. It is a gap wherever one of its columns has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expression {
    /// The design's column with this number.
    Column(usize),
    /// A number.
    Constant(f64),
    /// A function of one value.
    Call(Function, Box<Expression>),
    /// An operator between two.
    Binary(Operator, Box<Expression>, Box<Expression>),
}

/// A function of one number. The last three take days since 1970, and count as ISO 8601 does, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Function {
    Log,
    Log1p,
    Sqrt,
    Exp,
    Abs,
    Weekday,
    Month,
    Hour,
}

/// An operator. A comparison gives 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
}

impl Function {
    /// Whether it takes a date.
    pub fn is_date_part(self) -> bool {
        matches!(self, Self::Weekday | Self::Month | Self::Hour)
    }

    fn of(self, x: f64) -> f64 {
        let part =
            |part: fn(chrono::NaiveDateTime) -> u32| crate::read::instant(x).map_or(f64::NAN, |at| part(at).into());
        match self {
            Self::Log => x.ln(),
            Self::Log1p => x.ln_1p(),
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Abs => x.abs(),
            Self::Weekday => part(|at| at.weekday().number_from_monday()),
            Self::Month => part(|at| at.month()),
            Self::Hour => part(|at| at.hour()),
        }
    }
}

impl Operator {
    fn of(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power if b == 2.0 => a * a,
            Self::Power => a.powf(b),
            Self::Less => f64::from(a < b),
            Self::AtMost => f64::from(a <= b),
            Self::Greater => f64::from(a > b),
            Self::AtLeast => f64::from(a >= b),
            Self::Equal => f64::from(a == b),
            Self::Unequal => f64::from(a != b),
        }
    }
}

impl Expression {
    /// The numbers of the columns that it reads.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::Column(column) => vec![*column],
            Self::Constant(_) => Vec::new(),
            Self::Call(_, argument) => argument.columns(),
            Self::Binary(_, left, right) => [left.columns(), right.columns()].concat(),
        }
    }

    /// Gives its columns new numbers.
    pub fn renumber(&mut self, number_of: &[usize]) {
        match self {
            Self::Column(column) => *column = number_of[*column],
            Self::Constant(_) => {}
            Self::Call(_, argument) => argument.renumber(number_of),
            Self::Binary(_, left, right) => {
                left.renumber(number_of);
                right.renumber(number_of);
            }
        }
    }

    /// What it holds, if it is a bare column.
    pub fn kind<'a>(&self, inputs: &'a [Input]) -> Option<&'a Kind> {
        if let Self::Column(column) = self { inputs.get(*column).map(|input| &input.kind) } else { None }
    }

    /// Whether all its columns hold numbers.
    pub fn is_numeric(&self, inputs: &[Input]) -> bool {
        self.columns().iter().all(|&column| inputs.get(column).is_some_and(|input| input.kind.is_numeric()))
    }

    /// Whether it gives 1 or 0.
    pub fn is_comparison(&self) -> bool {
        use Operator::*;
        matches!(self, Self::Binary(Less | AtMost | Greater | AtLeast | Equal | Unequal, ..))
    }

    /// Its value in one row, and its derivative by a column. A step counts as flat.
    pub fn with_slope(&self, by: usize, cell: &impl Fn(usize) -> f64) -> (f64, f64) {
        match self {
            Self::Column(column) => (cell(*column), f64::from(*column == by)),
            Self::Constant(value) => (*value, 0.0),
            Self::Call(function, argument) => {
                let (x, inner) = argument.with_slope(by, cell);
                let value = function.of(x);
                let outer = match function {
                    _ if inner == 0.0 => 0.0,
                    Function::Log => 1.0 / x,
                    Function::Log1p => 1.0 / (1.0 + x),
                    Function::Sqrt => 0.5 / value,
                    Function::Exp => value,
                    Function::Abs => f64::from(x > 0.0) - f64::from(x < 0.0),
                    Function::Weekday | Function::Month | Function::Hour => 0.0,
                };
                (value, outer * inner)
            }
            Self::Binary(operator, left, right) => {
                let (a, da) = left.with_slope(by, cell);
                let (b, db) = right.with_slope(by, cell);
                let value = operator.of(a, b);
                let slope = match operator {
                    Operator::Add => da + db,
                    Operator::Subtract => da - db,
                    Operator::Multiply => da * b + a * db,
                    Operator::Divide => (da - value * db) / b,
                    Operator::Power if db == 0.0 => da * b * a.powf(b - 1.0),
                    Operator::Power => value * (da * b / a + db * a.ln()),
                    _ => 0.0,
                };
                (value, slope)
            }
        }
    }

    /// NaN stands for a gap. Fails where a row has values but no finite result. `name` is for that message.
    pub fn evaluate(&self, batch: &Batch, name: &str) -> Result<Vec<f64>> {
        let refuse = |row: usize, operands: String| {
            bad_input!(
                "{}: {} has no finite value, because of {operands}. Correct the row, or change the formula",
                batch.place.of_row(row),
                printable(name)
            )
        };
        match self {
            Self::Column(column) => match &batch.columns[*column] {
                Column::Numbers(numbers) => Ok(numbers.values.clone()),
                // Training is still finding out what the column holds.
                _ => Ok(vec![f64::NAN; batch.rows]),
            },
            Self::Constant(value) => Ok(vec![*value; batch.rows]),
            Self::Call(function, argument) => {
                let mut values = argument.evaluate(batch, name)?;
                for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| !value.is_nan()) {
                    let result = function.of(*value);
                    if !result.is_finite() {
                        return refuse(row, format!("the value {value}"));
                    }
                    *value = result;
                }
                Ok(values)
            }
            Self::Binary(operator, left, right) => {
                let mut values = left.evaluate(batch, name)?;
                for (row, (a, b)) in values.iter_mut().zip(right.evaluate(batch, name)?).enumerate() {
                    let is_gap = a.is_nan() || b.is_nan();
                    let result = if is_gap { f64::NAN } else { operator.of(*a, b) };
                    if !is_gap && !result.is_finite() {
                        return refuse(row, format!("the values {a} and {b}"));
                    }
                    *a = result;
                }
                Ok(values)
            }
        }
    }
}
