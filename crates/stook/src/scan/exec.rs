//! The operator that reads files.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, Float64Type};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties, StatisticsArgs,
};
use stook_scan::{Morsel, MorselReader, ParquetTable, ReadOptions};

use super::FileTable;
use crate::batch;
use crate::error::external;

#[derive(Debug)]
pub(crate) struct ScanExec {
    table: Arc<ParquetTable>,
    columns: Arc<[usize]>,
    morsels: Arc<[Morsel]>,
    row_groups: usize,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn new(
        table: &FileTable,
        columns: Vec<usize>,
        row_groups: &[Morsel],
        threads: usize,
    ) -> Result<Self> {
        let morsels = Morsel::split(row_groups, threads);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(table.schema.project(&columns)?)),
            Partitioning::UnknownPartitioning(threads.min(morsels.len()).max(1)),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            table: Arc::clone(&table.files),
            columns: columns.into(),
            morsels: morsels.into(),
            row_groups: row_groups.len(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub fn rows(&self) -> usize {
        self.morsels.iter().map(Morsel::rows).fold(0, usize::saturating_add)
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// One source for each partition, whose columns keep the layouts that they were decoded in.
    /// The sources take morsels from one queue, so a slow thread holds no other up.
    pub fn sources(
        &self,
        unchecked_text: Option<usize>,
    ) -> Vec<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let options = ReadOptions { unchecked_text, ..ReadOptions::default() };
        let next = Arc::new(AtomicUsize::new(0));
        let source = |partition| {
            let next = Arc::clone(&next);
            self.read(
                partition,
                options,
                std::iter::repeat_with(move || next.fetch_add(1, Ordering::Relaxed)),
            )
        };
        (0..self.partitions()).map(source).collect()
    }

    fn read<I: Iterator<Item = usize> + Send>(
        &self,
        partition: usize,
        options: ReadOptions,
        mut turns: I,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<I> {
        let (table, columns, morsels) =
            (Arc::clone(&self.table), Arc::clone(&self.columns), Arc::clone(&self.morsels));
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let time = MetricBuilder::new(&self.metrics).elapsed_compute(partition);
        let mut reader: Option<MorselReader> = None;
        std::iter::from_fn(move || {
            let _timer = time.timer();
            loop {
                if let Some(batch) = reader.as_mut().and_then(Iterator::next) {
                    return Some(batch.inspect(|batch| rows.add(batch.num_rows())).map_err(external));
                }
                match table.read(morsels.get(turns.next()?)?, &columns, options) {
                    Ok(opened) => reader = Some(opened),
                    Err(error) => return Some(Err(external(error))),
                }
            }
        })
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
        let (read, all) = (self.row_groups, self.table.row_groups().len());
        write!(
            f,
            "StookScan: columns=[{}], row_groups={read} of {all}, morsels={}",
            columns.join(", "),
            self.morsels.len()
        )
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
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let batches = self
            .read(partition, ReadOptions::default(), (partition..).step_by(self.partitions()))
            .map(move |batch| {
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
        let rows = self.rows();
        let share = if args.partition().is_some() { rows / self.partitions() } else { rows };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(share))))
    }
}
