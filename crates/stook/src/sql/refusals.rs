//! Refuses the SQL that DataFusion would answer wrongly, and says what to write instead.

use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, JoinConstraint, JoinType, LogicalPlan, Operator};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, SetExpr, SetOperator, SetQuantifier, Visit, Visitor,
};

pub(super) fn check_syntax(statement: &ast::Statement) -> Result<()> {
    match statement.visit(&mut Syntax) {
        ControlFlow::Break(reason) => plan_err!("{reason}"),
        ControlFlow::Continue(()) => Ok(()),
    }
}

struct Syntax;

impl Visitor for Syntax {
    type Break = &'static str;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Self::Break> {
        let mut bodies = vec![&*query.body];
        while let Some(body) = bodies.pop() {
            if let SetExpr::SetOperation { op, set_quantifier, left, right } = body {
                if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
                    return ControlFlow::Break(
                        "EXCEPT ALL and INTERSECT ALL are not supported; compare each row's count(*)",
                    );
                }
                bodies.extend([&**left, &**right]);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Self::Break> {
        match expr {
            ast::Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => {
                ControlFlow::Break("^ is not supported; use pow(x, y)")
            }
            ast::Expr::BinaryOp { op: BinaryOperator::PGBitwiseShiftLeft, .. } => {
                ControlFlow::Break("<< is not supported; multiply instead")
            }
            ast::Expr::BinaryOp { op: BinaryOperator::PGBitwiseShiftRight, right, .. }
                if !right.to_string().parse().is_ok_and(|bits: u32| bits < i64::BITS) =>
            {
                ControlFlow::Break(">> takes only a constant from 0 to 63; use // instead")
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

pub(super) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let visited = plan.apply_with_subqueries(|plan| {
        match plan {
            LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::Using && matches!(join.join_type, JoinType::Right | JoinType::Full) => {
                return plan_err!("this RIGHT or FULL JOIN on shared columns is not supported; use ON, and coalesce the keys");
            }
            LogicalPlan::Filter(filter) => {
                let mut nested = split_conjunction(&filter.predicate).into_iter().filter(|it| !matches!(it, Expr::InSubquery(_)));
                if nested.any(tells_null_from_false) {
                    return plan_err!("NOT IN (subquery) is supported only as a whole condition or under AND; use NOT EXISTS");
                }
            }
            _ => {}
        }
        plan.apply_expressions(|expr| expr.apply(check_subquery))
    });
    visited.map(drop)
}

/// Inside a larger condition, `IN (subquery)` is never NULL. Under AND and OR that makes no difference.
fn tells_null_from_false(condition: &Expr) -> bool {
    match condition {
        Expr::InSubquery(test) => test.negated,
        Expr::BinaryExpr(it) if matches!(it.op, Operator::And | Operator::Or) => {
            tells_null_from_false(&it.left) || tells_null_from_false(&it.right)
        }
        other => other.exists(|it| Ok(matches!(it, Expr::InSubquery(_)))).unwrap_or(true),
    }
}

/// As a join, such a subquery loses the row that an aggregate has over no input.
fn check_subquery(expr: &Expr) -> Result<TreeNodeRecursion> {
    let subquery = match expr {
        Expr::Exists(it) => &it.subquery,
        Expr::InSubquery(it) => &it.subquery,
        Expr::SetComparison(it) => &it.subquery,
        _ => return Ok(TreeNodeRecursion::Continue),
    };
    let is_total = |plan: &LogicalPlan| {
        Ok(
            matches!(plan, LogicalPlan::Aggregate(it) if it.group_expr.is_empty() && !plan.all_out_ref_exprs().is_empty()),
        )
    };
    if subquery.subquery.exists(is_total)? {
        return plan_err!(
            "a correlated aggregate under IN, ANY, ALL or EXISTS is not supported; compare with (subquery)"
        );
    }
    Ok(TreeNodeRecursion::Continue)
}
