//! DISTINCT as a grouping of its own, so that it partitions and spills as any other.
//!
//! An inner aggregation groups the input by the keys and the arguments. Its groups then reach the
//! outer one as another stream of rows, which only the aggregates of those arguments read.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;

use super::{Aggregate, Aggregation, GroupBy, Partial, Worker};
use crate::aggregate::position_or_push;
use crate::{Result, conform};

/// What an inner aggregation groups.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Selection {
    /// The outer keys, then the arguments.
    columns: Vec<usize>,
    pub filter: Option<usize>,
    /// Whether it counts the rows of each group.
    counts: bool,
}

impl Selection {
    pub fn group_by(&self, outer: &GroupBy) -> Result<GroupBy> {
        let input = Arc::new(outer.input.project(&self.columns)?);
        let inner = GroupBy { input, keys: (0..self.columns.len()).collect(), aggregates: Vec::new() };
        if self.counts { inner.aggregate("count", &[]) } else { Ok(inner) }
    }

    pub fn rows_of(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let selected = batch.project(&self.columns)?;
        let Some(filter) = self.filter else { return Ok(selected) };
        Ok(filter_record_batch(&selected, conform(batch.column(filter), &DataType::Boolean)?.as_boolean())?)
    }
}

/// The number of the stream that an aggregate reads, and what it computes from that stream.
/// Stream 0 is the input, and each later one comes from one of `selections`.
pub(super) fn route(
    aggregate: &Aggregate,
    keys: &[usize],
    selections: &mut Vec<Selection>,
) -> (usize, Aggregate) {
    let Some(of_distinct) = &aggregate.function.of_distinct else { return (0, aggregate.clone()) };
    let mut distinct = Vec::new();
    let place = |&column: &usize| keys.len() + position_or_push(&mut distinct, column);
    let mut arguments: Vec<_> = aggregate.arguments.iter().map(place).collect();
    if of_distinct.counts {
        arguments.extend([keys.len() + 1, keys.len()]);
    }
    let selection = Selection {
        columns: [keys, &distinct].concat(),
        filter: aggregate.filter,
        counts: of_distinct.counts,
    };
    let (name, function) = (aggregate.name.clone(), of_distinct.function.clone());
    (1 + position_or_push(selections, selection), Aggregate { name, function, arguments, filter: None })
}

/// Gives the groups of each inner aggregation to the outer workers, on a thread for each of those.
pub(super) fn feed(
    inner: &[(Selection, Aggregation)],
    workers: &mut [Worker],
    partials: Vec<Vec<Partial>>,
) -> Result<()> {
    for (index, ((_, aggregation), partials)) in inner.iter().zip(partials).enumerate() {
        let merge = aggregation.merge(partials)?;
        let drain = |worker: &mut Worker| {
            merge.reader().try_for_each(|batch| worker.consume_stream(1 + index, &batch?))
        };
        let Some((ours, others)) = workers.split_first_mut() else { break };
        std::thread::scope(|scope| {
            let threads: Vec<_> = others.iter_mut().map(|worker| scope.spawn(|| drain(worker))).collect();
            let join = |thread: std::thread::ScopedJoinHandle<_>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            drain(ours).and_then(|()| threads.into_iter().try_for_each(join))
        })?;
    }
    Ok(())
}
