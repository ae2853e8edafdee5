//! Phase 1: one thread consumes batches, and touches nothing that another does.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::grouper::Grouper;
use super::plan::Shared;
use crate::column::conform;
use crate::partition::{Radix, Run};
use crate::{Error, Result};

/// Consumes one thread's share of the input.
pub struct Worker {
    shared: Arc<Shared>,
    grouper: Box<Grouper>,
}

/// What one [`Worker`] has made of its batches.
pub struct Partial {
    pub(super) shared: Arc<Shared>,
    pub(super) groups: Groups,
}

pub(super) enum Groups {
    /// So few that merging them is no work worth sharing.
    Table(Box<Grouper>),
    Partitions(Vec<Vec<Run>>),
}

pub(super) fn first_radix(shared: &Shared) -> Radix {
    Radix { used: 0, bits: shared.tuning.partition_bits }
}

impl Worker {
    pub(super) fn new(shared: &Arc<Shared>) -> Result<Self> {
        Ok(Self {
            shared: Arc::clone(shared),
            grouper: Box::new(Grouper::new(shared, Some(first_radix(shared)))?),
        })
    }

    /// Adds the rows of a batch.
    pub fn consume(&mut self, batch: &RecordBatch) -> Result<()> {
        let (inputs, chunk_rows) = (&self.shared.inputs, self.shared.tuning.chunk_rows);
        if batch.num_columns() != inputs.width {
            return Err(Error::Invalid(format!(
                "a batch has {} columns, not {}",
                batch.num_columns(),
                inputs.width
            )));
        }
        self.grouper.metrics.rows += batch.num_rows();
        for start in (0..batch.num_rows()).step_by(chunk_rows) {
            let rows = chunk_rows.min(batch.num_rows() - start);
            let chunk = |column: usize| batch.column(column).slice(start, rows);
            let keys: Vec<_> = inputs.keys.iter().map(|&column| chunk(column)).collect();
            let values = inputs.values.iter().map(|(column, layout)| conform(&chunk(*column), layout));
            self.grouper.add_columns(&keys, rows, inputs.content, &values.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }

    /// Ends this thread's input.
    pub fn finish(mut self) -> Result<Partial> {
        let is_small = self.grouper.table().len() <= self.shared.tuning.serial_merge_groups;
        let groups = if is_small && !self.grouper.has_partitioned() || self.shared.inputs.keys.is_empty() {
            Groups::Table(self.grouper)
        } else {
            Groups::Partitions(self.grouper.take_partitions()?)
        };
        Ok(Partial { shared: self.shared, groups })
    }
}
