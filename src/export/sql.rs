//! A model as one `SELECT`. Long tables of levels are joined, so that a row's time does not grow with their length.

use super::sql_cells::{SqlDialect, identifier, number};
use super::{Logits, Lookup, Target, walk};
use crate::Result;
use crate::design::{Function, Input, Operator};
use crate::error::bad_input;
use crate::model::Model;
use crate::read::Dialect;

/// Up to this many keys are tried one by one, since SQLite allows only 64 joins.
const MOST_CASES: usize = 64;
/// SQLite's functions take little over this many arguments.
const MOST_ARGUMENTS: usize = 100;
/// exp(−700) is still a normal number. PostgreSQL raises an error where it underflows.
const LEAST_EXPONENT: &str = "-600";

struct Query {
    dialect: SqlDialect,
    /// The tables of the `WITH` clause.
    tables: Vec<String>,
    /// What follows the table in the `FROM` clause.
    joins: Vec<String>,
}

/// Combines neighbours first, since databases limit how deep an expression may nest.
fn balanced(values: &[String], combine: &impl Fn(&str, &str) -> String) -> String {
    match values {
        [only] => only.clone(),
        _ => {
            let (left, right) = values.split_at(values.len() / 2);
            combine(&balanced(left, combine), &balanced(right, combine))
        }
    }
}

fn sum(values: &[String]) -> String {
    balanced(values, &|left, right| format!("({left} + {right})"))
}

impl Model {
    /// A query that gives each row of a table with its probabilities. A dot in `table` comes after a schema's name.
    pub fn to_sql(&self, dialect: SqlDialect, table: &str) -> Result<String> {
        let Some(design) = self.design.table() else {
            bad_input!("the model was trained on an array, so it has no names to find columns by. Train it on a table")
        };
        let mut query = Query { dialect, tables: Vec::new(), joins: Vec::new() };
        let Logits { linear, mut parts } = walk::logits(self, design, &mut query)?;
        for (output, parts) in parts.iter_mut().enumerate() {
            parts.push(dialect.double(&number(self.intercepts[output])));
            parts.extend(linear.iter().map(|(value, weights)| format!("{} * {value}", number(weights[output]))));
        }
        let mut logits = query.bind(parts.iter().map(|parts| sum(parts)).collect());
        let mut names = Vec::from_iter(self.classes.iter().map(|class| format!("probability_{class}")));
        if self.outputs() == 1 {
            logits.insert(0, "0".into());
            names = vec!["probability".into()];
        }

        let greatest = if dialect == SqlDialect::Sqlite { "max" } else { "greatest" };
        let top = query.bind(vec![balanced(&logits, &|left, right| format!("{greatest}({left}, {right})"))]).remove(0);
        let exp = |z: &String| {
            format!("exp(CASE WHEN {z} - {top} < {LEAST_EXPONENT} THEN {LEAST_EXPONENT} ELSE {z} - {top} END)")
        };
        let odds = Vec::from_iter(logits.iter().map(exp));
        let total = query.bind(vec![sum(&odds)]).remove(0);
        let mut text =
            if query.tables.is_empty() { String::new() } else { format!("WITH\n{}\n", query.tables.join(",\n")) };
        text += "SELECT t.*";
        for (odds, name) in odds[odds.len() - names.len()..].iter().zip(&names) {
            text += &format!(",\n  {odds} / {total} AS {}", identifier(name));
        }
        let table = Vec::from_iter(table.split('.').map(identifier)).join(".");
        Ok(format!("{text}\nFROM {table} AS t\n{}\n", query.joins.join("\n")))
    }
}

impl Query {
    /// Works the values out once for each row, and returns their names. SQLite keeps 15 digits of each.
    fn bind(&mut self, values: Vec<String>) -> Vec<String> {
        let mut names = Vec::new();
        for values in values.chunks(MOST_ARGUMENTS) {
            let step = format!("step_{}", self.joins.len());
            if self.dialect == SqlDialect::Sqlite {
                self.joins.push(format!(
                    "CROSS JOIN json_each(json_array(json_array(\n  {}))) AS {step}",
                    values.join(",\n  ")
                ));
                names.extend((0..values.len()).map(|position| format!("json_extract({step}.value, '$[{position}]')")));
                continue;
            }
            let columns = Vec::from_iter(
                values.iter().enumerate().map(|(position, value)| format!("{value} AS wlogit_{position}")),
            );
            // Without the offset, PostgreSQL would write each value out wherever it is used.
            let fence = if self.dialect == SqlDialect::Postgres { " OFFSET 0" } else { "" };
            self.joins.push(format!("CROSS JOIN LATERAL (SELECT\n  {}{fence}) AS {step}", columns.join(",\n  ")));
            names.extend((0..values.len()).map(|position| format!("{step}.wlogit_{position}")));
        }
        names
    }

    /// Each column's value in the row that has a key, or else `otherwise`.
    fn choose(&mut self, key: &str, keys: &[String], columns: &[Vec<f64>], otherwise: f64) -> Vec<String> {
        let dialect = self.dialect;
        let otherwise = number(otherwise);
        if keys.is_empty() {
            return vec![dialect.double(&otherwise); columns.len()];
        } else if keys.len() <= MOST_CASES {
            let cases = |column: &Vec<f64>| {
                let cases = String::from_iter(
                    keys.iter().zip(column).map(|(key, &value)| format!(" WHEN {key} THEN {}", number(value))),
                );
                format!("CASE {key}{cases} ELSE {} END", dialect.double(&otherwise))
            };
            return columns.iter().map(cases).collect();
        }
        let table = format!("wlogit_table_{}", self.tables.len());
        let names = Vec::from_iter((0..columns.len()).map(|column| format!("value_{column}")));
        let row = |(row, key): (usize, &String)| {
            format!("({key}, {})", Vec::from_iter(columns.iter().map(|column| number(column[row]))).join(", "))
        };
        let rows = Vec::from_iter(keys.iter().enumerate().map(row)).join(",\n  ");
        self.tables.push(format!("{table}(level, {}) AS (VALUES\n  {rows})", names.join(", ")));
        // SQLite indexes the table only for a key without an affinity, and a plus takes a cast's away.
        let key = if dialect == SqlDialect::Sqlite { format!("+({key})") } else { key.to_owned() };
        self.joins.push(format!("LEFT JOIN {table} ON {table}.level = {key}"));
        names.iter().map(|name| dialect.double(&format!("coalesce({table}.{name}, {otherwise})"))).collect()
    }
}

impl Target for Query {
    type Value = String;

    fn name(&self) -> &'static str {
        self.dialect.name()
    }

    fn constant(&mut self, value: f64) -> String {
        self.dialect.double(&number(value))
    }

    fn numbers(&mut self, input: &Input, dialect: &Dialect) -> Result<Vec<String>> {
        self.dialect.numbers(input, dialect)
    }

    fn level(&mut self, input: &Input, spellings: &[(String, i64)]) -> Result<String> {
        let keys = Vec::from_iter(spellings.iter().map(|(cell, _)| self.dialect.string(cell)));
        let levels = spellings.iter().map(|&(_, level)| level as f64).collect();
        Ok(self.choose(&self.dialect.text(input), &keys, &[levels], -1.0).remove(0))
    }

    fn position(&mut self, value: &String, among: &[f64]) -> String {
        let positions = (0..among.len()).map(|position| position as f64).collect();
        self.choose(value, &Vec::from_iter(among.iter().map(|&known| number(known))), &[positions], -1.0).remove(0)
    }

    fn rank(&mut self, value: &String, edges: &[f64]) -> String {
        let value = self.share(vec![value.clone()]).remove(0);
        let cases = String::from_iter(
            edges
                .iter()
                .enumerate()
                .rev()
                .map(|(below, &edge)| format!(" WHEN {value} > {} THEN {}", number(edge), below + 1)),
        );
        self.dialect.double(&if edges.is_empty() { "0".into() } else { format!("CASE{cases} ELSE 0 END") })
    }

    fn binary(&mut self, operator: Operator, left: &String, right: &String) -> String {
        let compare = |sign: &str| self.dialect.double(&format!("CAST({left} {sign} {right} AS INTEGER)"));
        match operator {
            Operator::Add => format!("({left} + {right})"),
            Operator::Subtract => format!("({left} - {right})"),
            Operator::Multiply => format!("({left} * {right})"),
            Operator::Divide => format!("({left} / {right})"),
            Operator::Power => format!("power({left}, {right})"),
            Operator::Less => compare("<"),
            Operator::AtMost => compare("<="),
            Operator::Greater => compare(">"),
            Operator::AtLeast => compare(">="),
            Operator::Equal => compare("="),
            Operator::Unequal => compare("<>"),
        }
    }

    fn call(&mut self, function: Function, argument: &String) -> String {
        match function {
            Function::Log => format!("ln({argument})"),
            Function::Log1p => format!("ln(1 + {argument})"),
            Function::Sqrt => format!("sqrt({argument})"),
            Function::Exp => format!("exp({argument})"),
            Function::Abs => format!("abs({argument})"),
            Function::Weekday | Function::Month | Function::Hour => self.dialect.date_part(function, argument),
        }
    }

    fn clamp(&mut self, value: &String, least: f64, greatest: f64) -> String {
        let [least, greatest] = [least, greatest].map(|bound| self.constant(bound));
        match self.dialect {
            SqlDialect::Sqlite => format!("min(max({value}, {least}), {greatest})"),
            // These pass over a null.
            _ => format!("(least(greatest({value}, {least}), {greatest}) + 0 * {value})"),
        }
    }

    fn is_gap(&mut self, value: &String) -> String {
        self.dialect.double(&format!("CAST({value} IS NULL AS INTEGER)"))
    }

    fn fill(&mut self, value: &String, fill: f64) -> String {
        format!("coalesce({value}, {})", number(fill))
    }

    fn look_up(&mut self, key: &String, table: &Lookup) -> Vec<String> {
        self.choose(key, &Vec::from_iter(table.keys.iter().map(i64::to_string)), &table.columns, 0.0)
    }

    fn share(&mut self, values: Vec<String>) -> Vec<String> {
        if self.dialect == SqlDialect::Sqlite { values } else { self.bind(values) }
    }
}
