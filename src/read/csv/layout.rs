//! What the top of a delimited file shows: its delimiter, any title, and its header.

use super::quotes::Syntax;
use super::split::{Fault, Splitter};
use crate::Result;
use crate::error::{bad_input, quoted};
use crate::read::chunks::{MAX_RECORD_BYTES, count_lines, past_line_end};
use crate::read::file::DataFile;
use crate::read::number::{self, Cell, Decimal};
use crate::read::part::PREVIEW_ROWS;
use crate::read::{Dialect, ReadOptions};
use std::collections::HashSet;
use std::io::Read;

/// In order of preference. Commas come last, since they also stand inside numbers.
const DELIMITERS: [u8; 4] = *b"\t;|,";

pub struct Layout {
    pub syntax: Syntax,
    pub names: Vec<String>,
    pub has_header: bool,
    /// Rows above the table that were passed over without being asked.
    pub title_rows: usize,
    /// The byte and line at which the data starts.
    pub data_start: (usize, u64),
    pub row_bytes: usize,
    pub preview: Vec<Vec<String>>,
}

struct Record {
    cells: Vec<String>,
    /// The byte and line at which it starts, and at which the next one does.
    start: (usize, u64),
    end: (usize, u64),
    is_utf8: bool,
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

impl Layout {
    pub fn of(file: &DataFile, options: &ReadOptions) -> Result<Self> {
        let (head, is_whole) = read_head(file, options)?;
        let name = &file.name;
        if head[..head.len().min(1024)].contains(&0) {
            bad_input!(
                "{name} is not a text file in UTF-8. Save it as CSV, or name its encoding, as in --encoding utf-16le"
            );
        }
        let mut start = (0, 1);
        for _ in 0..options.skip_rows.unwrap_or(0).min(head.len()) {
            start = next_line(&head, start);
        }
        // Spreadsheets read and write a first line that names the delimiter.
        let mut declared = options.delimiter;
        if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = head[start.0..] {
            (declared, start) = (declared.or(Some(delimiter)), next_line(&head, start));
        }

        let candidates = declared.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let present =
            candidates.iter().filter(|&delimiter| declared.is_some() || head.contains(delimiter) || *delimiter == b',');
        let syntaxes = present.map(|&delimiter| Syntax::new(delimiter, &head[start.0..]));
        let tables = syntaxes.map(|syntax| (syntax, records(&head, start, syntax, is_whole)));
        let fit = |records: &[Record]| {
            Some(usual_width(records)).filter(|&(width, _)| width > 1).map_or(0, |(_, share)| share)
        };
        let is_too_wide =
            |(records, fault): &(Vec<Record>, _)| records.is_empty() && matches!(fault, Some(Fault::TooWide(_)));
        let chosen = tables.reduce(|best, other| {
            if fit(&other.1.0) > fit(&best.1.0) || (fit(&best.1.0) == 0 && !is_too_wide(&best.1)) {
                other
            } else {
                best
            }
        });
        let (syntax, (mut records, fault)) = chosen.expect("a candidate");
        if let Some(fault) = fault.filter(|_| records.len() < 2) {
            return Err(fault.in_file(name));
        } else if records.is_empty() && !is_whole {
            return Err(crate::read::chunks::too_long(name, start.1));
        } else if records.is_empty() {
            bad_input!("{name} is empty. It needs one row for each case");
        }

        let title_rows = if options.skip_rows.is_some() { 0 } else { count_title_rows(&records) };
        records.drain(..title_rows);
        let has_header = options.header.unwrap_or_else(|| match options.expected_names.as_deref() {
            Some([]) => names_numbers(&records[0], &records[1..]),
            Some(names) if has_names(&records[0], names) => true,
            _ => is_header(&records[0], &records[1..]),
        });
        let (top, rows) = (&records[0], &records[usize::from(has_header)..]);
        if has_header && !top.is_utf8 {
            return Err(super::not_utf8(&format!("{name}, line {}", top.start.1)));
        }
        let names = column_names(has_header.then_some(top), rows);
        if let Some(repeated) = crate::read::names::repeated(&names) {
            bad_input!(
                "{name}, line {}: two columns are called {}. Rename one, or use --no-header if this row is data",
                top.start.1,
                quoted(repeated)
            );
        }
        // Rows of empty cells at the top are rows too.
        let data_start = if has_header {
            top.end
        } else if title_rows > 0 {
            top.start
        } else {
            start
        };
        let row_bytes = rows.last().map_or(0, |last| (last.start.0 - data_start.0) / rows.len());
        let preview = records.drain(usize::from(has_header)..).map(|record| record.cells).collect();
        Ok(Self { syntax, names, has_header, title_rows, data_start, row_bytes, preview })
    }
}

/// Enough of the file for a few dozen rows, and whether that is all of it.
fn read_head(file: &DataFile, options: &ReadOptions) -> Result<(Vec<u8>, bool)> {
    let (mut reader, mut head) = (file.text(options.encoding)?, Vec::new());
    loop {
        let wanted = head.len().max(1 << 16);
        let got = reader.by_ref().take(wanted as u64).read_to_end(&mut head).map_err(|error| file.fault(error))?;
        let lines = (count_lines(&head) as usize).saturating_sub(options.skip_rows.unwrap_or(0));
        let whole_records =
            || Syntax::new(b',', &head).after_last_record(&head).is_some_and(|end| end > head.len() / 2);
        if got < wanted
            || head.len() >= MAX_RECORD_BYTES
            || (lines > if head.len() < 1 << 20 { 60 } else { 8 } && whole_records())
        {
            return Ok((head, got < wanted));
        }
    }
}

fn next_line(head: &[u8], (start, line): (usize, u64)) -> (usize, u64) {
    let end = memchr::memchr2(b'\n', b'\r', &head[start..]).map_or(head.len(), |at| start + at);
    (past_line_end(head, end).min(head.len()), line + 1)
}

/// The first records that are not blank, and the fault that cut them short.
fn records(head: &[u8], start: (usize, u64), syntax: Syntax, is_whole: bool) -> (Vec<Record>, Option<Fault>) {
    let head = &head[start.0..];
    let mut splitter = Splitter::new(head, syntax, start.1);
    let (mut records, mut fields) = (Vec::new(), Vec::new());
    while records.len() < PREVIEW_ROWS {
        let (position, line) = (splitter.position, splitter.line);
        fields.clear();
        match splitter.record(&mut fields) {
            Ok(true) if is_whole || splitter.position < head.len() => {}
            Err(fault) => return (records, Some(fault)),
            _ => break,
        }
        let cell = |field| crate::read::batch::tidy(&String::from_utf8_lossy(&syntax.content(head, field, false)));
        let end = splitter.position.min(head.len());
        let record = Record {
            cells: fields.iter().copied().map(cell).collect(),
            start: (start.0 + position, line),
            end: (start.0 + end, splitter.line),
            is_utf8: str::from_utf8(&head[position..end]).is_ok(),
        };
        if record.filled() > 0 {
            records.push(record);
        }
    }
    (records, None)
}

/// The commonest number of fields, and how many records in a thousand have it.
fn usual_width(records: &[Record]) -> (usize, usize) {
    let count = |width: usize| records.iter().filter(|record| record.cells.len() == width).count();
    let commonest = records.iter().map(|record| (count(record.cells.len()), record.cells.len())).max();
    commonest.map_or((0, 0), |(count, width)| (width, 1000 * count / records.len()))
}

fn is_number(cell: &str) -> bool {
    [Decimal::Point, Decimal::Comma].into_iter().any(|decimal| number::parse(cell, decimal) != Cell::Word)
}

fn is_word(cell: &str) -> bool {
    !is_number(cell) && Dialect::default().classify(cell) == Cell::Word
}

/// Rows at the top that start with a word and are much emptier than the table, and so cannot be part of it.
fn count_title_rows(records: &[Record]) -> usize {
    let (width, _) = usual_width(records);
    let fullest = records.iter().map(Record::filled).max().unwrap_or(0);
    let is_title = |(index, record): &(usize, &Record)| {
        let starts_with_word = record.cells.iter().find(|cell| !cell.is_empty()).is_some_and(|cell| is_word(cell));
        let below = &records[index + 1..];
        let header_below = || {
            let full = below.iter().position(|record| 2 * record.filled() > fullest);
            full.is_some_and(|at| {
                !below[at].cells.iter().any(|cell| is_number(cell)) && names_numbers(&below[at], &below[at + 1..])
            })
        };
        let alone = record.filled() == 1 && (record.cells.len() < width || fullest > 2) && fullest > 1;
        let sparse = 2 * record.filled() <= fullest || record.cells.len() != width;
        starts_with_word && !below.is_empty() && (alone || (sparse && header_below()))
    };
    records.iter().enumerate().take_while(is_title).count()
}

/// Whether a row has a word above a column of numbers.
fn names_numbers(top: &Record, rows: &[Record]) -> bool {
    (0..top.cells.len()).any(|column| {
        let cells = || rows.iter().map(|row| row.cell(column));
        // A level that looks like a number now and then, or that comes again below, is no name.
        is_word(top.cell(column))
            && cells().filter(|cell| is_number(cell)).count() > 4 * cells().filter(|cell| is_word(cell)).count()
            && cells().filter(|&cell| cell == top.cell(column)).count() <= rows.len() / 50
    })
}

/// Whether a row has the first of these names that is a word or, if none is, all of them.
fn has_names(top: &Record, names: &[String]) -> bool {
    match names.iter().find(|name| is_word(name)) {
        Some(name) => top.cells.contains(name),
        None => {
            // One number alone is a name only if it cannot be a column's position, as a year cannot.
            let is_position = |name: &String| name.parse().is_ok_and(|position: usize| position <= top.cells.len());
            let is_telling = names.len() > 1 || !names.iter().all(is_position);
            is_telling && names.iter().take(PREVIEW_ROWS).all(|name| top.cells.contains(name))
        }
    }
}

/// R and pandas leave the cell above their row names empty. Names, unlike levels, do not come again below.
fn has_row_names(top: &Record, rows: &[Record]) -> bool {
    let comes_again = |column: usize| rows.iter().any(|row| row.cell(column) == top.cell(column));
    !(0..top.cells.len()).any(comes_again) && top.cell(0).is_empty()
}

fn is_header(top: &Record, rows: &[Record]) -> bool {
    let all_text = !top.cells.iter().any(|cell| is_number(cell)) && top.cells.iter().any(|cell| is_word(cell));
    let numbered: Vec<_> =
        top.cells.iter().skip_while(|cell| cell.is_empty()).map_while(|cell| cell.parse::<usize>().ok()).collect();
    let counts_up = numbered.len() >= 3 && numbered[0] <= 1 && numbered.windows(2).all(|pair| pair[1] == pair[0] + 1);
    let rest_are_words = top.cells.iter().filter(|cell| is_number(cell)).count() == numbered.len();
    let numbers_below = || {
        (usize::from(has_row_names(top, rows))..top.cells.len()).any(|column| {
            rows.iter().any(|row| is_number(row.cell(column))) && !rows.iter().any(|row| is_word(row.cell(column)))
        })
    };
    names_numbers(top, rows) || (all_text && !numbers_below()) || (counts_up && rest_are_words)
}

fn column_names(header: Option<&Record>, rows: &[Record]) -> Vec<String> {
    let (width, _) = usual_width(rows);
    let is_blank = |column: usize| rows.iter().all(|row| row.cell(column).is_empty());
    let mut names = header.map_or_else(|| vec![String::new(); width], |header| header.cells.clone());
    // R writes no name above its row names, which are all different.
    let row_names = || rows.iter().map(|row| row.cell(0)).collect::<HashSet<_>>().len() == rows.len();
    if names.len() + 1 == width
        && rows.len() > 1
        && rows.iter().all(|row| row.cells.len() == width)
        && !is_blank(width - 1)
        && row_names()
    {
        names.insert(0, String::new());
    }
    // A delimiter at the end of each line makes no column.
    while names.len() > 1 && names[names.len() - 1].is_empty() && is_blank(names.len() - 1) {
        names.pop();
    }
    let in_apostrophes = |name: &str| name.strip_prefix('\'')?.strip_suffix('\'').map(str::to_owned);
    let names = names.iter().map(|name| in_apostrophes(name)).collect::<Option<Vec<_>>>().unwrap_or(names);
    let named = |(column, name): (usize, String)| match header {
        None => (column + 1).to_string(),
        Some(_) if name.is_empty() => format!("Unnamed: {column}"),
        Some(_) => name,
    };
    names.into_iter().enumerate().map(named).collect()
}
