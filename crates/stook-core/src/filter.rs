//! Keeps some rows of columns, in the layouts that they have.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, DictionaryArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::DataType::{Binary, Interval, LargeBinary, LargeUtf8, Utf8};
use arrow::datatypes::UInt32Type;
use fearless_simd::{Level, SimdBase, SimdMask, dispatch, mask32x16, mask64x8, u32x16, u64x8};

use crate::column::{from_values, real_nulls, true_rows, values};
use crate::{Result, spans};

/// The rows in which a condition is true.
///
/// Arrow's filter lists the rows and fetches each. This packs a vector of values at a time.
pub struct Filter {
    condition: BooleanArray,
    /// A bit for each row.
    words: Vec<u64>,
    count: usize,
}

/// Defines a method that keeps the chosen of `$integer`s.
macro_rules! packer {
    ($name:ident, $integer:ty, $vector:ident, $mask:ident, $lanes:literal) => {
        pub(crate) fn $name(&self, values: &[$integer]) -> Vec<$integer> {
            let (mut kept, mut count) = (vec![0; self.count + $lanes], 0);
            let (blocks, rest) = values.as_chunks::<64>();
            let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
            dispatch!(Level::new(), simd => {
                for (index, &word) in self.words.iter().enumerate().filter(|it| *it.1 != 0) {
                    for (part, lanes) in blocks.get(index).unwrap_or(&last).as_chunks::<$lanes>().0.iter().enumerate() {
                        let bits = word >> (part * $lanes) & ((1 << $lanes) - 1);
                        let packed = $vector::load_array_ref(simd, lanes).compress($mask::from_bitmask(simd, bits));
                        packed.store_slice(&mut kept[count..][..$lanes]);
                        count += bits.count_ones() as usize;
                    }
                }
            });
            kept.truncate(self.count);
            kept
        }
    };
}

impl Filter {
    /// A NULL counts as false.
    pub fn new(condition: &BooleanArray) -> Self {
        let bits = true_rows(condition);
        let (words, count) = (bits.bit_chunks().iter_padded().collect(), bits.count_set_bits());
        Self { condition: BooleanArray::new(bits, None), words, count }
    }

    /// The number of rows that are kept.
    pub fn count(&self) -> usize {
        self.count
    }

    packer!(pack_32, u32, u32x16, mask32x16, 16);
    packer!(pack_64, u64, u64x8, mask64x8, 8);

    /// The kept rows of a column. Text and binary may change to their widest layout.
    pub fn apply(&self, column: &ArrayRef) -> Result<ArrayRef> {
        assert_eq!(column.len(), self.condition.len());
        if self.count == column.len() {
            return Ok(Arc::clone(column));
        }
        if let Some(dictionary) = column.as_dictionary_opt::<UInt32Type>() {
            let codes = UInt32Array::new(
                self.pack_32(dictionary.keys().values()).into(),
                self.nulls(dictionary.keys()),
            );
            // SAFETY: each code that is not NULL was one of these entries before.
            return Ok(Arc::new(unsafe {
                DictionaryArray::new_unchecked(codes, Arc::clone(dictionary.values()))
            }));
        }
        let data_type = column.data_type();
        let has_offsets = matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary);
        let texts = || {
            let rows: Vec<_> = self.condition.values().set_indices_u32().collect();
            spans::take(column, &rows, self.nulls(column))
        };
        match data_type.primitive_width() {
            Some(4) => from_values(data_type, self.pack_32(values(column)), self.nulls(column)),
            Some(8) if !matches!(data_type, Interval(_)) => {
                from_values(data_type, self.pack_64(values(column)), self.nulls(column))
            }
            // Views need no bytes copied, and Arrow copies long stretches of rows whole.
            _ if has_offsets
                && 8 * self.count < 7 * column.len()
                && let Some(texts) = texts() =>
            {
                Ok(texts)
            }
            _ => Ok(arrow::compute::filter(column, &self.condition)?),
        }
    }

    fn nulls(&self, column: &dyn Array) -> Option<NullBuffer> {
        let (nulls, mut valid, mut before) =
            (real_nulls(column)?, vec![u64::MAX; self.count.div_ceil(64)], 0);
        dispatch!(Level::new(), _ => {
            for (&kept, has_value) in self.words.iter().zip(nulls.inner().bit_chunks().iter_padded()) {
                let mut missing = kept & !has_value;
                while missing != 0 {
                    let row = before + (kept & !missing & (missing - 1)).count_ones() as usize;
                    valid[row / 64] &= !(1 << (row % 64));
                    missing &= missing - 1;
                }
                before += kept.count_ones() as usize;
            }
        });
        Some(BooleanBuffer::new(Buffer::from_vec(valid), 0, self.count).into())
    }
}
