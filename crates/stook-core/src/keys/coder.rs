//! Gives codes to a text column that has few values but no dictionary, as in CSV or a data frame.
//!
//! The key table takes several passes over a chunk, which pays when it waits on memory. For a few
//! thousand short values, one loop over a cache with no probing is three times as quick. Whatever
//! the cache lacks goes to a key table, whose group numbers are the codes.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};

use super::{KeyCodec, KeyHasher};
use crate::column::{for_each_null, real_nulls};
use crate::spans::{self, Span, with_spans};
use crate::table::{KeyTable, NULL_GROUP};
use crate::{Result, Tuning};

const MOST_CODES: usize = 1 << 12;
/// No flush frees its values.
const MOST_BYTES: usize = 1 << 20;
const SLOT_BITS: u32 = 16;
/// A cached value is one word, two, or this many. Their last byte is its length.
const WIDE: usize = 4;
const MISSES_AT_ONCE: usize = 512;

/// For each length: the bits of each word that hold the value, then the length.
const fn masks<const N: usize, const LENGTHS: usize>() -> [[[u64; N]; 2]; LENGTHS] {
    let (mut masks, mut length) = ([[[0; N]; 2]; LENGTHS], 0);
    while length < LENGTHS {
        let mut byte = 0;
        while byte < length {
            masks[length][0][byte / 8] |= 0xff << (8 * (byte % 8));
            byte += 1;
        }
        masks[length][1][N - 1] = (length as u64) << 56;
        length += 1;
    }
    masks
}
static MASKS_1: [[[u64; 1]; 2]; 8] = masks();
static MASKS_2: [[[u64; 2]; 2]; 16] = masks();
static MASKS_WIDE: [[[u64; WIDE]; 2]; 8 * WIDE] = masks();

#[derive(Debug)]
pub(super) struct Coder {
    table: KeyTable,
    codec: KeyCodec,
    hasher: KeyHasher,
    cache: Cache,
    /// The words of a cached value. They double while many values are too long.
    words: usize,
}

#[derive(Debug)]
struct Cache {
    /// A code, by the top bits of a value's hash.
    slots: Box<[u16; 1 << SLOT_BITS]>,
    /// The words of each code's value.
    values: Vec<u64>,
    factors: [u64; WIDE],
}

impl Cache {
    fn new() -> Self {
        let slots = vec![0; 1 << SLOT_BITS].try_into().expect("a slot for each hash");
        let random = std::hash::RandomState::new();
        // No value has the length that these words give it.
        Self {
            slots,
            values: vec![u64::MAX; WIDE],
            factors: std::array::from_fn(|index| random.hash_one(index) | 1),
        }
    }

    /// A value's words and its slot, unless it is too long or ends its buffer.
    #[inline(always)]
    fn place<const N: usize>(
        (bytes, start, length): Span,
        masks: &[[[u64; N]; 2]],
        factors: &[u64; WIDE],
    ) -> Option<([u64; N], usize)> {
        let ([kept, tag], words) = (masks.get(length)?, bytes.get(start..start + 8 * N)?);
        let words: [u64; N] = bytemuck::pod_read_unaligned(words);
        let mut words: [u64; N] = std::array::from_fn(|word| words[word] & kept[word]);
        words[N - 1] |= tag[N - 1];
        let hash =
            (0..N).fold(0_u64, |hash, word| hash.wrapping_add(words[word].wrapping_mul(factors[word])));
        Some((words, (hash >> (64 - SLOT_BITS)) as usize))
    }

    /// Fills the codes of the rows from `first` on, up to the first that is not cached. Returns that row.
    #[inline(never)]
    fn find<'a, const N: usize>(
        &self,
        span: impl Fn(usize) -> Span<'a>,
        masks: &[[[u64; N]; 2]],
        first: usize,
        codes: &mut [u32],
    ) -> Option<usize> {
        let (values, masks, factors) = (self.values.as_chunks::<N>().0, &masks[..8 * N], self.factors);
        let slots = &*self.slots;
        (first..codes.len()).find(|&row| {
            let Some((words, slot)) = Self::place(span(row), masks, &factors) else { return true };
            codes[row] = slots[slot].into();
            values
                .get(usize::from(slots[slot]))
                .is_none_or(|value| (0..N).any(|word| value[word] != words[word]))
        })
    }

    #[inline(always)]
    fn keep<const N: usize>(&mut self, span: Span, masks: &[[[u64; N]; 2]], code: u32) {
        if let Some((words, slot)) =
            Self::place(span, masks, &self.factors).filter(|it| self.slots[it.1] == 0)
        {
            self.values.resize(self.values.len().max(N * (code as usize + 1)), u64::MAX);
            (self.slots[slot], self.values.as_chunks_mut().0[code as usize]) = (code as u16, words);
        }
    }
}

impl Coder {
    pub fn new(tuning: &Tuning) -> Result<Self> {
        let codec = KeyCodec::new(&[Arc::new(Field::new("", DataType::LargeBinary, true))])?;
        Ok(Self {
            table: KeyTable::default(),
            codec,
            hasher: KeyHasher::new(tuning),
            cache: Cache::new(),
            words: 1,
        })
    }

    /// Codes are below this.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    fn is_full(&self) -> bool {
        self.len() > MOST_CODES || self.table.used_bytes() > MOST_BYTES
    }

    pub fn memory(&self) -> usize {
        self.table.memory() + size_of_val(&*self.cache.slots) + size_of_val(&self.cache.values[..])
    }

    /// Each row's code, unless the values turn out too many or too long. It must then not be used again.
    pub fn codes(&mut self, column: &ArrayRef) -> Result<Option<Vec<u32>>> {
        let mut codes = vec![0; column.len()];
        let suits = with_spans!(column.to_data(), span => match self.words {
            1 => self.fill(column, span, &MASKS_1, &mut codes)?,
            2 => self.fill(column, span, &MASKS_2, &mut codes)?,
            _ => self.fill(column, span, &MASKS_WIDE, &mut codes)?,
        });
        match suits {
            Some(true) => {}
            Some(false) if self.words < WIDE && !self.is_full() => {
                (self.words, self.cache) = (2 * self.words, Cache::new());
                return self.codes(column);
            }
            _ => return Ok(None),
        }
        if let Some(nulls) = real_nulls(column) {
            for_each_null(&nulls, |row| codes[row] = NULL_GROUP);
        }
        Ok(Some(codes))
    }

    fn fill<'a, const N: usize>(
        &mut self,
        column: &ArrayRef,
        span: impl Fn(usize) -> Span<'a> + Copy,
        masks: &[[[u64; N]; 2]],
        codes: &mut [u32],
    ) -> Result<bool> {
        let (mut missed, mut too_long) = (Vec::new(), 0);
        let mut next = 0;
        while next < codes.len() {
            let row = self.cache.find(span, masks, next, codes);
            missed.extend(row.map(|row| row as u32));
            next = row.map_or(codes.len(), |row| row + 1);
            if missed.len() < MISSES_AT_ONCE && next < codes.len() || missed.is_empty() {
                continue;
            }
            let (values, mut found) =
                (spans::take(column, &missed, None).expect("spans"), vec![0; missed.len()]);
            self.codec.encode(&[values], missed.len(), &self.hasher, |keys| {
                self.table.lookup(&keys, &self.hasher, &mut found);
                Ok(())
            })?;
            if self.is_full() {
                return Ok(false);
            }
            for (row, code) in missed.drain(..).zip(found) {
                codes[row as usize] = code;
                self.cache.keep(span(row as usize), masks, code);
                too_long += usize::from(span(row as usize).2 >= 8 * N);
            }
            if too_long > (MISSES_AT_ONCE / 2).max(next / 32) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
