//! The record of a text or binary key.
//!
//! ```text
//! short  | bit 0: 0, length: 7 bits | the key, then zeros                                       |
//! long   | bit 0: 1, length of the tail: 31 bits, its hash: 32 bits | the key's start, then zeros |
//! ```
//!
//! The record alone decides a short key. The bytes of a long key after its start are its tail,
//! which is compared only when the records are equal.

use arrow::array::LargeBinaryArray;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use fearless_simd::{Level, dispatch};

use super::{KeyHasher, Keys, MAX_WORDS, with_words};
use crate::column::{for_each_null, rows_where};
use crate::spans::Span;
use crate::{Error, Result};

const WORD: usize = size_of::<u64>();
const LONGEST_SHORT: usize = MAX_WORDS * WORD - 1;
const LONGEST_TAIL: usize = i32::MAX as usize;

/// A tail takes as much time as this many more bytes of a record.
const TAIL_COST: usize = 48;
/// Keys that end in a counter may grow by so many bytes.
const GROWTH: usize = 2;
/// With fewer keys than this to judge by, records have room for `USUAL_LENGTH`.
const TELLING_KEYS: usize = 64;
const USUAL_LENGTH: usize = 20;

/// The size of one query's records, and which keys fit in them.
#[derive(Debug)]
pub(super) struct Shape {
    words: usize,
    longest_short: usize,
    /// For each length of a short key, and then for a long one: the record's first byte, and the bits that
    /// hold the key.
    masks: Vec<u64>,
}

impl Shape {
    /// Partitioned rows are as wide as their longest short key. So keys that are longer than most others
    /// count as long, and the rest stay narrow.
    pub fn suited_to(lengths: &[usize]) -> Self {
        let cost = |limit: usize| {
            let tails = lengths.iter().filter(|&&length| length > limit);
            lengths.len() * (limit + (limit + 1).next_multiple_of(WORD)) / 2
                + tails.map(|length| TAIL_COST + length - limit).sum::<usize>()
        };
        let is_telling = lengths.iter().filter(|&&length| length > 0).count() >= TELLING_KEYS;
        let least = if is_telling { WORD } else { USUAL_LENGTH };
        let mut longest_short = (least..=LONGEST_SHORT).min_by_key(|&limit| cost(limit)).unwrap_or(least);
        if lengths.iter().all(|&length| length <= longest_short) {
            longest_short = LONGEST_SHORT.min((longest_short + GROWTH) | (WORD - 1));
        }
        let words = longest_short / WORD + 1;
        let mut masks = vec![0; (longest_short + 2) * words];
        for (length, mask) in masks.chunks_mut(words).enumerate() {
            let (first, kept) = if length <= longest_short { (2 * length as u8, length) } else { (1, 0) };
            let mask: &mut [u8] = bytemuck::cast_slice_mut(mask);
            mask[0] = first;
            mask[1..=kept].fill(u8::MAX);
        }
        Self { words, longest_short, masks }
    }

    /// The bytes of a long key that are in its record.
    fn start_bytes(&self) -> usize {
        self.longest_short + 1 - WORD
    }

    pub fn encode<'a>(
        &self,
        rows: usize,
        span: impl Fn(usize) -> Span<'a> + Copy,
        nulls: Option<NullBuffer>,
        hasher: &KeyHasher,
    ) -> Result<Keys<'a>> {
        let (mut words, any_long) = with_words!(self.words, N => self.short_records::<N>(rows, span));
        if let Some(nulls) = &nulls {
            for_each_null(nulls, |row| words[row * self.words..][..self.words].fill(0));
        }
        let mut tails = Vec::new();
        if any_long {
            tails = with_words!(self.words, N => self.fill_long::<N>(words.as_chunks_mut().0, span, hasher)?);
        }
        Ok(Keys { rows, width: self.words, words: words.into(), tails, nulls })
    }

    /// The records, in which long keys are only marked, and whether there are any of those.
    #[inline(never)]
    fn short_records<'a, const N: usize>(
        &self,
        rows: usize,
        span: impl Fn(usize) -> Span<'a>,
    ) -> (Vec<u64>, bool) {
        let (masks, mut first_words) = (self.masks.as_chunks::<N>().0, 0);
        let long = masks.len().checked_sub(1).expect("a mask");
        let record = |row| {
            let (bytes, start, length) = span(row);
            let mask = &masks[length.min(long)];
            first_words |= mask[0];
            // Reading past the key and masking is quicker than a copy of varying length.
            match bytes.get(start..start + N * WORD) {
                Some(key) => masked(key, mask),
                None => masked(&padded(&bytes[start..]), mask),
            }
        };
        ((0..rows).map(record).collect::<Vec<_>>().into_flattened(), first_words & 1 == 1)
    }

    /// Writes the records that are marked as long, and returns their tails.
    fn fill_long<'a, const N: usize>(
        &self,
        records: &mut [[u64; N]],
        span: impl Fn(usize) -> Span<'a>,
        hasher: &KeyHasher,
    ) -> Result<Vec<(u32, &'a [u8])>> {
        let (mask, mut longest) = (self.masks.as_chunks::<N>().0[self.longest_short], 0);
        let rows = long_rows(records.as_flattened(), N);
        let tail = |row: u32| {
            let (bytes, start, length) = span(row as usize);
            let (key, record) = (&bytes[start..][..length], &mut records[row as usize]);
            let (start, tail) = (&key[..(N - 1) * WORD], &key[self.start_bytes()..]);
            record[0] = 1 | (tail.len() as u64) << 1 | u64::from(hasher.hash_tail(tail)) << 32;
            (1..N).for_each(|word| record[word] = word_at(start, (word - 1) * WORD) & mask[word]);
            longest = tail.len().max(longest);
            (row, tail)
        };
        let tails = rows.into_iter().map(tail).collect();
        if longest > LONGEST_TAIL {
            return Err(Error::Invalid("a key is larger than the limit of 2 GiB".into()));
        }
        Ok(tails)
    }

    pub fn decode(&self, keys: &Keys) -> LargeBinaryArray {
        let length = |record: &[u64]| match tail_length(record[0]) {
            0 => usize::from(record[0] as u8 >> 1),
            tail => self.start_bytes() + tail,
        };
        let offsets = OffsetBuffer::<i64>::from_lengths(keys.words.chunks_exact(keys.width).map(length));
        let total = offsets[keys.rows] as usize;
        // Each record is written whole; its tail or the next key overwrites the excess.
        let mut bytes = vec![0; total + keys.width * WORD];
        with_words!(keys.width, N => {
            for (record, &start) in keys.words.as_chunks::<N>().0.iter().zip(offsets.iter()) {
                let (record, room) = (bytemuck::bytes_of(record), &mut bytes[start as usize..][..N * WORD]);
                match record[0] & 1 {
                    0 => room[..N * WORD - 1].copy_from_slice(&record[1..]),
                    _ => room[..(N - 1) * WORD].copy_from_slice(&record[WORD..]),
                }
            }
        });
        for &(row, tail) in &keys.tails {
            bytes[offsets[row as usize] as usize + self.start_bytes()..][..tail.len()].copy_from_slice(tail);
        }
        bytes.truncate(total);
        LargeBinaryArray::new(offsets, bytes.into(), keys.nulls.clone())
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytemuck::pod_read_unaligned(&bytes[at..at + WORD])
}

#[inline(always)]
fn masked<const N: usize>(key: &[u8], mask: &[u64; N]) -> [u64; N] {
    let word = |word| if word == 0 { word_at(key, 0) << 8 | 0xff } else { word_at(key, word * WORD - 1) };
    std::array::from_fn(|index| word(index) & mask[index])
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; MAX_WORDS * WORD] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

/// From the first word of a record. Zero for a short key.
#[inline(always)]
pub(crate) fn tail_length(first_word: u64) -> usize {
    if first_word & 1 == 1 { first_word as u32 as usize >> 1 } else { 0 }
}

/// The rows that have a tail, among records of `width` words.
pub(crate) fn long_rows(words: &[u64], width: usize) -> Vec<u32> {
    with_words!(width, N => dispatch!(Level::new(), _ => rows_where(words.as_chunks::<N>().0, |record| record[0] & 1 == 1)))
}

/// The bytes of the records and where each key starts in them, if all are short.
pub(super) fn in_place<'a>(keys: &'a Keys) -> Option<(&'a [u8], Vec<usize>)> {
    let starts = || (0..keys.rows).map(|row| row * keys.width * WORD + 1).collect();
    keys.tails.is_empty().then(|| (bytemuck::cast_slice(&keys.words), starts()))
}
