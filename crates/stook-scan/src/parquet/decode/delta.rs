//! Parquet's DELTA_BINARY_PACKED encoding of integers, and the encodings of strings that build on it.
//!
//! After a header come blocks: the least difference between neighbours, a bit width for each
//! miniblock, and the miniblocks, which pack each difference less that least one. All sums wrap at
//! 64 bits. The stock reader holds a 32-bit column to 32, and so refuses some of DuckDB's files.

use bytes::{Buf, Bytes};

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
    /// The widths of the block's miniblocks that have not been started.
    widths: Bytes,
    miniblock: Miniblock,
}

#[derive(Default)]
struct Miniblock {
    bytes: Bytes,
    width: usize,
    unread: std::ops::Range<usize>,
}

fn unsigned(bytes: &mut Bytes) -> Option<u64> {
    let (value, length) = varint(bytes)?;
    bytes.advance(length);
    Some(value)
}

fn signed(bytes: &mut Bytes) -> Option<u64> {
    unsigned(bytes).map(unzigzag)
}

impl Delta {
    pub fn new(mut bytes: Bytes) -> Option<Self> {
        let block_values = u32::try_from(unsigned(&mut bytes)?).ok()? as usize;
        let miniblocks = unsigned(&mut bytes)? as usize;
        let miniblock_values = block_values.checked_div(miniblocks).filter(|&it| it > 0 && it % 8 == 0)?;
        let (left, value) = (unsigned(&mut bytes)?, signed(&mut bytes)?);
        // The first value is read as a miniblock of one difference of zero.
        let miniblock = Miniblock { unread: 0..1, ..Miniblock::default() };
        Some(Self {
            bytes,
            miniblocks,
            miniblock_values,
            left,
            value,
            least: 0,
            widths: Bytes::new(),
            miniblock,
        })
    }

    /// The next `count` values in the PLAIN encoding of integers of `size` bytes, if they are there.
    pub fn read(&mut self, count: usize, size: usize) -> Option<Bytes> {
        self.left = self.left.checked_sub(count as u64)?;
        let mut plain = vec![0; count * size + size_of::<u64>()];
        let mut done = 0;
        while done < count {
            if self.miniblock.unread.is_empty() {
                self.start_miniblock()?;
            }
            let Miniblock { bytes, width, unread } = &mut self.miniblock;
            let (width, now) = (*width, unread.len().min(count - done));
            if (unread.start + now) * width > 8 * bytes.len() {
                return None;
            }
            for index in unread.take(now) {
                let bits = u128::from_le_bytes(padded(&bytes[index * width / 8..])) >> (index * width % 8);
                self.value =
                    self.value.wrapping_add(self.least).wrapping_add((bits & ((1 << width) - 1)) as u64);
                plain[done * size..][..size_of::<u64>()].copy_from_slice(&self.value.to_le_bytes());
                done += 1;
            }
        }
        Some(plain.into())
    }

    fn start_miniblock(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            self.least = signed(&mut self.bytes)?;
            self.widths =
                (self.miniblocks <= self.bytes.len()).then(|| self.bytes.split_to(self.miniblocks))?;
        }
        let width = Some(usize::from(self.widths.get_u8())).filter(|&width| width <= 64)?;
        self.miniblock = Miniblock { bytes: self.bytes.clone(), width, unread: 0..self.miniblock_values };
        self.bytes.advance((self.miniblock_values * width / 8).min(self.bytes.len()));
        Some(())
    }
}

/// The at most `most` lengths at the front of `bytes`, which then start after them.
fn lengths(bytes: &mut Bytes, most: usize) -> Option<Vec<usize>> {
    let mut delta = Delta::new(bytes.clone())?;
    let count = usize::try_from(delta.left).ok().filter(|&count| count <= most)?;
    let plain = delta.read(count, size_of::<u32>())?;
    *bytes = delta.bytes;
    Some(plain.as_chunks().0[..count].iter().map(|length| u32::from_le_bytes(*length) as usize).collect())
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
