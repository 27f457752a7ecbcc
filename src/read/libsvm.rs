//! LIBSVM text: a label, then `index:value` for each non-zero feature.

use super::chunks::{Chunk, Chunks, after_last_line, past_line_end};
use super::file::DataFile;
use super::{Array, ArrayPart, Job, Jobs, Labels, MAX_FEATURES, ReadOptions, TextBuilder, check_class_count};
use crate::Cancel;
use crate::Result;
use crate::error::{bad_input, quoted};
use crate::matrix::SMALL_DATA;
use crate::matrix::{Dense, Sparse};
use indexmap::IndexSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Files of LIBSVM text.
#[derive(Clone)]
pub struct Libsvm {
    files: Arc<[DataFile]>,
    options: ReadOptions,
    pub(super) note: Option<String>,
    /// What is to be done to the rows' weights, once their number is known.
    pub(super) reweighings: Vec<Reweigh>,
}

pub(super) type Reweigh = Arc<dyn Fn(Array) -> Result<Array> + Send + Sync>;

/// Consecutive rows. Their columns are the indices as written.
pub struct LibsvmRows {
    /// The features.
    pub part: ArrayPart,
    /// The labels. That of a row without one is empty.
    pub labels: super::Text,
    /// The line of each row.
    pub lines: Vec<u64>,
}

/// Whether text starts as LIBSVM does.
pub fn is_libsvm(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let mut rows =
        text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default().split_ascii_whitespace());
    let is_index = |index: &str| index == "qid" || index.parse::<i128>().is_ok();
    let is_entry = |word: &str| {
        word.split_once(':').is_some_and(|(index, value)| is_index(index) && !value.contains([':', ',', ';']))
    };
    // Rows without features say nothing, unless they are no label: a header, say.
    let is_label = |word: &str| word.parse::<f64>().is_ok();
    let telling = rows.find(|words| words.clone().count() > 1 || words.clone().any(|word| !is_label(word)));
    // Where the first entry is malformed, the rows after it tell.
    let starts_well = |words: std::str::SplitAsciiWhitespace| words.take(2).any(is_entry);
    telling.is_some_and(|mut words| {
        starts_well(words.clone()) || (words.next().is_some_and(is_label) && rows.take(3).any(starts_well))
    })
}

impl Libsvm {
    pub(super) fn new(files: Vec<DataFile>, options: &ReadOptions) -> Self {
        Self { files: files.into(), options: options.clone(), note: None, reweighings: Vec::new() }
    }

    /// The index of the first feature, if the user has given it.
    pub fn given_first_index(&self) -> Option<u32> {
        self.options.first_index
    }

    /// The index of the first of this many features. Index 0 shows that it is 0, and the index `features` that it is 1.
    pub fn first_index_of(&self, features: usize) -> Result<u32> {
        for job in self.jobs() {
            let mut found = None;
            job?(&mut |rows| {
                let sparse = rows.part.sparse.expect("sparse rows");
                if sparse.indices().contains(&0) {
                    found = Some(0);
                } else if sparse.width() == features + 1 {
                    found = Some(1);
                }
                Ok(())
            })?;
            if let Some(first_index) = found {
                return Ok(first_index);
            }
        }
        bad_input!(
            "{} does not show whether its {features} features count from 0 or from 1, and the model was not trained on LIBSVM text. Say which with --first-index",
            self.files[0].name
        )
    }

    /// That of the first file.
    pub fn name(&self) -> &str {
        &self.files[0].name
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(DataFile::bytes).sum()
    }

    /// Whether the rows have weights. Only [`Self::read`] gives those.
    pub fn is_weighted(&self) -> bool {
        !self.reweighings.is_empty()
    }

    /// The files, in parts that can be parsed at the same time.
    pub fn jobs(&self) -> Jobs<'_, LibsvmRows> {
        Box::new(self.files.iter().flat_map(|file| -> Jobs<'_, LibsvmRows> {
            let job =
                move |chunk: Chunk| -> Job<'_, LibsvmRows> { Box::new(move |emit| emit(parse(&file.name, &chunk)?)) };
            match file.text(self.options.encoding).and_then(|text| Chunks::new(file, text, (0, 1), after_last_line)) {
                Ok(chunks) => Box::new(chunks.map(move |chunk| chunk.map(job))),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        }))
    }

    /// Reads all rows. Unless `keep_f64` is set, the values of large data are narrowed to f32.
    pub fn read(&self, keep_f64: bool, spill: &crate::matrix::Spill, cancel: &Cancel) -> Result<Array> {
        let entries = AtomicUsize::new(0);
        let (is_large, has_zero) =
            (|more: usize| entries.fetch_add(more, Relaxed) + more > SMALL_DATA, AtomicBool::new(false));
        let narrow = |part: &mut ArrayPart| -> Result<()> {
            let sparse = part.sparse.take().expect("sparse rows");
            part.sparse = Some(if keep_f64 { sparse } else { sparse.narrowed() }.kept_in(spill)?);
            Ok(())
        };
        let (mut parts, mut names, mut codes) = (Vec::new(), IndexSet::<String>::new(), Vec::new());
        let stage = |mut rows: LibsvmRows| {
            let indices = rows.part.sparse.as_ref().map_or(&[][..], Sparse::indices);
            has_zero.fetch_or(indices.contains(&0), Relaxed);
            let is_late = is_large(indices.len());
            is_late.then(|| narrow(&mut rows.part)).transpose().map(|_| (rows, is_late))
        };
        let mut early = Vec::new();
        super::scan(self.jobs(), cancel, stage, |(LibsvmRows { part, labels, lines }, is_late)| {
            early.extend((!is_late).then_some(parts.len()));
            if let Some(row) = labels.codes.iter().position(|&code| labels.levels[code as usize].is_empty()) {
                bad_input!(
                    "{}, line {}: the row has no label. Put one in front of its features",
                    part.name,
                    lines[row]
                );
            }
            let shared: Vec<f32> = labels.levels.into_iter().map(|label| names.insert_full(label).0 as f32).collect();
            codes.extend(labels.codes.iter().map(|&code| shared[code as usize]));
            parts.push(part);
            check_class_count("the label", names.len())
        })?;
        if is_large(0) {
            early.into_iter().try_for_each(|index| narrow(&mut parts[index]))?;
        }
        let all = || parts.iter().filter_map(|part| part.sparse.as_ref());
        let has_zero = has_zero.into_inner();
        let first_index = self.options.first_index.unwrap_or(u32::from(!has_zero));
        if first_index > u32::from(!has_zero) {
            bad_input!("--first-index is {first_index}, but it can only be 0 or 1, and must be 0 where index 0 occurs");
        }
        let columns = all().map(Sparse::width).max().unwrap_or(0).saturating_sub(first_index as usize);
        let labels = Some(Labels { names: names.into_iter().collect(), codes: codes.into() });
        let array =
            Array { parts, columns, first_index: Some(first_index), labels, weights: None, clusters: None, note: None };
        self.reweighings.iter().try_fold(array, |array, reweigh| reweigh(array))
    }
}

fn parse(name: &str, Chunk { bytes, first_line, .. }: &Chunk) -> Result<LibsvmRows> {
    let (mut starts, mut indices, mut values) =
        (vec![0], Vec::with_capacity(bytes.len() / 8), Vec::with_capacity(bytes.len() / 8));
    let (mut labels, mut lines) = (TextBuilder::default(), Vec::new());
    let (mut rest, mut line) = (&bytes[..], *first_line);
    while !rest.is_empty() {
        let end = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        let mut row = rest[..memchr::memchr(b'#', &rest[..end]).unwrap_or(end)].trim_ascii();
        rest = rest.get(past_line_end(rest, end)..).unwrap_or_default();
        line += 1;
        if row.is_empty() {
            continue;
        }
        let fault = |text: &[u8], problem: &str| {
            crate::Error::Input(format!(
                "{name}, line {}: {} {problem}",
                line - 1,
                quoted(&String::from_utf8_lossy(first_word(text)))
            ))
        };
        let label = Some(first_word(row)).filter(|word| !word.contains(&b':')).unwrap_or_default();
        if label.contains(&b',')
            || str::from_utf8(label).is_err()
            || fast_float2::parse::<f64, _>(label).is_ok_and(|value| !value.is_finite())
        {
            return Err(fault(label, "is not a label. Give each row one class"));
        }
        labels.push(label);
        lines.push(line - 1);
        row = row[label.len()..].trim_ascii_start();
        if row.starts_with(b"qid:") {
            row = row[first_word(row).len()..].trim_ascii_start();
        }

        let first = indices.len();
        while !row.is_empty() {
            let (index, value, length) = entry(row).map_err(|problem| fault(row, &problem))?;
            indices.push(index);
            values.push(value);
            row = row[length..].trim_ascii_start();
        }
        if !indices[first..].is_sorted_by(|a, b| a < b) {
            let mut sorted = indices[first..].to_vec();
            sorted.sort_unstable();
            if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(fault(format!("{}:", pair[0]).as_bytes(), "comes twice in this row. Give each index once"));
            }
        }
        starts.push(indices.len() as u64);
    }
    indices.shrink_to_fit();
    let sparse = Sparse::new(starts.into(), indices.into(), Some(values.into()));
    let part = ArrayPart { name: name.into(), dense: Dense::without_columns(lines.len()), sparse: Some(sparse) };
    Ok(LibsvmRows { part, labels: labels.finish().expect("each label was checked"), lines })
}

fn first_word(text: &[u8]) -> &[u8] {
    &text[..text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len())]
}

/// The index and value at the start of `text`, and their length.
#[inline]
fn entry(text: &[u8]) -> Result<(u32, f64, usize), String> {
    let (mut index, mut digits) = (0u64, 0);
    while let Some(digit) = text.get(digits).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10) {
        index = (10 * index + u64::from(digit)).min(u32::MAX.into());
        digits += 1;
    }
    let value = (digits > 0 && text.get(digits) == Some(&b':'))
        .then(|| fast_float2::parse_partial::<f64, _>(&text[digits + 1..]).ok());
    match value.flatten().map(|(value, length)| (value, digits + 1 + length)) {
        Some((_, end)) if text.get(end).is_some_and(|byte| !byte.is_ascii_whitespace()) => Err(MALFORMED.into()),
        Some((value, _)) if !value.is_finite() => {
            Err("has a value that is not finite. Correct it, or leave the entry out".into())
        }
        Some(_) if index > MAX_FEATURES as u64 => {
            Err(format!("has an index over the limit of {MAX_FEATURES}. Renumber or hash the features"))
        }
        Some((value, end)) => Ok((index as u32, value, end)),
        None => Err(MALFORMED.into()),
    }
}

const MALFORMED: &str = "is not an entry. Write it as index:value, with a whole index of 0 or more";
