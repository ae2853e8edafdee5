//! Several keys, of fixed width or of text, as the bytes of one.
//!
//! ```text
//! | the fixed-width keys, as in `rows` | length | text | length | text | ...
//! ```
//!
//! A length is one byte, unless that is `NULL`, or `LONG` and followed by the length in eight.

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, LargeBinaryArray, NullBufferBuilder};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, ByteArrayType, DataType, UInt32Type};

use crate::column::{for_each_null, real_nulls};
use crate::gather::gather;
use crate::rows::RowLayout;
use crate::spans::BLOCK;
use crate::{Result, varying};

const NULL: u8 = 254;
const LONG: u8 = 255;

/// The start and the length of a value. No length but that of NULL is `usize::MAX`.
type Span = [usize; 2];

#[inline(always)]
fn copy(from: &[u8], [start, length]: Span, to: &mut [u8], at: usize) {
    crate::spans::copy((from, start, length), to, at);
}

/// Where each row's value lies. That of a dictionary stays among its entries.
fn spans(column: &ArrayRef) -> Result<(Buffer, Vec<Span>)> {
    fn of<T: ByteArrayType<Offset: bytemuck::Pod>>(
        values: &GenericByteArray<T>,
        codes: Option<&[u32]>,
    ) -> (Buffer, Vec<Span>) {
        let (offsets, span) = (values.value_offsets(), |start: usize, end: usize| [start, end - start]);
        let spans = match codes {
            None => offsets
                .iter()
                .zip(&offsets[1..])
                .map(|(start, end)| span(start.as_usize(), end.as_usize()))
                .collect(),
            Some(codes) => {
                let (starts, ends) = (gather(&offsets[..values.len()], codes), gather(&offsets[1..], codes));
                starts.iter().zip(ends).map(|(start, end)| span(start.as_usize(), end.as_usize())).collect()
            }
        };
        (values.values().clone(), spans)
    }
    let (values, codes) = match column.as_dictionary_opt::<UInt32Type>() {
        Some(dictionary) => (dictionary.values(), Some(&dictionary.keys().values()[..])),
        None => (column, None),
    };
    let (bytes, mut spans) = match values.data_type() {
        DataType::Utf8 => of(values.as_string::<i32>(), codes),
        DataType::LargeUtf8 => of(values.as_string::<i64>(), codes),
        DataType::LargeBinary => of(values.as_binary::<i64>(), codes),
        _ => of(&varying::to_binary(column)?, None),
    };
    if let Some(nulls) = real_nulls(column) {
        for_each_null(&nulls, |row| spans[row] = [0, usize::MAX]);
    }
    Ok((bytes, spans))
}

/// The bytes of all rows, and their offsets.
pub(super) fn encode(
    layout: &RowLayout,
    fixed: &[ArrayRef],
    texts: &[ArrayRef],
    rows: usize,
) -> Result<(Vec<u8>, Vec<usize>)> {
    let (width, texts) = (layout.width(), texts.iter().map(spans).collect::<Result<Vec<_>>>()?);
    let mut packed = vec![0; rows * width + BLOCK];
    if width > 0 {
        layout.pack_over_zeros(fixed, &mut packed[..rows * width], width)?;
    }
    let texts: Vec<_> = texts.iter().map(|(bytes, spans)| (&bytes[..], &spans[..rows])).collect();
    // A long value's eight bytes of length are less than a sixteenth of it.
    let text_bytes =
        texts.iter().flat_map(|(_, spans)| *spans).map(|span| span[1].wrapping_add(1).max(1)).sum::<usize>();
    let (mut bytes, mut offsets) =
        (vec![0; rows * width + text_bytes + text_bytes / 16 + 2 * BLOCK], vec![0; rows + 1]);
    let mut at = 0;
    for (row, offset) in offsets[1..].iter_mut().enumerate() {
        if width > 0 {
            copy(&packed, [row * width, width], &mut bytes, at);
            at += width;
        }
        for (values, spans) in &texts {
            let mut span = spans[row];
            bytes[at] = span[1] as u8;
            if span[1] >= NULL.into() {
                std::hint::cold_path();
                if span[1] == usize::MAX {
                    (bytes[at], span[1]) = (NULL, 0);
                } else {
                    bytes[at] = LONG;
                    bytes[at + 1..][..8].copy_from_slice(&(span[1] as u64).to_le_bytes());
                    at += 8;
                }
            }
            copy(values, span, &mut bytes, at + 1);
            at += 1 + span[1];
        }
        *offset = at;
    }
    Ok((bytes, offsets))
}

/// The fixed-width columns, and the bytes of `count` others, of the keys that start at `places`.
pub(super) fn decode(
    layout: &RowLayout,
    bytes: &[u8],
    mut places: Vec<usize>,
    count: usize,
) -> Result<(Vec<ArrayRef>, Vec<LargeBinaryArray>)> {
    let (width, rows) = (layout.width(), places.len());
    places.iter_mut().for_each(|place| *place += width);
    let mut fixed = Vec::new();
    if width > 0 {
        let mut packed = vec![0; rows * width + BLOCK];
        places
            .iter()
            .enumerate()
            .for_each(|(row, end)| copy(bytes, [end - width, width], &mut packed, row * width));
        fixed = layout.unpack(&packed[..rows * width], width)?;
    }
    let next_column = |_| {
        let (mut offsets, mut end, mut nulls) = (vec![0_i64; rows + 1], 0, NullBufferBuilder::new(rows));
        for (row, (at, offset)) in places.iter_mut().zip(&mut offsets[1..]).enumerate() {
            let mut length = usize::from(bytes[*at]);
            *at += 1;
            if length >= usize::from(NULL) {
                std::hint::cold_path();
                if length == usize::from(NULL) {
                    nulls.append_n_non_nulls(row - nulls.len());
                    nulls.append_null();
                    length = 0;
                } else {
                    length = u64::from_le_bytes(*bytes[*at..].first_chunk().expect("a length")) as usize;
                    *at += 8;
                }
            }
            end += length;
            *offset = end as i64;
        }
        nulls.append_n_non_nulls(rows - nulls.len());
        let mut values = vec![0; end + BLOCK];
        for (at, (&start, &end)) in places.iter_mut().zip(offsets.iter().zip(&offsets[1..])) {
            copy(bytes, [*at, (end - start) as usize], &mut values, start as usize);
            *at += (end - start) as usize;
        }
        values.truncate(end);
        LargeBinaryArray::new(OffsetBuffer::new(offsets.into()), values.into(), nulls.finish())
    };
    Ok((fixed, (0..count).map(next_column).collect()))
}
