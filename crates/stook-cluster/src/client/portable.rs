//! Rewrites a plan so that it means the same once it has been encoded and cut into tasks, and refuses
//! one that would not.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, ScalarValue};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableScanBuilder};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};

use crate::codec::Codec;
use crate::failure;

fn refusal(what: &str) -> DataFusionError {
    failure::outside(format!("{what} cannot run on a cluster"))
}

/// Refuses what DataFusion cannot encode, or would encode as something else.
pub fn check(plan: &LogicalPlan, state: &SessionState) -> Result<()> {
    if state.config_options().execution.time_zone.as_deref() != Some("UTC") {
        return Err(refusal("a session with a time zone other than UTC"));
    }
    let rows = |limit: &Option<Box<Expr>>| match limit.as_deref().and_then(Expr::as_literal) {
        Some(ScalarValue::Int64(Some(rows))) => *rows,
        _ => 0,
    };
    let check_expr = |expr: &Expr| match expr {
        Expr::WindowFunction(call) if call.params.filter.is_some() => Err(refusal("FILTER in a window")),
        Expr::WindowFunction(call) if call.params.null_treatment == Some(NullTreatment::IgnoreNulls) => {
            Err(refusal("IGNORE NULLS in a window"))
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    let check_node = |node: &LogicalPlan| match node {
        LogicalPlan::Limit(limit)
            if rows(&limit.skip).saturating_add(rows(&limit.fetch)) > u32::MAX.into() =>
        {
            Err(refusal("a LIMIT and OFFSET of 2^32 rows or more"))
        }
        LogicalPlan::RecursiveQuery(_) => Err(refusal("WITH RECURSIVE")),
        _ => node.apply_expressions(|expr| expr.apply(check_expr)),
    };
    plan.apply(check_node).map(drop)
}

pub fn rewrite(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let is_distinct = |call: &Expr| matches!(call, Expr::AggregateFunction(call) if call.params.distinct);
    let rewritten = plan.transform_up(|node| match &node {
        // As keys, distinct values are spread over the cluster, and not gathered as the state of a group.
        LogicalPlan::Aggregate(all) if all.aggr_expr.iter().all(is_distinct) => {
            SingleDistinctToGroupBy::new().rewrite(node, state)
        }
        // The encoding of `range()` cannot say that it gives no column.
        LogicalPlan::TableScan(scan)
            if scan.table_name.table().ends_with("()") && scan.projected_schema.fields().is_empty() =>
        {
            let whole = TableScanBuilder::from(scan.clone()).with_projection(None).build()?;
            Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(
                Vec::new(),
                Arc::new(LogicalPlan::TableScan(whole)),
            )?)))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(rewritten?.data)
}

/// Whether a join must see all of its right side in one task, to know which left rows have no match.
fn needs_whole_right(plan: &Arc<dyn ExecutionPlan>) -> bool {
    use JoinType::*;
    let has_left_rows = |it: &NestedLoopJoinExec| {
        !matches!(it.join_type(), Inner | Right | RightSemi | RightAnti | RightMark)
    };
    plan.downcast_ref().is_some_and(has_left_rows)
        || plan.downcast_ref::<HashJoinExec>().is_some_and(|it| it.null_aware)
}

fn rewrite_operators(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let rewritten = plan.transform_up(|node| match node.children()[..] {
        [left, right] if needs_whole_right(&node) => {
            // The scheduler would drop a coalescing that nothing requires.
            let whole =
                GlobalLimitExec::new(Arc::new(CoalescePartitionsExec::new(Arc::clone(right))), 0, None);
            replace_children_if_necessary(Arc::clone(&node), vec![Arc::clone(left), Arc::new(whole)])
                .map(Transformed::yes)
        }
        // The scheduler drops the limit of a table in memory.
        [] if let Some((rows, all)) = node.fetch().zip(node.with_fetch(None)) => {
            Ok(Transformed::yes(Arc::new(LocalLimitExec::new(all, rows)) as _))
        }
        // A UNION casts its inputs to let them be NULL, which the encoding of a cast does not say.
        _ if let Some(projection) = node.downcast_ref::<ProjectionExec>() => {
            let (input, mut exprs) = (projection.input(), projection.expr().to_vec());
            for (it, field) in exprs.iter_mut().zip(&node.schema().fields) {
                if let Some(cast) = it.expr.downcast_ref::<CastExpr>()
                    && field.is_nullable()
                    && cast.expr().data_type(&input.schema())? == *field.data_type()
                {
                    it.expr = Arc::new(TryCastExpr::new(Arc::clone(cast.expr()), field.data_type().clone()));
                }
            }
            Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(exprs, Arc::clone(input))?) as _))
        }
        // Under a UNION, Ballista would make these tables in some tasks only, and then reject their metrics.
        _ if node.is::<PlaceholderRowExec>() || node.is::<EmptyExec>() => {
            let rows = RecordBatchOptions::new().with_row_count(Some(node.is::<PlaceholderRowExec>().into()));
            let columns = node
                .schema()
                .fields
                .iter()
                .map(|it| new_null_array(it.data_type(), rows.row_count.unwrap_or(0)))
                .collect();
            let batch = RecordBatch::try_new_with_options(node.schema(), columns, &rows)?;
            Ok(Transformed::yes(MemorySourceConfig::try_new_exec(&[vec![batch]], node.schema(), None)? as _))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(rewritten?.data)
}

/// The plan's bytes, which are known to decode to operators of the same shape.
pub fn encode(plan: Arc<dyn ExecutionPlan>, state: &SessionState) -> Result<Arc<[u8]>> {
    let codec = Codec::new(state.config().get_extension().expect("the state of a cluster's session"));
    let plan = rewrite_operators(plan)?;
    let context = stook::cluster::for_decoding(state.clone()).task_ctx();
    let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(&plan), codec.as_ref());
    let decoded = bytes.and_then(|bytes| {
        Ok((physical_plan_from_bytes_with_extension_codec(&bytes, &context, codec.as_ref())?, bytes))
    });
    match decoded.map_err(|error| stook::Error::from(error).to_string()) {
        Ok((decoded, bytes)) => check_same(plan.as_ref(), decoded.as_ref()).map(|()| bytes.as_ref().into()),
        Err(cause) if cause.contains("recursion limit") => Err(refusal("a query that nests so deeply")),
        Err(cause) => Err(refusal(&format!("a part of this query ({cause})"))),
    }
}

fn check_same(sent: &dyn ExecutionPlan, decoded: &dyn ExecutionPlan) -> Result<()> {
    let shape = |plan: &dyn ExecutionPlan| {
        let types: Vec<_> = plan.schema().fields.iter().map(|field| field.data_type().clone()).collect();
        (types, plan.fetch(), plan.children().len())
    };
    for (sent, child) in sent.children().iter().zip(decoded.children()) {
        // A decoded UNION may give an input one more projection.
        let is_added = (decoded.is::<UnionExec>() || decoded.is::<InterleaveExec>())
            && projections(child) > projections(sent);
        check_same(sent.as_ref(), if is_added { child.children()[0] } else { child }.as_ref())?;
    }
    if shape(sent) == shape(decoded) {
        Ok(())
    } else {
        Err(refusal(&format!("this form of {}", sent.name())))
    }
}

fn projections(plan: &Arc<dyn ExecutionPlan>) -> usize {
    plan.downcast_ref::<ProjectionExec>().map_or(0, |it| 1 + projections(it.input()))
}
