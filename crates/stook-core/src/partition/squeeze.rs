//! Leaves out of partitioned rows the bytes that are the same in every record.
//!
//! Those are the high bytes of small numbers, the flags of NULLs that do not occur, a prefix that all texts
//! share, and the zeros after them. One shuffle drops them, and another puts them back.

use fearless_simd::{Level, SimdBase, dispatch, u8x16, u8x32, u8x64};

use crate::keys::{Keys, MAX_WORDS, with_words};
use crate::strided;

const MAX_BYTES: usize = MAX_WORDS * size_of::<u64>();

/// Which bytes of a record are kept, and what the others hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Squeeze {
    pub words: usize,
    /// All bits are set in each byte that is kept.
    kept: [u64; MAX_WORDS],
    constant: [u64; MAX_WORDS],
}

/// Evaluates `$body` with `$n` set to the words in a record, and `$vector` the least type that holds one.
macro_rules! with_vector {
    ($words:expr, $n:ident, $vector:ident, $bytes:ident => $body:expr) => {
        match $words {
            ..=2 => with_vector!($words, $n, $vector = u8x16, $bytes = 16 => $body, 1 2),
            ..=4 => with_vector!($words, $n, $vector = u8x32, $bytes = 32 => $body, 3 4),
            _ => with_vector!($words, $n, $vector = u8x64, $bytes = 64 => $body, 5 6 7 8),
        }
    };
    ($words:expr, $n:ident, $vector:ident = $type:ident, $bytes:ident = $size:literal => $body:expr, $($count:literal)+) => {{
        use $type as $vector;
        const $bytes: usize = $size;
        with_words!($words, $n => $body, $($count)+)
    }};
}

/// The start of `from`, with zeros after it if it is shorter.
#[inline(always)]
fn resized<T: bytemuck::Pod>(from: &[u8]) -> T {
    let (mut to, length) = (T::zeroed(), size_of::<T>().min(from.len()));
    bytemuck::bytes_of_mut(&mut to)[..length].copy_from_slice(&from[..length]);
    to
}

impl Squeeze {
    /// Holds the first of these keys alone. One byte is kept, so that no row is empty.
    pub fn least(keys: &Keys) -> Self {
        let first = &keys.words[..keys.width.min(keys.words.len())];
        let mut least =
            Self { words: keys.width, kept: [0; MAX_WORDS], constant: resized(bytemuck::cast_slice(first)) };
        least.keep(&[1]);
        least
    }

    pub fn most(words: usize) -> Self {
        let mut most = Self { words, kept: [0; MAX_WORDS], constant: [0; MAX_WORDS] };
        most.kept[..words].fill(u64::MAX);
        most
    }

    /// Keeps each byte in which one of these bits lies.
    fn keep(&mut self, bits: &[u64]) {
        for ((kept, constant), bits) in self.kept.iter_mut().zip(&mut self.constant).zip(bits) {
            *kept |= u64::from_le_bytes(bits.to_le_bytes().map(|byte| if byte == 0 { 0 } else { u8::MAX }));
            *constant &= !*kept;
        }
    }

    /// Keeps what it must to hold these keys too.
    pub fn holding(mut self, keys: &Keys, simd: Level) -> Self {
        if !self.keeps_all() {
            with_words!(self.words, N => {
                // Eight records fill whole vectors, whatever their size.
                let constants: [u64; 8 * N] = bytemuck::cast([resized::<[u64; N]>(bytemuck::bytes_of(&self.constant)); 8]);
                let (mut changed, (blocks, rest)) = ([0; 8 * N], keys.words.as_chunks::<{ 8 * N }>());
                dispatch!(simd, _ => for block in blocks {
                    (0..8 * N).for_each(|word| changed[word] |= block[word] ^ constants[word]);
                });
                (0..rest.len()).for_each(|word| changed[word] |= rest[word] ^ constants[word]);
                changed.chunks(N).for_each(|bits| self.keep(bits));
            });
        }
        self
    }

    pub fn keeps_all(&self) -> bool {
        *self == Self::most(self.words)
    }

    /// The bytes that are kept of each record.
    pub fn bytes(&self) -> usize {
        self.kept.iter().map(|kept| kept.count_ones() as usize / 8).sum()
    }

    /// For each byte that is kept, its place in a record; and for each of those places, its place in a row.
    pub fn shuffles(&self) -> Shuffles {
        let (mut to_row, mut to_record) = ([0; MAX_BYTES], [0; MAX_BYTES]);
        let places = (0..).zip(bytemuck::bytes_of(&self.kept)).filter(|it| *it.1 != 0);
        for (in_row, (in_record, _)) in (0..).zip(places) {
            (to_row[usize::from(in_row)], to_record[usize::from(in_record)]) = (in_record, in_row);
        }
        Shuffles { squeeze: *self, to_row, to_record }
    }
}

#[derive(Debug)]
pub(super) struct Shuffles {
    squeeze: Squeeze,
    to_row: [u8; MAX_BYTES],
    to_record: [u8; MAX_BYTES],
}

impl Shuffles {
    /// Writes the start of each row, and overwrites up to `MAX_BYTES` from there.
    pub fn pack(&self, words: &[u64], rows: &mut [u8], stride: usize, level: Level) {
        with_vector!(self.squeeze.words, N, Vector, BYTES => dispatch!(level, simd => {
            let to_row = Vector::from_slice(simd, &self.to_row[..BYTES]);
            strided::write(words.as_chunks::<N>().0, rows, stride, #[inline(always)] |record| {
                Vector::load_array(simd, resized(bytemuck::bytes_of(&record))).swizzle_dyn(to_row).to_array()
            })
        }))
    }

    /// The records of `count` rows, after which there are `MAX_BYTES` more.
    pub fn unpack(&self, rows: &[u8], stride: usize, count: usize, level: Level) -> Vec<u64> {
        let (kept, constant) =
            (bytemuck::bytes_of(&self.squeeze.kept), bytemuck::bytes_of(&self.squeeze.constant));
        with_vector!(self.squeeze.words, N, Vector, BYTES => dispatch!(level, simd => {
            let to_record = Vector::from_slice(simd, &self.to_record[..BYTES]);
            let (kept, constant) = (Vector::from_slice(simd, &kept[..BYTES]), Vector::from_slice(simd, &constant[..BYTES]));
            strided::read(rows, stride, count, #[inline(always)] |row: [u8; BYTES]| {
                let record = Vector::load_array(simd, row).swizzle_dyn(to_record) & kept | constant;
                resized::<[u64; N]>(&record.to_array())
            })
            .into_flattened()
        }))
    }
}
