//! Builds and searches pieces of the syntax tree.

use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, SelectItem, Value, Visit,
    VisitMut, Visitor, VisitorMut, visit_expressions,
};
use datafusion::sql::sqlparser::dialect::DuckDbDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::functions::Labelled;

/// Aliases and templates repeat what they stand for, which could double an expression at each level.
const MAX_EXPANDED_TERMS: usize = 1000;

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub(super) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|it| FunctionArg::Unnamed(it.into())).collect();
    Expr::Function(ast::Function {
        name: Ident::new(name).into(),
        args: FunctionArguments::List(ast::FunctionArgumentList {
            args,
            duplicate_treatment: None,
            clauses: Vec::new(),
        }),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// A call's arguments, if all are plain expressions.
pub(super) fn arguments_of(function: &ast::Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

pub(super) fn expr_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// For SQL of our own.
pub(super) fn parser(sql: &str) -> Parser<'static> {
    Parser::new(&DuckDbDialect).try_with_sql(sql).expect("valid tokens")
}

/// `SELECT * FROM relations`.
pub(super) fn select_all(from: Vec<ast::TableWithJoins>) -> Box<Query> {
    let mut query = parser("SELECT *").parse_query().expect("a valid query");
    if let ast::SetExpr::Select(select) = &mut *query.body {
        select.from = from;
    }
    query
}

/// A copy of `expr` that can stand inside another expression.
pub(super) fn operand(expr: &Expr) -> Result<Expr> {
    let mut terms = 0;
    let counted = visit_expressions(expr, |_| {
        terms += 1;
        if terms > MAX_EXPANDED_TERMS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if counted.is_break() {
        return plan_err!("an alias or a repeated argument stands for more than {MAX_EXPANDED_TERMS} terms");
    }
    Ok(if matches!(expr, Expr::BinaryOp { .. }) {
        call(Labelled::NAME, [expr.clone()])
    } else {
        expr.clone()
    })
}

pub(super) fn is_aggregate(expr: &Expr, state: &SessionState) -> bool {
    matches!(expr, Expr::Function(call)
        if call.over.is_none() && state.aggregate_functions().contains_key(&call.name.to_string()))
}

pub(super) fn is_volatile(expr: &Expr, state: &SessionState) -> bool {
    let Expr::Function(call) = expr else { return false };
    let function = state.scalar_functions().get(&call.name.to_string());
    function.is_some_and(|it| it.signature().volatility == Volatility::Volatile)
}

/// Whether `test` holds for any expression in `node`, outside its subqueries.
pub(super) fn contains(node: &impl Visit, test: impl Fn(&Expr) -> bool) -> bool {
    struct Search<F>(F, usize);
    impl<F: Fn(&Expr) -> bool> Visitor for Search<F> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.1 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.1 -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            if self.1 == 0 && self.0(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    node.visit(&mut Search(test, 0)).is_break()
}

/// Replaces bare names in `node`, outside its subqueries. `meaning` is given each name, and whether
/// it stands inside an aggregate.
pub(super) fn replace_names(
    node: &mut impl VisitMut,
    state: &SessionState,
    meaning: impl FnMut(&str, bool) -> Result<Option<Expr>>,
) -> Result<()> {
    let mut replacer = Replacer { state, meaning, subqueries: 0, aggregates: 0 };
    node.visit(&mut replacer).break_value().map_or(Ok(()), Err)
}

struct Replacer<'a, F> {
    state: &'a SessionState,
    meaning: F,
    subqueries: usize,
    aggregates: usize,
}

impl<F: FnMut(&str, bool) -> Result<Option<Expr>>> VisitorMut for Replacer<'_, F> {
    type Break = datafusion::error::DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        self.aggregates += usize::from(is_aggregate(expr, self.state));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        self.aggregates -= usize::from(is_aggregate(expr, self.state));
        if let (Expr::Identifier(name), 0) = (&*expr, self.subqueries) {
            match (self.meaning)(&name.value, self.aggregates > 0) {
                Ok(Some(meaning)) => *expr = meaning,
                Ok(None) => {}
                Err(error) => return ControlFlow::Break(error),
            }
        }
        ControlFlow::Continue(())
    }
}
