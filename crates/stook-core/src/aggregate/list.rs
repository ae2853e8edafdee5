//! `list` and `string_agg`: all of a group's values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

use super::gathered::{self, OfLists};
use super::lists::{self, Lists, list_column};
use super::{Function, plain_type, stored_type};
use crate::{Result, Spool, conform};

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

    fn result_of_large(&self, state: &Spool) -> Result<Option<ArrayRef>> {
        state.workspace.check_value(state.bytes())?;
        let rows = lists::join(&lists::rows_of(state).collect::<Result<Vec<_>>>()?)?;
        self.result(&Lists::of_one_group(rows)).map(Some)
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
        let (parts, mut text, mut lengths) = (lists.columns[0].as_string::<i64>(), Vec::new(), Vec::new());
        for rows in lists.ranges() {
            let start = text.len();
            rows.enumerate().for_each(|(index, row)| self.append(&mut text, index == 0, parts.value(row)));
            lengths.push(text.len() - start);
        }
        self.column(text, lengths, lists.ranges().map(|rows| !rows.is_empty()))
    }

    fn result_of_large(&self, state: &Spool) -> Result<Option<ArrayRef>> {
        let (mut text, mut is_first) = (Vec::new(), true);
        for rows in lists::rows_of(state) {
            for part in rows?[0].as_string::<i64>().iter().flatten() {
                self.append(&mut text, std::mem::take(&mut is_first), part);
            }
            state.workspace.check_value(text.len())?;
        }
        let lengths = vec![text.len()];
        self.column(text, lengths, std::iter::once(!is_first)).map(Some)
    }
}

impl Joined {
    fn append(&self, text: &mut Vec<u8>, is_first: bool, part: &str) {
        text.extend_from_slice(self.0.as_deref().filter(|_| !is_first).unwrap_or_default().as_bytes());
        text.extend_from_slice(part.as_bytes());
    }

    fn column(
        &self,
        text: Vec<u8>,
        lengths: Vec<usize>,
        has_parts: impl Iterator<Item = bool>,
    ) -> Result<ArrayRef> {
        let nulls = has_parts.map(|has| has && self.0.is_some()).collect();
        Ok(Arc::new(LargeStringArray::try_new(
            OffsetBuffer::from_lengths(lengths),
            text.into(),
            Some(nulls),
        )?))
    }
}
