//! A model in another language. One walk over the design's terms writes it, in the few operations that each target has.

mod onnx;
mod protobuf;
mod spellings;
mod sql;
mod sql_cells;
mod walk;

pub use sql_cells::SqlDialect;

use crate::Result;
use crate::design::{Function, Input, Operator};
use crate::read::Dialect;

/// A table of numbers with a whole number for the key of each row.
struct Lookup {
    keys: Vec<i64>,
    /// Each has a value for each key.
    columns: Vec<Vec<f64>>,
}

/// A language. Every value is a double for each row, or a gap, which spreads to whatever is computed from it.
trait Target {
    type Value: Clone;

    /// For messages.
    fn name(&self) -> &'static str;

    fn constant(&mut self, value: f64) -> Self::Value;

    /// A column of numbers, flags or dates, or each place of a column of lists.
    fn numbers(&mut self, input: &Input, dialect: &Dialect) -> Result<Vec<Self::Value>>;

    /// The number that goes with a column's text, or −1. That of a gap is under the empty string.
    fn level(&mut self, input: &Input, spellings: &[(String, i64)]) -> Result<Self::Value>;

    /// The position of a value among these, or −1.
    fn position(&mut self, value: &Self::Value, among: &[f64]) -> Self::Value;

    /// How many of these ascending edges are below a value. Zero for a gap.
    fn rank(&mut self, value: &Self::Value, edges: &[f64]) -> Self::Value;

    fn binary(&mut self, operator: Operator, left: &Self::Value, right: &Self::Value) -> Self::Value;

    fn call(&mut self, function: Function, argument: &Self::Value) -> Self::Value;

    fn clamp(&mut self, value: &Self::Value, least: f64, greatest: f64) -> Self::Value;

    /// 1 for a gap, else 0.
    fn is_gap(&mut self, value: &Self::Value) -> Self::Value;

    fn fill(&mut self, value: &Self::Value, fill: f64) -> Self::Value;

    /// Each column's value for a key, or zero if it has none.
    fn look_up(&mut self, key: &Self::Value, table: &Lookup) -> Vec<Self::Value>;

    /// The same values, in a form that can be used many times over.
    fn share(&mut self, values: Vec<Self::Value>) -> Vec<Self::Value>;
}

/// The logit of output k is Σ weightsₖ·value over `linear`, plus its intercept, plus each of `parts[k]`.
struct Logits<V> {
    linear: Vec<(V, Vec<f64>)>,
    parts: Vec<Vec<V>>,
}
