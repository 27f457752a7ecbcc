//! The grammar of a formula, with R's order of operators.

use super::mistake;
use crate::{Error, Result};
use std::ops::Range;

/// How deep brackets, calls and operators other than + and − may nest.
pub const MAX_DEPTH: usize = 24;

/// Each operator, with how tightly it binds. One comes before any that it starts with.
const OPERATORS: [(&str, u8); 13] = [
    ("<=", 1),
    (">=", 1),
    ("==", 1),
    ("!=", 1),
    ("<", 1),
    (">", 1),
    ("+", SUM),
    ("-", SUM),
    ("**", POWER),
    ("*", 3),
    ("/", 3),
    (":", 4),
    ("^", POWER),
];
const SUM: u8 = 2;
const POWER: u8 = 5;

pub struct Syntax {
    pub node: Node,
    /// Its bytes in the formula.
    pub span: Range<usize>,
    depth: usize,
}

pub enum Node {
    Name(String),
    Number(f64),
    Dot,
    /// Each item comes after whether it is subtracted.
    Sum(Vec<(bool, Syntax)>),
    Binary(&'static str, Box<Syntax>, Box<Syntax>),
    /// A function, and its arguments with their names.
    Call(String, Vec<(Option<String>, Syntax)>),
}

struct Parser<'a> {
    text: &'a str,
    /// The next byte. It is never a space.
    at: usize,
    /// Where the last token ended.
    end: usize,
    open: usize,
}

/// The two sides of a formula.
pub fn parse(text: &str) -> Result<(Syntax, Syntax)> {
    let mut parser = Parser { text, at: 0, end: 0, open: 0 };
    parser.advance(0);
    if parser.rest().starts_with('~') {
        return Err(parser.mistake("the target must stand before ~, as in y ~ a + b"));
    }
    let left = parser.expression(0)?;
    if !parser.take("~") {
        return Err(
            parser.mistake("~ must follow the target, as in y ~ a + b. Put a name with spaces or signs in `backticks`")
        );
    }
    let right = parser.expression(0)?;
    match parser.rest().chars().next() {
        None => Ok((left, right)),
        Some(')') => Err(parser.mistake("this bracket was never opened")),
        Some(_) => {
            Err(parser.mistake("an operator such as + is missing. Put a name with spaces or signs in `backticks`"))
        }
    }
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn advance(&mut self, bytes: usize) {
        self.end = self.at + bytes;
        self.at = self.text.len() - self.text[self.end..].trim_start().len();
    }

    fn take(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    /// At the next character.
    fn mistake(&self, problem: &str) -> Error {
        mistake(self.text, &(self.at..self.at), problem)
    }

    fn too_deep(&self) -> Error {
        self.mistake(&format!("brackets and operators nest over {MAX_DEPTH} deep, which is the limit"))
    }

    /// A node that runs from `start` to the last token.
    fn finish(&self, node: Node, start: usize) -> Result<Syntax> {
        let below = match &node {
            Node::Name(_) | Node::Number(_) | Node::Dot => None,
            Node::Sum(items) => items.iter().map(|(_, item)| item.depth).max(),
            Node::Binary(_, left, right) => Some(left.depth.max(right.depth)),
            Node::Call(_, arguments) => arguments.iter().map(|(_, argument)| argument.depth).max(),
        };
        let depth = below.map_or(0, |depth| depth + 1);
        if depth > MAX_DEPTH { Err(self.too_deep()) } else { Ok(Syntax { node, span: start..self.end, depth }) }
    }

    /// Takes the operators that bind more tightly than `outer`.
    fn expression(&mut self, outer: u8) -> Result<Syntax> {
        self.open += 1;
        if self.open > 2 * MAX_DEPTH {
            return Err(self.too_deep());
        }
        let start = self.at;
        let mut left = self.operand()?;
        while let Some(&(operator, strength)) = OPERATORS.iter().find(|(operator, _)| self.rest().starts_with(operator))
        {
            if strength <= outer {
                break;
            }
            let node = if strength == SUM {
                let mut items = vec![(false, left)];
                while let Some(sign) = ["+", "-"].into_iter().find(|sign| self.take(sign)) {
                    items.push((sign == "-", self.expression(SUM)?));
                }
                Node::Sum(items)
            } else {
                self.advance(operator.len());
                // Powers group from the right.
                let (operator, strength) = if strength == POWER { ("^", POWER - 1) } else { (operator, strength) };
                Node::Binary(operator, left.into(), self.expression(strength)?.into())
            };
            left = self.finish(node, start)?;
        }
        self.open -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Syntax> {
        let start = self.at;
        let rest = self.rest();
        let node = if let Some(sign) = ["+", "-"].into_iter().find(|sign| self.take(sign)) {
            Node::Sum(vec![(sign == "-", self.expression(POWER - 1)?)])
        } else if self.take("(") {
            let inner = self.expression(0)?;
            self.close(start)?;
            return Ok(inner);
        } else if let Some(quoted) = rest.strip_prefix('`') {
            let Some((name, _)) = quoted.split_once('`') else {
                return Err(self.mistake("this backtick is never closed"));
            };
            self.advance(name.len() + 2);
            Node::Name(name.into())
        } else if rest.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit())
            && !rest.starts_with("..")
        {
            let (value, length) = fast_float2::parse_partial::<f64, _>(rest).expect("a digit");
            if !value.is_finite() {
                return Err(self.mistake("this number is too large"));
            }
            self.advance(length);
            Node::Number(value)
        } else {
            match self.word() {
                "" if rest.starts_with(['"', '\'']) => {
                    return Err(self.mistake("a name goes in `backticks`, not in quotes"));
                }
                "" => return Err(self.mistake("a column, a number or a function is missing")),
                "." => Node::Dot,
                name if self.rest().starts_with('(') => Node::Call(name.into(), self.arguments()?),
                name => Node::Name(name.into()),
            }
        };
        self.finish(node, start)
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest();
        let is_in_names = |letter: char| {
            letter.is_alphanumeric()
                || matches!(letter, '_' | '.')
                || unicode_normalization::char::is_combining_mark(letter)
        };
        let word = &rest[..rest.len() - rest.trim_start_matches(is_in_names).len()];
        if !word.is_empty() {
            self.advance(word.len());
        }
        word
    }

    fn arguments(&mut self) -> Result<Vec<(Option<String>, Syntax)>> {
        let bracket = self.at;
        self.advance(1);
        let mut arguments = Vec::new();
        loop {
            let before = self.at;
            let name = self.word();
            let is_named = !name.is_empty() && !self.rest().starts_with("==") && self.take("=");
            if !is_named {
                self.at = before;
            }
            arguments.push((is_named.then(|| name.into()), self.expression(0)?));
            if !self.take(",") {
                self.close(bracket)?;
                return Ok(arguments);
            }
        }
    }

    fn close(&mut self, bracket: usize) -> Result<()> {
        if self.take(")") {
            Ok(())
        } else if self.rest().is_empty() {
            Err(mistake(self.text, &(bracket..bracket + 1), "this bracket is never closed"))
        } else {
            Err(self.mistake("an operator or a closing bracket is missing"))
        }
    }
}
