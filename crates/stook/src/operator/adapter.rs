//! Finds the core's function for an aggregate call, or runs DataFusion's own inside our operator.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, new_empty_array};
use arrow::datatypes::{DataType, Schema};
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::count::Count;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalSortExpr};
use datafusion::physical_plan::PhysicalExpr;
use stook_core::{Accumulator, Function, NewAccumulator, conform};

use crate::functions::{Call, Kernel};

type Arguments = Vec<Arc<dyn PhysicalExpr>>;

/// The function that computes `call`, and the expressions that it reads.
pub(super) fn function_of(
    call: &Arc<AggregateFunctionExpr>,
    schema: &Schema,
) -> Result<(Function, Arguments)> {
    let mut arguments = call.expressions();
    let inner = call.fun().inner();
    if inner.is::<Count>() && !call.is_distinct() {
        // This is how count(*) arrives.
        arguments.retain(|argument| argument.downcast_ref::<Literal>().is_none_or(|it| it.value().is_null()));
    }
    let types = |arguments: &Arguments| {
        arguments.iter().map(|argument| argument.data_type(schema)).collect::<Result<Vec<_>>>()
    };
    if inner.is::<Kernel>() || inner.is::<Count>() {
        let (name, order, is_distinct) = (call.fun().name(), call.order_bys(), call.is_distinct());
        return Call { name, arguments: &arguments, types: types(&arguments)?, order, is_distinct }
            .bind(schema);
    }
    let order = call.order_bys().iter().map(|order| Arc::clone(&order.expr));
    arguments.extend(order.clone());
    // DISTINCT is ours, so that it can partition and spill.
    let plain = AggregateExprBuilder::new(Arc::new(call.fun().clone()), call.expressions())
        .schema(Arc::new(schema.clone()))
        .alias(call.name())
        .order_by(call.order_bys().into())
        .with_ignore_nulls(call.ignore_nulls())
        .with_reversed(call.is_reversed());
    let foreign = if call.is_distinct() { Arc::new(plain.build()?) } else { Arc::clone(call) };
    let state: Vec<_> = foreign.state_fields()?.iter().map(|field| field.data_type().clone()).collect();
    let (grows, result) = (state.iter().any(DataType::is_nested), call.field().data_type().clone());
    let no_rows: Vec<_> = types(&arguments)?.iter().map(new_empty_array).collect();
    let accumulator: NewAccumulator = Arc::new(move || {
        Ok(Box::new(Foreign {
            call: Arc::clone(&foreign),
            no_rows: no_rows.clone(),
            inner: None,
            groups: 0,
            indexes: Vec::new(),
        }))
    });
    let mut function = Function::new(call.fun().name(), state, types(&arguments)?, result, accumulator);
    function.grows = grows;
    if call.order_sensitivity().hard_requires() {
        let key = |sort: &PhysicalSortExpr| Ok((sort.expr.data_type(schema)?, sort.options));
        function = function.ordered(&call.order_bys().iter().map(key).collect::<Result<Vec<_>>>()?);
        arguments.extend(order);
    }
    Ok((if call.is_distinct() { function.distinct() } else { function }, arguments))
}

/// One of DataFusion's accumulators, or a user's.
struct Foreign {
    call: Arc<AggregateFunctionExpr>,
    /// Its arguments, empty.
    no_rows: Vec<ArrayRef>,
    inner: Option<Box<dyn GroupsAccumulator>>,
    groups: usize,
    indexes: Vec<usize>,
}

fn failed(error: DataFusionError) -> stook_core::Error {
    stook_core::Error::External(Box::new(error))
}

impl Foreign {
    /// The accumulator, and `groups` as it wants them.
    fn with(&mut self, groups: &[u32]) -> Result<(&mut dyn GroupsAccumulator, &[usize])> {
        self.indexes.clear();
        self.indexes.extend(groups.iter().map(|&group| group as usize));
        let inner = match self.inner.take() {
            Some(inner) => inner,
            None if self.call.groups_accumulator_supported() => {
                // Until it has met a filter, it takes every group for one that has had a value.
                let mut inner = self.call.create_groups_accumulator()?;
                inner.update_batch(&self.no_rows, &[], Some(&BooleanArray::new_null(0)), 0)?;
                inner
            }
            None => {
                let call = Arc::clone(&self.call);
                Box::new(GroupsAccumulatorAdapter::new(move || call.create_accumulator()))
            }
        };
        Ok((self.inner.insert(inner).as_mut(), &self.indexes))
    }

    /// The accumulator, knowing of every group: it learns of them only when it is given rows.
    fn complete(&mut self) -> Result<&mut dyn GroupsAccumulator> {
        let no_rows: Vec<_> =
            self.call.state_fields()?.iter().map(|field| new_empty_array(field.data_type())).collect();
        let groups = self.groups;
        let (inner, none) = self.with(&[])?;
        inner.merge_batch(&no_rows, none, groups)?;
        Ok(inner)
    }
}

impl Accumulator for Foreign {
    fn resize(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> stook_core::Result<()> {
        let total = self.groups;
        self.with(groups)
            .and_then(|(inner, groups)| inner.update_batch(arguments, groups, None, total))
            .map_err(failed)
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> stook_core::Result<()> {
        let total = self.groups;
        self.with(groups).and_then(|(inner, groups)| inner.merge_batch(state, groups, total)).map_err(failed)
    }

    fn state(&mut self) -> stook_core::Result<Vec<ArrayRef>> {
        let state = self.complete().and_then(|inner| inner.state(EmitTo::All)).map_err(failed)?;
        let fields = self.call.state_fields().map_err(failed)?;
        state.iter().zip(&fields).map(|(column, field)| conform(column, field.data_type())).collect()
    }

    fn result(&mut self, _: &str) -> stook_core::Result<ArrayRef> {
        let result = self.complete().and_then(|inner| inner.evaluate(EmitTo::All)).map_err(failed)?;
        conform(&result, self.call.field().data_type())
    }

    fn clear(&mut self) {
        (self.inner, self.groups) = (None, 0);
    }

    fn used_bytes(&self) -> usize {
        self.inner.as_ref().map_or(0, |inner| inner.size())
    }
}
