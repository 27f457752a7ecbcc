//! Splits any source into rows to train on and rows to hold out, by hash(seed, row number).

use super::number::Style;
use super::{Array, Batch, Job, Jobs, Parse, Source, Table};
use crate::Cancel;
use crate::{Error, Result, linalg, random};
use std::sync::Arc;

/// One side of a split table.
struct Side {
    table: Arc<dyn Table>,
    /// The number of each job's first row.
    first_rows: Arc<[usize]>,
    takes: Arc<dyn Fn(usize) -> bool + Send + Sync>,
}

impl Source {
    /// The rows to train on, and about `fraction` of all rows to hold out. Training sees nothing of the latter.
    pub fn split(&self, fraction: f64, seed: u64) -> Result<[Source; 2]> {
        if !(fraction > 0.0 && fraction < 1.0) {
            return Err(Error::Usage("--holdout must be between 0 and 1".into()));
        }
        let (seed, cancel) = (random::derive(seed, u32::MAX), Cancel::default());
        let takes = move |held_out: bool, row: usize| (f64::from(random::uniform(seed, row)) < fraction) == held_out;
        let by_weight = |held_out: bool| {
            self.reweighed(move |array| {
                let weight = |row: usize| {
                    f64::from(takes(held_out, row)) * array.weights.as_ref().map_or(1.0, |weights| weights[row])
                };
                Ok(Array { weights: Some(linalg::tabulate(array.rows(), weight).into()), ..array })
            })
        };
        let Self::Table(table) = self else { return Ok([by_weight(false)?, by_weight(true)?]) };
        let counted: Jobs<usize> = Box::new(table.jobs(&[]).map(|job| {
            job.map(|job| -> Job<usize> {
                Box::new(|emit| {
                    let mut rows = 0;
                    job(&mut |batch| {
                        rows += batch.rows;
                        Ok(())
                    })?;
                    emit(rows)
                })
            })
        }));
        let mut first_rows = vec![0];
        super::scan(counted, &cancel, Ok, |rows| {
            first_rows.push(first_rows[first_rows.len() - 1] + rows);
            Ok(())
        })?;
        let first_rows: Arc<[usize]> = first_rows.into();
        Ok([false, true].map(|held_out| {
            Source::Table(Arc::new(Side {
                table: table.clone(),
                first_rows: first_rows.clone(),
                takes: Arc::new(move |row| takes(held_out, row)),
            }))
        }))
    }
}

impl Table for Side {
    fn name(&self) -> &str {
        self.table.name()
    }

    fn columns(&self) -> &[String] {
        self.table.columns()
    }

    fn has_header(&self) -> bool {
        self.table.has_header()
    }

    fn style(&self) -> &Style {
        self.table.style()
    }

    fn description(&self) -> String {
        self.table.description()
    }

    fn is_categorical(&self, column: usize) -> bool {
        self.table.is_categorical(column)
    }

    fn preview(&self, column: usize) -> Vec<String> {
        self.table.preview(column)
    }

    fn jobs<'a>(&'a self, plan: &'a [(usize, Parse)]) -> Jobs<'a> {
        let filtered = move |job: Job<'a>, mut row: usize| -> Job<'a> {
            Box::new(move |emit| {
                job(&mut |mut batch: Batch| {
                    let keep: Vec<bool> = (row..row + batch.rows).map(&*self.takes).collect();
                    row += batch.rows;
                    batch.retain(&keep);
                    emit(batch)
                })
            })
        };
        Box::new(
            self.table.jobs(plan).zip(self.first_rows.iter()).map(move |(job, &row)| job.map(|job| filtered(job, row))),
        )
    }
}
