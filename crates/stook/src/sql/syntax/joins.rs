//! The joins that DataFusion answers wrongly, or not at all, in forms that it answers.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, JoinConstraint, JoinOperator, OrderByExpr, Select,
    SelectItem, SetExpr, TableFactor, TableWithJoins, visit_expressions_mut,
};

use super::columns::has_alias;
use super::scope::{Scope, qualified, table_alias};
use super::tree::{call, quoted, replace_names, select_all};

fn alone(relation: &TableFactor) -> [TableWithJoins; 1] {
    [TableWithJoins { relation: relation.clone(), joins: Vec::new() }]
}

fn constraint(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
        | CrossJoin(on) => Some(on),
        _ => None,
    }
}

/// A column of USING or NATURAL has the value of whichever side has a row. DataFusion always takes
/// the left, and in WHERE finds it ambiguous.
pub(super) fn merge_keys(select: &mut Select, order: &mut [OrderByExpr], scope: &Scope) -> Result<()> {
    let [from] = &mut select.from[..] else { return Ok(()) };
    let mut constraints = from.joins.iter_mut().filter_map(|join| constraint(&mut join.join_operator));
    let has_keys = constraints.any(|it| matches!(it, JoinConstraint::Using(_) | JoinConstraint::Natural));
    let has_options =
        |item: &SelectItem| matches!(item, SelectItem::Wildcard(it) if !it.to_string().is_empty());
    if !has_keys || select.projection.iter().any(has_options) {
        return Ok(());
    }
    // Where this fails, a RIGHT or FULL JOIN is refused.
    let Some((from, columns, keys)) = with_conditions(select.from[0].clone(), scope) else { return Ok(()) };
    select.from[0] = from;

    let named = |expr, name: &str| SelectItem::ExprWithAlias { expr, alias: quoted(name) };
    let mut projection = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(_) => projection.extend(columns.iter().map(|it| match keys.get(&it.name) {
                Some(key) => named(key.clone(), &it.name),
                None => SelectItem::UnnamedExpr(qualified(it)),
            })),
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if keys.contains_key(&name.value) => {
                projection.push(named(Expr::Identifier(name.clone()), &name.value));
            }
            other => projection.push(other),
        }
    }
    let is_alias =
        |key: &Expr| matches!(key, Expr::Identifier(name) if projection.iter().any(|it| has_alias(it, name)));
    let key = |name: &str, _| Ok(keys.get(name).cloned());
    for by in order.iter_mut().filter(|by| !is_alias(&by.expr)) {
        replace_names(by, scope.state, key)?;
    }
    select.projection = projection;
    replace_names(select, scope.state, key)
}

/// The joins with ON for USING, the columns of `*`, and the value of each key.
fn with_conditions(
    mut from: TableWithJoins,
    scope: &Scope,
) -> Option<(TableWithJoins, Vec<Column>, HashMap<String, Expr>)> {
    use JoinOperator::*;
    let (mut columns, mut keys) = (scope.columns(&alone(&from.relation))?, HashMap::new());
    for join in &mut from.joins {
        let mut added = scope.columns(&alone(&join.relation))?;
        let (is_full, is_right) = (
            matches!(join.join_operator, FullOuter(_)),
            matches!(join.join_operator, Right(_) | RightOuter(_)),
        );
        let on = constraint(&mut join.join_operator)?;
        if *on == JoinConstraint::Natural {
            let shared = added.iter().filter(|new| columns.iter().any(|old| old.name == new.name));
            *on = JoinConstraint::Using(shared.map(|it| quoted(&it.name).into()).collect());
        }
        if let JoinConstraint::Using(names) = on {
            let mut conditions = Vec::new();
            for name in names.iter().filter_map(|name| Some(&name.0.last()?.as_ident()?.value)) {
                let right = qualified(&added.remove(added.iter().position(|it| it.name == *name)?));
                let left = keys
                    .remove(name)
                    .or_else(|| columns.iter().find(|it| it.name == *name).map(qualified))?;
                conditions.push(binary(left.clone(), BinaryOperator::Eq, right.clone()));
                let key = if is_full {
                    call("coalesce", [left, right])
                } else if is_right {
                    right
                } else {
                    left
                };
                keys.insert(name.clone(), key);
            }
            *on =
                JoinConstraint::On(conditions.into_iter().reduce(|a, b| binary(a, BinaryOperator::And, b))?);
        }
        columns.extend(added);
    }
    let is_clear = |name: &String| columns.iter().filter(|it| it.name == *name).count() == 1;
    keys.keys().all(is_clear).then_some((from, columns, keys))
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// Turns `FROM t, unnest(t.list) u(item)` into `FROM (SELECT *, unnest(t.list) AS item FROM t) t`.
pub(super) fn fold_unnest(select: &mut Select, order: &mut [OrderByExpr], scope: &Scope) {
    let (table, unnest) = match &select.from[..] {
        [table, unnest] if table.joins.is_empty() && unnest.joins.is_empty() => {
            (&table.relation, &unnest.relation)
        }
        [TableWithJoins { relation, joins }] => match &joins[..] {
            [join] if join.join_operator == JoinOperator::CrossJoin(JoinConstraint::None) => {
                (relation, &join.relation)
            }
            _ => return,
        },
        _ => return,
    };
    let TableFactor::Table { name, alias, args: Some(call_of), with_ordinality: false, .. } = unnest else {
        return;
    };
    let ("unnest", [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))]) =
        (&*name.to_string(), &call_of.args[..])
    else {
        return;
    };
    let Some(columns) = scope.columns(&alone(table)) else { return };
    let item =
        alias.as_ref().and_then(|it| it.columns.first()).map_or(quoted("unnest"), |it| it.name.clone());
    let name = columns.first().and_then(|it| it.relation.as_ref()).map_or("subquery", |it| it.table());

    let (mut subquery, unnest_name) =
        (select_all(alone(table).into()), alias.as_ref().map(|it| it.name.value.clone()));
    if let SetExpr::Select(inner) = &mut *subquery.body {
        inner
            .projection
            .push(SelectItem::ExprWithAlias { expr: call("unnest", [list.clone()]), alias: item });
    }
    let relation =
        TableFactor::Derived { lateral: false, subquery, alias: Some(table_alias(name)), sample: None };
    select.from = vec![TableWithJoins { relation, joins: Vec::new() }];
    let rename = |expr: &mut Expr| {
        if let Expr::CompoundIdentifier(parts) = expr
            && Some(&parts[0].value) == unnest_name.as_ref()
        {
            parts[0] = quoted(name);
        }
        ControlFlow::<()>::Continue(())
    };
    let _ = visit_expressions_mut(select, rename);
    for by in order {
        let _ = visit_expressions_mut(by, rename);
    }
}
