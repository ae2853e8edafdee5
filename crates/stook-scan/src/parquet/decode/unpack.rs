//! Unpacks integers of any bit width, lowest bit first.
//!
//! The plain way reads the bytes around each value, shifts and masks. Eight values take exactly
//! `width` bytes, so within every group of eight the byte offsets and the shifts are the same. One
//! shuffle, one shift and one mask then unpack a whole group.

use fearless_simd::{Bytes, Simd, SimdBase, u8x32, u32x8};

const GROUP: usize = 8;
/// The bytes loaded for a group.
const LOAD: usize = 32;
/// A wider value, shifted by up to seven bits, would not fit in a lane.
const WIDEST_IN_LANE: usize = 25;

pub(super) struct Unpacker<S: Simd> {
    simd: S,
    width: usize,
    mask: u32,
    shuffle: u8x32<S>,
    shifts: u32x8<S>,
}

impl<S: Simd> Unpacker<S> {
    #[inline(always)]
    pub fn new(simd: S, width: usize) -> Self {
        Self {
            simd,
            width,
            mask: ((1_u64 << width) - 1) as u32,
            shuffle: u8x32::from_fn(simd, |byte| (byte / 4 * width / 8 + byte % 4) as u8),
            shifts: u32x8::from_fn(simd, |lane| (lane * width % 8) as u32),
        }
    }

    /// Fills `values` from the bits of `bytes` that start at `bit`. Returns the highest in some lane.
    #[inline(always)]
    pub fn unpack(&self, bytes: &[u8], mut bit: usize, mut values: &mut [u32]) -> u32x8<S> {
        let mut highest = u32x8::splat(self.simd, 0);
        while !bit.is_multiple_of(8)
            && let Some(value) = values.split_off_first_mut()
        {
            *value = self.one(bytes, bit);
            highest = highest.max(*value);
            bit += self.width;
        }
        let mut done = 0;
        if self.width <= WIDEST_IN_LANE {
            let mut rest = &bytes[bit / 8..];
            for group in values.as_chunks_mut::<GROUP>().0 {
                let Some(packed) = rest.first_chunk::<LOAD>() else { break };
                let lanes =
                    u32x8::from_bytes(u8x32::load_array_ref(self.simd, packed).swizzle_dyn(self.shuffle));
                let lanes = (lanes >> self.shifts) & self.mask;
                lanes.store_array(group);
                highest = highest.max(lanes);
                rest = &rest[self.width..];
                done += GROUP;
            }
        }
        for (index, value) in values.iter_mut().enumerate().skip(done) {
            *value = self.one(bytes, bit + index * self.width);
            highest = highest.max(*value);
        }
        highest
    }

    #[inline(always)]
    fn one(&self, bytes: &[u8], bit: usize) -> u32 {
        (u64::from_le_bytes(crate::codecs::padded(&bytes[bit / 8..])) >> (bit % 8)) as u32 & self.mask
    }
}
