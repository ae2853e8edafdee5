//! Decides whether a name means a column or an alias, as DuckDB does.
//!
//! A column comes first, except in HAVING and as a whole key of ORDER BY.

use std::cell::LazyCell;
use std::collections::HashMap;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, OrderByExpr, Select, SelectItem};

use super::scope::{Scope, name_subqueries, qualified};
use super::tree::{contains, is_aggregate, is_volatile, operand, replace_names};

pub(super) fn resolve(select: &mut Select, order: &mut [OrderByExpr], scope: &Scope) -> Result<()> {
    let Select { projection, from, selection, group_by, having, qualify, .. } = select;
    let columns = LazyCell::new(|| {
        name_subqueries(from);
        scope.columns(from)
    });
    let column = |name: &str| columns.as_ref()?.iter().find(|column| column.name == name);
    let is_column = |name: &str| columns.is_none() || column(name).is_some();
    let alias = |aliases: &HashMap<String, Expr>, name: &str, outranks_column: bool| {
        aliases.get(name).filter(|_| outranks_column || !is_column(name)).map(operand).transpose()
    };

    let (state, mut aliases) = (scope.state, HashMap::new());
    for item in projection.iter_mut() {
        if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = item
            && let Some(expr) = alias(&aliases, &name.value, false)?
        {
            *item = SelectItem::ExprWithAlias { expr, alias: name.clone() };
        }
        let SelectItem::ExprWithAlias { expr, alias: name } = item else { continue };
        replace_names(expr, state, |name, _| alias(&aliases, name, false))?;
        // A copy would have another value.
        if !contains(expr, |it| is_volatile(it, state)) {
            aliases.insert(name.value.clone(), expr.clone());
        }
    }
    replace_names(selection, state, |name, _| alias(&aliases, name, false))?;

    let keys = if let GroupByExpr::Expressions(keys, _) = group_by { &mut keys[..] } else { &mut [] };
    for key in keys.iter_mut() {
        let sets = match key {
            Expr::GroupingSets(sets) => sets.iter_mut().flatten().collect(),
            key => vec![key],
        };
        for key in sets {
            // A whole key must stay equal to the column that it names.
            match key {
                Expr::Identifier(name) if aliases.contains_key(&name.value) && !is_column(&name.value) => {
                    *key = aliases[&name.value].clone();
                }
                _ => replace_names(key, state, |name, _| alias(&aliases, name, false))?,
            }
        }
    }
    let is_key = |name: &str| {
        let is_named = |key: &Expr| match key {
            Expr::Identifier(it) => it.value == name,
            Expr::CompoundIdentifier(parts) => parts.last().is_some_and(|it| it.value == name),
            _ => false,
        };
        keys.iter().any(|key| match key {
            Expr::GroupingSets(sets) => sets.iter().flatten().any(is_named),
            key => is_named(key),
        })
    };
    let is_grouped = !keys.is_empty() || contains(projection, |it| is_aggregate(it, state));
    let hides_column = |name: &str, in_aggregate: bool| is_grouped && !in_aggregate && !is_key(name);
    for condition in [having, qualify] {
        replace_names(condition, state, |name, inside| alias(&aliases, name, hides_column(name, inside)))?;
    }
    for key in order.iter_mut().filter(|key| !matches!(key.expr, Expr::Identifier(_))) {
        // DataFusion would take the alias.
        replace_names(&mut key.expr, state, |name, inside| match aliases.get(name) {
            Some(_) if !hides_column(name, inside) && column(name).is_some() => {
                Ok(column(name).map(qualified))
            }
            Some(_) if inside => alias(&aliases, name, false),
            _ => Ok(None),
        })?;
    }
    Ok(())
}
