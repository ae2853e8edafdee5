//! `DISTINCT ON`, which DataFusion plans only under an ORDER BY that starts with its keys.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, OrderByExpr, Select, WindowType};

use super::columns::{column_of, has_alias};
use super::tree::{expr_of, parser};

/// Keeps the first row of each key by its number in a window.
pub(super) fn number_rows(select: &mut Select, order: &[OrderByExpr]) -> Result<()> {
    let Some(Distinct::On(keys)) = &mut select.distinct else { return Ok(()) };
    let meaning = |key: &Expr| match key {
        Expr::Identifier(name) => {
            let aliased = select.projection.iter().rfind(|it| has_alias(it, name)).and_then(expr_of);
            Ok(aliased.unwrap_or(key).clone())
        }
        _ => column_of(key.clone(), &select.projection),
    };
    *keys = keys.iter().map(meaning).collect::<Result<_>>()?;
    if order.iter().map(|by| &by.expr).take(keys.len()).eq(keys.iter()) || order.is_empty() {
        return Ok(());
    }
    if select.qualify.is_some() {
        return plan_err!("beside QUALIFY, ORDER BY must start with the keys of DISTINCT ON");
    }
    let mut is_first = parser("row_number() OVER () = 1").parse_expr().expect("a valid condition");
    if let Expr::BinaryOp { left, .. } = &mut is_first
        && let Expr::Function(call) = &mut **left
        && let Some(WindowType::WindowSpec(window)) = &mut call.over
    {
        let by = |by: &OrderByExpr| meaning(&by.expr).map(|expr| OrderByExpr { expr, ..by.clone() });
        window.order_by = order.iter().map(by).collect::<Result<_>>()?;
        window.partition_by = std::mem::take(keys);
    }
    (select.distinct, select.qualify) = (None, Some(is_first));
    Ok(())
}
