//! Lifts a state of a few plain words, and scalar functions of it, to an accumulator.

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::Pod;

use super::{Accumulator, Function, creates};
use crate::Result;
use crate::column::{conform, from_values, real_nulls, values};

/// Made of 64-bit words, and empty when they are zero.
pub(super) trait Cell: Pod + Send + 'static {
    type Value: ArrowNativeType + Pod;
    const VALUE_TYPE: DataType;

    /// Adds a row in which no argument is NULL. A function of one argument is given it twice.
    fn add(&mut self, first: Self::Value, last: Self::Value);
    fn merge(&mut self, other: &Self);
    fn result(&self, function: &str) -> Option<Self::Value>;
}

/// A function of `count` arguments, whose results are cast to `result`.
pub(super) fn function<C: Cell>(name: &str, count: usize, result: DataType) -> Function {
    let (state, wanted) = (vec![DataType::Int64; size_of::<C>() / size_of::<i64>()], result.clone());
    let accumulator = creates(move || Cells::<C> { cells: Vec::new(), result: wanted.clone() });
    Function::new(name, state, vec![C::VALUE_TYPE; count], result, accumulator)
}

struct Cells<C> {
    cells: Vec<C>,
    result: DataType,
}

impl<C: Cell> Accumulator for Cells<C> {
    fn resize(&mut self, groups: usize) {
        self.cells.resize(groups, C::zeroed());
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (first, last) = (&arguments[0], &arguments[arguments.len() - 1]);
        let (cells, firsts, lasts) = (&mut self.cells[..], values(first), values(last));
        match NullBuffer::union(real_nulls(first).as_ref(), real_nulls(last).as_ref()) {
            None => {
                for ((&group, &first), &last) in groups.iter().zip(firsts).zip(lasts) {
                    cells[group as usize].add(first, last);
                }
            }
            Some(nulls) => {
                for row in nulls.valid_indices() {
                    cells[groups[row] as usize].add(firsts[row], lasts[row]);
                }
            }
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let columns: Vec<&[i64]> = state.iter().map(|column| values(column)).collect();
        for (row, &group) in groups.iter().enumerate() {
            let mut other = [C::zeroed()];
            bytemuck::cast_slice_mut(&mut other)
                .iter_mut()
                .zip(&columns)
                .for_each(|(word, column)| *word = column[row]);
            self.cells[group as usize].merge(&other[0]);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        let (words, count): (&[i64], _) =
            (bytemuck::cast_slice(&self.cells), size_of::<C>() / size_of::<i64>());
        let column = |word| {
            from_values(&DataType::Int64, words.iter().copied().skip(word).step_by(count).collect(), None)
        };
        (0..count).map(column).collect()
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        let results: Vec<_> = self.cells.iter().map(|cell| cell.result(function)).collect();
        let nulls = results.iter().map(Option::is_some).collect();
        let column = from_values(
            &C::VALUE_TYPE,
            results.into_iter().map(Option::unwrap_or_default).collect(),
            Some(nulls),
        )?;
        conform(&column, &self.result)
    }

    fn clear(&mut self) {
        self.cells.clear();
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.cells[..])
    }
}
