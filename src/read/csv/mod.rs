//! Delimited text, cut at line ends and parsed in parallel.

mod digits;
mod layout;
mod quotes;
mod split;

use super::chunks::{Chunk, Chunks};
use super::file::DataFile;
use super::number;
use super::part::Part;
use super::{Batch, Column, Dialect, Job, Jobs, Numbers, Parse, Place, ReadOptions, TextBuilder};
use crate::error::{bad_input, counted, quoted};
use crate::{Error, Result};
use layout::Layout;
use split::{Field, Splitter};
use std::sync::Arc;

/// Rows are split a few at a time, so that their text is still in cache when each column reads it.
const FIELDS_AT_ONCE: usize = 4_096;

/// One file.
pub struct Csv {
    file: DataFile,
    layout: Layout,
    encoding: Option<&'static encoding_rs::Encoding>,
}

enum Builder {
    Numbers(Numbers),
    Text(TextBuilder),
}

fn not_utf8(place: &str) -> Error {
    Error::Input(format!("{place}: the text is not UTF-8. Name its encoding, as in --encoding windows-1252"))
}

impl Csv {
    pub fn open(file: DataFile, options: &ReadOptions, keeps_preview: bool) -> Result<Self> {
        let mut layout = Layout::of(&file, options)?;
        if !keeps_preview {
            layout.preview = Vec::new();
        }
        Ok(Self { file, layout, encoding: options.encoding })
    }

    fn parse(&self, chunk: &Chunk, plan: &[(usize, Parse)], dialect: &Dialect) -> Result<Batch> {
        let bytes = chunk.without_final_blank_lines();
        let width = self.layout.names.len();
        let expected_rows = 16 + bytes.len() / self.layout.row_bytes.max(width) * 9 / 8;
        let mut builders = Vec::new();
        for (column, parse) in plan {
            builders.push(match parse {
                Parse::Number | Parse::Flag | Parse::Date(_) => {
                    Builder::Numbers(Numbers { values: Vec::with_capacity(expected_rows), ..Numbers::default() })
                }
                Parse::Text | Parse::Verbatim => Builder::Text(TextBuilder::default()),
                Parse::Vector(_) | Parse::Stored(_) => bad_input!(
                    "{}, column {}: text cannot hold lists of numbers. Give Parquet or Arrow",
                    self.file.name,
                    quoted(&self.layout.names[*column])
                ),
            });
        }
        let mut lines = Vec::with_capacity(expected_rows);
        let mut splitter = Splitter::new(bytes, self.layout.syntax, chunk.first_line);
        let mut fields = Vec::new();
        while splitter.position < bytes.len() {
            fields.clear();
            self.split_rows(bytes, &mut splitter, &mut fields, &mut lines)?;
            for ((column, parse), builder) in plan.iter().zip(&mut builders) {
                let fields = fields.chunks_exact(width).map(|row| row[*column]);
                match builder {
                    Builder::Numbers(numbers) => self.read_numbers(bytes, fields, &lines, parse, dialect, numbers),
                    Builder::Text(text) => {
                        for field in fields {
                            text.push(&self.layout.syntax.content(bytes, field, *parse == Parse::Verbatim));
                        }
                    }
                }
            }
        }

        let place = Place { file: self.file.name.as_str().into(), part: 0, unit: "line", numbers: lines };
        let missing_values = dialect.missing_values();
        let mut columns = Vec::new();
        for (builder, (column, parse)) in builders.into_iter().zip(plan) {
            columns.push(match builder {
                Builder::Numbers(mut numbers) => {
                    if !matches!(parse, Parse::Date(_)) {
                        numbers.blank_out(&missing_values);
                    }
                    Column::Numbers(numbers)
                }
                Builder::Text(text) => {
                    Column::Text(text.finish().map_err(|row| not_utf8(&place.of(row, &self.layout.names[*column])))?)
                }
            });
        }
        Ok(Batch::new(columns, plan, place))
    }

    /// Short decimals are read many at a time, then other plain numbers, and then whatever is left.
    fn read_numbers(
        &self,
        bytes: &[u8],
        fields: impl Iterator<Item = Field> + Clone,
        lines: &[u64],
        parse: &Parse,
        dialect: &Dialect,
        numbers: &mut Numbers,
    ) {
        let first = numbers.values.len();
        let is_date = matches!(parse, Parse::Date(_));
        if is_date {
            numbers.values.resize(lines.len(), f64::NAN);
        } else {
            digits::short_decimals(bytes, fields.clone(), dialect.mark().mark(), &mut numbers.values);
            if !crate::linalg::sum(&numbers.values[first..]).is_nan() {
                return;
            }
        }
        for (row, field) in (first..).zip(fields) {
            if !numbers.values[row].is_nan() {
                continue;
            }
            let cell = self.layout.syntax.content(bytes, field, false);
            let plain = if is_date || number::is_padded(&cell) { None } else { number::plain(&cell, dialect.mark()) };
            if let Some(value) = plain.filter(|value| value.is_finite()) {
                numbers.values[row] = value;
                continue;
            }
            let cell = String::from_utf8_lossy(&cell);
            match numbers.read_cell(&cell, parse, dialect) {
                Some(value) => numbers.values[row] = value,
                None => numbers.strays.push((lines[row], cell.into())),
            }
        }
    }

    /// Appends a few rows, each with exactly one field for each column.
    /// A blank line is passed over, but a row whose cells are all empty is a row.
    fn split_rows(
        &self,
        bytes: &[u8],
        splitter: &mut Splitter,
        fields: &mut Vec<Field>,
        lines: &mut Vec<u64>,
    ) -> Result<()> {
        let name = &self.file.name;
        let width = self.layout.names.len();
        let is_blank = |field: &Field| self.layout.syntax.content(bytes, *field, false).is_empty();
        while fields.len() < FIELDS_AT_ONCE.max(16 * width) {
            let first = fields.len();
            let line = splitter.line;
            if !splitter.record(fields).map_err(|fault| fault.in_file(name))? {
                break;
            }
            let row = &fields[first..];
            if row.len() < width && row.iter().all(is_blank) {
                fields.truncate(first);
                continue;
            }
            if row.len() < width || !row[width..].iter().all(is_blank) {
                let start = quoted(&String::from_utf8_lossy(&bytes[row[0].0 as usize..row[row.len() - 1].1 as usize]));
                let remedy = if row.len() > width {
                    "Put quotes around a field that holds the delimiter"
                } else {
                    "Complete or remove the row"
                };
                bad_input!(
                    "{name}, line {line}: {} where the table has {width}, in {start}. {remedy}",
                    counted(row.len(), "field")
                );
            }
            fields.truncate(first + width);
            lines.push(line);
        }
        Ok(())
    }
}

impl Part for Csv {
    fn name(&self) -> &str {
        &self.file.name
    }

    fn columns(&self) -> &[String] {
        &self.layout.names
    }

    fn has_header(&self) -> bool {
        self.layout.has_header
    }

    fn delimiter(&self) -> Option<u8> {
        Some(self.layout.syntax.delimiter)
    }

    fn description(&self) -> String {
        let delimiter = match self.layout.syntax.delimiter {
            b',' => "commas".into(),
            b'\t' => "tabs".into(),
            b';' => "semicolons".into(),
            other => quoted(&char::from(other).to_string()),
        };
        let header = if self.layout.has_header { "a header" } else { "no header (columns are 1, 2, …)" };
        let mut description = format!("text with {delimiter} and {header}");
        if self.layout.title_rows > 0 {
            description += &format!(", below {}", counted(self.layout.title_rows, "title row"));
        }
        description
    }

    fn bytes(&self) -> u64 {
        self.file.bytes()
    }

    fn data_type(&self, _: usize) -> Option<&arrow_schema::DataType> {
        None
    }

    fn preview(&self, column: usize) -> Vec<String> {
        self.layout.preview.iter().filter_map(|row| row.get(column).cloned()).collect()
    }

    fn list_length(&self, _: usize) -> Option<usize> {
        None
    }

    fn jobs<'a>(&'a self, plan: Arc<[(usize, Parse)]>, dialect: &'a Dialect) -> Jobs<'a> {
        let Layout { syntax, data_start, row_bytes, .. } = self.layout;
        let cut = move |bytes: &[u8]| syntax.after_last_record(bytes);
        let job = move |chunk: Chunk| -> Job<'a> {
            let plan = plan.clone();
            Box::new(move |emit| emit(self.parse(&chunk, &plan, dialect)?))
        };
        match self.file.text(self.encoding).and_then(|text| Chunks::new(&self.file, text, data_start, cut)) {
            Ok(chunks) => Box::new(chunks.for_records_of(row_bytes).map(move |chunk| chunk.map(&job))),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }
}
