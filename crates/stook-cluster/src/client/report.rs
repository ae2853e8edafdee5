//! `EXPLAIN ANALYZE` of a job.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::{JobStageMetrics, OperatorMetricsSet};
use datafusion::error::Result;
use datafusion::physical_plan::metrics::MetricsSet;

/// Each stage's operators, with their metrics added up over its tasks.
pub fn of(stages: Vec<JobStageMetrics>, schema: SchemaRef) -> Result<RecordBatch> {
    let mut text = String::new();
    for stage in stages {
        writeln!(text, "Stage {}: partitions={}", stage.stage_id, stage.partitions)?;
        for operator in stage.operators {
            let metrics: MetricsSet = OperatorMetricsSet { metrics: operator.metrics }
                .try_into()
                .map_err(BallistaError::into_datafusion)?;
            let metrics = metrics.aggregate_by_name().sorted_for_display().timestamps_removed();
            let indent = 2 + 2 * operator.depth as usize;
            writeln!(text, "{:indent$}{}, metrics=[{metrics}]", "", operator.operator_desc)?;
        }
    }
    let column = |text: &str| Arc::new(StringArray::from(vec![text])) as _;
    Ok(RecordBatch::try_new(schema, vec![column("Plan with Metrics"), column(&text)])?)
}
