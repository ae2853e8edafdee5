//! The operator that reads a table.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, Float64Type, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties, StatisticsArgs,
};

use super::{Batches, Pass, Rows, SharedScan};
use crate::batch;
use crate::query::Control;
use crate::rounds::Rounds;

/// Fewer rows than this are not worth another thread.
const ROWS_PER_THREAD: usize = 1 << 16;

/// Its partitions take work from one queue, so a slow thread holds no other up.
pub(crate) struct ScanExec {
    rows: Arc<dyn Rows>,
    passes: Rounds<Pass>,
    control: Arc<Control>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// The threads that so many rows are worth. Under a small limit one reads, so that the rows are the table's first.
pub(super) fn threads_for(rows: Option<usize>, state: &dyn Session) -> usize {
    rows.map_or(usize::MAX, |rows| rows.div_ceil(ROWS_PER_THREAD))
        .clamp(1, state.config().target_partitions())
}

impl ScanExec {
    pub(super) fn new(rows: Arc<dyn Rows>, schema: SchemaRef, partitions: usize) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            rows,
            control: Arc::default(),
            passes: Rounds::new(partitions),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// Lets the query that `state` plans count its rows and cancel it.
    pub(super) fn watched_by(self, state: &dyn Session) -> Self {
        let control = state.config().get_extension::<Control>().unwrap_or_default();
        control.expect_rows(self.expected_rows());
        Self { control, ..self }
    }

    /// What it reads, if that is for a cluster.
    pub fn shared(&self) -> Option<&SharedScan> {
        self.rows.shares().map(|shares| &shares.scan)
    }

    pub fn expected_rows(&self) -> Option<usize> {
        self.rows.expected_rows()
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// A partition's batches, whose columns keep the layouts that they were decoded in.
    pub fn source(&self, partition: usize, unchecked_text: Option<usize>) -> Result<Batches> {
        let pass = self.passes.join(partition, |_| Ok(self.rows.pass(unchecked_text)))?;
        Ok(self.counted(partition, pass()))
    }

    /// Reads every row once more, with all text checked.
    pub fn first_error(&self) -> Option<DataFusionError> {
        self.counted(0, self.rows.pass(None)()).find_map(Result::err)
    }

    fn counted(&self, partition: usize, mut batches: Batches) -> Batches {
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let (time, control) =
            (MetricBuilder::new(&self.metrics).elapsed_compute(partition), Arc::clone(&self.control));
        Box::new(std::iter::from_fn(move || {
            let _timer = time.timer();
            Some(batches.next()?.and_then(|batch| {
                rows.add(batch.num_rows());
                control.count_rows(batch.num_rows()).map(|()| batch)
            }))
        }))
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

/// The joins that DataFusion makes of correlated subqueries compare a NaN by its bits.
fn with_one_nan(column: &ArrayRef) -> ArrayRef {
    fn replace<T: ArrowPrimitiveType>(column: &ArrayRef, nan: T::Native) -> Option<ArrayRef> {
        let floats = column.as_primitive_opt::<T>()?;
        Some(Arc::new(
            floats.unary::<_, T>(|value| if value.partial_cmp(&value).is_some() { value } else { nan }),
        ))
    }
    replace::<Float64Type>(column, f64::NAN)
        .or_else(|| replace::<Float32Type>(column, f32::NAN))
        .unwrap_or(Arc::clone(column))
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let columns: Vec<_> = schema.fields.iter().map(|field| field.name().as_str()).collect();
        write!(f, "StookScan: columns=[{}], {}", columns.join(", "), self.rows.describe())
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "StookScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.rows.shares().map(|shares| &shares.source).into_iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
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
        match self.rows.shares() {
            Some(shares) => shares.scan.clone().over(Arc::clone(&children[0]), &shares.surroundings),
            None => Ok(self),
        }
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let batches = self.source(partition, None)?.map(move |batch| {
            let batch = batch.and_then(|it| batch::conformed(it.columns(), it.num_rows(), &schema))?;
            batch::conformed(
                &batch.columns().iter().map(with_one_nan).collect::<Vec<_>>(),
                batch.num_rows(),
                &schema,
            )
        });
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::iter(batches),
        ))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let parts = if args.partition().is_some() { self.partitions() } else { 1 };
        let rows = self.expected_rows().map_or(Precision::Absent, |rows| Precision::Inexact(rows / parts));
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
