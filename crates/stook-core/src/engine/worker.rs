//! Phase 1: one thread consumes batches, and no row touches what another thread does.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::grouper::Grouper;
use super::plan::Shared;
use crate::column::conform;
use crate::partition::Radix;
use crate::{Error, Result};

/// Rows that need no hashing cost so little that they are taken several chunks at a time.
const CHUNKS_PER_SLICE: usize = 16;

/// A worker looks at the shared state once for this many chunks of rows.
const CHUNKS_PER_REPORT: usize = 64;

/// Consumes one thread's share of the input.
pub struct Worker {
    shared: Arc<Shared>,
    grouper: Box<Grouper>,
    unreported_rows: usize,
    reported_bytes: usize,
    sweeps_joined: usize,
}

/// Proof that a [`Worker`] has finished, with its groups if they are too few to partition.
pub struct Partial {
    pub(super) shared: Arc<Shared>,
    pub(super) small_table: Option<Box<Grouper>>,
}

impl Worker {
    pub(super) fn new(shared: &Arc<Shared>) -> Result<Self> {
        let grouper = Box::new(Grouper::new(shared, Some(Radix::first(&shared.tuning)))?);
        Ok(Self {
            shared: Arc::clone(shared),
            grouper,
            unreported_rows: 0,
            reported_bytes: 0,
            sweeps_joined: 0,
        })
    }

    /// Adds the rows of a batch.
    pub fn consume(&mut self, batch: &RecordBatch) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        let (inputs, chunk_rows) = (&shared.inputs, shared.tuning.chunk_rows);
        if batch.num_columns() != inputs.width {
            return Err(Error::Invalid(format!(
                "a batch has {} columns, not {}",
                batch.num_columns(),
                inputs.width
            )));
        }
        self.grouper.metrics.rows += batch.num_rows();
        for start in (0..batch.num_rows()).step_by(CHUNKS_PER_SLICE * chunk_rows) {
            let rows = (CHUNKS_PER_SLICE * chunk_rows).min(batch.num_rows() - start);
            let slice = |column: usize| batch.column(column).slice(start, rows);
            let keys: Vec<_> = inputs.keys.iter().map(|&column| slice(column)).collect();
            let values = inputs.values.iter().map(|(column, layout)| conform(&slice(*column), layout));
            self.grouper.add_columns(&keys, rows, inputs.content, &values.collect::<Result<Vec<_>>>()?)?;

            self.unreported_rows += rows;
            if self.unreported_rows >= CHUNKS_PER_REPORT * chunk_rows && self.grouper.has_partitioned() {
                let bytes = self.grouper.partitioned_bytes() - self.reported_bytes;
                self.reported_bytes += bytes;
                let sweeps = shared.exchange.report(std::mem::take(&mut self.unreported_rows), bytes);
                if std::mem::replace(&mut self.sweeps_joined, sweeps) != sweeps {
                    self.sweep()?;
                }
            }
        }
        Ok(())
    }

    fn hand_in(&mut self) -> Result<()> {
        self.shared
            .exchange
            .hand_in(self.grouper.take_partitions()?, std::mem::take(&mut self.reported_bytes));
        Ok(())
    }

    fn sweep(&mut self) -> Result<()> {
        let radix = Some(Radix::first(&self.shared.tuning));
        self.grouper.settle()?;
        self.hand_in()?;
        let bypass = self.grouper.restart(radix);
        while let Some((runs, read)) = self.shared.exchange.take_for_sweep() {
            let before = self.grouper.partitioned_bytes();
            self.grouper.regroup(runs)?;
            self.shared.exchange.swept(read, self.grouper.partitioned_bytes() - before);
        }
        self.hand_in()?;
        self.grouper.restart(radix);
        self.grouper.resume(bypass);
        Ok(())
    }

    /// Ends this thread's input.
    pub fn finish(mut self) -> Result<Partial> {
        self.grouper.settle()?;
        let is_small = self.grouper.table().len() <= self.shared.tuning.serial_merge_groups;
        if is_small && !self.grouper.has_partitioned() || self.shared.inputs.keys.is_empty() {
            return Ok(Partial { shared: self.shared, small_table: Some(self.grouper) });
        }
        self.hand_in()?;
        Ok(Partial { shared: self.shared, small_table: None })
    }
}
