//! `mode`: the commonest value. Of those that tie it is the least, or the first by an ORDER BY.

use std::cmp::Reverse;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::choice::choice;
use super::gathered::{self, OfLists};
use super::lists::{ASCENDING, Lists, sort_keys};
use super::{Function, OfDistinct, plain_type, stored_type};
use crate::{Result, conform};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("mode", [argument]) = (name, arguments) else { return None };
    let (layout, result) = (stored_type(argument), plain_type(argument).clone());
    let (counted, order) =
        (vec![layout.clone(), DataType::Int64, layout.clone()], vec![!ASCENDING, ASCENDING]);
    let of_distinct = OfDistinct { function: choice(name, counted, order, result.clone()), counts: true };
    Some(Function { of_distinct: Some(of_distinct.into()), ..mode(vec![layout], result, false) })
}

/// The same function, for rows whose order counts.
pub(super) fn in_order(function: Function) -> Function {
    if function.name == "mode" { mode(function.arguments, function.result, true) } else { function }
}

fn mode(arguments: Vec<DataType>, result: DataType, first_wins: bool) -> Function {
    gathered::function("mode", arguments, result.clone(), Mode { result, first_wins })
}

#[derive(Clone)]
struct Mode {
    result: DataType,
    first_wins: bool,
}

impl OfLists for Mode {
    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let keys = sort_keys(&lists.columns, &[ASCENDING])?;
        let sorted = lists.sorted_rows(&keys);
        let commonest = |rows: &[u32]| {
            let runs = rows.chunk_by(|&a, &b| keys.row(a as usize) == keys.row(b as usize));
            runs.min_by_key(|run| (Reverse(run.len()), self.first_wins.then_some(run[0]))).map(|run| run[0])
        };
        conform(&lists.pick(lists.ranges().map(|rows| commonest(&sorted[rows])))?, &self.result)
    }
}
