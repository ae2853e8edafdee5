//! The names and the positions of a query's columns.

use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, Value, ValueWithSpan,
};
use stook_scan::UniqueNames;

use super::tree::{expr_of, quoted};

pub(super) fn order_by_ordinals(query: &mut Query) {
    let (Some(order), Some(columns)) = (&mut query.order_by, columns_of(&query.body)) else { return };
    let ordinal = |index: usize| Expr::value(Value::Number((index + 1).to_string(), false));
    match &mut order.kind {
        &mut OrderByKind::All(options) => {
            let by = |index| OrderByExpr { expr: ordinal(index), options, with_fill: None };
            order.kind = OrderByKind::Expressions((0..columns.len()).map(by).collect());
        }
        // DataFusion does not always see that an expression is one of the columns.
        OrderByKind::Expressions(keys) => {
            for key in keys.iter_mut().filter(|key| !matches!(key.expr, Expr::Value(_))) {
                let index = match &key.expr {
                    Expr::Identifier(name) => columns.iter().rposition(|it| has_alias(it, name)),
                    other => columns.iter().position(|it| expr_of(it) == Some(other)),
                };
                if let Some(index) = index {
                    key.expr = ordinal(index);
                }
            }
        }
    }
}

pub(super) fn has_alias(column: &SelectItem, name: &Ident) -> bool {
    matches!(column, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value)
}

/// What an ordinal stands for. Any other key stands for itself.
pub(super) fn column_of(key: Expr, columns: &[SelectItem]) -> Result<Expr> {
    let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = &key else { return Ok(key) };
    let column = |ordinal: usize| {
        let before = columns.get(..ordinal)?.iter().map(expr_of).collect::<Option<Vec<_>>>()?;
        before.last().copied().cloned()
    };
    digits
        .parse()
        .ok()
        .and_then(column)
        .ok_or_else(|| plan_datafusion_err!("column {digits} is not in the SELECT list, or follows a *"))
}

/// Names each column by its SQL. DataFusion would spell out table names, and refuse repeats.
pub(super) fn name_by_sql(select: &mut Select) {
    let mut names = UniqueNames::default();
    for item in &mut select.projection {
        let (expr, name, is_named) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (&*expr, alias.value.clone(), true),
            SelectItem::UnnamedExpr(expr) => match &*expr {
                Expr::Identifier(name) => (&*expr, name.value.clone(), true),
                Expr::CompoundIdentifier(names) => (&*expr, names[names.len() - 1].value.clone(), false),
                _ => (&*expr, expr.to_string(), false),
            },
            _ => continue,
        };
        let unique = names.take(&name);
        if !is_named || unique != name {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: quoted(&unique) };
        }
    }
}

/// The columns of a query, if no `*` hides them.
fn columns_of(mut body: &SetExpr) -> Option<&[SelectItem]> {
    loop {
        match body {
            SetExpr::SetOperation { left, .. } => body = left,
            SetExpr::Query(query) => body = &query.body,
            SetExpr::Select(select) if !select.projection.is_empty() => {
                return select
                    .projection
                    .iter()
                    .all(|it| expr_of(it).is_some())
                    .then_some(&select.projection);
            }
            _ => return None,
        }
    }
}
