//! Delimited text, cut at line ends and parsed in parallel.

mod decimal;
mod digits;
mod layout;
mod split;

use super::chunks::{Chunk, Chunks};
use super::file::DataFile;
use super::number::{self, Decimal, Style};
use super::{Batch, Column, Job, Jobs, Numbers, Parse, Place, ReadOptions, Table, TextBuilder};
use crate::error::{bad_input, counted, quoted};
use crate::{Error, Result};
use layout::Layout;
use split::{Field, Splitter};

/// Rows are split a few at a time, so that their text is still in cache when each column reads it.
const FIELDS_AT_ONCE: usize = 4_096;

pub struct Csv {
    parts: Vec<Part>,
    options: ReadOptions,
    style: Style,
}

/// One file.
struct Part {
    file: DataFile,
    layout: Layout,
    /// Where each of the first file's columns is in this one.
    positions: Vec<usize>,
}

enum Builder {
    Numbers(Numbers),
    Text(TextBuilder),
}

fn not_utf8(place: &str) -> Error {
    Error::Input(format!("{place}: the text is not UTF-8. Name its encoding, as in --encoding windows-1252"))
}

impl Csv {
    pub fn open(files: Vec<DataFile>, options: &ReadOptions) -> Result<Self> {
        let mut parts: Vec<Part> = Vec::new();
        for file in files {
            let layout = Layout::of(&file, options)?;
            let positions = match parts.first() {
                Some(first) => {
                    super::names::align((&first.file.name, &first.layout.names), (&file.name, &layout.names))?
                }
                None => (0..layout.names.len()).collect(),
            };
            parts.push(Part { file, layout, positions });
        }
        let style = Style { decimal: Decimal::Point, missing_tokens: options.missing_tokens.clone() };
        let mut csv = Self { parts, options: options.clone(), style };
        csv.style.decimal = options.decimal.map_or_else(|| decimal::find(&csv), Ok)?;
        Ok(csv)
    }

    fn layout(&self) -> &Layout {
        &self.parts[0].layout
    }

    fn parse(&self, part: &Part, chunk: &Chunk, plan: &[(usize, Parse)]) -> Result<Batch> {
        let (bytes, width) = (&chunk.bytes[..], part.layout.names.len());
        let expected_rows = 16 + bytes.len() / part.layout.row_bytes.max(width) * 9 / 8;
        let mut builders: Vec<_> = (plan.iter())
            .map(|(_, parse)| match parse {
                Parse::Number | Parse::Date(_) => {
                    Builder::Numbers(Numbers { values: Vec::with_capacity(expected_rows), ..Numbers::default() })
                }
                Parse::Text | Parse::Verbatim => Builder::Text(TextBuilder::default()),
            })
            .collect();
        let mut place =
            Place { file: part.file.name.as_str().into(), unit: "line", numbers: Vec::with_capacity(expected_rows) };
        let mut splitter = Splitter::new(bytes, part.layout.delimiter, chunk.first_line);
        let mut fields = Vec::new();
        while splitter.position < bytes.len() {
            fields.clear();
            split_rows(part, bytes, &mut splitter, &mut fields, &mut place.numbers)?;
            for ((column, parse), builder) in plan.iter().zip(&mut builders) {
                let position = part.positions[*column];
                self.read_column(bytes, fields.chunks_exact(width).map(|row| row[position]), parse, builder);
            }
        }

        let finish = |(builder, (column, _)): (Builder, &(usize, Parse))| match builder {
            Builder::Numbers(numbers) => Ok(Column::Numbers(numbers)),
            Builder::Text(text) => {
                text.finish().map(Column::Text).map_err(|row| not_utf8(&place.of(row, &self.columns()[*column])))
            }
        };
        let columns = builders.into_iter().zip(plan).map(finish).collect::<Result<_>>()?;
        Ok(Batch::new(columns, plan, place))
    }

    fn read_column(
        &self,
        bytes: &[u8],
        fields: impl Iterator<Item = Field> + Clone,
        parse: &Parse,
        builder: &mut Builder,
    ) {
        let content =
            |(start, end): Field| split::content(&bytes[start as usize..end as usize], *parse == Parse::Verbatim);
        let numbers = match builder {
            Builder::Text(text) => return fields.for_each(|field| _ = text.push(&content(field))),
            Builder::Numbers(numbers) => numbers,
        };
        // A user's token for a gap may look like a number.
        let Style { decimal, missing_tokens } = &self.style;
        let (is_plain, first) = (missing_tokens.is_empty() && *parse == Parse::Number, numbers.values.len());
        if is_plain {
            digits::short_decimals(bytes, fields.clone(), decimal.mark(), &mut numbers.values);
            if !crate::linalg::sum(&numbers.values[first..]).is_nan() {
                return;
            }
        } else {
            numbers.values.extend(fields.clone().map(|_| f64::NAN));
        }
        for (row, field) in (first..).zip(fields) {
            if numbers.values[row].is_nan() {
                let cell = content(field);
                let plain =
                    is_plain.then(|| number::plain(&cell, *decimal)).flatten().filter(|value| value.is_finite());
                numbers.values[row] = plain
                    .unwrap_or_else(|| numbers.read_cell(row, &String::from_utf8_lossy(&cell), parse, &self.style));
            }
        }
    }
}

/// Appends a few rows, each with exactly one field for each column. Blank rows are passed over.
fn split_rows(
    part: &Part,
    bytes: &[u8],
    splitter: &mut Splitter,
    fields: &mut Vec<Field>,
    lines: &mut Vec<u64>,
) -> Result<()> {
    let (name, width) = (&part.file.name, part.layout.names.len());
    let content = |&(start, end): &Field| split::content(&bytes[start as usize..end as usize], false);
    // Old Windows programs end a file with Ctrl-Z.
    let is_blank = |field: &Field| matches!(*content(field), [] | [0x1a]);
    while fields.len() < FIELDS_AT_ONCE.max(16 * width) {
        let (first, line) = (fields.len(), splitter.line);
        if !splitter.record(fields).map_err(|fault| fault.in_file(name))? {
            break;
        }
        let row = &fields[first..];
        if row.iter().all(is_blank) {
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

impl Table for Csv {
    fn name(&self) -> &str {
        &self.parts[0].file.name
    }

    fn columns(&self) -> &[String] {
        &self.layout().names
    }

    fn has_header(&self) -> bool {
        self.layout().has_header
    }

    fn style(&self) -> &Style {
        &self.style
    }

    fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.file.bytes()).sum()
    }

    fn description(&self) -> String {
        let layout = self.layout();
        let delimiter = match layout.delimiter {
            b',' => "commas".into(),
            b'\t' => "tabs".into(),
            b';' => "semicolons".into(),
            other => quoted(&char::from(other).to_string()),
        };
        let header = if layout.has_header { "a header" } else { "no header (columns are 1, 2, …)" };
        let decimal = if self.style.decimal == Decimal::Comma { ", decimal commas" } else { "" };
        let title = (layout.title_rows > 0).then(|| format!(", below {}", counted(layout.title_rows, "title row")));
        let files = (self.parts.len() > 1).then(|| format!(", in {}", counted(self.parts.len(), "file")));
        format!("text with {delimiter}{decimal} and {header}{}{}", title.unwrap_or_default(), files.unwrap_or_default())
    }

    fn preview(&self, column: usize) -> Vec<String> {
        self.layout().preview.iter().filter_map(|row| row.get(column).cloned()).collect()
    }

    fn jobs<'a>(&'a self, plan: &'a [(usize, Parse)]) -> Jobs<'a> {
        Box::new(self.parts.iter().flat_map(move |part| -> Jobs<'a> {
            let Layout { delimiter, data_start, row_bytes, .. } = part.layout;
            let cut = move |bytes: &[u8]| split::after_last_record(bytes, delimiter);
            let job = move |chunk: Chunk| -> Job<'a> { Box::new(move |emit| emit(self.parse(part, &chunk, plan)?)) };
            match part.file.text(&self.options).and_then(|text| Chunks::new(&part.file, text, data_start, cut)) {
                Ok(chunks) => Box::new(chunks.for_records_of(row_bytes).map(move |chunk| chunk.map(job))),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        }))
    }
}
