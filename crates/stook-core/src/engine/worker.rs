//! Phase 1: one thread consumes batches, and no row touches what another thread does.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::grouper::Grouper;
use super::plan::Shared;
use super::{Merge, Step, distinct};
use crate::column::conform;
use crate::partition::{Content, Radix};
use crate::{Error, Result};

/// Rows that need no hashing cost so little that they are taken several chunks at a time.
const CHUNKS_PER_SLICE: usize = 16;

/// A worker looks at the shared state once for this many chunks of rows.
const CHUNKS_PER_REPORT: usize = 64;

/// Consumes one thread's share of the input.
pub struct Worker {
    shared: Arc<Shared>,
    grouper: Box<Grouper>,
    /// A worker for each inner aggregation.
    inner: Vec<Worker>,
    unreported_rows: usize,
    reported_bytes: usize,
    sweeps_joined: usize,
}

/// Proof that a [`Worker`] has had all of its input.
pub struct Partial {
    worker: Worker,
    inner: Vec<Partial>,
}

impl Worker {
    pub(super) fn new(shared: &Arc<Shared>) -> Result<Self> {
        let grouper = Box::new(Grouper::new(shared, Some(Radix::first(&shared.tuning)))?);
        Ok(Self {
            shared: Arc::clone(shared),
            grouper,
            inner: shared.inner.iter().map(|(_, inner)| inner.worker()).collect::<Result<_>>()?,
            unreported_rows: 0,
            reported_bytes: 0,
            sweeps_joined: 0,
        })
    }

    /// Adds the rows of a batch.
    pub fn consume(&mut self, batch: &RecordBatch) -> Result<()> {
        let (shared, columns) = (Arc::clone(&self.shared), batch.num_columns());
        if columns != shared.input_width {
            return Err(Error::Invalid(format!("a batch has {columns} columns, not {}", shared.input_width)));
        }
        self.grouper.metrics.rows += batch.num_rows();
        for ((selection, _), worker) in shared.inner.iter().zip(&mut self.inner) {
            worker.consume(&selection.rows_of(batch)?)?;
        }
        // A stream of all distinct values has every group in it.
        if shared.set.reads(0) || shared.inner.iter().all(|(selection, _)| selection.filter.is_some()) {
            self.consume_stream(0, batch)?;
        }
        Ok(())
    }

    pub(super) fn consume_stream(&mut self, stream: usize, batch: &RecordBatch) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        let (content, value_columns) = match &shared.state_columns {
            Some(columns) => (Content::State, columns),
            None => (Content::Arguments(stream), &shared.set.arguments[stream]),
        };
        let (chunk_rows, workspace) = (shared.tuning.chunk_rows, &shared.pool.workspace);
        for start in (0..batch.num_rows()).step_by(CHUNKS_PER_SLICE * chunk_rows) {
            workspace.go_on()?;
            let rows = (CHUNKS_PER_SLICE * chunk_rows).min(batch.num_rows() - start);
            let slice = |column: usize| batch.column(column).slice(start, rows);
            let key = |(index, &column): (usize, &usize)| slice(if stream == 0 { column } else { index });
            let keys: Vec<_> = shared.key_columns.iter().enumerate().map(key).collect();
            let values = value_columns.iter().enumerate().map(|(argument, (column, layout))| match content {
                Content::State => conform(&slice(*column), layout),
                Content::Arguments(stream) => shared.set.readable(stream, argument, slice(*column)),
            });
            self.grouper.add_columns(&keys, rows, content, &values.collect::<Result<Vec<_>>>()?)?;

            self.unreported_rows += rows;
            // Grouping early saves nothing where the state is the rows.
            let may_sweep =
                self.grouper.has_partitioned() && !shared.set.grows() && workspace.spilled_bytes() == 0;
            if self.unreported_rows >= CHUNKS_PER_REPORT * chunk_rows && may_sweep {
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

    /// For a Partial step: the groups that have left the table, once they are many. Hot groups stay.
    /// A worker that is asked after each batch has no need to spill.
    pub fn take_cold(&mut self) -> Option<Merge> {
        let (shared, tuning) = (&self.shared, &self.shared.tuning);
        let most = match shared.set.grows() {
            true => tuning.table_bytes,
            false => (tuning.sweep_bytes / 2).min(shared.pool.workspace.budget.share() / 4),
        };
        (shared.step == Step::Partial && self.grouper.partitioned_bytes() > most).then(|| {
            shared.exchange.hand_in(Vec::new(), std::mem::take(&mut self.reported_bytes));
            Merge::of_partitions(shared, self.grouper.take_cold_partitions())
        })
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
        let inner = self.inner.drain(..).map(Self::finish).collect::<Result<Vec<_>>>()?;
        if inner.is_empty() {
            self.hand_in_unless_small()?;
        }
        Ok(Partial { worker: self, inner })
    }

    fn hand_in_unless_small(&mut self) -> Result<()> {
        self.grouper.settle()?;
        let groups = self.grouper.table().len();
        let is_small =
            groups <= self.shared.tuning.serial_merge_groups.max(1) && !self.grouper.has_partitioned();
        if is_small { Ok(()) } else { self.hand_in() }
    }
}

/// Ends phase 1. Returns the tables whose groups are too few to partition.
#[expect(clippy::vec_box, reason = "each stays in the box that it came in")]
pub(super) fn finish_all(shared: &Arc<Shared>, partials: Vec<Partial>) -> Result<Vec<Box<Grouper>>> {
    let (mut workers, mut of_inner) =
        (Vec::new(), shared.inner.iter().map(|_| Vec::new()).collect::<Vec<_>>());
    for Partial { worker, inner } in partials {
        if !Arc::ptr_eq(&worker.shared, shared) {
            return Err(Error::Invalid("a worker belongs to another aggregation".into()));
        }
        workers.push(worker);
        of_inner.iter_mut().zip(inner).for_each(|(all, partial)| all.push(partial));
    }
    distinct::feed(&shared.inner, &mut workers, of_inner)?;
    workers.into_iter().map(|mut worker| worker.hand_in_unless_small().map(|()| worker.grouper)).collect()
}
