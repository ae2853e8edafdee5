//! ORC files, a stripe at a time.

mod decode;
mod runs;
mod stream;
mod stripe;

use std::io;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use orc_rust::ArrowReaderBuilder;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::TimestampPrecision;

use crate::error::Cause;
use crate::format::{Findings, OpenFile, Parts, in_turn, typed_columns};
use crate::input::{Handle, Reader};
use crate::table::Reading;

pub(crate) struct OrcFile {
    schema: SchemaRef,
    metadata: FileMetadata,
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
        Ok(Self { schema: builder.schema(), metadata: builder.file_metadata().clone() })
    }
}

impl OpenFile for OrcFile {
    fn columns(&self) -> Findings {
        typed_columns(&self.schema)
    }

    fn rows(&self) -> Option<usize> {
        Some(
            self.metadata
                .stripe_metadatas()
                .iter()
                .map(|it| it.number_of_rows() as usize)
                .fold(0, usize::saturating_add),
        )
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause> {
        let stripes = 0..self.metadata.stripe_metadatas().len();
        Ok(in_turn(stripes.map(move |index| stripe::open(&self.metadata, index, &handle, &reading))))
    }
}
