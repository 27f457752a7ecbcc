//! The variables of a formula: columns, functions and arithmetic.

use super::syntax::{Node, Syntax};
use super::{Draft, Mention, Outline, Wish, mistake, pointer};
use crate::design::{Expression, Function, Offset, Operator, Spline};
use crate::error::quoted;
use crate::read::Table;
use crate::{Error, Result};
use foldhash::HashMap;

/// The most features of a spline, and the most bins.
const MAX_PIECES: usize = 1_000;
/// The most operations above a column in one variable. A model file that nests far deeper could not be read.
const MAX_HEIGHT: usize = 40;
const FUNCTIONS: &str = "I, log, log1p, sqrt, exp, abs, C, bs, bins, weekday, month, hour or offset";

/// Gives each distinct mention and variable one number.
pub struct Builder<'a> {
    text: &'a str,
    table: &'a Table,
    pub dot: &'a [usize],
    pub outline: Outline,
    mentions: HashMap<(usize, bool), usize>,
    /// By a spelling of the source and the wish.
    variables: HashMap<String, usize>,
}

fn height(expression: &Expression) -> usize {
    match expression {
        Expression::Column(_) | Expression::Constant(_) => 0,
        Expression::Call(_, argument) => 1 + height(argument),
        Expression::Binary(_, left, right) => 1 + height(left).max(height(right)),
    }
}

impl<'a> Builder<'a> {
    pub fn new(text: &'a str, table: &'a Table, dot: &'a [usize]) -> Self {
        Self {
            text,
            table,
            dot,
            outline: Outline::default(),
            mentions: HashMap::default(),
            variables: HashMap::default(),
        }
    }

    pub fn mistake(&self, syntax: &Syntax, problem: &str) -> Error {
        mistake(self.text, &syntax.span, problem)
    }

    fn find(&self, name: &String, syntax: &Syntax) -> Result<usize> {
        self.table.find(name).map_err(|error| Error::Input(format!("{error}{}", pointer(self.text, &syntax.span))))
    }

    fn mention(&mut self, new: Mention) -> Expression {
        let all = &mut self.outline.mentions;
        let number = *self.mentions.entry((new.column, new.is_levels)).or_insert(all.len());
        if number == all.len() {
            all.push(new);
        } else {
            all[number].needs_numbers |= new.needs_numbers;
            all[number].is_named |= new.is_named;
        }
        Expression::Column(number)
    }

    fn add(&mut self, draft: Draft) -> usize {
        let all = &mut self.outline.variables;
        let number = *self.variables.entry(format!("{:?}{:?}", draft.source, draft.wish)).or_insert(all.len());
        if number == all.len() {
            all.push(draft);
        }
        number
    }

    /// The variable that is a column as it stands.
    pub fn plain(&mut self, column: usize, is_named: bool) -> usize {
        let source = self.mention(Mention { column, is_levels: false, needs_numbers: false, is_named });
        self.add(Draft { name: self.table.columns()[column].clone(), source, wish: Wish::Plain })
    }

    /// The number of the variable that a name or a call stands for.
    pub fn variable(&mut self, syntax: &Syntax) -> Result<usize> {
        let (source, wish) = match &syntax.node {
            Node::Name(name) => return Ok(self.plain(self.find(name, syntax)?, true)),
            Node::Call(function, _) if function == "C" || function == "factor" => {
                let argument = self.only_argument(syntax)?;
                match &argument.node {
                    Node::Name(name) => {
                        let column = self.find(name, argument)?;
                        (
                            self.mention(Mention { column, is_levels: true, needs_numbers: false, is_named: true }),
                            Wish::Plain,
                        )
                    }
                    _ => (self.source(argument)?, Wish::Levels),
                }
            }
            Node::Call(function, _) if function == "bs" => {
                let (source, width) = self.source_and_count(syntax, "df", Spline::DEGREE, "bs(x, df=5)")?;
                (source, Wish::Spline(width))
            }
            Node::Call(function, _) if function == "bins" => {
                let (source, bins) = self.source_and_count(syntax, "n", 2, "bins(x, 10)")?;
                (source, Wish::Bins(bins))
            }
            _ => match self.source(syntax)? {
                source @ Expression::Call(function, _)
                    if function.is_date_part() && !self.spelling(syntax).starts_with('I') =>
                {
                    (source, Wish::Levels)
                }
                source => (source, Wish::Plain),
            },
        };
        Ok(self.add(Draft { name: self.spelling(syntax), source, wish }))
    }

    pub fn offset(&mut self, call: &Syntax) -> Result<()> {
        let source = self.source(self.only_argument(call)?)?;
        self.outline.offsets.push(Offset { name: self.spelling(call), source });
        Ok(())
    }

    /// As it was typed, on one line.
    fn spelling(&self, syntax: &Syntax) -> String {
        Vec::from_iter(self.text[syntax.span.clone()].split_whitespace()).join(" ")
    }

    fn only_argument<'s>(&self, call: &'s Syntax) -> Result<&'s Syntax> {
        match &call.node {
            Node::Call(_, arguments) if matches!(arguments[..], [(None, _)]) => Ok(&arguments[0].1),
            _ => Err(self.mistake(call, "this function takes one argument, without a name")),
        }
    }

    /// The arguments of a call like `example`. The second may be called `name`.
    fn source_and_count(
        &mut self,
        call: &Syntax,
        name: &str,
        least: usize,
        example: &str,
    ) -> Result<(Expression, usize)> {
        let Node::Call(_, arguments) = &call.node else { panic!("it is no call") };
        let (source, count) = match &arguments[..] {
            [(None, source), (given, count)] if given.as_deref().is_none_or(|given| given == name) => (source, count),
            _ => return Err(self.mistake(call, &format!("this function takes two arguments, as in {example}"))),
        };
        match count.node {
            Node::Number(value) if value.fract() == 0.0 && (least..=MAX_PIECES).contains(&(value as usize)) => {
                Ok((self.source(source)?, value as usize))
            }
            _ => Err(self.mistake(count, &format!("this must be a whole number from {least} to {MAX_PIECES}"))),
        }
    }

    fn source(&mut self, syntax: &Syntax) -> Result<Expression> {
        let source = self.arithmetic(syntax)?;
        if height(&source) > MAX_HEIGHT {
            return Err(self.mistake(syntax, &format!("operations nest over {MAX_HEIGHT} deep, which is the limit")));
        }
        Ok(source)
    }

    fn arithmetic(&mut self, syntax: &Syntax) -> Result<Expression> {
        Ok(match &syntax.node {
            Node::Name(name) => {
                let column = self.find(name, syntax)?;
                self.mention(Mention { column, is_levels: false, needs_numbers: true, is_named: true })
            }
            Node::Number(value) => Expression::Constant(*value),
            Node::Dot => return Err(self.mistake(syntax, "the dot cannot stand inside a function")),
            Node::Sum(items) if items[0].0 => {
                Expression::Binary(Operator::Subtract, Expression::Constant(0.0).into(), self.sum(items)?.into())
            }
            Node::Sum(items) => self.sum(items)?,
            Node::Binary(symbol, left, right) => {
                let operator = match *symbol {
                    "*" => Operator::Multiply,
                    "/" => Operator::Divide,
                    "^" => Operator::Power,
                    "<" => Operator::Less,
                    "<=" => Operator::AtMost,
                    ">" => Operator::Greater,
                    ">=" => Operator::AtLeast,
                    "==" => Operator::Equal,
                    "!=" => Operator::Unequal,
                    _ => return Err(self.mistake(syntax, "a colon crosses terms, and cannot stand inside a function")),
                };
                Expression::Binary(operator, self.arithmetic(left)?.into(), self.arithmetic(right)?.into())
            }
            Node::Call(name, _) => {
                let function = match name.as_str() {
                    "I" => return self.arithmetic(self.only_argument(syntax)?),
                    "log" => Function::Log,
                    "log1p" => Function::Log1p,
                    "sqrt" => Function::Sqrt,
                    "exp" => Function::Exp,
                    "abs" => Function::Abs,
                    "weekday" => Function::Weekday,
                    "month" => Function::Month,
                    "hour" => Function::Hour,
                    "offset" => return Err(self.mistake(syntax, "an offset can only be added, as a term of its own")),
                    "C" | "factor" | "bs" | "bins" => {
                        return Err(
                            self.mistake(syntax, "this gives several features, and cannot stand inside a function")
                        );
                    }
                    _ => {
                        return Err(
                            self.mistake(syntax, &format!("there is no function {}. Use {FUNCTIONS}", quoted(name)))
                        );
                    }
                };
                Expression::Call(function, self.arithmetic(self.only_argument(syntax)?)?.into())
            }
        })
    }

    /// The sum, with every sign turned if the first is a minus. It is added up in halves, so that a long one stays shallow.
    fn sum(&mut self, items: &[(bool, Syntax)]) -> Result<Expression> {
        if let [(_, only)] = items {
            return self.arithmetic(only);
        }
        let (left, right) = items.split_at(items.len().div_ceil(2));
        let operator = if left[0].0 == right[0].0 { Operator::Add } else { Operator::Subtract };
        Ok(Expression::Binary(operator, self.sum(left)?.into(), self.sum(right)?.into()))
    }
}
