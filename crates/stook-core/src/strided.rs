//! Reads and writes one value in each row of a fixed size.
//!
//! These loops are so short that their own jumps and bounds checks would take half of their time.

use bytemuck::Pod;

use crate::prefetch::read_ahead;

const UNROLLED: usize = 8;

/// `convert` of the value at the start of each of `count` rows.
#[inline(always)]
pub(crate) fn read<T: Pod, U>(rows: &[u8], stride: usize, count: usize, convert: impl Fn(T) -> U) -> Vec<U> {
    check::<T>(rows, stride, count);
    let (mut values, mut next) = (Vec::with_capacity(count), rows.as_ptr());
    for_each(
        values.spare_capacity_mut()[..count].iter_mut(),
        #[inline(always)]
        |value| {
            // SAFETY: this is called `count` times, and `check` has found the last value within `rows`.
            value.write(convert(unsafe { next.cast::<T>().read_unaligned() }));
            next = next.wrapping_add(stride);
        },
    );
    // SAFETY: each of them has just been written.
    unsafe { values.set_len(count) };
    values
}

/// Puts `convert` of each value at the start of a row, in order.
#[inline(always)]
pub(crate) fn write<T: Copy, U: Pod>(values: &[T], rows: &mut [u8], stride: usize, convert: impl Fn(T) -> U) {
    check::<U>(rows, stride, values.len());
    let mut next = rows.as_mut_ptr();
    for_each(
        values.iter(),
        #[inline(always)]
        |value| {
            read_ahead(value);
            // SAFETY: this is called once for each value, and `check` has found the last place within `rows`.
            unsafe { next.cast::<U>().write_unaligned(convert(*value)) };
            next = next.wrapping_add(stride);
        },
    );
}

/// Unrolled by hand, since the compiler will not.
#[inline(always)]
fn for_each<T>(mut items: impl ExactSizeIterator<Item = T>, mut visit: impl FnMut(T)) {
    while items.len() >= UNROLLED {
        for _ in 0..UNROLLED {
            visit(items.next().expect("as many as its length"));
        }
    }
    for item in items {
        visit(item);
    }
}

fn check<T>(rows: &[u8], stride: usize, count: usize) {
    assert!(count == 0 || (count - 1).saturating_mul(stride).saturating_add(size_of::<T>()) <= rows.len());
}
