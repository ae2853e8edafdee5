//! Hashes of records. A partition takes a hash's top bits and a slot its bottom bits.

use std::hash::{BuildHasher, Hasher};

use fearless_simd::{Level, dispatch};
use foldhash::quality::RandomState;

use super::with_words;
use crate::Tuning;

/// A hash function, drawn anew for each query. With a fixed one, chosen keys, or our own output
/// read back in hash order, would make probing quadratic.
#[derive(Debug)]
pub(crate) struct KeyHasher {
    seed: u64,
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
fn hash<const N: usize>(record: &[u64; N], seed: u64) -> u64 {
    // One round alone leaves patterns in evenly spaced keys, which linear probing punishes.
    let mixed = record.iter().fold(seed, |state, word| mix(state ^ word, 0x9E37_79B9_7F4A_7C15));
    mix(mixed, 0xD6E8_FEB8_6659_FD93)
}

impl KeyHasher {
    pub fn new(tuning: &Tuning) -> Self {
        let seed = std::hash::RandomState::new().hash_one(());
        Self { seed, bytes: RandomState::default(), mask: tuning.hash_mask, simd: tuning.simd }
    }

    /// Replaces `hashes` by the hash of each record of `words` words.
    pub fn hash_records(&self, records: &[u64], words: usize, hashes: &mut Vec<u64>) {
        hashes.resize(records.len() / words, 0);
        let (hashes, seed, mask) = (&mut hashes[..], self.seed, self.mask);
        with_words!(words, N => dispatch!(self.simd, _ => {
            for (out, record) in hashes.iter_mut().zip(records.as_chunks::<N>().0) {
                *out = hash(record, seed) & mask;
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
