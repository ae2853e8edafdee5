//! Hashes of records. A partition takes a hash's top bits and a slot its bottom bits.

use std::hash::{BuildHasher, Hasher};

use fearless_simd::{Level, dispatch};
use foldhash::quality::RandomState;

use super::{MAX_WORDS, with_words};
use crate::Tuning;

/// A hash function, drawn anew for each query. With a fixed one, chosen keys, or our own output
/// read back in hash order, would make probing quadratic.
#[derive(Debug)]
pub(crate) struct KeyHasher {
    seeds: [u64; MAX_WORDS],
    bytes: RandomState,
    mask: u64,
    pub simd: Level,
}

/// A multiplication carries each bit upwards, and the shift brings it down again. Unlike a
/// product of 128 bits, both have vector instructions.
#[inline(always)]
fn mix(value: u64, odd: u64) -> u64 {
    let product = value.wrapping_mul(odd);
    product ^ (product >> 32)
}

#[inline(always)]
fn hash<const N: usize>(record: &[u64; N], seeds: &[u64; MAX_WORDS]) -> u64 {
    // Vectors would spend their time on gathering the words of wide records.
    let of_pair = |first: usize| {
        let word = |index: usize| u128::from(record.get(index).unwrap_or(&0) ^ seeds[index]);
        let product = word(first) * word(first + 1);
        product as u64 ^ (product >> 64) as u64
    };
    // One round alone leaves patterns in evenly spaced keys, which linear probing punishes.
    let mixed = match N {
        ..=3 => record.iter().fold(seeds[0], |state, word| mix(state ^ word, 0x9E37_79B9_7F4A_7C15)),
        _ => (0..N.div_ceil(2)).fold(0, |all, pair| all ^ of_pair(2 * pair)),
    };
    mix(mixed, 0xD6E8_FEB8_6659_FD93)
}

impl KeyHasher {
    pub fn new(tuning: &Tuning) -> Self {
        let random = std::hash::RandomState::new();
        let seeds = std::array::from_fn(|index| random.hash_one(index));
        Self { seeds, bytes: RandomState::default(), mask: tuning.hash_mask, simd: tuning.simd }
    }

    /// Replaces `hashes` by the hash of each record of `words` words.
    pub fn hash_records(&self, records: &[u64], words: usize, hashes: &mut Vec<u64>) {
        hashes.resize(records.len() / words, 0);
        let (hashes, seeds, mask) = (&mut hashes[..], self.seeds, self.mask);
        with_words!(words, N => dispatch!(self.simd, _ => {
            for (out, record) in hashes.iter_mut().zip(records.as_chunks::<N>().0) {
                *out = hash(record, &seeds) & mask;
            }
        }));
    }

    #[inline]
    pub fn hash_tail(&self, tail: &[u8]) -> u32 {
        let mut hasher = self.bytes.build_hasher();
        hasher.write(tail);
        (hasher.finish() & self.mask) as u32
    }
}
