//! Finds groups without hashing, when keys are dictionary codes or integers of a small range.
//!
//! Each key column is an axis of one array, and a cell remembers the group of its key. Only the
//! first row to reach a cell goes to the key table, so unused dictionary entries make no group.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use fearless_simd::{Level, dispatch};

use crate::column::{conform, expand, for_each_null, real_nulls, take_all, values};
use crate::{Result, Tuning};

const UNSEEN: u32 = u32::MAX;
const ASKED: u32 = u32::MAX - 1;

/// A new array must be earned, or data whose dictionaries keep changing would pay more for
/// clearing cells than it saves. Each row earns this many cells.
const CELLS_PER_ROW: usize = 16;

/// Integers from a larger dictionary are indexed by value if they can be: a range outlives the
/// dictionary, whose cells would each have to be filled again.
const SMALL_DICTIONARY: usize = 4096;

#[derive(Debug)]
pub(crate) struct DirectIndex {
    axes: Vec<Axis>,
    cells: Vec<u32>,
    earned: usize,
    max_cells: usize,
    simd: Level,
}

/// Maps a column's values to positions. NULL takes the position after the last.
#[derive(Clone, Debug)]
enum Axis {
    Dictionary(ArrayRef),
    /// With the layout of the integers: the same bits are another value at another scale.
    Range {
        low: i64,
        high: i64,
        layout: DataType,
    },
}

/// One key column of a chunk.
struct Coordinates {
    values: Values,
    nulls: Option<NullBuffer>,
    axis: Axis,
}

enum Values {
    Codes(ScalarBuffer<u32>),
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
}

impl DirectIndex {
    pub fn new(tuning: &Tuning) -> Self {
        let (max_cells, simd) = (tuning.direct_cells, tuning.simd);
        Self { axes: Vec::new(), cells: Vec::new(), earned: 0, max_cells, simd }
    }

    /// Forgets every group, after the table has renumbered them.
    pub fn clear(&mut self) {
        self.axes.clear();
    }

    pub fn memory(&self) -> usize {
        self.cells.capacity() * size_of::<u32>()
    }

    /// Fills `groups` and returns true, if these keys suit an array. `lookup` finds the groups of
    /// keys that are new to it.
    pub fn resolve(
        &mut self,
        keys: &[ArrayRef],
        groups: &mut [u32],
        lookup: impl FnOnce(&[ArrayRef], &mut [u32]) -> Result<()>,
    ) -> Result<bool> {
        self.earned = self.earned.saturating_add(groups.len() * CELLS_PER_ROW);
        let mut columns = Vec::with_capacity(keys.len());
        for key in keys {
            let Some(column) = Coordinates::of(key, self.simd, self.max_cells)? else { return Ok(false) };
            columns.push(column);
        }
        if !self.cover(&columns) {
            return Ok(false);
        }
        let combined;
        let positions = match &columns[..] {
            [Coordinates { values: Values::Codes(codes), nulls: None, .. }] => &codes[..],
            _ => {
                combined = self.positions(&columns, groups.len());
                &combined[..]
            }
        };
        if self.read_cells(positions, groups) {
            return Ok(true);
        }
        let mut first_rows = Vec::new();
        for (row, &position) in positions.iter().enumerate() {
            let cell = &mut self.cells[position as usize];
            if *cell == UNSEEN {
                *cell = ASKED;
                first_rows.push(row as u32);
            }
        }
        let found = &mut groups[..first_rows.len()];
        lookup(&take_all(keys, &first_rows)?, found)?;
        for (&row, &group) in first_rows.iter().zip(found.iter()) {
            self.cells[positions[row as usize] as usize] = group;
        }
        Ok(self.read_cells(positions, groups))
    }

    /// Returns whether every cell had its group.
    fn read_cells(&self, positions: &[u32], groups: &mut [u32]) -> bool {
        let cells = &self.cells[..];
        for (group, &position) in groups.iter_mut().zip(positions) {
            *group = cells[position as usize];
        }
        dispatch!(self.simd, _ => groups.iter().fold(0, |most, &group| group.max(most))) != UNSEEN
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
        if !known || cell_count(&axes) > self.max_cells {
            axes = columns.iter().map(|column| column.axis.clone()).collect();
        }
        let cells = cell_count(&axes);
        if cells > self.max_cells.min(self.earned) {
            return false;
        }
        self.earned = 0;
        self.axes = axes;
        self.cells.clear();
        self.cells.resize(cells, UNSEEN);
        true
    }

    fn positions(&self, columns: &[Coordinates], rows: usize) -> Vec<u32> {
        let mut positions = vec![0_u32; rows];
        let mut offsets = Vec::with_capacity(rows);
        for (axis, column) in self.axes.iter().zip(columns) {
            let length = axis.len() as u32;
            // Offsets fit in 32 bits, so the high bits of values do not matter.
            let low = match axis {
                Axis::Range { low, .. } => *low as u32,
                Axis::Dictionary(_) => 0,
            };
            offsets.clear();
            dispatch!(self.simd, _ => match &column.values {
                Values::Codes(codes) => offsets.extend_from_slice(codes),
                Values::Narrow(values) => offsets.extend(values.iter().map(|&value| (value as u32).wrapping_sub(low))),
                Values::Wide(values) => offsets.extend(values.iter().map(|&value| (value as u32).wrapping_sub(low))),
            });
            if let Some(nulls) = &column.nulls {
                for_each_null(nulls, |row| offsets[row] = length - 1);
            }
            dispatch!(self.simd, _ => {
                for (position, offset) in positions.iter_mut().zip(&offsets) {
                    *position = *position * length + offset;
                }
            });
        }
        positions
    }
}

impl Axis {
    fn len(&self) -> usize {
        match self {
            Self::Dictionary(entries) => entries.len() + 1,
            Self::Range { low, high, .. } => (high.abs_diff(*low) as usize).saturating_add(2),
        }
    }

    fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            // Holding the entries keeps their memory from being reused by another dictionary.
            (Self::Dictionary(ours), Self::Dictionary(theirs)) => {
                std::sync::Arc::ptr_eq(ours, theirs) || ours.to_data().ptr_eq(&theirs.to_data())
            }
            (Self::Range { low, high, layout }, Self::Range { low: from, high: to, layout: theirs }) => {
                low <= from && to <= high && layout == theirs
            }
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
            _ => other.clone(),
        }
    }
}

impl Coordinates {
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
        let codes = dictionary.keys();
        let values = match codes.data_type().primitive_width() {
            Some(4) => values(codes),
            _ => values(&arrow::compute::cast(codes, &DataType::UInt32)?),
        };
        let axis = Axis::Dictionary(entries.clone());
        Ok(Some(Self { values: Values::Codes(values), nulls: real_nulls(codes), axis }))
    }

    fn of_integers(column: &ArrayRef, simd: Level) -> Result<Option<Self>> {
        if !is_integral(column.data_type()) {
            return Ok(None);
        }
        let nulls = real_nulls(column);
        let (values, range) = match column.data_type().primitive_width() {
            Some(8) => with_range(values(column), &nulls, simd, Values::Wide),
            Some(4) => with_range(values(column), &nulls, simd, Values::Narrow),
            _ => with_range(values(&conform(column, &DataType::Int32)?), &nulls, simd, Values::Narrow),
        };
        let layout = column.data_type().clone();
        Ok(range.map(|(low, high)| Self { values, nulls, axis: Axis::Range { low, high, layout } }))
    }
}

/// Whether equal values are equal integers of at most 64 bits.
fn is_integral(data_type: &DataType) -> bool {
    let is_narrow = matches!(data_type.primitive_width(), Some(..=8));
    *data_type == DataType::Boolean
        || is_narrow && !data_type.is_floating() && !matches!(data_type, DataType::Interval(_))
}

fn with_range<T: ArrowNativeType + Ord + Into<i64>>(
    values: ScalarBuffer<T>,
    nulls: &Option<NullBuffer>,
    simd: Level,
    wrap: fn(ScalarBuffer<T>) -> Values,
) -> (Values, Option<(i64, i64)>) {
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
    (wrap(values), range.map(|(low, high)| (low.into(), high.into())))
}
