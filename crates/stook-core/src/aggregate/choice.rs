//! The value of one of a group's rows: `first`, `last`, `any_value`, `arg_min` and `arg_max`, and
//! `min` and `max` of the types that have no kernel of their own.

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;

use super::gathered::{self, OfLists};
use super::lists::{Lists, sort_keys};
use super::screened::screened;
use super::{Function, plain_type, stored_type};
use crate::column::real_nulls;
use crate::{Result, conform};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let order = match (name, arguments) {
        ("first" | "last" | "any_value", [_]) => Vec::new(),
        ("min" | "max", [_]) | ("arg_min" | "arg_max" | "arg_min_null" | "arg_max_null", [_, _]) => {
            vec![SortOptions { descending: name.contains("max"), nulls_first: name.contains("max") }]
        }
        _ => return None,
    };
    Some(choice(name, arguments.iter().map(stored_type).collect(), order, plain_type(&arguments[0]).clone()))
}

/// A choice by ORDER BY needs to keep only the best row so far.
pub(super) fn ordered(function: &Function, keys: &[DataType], order: &[SortOptions]) -> Option<Function> {
    let arguments = [&function.arguments[..], keys].concat();
    matches!(&*function.name, "first" | "last" | "any_value")
        .then(|| choice(&function.name, arguments, order.into(), function.result.clone()))
}

pub(super) fn choice(
    name: &str,
    arguments: Vec<DataType>,
    order: Vec<SortOptions>,
    result: DataType,
) -> Function {
    let not_null = match name {
        "any_value" | "min" | "max" | "mode" => 0..1,
        "arg_min" | "arg_max" => 0..2,
        "arg_min_null" | "arg_max_null" => 1..2,
        _ => 0..0,
    };
    let (takes_last, keys, descending) = (name == "last", order.len(), order.first().map(|it| it.descending));
    let function =
        gathered::function(name, arguments, result.clone(), Choice { order, takes_last, not_null, result });
    if keys > 1 || takes_last { function } else { screened(function, descending) }
}

#[derive(Clone)]
struct Choice {
    /// Of the last columns. Rows that tie are in order of arrival.
    order: Vec<SortOptions>,
    takes_last: bool,
    /// A row counts only if these of its columns have values.
    not_null: std::ops::Range<usize>,
    result: DataType,
}

impl Choice {
    fn chosen(&self, lists: &Lists) -> Result<Vec<Option<u32>>> {
        let nulls: Vec<_> =
            lists.columns[self.not_null.clone()].iter().filter_map(|column| real_nulls(column)).collect();
        let keys = (!self.order.is_empty())
            .then(|| sort_keys(&lists.columns[lists.columns.len() - self.order.len()..], &self.order))
            .transpose()?;
        let key = |row: &usize| keys.as_ref().map(|keys| keys.row(*row));
        let choose = |rows: std::ops::Range<usize>| {
            let rows = rows.filter(|&row| nulls.iter().all(|nulls| nulls.is_valid(row)));
            if self.takes_last { rows.max_by_key(key) } else { rows.min_by_key(key) }.map(|row| row as u32)
        };
        Ok(lists.ranges().map(choose).collect())
    }
}

impl OfLists for Choice {
    const KEEPS_NULLS: bool = true;
    const THINS: bool = true;

    fn needed_rows(&self, lists: &Lists) -> Result<Vec<u32>> {
        Ok(self.chosen(lists)?.into_iter().flatten().collect())
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        conform(&lists.pick(self.chosen(lists)?)?, &self.result)
    }
}
