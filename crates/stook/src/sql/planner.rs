//! Rules that change an expression's type, and so must apply while it is planned.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use crate::functions::Labelled;

#[derive(Debug)]
pub(crate) struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, DuckIntegerDivide};
        if !matches!(expr.op, Divide | DuckIntegerDivide) {
            return Ok(PlannerResult::Original(expr));
        }
        let types = [expr.left.get_type(schema)?, expr.right.get_type(schema)?];
        let all = |test: fn(&DataType) -> bool| types.iter().all(|it| test(it) || it.is_null());
        let float = if types.contains(&DataType::Float32) && !types.contains(&DataType::Float64) {
            DataType::Float32
        } else {
            DataType::Float64
        };
        let RawBinaryExpr { op, left, right } = expr;
        Ok(PlannerResult::Planned(match op {
            DuckIntegerDivide if all(DataType::is_integer) => left / right,
            Divide | DuckIntegerDivide if all(DataType::is_numeric) => Labelled::function()
                .call(vec![cast(left, float.clone()) / cast(right, float), lit("fraction")]),
            op => return Ok(PlannerResult::Original(RawBinaryExpr { op, left, right })),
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
