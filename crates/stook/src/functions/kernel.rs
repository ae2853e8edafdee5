//! One of the core's aggregates as a DataFusion function.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ReversedUDAF, Signature, TypeSignature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use stook_core::Function;

use super::one_group::{OneGroup, Sliding};
use crate::error::external;

/// Our operator runs the core's function directly. The accumulators here serve windows, so that
/// their answers are the same.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    name: &'static str,
    aliases: Vec<String>,
    signature: Signature,
}

impl Kernel {
    pub fn new(name: &'static str, aliases: &[&str]) -> Self {
        let aliases = aliases.iter().map(|&alias| alias.into()).collect();
        Self {
            name,
            aliases,
            signature: Signature::one_of(
                vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
                Volatility::Immutable,
            ),
        }
    }

    fn depends_on_order(&self) -> bool {
        matches!(self.name, "any_value" | "first" | "last" | "list" | "mode" | "string_agg")
            || self.name.starts_with("arg_")
    }

    fn bind(&self, call: &AccumulatorArgs) -> Result<Function> {
        // A window's order is that of its frame.
        let order = if self.depends_on_order() { call.order_bys } else { &[] };
        let types: Vec<_> = call.expr_fields.iter().map(|field| field.data_type().clone()).collect();
        Ok(Call { name: self.name, arguments: call.exprs, types, order, is_distinct: call.is_distinct }
            .bind(call.schema)?
            .0)
    }
}

fn named(name: &str, arguments: &[DataType]) -> Result<Function> {
    Function::named(name, arguments).ok_or_else(|| {
        let types: Vec<_> = arguments.iter().map(crate::query::type_name).collect();
        plan_datafusion_err!("there is no aggregate {name}({})", types.join(", "))
    })
}

/// A call of one of the core's aggregates.
pub(crate) struct Call<'a> {
    pub name: &'a str,
    pub arguments: &'a [Arc<dyn PhysicalExpr>],
    pub types: Vec<DataType>,
    pub order: &'a [PhysicalSortExpr],
    pub is_distinct: bool,
}

impl Call<'_> {
    /// The function, and the expressions of the columns that it reads.
    pub fn bind(&self, schema: &Schema) -> Result<(Function, Vec<Arc<dyn PhysicalExpr>>)> {
        let (name, mut function) = (self.name, named(self.name, &self.types)?);
        let (columns, constants) = self.arguments.split_at(function.arguments.len());
        if !constants.is_empty() {
            let constant = |expr: &Arc<dyn PhysicalExpr>| match expr.downcast_ref::<Literal>() {
                Some(literal) => literal.value().to_array(),
                None => plan_err!("the last argument of {name} must be a constant"),
            };
            function = function
                .with_constants(constants.iter().map(constant).collect::<Result<_>>()?)
                .map_err(external)?;
        }
        if !self.order.is_empty() {
            let key = |sort: &PhysicalSortExpr| Ok((sort.expr.data_type(schema)?, sort.options));
            function = function.ordered(&self.order.iter().map(key).collect::<Result<Vec<_>>>()?);
        }
        if self.is_distinct {
            // The argument of string_agg has become text since its order was checked.
            let is_argument = |sort: &PhysicalSortExpr| name == "string_agg" || columns.contains(&sort.expr);
            if columns.is_empty() || !self.order.iter().all(is_argument) {
                return plan_err!("with DISTINCT, {name} needs arguments, and can be ordered only by those");
            }
            // Repeats change nothing in these.
            if !(constants.is_empty()
                && matches!(name, "min" | "max" | "bool_and" | "bool_or" | "bit_and" | "bit_or"))
            {
                function = function.distinct();
            }
        }
        Ok((function, columns.iter().chain(self.order.iter().map(|sort| &sort.expr)).cloned().collect()))
    }
}

impl AggregateUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(named(self.name, arguments)?.result)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        if self.name.contains("count") { ScalarValue::new_zero(data_type) } else { data_type.try_into() }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let types =
            |fields: &[FieldRef]| fields.iter().map(|field| field.data_type().clone()).collect::<Vec<_>>();
        let mut function = named(self.name, &types(call.input_fields))?;
        if self.depends_on_order() && !call.ordering_fields.is_empty() {
            function = function.ordered(
                &types(call.ordering_fields)
                    .into_iter()
                    .map(|key| (key, Default::default()))
                    .collect::<Vec<_>>(),
            );
        }
        let state =
            if call.is_distinct { function.distinct() } else { function }.state.into_iter().enumerate();
        Ok(state
            .map(|(index, data_type)| Field::new(format!("{}[{index}]", call.name), data_type, true).into())
            .collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(self.bind(&call)?)?))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sliding::new(self.bind(&call)?)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        // Those that depend on order sort their own rows, and ask nothing of the input.
        if self.depends_on_order() {
            AggregateOrderSensitivity::Beneficial
        } else {
            AggregateOrderSensitivity::Insensitive
        }
    }

    fn with_beneficial_ordering(self: Arc<Self>, _: bool) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        if self.depends_on_order() { ReversedUDAF::NotSupported } else { ReversedUDAF::Identical }
    }
}
