//! Rules on numbers that keep each expression's type: arithmetic never wraps, a cast to an integer
//! rounds, and every NaN is one value, greater than all others.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Case, Cast, Distinct, Expr, LogicalPlan, Operator, TryCast, cast,
};
use datafusion::optimizer::AnalyzerRule;

use super::rewrite;
use crate::functions::{Kernel, Scalar, is_spelled_otherwise};

/// Must run after type coercion.
#[derive(Debug)]
pub(crate) struct NumberRules;

impl AnalyzerRule for NumberRules {
    fn name(&self) -> &str {
        "stook_numbers"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            let plan = rewrite::expressions(plan, |expr, schema| {
                Rules { schema }.rewrite(expr).map(Transformed::yes)
            })?;
            Ok(plan.update_data(with_comparable_keys))
        });
        Ok(rewritten?.data)
    }
}

/// Sorts and joins compare whole expressions.
fn with_comparable_keys(mut plan: LogicalPlan) -> LogicalPlan {
    let schema = merge_schema(&plan.inputs());
    if let LogicalPlan::Sort(sort) = &mut plan {
        sort.expr.iter_mut().for_each(|key| Rules { schema: &schema }.flatten(&mut key.expr));
    }
    let keys: Vec<_> = match &mut plan {
        LogicalPlan::Sort(sort) => sort.expr.iter_mut().map(|sort| &mut sort.expr).collect(),
        LogicalPlan::Join(join) => join.on.iter_mut().flat_map(|(left, right)| [left, right]).collect(),
        LogicalPlan::Distinct(Distinct::On(on)) => {
            on.sort_expr.iter_mut().flatten().map(|sort| &mut sort.expr).chain(&mut on.on_expr).collect()
        }
        _ => Vec::new(),
    };
    keys.into_iter().for_each(|key| Rules { schema: &schema }.make_comparable(key));
    plan
}

struct Rules<'a> {
    schema: &'a DFSchema,
}

impl Rules<'_> {
    fn type_of(&self, expr: &Expr) -> DataType {
        rewrite::type_of(expr, self.schema)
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
        match expr {
            Expr::Cast(Cast { expr, field }) => return Ok(self.cast(*expr, field.data_type(), Scalar::Cast)),
            Expr::TryCast(TryCast { expr, field }) => {
                return Ok(self.cast(*expr, field.data_type(), Scalar::TryCast));
            }
            _ => {}
        }
        // The optimizer turns a correlated comparison into a join only if it is left as it is.
        let is_correlated = |expr: &Expr| matches!(expr, Expr::OuterReferenceColumn(..));
        let (mut compared, mut ordered): (Vec<&mut Expr>, Vec<&mut Expr>) = Default::default();
        match &mut expr {
            Expr::BinaryExpr(BinaryExpr { left, right, .. })
                if is_correlated(left) || is_correlated(right) => {}
            Expr::Case(case) if case.expr.is_some() => {
                compared.extend(
                    case.when_then_expr
                        .iter_mut()
                        .map(|(when, _)| &mut **when)
                        .chain(case.expr.as_deref_mut()),
                );
            }
            Expr::InSubquery(test) if stook_core::has_synonyms(&self.type_of(&test.expr)) => {
                let (plan, float) = (&mut test.subquery.subquery, self.type_of(&test.expr));
                *plan =
                    rewrite::columns(plan, |_, column| Scalar::Comparable.call(vec![column], float.clone()))?;
                compared.push(&mut test.expr);
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq,
                right,
            }) => ordered.extend([&mut **left, &mut **right]),
            Expr::ScalarFunction(call)
                if matches!(call.name(), "greatest" | "least") && self.type_of(&call.args[0]).is_nested() =>
            {
                let values = call.args.clone();
                call.args.iter_mut().for_each(|value| self.flatten(value));
                let choices =
                    call.args.iter().cloned().map(Box::new).zip(values.into_iter().map(Box::new)).collect();
                return Ok(Expr::Case(Case::new(Some(Box::new(expr)), choices, None)));
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.swap().is_some() => {
                compared.extend([&mut **left, &mut **right])
            }
            Expr::Between(between) => {
                ordered.extend([&mut *between.expr, &mut *between.low, &mut *between.high])
            }
            Expr::InList(list) => compared.extend(list.list.iter_mut().chain([&mut *list.expr])),
            Expr::ScalarFunction(call) if matches!(call.name(), "greatest" | "least" | "nullif") => {
                compared.extend(&mut call.args)
            }
            Expr::AggregateFunction(call) if call.func.name() == "string_agg" => {
                let params = &mut call.params;
                if params.distinct && !params.order_by.iter().all(|sort| params.args.contains(&sort.expr)) {
                    return plan_err!("with DISTINCT, string_agg can be ordered only by its argument");
                }
                self.spell(params.args.first_mut());
            }
            Expr::AggregateFunction(call) if !call.func.inner().is::<Kernel>() => {
                let is_ordered = call.params.distinct || call.func.name() == "percentile_cont";
                compared.extend(call.params.args.iter_mut().filter(|_| is_ordered));
                compared.extend(call.params.order_by.iter_mut().map(|sort| &mut sort.expr));
            }
            Expr::WindowFunction(call) => {
                let params = &mut call.params;
                match (call.fun.name(), &mut params.args[..]) {
                    ("lag" | "lead", [value, _, default]) => {
                        *default = self.cast(std::mem::take(default), &self.type_of(value), Scalar::Cast);
                    }
                    ("string_agg", arguments) => self.spell(arguments.first_mut()),
                    _ => {}
                }
                params.order_by.iter_mut().for_each(|key| self.flatten(&mut key.expr));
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
        ordered.iter_mut().for_each(|operand| self.flatten(operand));
        compared.into_iter().chain(ordered).for_each(|operand| self.make_comparable(operand));
        Ok(expr)
    }

    /// To DataFusion's `<`, by which a sort under LIMIT also drops rows, a NULL inside a list or a struct is least.
    fn flatten(&self, key: &mut Expr) {
        if self.type_of(key).is_nested() {
            self.make_comparable(key);
            *key = Scalar::SortKey.call(vec![std::mem::take(key)], DataType::LargeBinary);
        }
    }

    /// Arrow orders floats by their bits, which puts a NaN with its sign set below every number.
    fn make_comparable(&self, expr: &mut Expr) {
        let data_type = self.type_of(expr);
        if stook_core::has_synonyms(&data_type) {
            *expr = Scalar::Comparable.call(vec![std::mem::take(expr)], data_type);
        }
    }

    fn spell(&self, value: Option<&mut Expr>) {
        if let Some(value) = value.filter(|it| is_spelled_otherwise(&self.type_of(it))) {
            *value = Scalar::Text.call(vec![std::mem::take(value)], DataType::LargeUtf8);
        }
    }

    fn cast(&self, value: Expr, to: &DataType, kind: Scalar) -> Expr {
        let scale =
            |data_type: &DataType| if let DataType::Decimal128(_, scale) = *data_type { scale } else { 0 };
        let from = self.type_of(&value);
        if to.is_string() && is_spelled_otherwise(&from) {
            return Scalar::Text.call(vec![value], to.clone());
        }
        let is_exact = to.is_integer() || to.is_decimal();
        let value = match to.is_integer() {
            true if from.is_floating() => {
                Scalar::Round.call(vec![cast(value, DataType::Float64)], DataType::Float64)
            }
            // Dropping a decimal's places rounds, ties away from zero.
            true if scale(&from) > 0 => Scalar::Cast.call(vec![value], DataType::Decimal128(38, 0)),
            _ => value,
        };
        if kind == Scalar::TryCast || is_exact && (scale(&from) > scale(to) || from.is_string()) {
            kind.call(vec![value], to.clone())
        } else {
            cast(value, to.clone())
        }
    }
}
