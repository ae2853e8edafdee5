//! Lifts a function of a group's whole list of rows to an accumulator.

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;

use super::lists::{self, Lists};
use super::{Accumulator, Function, creates};
use crate::Result;
use crate::column::{real_nulls, take_all};

/// Rows are thinned out no sooner than this many have gathered.
const LEAST_ROWS_TO_THIN: usize = 1 << 14;

pub(super) trait OfLists: Clone + Send + Sync + 'static {
    /// Whether rows whose first column is NULL count.
    const KEEPS_NULLS: bool = false;
    /// Whether [`Self::needed_rows`] is worth calling.
    const THINS: bool = false;

    /// As [`Accumulator::configure`].
    fn configure(&mut self, _constants: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef>;

    /// The rows that can still matter, whatever rows follow.
    fn needed_rows(&self, lists: &Lists) -> Result<Vec<u32>> {
        Ok((0..lists.columns[0].len() as u32).collect())
    }
}

pub(super) fn function<F: OfLists>(
    name: &str,
    arguments: Vec<DataType>,
    result: DataType,
    of_lists: F,
) -> Function {
    let types = arguments.clone();
    let accumulator = creates(move || Gathered {
        of_lists: of_lists.clone(),
        chunks: types.iter().map(|data_type| vec![new_empty_array(data_type)]).collect(),
        row_groups: Vec::new(),
        groups: 0,
        bytes: 0,
        rows_after_thinning: 0,
    });
    Function {
        grows: !F::THINS,
        ..Function::new(name, lists::state_types(&arguments), arguments, result, accumulator)
    }
}

struct Gathered<F> {
    of_lists: F,
    /// The pieces of each column. The first is empty.
    chunks: Vec<Vec<ArrayRef>>,
    row_groups: Vec<u32>,
    groups: usize,
    bytes: usize,
    rows_after_thinning: usize,
}

impl<F: OfLists> Gathered<F> {
    fn lists(&self) -> Result<Lists> {
        let join = |chunks: &Vec<ArrayRef>| concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        Lists::new(
            &self.chunks.iter().map(join).collect::<Result<Vec<_>, _>>()?,
            &self.row_groups,
            self.groups,
        )
    }

    fn push(&mut self, columns: &[ArrayRef], groups: &[u32], rows: &[u32]) -> Result<()> {
        // Copied, so that a few rows do not hold a whole batch in memory.
        for (chunks, column) in self.chunks.iter_mut().zip(take_all(columns, rows)?) {
            self.bytes += column.get_array_memory_size();
            chunks.push(column);
        }
        self.row_groups.extend(rows.iter().map(|&row| groups[row as usize]));
        Ok(())
    }

    fn drop_rows(&mut self) {
        self.chunks.iter_mut().for_each(|chunks| chunks.truncate(1));
        self.row_groups.clear();
        (self.bytes, self.rows_after_thinning) = (0, 0);
    }
}

impl<F: OfLists> Accumulator for Gathered<F> {
    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        self.of_lists.configure(constants)
    }

    fn resize(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let rows: Vec<_> = match real_nulls(&arguments[0]).filter(|_| !F::KEEPS_NULLS) {
            Some(nulls) => nulls.valid_indices().map(|row| row as u32).collect(),
            None => (0..groups.len() as u32).collect(),
        };
        self.push(arguments, groups, &rows)?;
        if F::THINS && self.row_groups.len() >= LEAST_ROWS_TO_THIN.max(3 * self.rows_after_thinning) {
            let lists = self.lists()?;
            self.drop_rows();
            self.push(&lists.columns, &lists.row_groups(), &self.of_lists.needed_rows(&lists)?)?;
            self.rows_after_thinning = self.row_groups.len();
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (columns, groups) = lists::flatten(state, groups);
        self.update(&columns, &groups)
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(self.lists()?.state())
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        self.of_lists.result(&self.lists()?)
    }

    fn clear(&mut self) {
        self.drop_rows();
        self.groups = 0;
    }

    fn used_bytes(&self) -> usize {
        self.bytes + size_of_val(&self.row_groups[..])
    }
}
