//! How each database spells names, texts and numbers, and reads a cell of any type.

use super::spellings;
use crate::Result;
use crate::design::{Function, Input, Kind};
use crate::error::{bad_input, quoted};
use crate::read::{DateFormat, Dialect};

/// A database.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum SqlDialect {
    /// DuckDB
    Duckdb,
    /// PostgreSQL
    #[value(alias = "postgresql")]
    Postgres,
    /// SQLite, with its mathematical functions
    Sqlite,
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// With an exponent, which keeps it from being taken for a decimal type.
pub fn number(value: f64) -> String {
    if value.is_sign_negative() { format!("({value:e})") } else { format!("{value:e}") }
}

impl SqlDialect {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Duckdb => "DuckDB",
            Self::Postgres => "PostgreSQL",
            Self::Sqlite => "SQLite",
        }
    }

    pub(super) fn string(self, text: &str) -> String {
        let text = text.replace('\'', "''").replace('\0', "\u{fffd}");
        // Whether a plain string takes a backslash as it is depends on a setting.
        if self == Self::Postgres && text.contains('\\') {
            format!("E'{}'", text.replace('\\', "\\\\"))
        } else {
            format!("'{text}'")
        }
    }

    pub(super) fn double(self, value: &str) -> String {
        format!("CAST({value} AS DOUBLE PRECISION)")
    }

    /// A column as text without padding, and empty where it is null.
    pub(super) fn text(self, input: &Input) -> String {
        format!("coalesce(trim(CAST(t.{} AS TEXT)), '')", identifier(&input.name))
    }

    /// A column's numbers, with null for a gap. It may be stored as text, and a word in it is an error.
    pub(super) fn numbers(self, input: &Input, dialect: &Dialect) -> Result<Vec<String>> {
        let column = format!("t.{}", identifier(&input.name));
        let text = self.text(input);
        let value = match (&input.kind, self) {
            (Kind::Vector(_), Self::Sqlite) => {
                bad_input!("{} holds lists, which SQLite does not have", quoted(&input.name))
            }
            (Kind::Vector(length), _) => {
                return Ok((1..=*length).map(|place| self.double(&format!("{column}[{place}]"))).collect());
            }
            (Kind::Date(format), _) => self.days(input, format)?,
            // A cast would make 0 of a word.
            (_, Self::Sqlite) => {
                format!("CASE WHEN {0} = {column} THEN {0} ELSE {1} END", self.double(&column), not_read(&column))
            }
            // PostgreSQL cannot cast a boolean to a number, even where that would never be done.
            (Kind::Flag, Self::Postgres) => self.double(&text),
            _ => self.double(&column),
        };
        let tokens = dialect.missing_tokens.iter().chain(&input.strays).map(|token| token.to_lowercase());
        let gaps =
            Vec::from_iter(spellings::gaps().map(String::from).chain(tokens).map(|gap| self.string(&gap))).join(", ");
        let mut cases = format!("WHEN lower({text}) IN ({gaps}) THEN NULL");
        if input.kind == Kind::Flag {
            cases +=
                &format!(" WHEN lower({text}) IN ('true', 't') THEN 1 WHEN lower({text}) IN ('false', 'f') THEN 0");
        }
        let mut value = format!("CASE {cases} ELSE {value} END");
        for token in dialect.missing_values() {
            value = format!("nullif({value}, {})", number(token));
        }
        Ok(vec![self.double(&value)])
    }

    /// Days since 1970. The column may have a type of dates, or be text in ISO's order or in the pattern of training.
    fn days(self, input: &Input, format: &DateFormat) -> Result<String> {
        let text = self.text(input);
        let pattern = &format.pattern;
        let is_iso = format == DateFormat::iso();
        let in_postgres = [("%Y", "YYYY"), ("%m", "MM"), ("%d", "DD")]
            .iter()
            .fold(pattern.clone(), |own, (from, to)| own.replace(from, to));
        let seconds = match self {
            _ if *format == DateFormat::time_of_day() && self != Self::Sqlite => {
                format!("extract(epoch FROM CAST({text} AS TIME))")
            }
            Self::Sqlite if is_iso => {
                return Ok(format!(
                    "coalesce(round((julianday({text}) - 2440587.5) * 864e5) / 864e5, {})",
                    not_read(&text)
                ));
            }
            // Without a zone, the time is taken as UTC whatever the connection's own is.
            _ if is_iso => {
                let has_zone = if self == Self::Duckdb {
                    format!("regexp_matches({text}, ':.*[-+Z]')")
                } else {
                    format!("{text} ~ ':.*[-+Z]'")
                };
                let [zoned, plain] =
                    ["TIMESTAMPTZ", "TIMESTAMP"].map(|kind| format!("extract(epoch FROM CAST({text} AS {kind}))"));
                format!("CASE WHEN {has_zone} THEN {zoned} ELSE {plain} END")
            }
            Self::Duckdb => {
                let patterns =
                    ["", " %H:%M", " %H:%M:%S"].map(|time| self.string(&format!("{pattern}{time}"))).join(", ");
                format!("extract(epoch FROM coalesce(try_strptime({text}, [{patterns}]), CAST({text} AS TIMESTAMP)))")
            }
            Self::Postgres if !in_postgres.contains('%') => {
                let parsed = format!("to_timestamp({text}, {})", self.string(&format!("{in_postgres} HH24:MI:SS")));
                format!(
                    "extract(epoch FROM CASE WHEN {text} ~ '^[0-9]{{4}}-' THEN CAST({text} AS TIMESTAMP) ELSE CAST({parsed} AS TIMESTAMP) END)"
                )
            }
            _ => bad_input!(
                "{} holds dates like {}, which {} cannot read. Train on ISO dates",
                quoted(&input.name),
                quoted(pattern),
                self.name()
            ),
        };
        Ok(format!("{} / 86400", self.double(&seconds)))
    }

    /// A part of a date, given days since 1970.
    pub(super) fn date_part(self, function: Function, days: &str) -> String {
        let seconds = format!("(round({days} * 864e5) / 1e3)");
        let [in_sqlite, field] = match function {
            Function::Weekday => ["%w", "isodow"],
            Function::Month => ["%m", "month"],
            _ => ["%H", "hour"],
        };
        let part = format!("strftime('{in_sqlite}', {seconds}, 'unixepoch')");
        self.double(&match self {
            Self::Sqlite if function == Function::Weekday => format!("({part} + 6) % 7 + 1"),
            Self::Sqlite => part,
            Self::Duckdb => format!("extract({field} FROM make_timestamp(CAST({seconds} * 1e6 AS BIGINT)))"),
            Self::Postgres => format!("extract({field} FROM to_timestamp({seconds}) AT TIME ZONE 'UTC')"),
        })
    }
}

/// SQLite has no way to raise an error but to cause one. This one quotes the cell.
fn not_read(cell: &str) -> String {
    format!("json_extract('0', 'no number or date: ' || {cell})")
}
