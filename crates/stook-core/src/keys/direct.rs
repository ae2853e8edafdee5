//! Finds groups without hashing, when keys are dictionary codes, integers of a small range or few texts.
//!
//! Each key column is an axis of one array, and a cell remembers the group of its key. Only the
//! first row to reach a cell goes to the key table, so unused dictionary entries make no group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, UInt32Type};
use bytemuck::Pod;
use fearless_simd::{Level, dispatch};

use super::coder::Coder;
use crate::column::{conform, expand, for_each_null, real_nulls, rows_where, take_all, values};
use crate::gather::gather;
use crate::varying::is_bytes;
use crate::{Result, Tuning};

const UNSEEN: u32 = u32::MAX;
const ASKED: u32 = u32::MAX - 1;

/// A new array must be earned, or data whose dictionaries keep changing would pay more for
/// clearing cells than it saves. Each row earns this many cells.
const CELLS_PER_ROW: usize = 16;

/// Integers from a larger dictionary are indexed by value if they can be: a range outlives the
/// dictionary, whose cells would each have to be filled again.
const SMALL_DICTIONARY: usize = 4096;

/// A dictionary that has had this many rows for each entry is likely to have many more.
const SETTLED_ROWS_PER_ENTRY: usize = 64;

const LEAST_PAUSE: usize = 1 << 15;
const LONGEST_PAUSE: usize = 1 << 23;

#[derive(Debug)]
pub(crate) struct DirectIndex {
    axes: Vec<Axis>,
    cells: Vec<u32>,
    earned: usize,
    /// The cells that have a group.
    filled: usize,
    /// For each key that has been text with no dictionary.
    coders: Vec<Option<Coder>>,
    /// Text is not coded until so many rows have passed. Each failure doubles the pause.
    rest: usize,
    pause: usize,
    is_in_use: bool,
    tuning: Tuning,
}

/// Maps a column's values to positions. NULL takes the position after the last.
#[derive(Clone, Debug)]
enum Axis {
    Dictionary(ArrayRef),
    /// The codes of a [`Coder`] that are below this. NULL has one of them.
    Coded(usize),
    /// With the layout of the integers: the same bits are another value at another scale.
    Range {
        low: i64,
        high: i64,
        layout: DataType,
    },
}

/// One key column of a chunk.
struct Coordinates {
    /// Codes, or integers of four or eight bytes.
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    axis: Axis,
}

impl DirectIndex {
    pub fn new(tuning: &Tuning) -> Self {
        let (axes, cells, coders) = Default::default();
        Self {
            axes,
            cells,
            earned: 0,
            filled: 0,
            coders,
            rest: 0,
            pause: LEAST_PAUSE,
            is_in_use: false,
            tuning: tuning.clone(),
        }
    }

    /// Forgets every group, after the table has renumbered them.
    pub fn clear(&mut self) {
        self.axes.clear();
    }

    /// Whether it found the groups of the last keys.
    pub fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    pub fn memory(&self) -> usize {
        self.cells.capacity() * size_of::<u32>()
            + self.coders.iter().flatten().map(Coder::memory).sum::<usize>()
    }

    /// The codes of the keys, if they are from a small dictionary that has been in use for long,
    /// and each of whose entries has a group.
    pub fn settled_codes<'a>(&self, keys: &'a [ArrayRef]) -> Option<&'a [u32]> {
        let ([axis @ Axis::Dictionary(entries)], [key]) = (&self.axes[..], keys) else { return None };
        let key = key.as_dictionary_opt::<UInt32Type>()?;
        let is_settled = entries.len() <= SMALL_DICTIONARY
            && self.earned >= SETTLED_ROWS_PER_ENTRY * CELLS_PER_ROW * entries.len()
            && self.filled - usize::from(self.cells[entries.len()] != UNSEEN) == entries.len()
            && key.keys().null_count() == 0
            && axis.contains(&Axis::Dictionary(key.values().clone()));
        is_settled.then(|| &key.keys().values()[..])
    }

    /// The group of each entry of the dictionary of [`Self::settled_codes`].
    pub fn groups_of_codes(&self) -> &[u32] {
        &self.cells[..self.cells.len() - 1]
    }

    /// Fills `groups` and returns true, if these keys suit an array. `lookup` finds the groups of
    /// keys that are new to it.
    pub fn resolve(
        &mut self,
        keys: &[ArrayRef],
        groups: &mut Vec<u32>,
        lookup: impl FnOnce(&[ArrayRef], &mut [u32]) -> Result<()>,
    ) -> Result<bool> {
        self.earned = self.earned.saturating_add(groups.len() * CELLS_PER_ROW);
        let columns = self.coordinates(keys)?;
        self.is_in_use = columns.is_some();
        let Some(columns) = columns else { return Ok(false) };
        let combined;
        let positions = match &columns[..] {
            [Coordinates { values: codes, nulls: None, axis: Axis::Dictionary(_) | Axis::Coded(_) }] => {
                values(codes)
            }
            _ => {
                combined = self.positions(&columns, groups.len());
                &combined[..]
            }
        };
        *groups = gather(&self.cells, positions);
        let unseen = dispatch!(self.tuning.simd, _ => rows_where(groups, |&group| group == UNSEEN));
        if unseen.is_empty() {
            return Ok(true);
        }
        let cell = |row: u32| positions[row as usize] as usize;
        let is_first = |row: &u32| std::mem::replace(&mut self.cells[cell(*row)], ASKED) == UNSEEN;
        let first_rows: Vec<_> = unseen.iter().copied().filter(is_first).collect();
        self.filled += first_rows.len();
        let mut found = vec![0; first_rows.len()];
        lookup(&take_all(keys, &first_rows)?, &mut found)?;
        first_rows.iter().zip(found).for_each(|(&row, group)| self.cells[cell(row)] = group);
        unseen.iter().for_each(|&row| groups[row as usize] = self.cells[cell(row)]);
        Ok(true)
    }

    /// The keys' coordinates, once the array covers them.
    fn coordinates(&mut self, keys: &[ArrayRef]) -> Result<Option<Vec<Coordinates>>> {
        let is_text = |key: &ArrayRef| is_bytes(key.data_type());
        if self.rest > 0 && keys.iter().any(is_text) {
            self.rest = self.rest.saturating_sub(keys[0].len());
            return Ok(None);
        }
        self.coders.resize_with(keys.len(), || None);
        let mut columns = Vec::with_capacity(keys.len());
        for (key, coder) in keys.iter().zip(&mut self.coders) {
            let column = match is_text(key) {
                true => Coordinates::of_text(key, coder, &self.tuning)?,
                false => Coordinates::of(key, self.tuning.simd, self.tuning.direct_cells)?,
            };
            let Some(column) = column else { break };
            columns.push(column);
        }
        let is_covered = columns.len() == keys.len() && self.cover(&columns);
        if !is_covered && keys.iter().any(is_text) {
            // New coders will give other codes.
            (self.coders, self.axes) = Default::default();
            (self.rest, self.pause) = (self.pause, LONGEST_PAUSE.min(2 * self.pause));
        }
        Ok(is_covered.then_some(columns))
    }

    /// Makes the array cover the chunk, if it may.
    fn cover(&mut self, columns: &[Coordinates]) -> bool {
        let known = !self.axes.is_empty();
        if known && self.axes.iter().zip(columns).all(|(axis, column)| axis.contains(&column.axis)) {
            return true;
        }
        let cell_count =
            |axes: &[Axis]| axes.iter().fold(1_usize, |cells, axis| cells.saturating_mul(axis.len()));
        let mut axes: Vec<_> =
            self.axes.iter().zip(columns).map(|(old, new)| old.grown_to(&new.axis)).collect();
        if !known || cell_count(&axes) > self.tuning.direct_cells {
            axes = columns.iter().map(|column| column.axis.clone()).collect();
        }
        let cells = cell_count(&axes);
        if cells > self.tuning.direct_cells.min(self.earned) {
            return false;
        }
        (self.earned, self.filled) = (0, 0);
        self.axes = axes;
        self.cells.clear();
        self.cells.resize(cells, UNSEEN);
        true
    }

    fn positions(&self, columns: &[Coordinates], rows: usize) -> Vec<u32> {
        let mut positions = vec![0_u32; rows];
        for (axis, column) in self.axes.iter().zip(columns) {
            let length = axis.len() as u32;
            // Offsets fit in 32 bits, so the high bits of values do not matter.
            let low = if let Axis::Range { low, .. } = axis { *low as u32 } else { 0 };
            let (column_values, before) =
                (column.values.as_ref(), column.nulls.as_ref().map(|it| (it, positions.clone())));
            dispatch!(self.tuning.simd, _ => match column_values.data_type().primitive_width() {
                Some(4) => add_axis(values::<u32>(column_values).iter().copied(), low, length, &mut positions),
                _ => add_axis(values::<u64>(column_values).iter().map(|&value| value as u32), low, length, &mut positions),
            });
            if let Some((nulls, before)) = before {
                for_each_null(nulls, |row| positions[row] = before[row] * length + length - 1);
            }
        }
        positions
    }
}

impl Axis {
    fn len(&self) -> usize {
        match self {
            Self::Dictionary(entries) => entries.len() + 1,
            Self::Coded(codes) => *codes,
            Self::Range { low, high, .. } => (high.abs_diff(*low) as usize).saturating_add(2),
        }
    }

    fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            // Holding the entries keeps their memory from being reused by another dictionary.
            (Self::Dictionary(ours), Self::Dictionary(theirs)) => {
                Arc::ptr_eq(ours, theirs) || ours.to_data().ptr_eq(&theirs.to_data())
            }
            (Self::Range { low, high, layout }, Self::Range { low: from, high: to, layout: theirs }) => {
                low <= from && to <= high && layout == theirs
            }
            (Self::Coded(ours), Self::Coded(theirs)) => ours >= theirs,
            _ => false,
        }
    }

    /// An axis for both, with a margin so that a range that keeps growing is seldom rebuilt.
    fn grown_to(&self, other: &Self) -> Self {
        match (self, other) {
            _ if self.contains(other) => self.clone(),
            (&Self::Range { low, high, .. }, &Self::Range { low: from, high: to, ref layout }) => {
                let (low, high) = (low.min(from), high.max(to));
                let margin = (high.abs_diff(low) / 8) as i64;
                Self::Range {
                    low: low.saturating_sub(margin),
                    high: high.saturating_add(margin),
                    layout: layout.clone(),
                }
            }
            (_, Self::Coded(codes)) => Self::Coded(codes + codes / 8),
            _ => other.clone(),
        }
    }
}

impl Coordinates {
    fn of_text(column: &ArrayRef, coder: &mut Option<Coder>, tuning: &Tuning) -> Result<Option<Self>> {
        let coder = match coder {
            Some(coder) => coder,
            none => none.insert(Coder::new(tuning)?),
        };
        let codes = coder.codes(column)?.map(UInt32Array::from);
        Ok(codes.map(|codes| Self { values: Arc::new(codes), nulls: None, axis: Axis::Coded(coder.len()) }))
    }

    fn of(column: &ArrayRef, simd: Level, max_cells: usize) -> Result<Option<Self>> {
        let Some(dictionary) = column.as_any_dictionary_opt() else {
            return Self::of_integers(column, simd);
        };
        let entries = dictionary.values();
        if entries.len() > SMALL_DICTIONARY
            && is_integral(entries.data_type())
            && let Some(integers) = Self::of_integers(&expand(column)?, simd)?
            && integers.axis.len() <= max_cells
        {
            return Ok(Some(integers));
        }
        let codes = arrow::compute::cast(dictionary.keys(), &DataType::UInt32)?;
        Ok(Some(Self { nulls: real_nulls(&codes), values: codes, axis: Axis::Dictionary(entries.clone()) }))
    }

    fn of_integers(column: &ArrayRef, simd: Level) -> Result<Option<Self>> {
        let layout = column.data_type();
        if !is_integral(layout) {
            return Ok(None);
        }
        let nulls = real_nulls(column);
        let integers = match layout.primitive_width() {
            Some(4 | 8) => column.clone(),
            _ => conform(column, &DataType::Int32)?,
        };
        let range = match layout.primitive_width() {
            Some(8) => range_of::<i64>(values(&integers), &nulls, simd),
            _ => range_of::<i32>(values(&integers), &nulls, simd),
        };
        Ok(range.map(|(low, high)| Self {
            values: integers,
            nulls,
            axis: Axis::Range { low, high, layout: layout.clone() },
        }))
    }
}

#[inline(always)]
fn add_axis(values: impl Iterator<Item = u32>, low: u32, length: u32, positions: &mut [u32]) {
    for (position, value) in positions.iter_mut().zip(values) {
        *position = (*position * length).wrapping_add(value.wrapping_sub(low));
    }
}

/// Whether equal values are equal integers of at most 64 bits.
fn is_integral(data_type: &DataType) -> bool {
    let is_narrow = matches!(data_type.primitive_width(), Some(..=8));
    *data_type == DataType::Boolean
        || is_narrow && !data_type.is_floating() && !matches!(data_type, DataType::Interval(_))
}

fn range_of<T: Pod + Ord + Into<i64>>(
    values: &[T],
    nulls: &Option<NullBuffer>,
    simd: Level,
) -> Option<(i64, i64)> {
    let widen = |(low, high): (T, T), value: T| (low.min(value), high.max(value));
    let range = match nulls {
        None => values
            .first()
            .map(|&first| dispatch!(simd, _ => values.iter().copied().fold((first, first), widen))),
        Some(nulls) => {
            let mut valid = nulls.valid_indices().map(|row| values[row]);
            valid.next().map(|first| valid.fold((first, first), widen))
        }
    };
    range.map(|(low, high)| (low.into(), high.into()))
}
