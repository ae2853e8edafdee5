//! The Partial or the Final step of an aggregation, on a cluster. Each partition is grouped apart.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Distribution, EquivalenceProperties};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements,
    Partitioning, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use stook_core::{Aggregation, Ranking, Step};

use super::Engine;
use super::exec::with_counts;
use super::feeder::Feeder;
use super::run::{self, Job};
use crate::error::external;

/// What an executor must know to run one step of an aggregation.
#[derive(Clone, Debug)]
pub struct SharedStep {
    /// DataFusion's Partial aggregation, as a description. Only the schema of its input counts.
    pub first: Arc<AggregateExec>,
    /// Whether the step merges the state that the other makes.
    pub is_final: bool,
    /// Which groups will be used, if few.
    pub ranking: Option<Ranking>,
}

impl SharedStep {
    pub(crate) fn over(
        self,
        input: Arc<dyn ExecutionPlan>,
        engine: &Engine,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let step = if self.is_final { Step::Final } else { Step::Partial };
        let (job, source) = Job::new(&self.first, step, &input, engine)?;
        self.ranking.map(|ranking| job.ranking.set(ranking));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&job.schema)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Arc::new(StepExec {
            job: Arc::new(job),
            first: self.first,
            input,
            source,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            runs: Mutex::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

#[derive(Debug)]
pub(crate) struct StepExec {
    pub(super) job: Arc<Job>,
    first: Arc<AggregateExec>,
    input: Arc<dyn ExecutionPlan>,
    /// What it really reads. The filters and projections stay in the plan, to travel with it.
    source: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    runs: Mutex<Vec<Aggregation>>,
    metrics: ExecutionPlanMetricsSet,
}

impl StepExec {
    pub fn shared(&self) -> SharedStep {
        let (is_final, ranking) = (self.job.step == Step::Final, self.job.ranking.get().copied());
        SharedStep { first: Arc::clone(&self.first), is_final, ranking }
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.job.describe(&format!("step={:?}", self.job.step)))
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "StookGroupBy"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let (keys, schema) = (&self.job.group_by.keys, self.input.schema());
        let column = |&key: &usize| Arc::new(Column::new(schema.field(key).name(), key)) as _;
        InputDistributionRequirements::new(vec![match self.job.step {
            Step::Final if keys.is_empty() => Distribution::SinglePartition,
            Step::Final => Distribution::KeyPartitioned(keys.iter().map(column).collect()),
            _ => Distribution::UnspecifiedDistribution,
        }])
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
        self.shared().over(Arc::clone(&children[0]), &self.job.engine)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (job, aggregation) = (Arc::clone(&self.job), self.job.start(&self.source)?);
        job.ranking.get().inspect(|&&ranking| aggregation.rank_by(ranking));
        self.runs.lock().unwrap_or_else(PoisonError::into_inner).push(aggregation.clone());
        let metric = || MetricBuilder::new(&self.metrics);
        let (time, rows) = (metric().subset_time("phase2_time", partition), metric().output_rows(partition));
        let source = run::source(&self.source, partition, &context, job.unchecked_text())?;
        let feeder =
            Feeder::new(&job, &aggregation, source, &metric().subset_time("phase1_time", partition))?;
        let rounds = stream::try_unfold(Some(feeder), move |feeder| {
            let (job, aggregation, time) = (Arc::clone(&job), aggregation.clone(), time.clone());
            async move {
                let Some(mut feeder) = feeder else { return Result::<_>::Ok(None) };
                while feeder.feed().await? {
                    if let Some(cold) = feeder.worker.take_cold() {
                        return Ok(Some((job.results(&cold, time), Some(feeder))));
                    }
                }
                let totals = if feeder.has_had_rows { Vec::new() } else { job.empty_totals(&aggregation)? };
                let merge = aggregation.merge(vec![feeder.finish()?]).map_err(external)?;
                Ok(Some((job.results(&merge, time).chain(stream::iter(totals).map(Ok)).boxed(), None)))
            }
        });
        let (job, source) = (Arc::clone(&self.job), Arc::clone(&self.source));
        let batches = rounds.try_flatten().inspect_ok(move |batch| rows.add(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.map_err(move |error| job.with_its_file(error, &source)),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        Some(with_counts(&self.metrics, runs.iter().map(Aggregation::metrics)))
    }
}
