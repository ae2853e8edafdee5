//! Lifts a sketch that can be merged and serialised to an accumulator.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray};
use arrow::datatypes::DataType;

use super::{Accumulator, Function, creates};
use crate::Result;

/// A function whose state for each group is a sketch.
pub(super) trait OfSketches: Clone + Send + Sync + 'static {
    type Sketch: Send;

    /// As [`Accumulator::configure`].
    fn configure(&mut self, _constants: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn empty() -> Self::Sketch;
    fn size(sketch: &Self::Sketch) -> usize;
    fn to_bytes(sketch: &Self::Sketch) -> Vec<u8>;
    fn add_bytes(sketch: &mut Self::Sketch, bytes: &[u8]) -> Result<()>;

    /// Adds each value that is not NULL to the sketch of its group.
    fn update(column: &ArrayRef, groups: &[u32], sketches: &mut Sketches<Self>) -> Result<()>;
    fn result(&self, sketches: &[Option<Self::Sketch>]) -> Result<ArrayRef>;
}

pub(super) fn function<F: OfSketches>(name: &str, argument: DataType, result: DataType, of: F) -> Function {
    let accumulator = creates(move || Sketches { of: of.clone(), sketches: Vec::new(), bytes: 0 });
    Function::new(name, vec![DataType::LargeBinary], vec![argument], result, accumulator)
}

pub(super) struct Sketches<F: OfSketches> {
    of: F,
    sketches: Vec<Option<F::Sketch>>,
    bytes: usize,
}

impl<F: OfSketches> Sketches<F> {
    #[inline(always)]
    pub fn of(&mut self, group: usize) -> &mut F::Sketch {
        self.sketches[group].get_or_insert_with(F::empty)
    }

    /// Runs `change` on the sketches of these groups, and counts how they grow.
    fn measured(&mut self, groups: &[u32], change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let mut changed: Vec<_> = if self.sketches.len() <= groups.len() {
            (0..self.sketches.len() as u32).collect()
        } else {
            groups.into()
        };
        changed.sort_unstable();
        changed.dedup();
        let size = |it: &Self| {
            changed.iter().flat_map(|&group| &it.sketches[group as usize]).map(F::size).sum::<usize>()
        };
        self.bytes -= size(self);
        let outcome = change(self);
        self.bytes += size(self);
        outcome
    }
}

impl<F: OfSketches> Accumulator for Sketches<F> {
    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        self.of.configure(constants)
    }

    fn resize(&mut self, groups: usize) {
        self.sketches.resize_with(groups, || None);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.measured(groups, |sketches| F::update(&arguments[0], groups, sketches))
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.measured(groups, |sketches| {
            let mut rows = groups
                .iter()
                .zip(state[0].as_binary::<i64>())
                .filter_map(|(&group, bytes)| Some((group, bytes?)));
            rows.try_for_each(|(group, bytes)| F::add_bytes(sketches.of(group as usize), bytes))
        })
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        let sketches = self.sketches.iter().map(|sketch| sketch.as_ref().map(F::to_bytes));
        Ok(vec![Arc::new(sketches.collect::<LargeBinaryArray>())])
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        self.of.result(&self.sketches)
    }

    fn clear(&mut self) {
        self.sketches.clear();
        self.bytes = 0;
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.sketches[..]) + self.bytes
    }
}
