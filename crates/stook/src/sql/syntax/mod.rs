//! Rewrites DuckDB's spellings of SQL into ones that DataFusion plans.

mod aliases;
mod calls;
mod columns;
mod distinct_on;
mod expressions;
mod grouping;
mod joins;
mod parameters;
mod scope;
mod tables;
mod templates;
mod tree;

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, OrderByExpr, OrderByKind, Query, Select, SelectFlavor, SelectItem, SetExpr, VisitMut, VisitorMut,
    With,
};

pub(super) use parameters::bind_parameters;
use scope::Scope;
pub(super) use tables::name_tables;

pub(super) fn rewrite(node: &mut impl VisitMut, state: &SessionState) -> Result<()> {
    Rewriter { scope: Scope { state, withs: Vec::new() } }.rewrite(node)
}

struct Rewriter<'a> {
    scope: Scope<'a>,
}

fn flow(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl Rewriter<'_> {
    fn rewrite(&mut self, node: &mut impl VisitMut) -> Result<()> {
        node.visit(self).break_value().map_or(Ok(()), Err)
    }

    /// Moves a query's WITH clause into the scope, each table once it has been rewritten.
    fn enter(&mut self, query: &mut Query) -> Result<()> {
        let Some(With { cte_tables, with_token, recursive }) = query.with.take() else {
            self.scope.withs.push(None);
            return Ok(());
        };
        let level = self.scope.withs.len();
        self.scope.withs.push(Some(With { cte_tables: Vec::new(), with_token, recursive }));
        for mut table in cte_tables {
            self.rewrite(&mut table)?;
            self.scope.withs[level].as_mut().expect("this query's clause").cte_tables.push(table);
        }
        Ok(())
    }

    /// Resolves the names of each SELECT in a body whose subqueries have been rewritten.
    fn resolve(&self, body: &mut SetExpr, order: &mut [OrderByExpr]) -> Result<()> {
        match body {
            SetExpr::Select(select) => {
                if select.from.iter().map(|from| 1 + from.joins.len()).sum::<usize>() > 1 {
                    scope::name_subqueries(&mut select.from);
                }
                joins::fold_unnest(select, order, &self.scope);
                joins::merge_keys(select, order, &self.scope)?;
                grouping::expand_sets(select)?;
                aliases::resolve(select, order, &self.scope)?;
                grouping::find_implied_keys(select, self.scope.state);
                distinct_on::number_rows(select, order)
            }
            SetExpr::SetOperation { left, right, .. } => {
                self.resolve(left, &mut []).and_then(|()| self.resolve(right, &mut []))
            }
            _ => Ok(()),
        }
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        columns::order_by_ordinals(query);
        flow(self.enter(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let order = match query.order_by.as_mut().map(|order| &mut order.kind) {
            Some(OrderByKind::Expressions(keys)) => &mut keys[..],
            _ => &mut [],
        };
        let resolved = self.resolve(&mut query.body, order);
        query.with = self.scope.withs.pop().flatten();
        flow(resolved)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        // `FROM t` alone, which DataFusion would give no columns.
        if select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
            select.flavor = SelectFlavor::Standard;
        }
        columns::name_by_sql(select);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        flow(expressions::respell(expr, self))
    }
}
