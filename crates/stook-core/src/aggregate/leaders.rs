//! `min(x, n)` and `max(x, n)` of numbers and times, for a small n: n sorted places for each group.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::extremes::{from_ranks, ranked_layout, to_ranks};
use super::lists::list_column;
use super::{Accumulator, Function, creates, for_each_value};
use crate::column::{from_values, values};
use crate::{Result, conform};

const MOST_PLACES: i64 = 16;

/// The same function with its constant, if this file has a quicker way.
pub(super) fn with_count(function: &Function, constants: &[ArrayRef]) -> Option<Function> {
    let ("min" | "max", [argument], [count]) = (&*function.name, &function.arguments[..], constants) else {
        return None;
    };
    let places = Some(values::<i64>(&conform(count, &DataType::Int64).ok()?)[0])
        .filter(|it| (1..=MOST_PLACES).contains(it))? as usize;
    let (layout, flip) = (ranked_layout(argument)?, if function.name == "min" { !0 } else { 0 });
    let empty =
        Leaders { places, flip, layout: layout.clone(), result: function.result.clone(), cells: Vec::new() };
    Some(Function::new(
        &function.name,
        vec![DataType::Int64; 1 + places],
        vec![layout],
        function.result.clone(),
        creates(move || empty.clone()),
    ))
}

#[derive(Clone)]
struct Leaders {
    places: usize,
    /// Turns ranks around, for the least values.
    flip: i64,
    layout: DataType,
    result: DataType,
    /// For each group: its number of values, and its greatest ranks, falling. A free place holds `i64::MIN`.
    cells: Vec<i64>,
}

/// With no branch: a new leader is too frequent in small groups to be guessed.
#[inline(always)]
fn enter(places: &mut [i64], mut rank: i64) {
    for place in places {
        (*place, rank) = (rank.max(*place), rank.min(*place));
    }
}

impl Accumulator for Leaders {
    fn resize(&mut self, groups: usize) {
        let (before, width) = (self.cells.len(), 1 + self.places);
        self.cells.resize(groups * width, i64::MIN);
        self.cells.iter_mut().skip(before).step_by(width).for_each(|count| *count = 0);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (cells, width, flip) = (&mut self.cells[..], 1 + self.places, self.flip);
        for_each_value(&to_ranks(&arguments[0]), groups, |group, rank: i64| {
            let cell = &mut cells[group * width..][..width];
            cell[0] += 1;
            enter(&mut cell[1..], rank ^ flip);
        });
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (cells, width) = (&mut self.cells[..], 1 + self.places);
        for_each_value(&state[0], groups, |group, count: i64| cells[group * width] += count);
        for ranks in &state[1..] {
            for_each_value(ranks, groups, |group, rank| enter(&mut cells[group * width..][1..width], rank));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        let column = |index| self.cells.iter().copied().skip(index).step_by(1 + self.places).collect();
        (0..=self.places).map(|index| from_values::<i64>(&DataType::Int64, column(index), None)).collect()
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        let taken =
            self.cells.chunks(1 + self.places).map(|cell| &cell[1..][..self.places.min(cell[0] as usize)]);
        let ranks =
            from_values(&self.layout, taken.clone().flatten().map(|rank| rank ^ self.flip).collect(), None)?;
        list_column(&from_ranks(ranks), &taken.map(<[i64]>::len).collect::<Vec<_>>(), &self.result)
    }

    fn clear(&mut self) {
        self.cells.clear();
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.cells[..])
    }
}
