//! The optimizer rule that puts our operator in place of DataFusion's aggregation.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use stook_core::{Ranking, Step};

use super::exec::GroupByExec;
use super::run::Job;
use super::{Engine, SharedStep, StepExec};
use crate::functions::Scalar;

/// Must run before any rule puts operators between a Partial aggregation and its Final one.
#[derive(Debug)]
pub(crate) struct UseGroupBy {
    pub engine: Engine,
    /// Whether the Partial and the Final step stay apart, for a shuffle to come between them.
    pub in_steps: bool,
}

impl PhysicalOptimizerRule for UseGroupBy {
    fn name(&self) -> &str {
        "stook_group_by"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replaced = plan.transform_up(|plan| {
            plan.downcast_ref::<SortExec>().and_then(pass_limit_down);
            let last = plan
                .downcast_ref::<AggregateExec>()
                .filter(|it| matches!(it.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned));
            let first = last.and_then(|last| last.input().downcast_ref::<AggregateExec>());
            // An endless input can be grouped only in its own order, which our operator does not keep.
            let ends = |it: &AggregateExec| !it.input().boundedness().is_unbounded();
            match first.filter(|it| *it.mode() == AggregateMode::Partial && ends(it)) {
                Some(first) => self.replace(first, config.execution.target_partitions).map(Transformed::yes),
                None => Ok(Transformed::no(plan)),
            }
        });
        Ok(replaced?.data)
    }
}

/// Tells our operator, if only projections lie between, that few of its groups will be used.
fn pass_limit_down(sort: &SortExec) -> Option<()> {
    let (count, first, mut plan) =
        (sort.fetch().filter(|_| !sort.preserve_partitioning())?, sort.expr().first(), sort.input());
    let comparable =
        first.expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| Scalar::Comparable.is(call.fun()));
    let mut column = comparable.map_or(&first.expr, |call| &call.args()[0]).downcast_ref::<Column>()?.index();
    while let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        (column, plan) =
            (projection.expr()[column].expr.downcast_ref::<Column>()?.index(), projection.input());
    }
    let job = plan
        .downcast_ref::<GroupByExec>()
        .map(|it| &it.job)
        .or(plan.downcast_ref::<StepExec>().map(|it| &it.job))?;
    let aggregate = column.checked_sub(job.group_by.keys.len())?;
    job.ranking.set(Ranking { aggregate, descending: first.options.descending, count }).ok()
}

impl UseGroupBy {
    fn replace(&self, first: &AggregateExec, threads: usize) -> Result<Arc<dyn ExecutionPlan>> {
        if self.in_steps {
            let step = |is_final| SharedStep { first: Arc::new(first.clone()), is_final, ranking: None };
            return step(true).over(step(false).over(Arc::clone(first.input()), &self.engine)?, &self.engine);
        }
        let (job, source) = Job::new(first, Step::Single, first.input(), &self.engine)?;
        let partitions = if job.group_by.keys.is_empty() { 1 } else { threads };
        Ok(Arc::new(GroupByExec::new(Arc::new(job), source, partitions)?))
    }
}
