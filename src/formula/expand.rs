//! The algebra of terms: `+ - : * / ^` and the dot.

use super::syntax::{Node, Syntax};
use super::values::Builder;
use super::{Formula, Outline};
use crate::Result;
use crate::read::Table;
use indexmap::IndexSet;

/// The most terms that a product or a power may give.
const MAX_TERMS: usize = 1 << 16;

/// Each term is the numbers of its variables, in order.
type Terms = IndexSet<Vec<usize>>;

/// What the last `0` or `1` says of the intercept, if there is one.
pub fn intercept(syntax: &Syntax) -> Option<bool> {
    match &syntax.node {
        Node::Number(value) => Some(*value != 0.0),
        Node::Sum(items) => {
            items.iter().rev().find_map(|(is_subtracted, item)| Some(intercept(item)? != *is_subtracted))
        }
        _ => None,
    }
}

impl Formula<'_> {
    /// `dot` has the columns that a dot stands for. The terms come in order of their degree, as in R.
    pub fn outline(&self, table: &Table, dot: &[usize]) -> Result<Outline> {
        let mut builder = Builder::new(self.text, table, dot);
        let mut terms = Vec::from_iter(builder.terms(&self.right, true)?);
        terms.sort_by_key(Vec::len);
        let mut outline = Outline { terms, ..builder.outline };
        outline.drop_terms(|_| false);
        Ok(outline)
    }
}

impl Builder<'_> {
    /// `is_outer` says that only sums lie above it.
    fn terms(&mut self, syntax: &Syntax, is_outer: bool) -> Result<Terms> {
        let mut terms = Terms::new();
        match &syntax.node {
            Node::Number(0.0 | 1.0) if is_outer => {}
            Node::Number(_) => {
                return Err(self.mistake(syntax, "a number is no term. Put arithmetic in I(…), as in I(2 * x)"));
            }
            Node::Dot => terms.extend(self.dot.iter().map(|&column| vec![self.plain(column, false)])),
            Node::Call(function, _) if function == "offset" && is_outer => self.offset(syntax)?,
            Node::Name(_) | Node::Call(..) => terms.extend([vec![self.variable(syntax)?]]),
            Node::Sum(items) => {
                for (is_subtracted, item) in items {
                    let is_call = matches!(item.node, Node::Call(..));
                    let more = self.terms(item, is_outer && !(*is_subtracted && is_call))?;
                    if *is_subtracted {
                        terms.retain(|term| !more.contains(term));
                    } else {
                        terms.extend(more);
                    }
                }
            }
            Node::Binary("^", base, power) => {
                let Node::Number(power @ 1.0..) = power.node else {
                    return Err(self.mistake(power, "this must be a whole number from 1 up. Put arithmetic in I(…)"));
                };
                let base = self.terms(base, false)?;
                if base.len() == 1 {
                    return Err(self
                        .mistake(syntax, "^ crosses terms, and does nothing to one alone. For a power, write I(x^2)"));
                }
                terms.clone_from(&base);
                for _ in 1..(power as usize).min(base.len()) {
                    terms.extend(self.products(&terms, &base, syntax)?);
                }
            }
            Node::Binary(operator @ (":" | "*" | "/"), left, right) => {
                let mut left = self.terms(left, false)?;
                let right = self.terms(right, false)?;
                if *operator != ":" {
                    terms.clone_from(&left);
                }
                if *operator == "*" {
                    terms.extend(right.iter().cloned());
                } else if *operator == "/" {
                    left = Terms::from([joined(left.iter().flatten())]);
                }
                terms.extend(self.products(&left, &right, syntax)?);
            }
            Node::Binary(..) => return Err(self.mistake(syntax, "a comparison goes in I(…), as in I(x > 0)")),
        }
        Ok(terms)
    }

    fn products(&self, left: &Terms, right: &Terms, syntax: &Syntax) -> Result<Terms> {
        let mut products = Terms::new();
        for a in left {
            for b in right {
                products.insert(joined(a.iter().chain(b)));
            }
            if products.len() > MAX_TERMS {
                return Err(self.mistake(syntax, &format!("this gives over {MAX_TERMS} terms, which is the limit")));
            }
        }
        Ok(products)
    }
}

fn joined<'a>(variables: impl Iterator<Item = &'a usize>) -> Vec<usize> {
    let mut term = Vec::from_iter(variables.copied());
    term.sort_unstable();
    term.dedup();
    term
}
