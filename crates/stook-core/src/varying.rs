//! Values of varying size, viewed as plain bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, LargeStringArray};
use arrow::datatypes::DataType;
use arrow::row::RowConverter;

use crate::column::{conform, expand, narrowest};
use crate::{Result, spans};

pub(crate) fn is_bytes(data_type: &DataType) -> bool {
    data_type.is_string() || data_type.is_binary()
}

/// The layout of text or binary that has no limit on a column's size; any other type as it is.
pub(crate) fn widest(data_type: &DataType) -> DataType {
    match data_type {
        text if text.is_string() => DataType::LargeUtf8,
        binary if binary.is_binary() => DataType::LargeBinary,
        other => other.clone(),
    }
}

/// The bytes of a text or binary column in any layout.
pub(crate) fn to_binary(column: &ArrayRef) -> Result<LargeBinaryArray> {
    let column = expand(column)?;
    let is_view = matches!(column.data_type(), DataType::Utf8View | DataType::BinaryView);
    let all = || spans::take(&column, &(0..column.len() as u32).collect::<Vec<_>>(), column.nulls().cloned());
    let column =
        is_view.then(all).flatten().map_or_else(|| conform(&column, &widest(column.data_type())), Ok)?;
    Ok(match column.as_string_opt::<i64>() {
        Some(text) => {
            let (offsets, bytes, nulls) = text.clone().into_parts();
            LargeBinaryArray::new(offsets, bytes, nulls)
        }
        None => column.as_binary::<i64>().clone(),
    })
}

/// The bytes of columns of any types, in Arrow's row encoding.
pub(crate) fn encode_rows(converter: &RowConverter, columns: &[ArrayRef]) -> Result<LargeBinaryArray> {
    Ok(LargeBinaryArray::from_iter_values(converter.convert_columns(columns)?.iter()))
}

/// Several times quicker than Arrow's check, which only has to name the fault.
fn is_utf8(column: &LargeBinaryArray) -> bool {
    let bytes = column.value_data();
    let is_inside = |offset: &i64| bytes.get(*offset as usize).is_some_and(|byte| byte & 0xc0 == 0x80);
    bytes.is_ascii()
        || simdutf8::basic::from_utf8(bytes).is_ok()
            && !column.offsets().iter().fold(false, |any, it| any | is_inside(it))
}

/// The inverse of [`to_binary`].
pub(crate) fn from_binary(bytes: LargeBinaryArray, wanted: &DataType) -> Result<ArrayRef> {
    let column: ArrayRef = if narrowest(wanted).is_string() {
        if is_utf8(&bytes) {
            let (offsets, bytes, nulls) = bytes.into_parts();
            // SAFETY: the parts are those of a valid array, and each value is UTF-8.
            Arc::new(unsafe { LargeStringArray::new_unchecked(offsets, bytes, nulls) })
        } else {
            Arc::new(LargeStringArray::try_from_binary(bytes)?)
        }
    } else {
        Arc::new(bytes)
    };
    conform(&column, wanted)
}
