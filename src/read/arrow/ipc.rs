//! Arrow IPC, as a file or a stream. Batches are decoded in parallel, from where they lie in the mapped file.

use super::{Arrays, decode, pieces};
use crate::Result;
use crate::matrix::Buffer;
use crate::read::file::DataFile;
use crate::read::{Job, Jobs};
use arrow_array::ArrayRef;
use arrow_ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow_schema::SchemaRef;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

type Fault = Box<dyn std::error::Error>;
type Dictionaries = Arc<HashMap<i64, ArrayRef>>;

const CUT_OFF: &str = "a message runs past the end of the file";

pub struct Ipc {
    name: String,
    pub bytes: Buffer<u8>,
    pub schema: SchemaRef,
    /// Each with its rows, and dictionaries that hold its values.
    batches: Vec<(Message, usize, Dictionaries)>,
}

/// Where its parts lie in the file.
struct Message {
    header: Range<usize>,
    body: Range<usize>,
}

fn parse(header: &[u8]) -> Result<arrow_ipc::Message<'_>, String> {
    arrow_ipc::root_as_message(header).map_err(|fault| fault.to_string())
}

impl Message {
    /// `None` at the end of a stream.
    fn at(bytes: &[u8], start: usize) -> Result<Option<Self>, Fault> {
        let rest = bytes.get(start..).ok_or(CUT_OFF)?;
        let rest = rest.strip_prefix(&[0xff; 4]).unwrap_or(rest);
        let length = if start == bytes.len() { 0 } else { u32::from_le_bytes(*rest.first_chunk().ok_or(CUT_OFF)?) };
        if length == 0 {
            return Ok(None);
        }
        let first = bytes.len() - rest.len() + 4;
        let header = first..first + length as usize;
        let parsed = parse(bytes.get(header.clone()).ok_or(CUT_OFF)?)?;
        let end = header.end.checked_add(parsed.bodyLength().try_into()?).filter(|&end| end <= bytes.len());
        Ok(Some(Self { body: header.end..end.ok_or(CUT_OFF)?, header }))
    }

    fn parts<'a>(&self, bytes: &'a Buffer<u8>) -> Result<(arrow_ipc::Message<'a>, arrow_buffer::Buffer), Fault> {
        let body = bytes::Bytes::from_owner(bytes.slice(self.body.clone()));
        Ok((parse(&bytes[self.header.clone()])?, body.into()))
    }
}

/// The schema, and all other messages in the order that they apply.
fn messages(bytes: &[u8]) -> Result<(arrow_ipc::Schema<'_>, Vec<Message>), Fault> {
    if !bytes.starts_with(b"ARROW1") {
        let first = Message::at(bytes, 0)?.ok_or(CUT_OFF)?;
        let (mut all, mut next) = (Vec::new(), first.body.end);
        while let Some(message) = Message::at(bytes, next)? {
            next = message.body.end;
            all.push(message);
        }
        return Ok((parse(&bytes[first.header])?.header_as_schema().ok_or("it has no schema")?, all));
    }
    let (content, ending) = bytes.split_last_chunk().ok_or(CUT_OFF)?;
    let footer = arrow_ipc::root_as_footer(&content[content.len().saturating_sub(read_footer_length(*ending)?)..])
        .map_err(|fault| fault.to_string())?;
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let all = blocks.map(|block| Ok(Message::at(bytes, block.offset().try_into()?)?.ok_or(CUT_OFF)?));
    Ok((footer.schema().ok_or("it has no schema")?, all.collect::<Result<_, Fault>>()?))
}

/// A delta only appends to a dictionary, so all batches up to its replacement can share its last state.
#[derive(Default)]
struct GrowingDictionaries {
    /// The last part that was read of each.
    latest: HashMap<i64, ArrayRef>,
    parts: HashMap<i64, Vec<ArrayRef>>,
}

impl GrowingDictionaries {
    fn read(
        &mut self,
        body: &arrow_buffer::Buffer,
        dictionary: arrow_ipc::DictionaryBatch,
        schema: &SchemaRef,
        version: arrow_ipc::MetadataVersion,
    ) -> Result<(), Fault> {
        let id = dictionary.id();
        // The library copies what a delta is added to, so it is given nothing to copy.
        self.latest.entry(id).and_modify(|values| *values = values.slice(0, 0));
        read_dictionary(body, dictionary, schema, &mut self.latest, &version)?;
        let parts = self.parts.entry(id).or_default();
        if !dictionary.isDelta() {
            parts.clear();
        }
        parts.push(self.latest[&id].clone());
        Ok(())
    }

    /// Gives the waiting batches the dictionaries as they stand.
    fn serve(
        &mut self,
        waiting: &mut Vec<(Message, usize)>,
        batches: &mut Vec<(Message, usize, Dictionaries)>,
    ) -> Result<(), Fault> {
        if waiting.is_empty() {
            return Ok(());
        }
        let mut whole = HashMap::new();
        for (&id, parts) in &mut self.parts {
            let values = arrow_select::concat::concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?;
            *parts = vec![values.clone()];
            whole.insert(id, values);
        }
        let whole = Arc::new(whole);
        batches.extend(waiting.drain(..).map(|(message, rows)| (message, rows, whole.clone())));
        Ok(())
    }
}

impl Ipc {
    pub fn open(file: DataFile) -> Result<Self> {
        let bytes = file.map()?;
        decode(&file.name, || -> Result<Self, Fault> {
            let (schema, messages) = messages(&bytes)?;
            if !schema.endianness().equals_to_target_endianness() {
                return Err("its byte order is not this machine's".into());
            }
            let schema = Arc::new(arrow_ipc::convert::try_fb_to_schema(schema)?);
            let mut batches = Vec::new();
            let mut waiting = Vec::new();
            let mut dictionaries = GrowingDictionaries::default();
            for message in messages {
                let (header, body) = message.parts(&bytes)?;
                if let Some(dictionary) = header.header_as_dictionary_batch() {
                    if !dictionary.isDelta() {
                        dictionaries.serve(&mut waiting, &mut batches)?;
                    }
                    dictionaries.read(&body, dictionary, &schema, header.version())?;
                } else {
                    let rows = header.header_as_record_batch().ok_or("it has a message of an unknown kind")?.length();
                    waiting.push((message, rows.try_into()?));
                }
            }
            dictionaries.serve(&mut waiting, &mut batches)?;
            Ok(Self { name: file.name.clone(), bytes: bytes.clone(), schema, batches })
        })
    }

    fn columns(&self, batch: usize, plan: &[usize]) -> Result<Vec<ArrayRef>, Fault> {
        let (message, _, dictionaries) = &self.batches[batch];
        let (header, body) = message.parts(&self.bytes)?;
        let facts = header.header_as_record_batch().expect("a batch");
        // The library's projection takes time in the product of the two lengths.
        let projection = Some(plan).filter(|plan| plan.len() * self.schema.fields().len() < 1 << 20);
        let all = read_record_batch(&body, facts, self.schema.clone(), dictionaries, projection, &header.version())?;
        Ok(match projection {
            Some(_) => all.columns().to_vec(),
            None => plan.iter().map(|&column| all.column(column).clone()).collect(),
        })
    }

    pub fn jobs(&self, plan: Arc<[usize]>, height: usize) -> Jobs<'_, Arrays> {
        let mut shared = Arc::<OnceLock<Result<Vec<ArrayRef>, String>>>::default();
        let lengths = self.batches.iter().map(|&(_, rows, _)| rows).collect();
        Box::new(pieces(lengths, height, 128).map(move |piece| {
            if piece.rows.start == 0 {
                shared = Arc::default();
            }
            let (decoded, plan) = (shared.clone(), plan.clone());
            let job: Job<Arrays> = Box::new(move |emit| {
                let columns = decode(&self.name, || {
                    decoded.get_or_init(|| self.columns(piece.group, &plan).map_err(|fault| fault.to_string())).as_ref()
                })?;
                piece.slices(columns, height).try_for_each(emit)?;
                self.bytes.release(self.batches[piece.group].0.body.clone(), &mut Default::default());
                Ok(())
            });
            Ok(job)
        }))
    }
}
