//! What the analyzer rules share.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};

/// An expression of no known type matches no rule; if that is a fault, planning reports it.
pub(super) fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(DataType::Null)
}

/// Rewrites every expression of one node, from the leaves up, and keeps the names of its columns.
pub(super) fn expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
    let column = |expr: Expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| rewrite(expr, &schema))?.update_data(|expr| name.restore(expr)))
    };
    plan.map_expressions(|expr| {
        if matches!(expr, Expr::GroupingSet(_)) { expr.map_children(column) } else { column(expr) }
    })
}

/// The plan with `change` applied to each of its columns, given with its position.
pub(super) fn columns(
    plan: &Arc<LogicalPlan>,
    change: impl Fn(usize, Expr) -> Expr,
) -> Result<Arc<LogicalPlan>> {
    let columns = plan.schema().columns().into_iter().enumerate();
    let changed = columns
        .map(|(index, it)| change(index, Expr::Column(it.clone())).alias_qualified(it.relation, it.name));
    Ok(Arc::new(LogicalPlanBuilder::from(Arc::clone(plan)).project(changed)?.build()?))
}
