//! Drives the two phases of the core from DataFusion's tasks.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use stook_core::{Aggregation, GroupBy, Merge, Partial, Ranking, Step, Worker};

use super::Engine;
use super::grouping_sets::GroupingSets;
use super::pipeline::Pipeline;
use crate::batch;
use crate::error::external;
use crate::scan::ScanExec;

/// All that an aggregation is, apart from its source.
#[derive(Debug)]
pub(super) struct Job {
    pub pipeline: Pipeline,
    pub sets: Option<GroupingSets>,
    pub group_by: GroupBy,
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

/// One thread's part of phase 1.
pub(super) struct Feeder {
    job: Arc<Job>,
    source: Batches,
    pipeline: Pipeline,
    time: Time,
    pub worker: Worker,
    pub has_had_rows: bool,
}

impl Feeder {
    pub fn new(job: &Arc<Job>, aggregation: &Aggregation, source: Batches, time: &Time) -> Result<Self> {
        let (worker, pipeline) = (aggregation.worker().map_err(external)?, job.pipeline.clone());
        Ok(Self { job: Arc::clone(job), source, pipeline, time: time.clone(), worker, has_had_rows: false })
    }

    /// Consumes the next batch. Returns false if there is none.
    pub async fn feed(&mut self) -> Result<bool> {
        let Some(batch) = self.source.try_next().await? else { return Ok(false) };
        // Lets the task be cancelled, although a scan never waits.
        tokio::task::consume_budget().await;
        let _timer = self.time.timer();
        let (columns, rows) = self.pipeline.run(batch)?;
        self.has_had_rows |= rows > 0;
        let mut consume =
            |columns: &[_]| self.worker.consume(&batch::loose(columns, rows)?).map_err(external);
        match &self.job.sets {
            _ if rows == 0 => {}
            None => consume(&columns)?,
            Some(all) => all.sets.iter().try_for_each(|set| consume(&all.columns(set, &columns, rows)?))?,
        }
        Ok(true)
    }

    pub fn finish(self) -> Result<Partial> {
        let _timer = self.time.timer();
        self.worker.finish().map_err(external)
    }
}

impl Job {
    pub fn start(&self) -> Result<Aggregation> {
        let Engine { budget, tuning } = &self.engine;
        self.group_by.start_within(budget, self.step, tuning.clone()).map_err(external)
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
        if let Some(rows) = input.downcast_ref::<ScanExec>().and_then(ScanExec::expected_rows) {
            aggregation.expect_rows(rows.saturating_mul(self.sets.as_ref().map_or(1, |all| all.sets.len())));
        }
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
