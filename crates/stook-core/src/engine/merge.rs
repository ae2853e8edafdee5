//! Phase 2: threads take partitions, group each in a table of its own, and stream the groups out.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};

use super::giant::Giant;
use super::grouper::Grouper;
use super::plan::Shared;
use super::queue::Queue;
use super::ranking::Best;
use super::worker::{self, Partial};
use super::{Metrics, Step};
use crate::Result;
use crate::column::{slice_all, take_all};
use crate::partition::{Partition, Radix};

/// Partitions take no more of a hash's bits than these; a table's slots take the others.
const PARTITION_HASH_BITS: u32 = 40;
/// A partition that overfills a table is rarely many times too large.
const SPLIT_BITS: u32 = 6;

/// The most rows in a result batch, and the size past which its keys end it early.
const BATCH_ROWS: u32 = 32768;
const BATCH_KEY_BYTES: usize = 64 << 20;

/// The groups of all workers, waiting to be read. Clones share the work.
#[derive(Clone)]
pub struct Merge {
    shared: Arc<Shared>,
    tasks: Arc<Queue<Task>>,
}

/// Every row of some groups.
enum Task {
    Table(Box<Grouper>),
    Runs { runs: Partition, bits_used: u32 },
}

impl Merge {
    pub(super) fn new(shared: &Arc<Shared>, partials: Vec<Partial>) -> Result<Self> {
        let mut tables = worker::finish_all(shared, partials)?;
        tables.sort_by_key(|it| it.table().len());
        // The largest takes in the others.
        let mut small = match tables.pop().filter(|it| !it.table().groups().is_empty()) {
            Some(largest) => largest,
            None => Box::new(Grouper::new(shared, Some(Radix::first(&shared.tuning)))?),
        };
        if shared.key_columns.is_empty() {
            // With no key there is one group even if there is no row.
            small.add_null_group();
        }
        for mut table in tables {
            small.absorb(&mut table)?;
        }
        small.report();
        if shared.exchange.is_empty() && !small.has_partitioned() {
            return Ok(Self {
                shared: Arc::clone(shared),
                tasks: Arc::new(Queue::new(vec![Task::Table(small)])),
            });
        }
        shared.exchange.hand_in(small.take_partitions()?, 0);
        Ok(Self::of_partitions(shared, shared.exchange.take_all()))
    }

    pub(super) fn of_partitions(shared: &Arc<Shared>, partitions: Vec<Partition>) -> Self {
        let tasks = tasks_of(shared, partitions, Radix::first(&shared.tuning));
        Self { shared: Arc::clone(shared), tasks: Arc::new(Queue::new(tasks)) }
    }

    /// A source of result batches, for one thread. Each group comes from exactly one reader.
    pub fn reader(&self) -> Reader {
        Reader { merge: self.clone(), grouper: None, unread: 0..0, values: Vec::new(), best: Best::default() }
    }

    fn batch(&self, mut columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        for &key in self.shared.shown_keys.iter().rev() {
            columns.swap_remove(key);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.shared.schema), columns, &options)?)
    }
}

/// Joins small partitions into tasks. The most promising, or else the largest, comes last, to be started first.
fn tasks_of(shared: &Shared, partitions: Vec<Partition>, radix: Radix) -> Vec<Task> {
    let mut tasks: Vec<(usize, Partition)> = Vec::new();
    let mut metrics = Metrics::default();
    for runs in partitions.into_iter().filter(|runs| !runs.is_empty()) {
        metrics.partitions += 1;
        let bytes = runs.bytes();
        match tasks.last_mut() {
            Some((total, task)) if *total + bytes <= shared.tuning.task_bytes => {
                *total += bytes;
                task.append(runs);
            }
            _ => tasks.push((bytes, runs)),
        }
    }
    shared.report(metrics);
    tasks.sort_by_key(|(bytes, runs)| (runs.most_rows(), *bytes));
    tasks.into_iter().map(|(_, runs)| Task::Runs { runs, bits_used: radix.used + radix.bits }).collect()
}

/// Yields result batches until no partition is left.
pub struct Reader {
    merge: Merge,
    /// Holds the keys of the task being read.
    grouper: Option<Box<Grouper>>,
    unread: Range<u32>,
    values: Vec<ArrayRef>,
    best: Best,
}

impl Reader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.unread.is_empty() {
            let tasks = Arc::clone(&self.merge.tasks);
            let Some((task, running)) = tasks.take() else {
                self.merge.shared.pool.release();
                self.grouper = None;
                return Ok(None);
            };
            if let Some(giant) = self.run(task)? {
                drop(running);
                return self.merge.batch(giant.finish(&self.merge.shared)?, 1).map(Some);
            }
        }
        let grouper = self.grouper.as_mut().expect("a task has run");
        let (shared, start) = (&self.merge.shared, self.unread.start);
        let groups = grouper.table().leading(start..self.unread.end.min(start + BATCH_ROWS), BATCH_KEY_BYTES);
        let rows = groups.len();
        self.unread.start = groups.end;
        let contenders =
            shared.ranking.get().map(|&ranking| self.best.contenders(ranking, &self.values, groups.clone()));
        let (keys, values) = match contenders.transpose()?.flatten().filter(|few| few.len() < rows / 2) {
            Some(few) => (grouper.table().keys_of(&few), take_all(&self.values, &few)?),
            None => (grouper.table().keys_in(groups), slice_all(&self.values, start as usize, rows)),
        };
        shared.report(Metrics { groups: rows, ..Metrics::default() });
        self.merge.batch([shared.codec.decode(&keys)?, values].concat(), keys.rows).map(Some)
    }

    /// Groups a task's rows. Leaves either groups to read, or smaller tasks in the queue and perhaps a giant.
    fn run(&mut self, task: Task) -> Result<Option<Giant>> {
        let shared = &self.merge.shared;
        let grouper = match task {
            Task::Table(grouper) => self.grouper.insert(grouper),
            Task::Runs { runs, .. }
                if shared.ranked_count().is_some() && self.best.beats(runs.most_rows()) =>
            {
                shared.report(Metrics { skipped_partitions: 1, ..Metrics::default() });
                return Ok(None);
            }
            Task::Runs { runs, bits_used } => {
                let radix = Radix { used: bits_used, bits: SPLIT_BITS.min(shared.tuning.partition_bits) };
                let grouper = match &mut self.grouper {
                    Some(grouper) => grouper,
                    none => none.insert(Box::new(Grouper::new(shared, None)?)),
                };
                grouper.restart(Some(radix).filter(|radix| radix.used + radix.bits <= PARTITION_HASH_BITS));
                grouper.add_runs(runs)?;
                if grouper.has_overflowed() {
                    grouper.metrics.splits += 1;
                    let tasks = tasks_of(shared, grouper.take_partitions()?, radix);
                    self.merge.tasks.add(tasks);
                    return Ok(grouper.take_giant());
                }
                grouper
            }
        };
        self.values = match shared.step {
            Step::Partial => grouper.take_state()?,
            Step::Single | Step::Final => grouper.take_results()?,
        };
        self.unread = grouper.table().groups();
        Ok(None)
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.next_batch();
        if batch.is_err() {
            // The table is in no state to go on.
            (self.grouper, self.unread) = (None, 0..0);
        }
        batch.transpose()
    }
}
