//! Compares text with `''` by its length.
//!
//! Arrow hands `memcmp` a dangling pointer for an empty constant. On processors with masked loads
//! that costs dozens of nanoseconds a row, several times the rest of a typical query.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::string::expr_fn::octet_length;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::AnalyzerRule;

/// Must run before type coercion.
#[derive(Debug)]
pub(crate) struct EmptyText;

impl AnalyzerRule for EmptyText {
    fn name(&self) -> &str {
        "stook_empty_text"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|plan| super::rewrite::expressions(plan, rewrite))?.data)
    }
}

fn rewrite(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right })
            if *right == lit("") && super::rewrite::type_of(&left, schema).is_string() =>
        {
            Transformed::yes(binary_expr(octet_length(*left), op, lit(0)))
        }
        other => Transformed::no(other),
    })
}
