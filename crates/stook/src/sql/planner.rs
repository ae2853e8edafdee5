//! Rules that change an expression's type, and so must apply while it is planned.

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::rewrite::type_of;
use crate::functions::{Labelled, Scalar};

#[derive(Debug)]
pub(crate) struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, DuckIntegerDivide, Minus, Multiply, Plus};
        if expr.op == Multiply
            && let Some(repeated) = repeated_interval(&expr, schema)
        {
            return Ok(PlannerResult::Planned(repeated));
        }
        // A long sum leans to the left, so only its right operands are cheap to type.
        let may_be_time = || expr.right.get_type(schema).is_ok_and(|it| it.is_temporal());
        if !(matches!(expr.op, Divide | DuckIntegerDivide)
            || matches!(expr.op, Plus | Minus) && may_be_time())
        {
            return Ok(PlannerResult::Original(expr));
        }
        let types = [expr.left.get_type(schema)?, expr.right.get_type(schema)?];
        let all = |test: fn(&DataType) -> bool| types.iter().all(|it| test(it) || it.is_null());
        let RawBinaryExpr { op, left, right } = expr;
        Ok(PlannerResult::Planned(match op {
            DuckIntegerDivide if all(|it| it.is_integer() && *it != DataType::UInt64) => left / right,
            // These meet other integers as decimals, whose division keeps a fraction.
            DuckIntegerDivide
                if all(|it| it.is_integer() || matches!(it, DataType::Decimal128(20 | 38, 0))) =>
            {
                let wide = |expr| cast(expr, DataType::Decimal256(38, 0));
                let multiple = wide(left.clone()) - wide(left) % wide(right.clone());
                cast(multiple / wide(right), DataType::Decimal128(38, 0))
            }
            Divide | DuckIntegerDivide if all(DataType::is_numeric) => {
                let is_single = types.contains(&DataType::Float32) && !types.contains(&DataType::Float64);
                let float = |expr| cast(expr, if is_single { DataType::Float32 } else { DataType::Float64 });
                Labelled::function().call(vec![float(left) / float(right)])
            }
            op => {
                // An interval may hold hours, which a date would drop.
                let has_interval =
                    types.iter().any(|it| matches!(it, DataType::Interval(_) | DataType::Duration(_)));
                let moment = |expr, data_type: &DataType| match data_type {
                    DataType::Date32 | DataType::Date64 if has_interval => {
                        cast(expr, DataType::Timestamp(TimeUnit::Microsecond, None))
                    }
                    _ => expr,
                };
                let (left, right) = (moment(left, &types[0]), moment(right, &types[1]));
                return Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }));
            }
        }))
    }

    /// Finds the fields of a struct in any letter case.
    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let mut expr = Expr::Column(Column::new(qualifier.cloned(), field.name()));
        let mut field = Some(field);
        for name in names {
            field = match field.map(Field::data_type) {
                Some(DataType::Struct(fields)) => {
                    fields.iter().find(|it| it.name().to_lowercase() == *name).map(AsRef::as_ref)
                }
                _ => None,
            };
            expr = get_field(expr, field.map_or(name, Field::name).as_str());
        }
        Ok(PlannerResult::Planned(expr))
    }
}

/// An interval times an integer, in either order.
fn repeated_interval(product: &RawBinaryExpr, schema: &DFSchema) -> Option<Expr> {
    // A long product leans to the left, and typing all of it at each step would take long.
    let is_interval = |expr: &Expr| {
        !matches!(expr, Expr::BinaryExpr(_))
            && type_of(expr, schema) == DataType::Interval(IntervalUnit::MonthDayNano)
    };
    let orders = [(&product.left, &product.right), (&product.right, &product.left)];
    let (interval, count) = orders.into_iter().find(|(interval, count)| {
        is_interval(interval) && (type_of(count, schema).is_integer() || type_of(count, schema).is_null())
    })?;
    let arguments = vec![interval.clone(), cast(count.clone(), DataType::Int32)];
    Some(Scalar::Repeat.call(arguments, type_of(interval, schema)))
}
