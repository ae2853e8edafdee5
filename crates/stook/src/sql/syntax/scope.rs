//! Finds out which columns a FROM clause has, by planning it alone.

use datafusion::common::Column;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, SetExpr, TableAlias, TableFactor, TableWithJoins, With};
use futures::FutureExt;

use super::tree::{quoted, select_all};

pub(super) struct Scope<'a> {
    pub state: &'a SessionState,
    /// For each query around this place, its WITH clause as far as it has been rewritten.
    pub withs: Vec<Option<With>>,
}

impl Scope<'_> {
    /// Nothing is known of a clause that is correlated, or at fault; planning the whole reports faults.
    pub fn columns(&self, from: &[TableWithJoins]) -> Option<Vec<Column>> {
        if from.is_empty() {
            return Some(Vec::new());
        }
        let mut query = select_all(from.to_vec());
        for with in self.withs.iter().rev().flatten().filter(|with| !with.cte_tables.is_empty()) {
            let inner = std::mem::replace(&mut query, select_all(Vec::new()));
            (query.with, *query.body) = (Some(with.clone()), SetExpr::Query(inner));
        }
        let statement = Statement::Statement(Box::new(ast::Statement::Query(query)));
        Some(self.state.statement_to_plan(statement).now_or_never()?.ok()?.schema().columns())
    }
}

/// Gives each subquery in FROM a name, so that its columns can be told from others.
pub(super) fn name_subqueries(from: &mut [TableWithJoins]) {
    let relations = from.iter_mut().flat_map(|it| {
        std::iter::once(&mut it.relation).chain(it.joins.iter_mut().map(|join| &mut join.relation))
    });
    for (index, relation) in relations.enumerate() {
        if let TableFactor::Derived { alias: alias @ None, .. } = relation {
            *alias = Some(table_alias(&format!("subquery {index}")));
        }
    }
}

pub(super) fn table_alias(name: &str) -> TableAlias {
    TableAlias { explicit: true, name: quoted(name), columns: Vec::new(), at: None }
}

/// The column by its full name.
pub(super) fn qualified(column: &Column) -> Expr {
    match &column.relation {
        Some(table) => Expr::CompoundIdentifier(vec![quoted(table.table()), quoted(&column.name)]),
        None => Expr::Identifier(quoted(&column.name)),
    }
}
