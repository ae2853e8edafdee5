//! Puts the values of `$name` into the syntax tree. They are never parsed as SQL.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    self, Expr, UnaryOperator, Value, ValueWithSpan, VisitMut, visit_expressions_mut,
};

use super::flow;
use super::tree::{call, text};

/// Each value is a column of one row.
pub(in crate::sql) fn bind_parameters(
    node: &mut impl VisitMut,
    values: &HashMap<String, ArrayRef>,
) -> Result<()> {
    let bind = |expr: &mut Expr| {
        let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr else { return Ok(()) };
        let Some(value) = values.get(name.trim_start_matches('$')) else {
            return plan_err!("the parameter {name} has no value");
        };
        literal(value, 0).map(|literal| *expr = literal)
    };
    visit_expressions_mut(node, |expr| flow(bind(expr))).break_value().map_or(Ok(()), Err)
}

fn literal(column: &dyn Array, row: usize) -> Result<Expr> {
    if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
        return Ok(Expr::value(Value::Null));
    }
    let spelled = array_value_to_string(column, row)?;
    Ok(match column.data_type() {
        DataType::Boolean => Expr::value(Value::Boolean(spelled == "true")),
        integer if integer.is_integer() => {
            let digits = Expr::value(Value::Number(spelled.trim_start_matches('-').into(), false));
            if spelled.starts_with('-') {
                Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(digits) }
            } else {
                digits
            }
        }
        string if string.is_string() => text(&spelled),
        binary if binary.is_binary() => Expr::value(Value::HexStringLiteral(spelled)),
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            Expr::Array(ast::Array {
                elem: (0..items.len()).map(|row| literal(&items, row)).collect::<Result<_>>()?,
                named: false,
            })
        }
        DataType::Duration(_) => {
            let interval = arrow::compute::cast(
                &column.slice(row, 1),
                &DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano),
            )?;
            literal(&interval, 0)?
        }
        nested if nested.is_nested() => return plan_err!("a parameter cannot be a struct or a map"),
        other => call("arrow_cast", [text(&spelled), text(&other.to_string())]),
    })
}
