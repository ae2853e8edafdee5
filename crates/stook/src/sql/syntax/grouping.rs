//! Reduces each form of GROUP BY to plain keys, or to one list of grouping sets.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, Select};

use super::columns::column_of;
use super::tree::{arguments_of, contains, expr_of, is_aggregate, is_volatile};

/// Every row is grouped once for each set.
const MAX_SETS: usize = 4096;

type Sets = Vec<Vec<Expr>>;

pub(super) fn expand_sets(select: &mut Select) -> Result<()> {
    let GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return Ok(()) };
    if keys.is_empty() {
        return Ok(());
    }
    let is_plain =
        !keys.iter().any(|it| matches!(it, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_)));
    let mut sets = product(keys.iter().map(sets_of))?;
    if is_plain && !sets[0].is_empty() {
        *keys = sets.remove(0);
        return Ok(());
    }
    for set in &mut sets {
        for key in std::mem::take(set) {
            let key = column_of(key, &select.projection)?;
            if !set.contains(&key) {
                set.push(key);
            }
        }
    }
    *keys = vec![Expr::GroupingSets(sets)];
    Ok(())
}

fn sets_of(key: &Expr) -> Result<Sets> {
    match key {
        Expr::Tuple(keys) => product(keys.iter().map(sets_of)),
        Expr::Rollup(parts) => rollup(parts),
        Expr::Cube(parts) => cube(parts),
        Expr::GroupingSets(sets) => sets.iter().try_fold(Vec::new(), |mut all, set| {
            all.extend(product(set.iter().map(sets_of))?);
            check_count(all.len()).map(|()| all)
        }),
        // Inside GROUPING SETS, the parser takes these for calls.
        Expr::Function(call) if matches!(&*call.name.to_string(), "rollup" | "cube") => {
            let parts: Sets = arguments_of(call).into_iter().flatten().map(|it| vec![it.clone()]).collect();
            if call.name.to_string() == "cube" { cube(&parts) } else { rollup(&parts) }
        }
        key => Ok(vec![vec![key.clone()]]),
    }
}

fn rollup(parts: &[Vec<Expr>]) -> Result<Sets> {
    check_count(parts.len() + 1)?;
    let prefixes = (0..=parts.len()).rev().map(|count| product(parts[..count].iter().flatten().map(sets_of)));
    Ok(prefixes.collect::<Result<Vec<_>>>()?.concat())
}

fn cube(parts: &[Vec<Expr>]) -> Result<Sets> {
    product(parts.iter().map(|part| rollup(std::slice::from_ref(part))))
}

/// Each way to take one set from every factor.
fn product(mut factors: impl Iterator<Item = Result<Sets>>) -> Result<Sets> {
    factors.try_fold(vec![Vec::new()], |mut sets: Sets, factor| {
        let factor = factor?;
        check_count(sets.len() * factor.len())?;
        if let [only] = &factor[..] {
            sets.iter_mut().for_each(|set| set.extend_from_slice(only));
            return Ok(sets);
        }
        Ok(sets.iter().flat_map(|set| factor.iter().map(move |more| [&set[..], more].concat())).collect())
    })
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS { plan_err!("a GROUP BY may have at most {MAX_SETS} grouping sets") } else { Ok(()) }
}

/// Finds the keys of `GROUP BY ALL`, and the one group of a HAVING with no aggregate.
pub(super) fn find_implied_keys(select: &mut Select, state: &SessionState) {
    let Some(columns) = select.projection.iter().map(expr_of).collect::<Option<Vec<_>>>() else { return };
    let varies = |expr: &Expr| {
        matches!(
            expr,
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_) | Expr::Exists { .. }
        ) || is_volatile(expr, state)
    };
    let is_computed = |expr: &Expr| {
        is_aggregate(expr, state) || matches!(expr, Expr::Function(call) if call.over.is_some())
    };
    let mut keys: Vec<_> = match &select.group_by {
        GroupByExpr::All(_) => columns
            .into_iter()
            .filter(|it| contains(*it, varies) && !contains(*it, is_computed))
            .cloned()
            .collect(),
        GroupByExpr::Expressions(keys, _) if keys.is_empty() && select.having.is_some() => Vec::new(),
        GroupByExpr::Expressions(..) => return,
    };
    if keys.is_empty() && !contains(&select.projection, |it| is_aggregate(it, state)) {
        keys.push(Expr::GroupingSets(vec![Vec::new()]));
    }
    select.group_by = GroupByExpr::Expressions(keys, Vec::new());
}
