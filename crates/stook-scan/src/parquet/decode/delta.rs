//! Parquet's DELTA_BINARY_PACKED encoding of integers, and the encodings of strings that build on it.
//!
//! After a header come blocks: the least difference between neighbours, a bit width for each
//! miniblock, and the miniblocks, which pack each difference less that least one. All sums wrap at
//! 64 bits. The stock reader holds a 32-bit column to 32, and so refuses some of DuckDB's files.

use std::ops::Range;

use arrow::buffer::{Buffer, ScalarBuffer};
use bytes::{Buf, Bytes};
use fearless_simd::{Level, dispatch};

use crate::codecs::{padded, unzigzag, varint};

pub(super) struct Delta {
    bytes: Bytes,
    miniblocks: usize,
    miniblock_values: usize,
    /// The values that the page has left.
    left: u64,
    /// The last value read; at the start, the first value.
    value: u64,
    least: u64,
    /// Where the next miniblock or block starts.
    next: usize,
    /// Where the widths are of the block's miniblocks that have not been started.
    widths: Range<usize>,
    miniblock: Miniblock,
}

#[derive(Default)]
struct Miniblock {
    start: usize,
    width: usize,
    unread: Range<usize>,
}

fn unsigned(bytes: &[u8], next: &mut usize) -> Option<u64> {
    let (value, length) = varint(&bytes[*next..])?;
    *next += length;
    Some(value)
}

impl Delta {
    pub fn new(bytes: Bytes) -> Option<Self> {
        let mut next = 0;
        let [block_values, miniblocks, left, value] = [(); 4].map(|()| unsigned(&bytes, &mut next));
        let (block_values, miniblocks) = (u32::try_from(block_values?).ok()? as usize, miniblocks? as usize);
        let miniblock_values = block_values.checked_div(miniblocks).filter(|&it| it > 0 && it % 8 == 0)?;
        // The first value is read as a miniblock of one difference of zero.
        let miniblock = Miniblock { unread: 0..1, ..Miniblock::default() };
        let (left, value) = (left?, unzigzag(value?));
        Some(Self {
            bytes,
            miniblocks,
            miniblock_values,
            left,
            value,
            least: 0,
            next,
            widths: 0..0,
            miniblock,
        })
    }

    /// The next `count` values in the PLAIN encoding of integers of `size` bytes, if they are there.
    pub fn read(&mut self, count: usize, size: usize) -> Option<Bytes> {
        let bytes = |values: Buffer| Bytes::from_owner(ScalarBuffer::<u8>::from(values));
        match size {
            4 => self.values(count, |value| value as u32).map(Buffer::from_vec).map(bytes),
            _ => self.values(count, |value| value).map(Buffer::from_vec).map(bytes),
        }
    }

    fn values<T: Copy + Default>(&mut self, count: usize, cut: impl Fn(u64) -> T) -> Option<Vec<T>> {
        self.left = self.left.checked_sub(count as u64)?;
        let mut values = vec![T::default(); count];
        let (mut rest, mut value) = (&mut values[..], self.value);
        dispatch!(Level::new(), _ => { while !rest.is_empty() {
            if self.miniblock.unread.is_empty() {
                self.start_miniblock()?;
            }
            let Miniblock { start, width, ref mut unread } = self.miniblock;
            let (bytes, now) = (&self.bytes[start..], rest.split_off_mut(..unread.len().min(rest.len()))?);
            let (mut bit, mask, least) = (unread.start * width, ((1_u128 << width) - 1) as u64, self.least);
            unread.start += now.len();
            if unread.start * width > 8 * bytes.len() {
                return None;
            }
            for out in now {
                let bits = match width {
                    ..=56 => u64::from_le_bytes(padded(&bytes[bit / 8..])) >> (bit % 8),
                    _ => (u128::from_le_bytes(padded(&bytes[bit / 8..])) >> (bit % 8)) as u64,
                };
                (value, bit) = (value.wrapping_add(least.wrapping_add(bits & mask)), bit + width);
                *out = cut(value);
            }
        } Some(()) })?;
        self.value = value;
        Some(values)
    }

    fn start_miniblock(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            self.least = unzigzag(unsigned(&self.bytes, &mut self.next)?);
            self.widths =
                self.next..Some(self.next + self.miniblocks).filter(|&end| end <= self.bytes.len())?;
            self.next = self.widths.end;
        }
        let width = Some(usize::from(self.bytes[self.widths.next()?])).filter(|&width| width <= 64)?;
        self.miniblock = Miniblock { start: self.next, width, unread: 0..self.miniblock_values };
        self.next = (self.next + self.miniblock_values * width / 8).min(self.bytes.len());
        Some(())
    }
}

/// The at most `most` lengths at the front of `bytes`, which then start after them.
fn lengths(bytes: &mut Bytes, most: usize) -> Option<Vec<usize>> {
    let mut delta = Delta::new(bytes.clone())?;
    let count = usize::try_from(delta.left).ok().filter(|&count| count <= most)?;
    let lengths = delta.values(count, |length| length as u32 as usize)?;
    bytes.advance(delta.next);
    Some(lengths)
}

/// A page of up to `rows` strings in the PLAIN encoding, unless it is damaged or would be huge.
///
/// DELTA_LENGTH_BYTE_ARRAY is their lengths and then their bytes. DELTA_BYTE_ARRAY is how much each shares
/// with the one before, and then their rests in that encoding.
pub(super) fn strings_as_plain(mut bytes: Bytes, rows: usize, shares_prefixes: bool) -> Option<Bytes> {
    const MOST_BYTES: usize = 32 << 20;
    const BLOCK: usize = 32;
    let rows = rows.min(MOST_BYTES / 16);
    let prefixes = if shares_prefixes { Some(lengths(&mut bytes, rows)?) } else { None };
    let rests = lengths(&mut bytes, rows)?;
    let prefixes =
        Some(prefixes.unwrap_or_else(|| vec![0; rests.len()])).filter(|it| it.len() == rests.len())?;
    let size = prefixes.iter().chain(&rests).sum::<usize>() + 4 * rests.len();
    let (mut plain, mut unread) = ((size <= MOST_BYTES).then(|| vec![0; size + BLOCK])?, &bytes[..]);
    let mut last = 0..0;
    for (&prefix, &rest) in prefixes.iter().zip(&rests) {
        let start = last.end + 4;
        (prefix <= last.len() && rest <= unread.len()).then_some(())?;
        // Short pieces are copied as blocks, which what follows overwrites in part.
        match prefix {
            0 => {}
            1..=BLOCK => plain.copy_within(last.start..last.start + BLOCK, start),
            _ => plain.copy_within(last.start..last.start + prefix, start),
        }
        match unread.first_chunk::<BLOCK>() {
            Some(block) if rest <= BLOCK => plain[start + prefix..][..BLOCK].copy_from_slice(block),
            _ => plain[start + prefix..][..rest].copy_from_slice(&unread[..rest]),
        }
        plain[last.end..start].copy_from_slice(&((prefix + rest) as u32).to_le_bytes());
        (last, unread) = (start..start + prefix + rest, &unread[rest..]);
    }
    plain.truncate(size);
    Some(plain.into())
}
