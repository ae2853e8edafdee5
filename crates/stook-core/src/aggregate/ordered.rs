//! ORDER BY inside a call, for any function: its rows are gathered and sorted before it sees them.

use arrow::array::ArrayRef;
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::DataType;

use super::gathered::{self, OfLists};
use super::in_order::visit_in_order;
use super::lists::{Lists, sort_keys};
use super::{Function, choice, mode, stored_type};
use crate::column::take_all;
use crate::{Result, Spool};

/// The inner function's state is not counted, and may take a kilobyte for each group.
const GROUPS_AT_ONCE: usize = 1024;

impl Function {
    /// The same function over rows sorted by some more arguments, which follow its own.
    pub fn ordered(self, keys: &[(DataType, SortOptions)]) -> Self {
        let (types, options): (Vec<_>, Vec<_>) =
            keys.iter().map(|(key, options)| (stored_type(key), *options)).unzip();
        if let Some(function) = choice::ordered(&self, &types, &options) {
            return function;
        }
        let (name, arguments, result) =
            (self.name.clone(), [&self.arguments[..], &types].concat(), self.result.clone());
        gathered::function(&name, arguments, result, Ordered { inner: mode::in_order(self), options })
    }
}

#[derive(Clone)]
struct Ordered {
    inner: Function,
    options: Vec<SortOptions>,
}

impl OfLists for Ordered {
    const KEEPS_NULLS: bool = true;

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let (arguments, keys) = lists.columns.split_at(self.inner.arguments.len());
        let (rows, row_groups) = (lists.sorted_rows(&sort_keys(keys, &self.options)?), lists.row_groups());
        let groups = lists.ranges().len();
        let part = |first: usize| {
            let end = groups.min(first + GROUPS_AT_ONCE);
            let [from, to] =
                [first, end].map(|group| row_groups.partition_point(|&it| (it as usize) < group));
            let own: Vec<_> = row_groups[from..to].iter().map(|group| group - first as u32).collect();
            self.inner.of_rows(&take_all(arguments, &rows[from..to])?, &own, end - first)
        };
        let parts = (0..groups.max(1)).step_by(GROUPS_AT_ONCE).map(part).collect::<Result<Vec<_>>>()?;
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    fn result_of_large(&self, state: &Spool) -> Result<Option<ArrayRef>> {
        let (mut inner, mut sorted) = ((self.inner.accumulator)()?, Spool::new(&state.workspace));
        visit_in_order(state, &self.options, &mut |rows| {
            inner.resize(1);
            inner.update(&rows[..self.inner.arguments.len()], &vec![0; rows[0].len()])?;
            sorted.push(inner.state()?)?;
            inner.clear();
            Ok(())
        })?;
        inner.merge_pieces(&sorted)?;
        inner.result(&self.inner.name).map(Some)
    }
}
