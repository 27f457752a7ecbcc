//! `wlogit compare`

use super::screen::Screen;
use crate::{ErrorKind, Model, Result, show};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  wlogit compare small.json big.json")]
pub struct Compare {
    /// A saved model
    small: PathBuf,
    /// One with more terms, fitted to the same rows
    big: PathBuf,
}

impl Compare {
    pub fn run(self, screen: Screen) -> Result<()> {
        let big = Model::load(&self.big)?;
        let test = Model::load(&self.small)?.compare(&big)?;
        if big.fit.error_kind != ErrorKind::Hessian {
            screen.warn(
                "this test takes the rows as independent. The tests of `wlogit summary` use the model's own errors",
            );
        }
        let facts = [
            ("likelihood-ratio chi2", format!("{:.4}", test.chi2)),
            ("df", test.df.to_string()),
            ("p", show::sheet::p_value(Some(test.p))),
        ];
        screen.result(&test, || show::pairs(facts))
    }
}
