//! Rewrites DuckDB's spellings of SQL into ones that DataFusion plans.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::BinaryOperator::{
    self, Divide, DuckIntegerDivide, Minus, Modulo, Multiply, Plus, StringConcat,
};
use datafusion::sql::sqlparser::ast::{
    self, DataType, ExactNumberInfo, Expr, Ident, OrderByExpr, OrderByKind, Query, SelectItem, SetExpr,
    Value, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::DuckDbDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::functions::{Labelled, TimeZone};

pub(super) struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let (Some(order), Some(columns)) = (&mut query.order_by, columns_of(&query.body)) else {
            return ControlFlow::Continue(());
        };
        let ordinal = |index: usize| Expr::value(Value::Number((index + 1).to_string(), false));
        match &mut order.kind {
            &mut OrderByKind::All(options) => {
                let by = |index| OrderByExpr { expr: ordinal(index), options, with_fill: None };
                order.kind = OrderByKind::Expressions((0..columns.len()).map(by).collect());
            }
            // DataFusion does not always see that an expression is one of the columns.
            OrderByKind::Expressions(keys) => {
                for key in
                    keys.iter_mut().filter(|key| !matches!(key.expr, Expr::Value(_) | Expr::Identifier(_)))
                {
                    if let Some(index) = columns.iter().position(|column| **column == key.expr) {
                        key.expr = ordinal(index);
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Names each column by its SQL. DataFusion would spell out table names, and refuse repeats.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
        resolve_keys(select);
        let mut taken = HashSet::new();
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
            let repeats = (1..).map(|repeat| format!("{name}_{repeat}"));
            let mut candidates = std::iter::once(name.clone()).chain(repeats);
            let unique =
                candidates.find(|candidate| taken.insert(candidate.clone())).expect("endless candidates");
            if !is_named || unique != name {
                *item =
                    SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', unique) };
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::Function(function) => {
                if let Some(respelled) = super::calls::respell(function) {
                    *expr = respelled;
                }
            }
            Expr::Cast { data_type, .. } => {
                respell(data_type);
                *expr = call(Labelled::NAME, [take(expr)]);
            }
            Expr::AtTimeZone { timestamp, time_zone } => {
                *expr = call(TimeZone::NAME, [take(time_zone), take(timestamp)])
            }
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
                if let Expr::Subquery(query) = &mut **right {
                    rename_column(query);
                }
            }
            Expr::BinaryOp {
                left,
                op: op @ (Plus | Minus | Multiply | Divide | DuckIntegerDivide | Modulo),
                right,
            } => {
                label_brackets(left, matches!(op, Plus | Minus), true);
                label_brackets(right, matches!(op, Plus | Minus), false);
                *expr = arithmetic(take(left), op.clone(), take(right));
            }
            // A number with a point is a decimal, unless it has an exponent or too many digits.
            Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. })
                if digits.contains(['e', 'E']) || digits.bytes().filter(u8::is_ascii_digit).count() > 38 =>
            {
                *expr = Expr::Cast {
                    kind: ast::CastKind::Cast,
                    expr: Box::new(Expr::value(Value::SingleQuotedString(digits.clone()))),
                    data_type: DataType::Double(ExactNumberInfo::None),
                    array: false,
                    format: None,
                };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Puts columns in place of their ordinals inside grouping sets, and makes `()` one.
fn resolve_keys(select: &mut ast::Select) {
    let ast::GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return };
    if matches!(&keys[..], [Expr::Tuple(none)] if none.is_empty()) {
        keys[0] = Expr::GroupingSets(vec![Vec::new()]);
    }
    for key in keys {
        let (Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets)) = key else { continue };
        for key in sets.iter_mut().flatten() {
            if let Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) = key
                && let Some(SelectItem::UnnamedExpr(column) | SelectItem::ExprWithAlias { expr: column, .. }) =
                    digits
                        .parse::<usize>()
                        .ok()
                        .and_then(|ordinal| select.projection.get(ordinal.checked_sub(1)?))
            {
                *key = column.clone();
            }
        }
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|it| ast::FunctionArg::Unnamed(it.into())).collect();
    Expr::Function(ast::Function {
        name: Ident::new(name).into(),
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            args,
            duplicate_treatment: None,
            clauses: Vec::new(),
        }),
        parameters: ast::FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Labels the brackets of an operand, if it would mean something else without them.
fn label_brackets(operand: &mut Expr, of_sum: bool, is_left: bool) {
    if let Expr::Nested(inner) = operand
        && let Expr::BinaryOp { op, .. } = &**inner
        && (if matches!(op, Plus | Minus) { !(of_sum && is_left) } else { !(of_sum || is_left) })
    {
        *operand = call(Labelled::NAME, [take(inner)]);
    }
}

/// DataFusion joins to the subquery of ANY or ALL by name, and would confuse its column with the outer one.
fn rename_column(query: &mut Box<Query>) {
    let parser = Parser::new(&DuckDbDialect).try_with_sql("SELECT * FROM (SELECT 1) AS compared (compared)");
    let mut outer = parser.and_then(|mut parser| parser.parse_query()).expect("a valid query");
    if let SetExpr::Select(select) = &mut *outer.body
        && let ast::TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        std::mem::swap(subquery, query);
    }
    *query = outer;
}

/// `left op right`, inside any `||` beside it. The parser binds `||` as tightly as `*`; in DuckDB it
/// is looser than `+`.
fn arithmetic(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    let (left, op, right) = match (left, right) {
        (left, Expr::BinaryOp { left: inner, op: StringConcat, right }) => {
            (arithmetic(left, op, *inner), StringConcat, *right)
        }
        (Expr::BinaryOp { left, op: StringConcat, right: inner }, right) => {
            (*left, StringConcat, arithmetic(*inner, op, right))
        }
        (left, right) => (left, op, right),
    };
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// The columns of a query, if no `*` hides them.
fn columns_of(mut body: &SetExpr) -> Option<Vec<&Expr>> {
    loop {
        match body {
            SetExpr::SetOperation { left, .. } => body = left,
            SetExpr::Query(query) => body = &query.body,
            SetExpr::Select(select) if !select.projection.is_empty() => {
                let columns = select.projection.iter().map(|item| match item {
                    SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                    _ => None,
                });
                return columns.collect();
            }
            _ => return None,
        }
    }
}

fn respell(data_type: &mut DataType) {
    let decimal = |precision, scale| DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision, scale));
    *data_type = match data_type {
        DataType::Decimal(ExactNumberInfo::None) | DataType::Numeric(ExactNumberInfo::None) => decimal(18, 3),
        DataType::HugeInt => decimal(38, 0),
        DataType::UTinyInt => DataType::TinyIntUnsigned(None),
        DataType::USmallInt => DataType::SmallIntUnsigned(None),
        DataType::UBigInt => DataType::BigIntUnsigned(None),
        DataType::Custom(name, _) if name.to_string() == "uinteger" => DataType::IntUnsigned(None),
        DataType::Blob(_) => DataType::Bytea,
        _ => return,
    };
}
