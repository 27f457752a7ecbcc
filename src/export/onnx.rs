//! A model as an ONNX graph, in doubles. A value is the name of a tensor with one column, where NaN is a gap.

use super::protobuf::{self, DOUBLE, Graph, INT64, Message, STRING, integer_attribute, integers_attribute};
use super::{Logits, Lookup, Target, walk};
use crate::Result;
use crate::design::{Function, Input, Kind, Operator};
use crate::error::{bad_input, quoted};
use crate::model::Model;
use crate::read::Dialect;

const OUTPUT: &str = "probabilities";
/// The start of every name that is no input's.
const OWN: &str = "wlogit/";
const ML: &str = "ai.onnx.ml";
/// From 1 March of the year 0, where the calendar's cycles begin, to 1970.
const DAYS_TO_1970: f64 = 719_468.0;

#[derive(Default)]
struct Builder {
    graph: Graph,
    /// The element type of each input.
    inputs: foldhash::HashMap<String, i64>,
}

impl Model {
    /// The bytes of an ONNX file. An array's model takes `X`, and a table's takes each column under its name.
    /// The output, `probabilities`, has a column for each class.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let mut builder = Builder::default();
        let outputs = self.outputs();
        let mut summands = vec![builder.doubles(&[1, outputs], self.intercepts.iter().copied())];
        if let Some(design) = self.design.table() {
            let Logits { linear, parts } = walk::logits(self, design, &mut builder)?;
            if builder.inputs.is_empty() {
                bad_input!("the model reads no column, so a graph would have no input");
            }
            let (values, weights): (Vec<String>, Vec<Vec<f64>>) = linear.into_iter().unzip();
            if !values.is_empty() {
                let x = builder.side_by_side(&values);
                summands.push(builder.times(&x, outputs, weights.concat()));
            }
            for part in 0..parts[0].len() {
                summands.push(builder.side_by_side(&Vec::from_iter(parts.iter().map(|parts| parts[part].clone()))));
            }
            summands.push(builder.zero_for_each_row());
        } else {
            builder.input("X", DOUBLE, self.width())?;
            let weights = (0..self.width()).flat_map(|feature| self.coefficients.iter().map(move |w| w[feature]));
            summands.push(builder.times("X", outputs, weights.collect()));
        }
        let mut logits =
            summands.into_iter().reduce(|sum, next| builder.node("Add", &[&sum, &next])).expect("the intercepts");
        if outputs == 1 {
            logits = builder.times(&logits, 2, vec![0.0, 1.0]);
        }
        builder.graph.nodes.push(protobuf::node("Softmax", "", &[&logits], OUTPUT, Vec::new()));
        let facts = [("classes", serde_json::to_string(&self.classes).expect("strings"))];
        Ok(protobuf::model(
            builder.graph,
            protobuf::port(OUTPUT, DOUBLE, self.classes.len()),
            &[("", 13), (ML, 2)],
            &facts,
        ))
    }
}

impl Builder {
    fn input(&mut self, name: &str, element: i64, columns: usize) -> Result<()> {
        match self.inputs.insert(name.into(), element) {
            _ if name.is_empty() || name == OUTPUT || name.starts_with(OWN) => {
                bad_input!("ONNX cannot have an input called {}", quoted(name))
            }
            Some(earlier) if earlier != element => {
                bad_input!("{} is read both as numbers and as levels, but an input of ONNX has one type", quoted(name))
            }
            Some(_) => {}
            None => self.graph.inputs.push(protobuf::port(name, element, columns)),
        }
        Ok(())
    }

    /// Gives the logits their rows even where every coefficient is zero.
    fn zero_for_each_row(&mut self) -> String {
        let first = self.inputs.keys().min().expect("an input").clone();
        let shape = self.node("Shape", &[&first]);
        let only_rows = self.integers(&[2], [1, 0]);
        let one_column = self.integers(&[2], [0, 1]);
        let shape = self.node("Mul", &[&shape, &only_rows]);
        let shape = self.node("Add", &[&shape, &one_column]);
        let zero = self.constant(0.0);
        self.node("Expand", &[&zero, &shape])
    }

    fn tensor(&mut self, element: i64, shape: &[usize], values: impl Iterator<Item = [u8; 8]>) -> String {
        let name = format!("{OWN}constant{}", self.graph.constants.len());
        self.graph.constants.push(protobuf::tensor(&name, element, shape, values));
        name
    }

    fn doubles(&mut self, shape: &[usize], values: impl IntoIterator<Item = f64>) -> String {
        self.tensor(DOUBLE, shape, values.into_iter().map(f64::to_le_bytes))
    }

    fn integers(&mut self, shape: &[usize], values: impl IntoIterator<Item = i64>) -> String {
        self.tensor(INT64, shape, values.into_iter().map(i64::to_le_bytes))
    }

    fn node_with(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Message>) -> String {
        let name = format!("{OWN}{}", self.graph.nodes.len());
        let domain = if operator == "LabelEncoder" { ML } else { "" };
        self.graph.nodes.push(protobuf::node(operator, domain, inputs, &name, attributes));
        name
    }

    fn node(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node_with(operator, inputs, Vec::new())
    }

    fn with_constant(&mut self, operator: &str, value: &str, constant: f64) -> String {
        let constant = self.constant(constant);
        self.node(operator, &[value, &constant])
    }

    fn cast(&mut self, value: &str, element: i64) -> String {
        self.node_with("Cast", &[value], vec![integer_attribute("to", element)])
    }

    fn side_by_side(&mut self, values: &[String]) -> String {
        let zero = self.zero_for_each_row();
        let columns = Vec::from_iter(values.iter().map(|value| self.node("Add", &[value, &zero])));
        self.node_with(
            "Concat",
            &Vec::from_iter(columns.iter().map(String::as_str)),
            vec![integer_attribute("axis", 1)],
        )
    }

    /// The product with a row-major matrix that has this many columns.
    fn times(&mut self, x: &str, columns: usize, matrix: Vec<f64>) -> String {
        let matrix = self.doubles(&[matrix.len() / columns, columns], matrix);
        self.node("MatMul", &[x, &matrix])
    }

    /// Σ score over the bounds for which a comparison with the value holds.
    fn count(&mut self, comparison: &str, value: &str, bounds: &[f64], score: fn(usize) -> f64) -> String {
        // No comparison holds with NaN, and it keeps the tensors from being empty.
        let row = self.doubles(&[1, bounds.len() + 1], bounds.iter().copied().chain([f64::NAN]));
        let holds = self.node(comparison, &[value, &row]);
        let holds = self.cast(&holds, DOUBLE);
        self.times(&holds, 1, (0..=bounds.len()).map(score).collect())
    }

    /// Makes a result a gap wherever one of these is.
    fn with_gaps_of(&mut self, result: String, sources: &[&str]) -> String {
        sources.iter().fold(result, |result, source| {
            let is_gap = self.node("IsNaN", &[source]);
            self.node("Where", &[&is_gap, source, &result])
        })
    }

    /// Whole numbers: `operator` is Add, Mul, Div or Mod.
    fn whole(&mut self, value: &str, steps: &[(&str, i64)]) -> String {
        steps.iter().fold(value.to_owned(), |value, &(operator, operand)| {
            let operand = self.integers(&[1, 1], [operand]);
            self.node(operator, &[&value, &operand])
        })
    }

    /// Σ sign·⌊value·factor/divisor⌋
    fn sum_of_quotients(&mut self, value: &str, terms: &[(i64, i64)]) -> String {
        let quotients = Vec::from_iter(
            terms.iter().map(|&(factor, divisor)| self.whole(value, &[("Div", divisor), ("Mul", factor)])),
        );
        quotients.into_iter().reduce(|sum, next| self.node("Add", &[&sum, &next])).expect("a term")
    }

    fn date_part(&mut self, function: Function, days: &str) -> String {
        let filled = self.fill(&days.to_owned(), 0.0);
        let milliseconds = self.with_constant("Mul", &filled, 864e5);
        let milliseconds = self.with_constant("Add", &milliseconds, DAYS_TO_1970 * 864e5 + 0.5);
        let milliseconds = self.cast(&milliseconds, INT64);
        let part = match function {
            Function::Hour => self.whole(&milliseconds, &[("Div", 3_600_000), ("Mod", 24)]),
            // The first day was a Wednesday.
            Function::Weekday => self.whole(&milliseconds, &[("Div", 86_400_000), ("Add", 2), ("Mod", 7), ("Add", 1)]),
            _ => {
                // The calendar repeats in 146,097 days, and from March on, five months have 153.
                let day = self.whole(&milliseconds, &[("Div", 86_400_000), ("Mod", 146_097)]);
                let without_leap_days = self.sum_of_quotients(&day, &[(1, 1), (-1, 1_460), (1, 36_524), (-1, 146_096)]);
                let year = self.whole(&without_leap_days, &[("Div", 365)]);
                let days_before = self.sum_of_quotients(&year, &[(365, 1), (1, 4), (-1, 100)]);
                let day_of_year = self.node("Sub", &[&day, &days_before]);
                self.whole(&day_of_year, &[("Mul", 5), ("Add", 2), ("Div", 153), ("Add", 2), ("Mod", 12), ("Add", 1)])
            }
        };
        let part = self.cast(&part, DOUBLE);
        self.with_gaps_of(part, &[days])
    }
}

impl Target for Builder {
    type Value = String;

    fn name(&self) -> &'static str {
        "ONNX"
    }

    fn constant(&mut self, value: f64) -> String {
        self.doubles(&[1, 1], [value])
    }

    fn numbers(&mut self, input: &Input, dialect: &Dialect) -> Result<Vec<String>> {
        if let Kind::Vector(length) = input.kind {
            self.input(&input.name, DOUBLE, length)?;
            let place = |place: usize| {
                let index = self.integers(&[1], [place as i64]);
                self.node_with("Gather", &[&input.name, &index], vec![integer_attribute("axis", 1)])
            };
            return Ok((0..length).map(place).collect());
        }
        self.input(&input.name, DOUBLE, 1)?;
        let mut value = input.name.clone();
        for token in dialect.missing_values() {
            let is_token = self.with_constant("Equal", &value, token);
            let gap = self.constant(f64::NAN);
            value = self.node("Where", &[&is_token, &gap, &value]);
        }
        Ok(vec![value])
    }

    fn level(&mut self, input: &Input, spellings: &[(String, i64)]) -> Result<String> {
        self.input(&input.name, STRING, 1)?;
        let keys = protobuf::strings_attribute("keys_strings", spellings.iter().map(|(cell, _)| cell.as_str()));
        let levels = integers_attribute("values_int64s", spellings.iter().map(|&(_, level)| level));
        let level =
            self.node_with("LabelEncoder", &[&input.name], vec![keys, levels, integer_attribute("default_int64", -1)]);
        Ok(self.cast(&level, DOUBLE))
    }

    fn position(&mut self, value: &String, among: &[f64]) -> String {
        let next = self.count("Equal", value, among, |position| position as f64 + 1.0);
        self.with_constant("Sub", &next, 1.0)
    }

    fn rank(&mut self, value: &String, edges: &[f64]) -> String {
        self.count("Greater", value, edges, |_| 1.0)
    }

    fn binary(&mut self, operator: Operator, left: &String, right: &String) -> String {
        let name = match operator {
            Operator::Add => return self.node("Add", &[left, right]),
            Operator::Subtract => return self.node("Sub", &[left, right]),
            Operator::Multiply => return self.node("Mul", &[left, right]),
            Operator::Divide => return self.node("Div", &[left, right]),
            Operator::Power => return self.node("Pow", &[left, right]),
            Operator::Less => "Less",
            Operator::AtMost => "LessOrEqual",
            Operator::Greater => "Greater",
            Operator::AtLeast => "GreaterOrEqual",
            Operator::Equal | Operator::Unequal => "Equal",
        };
        let mut holds = self.node(name, &[left, right]);
        if operator == Operator::Unequal {
            holds = self.node("Not", &[&holds]);
        }
        let holds = self.cast(&holds, DOUBLE);
        self.with_gaps_of(holds, &[left, right])
    }

    fn call(&mut self, function: Function, argument: &String) -> String {
        match function {
            Function::Log => self.node("Log", &[argument]),
            Function::Log1p => {
                let sum = self.with_constant("Add", argument, 1.0);
                self.node("Log", &[&sum])
            }
            Function::Sqrt => self.node("Sqrt", &[argument]),
            Function::Exp => self.node("Exp", &[argument]),
            Function::Abs => self.node("Abs", &[argument]),
            Function::Weekday | Function::Month | Function::Hour => self.date_part(function, argument),
        }
    }

    fn clamp(&mut self, value: &String, least: f64, greatest: f64) -> String {
        [("Less", least), ("Greater", greatest)].into_iter().fold(value.clone(), |value, (comparison, bound)| {
            let bound = self.constant(bound);
            let is_outside = self.node(comparison, &[&value, &bound]);
            self.node("Where", &[&is_outside, &bound, &value])
        })
    }

    fn is_gap(&mut self, value: &String) -> String {
        let is_gap = self.node("IsNaN", &[value]);
        self.cast(&is_gap, DOUBLE)
    }

    fn fill(&mut self, value: &String, fill: f64) -> String {
        let is_gap = self.node("IsNaN", &[value]);
        let fill = self.constant(fill);
        self.node("Where", &[&is_gap, &fill, value])
    }

    fn look_up(&mut self, key: &String, Lookup { keys, columns }: &Lookup) -> Vec<String> {
        // A last row of zeros is for every other key.
        let all_keys = integers_attribute("keys_int64s", keys.iter().copied().chain([i64::MAX]));
        let rows = integers_attribute("values_int64s", 0..=keys.len() as i64);
        let key = self.cast(key, INT64);
        let row = self.node_with(
            "LabelEncoder",
            &[&key],
            vec![all_keys, rows, integer_attribute("default_int64", keys.len() as i64)],
        );
        let gather = |column: &Vec<f64>| {
            let values = self.doubles(&[keys.len() + 1], column.iter().copied().chain([0.0]));
            self.node("Gather", &[&values, &row])
        };
        columns.iter().map(gather).collect()
    }

    fn share(&mut self, values: Vec<String>) -> Vec<String> {
        values
    }
}
