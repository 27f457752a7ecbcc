//! Turns the `encoder` of a version 1 model file into a design. The rest of the file is as it was.

use crate::design::{Coding, Design, Expression, Gaps, Input, Kind, Layout, LevelRule, Levels, Matching};
use crate::design::{RowColumns, TableDesign, Term, Variable};
use crate::read::{DateFormat, Dialect};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct File {
    classes: Vec<String>,
    encoder: Encoder,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Encoder {
    Array { first_index: u32 },
    Table(Box<TableEncoder>),
}

#[derive(Deserialize)]
struct TableEncoder {
    header: bool,
    width: usize,
    #[serde(flatten)]
    roles: RowColumns,
    missing_tokens: Vec<String>,
    columns: Vec<Column>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Column {
    Number { name: String, mean: f64, has_gaps: bool, date_format: Option<DateFormat> },
    Levels { name: String, levels: Vec<String>, shares: Vec<f64>, pooled: Vec<String> },
}

pub fn read(bytes: &[u8]) -> serde_json::Result<super::Model> {
    let mut json: Value = serde_json::from_slice(bytes)?;
    let File { classes, encoder } = File::deserialize(&json)?;
    let layout = match encoder {
        Encoder::Array { first_index } => Layout::Array { first_index: Some(first_index) },
        Encoder::Table(table) => Layout::Table(design(*table).into()),
    };
    json["encoder"] = serde_json::to_value(Design { layout, labels: crate::schema::label_rule(&classes) })?;
    serde_json::from_str(&json.to_string())
}

fn design(TableEncoder { header, width, roles, missing_tokens, columns }: TableEncoder) -> TableDesign {
    let dialect = Dialect { missing_tokens, ..Dialect::default() };
    let mut design = TableDesign { header, width, dialect, roles, ..TableDesign::default() };
    for (number, column) in columns.into_iter().enumerate() {
        let (name, kind, coding) = match column {
            Column::Number { name, mean, has_gaps, date_format } => {
                (name, date_format.map_or(Kind::Number, Kind::Date), Coding::number(mean, has_gaps))
            }
            Column::Levels { name, levels, shares, pooled } => {
                let kind = Kind::Levels { matching: Matching::Value, gaps: Gaps::Empty };
                (name, kind, Coding::Levels(Levels::with_shares(levels, shares, LevelRule::Cells { pooled })))
            }
        };
        design.columns.push(Input { name: name.clone(), kind, strays: Vec::new() });
        design.variables.push(Variable { name, source: Expression::Column(number), coding });
        design.terms.push(Term::Main(number));
    }
    design
}
