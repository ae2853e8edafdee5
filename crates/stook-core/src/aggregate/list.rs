//! `list` and `string_agg`: all of a group's values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringBuilder};
use arrow::datatypes::DataType;

use super::gathered::{self, OfLists};
use super::lists::{Lists, list_column};
use super::{Function, plain_type, stored_type};
use crate::{Result, conform};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    match (name, arguments) {
        ("list", [item]) => {
            let result = DataType::new_list(plain_type(item).clone(), true);
            Some(gathered::function(name, vec![stored_type(item)], result.clone(), List(result)))
        }
        ("string_agg", [_] | [_, _]) => Some(gathered::function(
            name,
            vec![DataType::LargeUtf8],
            DataType::LargeUtf8,
            Joined(Some(",".into())),
        )),
        _ => None,
    }
}

#[derive(Clone)]
struct List(DataType);

impl OfLists for List {
    const KEEPS_NULLS: bool = true;

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        list_column(&lists.columns[0], &lists.lengths(), &self.0)
    }
}

/// With its separator. One that is NULL makes every result NULL.
#[derive(Clone)]
struct Joined(Option<String>);

impl OfLists for Joined {
    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        let separator = conform(&constants[0], &DataType::LargeUtf8)?;
        self.0 = separator.is_valid(0).then(|| separator.as_string::<i64>().value(0).into());
        Ok(())
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let (parts, mut joined) = (lists.columns[0].as_string::<i64>(), LargeStringBuilder::new());
        for rows in lists.ranges() {
            let separator = self.0.as_ref().filter(|_| !rows.is_empty());
            joined.append_option(
                separator.map(|it| rows.map(|row| parts.value(row)).collect::<Vec<_>>().join(it)),
            );
        }
        Ok(Arc::new(joined.finish()))
    }
}
