//! ORC files, a stripe at a time.

use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use bytes::Bytes;
use orc_rust::ArrowReaderBuilder;
use orc_rust::error::OrcError;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::{DataType, TimestampPrecision};

use crate::error::Cause;
use crate::format::{Batch, Findings, OpenFile, Part, Parts, in_turn, typed_columns};
use crate::input::{Handle, Reader};
use crate::table::Reading;

pub(crate) struct OrcFile {
    schema: SchemaRef,
    /// The offset and the rows of each stripe.
    stripes: Vec<(usize, usize)>,
}

struct Source(Handle, u64);

impl ChunkReader for Source {
    type T = Reader;

    fn len(&self) -> u64 {
        self.1
    }

    fn get_read(&self, offset: u64) -> io::Result<Reader> {
        Ok(self.0.reader(offset))
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        if offset.saturating_add(length) > self.1 {
            return Err(io::Error::other("it points past its own end"));
        }
        let mut bytes = Vec::new();
        self.0.read_at(offset, length as usize, &mut bytes)?;
        bytes.truncate(length as usize);
        Ok(bytes.into())
    }
}

fn builder(handle: &Handle) -> Result<ArrowReaderBuilder<Source>, Cause> {
    let builder = ArrowReaderBuilder::try_new(Source(handle.clone(), handle.len()?));
    // Hive writes dates such as 9999-12-31, which nanoseconds cannot hold.
    Ok(builder
        .map_err(|it| format!("it is not a whole ORC file ({it})"))?
        .with_timestamp_precision(TimestampPrecision::Microsecond))
}

impl OrcFile {
    pub fn open(handle: &Handle) -> Result<Self, Cause> {
        let builder = builder(handle)?;
        let stripes = builder.file_metadata().stripe_metadatas().iter();
        Ok(Self {
            schema: builder.schema(),
            stripes: stripes.map(|it| (it.offset() as usize, it.number_of_rows() as usize)).collect(),
        })
    }
}

impl OpenFile for OrcFile {
    fn columns(&self) -> Findings {
        typed_columns(&self.schema)
    }

    fn rows(&self) -> Option<usize> {
        Some(self.stripes.iter().map(|it| it.1).fold(0, usize::saturating_add))
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause> {
        Ok(in_turn(
            self.stripes.clone().into_iter().map(move |(offset, _)| stripe(&handle, offset, &reading)),
        ))
    }
}

fn stripe(handle: &Handle, offset: usize, reading: &Reading) -> Result<Part, Cause> {
    let builder = builder(handle)?;
    let root = builder.file_metadata().root_data_type();
    let wanted: Vec<_> =
        reading.wanted.iter().map(|(position, _)| root.children()[*position].data_type()).collect();
    // Columns come in the order of the file.
    let place = |column: &&DataType| {
        let before = wanted.iter().filter(|other| other.column_index() < column.column_index()).count();
        (before, matches!(column, DataType::Char { .. }))
    };
    let places: Vec<_> = wanted.iter().map(place).collect();
    let projection = ProjectionMask::roots(root, wanted.iter().map(|column| column.column_index()));
    let reader = builder.with_projection(projection).with_file_byte_range(offset..offset + 1).build();
    Ok(Box::new(reader.map(move |batch| {
        let batch = batch.map_err(explained)?;
        let column = |&(index, is_padded): &(usize, bool)| {
            if is_padded { unpadded(batch.column(index)) } else { Arc::clone(batch.column(index)) }
        };
        Ok(Batch { columns: places.iter().map(column).collect(), rows: batch.num_rows() })
    })))
}

fn explained(error: ArrowError) -> Cause {
    match &error {
        ArrowError::ExternalError(cause) if matches!(cause.downcast_ref(), Some(OrcError::DecodeTimestamp { .. })) => {
            "a timestamp has digits past the microsecond, or a negative fraction of a second; neither is supported in ORC".into()
        }
        _ => error.into(),
    }
}

/// A CHAR is stored with spaces up to its length, which are no part of its value.
fn unpadded(column: &ArrayRef) -> ArrayRef {
    Arc::new(
        column
            .as_string::<i32>()
            .iter()
            .map(|value| value.map(|it| it.trim_end_matches(' ')))
            .collect::<StringArray>(),
    )
}
