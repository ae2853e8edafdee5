//! Drives the two phases of the core from DataFusion's tasks.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, StatisticsArgs};
use futures::StreamExt;
use futures::stream::BoxStream;
use stook_core::{Aggregation, GroupBy, Merge, Ranking, Step};

use super::Engine;
use super::feeder::Feeder;
use super::grouping_sets::GroupingSets;
use super::pipeline::Pipeline;
use crate::batch;
use crate::error::external;
use crate::scan::ScanExec;

/// The planner's guess at the rows of a join or a filter may be far too low.
const LEAST_GUESSED_ROWS: usize = 1 << 19;

/// All that an aggregation is, apart from its source.
#[derive(Debug)]
pub(super) struct Job {
    pub pipeline: Pipeline,
    pub sets: Option<GroupingSets>,
    pub group_by: GroupBy,
    /// Present if the grouping sets are rolled up from the state of this, and `group_by` merges that.
    pub finest: Option<GroupBy>,
    pub step: Step,
    pub engine: Engine,
    pub schema: SchemaRef,
    pub ranking: OnceLock<Ranking>,
}

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// One partition of the input.
pub(super) fn source(
    input: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: &Arc<TaskContext>,
    unchecked_text: Option<usize>,
) -> Result<Batches> {
    Ok(match input.downcast_ref::<ScanExec>() {
        Some(scan) => futures::stream::iter(scan.source(partition, unchecked_text)?).boxed(),
        None => input.execute(partition, Arc::clone(context))?.boxed(),
    })
}

impl Job {
    pub fn start(&self, input: &Arc<dyn ExecutionPlan>) -> Result<Aggregation> {
        let rows = input.downcast_ref::<ScanExec>().and_then(ScanExec::expected_rows);
        let rows = rows.map(|rows| rows.saturating_mul(self.sets.as_ref().map_or(1, |all| all.sets.len())));
        let guess = || {
            let statistics = StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new()).ok()?;
            statistics.num_rows.get_value().map(|&rows| rows.max(LEAST_GUESSED_ROWS))
        };
        let tuning = self.engine.tuning.clone().for_rows(rows.or_else(guess).unwrap_or(usize::MAX));
        let aggregation = self
            .group_by
            .start_within(
                &self.engine.budget,
                if self.finest.is_some() { Step::Final } else { self.step },
                tuning,
            )
            .map_err(external)?;
        rows.inspect(|&rows| aggregation.expect_rows(rows));
        Ok(aggregation)
    }

    /// A lone text key is grouped as bytes, and its UTF-8 checked once for each group, not each row.
    pub fn unchecked_text(&self) -> Option<usize> {
        let is_lone_text = self.group_by.keys.len() == 1 && self.schema.field(0).data_type().is_string();
        self.pipeline.first_output_source().filter(|_| is_lone_text)
    }

    /// If the groups' text is at fault, reads the files again to find the one that holds it.
    pub fn with_its_file(&self, error: DataFusionError, input: &Arc<dyn ExecutionPlan>) -> DataFusionError {
        match input.downcast_ref::<ScanExec>() {
            Some(scan)
                if self.unchecked_text().is_some() && error.to_string().to_lowercase().contains("utf") =>
            {
                scan.first_error().unwrap_or(error)
            }
            _ => error,
        }
    }

    /// Phase 1: consumes each of the input's partitions in a task of its own.
    pub async fn consume(
        self: Arc<Self>,
        aggregation: Aggregation,
        input: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
        time: Time,
    ) -> Result<Merge> {
        self.ranking.get().inspect(|&&ranking| aggregation.rank_by(ranking));
        let mut tasks = JoinSet::new();
        for partition in 0..input.output_partitioning().partition_count() {
            let source = source(&input, partition, &context, self.unchecked_text())?;
            let mut feeder = Feeder::new(&self, &aggregation, source, &time)?;
            tasks.spawn(async move {
                while feeder.feed().await? {}
                feeder.finish()
            });
        }
        let mut partials = Vec::new();
        while let Some(partial) = tasks.join_next().await {
            partials.push(partial.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??);
        }
        let _timer = time.timer();
        aggregation.merge(partials).map_err(external)
    }

    /// Phase 2: one thread's share of the groups.
    pub fn results(self: Arc<Self>, merge: &Merge, time: Time) -> Batches {
        let batches =
            futures::stream::unfold((self, merge.reader(), time), |(job, mut reader, time)| async move {
                // Tokio keeps the task that was woken last for the waking thread, which must give way
                // before the other threads can get work.
                tokio::task::yield_now().await;
                let timer = time.timer();
                let batch = reader
                    .next()?
                    .map_err(external)
                    .and_then(|it| batch::conformed(it.columns(), it.num_rows(), &job.schema));
                timer.done();
                Some((batch, (job, reader, time)))
            });
        batches.boxed()
    }

    /// The rows that grouping sets with no key have, over an input with no rows.
    pub fn empty_totals(&self, aggregation: &Aggregation) -> Result<Vec<RecordBatch>> {
        let Some(sets) = &self.sets else { return Ok(Vec::new()) };
        let values = aggregation.empty_group().map_err(external)?;
        let total = |keys: Vec<_>| batch::conformed(&[&keys[..], &values].concat(), 1, &self.schema);
        sets.totals()?.into_iter().map(total).collect()
    }
}
