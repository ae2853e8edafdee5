//! Lifts a function of a group's whole list of rows to an accumulator.

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::datatypes::DataType;

use super::lists::{self, Lists};
use super::{Accumulator, Function, creates, merge_each};
use crate::column::{real_nulls, take_all};
use crate::{Result, Spool};

/// Rows are thinned out no sooner than this many bytes have gathered.
const LEAST_BYTES_TO_THIN: usize = 256 << 10;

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

    /// The result for one group of too many rows to hold, if there is a way to get it.
    fn result_of_large(&self, _state: &Spool) -> Result<Option<ArrayRef>> {
        Ok(None)
    }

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
        chunks: vec![types.iter().map(new_empty_array).collect()],
        row_groups: Vec::new(),
        groups: 0,
        bytes: 0,
        bytes_after_thinning: 0,
        of_large: None,
    });
    Function {
        grows: !F::THINS,
        ..Function::new(name, lists::state_types(&arguments), arguments, result, accumulator)
    }
}

struct Gathered<F> {
    of_lists: F,
    /// The columns of each chunk of rows. The first is empty.
    chunks: Vec<Vec<ArrayRef>>,
    row_groups: Vec<u32>,
    groups: usize,
    bytes: usize,
    bytes_after_thinning: usize,
    of_large: Option<ArrayRef>,
}

impl<F: OfLists> Gathered<F> {
    fn lists(&self) -> Result<Lists> {
        Lists::new(&lists::join(&self.chunks)?, &self.row_groups, self.groups)
    }

    fn push_rows(&mut self, columns: &[ArrayRef], groups: &[u32], rows: &[u32]) -> Result<()> {
        self.push(take_all(columns, rows)?, rows.iter().map(|&row| groups[row as usize]));
        Ok(())
    }

    fn push(&mut self, columns: Vec<ArrayRef>, groups: impl Iterator<Item = u32>) {
        self.bytes += columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>();
        self.chunks.push(columns);
        self.row_groups.extend(groups);
    }

    fn drop_rows(&mut self) {
        self.chunks.truncate(1);
        self.row_groups.clear();
        (self.bytes, self.bytes_after_thinning) = (0, 0);
    }
}

/// Whether keeping the column keeps little else. A slice would hold a whole batch in memory.
fn is_compact(column: &ArrayRef) -> bool {
    let own = || column.to_data().get_slice_memory_size();
    !column.data_type().is_nested() && own().is_ok_and(|own| column.get_buffer_memory_size() <= own + own / 4)
}

impl<F: OfLists> Accumulator for Gathered<F> {
    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        self.of_lists.configure(constants)
    }

    fn resize(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        match real_nulls(&arguments[0]).filter(|_| !F::KEEPS_NULLS) {
            Some(nulls) => self.push_rows(
                arguments,
                groups,
                &nulls.valid_indices().map(|row| row as u32).collect::<Vec<_>>(),
            )?,
            None if arguments.iter().all(is_compact) => self.push(arguments.into(), groups.iter().copied()),
            None => self.push_rows(arguments, groups, &(0..groups.len() as u32).collect::<Vec<_>>())?,
        }
        if F::THINS && self.used_bytes() >= LEAST_BYTES_TO_THIN.max(3 * self.bytes_after_thinning) {
            let lists = self.lists()?;
            self.drop_rows();
            self.push_rows(&lists.columns, &lists.row_groups(), &self.of_lists.needed_rows(&lists)?)?;
            self.bytes_after_thinning = self.used_bytes();
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (columns, groups) = lists::flatten(state, groups);
        self.update(&columns, &groups)
    }

    fn merge_pieces(&mut self, state: &Spool) -> Result<()> {
        if state.bytes() > state.workspace.working_bytes {
            self.of_large = self.of_lists.result_of_large(state)?;
        }
        if self.of_large.is_some() { Ok(()) } else { merge_each(self, state) }
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(self.lists()?.state())
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        self.of_large.take().map_or_else(|| self.of_lists.result(&self.lists()?), Ok)
    }

    fn clear(&mut self) {
        self.drop_rows();
        self.groups = 0;
    }

    fn used_bytes(&self) -> usize {
        self.bytes + size_of_val(&self.row_groups[..])
    }
}
