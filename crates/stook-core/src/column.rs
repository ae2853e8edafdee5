//! Moves Arrow columns between layouts that hold the same values.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{ArrowNativeType, DataType, UInt32Type};

use crate::Result;

/// Returns `column` as `wanted`. A dictionary is expanded; a value that does not fit is an error.
pub fn conform(column: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    if column.data_type() == wanted {
        return Ok(Arc::clone(column));
    }
    if column.as_any_dictionary_opt().is_some() {
        return conform(&expand(column)?, wanted);
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(cast_with_options(column, wanted, &strict)?)
}

/// Replaces a dictionary's codes by their values. Any other column is returned as it is.
pub(crate) fn expand(column: &ArrayRef) -> Result<ArrayRef> {
    let Some(dictionary) = column.as_any_dictionary_opt() else {
        return Ok(Arc::clone(column));
    };
    let entries = dictionary.values();
    if let Some(codes) = dictionary.keys().as_primitive_opt::<UInt32Type>()
        && entries.null_count() == 0
        && !entries.is_empty()
    {
        let (data_type, nulls) = (entries.data_type(), codes.nulls().cloned());
        match data_type.primitive_width() {
            Some(4) => return from_values(data_type, gather::<u32>(entries, codes.values()), nulls),
            Some(8) => return from_values(data_type, gather::<u64>(entries, codes.values()), nulls),
            _ => {}
        }
    }
    expand(&take(entries, dictionary.keys(), None)?)
}

fn gather<T: ArrowNativeType>(entries: &dyn Array, codes: &[u32]) -> Vec<T> {
    let entries = values::<T>(entries);
    let entries = &entries[..];
    // The code under a NULL may be anything.
    codes.iter().map(|&code| entries.get(code as usize).copied().unwrap_or_default()).collect()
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
pub(crate) fn value_bytes(column: &dyn Array) -> Buffer {
    let width = column.data_type().primitive_width().expect("a fixed-width column");
    let data = column.to_data();
    data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
}

/// The values of a fixed-width column, read as any native type of that width.
pub(crate) fn values<T: ArrowNativeType>(column: &dyn Array) -> ScalarBuffer<T> {
    debug_assert_eq!(column.data_type().primitive_width(), Some(size_of::<T>()));
    value_bytes(column).into()
}

/// A fixed-width column of `data_type` over values of any native type of that width.
pub(crate) fn from_values<T: ArrowNativeType>(
    data_type: &DataType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone())
        .len(values.len())
        .add_buffer(Buffer::from_vec(values))
        .nulls(nulls)
        .align_buffers(true);
    Ok(make_array(data.build()?))
}

/// Marks the items for which `is_valid` fails, or nothing if there are none.
pub(crate) fn nulls_where<T>(items: &[T], is_valid: impl Fn(&T) -> bool) -> Option<NullBuffer> {
    let all_valid = items.iter().fold(true, |all, item| all & is_valid(item));
    (!all_valid).then(|| items.iter().map(is_valid).collect())
}

/// The column's NULLs, if it has any.
pub(crate) fn real_nulls(column: &dyn Array) -> Option<NullBuffer> {
    column.logical_nulls().filter(|nulls| nulls.null_count() > 0)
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
