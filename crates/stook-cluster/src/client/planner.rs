//! Plans a query for the cluster.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::config::{
    BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, BALLISTA_JOB_NAME, BALLISTA_SHUFFLE_COMPRESSION_CODEC,
};
use ballista_core::serde::protobuf::KeyValuePair;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::streaming::StreamingTableExec;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use super::job::Scheduler;
use super::portable;
use super::remote::Remote;

/// Compressing a shuffle takes longer than grouping its rows.
const BALLISTA_SETTINGS: [(&str, &str); 2] =
    [(BALLISTA_SHUFFLE_COMPRESSION_CODEC, "none"), (BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, "500")];

#[derive(Debug)]
pub struct Planner {
    pub scheduler: Arc<Scheduler>,
    pub temp_dir: PathBuf,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let state = session.as_any().downcast_ref::<SessionState>().expect("the state of a stook session");
        let state = &self.for_cluster(state.clone()).await?;
        let query = match plan {
            // These change or show what is in the client's memory.
            LogicalPlan::Explain(_) | LogicalPlan::Dml(_) => {
                return DefaultPhysicalPlanner::default().create_physical_plan(plan, state).await;
            }
            LogicalPlan::Analyze(analyze) => &analyze.input,
            query => query,
        };
        portable::check(query, state)?;
        let query = portable::rewrite(self.without_subqueries(query.clone(), state).await?, state)?;
        let physical = DefaultPhysicalPlanner::default().create_physical_plan(&query, state).await?;
        let is_report = matches!(plan, LogicalPlan::Analyze(_));
        let schema = if is_report { Arc::clone(plan.schema().inner()) } else { physical.schema() };
        let own = state
            .config_options()
            .entries()
            .into_iter()
            .map(|it| KeyValuePair { key: it.key, value: it.value });
        let more =
            BALLISTA_SETTINGS.into_iter().chain(is_report.then_some((BALLISTA_JOB_NAME, "EXPLAIN ANALYZE")));
        let more = more.map(|(key, value)| KeyValuePair { key: key.into(), value: Some(value.into()) });
        let remote = Remote {
            scheduler: Arc::clone(&self.scheduler),
            plan: portable::encode(physical, state)?,
            settings: own.chain(more).collect(),
            schema: Arc::clone(&schema),
            temp_dir: self.temp_dir.clone(),
            is_report,
        };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(remote)], None, [], false, None)?))
    }
}

impl Planner {
    async fn for_cluster(&self, mut state: SessionState) -> Result<SessionState> {
        let scheduler = Arc::clone(&self.scheduler);
        let threads = self.scheduler.online(async move { scheduler.threads().await }).await?;
        let options = state.config_mut().options_mut();
        options.execution.target_partitions = threads;
        // Tasks share no memory, so none can take rows or hints from another.
        options.optimizer.enable_round_robin_repartition = false;
        options.optimizer.enable_dynamic_filter_pushdown = false;
        options.optimizer.enable_join_dynamic_filter_pushdown = false;
        options.optimizer.enable_topk_dynamic_filter_pushdown = false;
        options.optimizer.hash_join_single_partition_threshold = 0;
        options.optimizer.hash_join_single_partition_threshold_rows = 0;
        Ok(state)
    }

    /// Runs each scalar subquery as a job of its own, and puts its value in its place.
    async fn without_subqueries(&self, plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
        let mut values = HashMap::new();
        plan.apply(|node| {
            node.apply_expressions(|expr| {
                expr.apply(|expr| {
                    if let Expr::ScalarSubquery(inner) = expr
                        && inner.outer_ref_columns.is_empty()
                    {
                        values.insert(Arc::clone(&inner.subquery), ScalarValue::Null);
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        for (subquery, value) in &mut values {
            let mut batches =
                collect(self.create_physical_plan(subquery, state).await?, state.task_ctx()).await?;
            batches.retain(|batch| batch.num_rows() > 0);
            *value = match &batches[..] {
                [] => subquery.schema().field(0).data_type().try_into()?,
                [only] if only.num_rows() == 1 => ScalarValue::try_from_array(only.column(0), 0)?,
                _ => return exec_err!("Scalar subquery returned more than one row"),
            };
        }
        let with_value = |expr: Expr| match &expr {
            Expr::ScalarSubquery(inner) if let Some(value) = values.get(&inner.subquery) => {
                Ok(Transformed::yes(Expr::Literal(value.clone(), None)))
            }
            _ => Ok(Transformed::no(expr)),
        };
        let replaced = plan.transform_up(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr.transform_down(with_value)?.update_data(|expr| name.restore(expr)))
            })
        });
        Ok(replaced?.data)
    }
}
