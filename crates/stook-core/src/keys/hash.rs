//! Hashes of records. A partition takes a hash's top bits and a slot its bottom bits.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::RandomState;

use super::with_words;

/// A hash function, drawn anew for each query. With a fixed one, chosen keys, or our own output
/// read back in hash order, would make probing quadratic.
#[derive(Debug)]
pub(crate) struct KeyHasher {
    seeds: [u64; 4],
    bytes: RandomState,
    mask: u64,
}

/// Multiplies to 128 bits and folds the halves, so that every input bit reaches every output bit.
#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

impl KeyHasher {
    pub fn new(mask: u64) -> Self {
        let random = std::hash::RandomState::new();
        let seeds = std::array::from_fn(|index| random.hash_one(index));
        Self { seeds, bytes: RandomState::default(), mask }
    }

    /// Replaces `hashes` by the hash of each record of `words` words.
    pub fn hash_records(&self, records: &[u64], words: usize, hashes: &mut Vec<u64>) {
        hashes.clear();
        with_words!(words, N => {
            hashes.extend(records.as_chunks::<N>().0.iter().map(|record| self.hash(record)));
        });
    }

    #[inline(always)]
    fn hash<const N: usize>(&self, record: &[u64; N]) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        let word = |index: usize| record.get(index).unwrap_or(&0) ^ self.seeds[index];
        let rest = match N {
            1 | 2 => 0,
            3 => word(2),
            _ => fold(word(2), word(3)),
        };
        // One fold alone leaves patterns in evenly spaced keys, which linear probing punishes.
        fold(fold(word(0), word(1)) ^ rest, GOLDEN_RATIO) & self.mask
    }

    #[inline]
    pub fn hash_tail(&self, tail: &[u8]) -> u32 {
        let mut hasher = self.bytes.build_hasher();
        hasher.write(tail);
        (hasher.finish() & self.mask) as u32
    }
}
