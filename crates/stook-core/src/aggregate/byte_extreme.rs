//! `min` and `max` of text, binary, and any other type, which is compared in Arrow's row encoding.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, LargeBinaryArray, new_null_array};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use super::lists::ASCENDING;
use super::{Accumulator, Function, plain_type};
use crate::column::{conform, real_nulls};
use crate::{Result, unify_floats, varying};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let (wins, argument) = match (name, arguments) {
        ("min", [argument]) => (Ordering::Less, argument),
        ("max", [argument]) => (Ordering::Greater, argument),
        _ => return None,
    };
    let result = plain_type(argument).clone();
    let layout = varying::widest(&result);
    let converter = match varying::is_bytes(&layout) {
        true => None,
        false => Some(Arc::new(
            RowConverter::new(vec![SortField::new_with_options(layout.clone(), ASCENDING)]).ok()?,
        )),
    };
    let empty = ByteExtreme {
        wins,
        converter,
        layout: layout.clone(),
        result: result.clone(),
        best: Vec::new(),
        bytes: 0,
    };
    Some(Function::new(
        name,
        vec![layout.clone()],
        vec![layout],
        result,
        super::creates(move || empty.clone()),
    ))
}

#[derive(Clone)]
struct ByteExtreme {
    /// How a value compares with the one that it replaces.
    wins: Ordering,
    converter: Option<Arc<RowConverter>>,
    layout: DataType,
    result: DataType,
    best: Vec<Option<Vec<u8>>>,
    bytes: usize,
}

impl ByteExtreme {
    fn offer(&mut self, group: u32, value: &[u8]) {
        let best = &mut self.best[group as usize];
        if best.as_deref().is_none_or(|best| value.cmp(best) == self.wins) {
            let best = best.get_or_insert_default();
            self.bytes -= best.capacity();
            value.clone_into(best);
            self.bytes += best.capacity();
        }
    }

    fn column(&self) -> Result<ArrayRef> {
        let Some(converter) = &self.converter else {
            return varying::from_binary(self.best.iter().collect::<LargeBinaryArray>(), &self.layout);
        };
        let (null, parser) =
            (converter.convert_columns(&[new_null_array(&self.layout, 1)])?, converter.parser());
        let rows =
            self.best.iter().map(|best| best.as_ref().map_or(null.row(0), |bytes| parser.parse(bytes)));
        conform(&converter.convert_rows(rows)?[0], &self.layout)
    }
}

impl Accumulator for ByteExtreme {
    fn resize(&mut self, groups: usize) {
        self.best.resize(groups, None);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let values = match &self.converter {
            None => varying::to_binary(&arguments[0])?,
            Some(converter) => varying::encode_rows(converter, &[unify_floats(&arguments[0])?])?,
        };
        let nulls = real_nulls(&arguments[0]);
        for row in (0..values.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
            self.offer(groups[row], values.value(row));
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.update(state, groups)
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.column()?])
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        conform(&self.column()?, &self.result)
    }

    fn clear(&mut self) {
        self.best.clear();
        self.bytes = 0;
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.best[..]) + self.bytes
    }
}
