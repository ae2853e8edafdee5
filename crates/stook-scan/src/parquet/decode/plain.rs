//! Parquet's PLAIN encoding: values end to end, and a length before each string.

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytes::{Buf, Bytes};
use fearless_simd::{Level, dispatch};
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::cut_short;
use crate::codecs::spread::spread;
use crate::codecs::{padded, texts};
use crate::error::Cause;

const LENGTH_BYTES: usize = size_of::<u32>();
const INTERVAL_BYTES: usize = 12;

/// How a column's values are stored, and the layout that they are read into.
pub(super) struct Plain {
    stored: Stored,
    data_type: DataType,
}

enum Stored {
    LittleEndian,
    /// Decimals of this many bytes.
    BigEndian(usize),
    /// Months, days and milliseconds, of four bytes each.
    Intervals,
    Strings,
}

impl Plain {
    pub fn of(column: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let (stored, data_type) = match (column.physical_type(), data_type) {
            (Physical::INT32, &Decimal128(precision @ ..=9, scale)) => {
                (Stored::LittleEndian, Decimal32(precision, scale))
            }
            (Physical::INT64, &Decimal128(precision @ ..=18, scale)) => {
                (Stored::LittleEndian, Decimal64(precision, scale))
            }
            (Physical::INT32, Int8 | Int16) => (Stored::LittleEndian, Int32),
            (Physical::INT32, Int32 | UInt32 | Date32 | Time32(_))
            | (Physical::INT64, Int64 | UInt64 | Timestamp(..) | Time64(_) | Duration(_))
            | (Physical::FLOAT, Float32)
            | (Physical::DOUBLE, Float64) => (Stored::LittleEndian, data_type.clone()),
            (Physical::FIXED_LEN_BYTE_ARRAY, &Decimal128(precision, scale)) => {
                let layout = match (column.type_length(), precision) {
                    (1..=4, ..=9) => Decimal32(precision, scale),
                    (1..=8, ..=18) => Decimal64(precision, scale),
                    (1..=16, _) => Decimal128(precision, scale),
                    _ => return None,
                };
                (Stored::BigEndian(column.type_length() as usize), layout)
            }
            (Physical::FIXED_LEN_BYTE_ARRAY, Interval(_))
                if column.type_length() == INTERVAL_BYTES as i32 =>
            {
                (Stored::Intervals, data_type.clone())
            }
            (Physical::BYTE_ARRAY, LargeUtf8 | LargeBinary) => (Stored::Strings, data_type.clone()),
            _ => return None,
        };
        Some(Self { stored, data_type })
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The size of a value, if it is stored as the machine holds it.
    pub fn little_endian_size(&self) -> Option<usize> {
        self.data_type.primitive_width().filter(|_| matches!(self.stored, Stored::LittleEndian))
    }

    /// Takes `count` values from the front of `page`, which holds at most `rows_left`, and places
    /// them around `nulls`.
    pub fn read(
        &self,
        page: &mut Bytes,
        count: usize,
        rows_left: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, Cause> {
        let width = self.data_type.primitive_width().unwrap_or(0);
        let length = match self.stored {
            Stored::LittleEndian => width,
            Stored::BigEndian(length) => length,
            Stored::Intervals => INTERVAL_BYTES,
            Stored::Strings => LENGTH_BYTES,
        };
        if page.len() / length < count {
            return Err(cut_short());
        }
        let bytes = &page[..count * length];
        // A big-endian value is read with the bytes after it, which the shift then drops.
        let (starts, excess) =
            ((0..count).map(|index| &page[index * length..]), 8 * width.saturating_sub(length));
        let column = match (&self.stored, width) {
            (Stored::Strings, _) => return self.read_strings(page, count, rows_left, nulls),
            (Stored::Intervals, _) => {
                let interval = |bytes: &[u8; INTERVAL_BYTES]| {
                    let [months, days, milliseconds]: [i32; 3] = bytemuck::cast(*bytes);
                    let nanoseconds = i128::from(milliseconds as u32) * 1_000_000;
                    nanoseconds << 64 | i128::from(days as u32) << 32 | i128::from(months as u32)
                };
                self.column(bytes.as_chunks().0.iter().map(interval), nulls)
            }
            (Stored::LittleEndian, _) if nulls.is_none() && bytes.as_ptr().addr().is_multiple_of(width) => {
                let data = ArrayData::builder(self.data_type.clone())
                    .len(count)
                    .add_buffer(page.slice(..bytes.len()).into());
                Ok(make_array(data.build()?))
            }
            (Stored::LittleEndian, 4) => {
                self.column(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes), nulls)
            }
            (Stored::LittleEndian, _) => {
                self.column(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes), nulls)
            }
            (Stored::BigEndian(_), 4) => {
                self.column(starts.map(|start| i32::from_be_bytes(padded(start)) >> excess), nulls)
            }
            (Stored::BigEndian(_), 8) => {
                self.column(starts.map(|start| i64::from_be_bytes(padded(start)) >> excess), nulls)
            }
            (Stored::BigEndian(_), _) => {
                self.column(starts.map(|start| i128::from_be_bytes(padded(start)) >> excess), nulls)
            }
        };
        page.advance(count * length);
        column
    }

    fn column<T: ArrowNativeType + bytemuck::Pod>(
        &self,
        values: impl Iterator<Item = T>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, Cause> {
        let values = spread(values.collect(), nulls.as_ref());
        let data =
            ArrayData::builder(self.data_type.clone()).len(values.len()).add_buffer(Buffer::from_vec(values));
        Ok(make_array(data.nulls(nulls).build()?))
    }

    fn read_strings(
        &self,
        page: &mut Bytes,
        count: usize,
        rows_left: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, Cause> {
        let strings = match page.len() / rows_left.max(1) {
            usual @ ..=28 => dispatch!(Level::new(), _ => Strings::read::<32>(page, count, usual)),
            usual => dispatch!(Level::new(), _ => Strings::read::<128>(page, count, usual)),
        };
        let Strings { offsets, text } = strings.ok_or_else(cut_short)?;
        page.advance(text.len() + count * LENGTH_BYTES);

        // SAFETY: the offsets start at zero and never fall.
        unsafe { texts(offsets, text, nulls, self.data_type.is_string()) }
    }
}

/// Values end to end, and the offsets of their ends after a zero.
struct Strings {
    offsets: Vec<i64>,
    text: Vec<u8>,
}

impl Strings {
    /// A string of up to `BLOCK` bytes is copied as a block of that size, which the next overwrites in part.
    #[inline(always)]
    fn read<const BLOCK: usize>(mut page: &[u8], count: usize, usual_bytes: usize) -> Option<Self> {
        let (mut offsets, mut text) = (vec![0_i64; count + 1], vec![0; (usual_bytes + 1) * count + BLOCK]);
        let mut end = 0;
        let mut ends = offsets[1..].iter_mut();
        // Each value waits for the length of the one before, unless that is foreseen to be as the first.
        let first = padded::<LENGTH_BYTES>(page);
        let length = Some(u32::from_le_bytes(first) as usize).filter(|&length| length <= BLOCK);
        while let Some(length) = length
            && let Some((_, bytes)) = page.split_first_chunk().filter(|it| *it.0 == first)
            && let (Some(block), Some(room)) = (bytes.first_chunk::<BLOCK>(), text[end..].first_chunk_mut())
            && let Some(offset) = ends.next()
        {
            (*room, page, end) = (*block, &bytes[length..], end + length);
            *offset = end as i64;
        }
        for offset in ends {
            let (length, bytes) = page.split_first_chunk()?;
            let value;
            (value, page) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            match (bytes.first_chunk::<BLOCK>(), text[end..].first_chunk_mut()) {
                (Some(block), Some(room)) if value.len() <= BLOCK => *room = *block,
                _ => append(&mut text, end, value),
            }
            end += value.len();
            *offset = end as i64;
        }
        text.truncate(end);
        Some(Self { offsets, text })
    }
}

#[inline(never)]
fn append(text: &mut Vec<u8>, end: usize, value: &[u8]) {
    if text.len() < end + value.len() {
        text.resize((end + value.len()) * 3 / 2, 0);
    }
    text[end..][..value.len()].copy_from_slice(value);
}
