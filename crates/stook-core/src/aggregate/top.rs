//! `min(x, n)`, `max(x, n)`, `arg_min(x, by, n)` and `arg_max(x, by, n)`: the values of a group's least
//! or greatest rows, as a list.

use arrow::array::{Array, ArrayRef};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;

use super::gathered::{self, OfLists};
use super::lists::{Lists, list_column, sort_keys};
use super::{Function, plain_type, stored_type};
use crate::column::{real_nulls, values};
use crate::{Error, Result, conform};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let (("min" | "max", [item, count]) | ("arg_min" | "arg_max", [item, _, count])) = (name, arguments)
    else {
        return None;
    };
    let (descending, columns) =
        (name.ends_with("max"), arguments[..arguments.len() - 1].iter().map(stored_type));
    let result = DataType::new_list(plain_type(item).clone(), true);
    let top =
        Top { count: 1, order: SortOptions { descending, nulls_first: descending }, result: result.clone() };
    count.is_integer().then(|| gathered::function(name, columns.collect(), result, top))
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
        Ok(self.best_rows(lists)?.0)
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let (rows, lengths) = self.best_rows(lists)?;
        list_column(&lists.pick(rows.into_iter().map(Some))?, &lengths, &self.result)
    }
}

impl Top {
    /// The rows of every group's result, and how many each group has.
    fn best_rows(&self, lists: &Lists) -> Result<(Vec<u32>, Vec<usize>)> {
        let by = &lists.columns[lists.columns.len() - 1..];
        let (sorted, nulls) = (lists.sorted_rows(&sort_keys(by, &[self.order])?), real_nulls(&by[0]));
        let is_valid = |row: &&u32| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(**row as usize));
        let (mut best, mut lengths) = (Vec::new(), Vec::new());
        for rows in lists.ranges() {
            let before = best.len();
            best.extend(sorted[rows].iter().filter(is_valid).take(self.count));
            lengths.push(best.len() - before);
        }
        Ok((best, lengths))
    }
}
