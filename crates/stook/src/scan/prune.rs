//! Skips the row groups whose statistics show that no row can pass the filters.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use stook_scan::{ColumnStatistics, Morsel};

use super::FileTable;
use crate::functions::Scalar;

/// The row groups that may hold a wanted row.
pub(super) fn row_groups(table: &FileTable, filters: &[Expr], state: &dyn Session) -> Vec<Morsel> {
    let all = table.files.row_groups();
    match may_match(table, filters, state) {
        Some(keep) => {
            all.iter().zip(keep).filter(|(_, keep)| *keep).map(|(morsel, _)| morsel.clone()).collect()
        }
        None => all.to_vec(),
    }
}

/// A filter that cannot be applied to statistics skips nothing. If it is at fault, the rows say so.
fn may_match(table: &FileTable, filters: &[Expr], state: &dyn Session) -> Option<Vec<bool>> {
    let filter = conjunction(filters.iter().cloned())?;
    // A column's bounds hold no NaN, so they compare rightly as they are.
    let unwrap = |expr: Expr| match Scalar::Comparable.arguments_of(&expr) {
        Some([column @ Expr::Column(_)]) => Ok(Transformed::yes(column.clone())),
        _ => Ok(Transformed::no(expr)),
    };
    let filter = filter.transform_up(unwrap).ok()?.data;
    let filter =
        state.create_physical_expr(filter, &DFSchema::try_from(Arc::clone(&table.schema)).ok()?).ok()?;
    let predicate =
        PruningPredicateBuilder::new().with_file_schema(Arc::clone(&table.schema)).try_build(filter).ok()?;
    predicate.prune(&Statistics { table, columns: RefCell::default() }).ok()
}

struct Statistics<'a> {
    table: &'a FileTable,
    columns: RefCell<HashMap<usize, Option<ColumnStatistics>>>,
}

impl Statistics<'_> {
    fn of(&self, column: &Column) -> Option<ColumnStatistics> {
        let index = self.table.schema.index_of(&column.name).ok()?;
        self.columns.borrow_mut().entry(index).or_insert_with(|| self.table.files.statistics(index)).clone()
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
        self.table.files.row_groups().len()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(
            self.table.files.row_groups().iter().map(|morsel| morsel.rows() as u64),
        )))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
