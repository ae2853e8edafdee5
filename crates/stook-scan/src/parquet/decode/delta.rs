//! Parquet's DELTA_BINARY_PACKED encoding of integers.
//!
//! After a header come blocks: the least difference between neighbours, a bit width for each
//! miniblock, and the miniblocks, which pack each difference less that least one. All sums wrap at
//! 64 bits. The stock reader holds a 32-bit column to 32, and so refuses some of DuckDB's files.

use bytes::{Buf, Bytes};

use super::plain::padded;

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
    let (value, length) = super::varint(bytes)?;
    bytes.advance(length);
    Some(value)
}

/// Stored with its sign in the lowest bit.
fn signed(bytes: &mut Bytes) -> Option<u64> {
    unsigned(bytes).map(|value| (value >> 1) ^ (value & 1).wrapping_neg())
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
