//! `min` and `max` of text and binary.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, LargeBinaryArray};
use arrow::datatypes::DataType;

use super::{Accumulator, Function, creates, plain_type};
use crate::column::conform;
use crate::{Result, varying};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("min" | "max", [argument]) = (name, arguments) else { return None };
    let result = Some(plain_type(argument).clone()).filter(varying::is_bytes)?;
    let (wins, layout) =
        (if name == "min" { Ordering::Less } else { Ordering::Greater }, varying::widest(&result));
    let empty = ByteExtreme { wins, result: result.clone(), best: Vec::new(), bytes: 0 };
    Some(Function::new(name, vec![layout.clone()], vec![layout], result, creates(move || empty.clone())))
}

#[derive(Clone)]
struct ByteExtreme {
    /// How a value compares with the one that it replaces.
    wins: Ordering,
    result: DataType,
    best: Vec<Option<Vec<u8>>>,
    bytes: usize,
}

impl ByteExtreme {
    fn column(&self) -> Result<ArrayRef> {
        varying::from_binary(self.best.iter().collect::<LargeBinaryArray>(), &varying::widest(&self.result))
    }
}

impl Accumulator for ByteExtreme {
    fn resize(&mut self, groups: usize) {
        self.best.resize(groups, None);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        for (value, &group) in varying::to_binary(&arguments[0])?.iter().zip(groups) {
            let best = &mut self.best[group as usize];
            if let Some(value) = value
                && best.as_deref().is_none_or(|best| value.cmp(best) == self.wins)
            {
                let best = best.get_or_insert_default();
                self.bytes -= best.capacity();
                value.clone_into(best);
                self.bytes += best.capacity();
            }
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
