//! Reads text and binary columns of any layout where they lie.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, LargeBinaryArray, LargeStringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use crate::prefetch::read_ahead;

/// A short value is copied as a block of this size, which the next overwrites in part.
pub(crate) const BLOCK: usize = 32;

/// A value's buffer, its start there and its length. The bytes after it may be read too.
pub(crate) type Span<'a> = (&'a [u8], usize, usize);

/// Evaluates `$body` with `$span` as a function from a row of an `ArrayData` to its [`Span`], if the layout
/// has those.
macro_rules! with_spans {
    ($data:expr, $span:ident => $body:expr) => {{
        use arrow::datatypes::DataType::*;
        match &$data {
            data if matches!(data.data_type(), Utf8 | Binary) => {
                let $span = $crate::spans::of_offsets::<u32>(data);
                Some($body)
            }
            data if matches!(data.data_type(), LargeUtf8 | LargeBinary) => {
                let $span = $crate::spans::of_offsets::<u64>(data);
                Some($body)
            }
            data if matches!(data.data_type(), Utf8View | BinaryView) => {
                let $span = $crate::spans::of_views(data);
                Some($body)
            }
            _ => None,
        }
    }};
}
pub(crate) use with_spans;

#[inline(always)]
pub(crate) fn of_offsets<'a, O: arrow::datatypes::ArrowNativeType>(
    data: &'a arrow::array::ArrayData,
) -> impl Fn(usize) -> Span<'a> + Copy {
    let (offsets, bytes) = (data.buffer::<O>(0), data.buffers()[1].as_slice());
    #[inline(always)]
    move |row| {
        let (end, start) = (offsets[row + 1].as_usize(), offsets[row].as_usize());
        read_ahead(&offsets[row]);
        read_ahead(bytes.as_ptr().wrapping_add(start));
        (bytes, start, end - start)
    }
}

/// The first buffer is that of the views, in which short values lie.
#[inline(always)]
pub(crate) fn of_views<'a>(data: &'a arrow::array::ArrayData) -> impl Fn(usize) -> Span<'a> + Copy {
    const INLINE_BYTES: u32 = 12;
    let views = bytemuck::cast_slice::<u128, [u32; 4]>(&data.buffer(0)[..data.len()]);
    let (buffers, first) = (data.buffers(), data.offset());
    #[inline(always)]
    move |row| {
        let [length, _, buffer, start] = views[row];
        let outside = (buffer as usize + 1, start as usize);
        let (buffer, start) =
            std::hint::select_unpredictable(length <= INLINE_BYTES, (0, 16 * (first + row) + 4), outside);
        (buffers[buffer].as_slice(), start, length as usize)
    }
}

#[inline(always)]
pub(crate) fn copy((from, start, length): Span, to: &mut [u8], at: usize) {
    match (from[start..].first_chunk::<BLOCK>(), to[at..].first_chunk_mut()) {
        (Some(block), Some(room)) if length <= BLOCK => *room = *block,
        _ => copy_exactly(&from[start..][..length], &mut to[at..]),
    }
}

/// Apart, or the compiler would make both cases one call of `memcpy`.
#[inline(never)]
fn copy_exactly(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

/// The values of some rows, with these NULLs, in the widest layout. Nothing if the column has no spans.
///
/// Arrow's kernels call `memcpy` for each value, which takes three times as long for short ones.
pub(crate) fn take(column: &dyn Array, rows: &[u32], nulls: Option<NullBuffer>) -> Option<ArrayRef> {
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == rows.len()));
    let (offsets, bytes) = with_spans!(column.to_data(), span => {
        let mut offsets = vec![0_i64; rows.len() + 1];
        let mut end = 0;
        for (offset, &row) in offsets[1..].iter_mut().zip(rows) {
            end += span(row as usize).2;
            *offset = end as i64;
        }
        let mut bytes = vec![0; end + BLOCK];
        rows.iter().zip(&offsets).for_each(|(&row, &at)| copy(span(row as usize), &mut bytes, at as usize));
        bytes.truncate(end);
        (offsets, bytes)
    })?;
    // SAFETY: the offsets rise from zero to the length of the bytes, and there is one more than there
    // are rows. Between any two lies a whole value of the column, which is UTF-8 if that is text.
    unsafe {
        let offsets = OffsetBuffer::new_unchecked(offsets.into());
        Some(match column.data_type().is_string() {
            true => Arc::new(LargeStringArray::new_unchecked(offsets, bytes.into(), nulls)),
            false => Arc::new(LargeBinaryArray::new_unchecked(offsets, bytes.into(), nulls)),
        })
    }
}
