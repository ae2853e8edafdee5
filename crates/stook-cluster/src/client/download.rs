//! Fetches a job's whole result before any of it is given out, so that the job can be run again if
//! an executor is lost meanwhile.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use ballista_core::client::BallistaClient;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::PartitionLocation;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::StreamExt;

use crate::MESSAGE_BYTES;

const WINDOW_BYTES: u32 = 16 << 20;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

async fn open(location: PartitionLocation) -> Result<SendableRecordBatchStream, BallistaError> {
    let layout = location.layout();
    let (executor, partition) =
        (location.executor_meta.unwrap_or_default(), location.partition_id.unwrap_or_default());
    let mut client = BallistaClient::try_new(
        &executor.host,
        executor.port as u16,
        MESSAGE_BYTES,
        false,
        None,
        1,
        0,
        WINDOW_BYTES,
        WINDOW_BYTES,
    )
    .await?;
    client.fetch_partition(&executor.id, &partition.into(), location.file_id, layout, false).await
}

/// The rows, or nothing if an executor does not give its part. What `memory` has no room for waits in a file.
pub async fn download(
    locations: Vec<PartitionLocation>,
    memory: MemoryReservation,
    temp_dir: &Path,
) -> Result<Option<Batches>> {
    let (mut held, mut file) = (Vec::new(), None::<StreamWriter<BufWriter<File>>>);
    for location in locations {
        let Ok(mut batches) = open(location).await else { return Ok(None) };
        while let Some(batch) = batches.next().await {
            let Ok(batch) = batch else { return Ok(None) };
            match &mut file {
                Some(file) => file.write(&batch)?,
                None if memory.try_grow(batch.get_array_memory_size()).is_ok() => held.push(batch),
                none => none
                    .insert(StreamWriter::try_new_buffered(
                        tempfile::tempfile_in(temp_dir)?,
                        &batch.schema(),
                    )?)
                    .write(&batch)?,
            }
        }
    }
    let rest = file.map(|file| {
        let mut file = file.into_inner()?.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        StreamReader::try_new(BufReader::new(file), None)
    });
    let held = held.into_iter().inspect(move |batch| memory.shrink(batch.get_array_memory_size()));
    Ok(Some(Box::new(held.map(Ok).chain(rest.transpose()?.into_iter().flatten().map(|batch| Ok(batch?))))))
}
