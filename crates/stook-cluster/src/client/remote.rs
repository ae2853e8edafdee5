//! A job as the source of a local plan.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use ballista_core::serde::protobuf::KeyValuePair;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{TryStreamExt, stream};

use super::download::{Batches, download};
use super::job::Scheduler;
use super::report;
use crate::failure;

/// A job starts anew if an executor is lost while its shuffle or its result is being read.
const ATTEMPTS: usize = 4;

#[derive(Clone, Debug)]
pub struct Remote {
    pub scheduler: Arc<Scheduler>,
    pub plan: Arc<[u8]>,
    pub settings: Vec<KeyValuePair>,
    pub schema: SchemaRef,
    /// Whether it gives the job's metrics, and not its rows.
    pub is_report: bool,
    pub temp_dir: PathBuf,
}

impl Remote {
    async fn run(self, context: Arc<TaskContext>) -> Result<Batches> {
        for _ in 0..ATTEMPTS {
            let job = self.scheduler.submit(self.plan.to_vec(), self.settings.clone()).await?;
            let Some(locations) = job.result().await? else { continue };
            if self.is_report {
                return Ok(Box::new(std::iter::once(report::of(job.metrics().await?, self.schema))));
            }
            let memory = MemoryConsumer::new("result").with_can_spill(true).register(context.memory_pool());
            if let Some(batches) = download(locations, memory, &self.temp_dir).await? {
                return Ok(batches);
            }
        }
        Err(failure::outside(
            "cannot fetch rows from an executor: the client and all executors must be able to reach each one"
                .into(),
        ))
    }
}

impl PartitionStream for Remote {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (job, scheduler) = (self.clone().run(context), Arc::clone(&self.scheduler));
        let batches =
            stream::once(async move { scheduler.online(job).await.map(stream::iter) }).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
