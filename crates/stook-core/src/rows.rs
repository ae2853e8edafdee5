//! Fixed-size rows made of columns: the form of packed keys and of partitioned rows.
//!
//! ```text
//! | reserved | value 0 | value 1 | ... | one NULL bit for each nullable column |
//! ```
//!
//! Values are not aligned. The bytes under a NULL are zero, so equal rows have equal bytes. A
//! column may be kept in fewer bytes than its type has, if sign extension restores its values.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, i256};
use fearless_simd::{Level, dispatch};

use crate::column::{conform, for_each_null, from_values, real_nulls, value_bytes, values};
use crate::{Error, Result, strided};

/// Where each column lies in a row.
#[derive(Debug)]
pub(crate) struct RowLayout {
    fields: Vec<Field>,
    flags_offset: usize,
    width: usize,
}

/// The room that a column gets in each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Room {
    /// A power of two.
    pub bytes: usize,
    pub nullable: bool,
}

#[derive(Debug)]
struct Field {
    data_type: DataType,
    offset: usize,
    bytes: usize,
    flag: Option<usize>,
}

/// The bytes that any value of this type takes in a row, if it can be put in one.
pub(crate) fn fixed_width(data_type: &DataType) -> Option<usize> {
    stored_type(data_type).primitive_width()
}

fn stored_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Boolean => &DataType::UInt8,
        other => other,
    }
}

impl Room {
    /// The least room that is at least `self` and holds this column.
    pub fn holding(self, column: &dyn Array, simd: Level) -> Self {
        let full = fixed_width(column.data_type()).expect("a fixed-width column");
        // A negative number needs as many bits as its complement.
        macro_rules! bits {
            ($integer:ty) => {
                dispatch!(simd, _ => {
                    let all = values::<$integer>(column).iter().fold(0, |all, value| all | (value ^ value >> (<$integer>::BITS - 1)));
                    (<$integer>::BITS - all.leading_zeros() + 1) as usize
                })
            };
        }
        let bits = match full {
            4 if self.bytes < full => bits!(i32),
            8 if self.bytes < full && !matches!(column.data_type(), DataType::Interval(_)) => bits!(i64),
            16 if self.bytes < full && column.data_type().is_decimal() => bits!(i128),
            _ => 8 * full,
        };
        Self {
            bytes: self.bytes.max(bits.div_ceil(8).next_power_of_two()),
            nullable: self.nullable || column.null_count() > 0,
        }
    }
}

impl RowLayout {
    /// Lays out columns of fixed-width types after `reserved` bytes.
    pub fn new(reserved: usize, columns: impl IntoIterator<Item = (DataType, Room)>) -> Self {
        let (mut offset, mut flags) = (reserved, 0_usize);
        let mut fields = Vec::new();
        for (data_type, Room { bytes, nullable }) in columns {
            fields.push(Field { data_type, offset, bytes, flag: nullable.then_some(flags) });
            offset += bytes;
            flags += usize::from(nullable);
        }
        Self { fields, flags_offset: offset, width: offset + flags.div_ceil(8) }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Writes the columns into rows that lie `stride` bytes apart, and leaves other bytes alone.
    pub fn pack(&self, columns: &[ArrayRef], rows: &mut [u8], stride: usize) -> Result<()> {
        for offset in self.flags_offset..self.width {
            rows.chunks_exact_mut(stride).for_each(|row| row[offset] = 0);
        }
        self.pack_over_zeros(columns, rows, stride)
    }

    /// The same, for rows that are zero.
    pub fn pack_over_zeros(&self, columns: &[ArrayRef], rows: &mut [u8], stride: usize) -> Result<()> {
        for (field, column) in self.fields.iter().zip(columns) {
            let column = conform(column, stored_type(&field.data_type))?;
            field.write(value_bytes(&column), rows, stride);
            let Some(nulls) = real_nulls(&column) else { continue };
            let flag =
                field.flag.ok_or_else(|| Error::Invalid("a column declared NOT NULL holds a NULL".into()))?;
            for_each_null(&nulls, |row| {
                let row = &mut rows[row * stride..];
                row[field.offset..][..field.bytes].fill(0);
                row[self.flags_offset + flag / 8] |= 1 << (flag % 8);
            });
        }
        Ok(())
    }

    /// Reads the columns back.
    pub fn unpack(&self, rows: &[u8], stride: usize) -> Result<Vec<ArrayRef>> {
        let unpack = |field: &Field| {
            let nulls = field.flag.map(|flag| {
                let (offset, bit) = (self.flags_offset + flag / 8, 1 << (flag % 8));
                NullBuffer::new(BooleanBuffer::collect_bool(rows.len() / stride, |row| {
                    rows[row * stride + offset] & bit == 0
                }))
            });
            conform(
                &field.read(rows, stride, nulls.filter(|nulls| nulls.null_count() > 0))?,
                &field.data_type,
            )
        };
        self.fields.iter().map(unpack).collect()
    }
}

impl Field {
    fn full_bytes(&self) -> usize {
        fixed_width(&self.data_type).expect("a fixed-width type")
    }

    fn write(&self, values: &[u8], rows: &mut [u8], stride: usize) {
        // A value is cut to the bytes that are kept.
        macro_rules! write {
            ($full:literal, as $($kept:literal),+) => {
                match self.bytes {
                    $($kept => strided::write(values.as_chunks::<$full>().0, &mut rows[self.offset..], stride, |value| {
                        *value.first_chunk::<$kept>().expect("no more than it has")
                    }),)+
                    bytes => unreachable!("{} kept in {bytes} bytes", self.data_type),
                }
            };
        }
        match self.full_bytes() {
            _ if values.is_empty() => {}
            1 => write!(1, as 1),
            2 => write!(2, as 2),
            4 => write!(4, as 1, 2, 4),
            8 => write!(8, as 1, 2, 4, 8),
            16 => write!(16, as 1, 2, 4, 8, 16),
            _ => write!(32, as 32),
        }
    }

    fn read(&self, rows: &[u8], stride: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let (data_type, count) = (stored_type(&self.data_type), rows.len() / stride);
        let rows = rows.get(self.offset..).unwrap_or_default();
        macro_rules! read {
            ($full:ty, from $($kept:ty),+) => {
                match self.bytes {
                    $(bytes if bytes == size_of::<$kept>() => {
                        let widen = |kept| <$full>::from(<$kept>::from_le_bytes(kept));
                        from_values(data_type, strided::read(rows, stride, count, widen), nulls)
                    })+
                    bytes => unreachable!("{data_type} kept in {bytes} bytes"),
                }
            };
        }
        match self.full_bytes() {
            1 => read!(i8, from i8),
            2 => read!(i16, from i16),
            4 => read!(i32, from i8, i16, i32),
            8 => read!(i64, from i8, i16, i32, i64),
            16 => read!(i128, from i8, i16, i32, i64, i128),
            _ => read!(i256, from i256),
        }
    }
}
