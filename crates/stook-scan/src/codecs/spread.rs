//! A page holds nothing for a NULL, where an Arrow column has a gap.

use arrow::buffer::NullBuffer;
use bytemuck::Pod;
use fearless_simd::{Level, SimdBase, SimdMask, dispatch, mask32x16, mask64x8, u32x16, u64x8};

/// Rows are filled a word of their bits at a time.
pub(crate) const WORD: usize = 64;

/// Moves each value to its row, leaving zeros for the NULLs.
pub(crate) fn spread<T: Pod>(mut values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut rows = vec![T::zeroed(); nulls.len().next_multiple_of(WORD)];
    values.resize(values.len() + WORD, T::zeroed());
    macro_rules! by_vectors {
        ($vector:ident, $mask:ident, $lanes:literal) => {{
            let (mut values, rows) = (bytemuck::cast_slice(&values), bytemuck::cast_slice_mut(&mut rows));
            dispatch!(Level::new(), simd => {
                for (rows, word) in rows.as_chunks_mut::<WORD>().0.iter_mut().zip(nulls.inner().bit_chunks().iter_padded()) {
                    for (part, rows) in rows.as_chunks_mut::<$lanes>().0.iter_mut().enumerate() {
                        let bits = word >> (part * $lanes) & ((1 << $lanes) - 1);
                        $vector::from_slice(simd, &values[..$lanes]).expand($mask::from_bitmask(simd, bits)).store_array(rows);
                        values = &values[bits.count_ones() as usize..];
                    }
                }
            })
        }};
    }
    match size_of::<T>() {
        4 => by_vectors!(u32x16, mask32x16, 16),
        8 => by_vectors!(u64x8, mask64x8, 8),
        _ => nulls.valid_indices().zip(values).for_each(|(row, value)| rows[row] = value),
    }
    rows.truncate(nulls.len());
    rows
}
