//! Looks positions up in a table: codes in a dictionary, or cells in an array.

use arrow::buffer::{BooleanBuffer, Buffer};
use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64, u32x16};

use crate::column::bits_as_numbers;

/// Two vectors hold a table of this many bytes.
const SMALL_BYTES: usize = 128;
/// Loading it into them pays for so many positions.
const LEAST_TO_SHUFFLE: usize = 256;

/// A position outside the table, as under a NULL, reads as any value.
pub(crate) fn gather<T: Pod>(table: &[T], positions: &[u32]) -> Vec<T> {
    let get = |position: u32| match table.get(position as usize) {
        Some(&entry) => entry,
        None => {
            std::hint::cold_path();
            T::zeroed()
        }
    };
    let mut gathered = shuffled(table, positions).unwrap_or_else(|| {
        // Unrolled by hand: the compiler will not, and so short a loop is limited by its own jump.
        let mut gathered = Vec::with_capacity(positions.len() / 8 + 1);
        gathered.extend(positions.as_chunks::<8>().0.iter().map(|block| block.map(get)));
        gathered.into_flattened()
    });
    gathered.extend(positions[gathered.len()..].iter().copied().map(get));
    gathered
}

/// Whether a shuffle across a table of `SMALL_BYTES` is one instruction.
fn has_wide_shuffle(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return level.as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    return false;
}

/// Whether [`gather`] from so many entries of `size` bytes is next to free.
pub(crate) fn is_tiny(entries: usize, size: usize) -> bool {
    entries * size <= SMALL_BYTES && has_wide_shuffle(Level::new())
}

/// The values of whole blocks of positions, if the table or the only bytes that it uses fit in registers.
fn shuffled<T: Pod>(table: &[T], positions: &[u32]) -> Option<Vec<T>> {
    let (size, level, bytes) = (size_of::<T>(), Level::new(), bytemuck::cast_slice::<T, u8>(table));
    if table.len() > SMALL_BYTES
        || !matches!(size, 4 | 8)
        || positions.len() < LEAST_TO_SHUFFLE
        || !has_wide_shuffle(level)
    {
        return None;
    }
    let (mut small, kept) = ([0; SMALL_BYTES], if bytes.len() <= SMALL_BYTES { size } else { 1 });
    for (kept, entry) in small.chunks_mut(kept).zip(bytes.chunks(size)) {
        let (low, high) = entry.split_at(kept.len());
        // Sign extension restores the others.
        high.iter().all(|&byte| byte == (low[0] as i8 >> 7) as u8).then(|| kept.copy_from_slice(low))?;
    }
    let blocks = positions.as_chunks::<16>().0;
    let mut gathered = vec![T::zeroed(); 16 * (blocks.len() + 1)];
    let vectors = bytemuck::cast_slice_mut::<T, u8>(&mut gathered).chunks_exact_mut(16 * size);
    dispatch!(level, simd => {
        let (first, second) = (u8x64::from_slice(simd, &small[..64]), u8x64::from_slice(simd, &small[64..]));
        let within = u8x64::from_fn(simd, |byte| (byte % size % kept) as u8);
        let is_extension = u8x64::from_fn(simd, |byte| u8::from(byte % size >= kept)).simd_eq(1);
        // For each byte of a block's values, where its position starts.
        let spread = u8x64::from_fn(simd, |byte| (byte / size * 4) as u8);
        for (block, vectors) in blocks.iter().zip(vectors) {
            let starts = (u32x16::load_array_ref(simd, block) << kept.ilog2()).to_bytes();
            for (half, vector) in vectors.as_chunks_mut::<64>().0.iter_mut().enumerate() {
                let values = first.concat_swizzle_dyn(second, starts.swizzle_dyn(spread + 32 * half as u8) + within);
                let signs = values.simd_gt(127).select(u8x64::splat(simd, 255), u8x64::splat(simd, 0));
                is_extension.select(signs, values).store_array(vector);
            }
        }
    });
    gathered.truncate(16 * blocks.len());
    Some(gathered)
}

/// As [`gather`], for bits.
pub(crate) fn gather_bits(table: &BooleanBuffer, positions: &[u32]) -> BooleanBuffer {
    let mut bytes = bits_as_numbers::<u8>(table);
    bytes.resize(bytes.len().next_power_of_two(), 0);
    let mask = bytes.len().checked_sub(1).expect("a byte");
    let bytes = &bytes[..=mask];
    let pack =
        |block: &[u32]| block.iter().rfold(0, |bits, &position| 2 * bits + bytes[position as usize & mask]);
    let (blocks, rest) = positions.as_chunks::<8>();
    let mut bits: Vec<u8> = Vec::with_capacity(blocks.len() + 1);
    bits.extend(blocks.iter().map(|block| pack(block)));
    bits.push(pack(rest));
    BooleanBuffer::new(Buffer::from_vec(bits), 0, positions.len())
}
