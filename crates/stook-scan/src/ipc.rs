//! Arrow IPC files and streams.
//!
//! Arrow's readers take as much memory as a message declares, so this one reads the messages and
//! gives Arrow's decoder only bytes that were there.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, Message, MessageHeader, MetadataVersion, root_as_footer, root_as_message};

use crate::error::Cause;
use crate::format::{Batch, Findings, OpenFile, Part, Parts, in_turn, typed_columns};
use crate::input::Handle;
use crate::table::Reading;
use crate::text::decompressed;

/// How the file format starts and ends. The stream format has no signature of its own.
const FILE_SIGNATURE: &[u8] = b"ARROW1";
/// Comes before the length of a message's header, except in the oldest files.
const MARKER: [u8; 4] = [0xff; 4];
/// A batch of a file is one thread's work up to this size. A larger one is shared.
const PART_BYTES: i64 = 32 << 20;

pub(crate) struct IpcFile {
    schema: SchemaRef,
    version: MetadataVersion,
    /// Of the file format: where its dictionaries lie, and its batches.
    blocks: Option<[Vec<Block>; 2]>,
}

fn cut_short() -> Cause {
    "it is not a whole Arrow file".into()
}

fn read_range(handle: &Handle, offset: u64, length: u64) -> Result<Vec<u8>, Cause> {
    let (mut bytes, len) = (Vec::new(), handle.len()?);
    offset.checked_add(length).filter(|&end| end <= len).ok_or_else(cut_short)?;
    handle.read_at(offset, length as usize, &mut bytes)?;
    bytes.truncate(length as usize);
    Ok(bytes)
}

/// A message's header and body, end to end.
struct Framed(Block, Buffer);

impl Framed {
    fn in_file(handle: &Handle, block: Block) -> Result<Self, Cause> {
        let length = u64::from(block.metaDataLength() as u32).saturating_add(block.bodyLength() as u64);
        Ok(Self(block, read_range(handle, block.offset() as u64, length)?.into()))
    }

    fn next_in(stream: &mut impl Read) -> Result<Option<Self>, Cause> {
        let mut bytes = Vec::new();
        let mut has_more = |bytes: &mut Vec<u8>, count: u64| {
            bytes.reserve(count.min(PART_BYTES as u64) as usize);
            stream.take(count).read_to_end(bytes).map(|read| read as u64 == count)
        };
        if !has_more(&mut bytes, 4)? || bytes == MARKER && !has_more(&mut bytes, 4)? {
            return if bytes.is_empty() { Ok(None) } else { Err(cut_short()) };
        }
        let length = u32::from_le_bytes(*bytes.last_chunk().expect("a length"));
        if length == 0 {
            return Ok(None);
        }
        has_more(&mut bytes, length.into())?.then_some(()).ok_or_else(cut_short)?;
        let block = Block::new(0, bytes.len().try_into()?, header_of(&bytes)?.bodyLength());
        has_more(&mut bytes, block.bodyLength() as u64)?.then_some(()).ok_or_else(cut_short)?;
        Ok(Some(Self(block, bytes.into())))
    }

    /// Fails if one of its compressed buffers declares more than `most` bytes.
    fn within(self, most: usize) -> Result<Self, Cause> {
        let header = header_of(&self.1)?;
        let batch = header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
        let buffers = batch.filter(|it| it.compression().is_some()).and_then(|it| it.buffers());
        let body = self.1.get(self.0.metaDataLength() as usize..).unwrap_or_default();
        let size = |buffer: &arrow::ipc::Buffer| {
            Some(i64::from_le_bytes(*body.get(buffer.offset() as usize..)?.first_chunk()?).max(0) as usize)
        };
        let sizes = buffers.iter().flatten().filter(|it| it.length() > 0).filter_map(size);
        match sizes.max().unwrap_or(0) <= most {
            true => Ok(self),
            false => Err("a batch declares a size above the memory limit".into()),
        }
    }

    fn decode(&self, decoder: &FileDecoder) -> Result<RecordBatch, Cause> {
        decoder.read_record_batch(&self.0, &self.1)?.ok_or_else(cut_short)
    }
}

fn header_of(framed: &[u8]) -> Result<Message<'_>, Cause> {
    let start = if framed.starts_with(&MARKER) { 8 } else { 4 };
    root_as_message(framed.get(start..).unwrap_or_default()).map_err(|_| "a message is damaged".into())
}

impl IpcFile {
    /// Its schema, with binary for the text that need not be checked.
    fn schema_for(&self, reading: &Reading) -> SchemaRef {
        let unchecked = reading
            .options()
            .unchecked_text
            .map(|index| &reading.wanted[index])
            .filter(|it| it.1.data_type.is_string());
        let field = |(position, field): (usize, &FieldRef)| match field.data_type() {
            DataType::Utf8View if unchecked.is_some_and(|it| it.0 == position) => {
                Arc::new(field.as_ref().clone().with_data_type(DataType::BinaryView))
            }
            _ => Arc::clone(field),
        };
        Arc::new(Schema::new(self.schema.fields.iter().enumerate().map(field).collect::<Vec<_>>()))
    }

    pub fn open(handle: &Handle) -> Result<Self, Cause> {
        let mut head = Vec::new();
        handle.read_at(0, FILE_SIGNATURE.len(), &mut head)?;
        if !head.starts_with(FILE_SIGNATURE) {
            let first = Framed::next_in(&mut decompressed(handle)?)?.ok_or_else(cut_short)?;
            let header = header_of(&first.1)?;
            return Self::new(header.header_as_schema(), header.version(), None);
        }
        let end = handle.len()?.saturating_sub(10);
        let length =
            read_footer_length(read_range(handle, end, 10)?[..].try_into()?).map_err(|_| cut_short())? as u64;
        let footer = read_range(handle, end.checked_sub(length).ok_or_else(cut_short)?, length)?;
        let footer = root_as_footer(&footer).map_err(|_| "its footer is damaged")?;
        let blocks =
            [footer.dictionaries(), footer.recordBatches()].map(|it| it.iter().flatten().copied().collect());
        Self::new(footer.schema(), footer.version(), Some(blocks))
    }

    fn new(
        schema: Option<arrow::ipc::Schema>,
        version: MetadataVersion,
        blocks: Option<[Vec<Block>; 2]>,
    ) -> Result<Self, Cause> {
        let schema = schema.filter(|it| it.endianness().equals_to_target_endianness());
        Ok(Self {
            schema: Arc::new(fb_to_schema(schema.ok_or("it has no little-endian schema")?)),
            version,
            blocks,
        })
    }
}

fn slices(batch: RecordBatch, step: usize) -> impl Iterator<Item = Result<Batch, Cause>> + Send {
    (0..batch.num_rows()).step_by(step).map(move |start| {
        let (_, columns, rows) = batch.slice(start, step.min(batch.num_rows() - start)).into_parts();
        Ok(Batch { columns, rows })
    })
}

type SomeParts = Box<dyn Iterator<Item = Result<Part, Cause>> + Send>;

/// A part for each slice.
fn shared(batch: Result<RecordBatch, Cause>, step: usize) -> SomeParts {
    match batch {
        Ok(batch) => Box::new(slices(batch, step).map(|slice| Ok(Box::new(std::iter::once(slice)) as Part))),
        Err(cause) => Box::new(std::iter::once(Err(cause))),
    }
}

impl OpenFile for IpcFile {
    fn columns(&self) -> Findings {
        typed_columns(&self.schema)
    }

    fn rows(&self) -> Option<usize> {
        None
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause> {
        let (step, most) = (reading.options().batch_rows, reading.surroundings().memory_limit);
        let columns = reading.wanted.iter().map(|it| it.0).collect();
        let mut decoder = FileDecoder::new(self.schema_for(&reading), self.version).with_projection(columns);
        let Some([dictionaries, batches]) = self.blocks.clone() else {
            let mut stream = decompressed(&handle.ahead(0..u64::MAX, reading.surroundings().ahead_bytes()))?;
            Framed::next_in(&mut stream)?;
            let mut next_batch = move || {
                while let Some(framed) =
                    Framed::next_in(&mut stream)?.map(|it| it.within(most)).transpose()?
                {
                    if header_of(&framed.1)?.header_type() != MessageHeader::DictionaryBatch {
                        return framed.decode(&decoder).map(Some);
                    }
                    decoder.read_dictionary(&framed.0, &framed.1)?;
                }
                Ok(None)
            };
            return Ok(in_turn(
                std::iter::from_fn(move || next_batch().transpose())
                    .flat_map(move |batch| shared(batch, step)),
            ));
        };
        for block in dictionaries {
            decoder.read_dictionary(&block, &Framed::in_file(&handle, block)?.within(most)?.1)?;
        }
        let read = Arc::new(move |block| Framed::in_file(&handle, block)?.within(most)?.decode(&decoder));
        Ok(in_turn(batches.into_iter().flat_map(move |block| {
            if block.bodyLength() > PART_BYTES {
                return shared(read(block), step);
            }
            let read = Arc::clone(&read);
            let part = std::iter::once_with(move || match read(block) {
                Ok(batch) => Box::new(slices(batch, step)) as Part,
                Err(cause) => Box::new(std::iter::once(Err(cause))),
            });
            Box::new(std::iter::once(Ok(Box::new(part.flatten()) as Part)))
        })))
    }
}
