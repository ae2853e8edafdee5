//! The operator, as DataFusion's planner and `EXPLAIN` see it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, EvaluationType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
    StatisticsArgs,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use stook_core::{Aggregation, Merge, Metrics};

use super::run::Job;
use crate::query::Control;
use crate::rounds::Rounds;
use crate::scan::ScanExec;

type Phase1 = Shared<BoxFuture<'static, Result<Merge, Arc<DataFusionError>>>>;

/// Reads all of its input's partitions. Its own partitions share the groups out in no fixed way.
#[derive(Debug)]
pub(super) struct GroupByExec {
    pub job: Arc<Job>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    /// That of the first execution.
    aggregation: Aggregation,
    /// Started by whichever partition is executed first.
    phase1: Rounds<(Aggregation, Phase1)>,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupByExec {
    pub fn new(job: Arc<Job>, input: Arc<dyn ExecutionPlan>, partitions: usize) -> Result<Self> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&job.schema)),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let properties = properties
            .with_scheduling_type(SchedulingType::Cooperative)
            .with_evaluation_type(EvaluationType::Eager);
        Ok(Self {
            aggregation: job.start(&input)?,
            job,
            input,
            properties: Arc::new(properties),
            phase1: Rounds::new(partitions),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

/// An operator's metrics, and the counts of the aggregations that it has run.
pub(super) fn with_counts(
    own: &ExecutionPlanMetricsSet,
    runs: impl IntoIterator<Item = Metrics>,
) -> MetricsSet {
    let (counts, mut core) = (ExecutionPlanMetricsSet::new(), Metrics::default());
    runs.into_iter().for_each(|run| core += run);
    for (name, count) in [
        ("input_rows", core.rows),
        ("groups", core.groups),
        ("direct_rows", core.direct_rows),
        ("flushes", core.flushes),
        ("bypassed_rows", core.bypassed_rows),
        ("partitions", core.partitions),
        ("swept_partitions", core.swept_partitions),
        ("skipped_partitions", core.skipped_partitions),
        ("splits", core.splits),
        ("giants", core.giants),
        ("spilled_bytes", core.spilled_bytes),
        ("memory_bytes", core.memory),
    ] {
        MetricBuilder::new(&counts).global_counter(name).add(count);
    }
    let mut all = own.clone_inner();
    counts.clone_inner().iter().for_each(|metric| all.push(Arc::clone(metric)));
    all
}

impl DisplayAs for GroupByExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.job.describe(&format!("key_kind={}", self.aggregation.key_kind())))?;
        self.job.pipeline.filters.iter().try_for_each(|filter| write!(f, ", filter={filter}"))
    }
}

impl ExecutionPlan for GroupByExec {
    fn name(&self) -> &str {
        "StookGroupBy"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        // Our scan has already made all the morsels that pay, and must stay our direct child.
        vec![!self.input.is::<ScanExec>()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let partitions = self.properties.partitioning.partition_count();
        Ok(Arc::new(Self::new(Arc::clone(&self.job), Arc::clone(&children[0]), partitions)?))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let metric = || MetricBuilder::new(&self.metrics);
        let job = Arc::clone(&self.job);
        let (aggregation, phase1) = self.phase1.join(partition, |round| {
            let aggregation = if round == 0 { self.aggregation.clone() } else { job.start(&self.input)? };
            context.session_config().get_extension::<Control>().inspect(|control| control.add(&aggregation));
            let time = metric().subset_time("phase1_time", partition);
            let consume =
                Arc::clone(&job).consume(aggregation.clone(), Arc::clone(&self.input), context, time);
            Ok((aggregation, consume.map_err(Arc::new).boxed().shared()))
        })?;
        let (time, rows) = (metric().subset_time("phase2_time", partition), metric().output_rows(partition));
        let batches = phase1.map(move |merge| -> Result<_> {
            let merge = merge.map_err(DataFusionError::Shared)?;
            let totals = if partition == 0 && aggregation.metrics().rows == 0 {
                job.empty_totals(&aggregation)?
            } else {
                Vec::new()
            };
            Ok(job.results(&merge, time).chain(futures::stream::iter(totals).map(Ok)))
        });
        let batches = batches.try_flatten_stream().inspect_ok(move |batch| rows.add(batch.num_rows()));
        let (job, input) = (Arc::clone(&self.job), Arc::clone(&self.input));
        let batches = batches.map_err(move |error| job.with_its_file(error, &input));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(with_counts(&self.metrics, [self.aggregation.metrics()]))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = if self.job.group_by.keys.is_empty() {
            Precision::Exact(1)
        } else {
            inputs[0].num_rows.to_inexact()
        };
        Ok(Arc::new(Statistics::new_unknown(&self.job.schema).with_num_rows(rows)))
    }
}
