//! Rows arranged by group: the state of every function that keeps its arguments.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, ListArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, Rows, SortField};

use crate::column::{conform, from_values, take_all, values};
use crate::{Error, Result, Spool, comparable};

/// A NULL inside a list or a struct is greater than any value.
pub(super) const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

/// The bytes of a sort key that fit in 128 bits above the number of its row.
const PREFIX: usize = 12;

pub(super) struct Lists {
    offsets: OffsetBuffer<i64>,
    pub columns: Vec<ArrayRef>,
}

pub(super) fn state_types(columns: &[DataType]) -> Vec<DataType> {
    columns.iter().map(|column| DataType::new_large_list(column.clone(), true)).collect()
}

/// The rows of a [`Lists::state`], and the group of each.
pub(super) fn flatten(state: &[ArrayRef], groups: &[u32]) -> (Vec<ArrayRef>, Vec<u32>) {
    let lengths = state[0].as_list::<i64>().offsets().lengths();
    let groups: Vec<_> =
        groups.iter().zip(lengths).flat_map(|(&group, length)| std::iter::repeat_n(group, length)).collect();
    (items(state), groups)
}

fn items(state: &[ArrayRef]) -> Vec<ArrayRef> {
    let items = |lists: &ArrayRef| {
        let (offsets, items) = (lists.as_list::<i64>().offsets(), lists.as_list::<i64>().values());
        items.slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize)
    };
    state.iter().map(items).collect()
}

/// The rows of each piece of a large group.
pub(super) fn rows_of(state: &Spool) -> impl Iterator<Item = Result<Vec<ArrayRef>>> {
    state.pieces().map(|piece| Ok(items(&piece?)))
}

/// Batches of the same columns as one.
pub(super) fn join(batches: &[Vec<ArrayRef>]) -> Result<Vec<ArrayRef>> {
    let column = |index: usize| concat(&batches.iter().map(|it| it[index].as_ref()).collect::<Vec<_>>());
    Ok((0..batches[0].len()).map(column).collect::<Result<_, _>>()?)
}

/// Bytes for each row that compare as SQL compares the columns.
pub(super) fn sort_keys(columns: &[ArrayRef], options: &[SortOptions]) -> Result<Rows> {
    let (mut fields, mut keys) = (Vec::new(), Vec::new());
    for (column, mut options) in columns.iter().zip(options.iter().copied()) {
        // Arrow would place the NULLs inside a value as it places a NULL value.
        if column.data_type().is_nested() && options.nulls_first != options.descending {
            let by_nulls = SortOptions { descending: options.nulls_first, ..options };
            fields.push(SortField::new_with_options(DataType::Boolean, by_nulls));
            keys.push(Arc::new(arrow::compute::is_null(column)?) as ArrayRef);
            options.nulls_first = options.descending;
        }
        fields.push(SortField::new_with_options(column.data_type().clone(), options));
        keys.push(comparable(column)?);
    }
    Ok(RowConverter::new(fields)?.convert_columns(&keys)?)
}

/// A column of lists of `data_type`, with these lengths. An empty one is NULL.
pub(super) fn list_column(items: &ArrayRef, lengths: &[usize], data_type: &DataType) -> Result<ArrayRef> {
    let DataType::List(field) = data_type else { unreachable!("{data_type} is not a list") };
    if i32::try_from(items.len()).is_err() {
        return Err(Error::Invalid("a batch of lists has more than 2^31 items".into()));
    }
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
    let nulls: NullBuffer = lengths.iter().map(|&length| length > 0).collect();
    Ok(Arc::new(ListArray::try_new(
        Arc::clone(field),
        offsets,
        conform(items, field.data_type())?,
        Some(nulls),
    )?))
}

/// The items of each group in turn, given where those start.
fn arranged<T: Copy + Default>(items: impl Iterator<Item = T>, groups: &[u32], starts: &[i64]) -> Vec<T> {
    let (mut next, mut arranged) = (starts.to_vec(), vec![T::default(); groups.len()]);
    for (&group, item) in groups.iter().zip(items) {
        arranged[next[group as usize] as usize] = item;
        next[group as usize] += 1;
    }
    arranged
}

impl Lists {
    pub fn of_one_group(columns: Vec<ArrayRef>) -> Self {
        Self { offsets: OffsetBuffer::from_lengths([columns[0].len()]), columns }
    }

    /// Keeps the order of each group's rows.
    pub fn new(columns: &[ArrayRef], row_groups: &[u32], groups: usize) -> Result<Self> {
        if u32::try_from(row_groups.len()).is_err() {
            return Err(Error::Invalid("an aggregate cannot keep more than 2^32 values at once".into()));
        }
        if groups < row_groups.len() / 32 && row_groups.is_sorted() {
            let start = |group| row_groups.partition_point(|&it| (it as usize) < group) as i64;
            return Ok(Self {
                offsets: OffsetBuffer::new((0..=groups).map(start).collect()),
                columns: columns.into(),
            });
        }
        let mut lengths = vec![0; groups];
        row_groups.iter().for_each(|&group| lengths[group as usize] += 1);
        let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
        let columns = match columns {
            [only]
                if only.data_type().primitive_width() == Some(8)
                    && only.data_type().is_numeric()
                    && only.null_count() == 0 =>
            {
                vec![from_values(
                    only.data_type(),
                    arranged(values::<u64>(only).iter().copied(), row_groups, &offsets),
                    None,
                )?]
            }
            _ => take_all(columns, &arranged(0.., row_groups, &offsets))?,
        };
        Ok(Self { offsets, columns })
    }

    /// The rows of each group.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    pub fn lengths(&self) -> Vec<usize> {
        self.offsets.lengths().collect()
    }

    pub fn row_groups(&self) -> Vec<u32> {
        (0..).zip(self.ranges()).flat_map(|(group, rows)| std::iter::repeat_n(group, rows.len())).collect()
    }

    /// Every row's number, with those of each group in the order of `keys`. Ties keep their order.
    pub fn sorted_rows(&self, keys: &Rows) -> Vec<u32> {
        // The first bytes decide nearly every comparison, and those of a number all of them.
        let prefix = |row: usize| {
            let bytes = keys.row(row).data();
            let prefix = bytes
                .iter()
                .take(PREFIX)
                .enumerate()
                .fold(0, |prefix, (index, &byte)| prefix | u128::from(byte) << (120 - 8 * index));
            prefix | row as u128
        };
        let mut rows: Vec<_> = (0..keys.num_rows()).map(prefix).collect();
        let has_more = keys.lengths().any(|length| length > PREFIX);
        for range in self.ranges() {
            rows[range.clone()].sort_unstable();
            for ties in rows[range].chunk_by_mut(|a, b| a >> 32 == b >> 32).take_while(|_| has_more) {
                ties.sort_by_key(|&row| keys.row(row as u32 as usize));
            }
        }
        rows.into_iter().map(|row| row as u32).collect()
    }

    /// The first column's values in some rows. No row gives NULL.
    pub fn pick(&self, rows: impl IntoIterator<Item = Option<u32>>) -> Result<ArrayRef> {
        Ok(arrow::compute::take(&self.columns[0], &rows.into_iter().collect::<UInt32Array>(), None)?)
    }

    pub fn state(&self) -> Vec<ArrayRef> {
        let lists = |items: &ArrayRef| {
            let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(LargeListArray::new(field, self.offsets.clone(), Arc::clone(items), None)) as ArrayRef
        };
        self.columns.iter().map(lists).collect()
    }
}
