//! `mode`: the commonest value, or the least of those that tie.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::gathered::{self, OfLists};
use super::lists::{ASCENDING, Lists, sort_keys};
use super::{Function, plain_type, stored_type};
use crate::{Result, conform};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("mode", [argument]) = (name, arguments) else { return None };
    let result = plain_type(argument).clone();
    Some(gathered::function(name, vec![stored_type(argument)], result.clone(), Mode(result)))
}

#[derive(Clone)]
struct Mode(DataType);

impl OfLists for Mode {
    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let keys = sort_keys(&lists.columns, &[ASCENDING])?;
        let sorted = lists.sorted_rows(&keys);
        let commonest = |rows: &[u32]| {
            let runs = rows.chunk_by(|&a, &b| keys.row(a as usize) == keys.row(b as usize));
            runs.min_by_key(|run| std::cmp::Reverse(run.len())).map(|run| run[0])
        };
        conform(&lists.pick(lists.ranges().map(|rows| commonest(&sorted[rows])))?, &self.0)
    }
}
