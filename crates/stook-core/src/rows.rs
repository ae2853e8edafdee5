//! Fixed-size rows made of columns: the form of packed keys and of partitioned rows.
//!
//! ```text
//! | reserved | value 0 | value 1 | ... | one NULL bit for each nullable column |
//! ```
//!
//! Values are not aligned. The bytes under a NULL are zero, so equal rows have equal bytes.

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, i256};

use crate::column::{conform, for_each_null, from_values, real_nulls, value_bytes};
use crate::{Error, Result};

/// Where each column lies in a row.
#[derive(Debug)]
pub(crate) struct RowLayout {
    fields: Vec<Field>,
    flags_offset: usize,
    width: usize,
}

#[derive(Debug)]
struct Field {
    data_type: DataType,
    offset: usize,
    width: usize,
    flag: Option<usize>,
}

/// The bytes that a value of this type takes in a row, if it can be put in one.
pub(crate) fn fixed_width(data_type: &DataType) -> Option<usize> {
    stored_type(data_type).primitive_width()
}

fn stored_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Boolean => &DataType::UInt8,
        other => other,
    }
}

impl RowLayout {
    /// Lays out `(type, nullable)` columns after `reserved` bytes. Each must have a fixed width.
    pub fn new(reserved: usize, columns: impl IntoIterator<Item = (DataType, bool)>) -> Self {
        let (mut offset, mut flags) = (reserved, 0_usize);
        let mut fields = Vec::new();
        for (data_type, nullable) in columns {
            let width = fixed_width(&data_type).expect("a fixed-width type");
            fields.push(Field { data_type, offset, width, flag: nullable.then_some(flags) });
            offset += width;
            flags += usize::from(nullable);
        }
        Self { fields, flags_offset: offset, width: offset + flags.div_ceil(8) }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Writes the columns into zeroed rows that lie `stride` bytes apart.
    pub fn pack(&self, columns: &[ArrayRef], rows: &mut [u8], stride: usize) -> Result<()> {
        for (field, column) in self.fields.iter().zip(columns) {
            let column = conform(column, stored_type(&field.data_type))?;
            spread(&value_bytes(&column), field.width, rows, stride, field.offset);
            let Some(nulls) = real_nulls(&column) else { continue };
            let flag =
                field.flag.ok_or_else(|| Error::Invalid("a column declared NOT NULL holds a NULL".into()))?;
            for_each_null(&nulls, |row| {
                let row = &mut rows[row * stride..];
                row[field.offset..][..field.width].fill(0);
                row[self.flags_offset + flag / 8] |= 1 << (flag % 8);
            });
        }
        Ok(())
    }

    /// Reads the columns back.
    pub fn unpack(&self, rows: &[u8], stride: usize) -> Result<Vec<ArrayRef>> {
        let unpack = |field: &Field| {
            let nulls = field.flag.map(|flag| {
                let flags = &rows[(self.flags_offset + flag / 8).min(rows.len())..];
                let is_valid = |row| flags[row * stride] & (1 << (flag % 8)) == 0;
                NullBuffer::new(BooleanBuffer::collect_bool(rows.len() / stride, is_valid))
            });
            let column = match field.width {
                1 => field.read(rows, stride, nulls, u8::from_ne_bytes),
                2 => field.read(rows, stride, nulls, u16::from_ne_bytes),
                4 => field.read(rows, stride, nulls, u32::from_ne_bytes),
                8 => field.read(rows, stride, nulls, u64::from_ne_bytes),
                16 => field.read(rows, stride, nulls, i128::from_ne_bytes),
                _ => field.read(rows, stride, nulls, i256::from_le_bytes),
            };
            conform(&column?, &field.data_type)
        };
        self.fields.iter().map(unpack).collect()
    }
}

impl Field {
    fn read<T: ArrowNativeType, const WIDTH: usize>(
        &self,
        rows: &[u8],
        stride: usize,
        nulls: Option<NullBuffer>,
        from_bytes: impl Fn([u8; WIDTH]) -> T,
    ) -> Result<ArrayRef> {
        let values = collect(rows, stride, self.offset).map(from_bytes).collect();
        from_values(stored_type(&self.data_type), values, nulls.filter(|n| n.null_count() > 0))
    }
}

/// The `WIDTH` bytes at `offset` of each row.
pub(crate) fn collect<const WIDTH: usize>(
    rows: &[u8],
    stride: usize,
    offset: usize,
) -> impl Iterator<Item = [u8; WIDTH]> {
    rows.chunks_exact(stride).map(move |row| row[offset..][..WIDTH].try_into().expect("WIDTH bytes"))
}

/// Copies values of `width` bytes to `offset` of each row.
pub(crate) fn spread(values: &[u8], width: usize, rows: &mut [u8], stride: usize, offset: usize) {
    fn copy<const WIDTH: usize>(values: &[u8], rows: &mut [u8], stride: usize, offset: usize) {
        for (row, value) in rows.chunks_exact_mut(stride).zip(values.as_chunks::<WIDTH>().0) {
            row[offset..][..WIDTH].copy_from_slice(value);
        }
    }
    match width {
        1 => copy::<1>(values, rows, stride, offset),
        2 => copy::<2>(values, rows, stride, offset),
        4 => copy::<4>(values, rows, stride, offset),
        8 => copy::<8>(values, rows, stride, offset),
        16 => copy::<16>(values, rows, stride, offset),
        24 => copy::<24>(values, rows, stride, offset),
        32 => copy::<32>(values, rows, stride, offset),
        _ => unreachable!("no Arrow value or key record has {width} bytes"),
    }
}
