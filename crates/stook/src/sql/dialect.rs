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

use crate::functions::Labelled;

pub(super) struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        if let Some(order) = &mut query.order_by
            && let OrderByKind::All(options) = order.kind
            && let Some(columns) = column_count(&query.body)
        {
            let ordinal = |column: usize| Expr::value(Value::Number(column.to_string(), false));
            let by = |column| OrderByExpr { expr: ordinal(column), options, with_fill: None };
            order.kind = OrderByKind::Expressions((1..=columns).map(by).collect());
        }
        ControlFlow::Continue(())
    }

    /// Names each column by its SQL. DataFusion would spell out table names, and refuse repeats.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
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
            Expr::Cast { data_type, kind, .. } => {
                respell(data_type);
                let label = Expr::value(Value::SingleQuotedString(format!("{kind:?} {data_type}")));
                *expr = call(Labelled::NAME, [take(expr), label]);
            }
            Expr::BinaryOp {
                left,
                op: op @ (Plus | Minus | Multiply | Divide | DuckIntegerDivide | Modulo),
                right,
            } => {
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

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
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

/// How many columns a query has, if no `*` hides that.
fn column_count(mut body: &SetExpr) -> Option<usize> {
    loop {
        match body {
            SetExpr::SetOperation { left, .. } => body = left,
            SetExpr::Query(query) => body = &query.body,
            SetExpr::Select(select) => {
                let is_one = |item: &SelectItem| {
                    matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
                };
                return Some(select.projection.len())
                    .filter(|&count| count > 0 && select.projection.iter().all(is_one));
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
