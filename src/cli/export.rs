//! `wlogit export`

use super::flags;
use super::screen::{self, Screen};
use crate::error::printable;
use crate::{Error, Model, Result, SqlDialect, output};
use std::io::IsTerminal;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  wlogit export model.json --to sql --dialect postgres --table students
  wlogit export model.json --to onnx -o model.onnx";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    /// A query that adds probabilities to a table's columns
    Sql,
    /// A graph for ONNX Runtime and the like
    Onnx,
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// A saved model
    model: PathBuf,
    /// What to write
    #[arg(long)]
    to: Language,
    /// The database
    #[arg(long, required_if_eq("to", "sql"))]
    dialect: Option<SqlDialect>,
    /// The table or view to score, with its schema in front if need be
    #[arg(long, value_name = "NAME", required_if_eq("to", "sql"))]
    table: Option<String>,
    /// Where to write. SQL goes to standard output without it
    #[arg(short, long, value_name = "FILE", required_if_eq("to", "onnx"))]
    output: Option<PathBuf>,
}

impl Export {
    pub fn run(self, screen: Screen) -> Result<()> {
        flags::check_output(self.output.as_ref(), [&self.model])?;
        let model = Model::load(&self.model)?;
        screen.warn_of(&model);
        match (self.to, self.dialect, &self.table, &self.output) {
            (Language::Onnx, None, None, Some(path)) => output::save(path, &model.to_onnx()?),
            (Language::Sql, Some(dialect), Some(table), Some(path)) => {
                output::save(path, model.to_sql(dialect, table)?.as_bytes())
            }
            (Language::Sql, Some(dialect), Some(table), None) => {
                let query = model.to_sql(dialect, table)?;
                let is_shown = std::io::stdout().is_terminal();
                screen::print(&if is_shown { Vec::from_iter(query.lines().map(printable)).join("\n") } else { query })
            }
            _ => Err(Error::Usage("--dialect and --table are for --to sql".into())),
        }
    }
}
