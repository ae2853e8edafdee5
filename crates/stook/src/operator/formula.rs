//! Evaluates an expression on columns that are still in the layouts of the scan.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array, new_null_array};
use arrow::datatypes::{DataType, Schema, SchemaRef, UInt32Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::PhysicalExpr;
use stook_core::Arithmetic;

use crate::batch;
use crate::error::external;

/// An expression, for one thread.
#[derive(Clone, Debug)]
pub(super) struct Formula {
    /// The input columns that it reads.
    pub inputs: Vec<usize>,
    /// Over those columns alone. Absent if it is just its one column.
    expr: Option<Arc<dyn PhysicalExpr>>,
    /// A quicker way to the same result, and its layout.
    arithmetic: Option<(Arithmetic, DataType)>,
    schema: SchemaRef,
    /// Whether each value of its one column always gives the same result.
    is_lookup: bool,
    /// The last dictionary, and the result for each entry and then for NULL, if none failed.
    last: Option<(ArrayRef, Option<ArrayRef>)>,
}

impl Formula {
    pub fn new(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Self> {
        let mut inputs: Vec<_> = collect_columns(expr).iter().map(Column::index).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let renumbered = Arc::clone(expr).transform(|expr| {
            let renumber = |column: &Column| {
                Column::new(column.name(), inputs.partition_point(|&input| input < column.index()))
            };
            Ok(match expr.downcast_ref::<Column>().map(renumber) {
                Some(column) => Transformed::yes(Arc::new(column)),
                None => Transformed::no(expr),
            })
        })?;
        let schema = Arc::new(schema.project(&inputs)?);
        Ok(Self {
            arithmetic: super::arithmetic::of(&renumbered.data, &schema),
            expr: (!expr.is::<Column>()).then_some(renumbered.data),
            schema,
            is_lookup: inputs.len() == 1 && !is_volatile(expr),
            last: None,
            inputs,
        })
    }

    /// The input column, if the expression is no more than that.
    pub fn as_column(&self) -> Option<usize> {
        self.expr.is_none().then(|| self.inputs[0])
    }

    pub fn evaluate(&mut self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let inputs: Vec<_> = self.inputs.iter().map(|&input| Arc::clone(&columns[input])).collect();
        if self.expr.is_some()
            && self.is_lookup
            && let Some(dictionary) = inputs[0].as_dictionary_opt()
            && let Some(results) = self.for_entries(dictionary.values())
        {
            return with_entries(dictionary, results);
        }
        self.for_rows(&inputs, rows)
    }

    fn for_rows(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let Some(expr) = &self.expr else { return Ok(Arc::clone(&inputs[0])) };
        if let Some(result) = self.arithmetic.as_ref().and_then(|(it, layout)| it.evaluate(inputs, layout)) {
            return result.map_err(external);
        }
        expr.evaluate(&batch::conformed(inputs, rows, &self.schema)?)?.into_array(rows)
    }

    /// An entry that fails may be one that no row uses, so the rows must then decide.
    fn for_entries(&mut self, entries: &ArrayRef) -> Option<ArrayRef> {
        if !self.last.as_ref().is_some_and(|(last, _)| Arc::ptr_eq(last, entries)) {
            let with_null =
                arrow::compute::concat(&[entries, &new_null_array(entries.data_type(), 1)]).ok()?;
            self.last = Some((Arc::clone(entries), self.for_rows(&[with_null], entries.len() + 1).ok()));
        }
        self.last.as_ref()?.1.clone()
    }
}

/// The dictionary's codes over `results`, whose last entry is the result for NULL.
fn with_entries(dictionary: &DictionaryArray<UInt32Type>, results: ArrayRef) -> Result<ArrayRef> {
    let null_code = results.len() - 1;
    if dictionary.null_count() == 0 || results.is_null(null_code) {
        // Entries with no NULL among them are quicker to look up.
        return Ok(Arc::new(dictionary.with_values(results.slice(0, null_code))));
    }
    let codes =
        UInt32Array::from_iter_values(dictionary.keys().iter().map(|code| code.unwrap_or(null_code as u32)));
    Ok(Arc::new(DictionaryArray::try_new(codes, results)?))
}
