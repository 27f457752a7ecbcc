//! From a design's terms to a target's logits.

use super::{Logits, Lookup, Target, spellings};
use crate::Result;
use crate::design::{
    Coding, Expression, Input, Kind, LevelRule, Levels, Operator, Spline, TableDesign, Term, UNSEEN, Variable,
};
use crate::error::{bad_input, quoted};
use crate::model::Model;
use std::collections::BTreeMap;

/// f64 holds whole numbers up to here.
const LARGEST_KEY: f64 = 9e15;
/// Each variable of levels in a term doubles its table, since its level may be new.
const MOST_CROSSED_LEVELS: usize = 8;

enum Coded<'a, V> {
    Features(Vec<V>),
    /// The row's level, or −1 for one that training did not have.
    Level(V, &'a Levels),
}

struct Walker<'a, T: Target> {
    design: &'a TableDesign,
    target: &'a mut T,
    /// The numbers of each column that has any.
    columns: Vec<Vec<T::Value>>,
}

pub fn logits<T: Target>(model: &Model, design: &TableDesign, target: &mut T) -> Result<Logits<T::Value>> {
    let mut columns = Vec::new();
    for input in &design.columns {
        columns.push(if input.kind.is_text() { Vec::new() } else { target.numbers(input, &design.dialect)? });
    }
    let mut walker = Walker { design, target, columns };
    let coded = design.variables.iter().map(|variable| walker.code(variable)).collect::<Result<Vec<_>>>()?;
    let mut logits = Logits { linear: Vec::new(), parts: vec![Vec::new(); model.outputs()] };
    for (term, span) in design.terms.iter().zip(design.spans()) {
        let factors: Vec<Vec<u32>> = match term {
            Term::Main(_) => (0..span.all().len() as u32).map(|feature| vec![feature]).collect(),
            Term::Interaction(combinations) => combinations.factors.clone(),
        };
        let weights = span.all().map(|feature| Vec::from_iter(model.coefficients.iter().map(|w| w[feature])));
        let variables = Vec::from_iter(term.variables().iter().map(|&variable| &coded[variable]));
        if !walker.add_term(&variables, factors.into_iter().zip(weights), &mut logits) {
            bad_input!("{} crosses too many levels for {}", quoted(&design.term_name(term)), walker.target.name());
        }
    }

    let mut offsets = Vec::from_iter(design.offsets.iter().map(|offset| walker.evaluate(&offset.source)));
    if let Some(name) = &design.roles.offset {
        offsets.extend(
            walker
                .target
                .numbers(&Input { name: name.clone(), kind: Kind::Number, strays: Vec::new() }, &design.dialect)?,
        );
    }
    logits.linear.extend(offsets.into_iter().map(|offset| (offset, vec![1.0; model.outputs()])));
    Ok(logits)
}

impl<T: Target> Walker<'_, T> {
    fn evaluate(&mut self, source: &Expression) -> T::Value {
        match source {
            Expression::Column(column) => self.columns[*column][0].clone(),
            Expression::Constant(value) => self.target.constant(*value),
            Expression::Call(function, argument) => {
                let argument = self.evaluate(argument);
                self.target.call(*function, &argument)
            }
            Expression::Binary(operator, left, right) => {
                let [left, right] = [self.evaluate(left), self.evaluate(right)];
                self.target.binary(*operator, &left, &right)
            }
        }
    }

    /// value·factor + term
    fn affine(&mut self, value: &T::Value, factor: f64, term: &T::Value) -> T::Value {
        let factor = self.target.constant(factor);
        let product = self.target.binary(Operator::Multiply, value, &factor);
        self.target.binary(Operator::Add, &product, term)
    }

    fn code<'v>(&mut self, variable: &'v Variable) -> Result<Coded<'v, T::Value>> {
        match &variable.coding {
            Coding::Words(_) => {
                bad_input!("{} is text, whose words {} cannot count", quoted(&variable.name), self.target.name())
            }
            Coding::Levels(levels) => {
                let level = self.level(&variable.source, levels)?;
                Ok(Coded::Level(self.target.share(vec![level]).remove(0), levels))
            }
            Coding::Numbers { means, has_gaps, spline, .. } => {
                let mut values = match variable.source {
                    Expression::Column(column) => self.columns[column].clone(),
                    _ => vec![self.evaluate(&variable.source)],
                };
                let mark = has_gaps.then(|| self.target.is_gap(&values[0]));
                if let Some(spline) = spline {
                    values = self.basis(spline, &values[0]);
                }
                Ok(Coded::Features(
                    values.iter().zip(means).map(|(value, &mean)| self.target.fill(value, mean)).chain(mark).collect(),
                ))
            }
        }
    }

    fn level(&mut self, source: &Expression, levels: &Levels) -> Result<T::Value> {
        let (value, level, of_gap) = match &levels.rule {
            LevelRule::Cells { .. } => {
                let input = &self.design.columns[source.columns()[0]];
                return self.target.level(input, &spellings::of_levels(levels, &input.kind, &self.design.dialect));
            }
            LevelRule::Values(values) => {
                let value = self.evaluate(source);
                (value.clone(), self.target.position(&value, values), -1.0)
            }
            LevelRule::Bins(edges) => {
                let value = self.evaluate(source);
                (value.clone(), self.target.rank(&value, edges), 0.0)
            }
        };
        let missing = if levels.missing() == UNSEEN { -1.0 } else { f64::from(levels.missing()) };
        let is_gap = self.target.is_gap(&value);
        Ok(self.affine(&is_gap, missing - of_gap, &level))
    }

    /// Between two knots, each feature is a cubic in the share u of the way from one to the next.
    fn basis(&mut self, spline: &Spline, x: &T::Value) -> Vec<T::Value> {
        let mut knots = spline.knots.clone();
        knots.dedup();
        let x = self.target.clamp(x, knots[0], knots[knots.len() - 1]);
        let mut table = Lookup { keys: Vec::new(), columns: vec![Vec::new(); 2 + 4 * spline.width()] };
        for ends in knots.windows(2) {
            table.keys.push(table.keys.len() as i64);
            let row = [ends[0], 1.0 / (ends[1] - ends[0])]
                .into_iter()
                .chain(spline.cubics(ends[0], ends[1]).into_iter().flatten());
            for (column, value) in table.columns.iter_mut().zip(row) {
                column.push(value);
            }
        }
        let piece = self.target.rank(&x, knots.get(1..knots.len() - 1).unwrap_or_default());
        let [x, piece] = &self.target.share(vec![x, piece])[..] else { panic!("two values") };
        let found = self.target.look_up(piece, &table);
        let way = self.target.binary(Operator::Subtract, x, &found[0]);
        let u = self.target.binary(Operator::Multiply, &way, &found[1]);
        let u = self.target.share(vec![u]).remove(0);
        let mut features = Vec::new();
        for cubic in found[2..].chunks(4) {
            let mut value = cubic[3].clone();
            for coefficient in cubic[..3].iter().rev() {
                value = self.target.binary(Operator::Multiply, &value, &u);
                value = self.target.binary(Operator::Add, &value, coefficient);
            }
            features.push(value);
        }
        self.target.share(features)
    }

    /// `features` has the feature of each variable in each product, and that product's weight for each output.
    /// The levels choose a row of a table, which has a weight for each product of the other variables.
    /// Returns false if that table would be too large.
    fn add_term(
        &mut self,
        variables: &[&Coded<T::Value>],
        features: impl Iterator<Item = (Vec<u32>, Vec<f64>)>,
        logits: &mut Logits<T::Value>,
    ) -> bool {
        // A key has a digit for each variable of levels, which runs from −1.
        let mut key = None;
        let mut keys = 1.0;
        let mut crossed = 0;
        for variable in variables {
            let Coded::Level(level, levels) = variable else { continue };
            let base = levels.names.len() as f64 + 1.0;
            key = Some(key.map_or(level.clone(), |key| self.affine(&key, base, level)));
            keys *= base;
            crossed += 1;
        }
        if keys > LARGEST_KEY || crossed > MOST_CROSSED_LEVELS {
            return false;
        }

        let mut tables = BTreeMap::<Vec<u32>, BTreeMap<i64, Vec<f64>>>::new();
        for (factors, weights) in features.filter(|(_, weights)| weights.iter().any(|&weight| weight != 0.0)) {
            let mut product = Vec::new();
            // A new level is a mixture of all, by their shares.
            let mut shares = vec![(0, 1.0)];
            for (variable, factor) in variables.iter().zip(factors) {
                let Coded::Level(_, levels) = variable else {
                    product.push(factor);
                    continue;
                };
                let base = levels.names.len() as i64 + 1;
                let both = |(key, share): (i64, f64)| {
                    [(key * base + i64::from(factor), share), (key * base - 1, share * levels.shares[factor as usize])]
                };
                shares = shares.into_iter().flat_map(both).collect();
            }
            let table = tables.entry(product).or_default();
            for (key, share) in shares {
                crate::linalg::add_scaled(
                    share,
                    &weights,
                    table.entry(key).or_insert_with(|| vec![0.0; weights.len()]),
                );
            }
        }
        let products = Vec::from_iter(tables.keys().map(|factors| self.product(variables, factors)));
        let Some(key) = key else {
            logits
                .linear
                .extend(products.into_iter().flatten().zip(tables.into_values().flat_map(BTreeMap::into_values)));
            return true;
        };

        let outputs = logits.parts.len();
        let keys = std::collections::BTreeSet::from_iter(tables.values().flat_map(BTreeMap::keys).copied());
        let mut columns = Vec::new();
        for table in tables.values() {
            columns.extend((0..outputs).map(|output| {
                Vec::from_iter(keys.iter().map(|key| table.get(key).map_or(0.0, |weights| weights[output])))
            }));
        }
        let found = self.target.look_up(&key, &Lookup { keys: keys.into_iter().collect(), columns });
        for (product, weights) in products.iter().zip(found.chunks(outputs)) {
            for (parts, weight) in logits.parts.iter_mut().zip(weights) {
                parts.push(
                    product
                        .as_ref()
                        .map_or(weight.clone(), |product| self.target.binary(Operator::Multiply, weight, product)),
                );
            }
        }
        true
    }

    /// Of these features of the variables that are numbers, if there are any.
    fn product(&mut self, variables: &[&Coded<T::Value>], factors: &[u32]) -> Option<T::Value> {
        let numbers = variables
            .iter()
            .filter_map(|variable| if let Coded::Features(features) = variable { Some(features) } else { None });
        let values = numbers.zip(factors).map(|(features, &factor)| features[factor as usize].clone());
        values.reduce(|product, value| self.target.binary(Operator::Multiply, &product, &value))
    }
}
