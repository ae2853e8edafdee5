//! `min`, `max`, `sum` and `avg` of one narrow column, in one pass over its rows.

use arrow::array::ArrayRef;

use super::extremes::{self, Extremes};
use super::integer_sum::{self, PackedSums, Sum};
use super::{Accumulator, Function, creates, for_each_value};
use crate::Result;

/// One function that keeps the state of both, if they are of families that gain from it.
pub(super) fn combine(a: &Function, b: &Function) -> Option<Function> {
    let (sum, extreme) = match (a.family?, b.family?) {
        (integer_sum::FAMILY, extremes::FAMILY) => (a, b),
        (extremes::FAMILY, integer_sum::FAMILY) => (b, a),
        _ => return None,
    };
    let layout = sum.arguments[0].clone();
    let (result, sum_columns) = (extreme.result.clone(), sum.state.len());
    (layout.primitive_width() == Some(size_of::<i32>())).then(|| Function {
        state: [&sum.state[..], &extreme.state].concat(),
        accumulator: creates(move || Summary {
            sum: Sum::new(&layout),
            extremes: Extremes::new(&layout, &result),
            sum_columns,
        }),
        ..sum.clone()
    })
}

struct Summary {
    sum: Sum<i32, i64>,
    extremes: Extremes<i32>,
    sum_columns: usize,
}

impl Accumulator for Summary {
    fn resize(&mut self, groups: usize) {
        self.sum.resize(groups);
        self.extremes.resize(groups);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        if let Some(mut packed) = self.sum.packed_for(groups.len())
            && let Some(bounds) = self.extremes.settled_bounds()
        {
            let sums = &mut packed.0[..bounds.len()];
            for_each_value(&arguments[0], groups, |group, value| {
                sums[group] += PackedSums::addend(value);
                extremes::widen_if_needed(&mut bounds[group], value);
            });
            self.sum.add_packed(packed);
            return Ok(());
        }
        self.sum.update(arguments, groups)?;
        self.extremes.update(arguments, groups)
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.sum.merge(&state[..self.sum_columns], groups)?;
        self.extremes.merge(&state[self.sum_columns..], groups)
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok([self.sum.state()?, self.extremes.state()?].concat())
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        if matches!(function, "min" | "max") {
            self.extremes.result(function)
        } else {
            self.sum.result(function)
        }
    }

    fn clear(&mut self) {
        self.sum.clear();
        self.extremes.clear();
    }

    fn used_bytes(&self) -> usize {
        self.sum.used_bytes() + self.extremes.used_bytes()
    }
}
