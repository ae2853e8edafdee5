//! The optimizer rule that puts our operator in place of DataFusion's aggregation.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PhysicalExpr};
use stook_core::{Aggregate, Budget, GroupBy, Ranking, Tuning};

use super::adapter;
use super::exec::GroupByExec;
use super::grouping_sets::GroupingSets;
use super::pipeline::Pipeline;
use super::run::Job;
use crate::functions::Scalar;

/// Must run before any rule puts operators between a Partial aggregation and its Final one.
#[derive(Debug)]
pub(crate) struct UseGroupBy {
    pub tuning: Tuning,
    pub budget: Arc<Budget>,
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
                Some(first) => Ok(Transformed::yes(self.replace(
                    first,
                    plan.as_ref(),
                    config.execution.target_partitions,
                )?)),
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
    let job = &plan.downcast_ref::<GroupByExec>()?.job;
    let aggregate = column.checked_sub(job.group_by.keys.len())?;
    job.ranking.set(Ranking { aggregate, descending: first.options.descending, count }).ok()
}

impl UseGroupBy {
    fn replace(
        &self,
        first: &AggregateExec,
        last: &dyn ExecutionPlan,
        threads: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, input_schema) = (last.schema(), first.input().schema());
        let key_fields = &schema.fields[..schema.fields.len() - first.aggr_expr().len()];
        let mut columns = Columns {
            exprs: first.group_expr().input_exprs(),
            fields: key_fields.to_vec(),
            keys: key_fields.len(),
            schema: &input_schema,
        };
        let mut aggregates = Vec::new();
        for (call, filter) in first.aggr_expr().iter().zip(first.filter_expr()) {
            let (function, arguments) = adapter::function_of(call, &input_schema)?;
            aggregates.push(Aggregate {
                name: call.name().into(),
                function,
                arguments: arguments
                    .iter()
                    .map(|argument| columns.add(argument, filter.as_ref()))
                    .collect::<Result<_>>()?,
                filter: filter.as_ref().map(|filter| columns.add(filter, None)).transpose()?,
            });
        }
        let (pipeline, source) = Pipeline::new(&columns.exprs, first.input())?;
        let sets =
            first.group_expr().has_grouping_set().then(|| GroupingSets::new(first.group_expr(), key_fields));
        let group_by = GroupBy {
            input: Arc::new(Schema::new(columns.fields)),
            keys: (0..key_fields.len()).collect(),
            aggregates,
        };
        let job = Job {
            pipeline,
            sets: sets.transpose()?,
            group_by,
            tuning: self.tuning.clone(),
            budget: Arc::clone(&self.budget),
            schema: Arc::clone(&schema),
            ranking: Default::default(),
        };
        let partitions = if key_fields.is_empty() { 1 } else { threads };
        Ok(Arc::new(GroupByExec::new(Arc::new(job), source, partitions)?))
    }
}

/// The columns that the core is given: the keys, then whatever the aggregates read.
struct Columns<'a> {
    /// The key that names a grouping set has a field but no expression.
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    keys: usize,
    schema: &'a Schema,
}

impl Columns<'_> {
    /// The index of the column for `expr`, which is evaluated only where `filter` holds.
    fn add(&mut self, expr: &Arc<dyn PhysicalExpr>, filter: Option<&Arc<dyn PhysicalExpr>>) -> Result<usize> {
        let expr = match filter {
            Some(filter) if !expr.children().is_empty() => datafusion::physical_expr::expressions::case(
                None,
                vec![(Arc::clone(filter), Arc::clone(expr))],
                None,
            )?,
            _ => Arc::clone(expr),
        };
        // Keys are not shared with arguments: a grouping set blanks a key but not its aggregates.
        let arguments = &self.exprs[self.exprs.len() - (self.fields.len() - self.keys)..];
        let is_volatile = datafusion::physical_expr_common::physical_expr::is_volatile(&expr);
        if let Some(known) = arguments.iter().position(|known| known.eq(&expr)).filter(|_| !is_volatile) {
            return Ok(self.keys + known);
        }
        self.fields.push(expr.return_field(self.schema)?);
        self.exprs.push(expr);
        Ok(self.fields.len() - 1)
    }
}
