//! Quicker ways than DataFusion's to the value of an expression.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, UInt32Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions::string::lower::LowerFunc;
use datafusion::functions::string::upper::UpperFunc;
use datafusion::functions::unicode::character_length::CharacterLengthFunc;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, LikeExpr, Literal, NotExpr, lit,
};
use datafusion::physical_plan::PhysicalExpr;
use stook_core::{Arithmetic, conform, scalar};

use super::formula::Formula;
use crate::batch;
use crate::error::external;

type Expr = Arc<dyn PhysicalExpr>;

/// Computes each operand for every row. So it may fail where the expression would not, which then decides.
#[derive(Clone, Debug)]
pub(super) struct Shortcut {
    operands: Vec<Formula>,
    operation: Operation,
}

#[derive(Clone, Debug)]
enum Operation {
    /// Of the input's columns, with the layout of the result.
    Arithmetic(Arithmetic, DataType),
    /// A CASE of this type: the operands are each condition and its value, and the value for no condition.
    Choose(DataType),
    /// A CASE of constants: the operands are the conditions.
    Label(ArrayRef),
    Length(DataType),
    ChangeCase {
        to_upper: bool,
    },
    Contains(String),
    /// DataFusion's own, over operands of these types that have shortcuts or may be dictionaries.
    Plain(Expr, SchemaRef),
}

impl Shortcut {
    /// Operands may have shortcuts of their own, down to `depth` levels.
    pub fn of(expr: &Expr, schema: &Schema, depth: usize) -> Option<Self> {
        if let Some((arithmetic, layout)) = super::arithmetic::of(expr, schema) {
            return Some(Self { operands: Vec::new(), operation: Operation::Arithmetic(arithmetic, layout) });
        }
        let (depth, data_type) = (depth.checked_sub(1)?, expr.data_type(schema).ok()?);
        let (operation, operands) = match expr.downcast_ref::<CaseExpr>() {
            Some(case) => of_case(case, data_type)?,
            None => of_text(expr, data_type, schema).or_else(|| of_parts(expr, schema))?,
        };
        let operands = operands.iter().map(|it| Formula::down_to(depth, it, schema).ok());
        let operands: Vec<_> = operands.collect::<Option<_>>()?;
        let gains = |it: &Formula| {
            it.has_shortcut() || it.as_column().is_none() && it.inputs.len() < schema.fields.len()
        };
        (!matches!(operation, Operation::Plain(..)) || operands.iter().any(gains))
            .then_some(Self { operands, operation })
    }

    /// Nothing if these rows do not suit it.
    pub fn evaluate(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Option<ArrayRef>> {
        let operands: Vec<_> =
            self.operands.iter_mut().map(|it| it.evaluate(columns, rows)).collect::<Result<_>>()?;
        let text = || conform(&operands[0], &DataType::LargeUtf8).map(|it| it.as_string::<i64>().clone());
        let choose = |condition, then: &ArrayRef, otherwise: ArrayRef| {
            let (condition, then) =
                (conform(condition, &DataType::Boolean)?, conform(then, otherwise.data_type())?);
            scalar::choose(condition.as_boolean(), &then, &otherwise)
        };
        let result = match &self.operation {
            Operation::Plain(expr, schema) => {
                return expr
                    .evaluate(&batch::conformed(&operands, rows, schema)?)?
                    .into_array(rows)
                    .map(Some);
            }
            Operation::Arithmetic(arithmetic, layout) => {
                return arithmetic.evaluate(columns, layout).transpose().map_err(external);
            }
            Operation::Choose(data_type) => {
                let (branches, otherwise) = operands.as_chunks();
                conform(&otherwise[0], data_type).and_then(|otherwise| {
                    branches.iter().try_rfold(otherwise, |otherwise, [condition, then]| {
                        choose(condition, then, otherwise)
                    })
                })
            }
            Operation::Label(labels) => {
                let all = |code: usize| Arc::new(UInt32Array::from_value(code as u32, rows)) as ArrayRef;
                let mut branches = operands.iter().enumerate();
                let codes = branches
                    .try_rfold(all(operands.len()), |codes, (code, it)| choose(it, &all(code), codes));
                codes.and_then(|codes| {
                    let codes = codes.as_primitive::<UInt32Type>().clone();
                    Ok(Arc::new(DictionaryArray::try_new(codes, Arc::clone(labels))?) as _)
                })
            }
            Operation::Length(data_type) => text().and_then(|it| conform(&scalar::lengths(&it), data_type)),
            Operation::ChangeCase { to_upper } => text().and_then(|it| scalar::change_case(&it, *to_upper)),
            Operation::Contains(part) => text().map(|it| scalar::contains(&it, part)),
        };
        result.map(Some).map_err(external)
    }
}

fn of_case(case: &CaseExpr, data_type: DataType) -> Option<(Operation, Vec<Expr>)> {
    let null = lit(ScalarValue::try_from(&data_type).ok().filter(|_| case.expr().is_none())?);
    let (branches, otherwise) = (case.when_then_expr(), case.else_expr().unwrap_or(&null));
    let constant = |value: &Expr| value.downcast_ref::<Literal>()?.value().cast_to(&data_type).ok();
    let values = branches.iter().map(|it| &it.1).chain([otherwise]);
    if let Some(labels) = values.map(constant).collect::<Option<Vec<_>>>().filter(|_| !data_type.is_nested())
    {
        let conditions = branches.iter().map(|it| Arc::clone(&it.0)).collect();
        return Some((Operation::Label(ScalarValue::iter_to_array(labels).ok()?), conditions));
    }
    let operands = branches.iter().flat_map(|(condition, then)| [condition, then]).chain([otherwise]);
    data_type.is_numeric().then(|| (Operation::Choose(data_type), operands.cloned().collect()))
}

fn of_text(expr: &Expr, data_type: DataType, schema: &Schema) -> Option<(Operation, Vec<Expr>)> {
    let text = *expr.children().first().filter(|it| it.data_type(schema).is_ok_and(|it| it.is_string()))?;
    let operation = if let Some(like) = expr.downcast_ref::<LikeExpr>() {
        let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
        let part = pattern.strip_prefix('%')?.strip_suffix('%')?;
        let is_plain = !(like.negated()
            || like.case_insensitive()
            || part.is_empty()
            || part.contains(['%', '_', '\\']));
        is_plain.then(|| Operation::Contains(part.into()))?
    } else {
        match expr.downcast_ref::<ScalarFunctionExpr>()?.fun().inner() {
            function if function.is::<CharacterLengthFunc>() => Operation::Length(data_type),
            function if function.is::<LowerFunc>() => Operation::ChangeCase { to_upper: false },
            function => function.is::<UpperFunc>().then_some(Operation::ChangeCase { to_upper: true })?,
        }
    };
    Some((operation, vec![Arc::clone(text)]))
}

/// The expression over a column for each of its parts that is no constant.
fn of_parts(expr: &Expr, schema: &Schema) -> Option<(Operation, Vec<Expr>)> {
    (expr.is::<BinaryExpr>()
        || expr.is::<CastExpr>()
        || expr.is::<NotExpr>()
        || expr.is::<ScalarFunctionExpr>())
    .then_some(())?;
    let (mut operands, mut fields, mut parts) = (Vec::new(), Vec::new(), Vec::new());
    for part in expr.children() {
        if part.is::<Literal>() {
            parts.push(Arc::clone(part));
            continue;
        }
        parts.push(Arc::new(Column::new("", operands.len())));
        fields.push(Field::clone(&*part.return_field(schema).ok()?).with_nullable(true));
        operands.push(Arc::clone(part));
    }
    Some((
        Operation::Plain(Arc::clone(expr).with_new_children(parts).ok()?, Arc::new(Schema::new(fields))),
        operands,
    ))
}
