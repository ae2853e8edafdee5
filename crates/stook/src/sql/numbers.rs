//! Rules on numbers that keep each expression's type: arithmetic never wraps, a cast to an integer
//! rounds, and every NaN is one value, greater than all others.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, cast};
use datafusion::optimizer::AnalyzerRule;

use crate::functions::{Kernel, Scalar};

/// Must run after type coercion.
#[derive(Debug)]
pub(crate) struct NumberRules;

impl AnalyzerRule for NumberRules {
    fn name(&self) -> &str {
        "stook_numbers"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            let rules = Rules { schema: merge_schema(&plan.inputs()) };
            let (names, is_sort) = (NamePreserver::new(&plan), matches!(plan, LogicalPlan::Sort(_)));
            plan.map_expressions(|expr| {
                let name = names.save(&expr);
                let mut expr = expr.transform_up(|expr| rules.rewrite(expr).map(Transformed::yes))?.data;
                if is_sort {
                    rules.make_comparable(&mut expr);
                }
                Ok(Transformed::yes(name.restore(expr)))
            })
        });
        Ok(rewritten?.data)
    }
}

struct Rules {
    schema: DFSchema,
}

impl Rules {
    fn type_of(&self, expr: &Expr) -> DataType {
        // An expression of no known type is no number; if that is a fault, planning reports it.
        expr.get_type(&self.schema).unwrap_or(DataType::Null)
    }

    fn rewrite(&self, mut expr: Expr) -> Result<Expr> {
        let is_exact =
            |data_type: &DataType| data_type.is_integer() || matches!(data_type, DataType::Decimal128(38, _));
        let checked = match &expr {
            Expr::BinaryExpr(BinaryExpr { op: Operator::Plus, .. }) => Some(Scalar::Add),
            Expr::BinaryExpr(BinaryExpr { op: Operator::Minus, .. }) => Some(Scalar::Subtract),
            Expr::BinaryExpr(BinaryExpr { op: Operator::Multiply, .. }) => Some(Scalar::Multiply),
            Expr::Negative(_) => Some(Scalar::Negate),
            _ => None,
        };
        if let Some((scalar, result)) =
            checked.map(|scalar| (scalar, self.type_of(&expr))).filter(|(_, result)| is_exact(result))
        {
            match expr {
                // The difference of two dates is an integer too, and cannot overflow.
                Expr::BinaryExpr(BinaryExpr { left, right, .. }) if self.type_of(&right).is_numeric() => {
                    return Ok(scalar.call(vec![*left, *right], result));
                }
                Expr::Negative(operand) => return Ok(scalar.call(vec![*operand], result)),
                _ => {}
            }
        }
        let mut compared: Vec<&mut Expr> = Vec::new();
        match &mut expr {
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
                if field.data_type().is_integer() =>
            {
                self.round(expr)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.swap().is_some() => {
                compared.extend([&mut **left, &mut **right])
            }
            Expr::Between(between) => {
                compared.extend([&mut *between.expr, &mut *between.low, &mut *between.high])
            }
            Expr::InList(list) => compared.extend(list.list.iter_mut().chain([&mut *list.expr])),
            Expr::ScalarFunction(call) if matches!(call.name(), "greatest" | "least" | "nullif") => {
                compared.extend(&mut call.args)
            }
            Expr::AggregateFunction(call) if !call.func.inner().is::<Kernel>() => {
                let is_ordered =
                    call.params.distinct || matches!(call.func.name(), "median" | "percentile_cont");
                compared.extend(call.params.args.iter_mut().filter(|_| is_ordered));
                compared.extend(call.params.order_by.iter_mut().map(|sort| &mut sort.expr));
            }
            Expr::WindowFunction(call) => {
                let params = &mut call.params;
                compared.extend(params.args.iter_mut().filter(|_| params.distinct));
                compared.extend(
                    params
                        .partition_by
                        .iter_mut()
                        .chain(params.order_by.iter_mut().map(|sort| &mut sort.expr)),
                );
            }
            _ => {}
        }
        compared.into_iter().for_each(|operand| self.make_comparable(operand));
        Ok(expr)
    }

    /// Arrow orders floats by their bits, which puts a NaN with its sign set below every number.
    fn make_comparable(&self, expr: &mut Expr) {
        let data_type = self.type_of(expr);
        if data_type.is_floating() {
            *expr = Scalar::Comparable.call(vec![std::mem::take(expr)], data_type);
        }
    }

    fn round(&self, expr: &mut Expr) {
        *expr = match (self.type_of(expr), std::mem::take(expr)) {
            (float, value) if float.is_floating() => {
                Scalar::Round.call(vec![cast(value, DataType::Float64)], DataType::Float64)
            }
            // Dropping a decimal's places rounds, ties away from zero.
            (DataType::Decimal128(_, 1..), value) => cast(value, DataType::Decimal128(38, 0)),
            (_, value) => value,
        };
    }
}
