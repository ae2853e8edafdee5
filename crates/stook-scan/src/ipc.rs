//! Arrow IPC files and streams.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileReader, StreamReader};

use crate::error::Cause;
use crate::format::{Batch, Findings, OpenFile, Part, Parts, in_turn, typed_columns};
use crate::input::Handle;
use crate::table::Reading;
use crate::text::decompressed;

/// How the file format starts. The stream format has no signature of its own.
const FILE_SIGNATURE: &[u8] = b"ARROW1";

pub(crate) struct IpcFile(SchemaRef);

fn batches(handle: &Handle, columns: Option<Vec<usize>>) -> Result<Box<dyn RecordBatchReader + Send>, Cause> {
    let mut head = Vec::new();
    handle.read_at(0, FILE_SIGNATURE.len(), &mut head)?;
    Ok(match head.starts_with(FILE_SIGNATURE) {
        true => Box::new(
            FileReader::try_new(handle.reader(0), columns)
                .map_err(|it| format!("it is not a whole Arrow file ({it})"))?,
        ),
        false => Box::new(StreamReader::try_new(BufReader::new(decompressed(handle)?), columns)?),
    })
}

impl IpcFile {
    pub fn open(handle: &Handle) -> Result<Self, Cause> {
        Ok(Self(batches(handle, None)?.schema()))
    }
}

impl OpenFile for IpcFile {
    fn columns(&self) -> Findings {
        typed_columns(&self.0)
    }

    fn rows(&self) -> Option<usize> {
        None
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause> {
        let handle = handle.ahead(0..u64::MAX, reading.surroundings().ahead_bytes());
        let (columns, step) = (reading.wanted.iter().map(|it| it.0).collect(), reading.options().batch_rows);
        // One large batch becomes many parts.
        let slices = batches(&handle, Some(columns))?.flat_map(move |batch| match batch {
            Ok(batch) => (0..batch.num_rows())
                .step_by(step)
                .map(|at| Ok(batch.slice(at, step.min(batch.num_rows() - at))))
                .collect(),
            Err(error) => vec![Err(error)],
        });
        Ok(in_turn(slices.map(|batch: Result<RecordBatch, _>| {
            let (_, columns, rows) = batch?.into_parts();
            Ok(Box::new(std::iter::once(Ok(Batch { columns, rows }))) as Part)
        })))
    }
}
