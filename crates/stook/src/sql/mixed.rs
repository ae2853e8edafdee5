//! Where a float meets a decimal, the decimal becomes a DOUBLE.
//!
//! DataFusion would turn the float into a decimal of 15 places, which takes 1e-20 for zero and has
//! no room for 1e20 or NaN. Every literal with a point is a decimal, so the two meet often.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Union, Values, cast,
};
use datafusion::optimizer::AnalyzerRule;

/// Functions whose arguments are given one type.
const UNIFYING: &[&str] = &["coalesce", "nvl", "nvl2", "nullif", "greatest", "least", "make_array"];

/// Must run before type coercion.
#[derive(Debug)]
pub(crate) struct FloatsWin;

impl AnalyzerRule for FloatsWin {
    fn name(&self) -> &str {
        "stook_floats_win"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut changed = false;
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            let plan = super::rewrite::expressions(plan, rewrite)?;
            let plan = plan.transform_data(|plan| match plan {
                LogicalPlan::Union(union) => rewrite_union(union),
                LogicalPlan::Values(values) => rewrite_values(values),
                other => Ok(Transformed::no(other)),
            })?;
            changed |= plan.transformed;
            if changed { plan.map_data(LogicalPlan::recompute_schema) } else { Ok(plan) }
        });
        Ok(rewritten?.data)
    }
}

fn is_mixed(types: &[DataType]) -> bool {
    types.iter().any(DataType::is_floating) && types.iter().any(DataType::is_decimal)
}

fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let type_of = |expr: &Expr| super::rewrite::type_of(expr, schema);
    let mut changed = false;
    let mut meet = |operands: Vec<&mut Expr>| {
        let types: Vec<_> = operands.iter().map(|operand| type_of(operand)).collect();
        if is_mixed(&types) {
            // As in DuckDB, `float_column = 0.1` compares two FLOATs.
            let float =
                if types.contains(&DataType::Float64) { DataType::Float64 } else { DataType::Float32 };
            for (operand, _) in operands.into_iter().zip(&types).filter(|(_, it)| it.is_decimal()) {
                // Through its text, a literal of many digits becomes the nearest float.
                if let Expr::Literal(value @ ScalarValue::Decimal128(Some(_), ..), _) = operand {
                    *value = value.cast_to(&DataType::Utf8).unwrap_or(value.clone());
                }
                *operand = cast(std::mem::take(operand), float.clone());
            }
            changed = true;
        }
    };
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => meet(vec![left, right]),
        Expr::Between(between) => meet(vec![&mut between.expr, &mut between.low, &mut between.high]),
        Expr::InList(list) => meet(list.list.iter_mut().chain([&mut *list.expr]).collect()),
        Expr::ScalarFunction(call) if UNIFYING.contains(&call.name()) => meet(call.args.iter_mut().collect()),
        Expr::Case(case) => {
            let (whens, thens): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            meet(whens.into_iter().chain(case.expr.as_deref_mut()).collect());
            meet(thens.into_iter().chain(case.else_expr.as_deref_mut()).collect());
        }
        Expr::InSubquery(test) => {
            let plan = &mut test.subquery.subquery;
            if is_mixed(&[type_of(&test.expr), plan.schema().field(0).data_type().clone()]) {
                *plan = with_doubles(plan, &[true])?;
                *test.expr = cast(std::mem::take(&mut *test.expr), DataType::Float64);
                changed = true;
            }
        }
        _ => {}
    }
    Ok(Transformed::new_transformed(expr, changed))
}

/// The plan with the chosen columns cast to DOUBLE.
fn with_doubles(plan: &Arc<LogicalPlan>, chosen: &[bool]) -> Result<Arc<LogicalPlan>> {
    super::rewrite::columns(
        plan,
        |index, column| if chosen[index] { cast(column, DataType::Float64) } else { column },
    )
}

fn rewrite_union(union: Union) -> Result<Transformed<LogicalPlan>> {
    let types = |column| {
        union.inputs.iter().map(|input| input.schema().field(column).data_type().clone()).collect::<Vec<_>>()
    };
    let mixed: Vec<_> = (0..union.schema.fields().len()).map(|column| is_mixed(&types(column))).collect();
    if !mixed.contains(&true) {
        return Ok(Transformed::no(LogicalPlan::Union(union)));
    }
    let inputs = union.inputs.iter().map(|input| with_doubles(input, &mixed)).collect::<Result<_>>()?;
    Ok(Transformed::yes(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?)))
}

/// The planner has cast these already. A cast that the user wrote is inside a label.
fn rewrite_values(mut values: Values) -> Result<Transformed<LogicalPlan>> {
    let uncast = |expr: &Expr| match expr {
        Expr::Cast(Cast { expr, field }) if field.data_type().is_decimal() => (**expr).clone(),
        other => other.clone(),
    };
    let mut changed = false;
    for column in 0..values.schema.fields().len() {
        let types: Vec<_> = values
            .values
            .iter()
            .filter_map(|row| uncast(&row[column]).get_type(&DFSchema::empty()).ok())
            .collect();
        if values.schema.field(column).data_type().is_decimal() && is_mixed(&types) {
            values
                .values
                .iter_mut()
                .for_each(|row| row[column] = cast(uncast(&row[column]), DataType::Float64));
            changed = true;
        }
    }
    match changed {
        true => Ok(Transformed::yes(LogicalPlanBuilder::values(values.values)?.build()?)),
        false => Ok(Transformed::no(LogicalPlan::Values(values))),
    }
}
