//! `count`: the rows in which no argument is NULL.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;

use super::{Accumulator, Function, creates, for_each_value, stored_type};
use crate::Result;
use crate::column::nulls_in_any;

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let (state, layouts) = (vec![DataType::Int64], arguments.iter().map(stored_type).collect());
    (name == "count").then(|| Function {
        reads_dictionaries: true,
        counts_rows: true,
        ..Function::new(name, state, layouts, DataType::Int64, creates(Count::default))
    })
}

#[derive(Default)]
struct Count {
    counts: Vec<i64>,
}

impl Accumulator for Count {
    fn resize(&mut self, groups: usize) {
        self.counts.resize(groups, 0);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let counts = &mut self.counts[..];
        let nulls = nulls_in_any(arguments);
        match nulls {
            None => groups.iter().for_each(|&group| counts[group as usize] += 1),
            Some(nulls) => nulls.valid_indices().for_each(|row| counts[groups[row] as usize] += 1),
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let counts = &mut self.counts[..];
        for_each_value(&state[0], groups, |group, count: i64| counts[group] += count);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.result("count")?])
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(self.counts.clone())))
    }

    fn clear(&mut self) {
        self.counts.clear();
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.counts[..])
    }
}
