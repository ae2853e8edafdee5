//! Runs each task on threads of its own.
//!
//! Ballista cancels a task by dropping its future, but its shuffle writers work in detached ones,
//! which would run to their end. They stop with their threads.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use stook::cluster::Threads;

use crate::failure;

pub struct Engine {
    pub threads: usize,
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        output_partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let partitions =
            plan.children().iter().map(|it| it.properties().partitioning.partition_count()).sum::<usize>();
        let reads_shuffle = plan.exists(|it| Ok(it.is::<ShuffleReaderExec>()))?;
        let first_attempt = reads_shuffle.then(|| format!("/{stage}.0/"));
        let inner = DefaultExecutionEngine::new().create_query_stage_exec(
            job,
            stage,
            task,
            output_partitions,
            plan,
            work_dir,
            config,
        )?;
        Ok(Arc::new(Task {
            inner,
            first_attempt,
            reports: config.ballista_config().settings().contains_key(BALLISTA_JOB_NAME),
            threads: partitions.clamp(1, self.threads),
        }))
    }
}

#[derive(Debug)]
struct Task {
    inner: Arc<dyn QueryStageExecutor>,
    threads: usize,
    /// If it reads a shuffle: what its name has in the first attempt at its stage.
    first_attempt: Option<String>,
    /// Whether its job is an `EXPLAIN ANALYZE`, the only kind that has a name. The scheduler never
    /// ends a task whose metrics it rejects, so no other sends any.
    reports: bool,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

#[async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        if self.first_attempt.as_ref().is_some_and(|it| !context.task_id().unwrap_or_default().contains(it)) {
            return Err(DataFusionError::Execution(failure::ROLLED_BACK.into()));
        }
        let (threads, inner) = (Threads::with_network(self.threads)?, Arc::clone(&self.inner));
        let written = threads.spawn(async move { inner.execute_query_stage(task, context).await }).await;
        written.map_err(|panic| DataFusionError::ExecutionJoin(Box::new(panic)))?.map_err(failure::wrapped)
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        if self.reports { self.inner.collect_plan_metrics() } else { Vec::new() }
    }
}
