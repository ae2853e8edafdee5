//! Picks each row's value by a condition or by codes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, DictionaryArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, UInt32Type};
use bytemuck::Pod;
use fearless_simd::{Level, dispatch};

use crate::column::{for_each_null, from_values, true_rows, values};
use crate::{Error, Result};

/// `then` where the condition is true, and `otherwise` elsewhere. Both must be numbers or times of one layout.
pub fn choose(condition: &BooleanArray, then: &ArrayRef, otherwise: &ArrayRef) -> Result<ArrayRef> {
    let (data_type, rows, is_true) = (then.data_type(), condition.len(), true_rows(condition));
    assert!(data_type == otherwise.data_type() && then.len() == rows && otherwise.len() == rows);
    let valid = |column: &ArrayRef| {
        column.nulls().map_or_else(|| BooleanBuffer::new_set(rows), |it| it.inner().clone())
    };
    let nulls = (then.null_count() + otherwise.null_count() > 0)
        .then(|| NullBuffer::new(&(&is_true & &valid(then)) | &(&!&is_true & &valid(otherwise))));
    match data_type.primitive_width() {
        Some(4) => from_values(data_type, blend::<u32>(&is_true, then, otherwise), nulls),
        Some(8) => from_values(data_type, blend::<u64>(&is_true, then, otherwise), nulls),
        Some(16) if data_type.is_decimal() => {
            from_values(data_type, blend::<i128>(&is_true, then, otherwise), nulls)
        }
        _ => Err(Error::Invalid(format!("cannot choose between values of {data_type}"))),
    }
}

fn blend<T: ArrowNativeType + Pod>(is_true: &BooleanBuffer, then: &ArrayRef, otherwise: &ArrayRef) -> Vec<T> {
    let mut chosen = values::<T>(otherwise).to_vec();
    dispatch!(Level::new(), _ => {
        let blocks = chosen.chunks_mut(64).zip(values::<T>(then).chunks(64));
        for ((chosen, then), word) in blocks.zip(is_true.bit_chunks().iter_padded()) {
            for (bit, (chosen, &then)) in (0_u64..).zip(chosen.iter_mut().zip(then)) {
                *chosen = std::hint::select_unpredictable(word >> bit & 1 == 1, then, *chosen);
            }
        }
    });
    chosen
}

/// For each row, the one of `results` that its codes in all of `columns` stand for.
///
/// There is a result for each combination. The last column's code changes fastest, and NULL follows its entries.
pub fn by_codes(columns: &[&DictionaryArray<UInt32Type>], results: ArrayRef) -> ArrayRef {
    let count = columns
        .iter()
        .try_fold(1_u32, |count, it| count.checked_mul(u32::try_from(it.values().len() + 1).ok()?));
    assert!(count.is_some_and(|count| count as usize == results.len()));
    let mut positions = vec![0_u32; columns[0].len()];
    for column in columns {
        let (mut codes, null) = (column.keys().values().to_vec(), column.values().len() as u32);
        column.nulls().inspect(|nulls| for_each_null(nulls, |row| codes[row] = null));
        let pairs = positions.iter_mut().zip(&codes);
        dispatch!(Level::new(), _ => pairs.for_each(|(position, code)| *position = *position * (null + 1) + code));
    }
    // SAFETY: no code is above the number of its entries, so each position is below `count`.
    Arc::new(unsafe { DictionaryArray::new_unchecked(UInt32Array::from(positions), results) })
}
