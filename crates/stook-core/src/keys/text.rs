//! The record of a text or binary key.
//!
//! ```text
//! short  | bytes 0..8 | bytes 8..16 | bit 0: 0, length: 7 bits,  bytes 16..23              |
//! long   | bytes 0..8 | bytes 8..16 | bit 0: 1, length: 31 bits, hash of the tail: 32 bits |
//! ```
//!
//! The record alone decides a short key. The bytes of a long key after its 16-byte prefix are its
//! tail, which is compared only when the records are equal.

use arrow::array::{LargeBinaryArray, OffsetSizeTrait};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use fearless_simd::{Level, Simd, SimdBase, dispatch, u8x32};

use super::{KeyHasher, Keys};
use crate::column::for_each_null;
use crate::{Error, Result};

pub(crate) const WORDS: usize = 3;
const PREFIX: usize = 16;
/// A key of this length is always long. One that fits in the prefix never is.
const LONG: usize = 24;
const LONGEST: usize = i32::MAX as usize;

pub(crate) type Record = [u64; WORDS];

/// The bytes handled at once: a record, and room for the shuffle.
const VECTOR: usize = 32;

/// For each length up to `LONG`: the bytes of a record that hold the key, and the record's own bits.
#[derive(Debug)]
#[repr(align(64))]
pub(super) struct Masks([[[u8; VECTOR]; 2]; LONG + 1]);

impl Masks {
    /// Partitioned rows are as wide as their longest short key. So the few keys of a column that
    /// are longer than nearly all others count as long, and the rest stay narrow.
    pub fn suited_to<O: OffsetSizeTrait>(offsets: &[O]) -> Self {
        let rare = offsets.len() / 32;
        let longer_than =
            |limit| offsets.windows(2).filter(|ends| (ends[1] - ends[0]).as_usize() > limit).count();
        let longest_short = (PREFIX..LONG - 1).find(|&limit| longer_than(limit) < rare).unwrap_or(LONG - 1);
        Self(std::array::from_fn(|length| {
            let (kept, tag) = if length <= longest_short { (length, 2 * length as u8) } else { (PREFIX, 1) };
            let mask = |byte| if byte != PREFIX && key_byte(byte) < kept { u8::MAX } else { 0 };
            [std::array::from_fn(mask), std::array::from_fn(|byte| if byte == PREFIX { tag } else { 0 })]
        }))
    }
}

/// Which byte of a short key lies at a place in its record.
fn key_byte(place: usize) -> usize {
    place - usize::from(place > PREFIX)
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

pub(super) fn encode<'a, O: OffsetSizeTrait>(
    bytes: &'a [u8],
    offsets: &[O],
    nulls: Option<NullBuffer>,
    masks: &Masks,
    hasher: &KeyHasher,
) -> Result<Keys<'a>> {
    let (mut words, any_long) = dispatch!(hasher.simd, simd => prefixes(simd, bytes, offsets, masks));
    let records = words.as_chunks_mut().0;
    if let Some(nulls) = &nulls {
        for_each_null(nulls, |row| records[row] = [0; WORDS]);
    }

    let mut tails = Vec::new();
    if any_long {
        for row in long_rows(records, hasher.simd) {
            let key = &bytes[offsets[row as usize].as_usize()..offsets[row as usize + 1].as_usize()];
            if key.len() > LONGEST {
                return Err(Error::Invalid("a key is larger than the limit of 2 GiB".into()));
            }
            records[row as usize][2] |= (key.len() as u64) << 1;
            tails.push((row, &key[PREFIX..]));
        }
        hash_tails(records, &tails, hasher);
    }
    Ok(Keys { rows: offsets.len() - 1, words: words.into(), tails, nulls })
}

/// The records, with no length or hash yet in those of long keys, and whether there are any of those.
#[inline(always)]
fn prefixes<S: Simd, O: OffsetSizeTrait>(
    simd: S,
    bytes: &[u8],
    offsets: &[O],
    masks: &Masks,
) -> (Vec<u64>, bool) {
    let rows = offsets.len() - 1;
    let mut words = vec![0_u64; rows * WORDS + 1];
    let records: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    let (shuffle, mut tags) = (u8x32::from_fn(simd, |place| key_byte(place) as u8), u8x32::splat(simd, 0));
    for (row, (&start, &end)) in offsets.iter().zip(&offsets[1..]).enumerate() {
        // Reading past the key and masking is quicker than a copy of varying length.
        let from = &bytes[start.as_usize()..];
        let key = match from.first_chunk() {
            Some(key) => u8x32::load_array_ref(simd, key),
            None => u8x32::load_array(simd, padded(from)),
        };
        let [mask, tag] = &masks.0[(end - start).as_usize().min(LONG)];
        let tag = u8x32::load_array_ref(simd, tag);
        tags |= tag;
        let record = key.swizzle_dyn(shuffle) & u8x32::load_array_ref(simd, mask) | tag;
        record.store_slice(&mut records[row * size_of::<Record>()..][..VECTOR]);
    }
    words.pop();
    (words, tags.to_array()[PREFIX] & 1 == 1)
}

/// Puts the hash of each tail in its record.
pub(crate) fn hash_tails(records: &mut [Record], tails: &[(u32, &[u8])], hasher: &KeyHasher) {
    for &(row, tail) in tails {
        let last_word = &mut records[row as usize][2];
        *last_word = unhashed(*last_word) | u64::from(hasher.hash_tail(tail)) << 32;
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; VECTOR] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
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
