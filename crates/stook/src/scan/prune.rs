//! Skips the files whose paths, and the row groups whose statistics, show that no row can pass the filters.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::PhysicalExpr;
use stook_scan::{ColumnStatistics, Prune, RowGroups};

use super::files::FileTable;
use crate::batch;
use crate::functions::Scalar;

/// The numbers of the files that may hold a wanted row. A filter that fails here skips nothing. If
/// it is at fault, the rows say so.
pub(super) fn files(table: &FileTable, filters: &[Expr], state: &dyn Session) -> Vec<usize> {
    let (schema, count) = (table.schema(), table.table.files());
    let of_paths: Vec<_> =
        (0..schema.fields.len()).filter(|&column| table.columns.is_from_path(column)).collect();
    let passes = |filter: &Expr| {
        let values = of_paths
            .iter()
            .map(|&column| table.table.path_values(table.columns.schema().field(column).name()).cloned());
        let schema = Arc::new(schema.project(&of_paths).ok()?);
        let paths = batch::conformed(&values.collect::<Option<Vec<_>>>()?, count, &schema).ok()?;
        let filter = state.create_physical_expr(filter.clone(), &DFSchema::try_from(schema).ok()?).ok()?;
        filter.evaluate(&paths).ok()?.into_array(count).ok()?.as_boolean_opt().cloned()
    };
    let passing: Vec<_> =
        filters.iter().filter(|it| !of_paths.is_empty() && !it.is_volatile()).filter_map(passes).collect();
    (0..count)
        .filter(|&file| passing.iter().all(|passes| passes.is_valid(file) && passes.value(file)))
        .collect()
}

/// The filters as one, in the form that [`row_groups`] takes.
pub(super) fn as_one(
    schema: &SchemaRef,
    filters: &[Expr],
    state: &dyn Session,
) -> Option<Arc<dyn PhysicalExpr>> {
    let filter = conjunction(filters.iter().cloned())?;
    // A column's bounds hold no NaN, so they compare rightly as they are.
    let unwrap = |expr: Expr| match Scalar::Comparable.arguments_of(&expr) {
        Some([column @ Expr::Column(_)]) => Ok(Transformed::yes(column.clone())),
        _ => Ok(Transformed::no(expr)),
    };
    state
        .create_physical_expr(
            filter.transform_up(unwrap).ok()?.data,
            &DFSchema::try_from(Arc::clone(schema)).ok()?,
        )
        .ok()
}

/// A test of row groups, whose columns are those of `schema`.
pub(super) fn row_groups(schema: &SchemaRef, filter: Arc<dyn PhysicalExpr>) -> Option<Prune> {
    let schema = Arc::clone(schema);
    let predicate =
        PruningPredicateBuilder::new().with_file_schema(Arc::clone(&schema)).try_build(filter).ok()?;
    let prune = move |file: &dyn RowGroups| {
        predicate.prune(&Statistics { file, schema: &schema, columns: RefCell::default() }).ok()
    };
    Some(Arc::new(prune))
}

struct Statistics<'a> {
    file: &'a dyn RowGroups,
    schema: &'a SchemaRef,
    columns: RefCell<HashMap<usize, Option<ColumnStatistics>>>,
}

impl Statistics<'_> {
    fn of(&self, column: &Column) -> Option<ColumnStatistics> {
        let index = self.schema.index_of(&column.name).ok()?;
        self.columns.borrow_mut().entry(index).or_insert_with(|| self.file.statistics(index)).clone()
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.min)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.max)
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.nulls)
    }

    fn num_containers(&self) -> usize {
        self.file.rows().len()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from(self.file.rows())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
