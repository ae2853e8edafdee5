//! The record of a text or binary key.
//!
//! ```text
//! short  | bytes 0..8 | bytes 8..16 | bit 0: 0, length: 7 bits,  bytes 16..23              |
//! long   | bytes 0..8 | bytes 8..16 | bit 0: 1, length: 31 bits, hash of the tail: 32 bits |
//! ```
//!
//! The record alone decides a short key. The bytes of a long key after its 16-byte prefix are its
//! tail, which is compared only when the records are equal.

use arrow::array::{Array, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;
use fearless_simd::{Level, dispatch};

use super::{KeyHasher, Keys};
use crate::column::{for_each_null, real_nulls};
use crate::{Error, Result};

pub(crate) const WORDS: usize = 3;
const PREFIX: usize = 16;
/// A key of this length is always long. One that fits in the prefix never is.
const LONG: usize = 24;
const LONGEST: usize = i32::MAX as usize;

pub(crate) type Record = [u64; WORDS];

/// For each length up to `LONG`, the bits of a key's first three words that its record keeps, and
/// its bit 0.
#[derive(Debug)]
pub(super) struct Masks([[u64; WORDS + 1]; LONG + 1]);

impl Masks {
    /// Partitioned rows are as wide as their longest short key. So the few keys of a column that
    /// are longer than nearly all others count as long, and the rest stay narrow.
    pub fn suited_to(sample: &LargeBinaryArray) -> Self {
        let rare = sample.len() / 32;
        let longer_than = |limit| sample.offsets().lengths().filter(|&length| length > limit).count();
        let longest_short = (PREFIX..LONG - 1).find(|&limit| longer_than(limit) < rare).unwrap_or(LONG - 1);
        let mut masks = [[u64::MAX, u64::MAX, 0, 1]; LONG + 1];
        masks[0] = [0; WORDS + 1];
        for last in 0..longest_short {
            masks[last + 1] = masks[last];
            masks[last + 1][last / 8] |= 0xff << (last % 8 * 8);
        }
        Self(masks)
    }
}

fn is_long(record: &Record) -> bool {
    record[2] & 1 == 1
}

/// The last word of a record without the hash of its tail.
#[inline(always)]
pub(crate) fn unhashed(last_word: u64) -> u64 {
    if last_word & 1 == 1 { last_word & u64::from(u32::MAX) } else { last_word }
}

fn length(record: &Record) -> usize {
    (if is_long(record) { record[2] as u32 } else { u32::from(record[2] as u8) }) as usize >> 1
}

pub(crate) fn tail_length(record: &Record) -> usize {
    if is_long(record) { length(record) - PREFIX } else { 0 }
}

/// The rows that have a tail.
pub(crate) fn long_rows(records: &[Record], simd: Level) -> Vec<u32> {
    let mut rows = Vec::new();
    let (blocks, rest) = records.as_chunks::<64>();
    dispatch!(simd, _ => {
        for (block, first) in blocks.iter().zip((0..).step_by(64)) {
            let mut bits = (0..64).fold(0, |bits, row| bits | (block[row][2] & 1) << row);
            while bits != 0 {
                rows.push(first + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
    });
    rows.extend(
        (records.len() - rest.len()..records.len())
            .filter(|&row| is_long(&records[row]))
            .map(|row| row as u32),
    );
    rows
}

pub(super) fn encode<'a>(
    column: &'a LargeBinaryArray,
    masks: &Masks,
    hasher: &KeyHasher,
) -> Result<Keys<'a>> {
    let (bytes, offsets) = (column.value_data(), column.value_offsets());
    let mut any_long = 0;
    let record = |(&start, &end): (&i64, &i64)| {
        let (from, length) = (&bytes[start as usize..], (end - start) as usize);
        // Reading past the key and masking is quicker than a copy of varying length.
        let words: Record = match from.first_chunk::<LONG>() {
            Some(words) => bytemuck::cast(*words),
            None => padded(from),
        };
        let mask = &masks.0[length.min(LONG)];
        any_long |= mask[3];
        [words[0] & mask[0], words[1] & mask[1], (words[2] & mask[2]) << 8 | (length as u64) << 1 | mask[3]]
    };
    let mut records: Vec<Record> = offsets.iter().zip(&offsets[1..]).map(record).collect();
    let nulls = real_nulls(column);
    if let Some(nulls) = &nulls {
        for_each_null(nulls, |row| records[row] = [0; WORDS]);
    }

    let mut tails = Vec::new();
    if any_long != 0 {
        let tail =
            |row: u32| &bytes[offsets[row as usize] as usize + PREFIX..offsets[row as usize + 1] as usize];
        tails.extend(long_rows(&records, hasher.simd).into_iter().map(|row| (row, tail(row))));
        if tails.iter().any(|(_, tail)| PREFIX + tail.len() > LONGEST) {
            return Err(Error::Invalid("a key is larger than the limit of 2 GiB".into()));
        }
        hash_tails(&mut records, &tails, hasher);
    }
    Ok(Keys { rows: column.len(), words: records.into_flattened().into(), tails, nulls })
}

/// Puts the hash of each tail in its record.
pub(crate) fn hash_tails(records: &mut [Record], tails: &[(u32, &[u8])], hasher: &KeyHasher) {
    for &(row, tail) in tails {
        let last_word = &mut records[row as usize][2];
        *last_word = unhashed(*last_word) | u64::from(hasher.hash_tail(tail)) << 32;
    }
}

#[cold]
fn padded(bytes: &[u8]) -> Record {
    let mut words = [0; WORDS];
    bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

pub(super) fn decode(keys: &Keys) -> LargeBinaryArray {
    let records = keys.words.as_chunks::<WORDS>().0;
    let offsets = OffsetBuffer::<i64>::from_lengths(records.iter().map(length));
    let total = offsets[records.len()] as usize;
    // Each record is written whole; its tail or the next key overwrites the excess.
    let mut bytes = vec![0; total + LONG];
    for (record, &start) in records.iter().zip(offsets.iter()) {
        bytes[start as usize..][..LONG].copy_from_slice(bytemuck::bytes_of(&[
            record[0],
            record[1],
            record[2] >> 8,
        ]));
    }
    for &(row, tail) in &keys.tails {
        bytes[offsets[row as usize] as usize + PREFIX..][..tail.len()].copy_from_slice(tail);
    }
    bytes.truncate(total);
    LargeBinaryArray::new(offsets, bytes.into(), keys.nulls.clone())
}
