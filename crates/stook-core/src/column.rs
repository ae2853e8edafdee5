//! Moves Arrow columns between layouts that hold the same values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullBufferBuilder, PrimitiveArray, downcast_primitive,
    downcast_primitive_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{ArrowNativeType, DataType, UInt32Type};

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};

use crate::gather::{gather, gather_bits};
use crate::{Result, spans};

/// Returns `column` as `wanted`. A dictionary is expanded; a value that does not fit is an error.
pub fn conform(column: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    if column.data_type() == wanted {
        return Ok(Arc::clone(column));
    }
    if let Some(dictionary) = column.as_any_dictionary_opt() {
        // An entry that does not fit may be one that no row uses.
        if dictionary.values().len() < column.len() / 4
            && dictionary.values().data_type() != wanted
            && let Ok(entries) = conform(dictionary.values(), wanted)
        {
            return conform(&expand(&dictionary.with_values(entries))?, wanted);
        }
        return conform(&expand(column)?, wanted);
    }
    if let Some(resized) = resize_decimal(column, wanted) {
        return resized;
    }
    if let Some(truths) =
        column.as_boolean_opt().filter(|_| matches!(wanted, DataType::Int32 | DataType::Int64))
    {
        let (numbers, nulls) = (bits_as_numbers::<i32>(truths.values()), truths.nulls().cloned());
        return conform(&from_values(&DataType::Int32, numbers, nulls)?, wanted);
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(cast_with_options(column, wanted, &strict)?)
}

/// A 1 or a 0 for each bit.
pub(crate) fn bits_as_numbers<T: From<u8>>(bits: &BooleanBuffer) -> Vec<T> {
    let spread = |word: u64| std::array::from_fn::<_, 64, _>(|bit| T::from((word >> bit) as u8 & 1));
    let words = bits.bit_chunks();
    let mut numbers =
        dispatch!(Level::new(), _ => words.iter_padded().map(spread).collect::<Vec<_>>()).into_flattened();
    numbers.truncate(bits.len());
    numbers
}

/// The same digits in another integer. Arrow's cast checks each value, at five times the cost.
fn resize_decimal(column: &ArrayRef, wanted: &DataType) -> Option<Result<ArrayRef>> {
    let wide: Vec<i128> = match (column.data_type(), wanted) {
        (DataType::Decimal32(p, s), DataType::Decimal128(precision, scale))
            if p <= precision && s == scale =>
        {
            values::<i32>(column).iter().map(|&value| value.into()).collect()
        }
        (DataType::Decimal64(p, s), DataType::Decimal128(precision, scale))
            if p <= precision && s == scale =>
        {
            values::<i64>(column).iter().map(|&value| value.into()).collect()
        }
        (
            DataType::Decimal128(p, s),
            DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale),
        ) if p <= precision && s == scale => {
            return match wanted.primitive_width() {
                Some(4) => narrowed(column, wanted, |value| value as i32),
                _ => narrowed(column, wanted, |value| value as i64),
            };
        }
        _ => return None,
    };
    Some(from_values(wanted, wide, column.nulls().cloned()))
}

/// Nothing if a value does not fit, although its precision says that it does.
fn narrowed<T: ArrowNativeType + Into<i128>>(
    column: &ArrayRef,
    wanted: &DataType,
    cut: impl Fn(i128) -> T,
) -> Option<Result<ArrayRef>> {
    let mut lost = 0;
    let narrow = values::<i128>(column).iter().map(|&value| {
        lost |= cut(value).into() ^ value;
        cut(value)
    });
    let narrow = narrow.collect();
    (lost == 0).then(|| from_values(wanted, narrow, column.nulls().cloned()))
}

/// Replaces a dictionary's codes by their values. Any other column is returned as it is.
pub(crate) fn expand(column: &ArrayRef) -> Result<ArrayRef> {
    let Some(dictionary) = column.as_any_dictionary_opt() else {
        return Ok(Arc::clone(column));
    };
    let entries = dictionary.values();
    if let Some(codes) = dictionary.keys().as_primitive_opt::<UInt32Type>()
        && entries.null_count() == 0
    {
        let (data_type, nulls) = (entries.data_type(), codes.nulls().cloned());
        match data_type.primitive_width() {
            Some(4) => return from_values(data_type, gather::<u32>(values(entries), codes.values()), nulls),
            Some(16) if data_type.is_decimal() => {
                return from_values(data_type, gather::<i128>(values(entries), codes.values()), nulls);
            }
            Some(8) => return from_values(data_type, gather::<u64>(values(entries), codes.values()), nulls),
            _ => {}
        }
        if let Some(truths) = entries.as_boolean_opt().filter(|truths| truths.len() <= 16 * codes.len()) {
            return Ok(Arc::new(BooleanArray::new(gather_bits(truths.values(), codes.values()), nulls)));
        }
        // The code under a NULL may be any number.
        if nulls.is_none()
            && let Some(values) = spans::take(entries, codes.values(), None)
        {
            return Ok(values);
        }
    }
    expand(&take(entries, dictionary.keys(), None)?)
}

/// The narrowest layout that holds every value of `data_type`.
pub(crate) fn narrowest(data_type: &DataType) -> DataType {
    use DataType::*;
    match *data_type {
        Dictionary(_, ref values) => narrowest(values),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => match precision {
            ..=9 => Decimal32(precision, scale),
            10..=18 => Decimal64(precision, scale),
            19..=38 => Decimal128(precision, scale),
            _ => Decimal256(precision, scale),
        },
        _ => data_type.clone(),
    }
}

/// The value bytes of a fixed-width column.
pub(crate) fn value_bytes(column: &dyn Array) -> &[u8] {
    downcast_primitive_array!(
        column => column.values().inner().as_slice(),
        other => unreachable!("{other} has no fixed width"),
    )
}

/// The values of a fixed-width column, read as any integer or float of that width.
pub(crate) fn values<T: Pod>(column: &dyn Array) -> &[T] {
    debug_assert_eq!(column.data_type().primitive_width(), Some(size_of::<T>()));
    bytemuck::cast_slice(value_bytes(column))
}

/// A fixed-width column of `data_type` over values of any native type of that width.
pub(crate) fn from_values<T: ArrowNativeType>(
    data_type: &DataType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (rows, mut buffer) = (values.len(), Buffer::from_vec(values));
    if !buffer.as_ptr().addr().is_multiple_of(size_of::<T>().min(16)) {
        buffer = Buffer::from_slice_ref(buffer.as_slice());
    }
    // Not through `ArrayData`, whose checks take as long as a pass over a chunk.
    macro_rules! column {
        ($type:ty) => {{
            let values = ScalarBuffer::new(buffer, 0, rows);
            Ok(Arc::new(PrimitiveArray::<$type>::try_new(values, nulls)?.with_data_type(data_type.clone())))
        }};
    }
    downcast_primitive!(data_type => (column), other => unreachable!("{other} has no fixed width"))
}

/// Marks the items for which `is_valid` fails, or nothing if there are none.
pub(crate) fn nulls_where<T>(items: &[T], is_valid: impl Fn(&T) -> bool) -> Option<NullBuffer> {
    // The first is often the unused NULL group, which is alone in having no value.
    let others_valid = items.iter().skip(1).fold(true, |all, item| all & is_valid(item));
    if !others_valid {
        return Some(BooleanBuffer::collect_bool(items.len(), |index| is_valid(&items[index])).into());
    }
    let mut nulls = NullBufferBuilder::new(items.len());
    nulls.append(items.first().is_none_or(is_valid));
    nulls.append_n_non_nulls(items.len().saturating_sub(1));
    nulls.finish()
}

/// The column's NULLs, if it has any.
pub(crate) fn real_nulls(column: &dyn Array) -> Option<NullBuffer> {
    column.logical_nulls().filter(|nulls| nulls.null_count() > 0)
}

/// The rows in which any of the columns is NULL.
pub(crate) fn nulls_in_any(columns: &[ArrayRef]) -> Option<NullBuffer> {
    columns.iter().fold(None, |all, it| NullBuffer::union(all.as_ref(), real_nulls(it).as_ref()))
}

/// The rows that are NULL.
pub(crate) fn for_each_null(nulls: &NullBuffer, visit: impl FnMut(usize)) {
    (!nulls.inner()).set_indices().for_each(visit);
}

pub(crate) fn slice_all(columns: &[ArrayRef], offset: usize, rows: usize) -> Vec<ArrayRef> {
    columns.iter().map(|column| column.slice(offset, rows)).collect()
}

pub(crate) fn take_all(columns: &[ArrayRef], rows: &[u32]) -> Result<Vec<ArrayRef>> {
    let rows = arrow::array::UInt32Array::from(rows.to_vec());
    Ok(arrow::compute::take_arrays(columns, &rows, None)?)
}

/// The length of a row's list, or zero if the column is not of lists.
pub(crate) fn list_items(column: &dyn Array, row: usize) -> usize {
    let small = || column.as_list_opt::<i32>().map(|lists| lists.value_length(row) as usize);
    column.as_list_opt::<i64>().map(|lists| lists.value_length(row) as usize).or_else(small).unwrap_or(0)
}

/// The rows in which a condition is neither false nor NULL.
pub(crate) fn true_rows(condition: &BooleanArray) -> BooleanBuffer {
    condition.nulls().map_or_else(|| condition.values().clone(), |it| condition.values() & it.inner())
}

/// The rows that pass a test. It is made for a word of bits at a time, with no branch.
#[inline(always)]
pub(crate) fn rows_where<T>(items: &[T], passes: impl Fn(&T) -> bool) -> Vec<u32> {
    let ((blocks, rest), mut rows) = (items.as_chunks::<32>(), Vec::new());
    for (block, first) in blocks.iter().zip((0..).step_by(32)) {
        let mut bits = (0..32).fold(0, |bits, row| bits | u32::from(passes(&block[row])) << row);
        while bits != 0 {
            rows.push(first + bits.trailing_zeros());
            bits &= bits - 1;
        }
    }
    rows.extend((32 * blocks.len() as u32..).zip(rest).filter(|it| passes(it.1)).map(|it| it.0));
    rows
}
