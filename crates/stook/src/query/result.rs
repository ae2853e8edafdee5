//! The rows of a query, for a thread that waits for them.

use std::ops::ControlFlow;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use stook_output::{Format, Rows, Settings, write_file, write_partitions};

use super::attempt::Started;
use super::{Control, Progress};
use crate::scan::Catalog;
use crate::session::{Threads, blocking};
use crate::sql::CopyTo;
use crate::{Error, Result};

const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// The rows of a query, a batch at a time. Dropping it ends the query.
pub struct QueryResult {
    waiter: Waiter,
    started: Started,
    catalog: Arc<Catalog>,
    has_ended: bool,
    threads: Arc<Threads>,
}

impl QueryResult {
    pub(super) fn new(
        started: Started,
        waiter: Waiter,
        catalog: Arc<Catalog>,
        threads: Arc<Threads>,
    ) -> Self {
        Self { waiter, started, catalog, has_ended: false, threads }
    }

    /// The result's columns.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.started.schema)
    }

    /// What the user should be told once the rows have been read: the bad rows that were skipped.
    pub fn warnings(&self) -> Vec<String> {
        self.catalog.warnings()
    }

    /// Writes the rows that have not been read to a file, in the format that its extension names.
    /// The file is replaced only once they have all been written. Returns their number.
    pub fn write(&mut self, path: impl AsRef<Path>) -> Result<usize> {
        let path = path.as_ref();
        let format = Format::required_by(path).map_err(Error::new)?;
        self.write_with(format, |rows, settings| write_file(rows, settings, path))
    }

    fn write_with(
        &mut self,
        format: Format,
        write: impl FnOnce(Rows, Settings) -> stook_output::Result<()>,
    ) -> Result<usize> {
        let (schema, settings, mut count) =
            (self.schema(), Settings { format, threads: self.threads.count, is_terminal: false }, 0);
        let batches = self.inspect(|batch| count += batch.as_ref().map_or(0, RecordBatch::num_rows));
        Rows::new(schema, batches).and_then(|rows| write(rows, settings)).map_err(Error::new)?;
        Ok(count)
    }

    /// Writes the rows, and leaves their number as the result.
    pub(super) fn copy(&mut self, CopyTo { path, format, partition_by, replaces }: &CopyTo) -> Result<()> {
        let schema = self.schema();
        let keys: Vec<_> = partition_by
            .iter()
            .filter_map(|key| schema.fields.iter().position(|it| it.name().to_lowercase() == *key))
            .collect();
        if keys.len() < partition_by.len() {
            return Err(Error::new("each column of PARTITION_BY must be one of the query's"));
        }
        let count = self.write_with(*format, |rows, settings| match keys.is_empty() {
            true => write_file(rows, settings, path),
            false => write_partitions(rows, settings, path, &keys, *replaces),
        })?;
        let count =
            RecordBatch::try_from_iter([("count", Arc::new(Int64Array::from(vec![count as i64])) as _)]);
        self.started = Started::of(count.map_err(Error::new)?);
        Ok(())
    }
}

impl Iterator for QueryResult {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(batch) = self.started.held.pop_front() {
            return Some(Ok(batch));
        }
        if self.has_ended {
            return None;
        }
        let batch =
            self.waiter.wait(self.started.rest.recv()).and_then(|batch| Ok(batch.transpose()?)).transpose();
        self.has_ended = !matches!(batch, Some(Ok(_)));
        if self.has_ended {
            self.waiter.control.cancel();
        }
        batch
    }
}

/// Waits without the help of the session's threads, which may all be busy.
#[derive(Default)]
pub(super) struct Waiter {
    pub control: Arc<Control>,
    pub watch: Option<Box<dyn FnMut(Progress) -> ControlFlow<()> + Send>>,
    last_watched: Option<Instant>,
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Waiter {
    pub fn wait<T>(&mut self, future: impl Future<Output = T>) -> Result<T> {
        let (waker, mut future) =
            (Arc::new(Unpark(thread::current())).into(), pin!(tokio::task::unconstrained(future)));
        loop {
            if self.last_watched.get_or_insert_with(Instant::now).elapsed() >= WATCH_INTERVAL {
                self.last_watched = None;
                if self.watch.as_mut().is_some_and(|watch| watch(self.control.progress()).is_break()) {
                    return Err(Error::new(stook_core::Error::Cancelled));
                }
            }
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return Ok(output),
                Poll::Pending => blocking(|| thread::park_timeout(WATCH_INTERVAL)),
            }
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.control.cancel();
    }
}
