//! Finds the expressions that the core's [`Arithmetic`] can compute.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_plan::PhysicalExpr;
use stook_core::Arithmetic;

use crate::functions::Scalar;

/// A number of so many digits fits in 64 bits.
const DIGITS: u8 = 18;

/// `expr`, and the layout of its result, if it is exact arithmetic on columns.
pub(super) fn of(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<(Arithmetic, DataType)> {
    let (arithmetic, data_type) = translated(expr, schema)?;
    let is_operation = !matches!(arithmetic, Arithmetic::Column(..) | Arithmetic::Constant(_));
    let pays =
        is_operation && !schema.fields.is_empty() && (data_type.is_decimal() || data_type == DataType::Int64);
    pays.then_some((arithmetic, Exact::of(&data_type)?.layout))
}

/// What matters of a signed integer or a decimal type.
struct Exact {
    layout: DataType,
    scale: i8,
    /// The type holds any digits up to these, and so does the layout.
    most: u64,
}

impl Exact {
    fn of(data_type: &DataType) -> Option<Self> {
        Some(match *data_type {
            DataType::Decimal128(precision, scale @ 0..=18) => {
                let precision = precision.min(DIGITS);
                Self {
                    layout: DataType::Decimal64(precision, scale),
                    scale,
                    most: 10_u64.pow(precision.into()) - 1,
                }
            }
            _ if data_type.is_signed_integer() => Self {
                layout: DataType::Int64,
                scale: 0,
                most: u64::MAX >> (65 - 8 * data_type.primitive_width()?),
            },
            _ => return None,
        })
    }
}

fn translated(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<(Arithmetic, DataType)> {
    let data_type = expr.data_type(schema).ok()?;
    let Exact { layout, scale, most } = Exact::of(&data_type)?;
    let operand = |index: usize| {
        let (arithmetic, data_type) = translated(expr.children()[index], schema)?;
        Some((arithmetic, Exact::of(&data_type)?))
    };
    let rescaled = |(operand, from): (Arithmetic, Exact)| {
        let factor = 10_i64.pow(u32::try_from(scale - from.scale).ok()?);
        Some(match factor == 1 && from.most <= most {
            true => operand,
            false => Arithmetic::Multiply(Box::new([operand, Arithmetic::Constant(factor)]), most),
        })
    };
    let is = |operator: Operator, scalar: Scalar| {
        expr.downcast_ref::<BinaryExpr>().is_some_and(|it| *it.op() == operator)
            || expr.downcast_ref::<ScalarFunctionExpr>().is_some_and(|it| scalar.is(it.fun()))
    };
    let by_constant = |operator: Operator| {
        expr.downcast_ref::<BinaryExpr>().filter(|it| *it.op() == operator && data_type.is_integer())?;
        let Arithmetic::Constant(divisor @ 1..) = operand(1)?.0 else { return None };
        Some((Box::new(operand(0)?.0), u32::try_from(divisor).ok()?))
    };
    let arithmetic = if let Some(column) = expr.downcast_ref::<Column>() {
        Arithmetic::Column(column.index(), layout)
    } else if let Some(literal) = expr.downcast_ref::<Literal>() {
        Arithmetic::Constant(match literal.value() {
            ScalarValue::Decimal128(digits, ..) => (*digits)?.try_into().ok()?,
            integer => integer.cast_to(&DataType::Int64).ok()?.try_into().ok()?,
        })
    } else if expr.is::<CastExpr>() {
        rescaled(operand(0)?)?
    } else if is(Operator::Multiply, Scalar::Multiply) {
        let (left, right) = (operand(0)?, operand(1)?);
        (left.1.scale + right.1.scale == scale)
            .then(|| Arithmetic::Multiply(Box::new([left.0, right.0]), most))?
    } else if is(Operator::Plus, Scalar::Add) {
        Arithmetic::Add(Box::new([rescaled(operand(0)?)?, rescaled(operand(1)?)?]), most)
    } else if is(Operator::Minus, Scalar::Subtract) {
        Arithmetic::Subtract(Box::new([rescaled(operand(0)?)?, rescaled(operand(1)?)?]), most)
    } else if let Some((dividend, divisor)) = by_constant(Operator::Modulo) {
        Arithmetic::Remainder(dividend, divisor)
    } else {
        by_constant(Operator::Divide).map(|(dividend, divisor)| Arithmetic::Quotient(dividend, divisor))?
    };
    Some((arithmetic, data_type))
}
