//! An exact integer total and a count for each group: the heart of every `sum` and `avg`.
//!
//! A total is kept in a machine integer that may wrap. Wraps are rare, and are counted on the
//! side, so a total that leaves the range and comes back is still right.

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowNativeType, DataType, i256};
use bytemuck::Pod;

use crate::Result;
use crate::column::{from_values, nulls_where, values};

/// An integer in which totals are kept.
pub(super) trait Word: ArrowNativeType + Pod + Ord + From<i64> + Into<i128> {
    const DATA_TYPE: DataType;
    fn overflowing_add(self, other: Self) -> (Self, bool);
    fn to_f64(self) -> f64;
}

macro_rules! word {
    ($integer:ty, $data_type:expr) => {
        impl Word for $integer {
            const DATA_TYPE: DataType = $data_type;
            #[inline(always)]
            fn overflowing_add(self, other: Self) -> (Self, bool) {
                <$integer>::overflowing_add(self, other)
            }
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    };
}
word!(i64, DataType::Int64);
word!(i128, DataType::Decimal128(38, 0));

/// Packed, or the cell of an `i128` would be padded to 32 bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(8))]
pub(super) struct Cell<W> {
    pub sum: W,
    pub count: i64,
}

#[derive(Default)]
pub(super) struct Totals<W> {
    cells: Vec<Cell<W>>,
    /// How often each sum has wrapped, upwards less downwards. Ends at the last group that has.
    wraps: Vec<i64>,
}

impl<W: Word> Totals<W> {
    pub fn state_types() -> Vec<DataType> {
        vec![W::DATA_TYPE, DataType::Int64, DataType::Int64]
    }

    pub fn resize(&mut self, groups: usize) {
        self.cells.resize(groups, Cell::default());
    }

    pub fn clear(&mut self) {
        self.cells.clear();
        self.wraps.clear();
    }

    pub fn used_bytes(&self) -> usize {
        size_of_val(&self.cells[..]) + size_of_val(&self.wraps[..])
    }

    /// A function that adds a sum of `count` values to a group.
    #[inline(always)]
    pub fn adder(&mut self) -> impl FnMut(usize, W, i64) {
        let (cells, wraps) = (&mut self.cells[..], &mut self.wraps);
        #[inline(always)]
        move |group, value, count| {
            let cell = &mut cells[group];
            let (sum, wrapped) = cell.sum.overflowing_add(value);
            *cell = Cell { sum, count: cell.count + count };
            if wrapped {
                add_wraps(wraps, group, if value < W::default() { -1 } else { 1 });
            }
        }
    }

    pub fn state(&self) -> Result<Vec<ArrayRef>> {
        let mut wraps = self.wraps.clone();
        wraps.resize(self.cells.len(), 0);
        Ok(vec![
            from_values(&W::DATA_TYPE, self.cells.iter().map(|cell| cell.sum).collect(), None)?,
            from_values(&DataType::Int64, self.cells.iter().map(|cell| cell.count).collect(), None)?,
            from_values(&DataType::Int64, wraps, None)?,
        ])
    }

    pub fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) {
        for (&group, &wraps) in groups.iter().zip(values::<i64>(&state[2])).filter(|(_, wraps)| **wraps != 0)
        {
            add_wraps(&mut self.wraps, group as usize, wraps);
        }
        let mut add = self.adder();
        for ((&group, &sum), &count) in
            groups.iter().zip(values::<W>(&state[0])).zip(values::<i64>(&state[1]))
        {
            add(group as usize, sum, count);
        }
    }

    pub fn cells(&self) -> &[Cell<W>] {
        &self.cells
    }

    /// The groups whose cells do not hold their whole total, each with that total.
    pub fn wrapped(&self) -> impl Iterator<Item = (usize, i256)> {
        (0..self.wraps.len()).filter(|&group| self.wraps[group] != 0).map(|group| (group, self.total(group)))
    }

    pub fn total(&self, group: usize) -> i256 {
        unwrapped(self.cells[group].sum, self.wraps.get(group).copied().unwrap_or(0))
    }

    /// Marks the groups that have had no value.
    pub fn nulls(&self) -> Option<NullBuffer> {
        nulls_where(&self.cells, |cell| cell.count > 0)
    }
}

/// The total that a sum stands for after wrapping `wraps` times.
pub(super) fn unwrapped<W: Word>(sum: W, wraps: i64) -> i256 {
    i256::from_i128(sum.into()) + (i256::from(wraps) << (8 * size_of::<W>() as u8))
}

#[cold]
fn add_wraps(all: &mut Vec<i64>, group: usize, wraps: i64) {
    if all.len() <= group {
        all.resize(group + 1, 0);
    }
    all[group] += wraps;
}
