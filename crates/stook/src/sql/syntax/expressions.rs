//! Operators, literals and types that DuckDB spells otherwise than we plan them.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::BinaryOperator::{
    self, Divide, DuckIntegerDivide, Minus, Modulo, Multiply, Plus, StringConcat,
};
use datafusion::sql::sqlparser::ast::{self, DataType, ExactNumberInfo, Expr, Query, SetExpr, Value};

use super::tree::{arguments_of, call, operand, parser, take, text};
use super::{Rewriter, calls, templates};
use crate::functions::{Labelled, TimeZone};

/// Rewrites one expression, whose operands have been rewritten.
pub(super) fn respell(expr: &mut Expr, rewriter: &mut Rewriter) -> Result<()> {
    match expr {
        Expr::Function(function) => {
            calls::respell(function);
            let arguments = arguments_of(function).unwrap_or_default();
            if let Some(expanded) = templates::expand(&function.name.to_string(), &arguments, rewriter)? {
                *expr = expanded;
            }
        }
        Expr::Extract { field, expr: time, .. } => {
            if let Some(expanded) = templates::expand(&field.to_string().to_lowercase(), &[time], rewriter)? {
                *expr = expanded;
            }
        }
        Expr::Substring { expr: whole, substring_from, substring_for, .. } => {
            let from = substring_from.take().map_or(Expr::value(Value::Number("1".into(), false)), |it| *it);
            *expr = call("substr", [take(whole), from].into_iter().chain(substring_for.take().map(|it| *it)));
        }
        Expr::Interval(interval)
            if interval.leading_field.is_some() && matches!(*interval.value, Expr::Nested(_)) =>
        {
            let count = std::mem::replace(&mut interval.value, Box::new(text("1")));
            *expr = operand(&Expr::BinaryOp { left: Box::new(take(expr)), op: Multiply, right: count })?;
        }
        Expr::Cast { data_type, .. } => {
            respell_type(data_type);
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
                expr: Box::new(text(digits)),
                data_type: DataType::Double(ExactNumberInfo::None),
                array: false,
                format: None,
            };
        }
        _ => {}
    }
    Ok(())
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
    let mut outer =
        parser("SELECT * FROM (SELECT 1) AS compared (compared)").parse_query().expect("a valid query");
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

fn respell_type(data_type: &mut DataType) {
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
