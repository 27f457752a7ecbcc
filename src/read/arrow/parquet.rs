//! Parquet, with only the columns that are needed, and its row groups in parallel.

use super::pages::Pages;
use super::{Arrays, decode, pieces};
use crate::Result;
use crate::read::file::DataFile;
use crate::read::{Job, Jobs};
use arrow_schema::{DataType, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetStatisticsPolicy};
use std::sync::Arc;

pub struct Parquet {
    pub file: DataFile,
    metadata: ArrowReaderMetadata,
}

impl Parquet {
    pub fn open(file: DataFile) -> Result<Self> {
        // Statistics are of no use here.
        let skip = || ParquetStatisticsPolicy::SkipAll;
        let options = ArrowReaderOptions::new()
            .with_column_stats_policy(skip())
            .with_size_stats_policy(skip())
            .with_encoding_stats_policy(skip());
        let metadata = decode(&file.name, || {
            let found = ArrowReaderMetadata::load(&Pages { file: file.handle()?, largest_chunk: None }, options)?;
            // Some writers leave the file's own count of rows at zero, and the library would then read none.
            let (facts, groups) = (found.metadata().file_metadata(), found.metadata().row_groups().to_vec());
            let rows = groups.iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
            let facts = FileMetaData::new(
                facts.version(),
                rows,
                None,
                facts.key_value_metadata().cloned(),
                facts.schema_descr_ptr(),
                None,
            );
            ArrowReaderMetadata::try_new(ParquetMetaData::new(facts, groups).into(), ArrowReaderOptions::new())
        })?;
        Ok(Self { file, metadata })
    }

    pub fn schema(&self) -> SchemaRef {
        self.metadata.schema().clone()
    }

    /// Has text columns come as the dictionaries that they are stored as.
    fn with_dictionaries(&self) -> ArrowReaderMetadata {
        let schema = self.schema();
        let fields = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => field
                .as_ref()
                .clone()
                .with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
            _ => field.as_ref().clone(),
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)
            .unwrap_or_else(|_| self.metadata.clone())
    }

    pub fn jobs(&self, plan: &[usize], height: usize) -> Jobs<'_, Arrays> {
        let (metadata, name) = (self.with_dictionaries(), &self.file.name);
        let mut roots = plan.to_vec();
        roots.sort_unstable();
        roots.dedup();
        let projection = ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied());
        let picks: Arc<[usize]> = plan.iter().map(|column| roots.partition_point(|root| root < column)).collect();

        let lengths = self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as usize).collect();
        Box::new(pieces(lengths, height, usize::MAX).map(move |piece| {
            let (metadata, projection, picks) = (metadata.clone(), projection.clone(), picks.clone());
            let job: Job<Arrays> = Box::new(move |emit| {
                let (mut row, end) = (piece.rows.start, piece.rows.end);
                let mut reader = decode(name, || {
                    let chunks = metadata.metadata().row_group(piece.group).columns().iter();
                    let largest_chunk = chunks.map(|chunk| chunk.uncompressed_size()).max();
                    let pages = Pages { file: self.file.handle()?, largest_chunk };
                    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(pages, metadata);
                    let builder =
                        builder.with_row_groups(vec![piece.group]).with_projection(projection).with_batch_size(height);
                    if piece.is_whole { builder } else { builder.with_offset(row).with_limit(end - row) }.build()
                })?;
                while let Some(batch) = decode(name, || reader.next().transpose())? {
                    let columns = picks.iter().map(|&pick| batch.column(pick).clone()).collect();
                    emit(piece.arrays(columns, row, batch.num_rows()))?;
                    row += batch.num_rows();
                }
                decode(name, || if row == end { Ok(()) } else { Err("a row group has fewer rows than it claims") })
            });
            Ok(job)
        }))
    }
}
