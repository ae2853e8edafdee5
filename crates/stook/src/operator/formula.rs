//! Evaluates an expression on columns that are still in the layouts of the scan.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Schema, SchemaRef, UInt32Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::PhysicalExpr;
use stook_core::scalar::by_codes;

use super::shortcut::Shortcut;
use crate::batch;
use crate::functions::Scalar;

/// The levels of an expression in which shortcuts are looked for.
const SHORTCUT_DEPTH: usize = 5;
/// An expression of several dictionaries is evaluated for each combination of their entries, up to this many.
const MOST_COMBINATIONS: usize = 1 << 14;
const MOST_COMBINED_BYTES: usize = 4 << 20;

/// An expression, for one thread.
#[derive(Clone, Debug)]
pub(super) struct Formula {
    /// The input columns that it reads.
    pub inputs: Vec<usize>,
    /// Over those columns alone. Absent if it is just its one column.
    expr: Option<Arc<dyn PhysicalExpr>>,
    /// Absent once it has failed.
    shortcut: Option<Shortcut>,
    schema: SchemaRef,
    /// Whether it may be evaluated for values that no row asks for, and once for rows that have the same.
    is_lookup: bool,
    /// The last dictionaries, and the result for each combination of their entries and NULL, if none failed.
    last: (Vec<ArrayRef>, Option<ArrayRef>),
}

impl Formula {
    pub fn new(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Self> {
        Self::down_to(SHORTCUT_DEPTH, expr, schema)
    }

    pub fn down_to(depth: usize, expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Self> {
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
        let is_lookup = !inputs.is_empty() && !is_volatile(expr) && !may_be_huge(&renumbered.data, &schema)?;
        Ok(Self {
            shortcut: is_lookup.then(|| Shortcut::of(&renumbered.data, &schema, depth)).flatten(),
            expr: (!expr.is::<Column>()).then_some(renumbered.data),
            schema,
            is_lookup,
            last: Default::default(),
            inputs,
        })
    }

    /// The input column, if the expression is no more than that.
    pub fn as_column(&self) -> Option<usize> {
        self.expr.is_none().then(|| self.inputs[0])
    }

    pub fn has_shortcut(&self) -> bool {
        self.shortcut.is_some()
    }

    pub fn evaluate(&mut self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let inputs: Vec<_> = self.inputs.iter().map(|&input| Arc::clone(&columns[input])).collect();
        if self.expr.is_some()
            && self.is_lookup
            && let Some(dictionaries) =
                inputs.iter().map(|it| it.as_dictionary_opt()).collect::<Option<Vec<_>>>()
            && let Some(results) = self.for_entries(&dictionaries, rows)
        {
            // Entries with no NULL among them are quicker to look up.
            let last = results.len() - 1;
            return Ok(match dictionaries[..] {
                [only] if only.null_count() == 0 || results.is_null(last) => {
                    Arc::new(only.with_values(results.slice(0, last)))
                }
                _ => by_codes(&dictionaries, results),
            });
        }
        if let Some(shortcut) = &mut self.shortcut {
            match shortcut.evaluate(&inputs, rows) {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => {}
                Err(_) => self.shortcut = None,
            }
        }
        self.plainly(&inputs, rows)
    }

    fn plainly(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let Some(expr) = &self.expr else { return Ok(Arc::clone(&inputs[0])) };
        expr.evaluate(&batch::conformed(inputs, rows, &self.schema)?)?.into_array(rows)
    }

    /// An entry that fails may be one that no row uses, so the rows must then decide.
    fn for_entries(&mut self, columns: &[&DictionaryArray<UInt32Type>], rows: usize) -> Option<ArrayRef> {
        let entries: Vec<_> = columns.iter().map(|it| Arc::clone(it.values())).collect();
        if self.last.0.is_empty()
            || !self.last.0.iter().zip(&entries).all(|(last, now)| Arc::ptr_eq(last, now))
        {
            let count = entries.iter().fold(1_usize, |count, it| count.saturating_mul(it.len() + 1));
            let bytes = |it: &ArrayRef| it.get_buffer_memory_size().saturating_mul(count / (it.len() + 1));
            if entries.len() > 1
                && (count > MOST_COMBINATIONS.min(rows)
                    || entries.iter().any(|it| bytes(it) > MOST_COMBINED_BYTES))
            {
                return None;
            }
            let inputs = combinations(&entries, count).ok()?;
            let quickly = self.shortcut.as_mut().and_then(|it| it.evaluate(&inputs, count).ok().flatten());
            let is_flat = |results: &ArrayRef| results.as_any_dictionary_opt().is_none();
            self.last = (entries, quickly.filter(is_flat).or_else(|| self.plainly(&inputs, count).ok()));
        }
        self.last.1.clone()
    }
}

/// Whether a value in a row decides the size of a text or a list, as in `repeat('a', n)` or `range(n)`.
fn may_be_huge(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<bool> {
    expr.exists(|expr| {
        let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>().filter(|it| !Scalar::Text.is(it.fun()))
        else {
            return Ok(false);
        };
        let (result, varying) = (call.return_type(), call.args().iter().filter(|it| !it.is::<Literal>()));
        let is_size = |it: DataType| it.is_integer() || it.is_temporal() && result.is_nested();
        let has_size = result.is_nested() || result.is_string() || result.is_binary();
        Ok(has_size && varying.flat_map(|it| it.data_type(schema)).any(is_size))
    })
}

/// Columns with a row for each of the `count` combinations of entries and NULL, as [`by_codes`] wants them.
fn combinations(entries: &[ArrayRef], count: usize) -> Result<Vec<ArrayRef>> {
    let mut step = count;
    let column = |entries: &ArrayRef| {
        let with_null = concat(&[entries, &new_null_array(entries.data_type(), 1)])?;
        step /= with_null.len();
        if with_null.len() == count {
            return Ok(with_null);
        }
        let rows = UInt32Array::from_iter_values((0..count).map(|row| (row / step % with_null.len()) as u32));
        Ok(take(&with_null, &rows, None)?)
    };
    entries.iter().map(column).collect()
}
