//! `min(x, n)` and `max(x, n)`: a group's least or greatest values, as a list.

use arrow::array::{Array, ArrayRef};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;

use super::gathered::{self, OfLists};
use super::lists::{Lists, list_column, sort_keys};
use super::{Function, plain_type, stored_type};
use crate::column::values;
use crate::{Error, Result, conform};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("min" | "max", [item, count]) = (name, arguments) else { return None };
    let result = DataType::new_list(plain_type(item).clone(), true);
    let top = Top {
        count: 1,
        order: SortOptions { descending: name == "max", nulls_first: name == "max" },
        result: result.clone(),
    };
    count.is_integer().then(|| gathered::function(name, vec![stored_type(item)], result, top))
}

#[derive(Clone)]
struct Top {
    count: usize,
    order: SortOptions,
    result: DataType,
}

impl OfLists for Top {
    const THINS: bool = true;

    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        let count = conform(&constants[0], &DataType::Int64)?;
        let count = usize::try_from(values::<i64>(&count)[0]).ok().filter(|&it| it > 0 && count.is_valid(0));
        self.count = count
            .ok_or_else(|| Error::Invalid("the n of min(x, n) or max(x, n) must be at least 1".into()))?;
        Ok(())
    }

    fn needed_rows(&self, lists: &Lists) -> Result<Vec<u32>> {
        let sorted = lists.sorted_rows(&sort_keys(&lists.columns, &[self.order])?);
        Ok(lists.ranges().flat_map(|rows| sorted[rows].iter().copied().take(self.count)).collect())
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let lengths: Vec<_> = lists.ranges().map(|rows| rows.len().min(self.count)).collect();
        list_column(&lists.pick(self.needed_rows(lists)?.into_iter().map(Some))?, &lengths, &self.result)
    }
}
