//! Formulas as R has them: from text to an [`Outline`] of the terms, which training then fills in.

mod expand;
mod outline;
mod syntax;
mod values;

pub use outline::{Draft, Kept, Mention, Outline, Wish};

use crate::error::printable;
use crate::{Error, Result};
use std::ops::Range;
use syntax::{Node, Syntax};

/// A formula whose syntax is right. It has not yet met a table.
pub struct Formula<'a> {
    text: &'a str,
    /// The column to predict.
    pub target: String,
    /// Whether it has neither `0` nor `- 1`.
    pub has_intercept: bool,
    right: Syntax,
}

impl<'a> Formula<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let (left, right) = syntax::parse(text)?;
        let Node::Name(target) = left.node else {
            return Err(mistake(text, &left.span, "only the name of the target can stand before ~"));
        };
        Ok(Self { text, target, has_intercept: expand::intercept(&right).unwrap_or(true), right })
    }
}

/// Shows a stretch of a formula, with marks under the bytes of `span`.
fn pointer(text: &str, span: &Range<usize>) -> String {
    const AROUND: usize = 40;
    let shown = |part: &str| Vec::from_iter(printable(&part.replace(['\n', '\r', '\t'], " ")).chars());
    let before = shown(&text[..span.start]);
    let before = &before[before.len().saturating_sub(AROUND)..];
    let marks = shown(&text[span.clone()]).len().clamp(1, AROUND);
    let line = String::from_iter(before.iter().chain(shown(&text[span.start..]).iter().take(marks + AROUND)));
    format!("\n  {line}\n  {}{}", " ".repeat(before.len()), "^".repeat(marks))
}

fn mistake(text: &str, span: &Range<usize>, problem: &str) -> Error {
    Error::Usage(format!("in the formula, {problem}{}", pointer(text, span)))
}
