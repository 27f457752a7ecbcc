//! Typed tables: Parquet, Arrow IPC and Feather files, and Arrow batches in memory.

mod convert;
mod ipc;
mod pages;
mod parquet;
mod piece;

use super::file::DataFile;
use super::number::Style;
use super::{Batch, Format, Job, Jobs, Parse, Place, ReadOptions, Table};
use crate::error::{bad_input, catch_panic, counted, quoted};
use crate::{Error, Result};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use piece::{Arrays, pieces};
use std::sync::{Arc, OnceLock};

const PREVIEW_ROWS: usize = 200;

pub struct Arrow {
    parts: Vec<Part>,
    names: Vec<String>,
    style: Style,
    /// The first rows of each column, once they are asked for.
    previews: OnceLock<Vec<Vec<String>>>,
}

struct Part {
    name: Arc<str>,
    schema: SchemaRef,
    store: Store,
    /// Where each of the first part's columns is in this one.
    positions: Vec<usize>,
}

enum Store {
    Parquet(parquet::Parquet),
    Ipc(ipc::Ipc),
    Memory(Vec<RecordBatch>),
}

/// Runs a decoder, which may panic on a damaged file.
fn decode<T, E: std::fmt::Display>(name: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let outcome = catch_panic(|| work().map_err(|error| error.to_string()))
        .unwrap_or_else(|| Err("it could not be decoded".into()));
    outcome.map_err(|cause| Error::damaged(name, cause))
}

/// Rows in a batch: few enough to stay in cache as f64.
fn batch_rows(schema: &SchemaRef) -> usize {
    ((1 << 17) / schema.fields().len().max(1)).clamp(256, 16_384)
}

impl Arrow {
    pub fn open(files: Vec<DataFile>, format: Format, options: &ReadOptions) -> Result<Self> {
        let part = |file: DataFile| {
            let name = file.name.as_str().into();
            if format != Format::Parquet {
                let ipc = ipc::Ipc::open(file)?;
                return Ok((name, ipc.schema.clone(), Store::Ipc(ipc)));
            }
            let parquet = parquet::Parquet::open(file)?;
            Ok((name, parquet.schema(), Store::Parquet(parquet)))
        };
        Self::of_parts(files.into_iter().map(part).collect::<Result<_>>()?, options)
    }

    pub fn in_memory(schema: SchemaRef, batches: Vec<RecordBatch>, options: &ReadOptions) -> Result<Self> {
        Self::of_parts(vec![("the table".into(), schema, Store::Memory(batches))], options)
    }

    fn of_parts(stores: Vec<(Arc<str>, SchemaRef, Store)>, options: &ReadOptions) -> Result<Self> {
        let names_of =
            |schema: &SchemaRef| schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
        let (first, names) = (stores[0].0.clone(), names_of(&stores[0].1));
        if names.len() > super::names::MAX_COLUMNS {
            return Err(super::names::too_many(&first));
        } else if let Some(repeated) = super::names::repeated(&names) {
            bad_input!("{first}: two columns are called {}. Rename one", quoted(repeated));
        }
        let part = |(name, schema, store): (Arc<str>, SchemaRef, Store)| {
            Ok(Part {
                positions: super::names::align((&first, &names), (&name, &names_of(&schema)))?,
                name,
                schema,
                store,
            })
        };
        let parts = stores.into_iter().map(part).collect::<Result<_>>()?;
        let style =
            Style { decimal: options.decimal.unwrap_or_default(), missing_tokens: options.missing_tokens.clone() };
        Ok(Self { parts, names, style, previews: OnceLock::new() })
    }

    fn convert(&self, part: &Part, arrays: Arrays, plan: &[(usize, Parse)]) -> Result<Batch> {
        let convert = |(array, (column, parse)): (&ArrayRef, &(usize, Parse))| {
            let name = quoted(&self.names[*column]);
            if !convert::is_flat(array.data_type()) {
                bad_input!(
                    "{}, column {name}: it holds lists or records. Flatten it, or leave it out with --ignore {name}",
                    part.name
                );
            }
            decode(&part.name, || convert::column(array, parse, &self.style))
        };
        let columns = arrays.columns.iter().zip(plan).map(convert).collect::<Result<_>>()?;
        let numbers = arrays.rows.map(|row| row as u64 + 1).collect();
        Ok(Batch::new(columns, plan, Place { file: part.name.clone(), unit: "row", numbers }))
    }

    /// Damage is left for the full read to report.
    fn read_previews(&self) -> Vec<Vec<String>> {
        let mut previews = vec![Vec::new(); self.names.len()];
        let flat =
            (0..self.names.len()).filter(|&column| convert::is_flat(self.parts[0].schema.field(column).data_type()));
        let plan: Vec<_> = flat.map(|column| (column, Parse::Text)).collect();
        let mut keep = |arrays: Arrays| {
            for (array, (column, _)) in arrays.columns.iter().zip(&plan) {
                let text = decode("", || convert::text(&array.slice(0, array.len().min(PREVIEW_ROWS)), false))?;
                previews[*column] = text.codes.iter().map(|&code| text.levels[code as usize].clone()).collect();
            }
            Err(Error::Cancelled)
        };
        drop(self.parts[0].jobs(&plan, PREVIEW_ROWS).try_for_each(|job| job?(&mut keep)));
        previews
    }
}

impl Part {
    fn jobs<'a>(&'a self, plan: &[(usize, Parse)], height: usize) -> Jobs<'a, Arrays> {
        let plan: Arc<[usize]> = plan.iter().map(|&(column, _)| self.positions[column]).collect();
        let batches = match &self.store {
            Store::Parquet(parquet) => return parquet.jobs(&plan, height),
            Store::Ipc(ipc) => return ipc.jobs(plan, height),
            Store::Memory(batches) => batches,
        };
        Box::new(pieces(batches.iter().map(RecordBatch::num_rows).collect(), height, 2).map(move |piece| {
            let columns = Vec::from_iter(plan.iter().map(|&column| batches[piece.group].column(column).clone()));
            let job: Job<Arrays> = Box::new(move |emit| piece.slices(&columns, height).try_for_each(emit));
            Ok(job)
        }))
    }
}

impl Table for Arrow {
    fn name(&self) -> &str {
        &self.parts[0].name
    }

    fn columns(&self) -> &[String] {
        &self.names
    }

    fn has_header(&self) -> bool {
        true
    }

    fn style(&self) -> &Style {
        &self.style
    }

    fn description(&self) -> String {
        let format = if matches!(self.parts[0].store, Store::Parquet(_)) { "Parquet" } else { "Arrow" };
        if self.parts.len() > 1 { format!("{format} in {}", counted(self.parts.len(), "file")) } else { format.into() }
    }

    fn bytes(&self) -> u64 {
        let of_part = |part: &Part| match &part.store {
            Store::Parquet(parquet) => parquet.file.bytes(),
            Store::Ipc(ipc) => ipc.bytes.len() as u64,
            Store::Memory(batches) => batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() as u64,
        };
        self.parts.iter().map(of_part).sum()
    }

    fn is_categorical(&self, column: usize) -> bool {
        matches!(self.parts[0].schema.field(column).data_type(), DataType::Dictionary(..))
    }

    fn preview(&self, column: usize) -> Vec<String> {
        self.previews.get_or_init(|| self.read_previews())[column].clone()
    }

    fn jobs<'a>(&'a self, plan: &'a [(usize, Parse)]) -> Jobs<'a> {
        Box::new(self.parts.iter().flat_map(move |part| {
            let converted = move |job: Job<'a, Arrays>| -> Job<'a> {
                Box::new(move |emit| job(&mut |arrays| emit(self.convert(part, arrays, plan)?)))
            };
            part.jobs(plan, batch_rows(&part.schema)).map(move |job| job.map(converted))
        }))
    }
}
