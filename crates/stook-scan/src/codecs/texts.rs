//! Makes a column of values that lie end to end.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, LargeStringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use crate::error::Cause;

/// Places the values around `nulls`, as text or as binary.
///
/// # Safety
///
/// The offsets must start at zero and never fall.
pub(crate) unsafe fn texts(
    mut offsets: Vec<i64>,
    text: Vec<u8>,
    nulls: Option<NullBuffer>,
    is_text: bool,
) -> Result<ArrayRef, Cause> {
    if let Some(nulls) = &nulls {
        let values_so_far = nulls.iter().scan(0, |values, valid| {
            *values += usize::from(valid);
            Some(*values)
        });
        offsets = [0].into_iter().chain(values_so_far).map(|values| offsets[values]).collect();
    }
    // SAFETY: as the caller has promised.
    let offsets = unsafe { OffsetBuffer::new_unchecked(offsets.into()) };
    if !is_text {
        return Ok(Arc::new(LargeBinaryArray::new(offsets, text.into(), nulls)));
    }
    // Text is valid if all of it is and no value starts inside a character. Arrow's check takes far longer.
    assert!(offsets[offsets.len() - 1] as usize <= text.len());
    let is_inside = |offset: &i64| text.get(*offset as usize).is_some_and(|byte| byte & 0xc0 == 0x80);
    let is_ascii = || text.chunks(1024).all(|part| part.iter().fold(0, |bits, byte| bits | byte) < 0x80);
    if !is_ascii()
        && (simdutf8::basic::from_utf8(&text).is_err()
            || offsets.iter().fold(false, |any, it| any | is_inside(it)))
    {
        return Err("a text value is not valid UTF-8".into());
    }
    // SAFETY: the offsets rise and end within the text, there is one for each row and one more, and the text
    // between any two is UTF-8, as was just checked.
    Ok(Arc::new(unsafe { LargeStringArray::new_unchecked(offsets, text.into(), nulls) }))
}
