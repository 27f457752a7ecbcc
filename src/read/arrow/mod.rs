//! Typed tables: Parquet, Arrow IPC and Feather files, and Arrow batches in memory.

mod convert;
mod ipc;
mod lists;
mod pages;
mod parquet;
mod piece;

pub use convert::common_type;
pub use lists::is_list_of_floats;

use super::file::DataFile;
use super::part::{PREVIEW_ROWS, Part};
use super::{Batch, Column, Dialect, Format, Job, Jobs, Parse, Place};
use crate::error::{bad_input, quoted};
use crate::{Error, Result};
use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use piece::{Arrays, pieces};
use std::sync::{Arc, OnceLock};

/// One file, or a table in memory.
pub struct Arrow {
    name: Arc<str>,
    schema: SchemaRef,
    names: Vec<String>,
    store: Store,
    /// The first rows of each column, once they are asked for.
    previews: OnceLock<Vec<Vec<String>>>,
}

enum Store {
    Parquet(parquet::Parquet),
    Ipc(ipc::Ipc),
    Memory(Vec<RecordBatch>),
}

/// Runs a decoder, which may panic on a damaged file.
fn decode<T, E: std::fmt::Display>(name: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let outcome = crate::panics::catch(|| work().map_err(|error| error.to_string()))
        .unwrap_or_else(|_| Err("it could not be decoded".into()));
    outcome.map_err(|cause| Error::damaged(name, cause))
}

impl Arrow {
    pub fn open(file: DataFile, format: Format) -> Result<Self> {
        let name = file.name.as_str().into();
        if format == Format::Parquet {
            let parquet = parquet::Parquet::open(file)?;
            return Self::new(name, parquet.schema(), Store::Parquet(parquet));
        }
        let ipc = ipc::Ipc::open(file)?;
        Self::new(name, ipc.schema.clone(), Store::Ipc(ipc))
    }

    pub fn in_memory(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        Self::new("the table".into(), schema, Store::Memory(batches))
    }

    fn new(name: Arc<str>, schema: SchemaRef, store: Store) -> Result<Self> {
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
        if names.len() > super::names::MAX_COLUMNS {
            return Err(super::names::too_many(&name));
        } else if let Some(repeated) = super::names::repeated(&names) {
            bad_input!("{name}: two columns are called {}. Rename one", quoted(repeated));
        }
        Ok(Self { name, schema, names, store, previews: OnceLock::new() })
    }

    /// Rows in a batch: few enough to stay in cache as f64.
    fn batch_rows(&self, plan: &[(usize, Parse)]) -> usize {
        let in_lists: usize =
            plan.iter().map(|(_, parse)| if let Parse::Vector(length) = parse { *length } else { 0 }).sum();
        ((1 << 17) / (self.names.len() + in_lists / 4).max(1)).clamp(256, 16_384)
    }

    fn convert(&self, arrays: Arrays, plan: &[(usize, Parse)], dialect: &Dialect) -> Result<Batch> {
        let numbers = arrays.rows.map(|row| row as u64 + 1).collect();
        let place = Place { file: self.name.clone(), part: 0, unit: "row", numbers };
        let mut columns = Vec::new();
        for (array, (column, parse)) in arrays.columns.iter().zip(plan) {
            let name = &self.names[*column];
            columns.push(match parse {
                Parse::Vector(length) => Column::Vectors(lists::vectors(array, *length, &place, name)?),
                Parse::Stored(data_type) => Column::Stored(decode(&self.name, || arrow_cast::cast(array, data_type))?),
                _ if convert::is_flat(array.data_type()) => {
                    decode(&self.name, || convert::column(array, parse, dialect, &place))?
                }
                _ => bad_input!(
                    "{}, column {1}: it holds lists or records, and only lists of floats can be features. Flatten it, or leave it out with --ignore {1}",
                    self.name,
                    quoted(name)
                ),
            });
        }
        Ok(Batch::new(columns, plan, place))
    }

    /// Shows `visit` some columns until it returns true. Damage is left for the full read to report.
    fn look(&self, columns: &[usize], mut visit: impl FnMut(Arrays) -> bool) {
        let mut emit = |arrays| if visit(arrays) { Err(Error::Cancelled) } else { Ok(()) };
        drop(self.arrays(columns.into(), PREVIEW_ROWS).try_for_each(|job| job?(&mut emit)));
    }

    fn read_previews(&self) -> Vec<Vec<String>> {
        let mut previews = vec![Vec::new(); self.names.len()];
        let is_flat = |&column: &usize| convert::is_flat(self.schema.field(column).data_type());
        let flat = Vec::from_iter((0..self.names.len()).filter(is_flat));
        self.look(&flat, |arrays| {
            for (array, &column) in arrays.columns.iter().zip(&flat) {
                let text = decode("", || convert::text(array, false)).unwrap_or_default().tidied();
                previews[column] = text.codes.iter().map(|&code| text.levels[code as usize].clone()).collect();
            }
            true
        });
        previews
    }

    fn arrays(&self, columns: Arc<[usize]>, height: usize) -> Jobs<'_, Arrays> {
        let batches = match &self.store {
            Store::Parquet(parquet) => return parquet.jobs(&columns, height),
            Store::Ipc(ipc) => return ipc.jobs(columns, height),
            Store::Memory(batches) => batches,
        };
        Box::new(pieces(batches.iter().map(RecordBatch::num_rows).collect(), height, 2).map(move |piece| {
            let columns = Vec::from_iter(columns.iter().map(|&column| batches[piece.group].column(column).clone()));
            let job: Job<Arrays> = Box::new(move |emit| piece.slices(&columns, height).try_for_each(emit));
            Ok(job)
        }))
    }
}

impl Part for Arrow {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[String] {
        &self.names
    }

    fn has_header(&self) -> bool {
        true
    }

    fn delimiter(&self) -> Option<u8> {
        None
    }

    fn description(&self) -> String {
        if matches!(self.store, Store::Parquet(_)) { "Parquet" } else { "Arrow" }.into()
    }

    fn bytes(&self) -> u64 {
        match &self.store {
            Store::Parquet(parquet) => parquet.file.bytes(),
            Store::Ipc(ipc) => ipc.bytes.len() as u64,
            Store::Memory(batches) => batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() as u64,
        }
    }

    fn data_type(&self, column: usize) -> Option<&DataType> {
        Some(self.schema.field(column).data_type())
    }

    fn preview(&self, column: usize) -> Vec<String> {
        self.previews.get_or_init(|| self.read_previews())[column].clone()
    }

    fn list_length(&self, column: usize) -> Option<usize> {
        let mut length = None;
        self.look(&[column], |arrays| {
            length = lists::first_length(&arrays.columns[0]);
            length.is_some()
        });
        length
    }

    fn jobs<'a>(&'a self, plan: Arc<[(usize, Parse)]>, dialect: &'a Dialect) -> Jobs<'a> {
        let jobs = self.arrays(plan.iter().map(|(column, _)| *column).collect(), self.batch_rows(&plan));
        Box::new(jobs.map(move |job| {
            let job = job?;
            let plan = plan.clone();
            let converted: Job<'a> =
                Box::new(move |emit| job(&mut |arrays| emit(self.convert(arrays, &plan, dialect)?)));
            Ok(converted)
        }))
    }
}
