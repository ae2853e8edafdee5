//! The record of a text or binary key.
//!
//! ```text
//! | bytes 0..8 | bytes 8..16 | length: u32, hash of the tail: u32 |
//! ```
//!
//! The record alone decides a key of up to 16 bytes. The bytes after those are the key's tail,
//! which is compared only when the records are equal.

use arrow::array::{Array, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;

use super::{KeyHasher, Keys};
use crate::column::{for_each_null, real_nulls};
use crate::{Error, Result};

pub(crate) const WORDS: usize = 3;
const PREFIX: usize = 16;

pub(crate) type Record = [u64; WORDS];

/// For each length, the bits of a prefix that belong to the key.
static PREFIX_MASKS: [u128; PREFIX + 1] = {
    let mut masks = [u128::MAX; PREFIX + 1];
    let mut length = 0;
    while length < PREFIX {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

fn length(record: &Record) -> usize {
    record[2] as u32 as usize
}

pub(crate) fn tail_length(record: &Record) -> usize {
    length(record).saturating_sub(PREFIX)
}

/// The rows that have a tail. There is no branch, as lengths around 16 are common and unpredictable.
pub(crate) fn long_rows(tail_lengths: impl ExactSizeIterator<Item = usize>) -> Vec<u32> {
    let mut rows = vec![0; tail_lengths.len()];
    let mut count = 0;
    for (row, length) in tail_lengths.enumerate() {
        rows[count] = row as u32;
        count += usize::from(length > 0);
    }
    rows.truncate(count);
    rows
}

pub(super) fn encode<'a>(column: &'a LargeBinaryArray, hasher: &KeyHasher) -> Result<Keys<'a>> {
    let (bytes, offsets) = (column.value_data(), column.value_offsets());
    let spans = || offsets.iter().zip(&offsets[1..]).map(|(&start, &end)| (start as usize, end as usize));
    let mut records: Vec<Record> = spans()
        .map(|(start, end)| {
            // Reading past the key and masking is quicker than a copy of varying length.
            let prefix = match bytes[start..].first_chunk() {
                Some(prefix) => u128::from_le_bytes(*prefix),
                None => padded(&bytes[start..]),
            } & PREFIX_MASKS[(end - start).min(PREFIX)];
            [prefix as u64, (prefix >> 64) as u64, (end - start) as u64]
        })
        .collect();

    let long = long_rows(spans().map(|(start, end)| (end - start).saturating_sub(PREFIX)));
    let nulls = real_nulls(column);
    let mut tails = Vec::with_capacity(long.len());
    for &row in long.iter().filter(|&&row| column.is_valid(row as usize)) {
        let key = column.value(row as usize);
        if u32::try_from(key.len()).is_err() {
            return Err(Error::Invalid("a key is larger than the limit of 4 GiB".into()));
        }
        records[row as usize][2] |= u64::from(hasher.hash_tail(&key[PREFIX..])) << 32;
        tails.push((row, &key[PREFIX..]));
    }
    if let Some(nulls) = &nulls {
        for_each_null(nulls, |row| records[row] = [0; WORDS]);
    }
    Ok(Keys { rows: column.len(), words: records.into_flattened().into(), tails, nulls })
}

#[cold]
fn padded(bytes: &[u8]) -> u128 {
    let mut prefix = [0; PREFIX];
    prefix[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(prefix)
}

pub(super) fn decode(keys: &Keys) -> LargeBinaryArray {
    let records = keys.words.as_chunks::<WORDS>().0;
    let offsets = OffsetBuffer::<i64>::from_lengths(records.iter().map(length));
    let total = offsets[records.len()] as usize;
    // Each prefix is written whole; the next key overwrites the excess.
    let mut bytes = vec![0; total + PREFIX];
    for (record, &start) in records.iter().zip(offsets.iter()) {
        let prefix = u128::from(record[0]) | u128::from(record[1]) << 64;
        bytes[start as usize..][..PREFIX].copy_from_slice(&prefix.to_le_bytes());
    }
    for &(row, tail) in &keys.tails {
        bytes[offsets[row as usize] as usize + PREFIX..][..tail.len()].copy_from_slice(tail);
    }
    bytes.truncate(total);
    LargeBinaryArray::new(offsets, bytes.into(), keys.nulls.clone())
}
