//! Functions of text that read a column's bytes all at once, and so are not slowed by a few that are not ASCII.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, BooleanBufferBuilder, Int64Array, LargeBinaryArray, LargeStringArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::spans::{BLOCK, copy};
use crate::{Result, varying};

/// The bytes of a column's rows, and where each starts and ends in them.
fn parts(column: &LargeStringArray) -> (&[u8], impl ExactSizeIterator<Item = (usize, usize)>) {
    let offsets = column.value_offsets();
    let (first, last) = (offsets[0], offsets[column.len()]);
    let ends = offsets.windows(2).map(move |ends| ((ends[0] - first) as usize, (ends[1] - first) as usize));
    (&column.value_data()[first as usize..last as usize], ends)
}

/// Counts the bytes that continue a character, before any place.
struct Continuations(Vec<(u64, usize)>);

impl Continuations {
    fn new(bytes: &[u8]) -> Self {
        let ((blocks, rest), mut before) = (bytes.as_chunks::<64>(), 0);
        let (last, mut words) =
            (std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)), vec![(0, 0); blocks.len() + 1]);
        dispatch!(Level::new(), simd => for (index, word) in words.iter_mut().enumerate() {
            let block = u8x64::load_array_ref(simd, blocks.get(index).unwrap_or(&last));
            *word = ((block & 0xc0).simd_eq(0x80).to_bitmask(), before);
            before += word.0.count_ones() as usize;
        });
        Self(words)
    }

    /// The characters that start from one place up to another.
    #[inline(always)]
    fn characters(&self, start: usize, end: usize) -> usize {
        let before = |place: usize| {
            let (bits, earlier) = self.0[place / 64];
            earlier + (bits & !(u64::MAX << (place % 64))).count_ones() as usize
        };
        end - start - (before(end) - before(start))
    }

    /// The place `count` characters after `start`, or `end` if that comes first.
    #[inline(always)]
    fn skip(&self, start: usize, count: usize, end: usize) -> usize {
        let mut place = start.saturating_add(count);
        while place < end {
            match count + 1 - self.characters(start, place + 1) {
                0 => return place,
                missing => place += missing,
            }
        }
        end
    }
}

/// The characters in each value.
pub fn lengths(column: &LargeStringArray) -> ArrayRef {
    let ((bytes, ends), mut lengths) = (parts(column), vec![0; column.len()]);
    let continuations = Continuations::new(bytes);
    dispatch!(Level::new(), _ => for (length, (start, end)) in lengths.iter_mut().zip(ends) {
        *length = continuations.characters(start, end) as i64;
    });
    Arc::new(Int64Array::new(lengths.into(), column.nulls().cloned()))
}

/// So many characters from a start that counts from 1. A negative start counts from the end, and a negative
/// length reaches back.
pub fn substrings(column: &LargeStringArray, starts: &Int64Array, lengths: &Int64Array) -> Result<ArrayRef> {
    let ((bytes, ends), mut offsets) = (parts(column), vec![0; column.len() + 1]);
    let (continuations, mut kept, mut at) = (Continuations::new(bytes), vec![0; bytes.len() + BLOCK], 0);
    let wanted = starts.values().iter().zip(lengths.values());
    dispatch!(Level::new(), _ => for ((offset, (start, end)), (&first, &length)) in offsets[1..].iter_mut().zip(ends).zip(wanted) {
        let first = if first < 0 { continuations.characters(start, end) as i64 + first } else { first - 1 };
        let last = first.saturating_add(length);
        let (from, to) = (first.min(last).max(0) as usize, first.max(last).max(0) as usize);
        let (from, to) = (continuations.skip(start, from, end), continuations.skip(start, to, end));
        copy((bytes, from, to - from), &mut kept, at);
        at += to - from;
        *offset = at as i64;
    });
    kept.truncate(at);
    kept.shrink_to_fit();
    let nulls =
        NullBuffer::union(NullBuffer::union(starts.nulls(), lengths.nulls()).as_ref(), column.nulls());
    as_text(offsets, kept, nulls)
}

fn as_text(offsets: Vec<i64>, bytes: Vec<u8>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    varying::from_binary(
        LargeBinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls),
        &DataType::LargeUtf8,
    )
}

/// Each value in upper or in lower case.
pub fn change_case(column: &LargeStringArray, to_upper: bool) -> Result<ArrayRef> {
    let (bytes, ends) = parts(column);
    let continuations = Continuations::new(bytes);
    let ascii = if to_upper { bytes.to_ascii_uppercase() } else { bytes.to_ascii_lowercase() };
    let (mut offsets, mut changed, mut done) =
        (vec![0; column.len() + 1], Vec::with_capacity(bytes.len()), 0);
    dispatch!(Level::new(), _ => for (row, (start, end)) in ends.enumerate() {
        if continuations.characters(start, end) < end - start {
            let value = if to_upper { column.value(row).to_uppercase() } else { column.value(row).to_lowercase() };
            changed.extend_from_slice(&ascii[done..start]);
            changed.extend_from_slice(value.as_bytes());
            done = end;
        }
        offsets[row + 1] = (changed.len() + end - done) as i64;
    });
    changed.extend_from_slice(&ascii[done..]);
    as_text(offsets, changed, column.nulls().cloned())
}

/// Whether `part`, which is not empty, occurs in each value.
pub fn contains(column: &LargeStringArray, part: &str) -> ArrayRef {
    assert!(!part.is_empty());
    let ((bytes, ends), finder) = (parts(column), memchr::memmem::Finder::new(part));
    let find = |from: usize| finder.find(&bytes[from..]).map_or(usize::MAX, |at| from + at);
    // The first match that starts in this row or a later one.
    let (mut found, mut next) = (BooleanBufferBuilder::new(column.len()), find(0));
    found.append_n(column.len(), false);
    for (row, (_, end)) in ends.enumerate() {
        if next < end {
            found.set_bit(row, next + part.len() <= end);
            next = find(end);
        }
    }
    Arc::new(BooleanArray::new(found.finish(), column.nulls().cloned()))
}
