//! An exact sum of any doubles: one integer that is wide enough for all of them.

use arrow::datatypes::i256;

/// The lowest bit of a double is worth two to this power.
const LEAST_EXPONENT: i32 = -1074;
/// Holds 2^64 of the largest double, and a sign.
const LIMBS: usize = 34;

#[derive(Clone, Debug)]
pub(super) struct Exact {
    /// In two's complement, lowest limb first, in units of `2^LEAST_EXPONENT`.
    limbs: [u64; LIMBS],
    /// The sum of the infinities and NaNs, or zero.
    special: f64,
}

impl Default for Exact {
    fn default() -> Self {
        Self { limbs: [0; LIMBS], special: 0.0 }
    }
}

/// A finite double as `(mantissa, exponent)`, worth `mantissa * 2^exponent`.
#[inline(always)]
pub(super) fn decompose(value: f64) -> (i64, i64) {
    let bits = value.to_bits() as i64;
    let biased = (bits >> 52) & 0x7ff;
    let magnitude = bits & ((1 << 52) - 1) | i64::from(biased != 0) << 52;
    (if bits < 0 { -magnitude } else { magnitude }, biased.max(1) - 1075)
}

/// For the exponents of normal doubles.
pub(super) fn power_of_two(exponent: i32) -> f64 {
    debug_assert!((-1022..=1023).contains(&exponent));
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Exact {
    /// `value * 2^exponent`.
    pub fn of(value: i256, exponent: i32) -> Self {
        let mut exact = Self::default();
        exact.add_scaled(value, exponent);
        exact
    }

    pub fn add_float(&mut self, value: f64) {
        if value.is_finite() {
            let (mantissa, exponent) = decompose(value);
            self.add_scaled(mantissa.into(), exponent as i32);
        } else {
            self.special += value;
        }
    }

    /// Adds `value * 2^exponent`. The value has at most 192 bits, with its sign.
    pub fn add_scaled(&mut self, value: i256, exponent: i32) {
        let position = (exponent - LEAST_EXPONENT) as usize;
        let bytes = (value << (position % 64) as u8).to_le_bytes();
        let limbs = bytes.as_chunks().0.iter().map(|limb| u64::from_le_bytes(*limb));
        self.add_limbs(position / 64, limbs, value.is_negative());
    }

    fn add_limbs(&mut self, first: usize, mut addend: impl Iterator<Item = u64>, negative: bool) {
        let mut carry = false;
        for limb in self.limbs.iter_mut().skip(first) {
            let next = match addend.next() {
                Some(next) => next,
                // The sign's extension and the carry cancel from here on.
                None if carry == negative => break,
                None => {
                    if negative {
                        u64::MAX
                    } else {
                        0
                    }
                }
            };
            (*limb, carry) = limb.carrying_add(next, carry);
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.limbs.iter().chain([&self.special.to_bits()]).flat_map(|word| word.to_le_bytes()).collect()
    }

    /// Adds the sum that [`Self::to_bytes`] wrote.
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        self.special += f64::from_bits(words.next_back().unwrap_or(0));
        self.add_limbs(0, words, false);
    }

    /// The double nearest to the sum times `2^scale`. A scale is for sums that would overflow.
    pub fn rounded(&self, scale: i32) -> f64 {
        if !self.special.is_finite() {
            return if self.special.is_nan() { f64::NAN } else { self.special };
        }
        let negative = (self.limbs[LIMBS - 1] as i64) < 0;
        let mut magnitude = self.clone();
        if negative {
            magnitude.limbs = self.limbs.map(|limb| !limb);
            magnitude.add_limbs(0, [1].into_iter(), false);
        }
        let limbs = magnitude.limbs;
        // The top two limbs hold at least 65 bits, so one more low bit stands for all the rest.
        let low = limbs.iter().rposition(|&limb| limb != 0).unwrap_or(0).saturating_sub(1);
        let sticky = limbs[..low].iter().any(|&limb| limb != 0);
        let top = u128::from(limbs[low + 1]) << 64 | u128::from(limbs[low]) | u128::from(sticky);
        // Scaled in two exact steps, since one power of two could be out of range.
        let exponent = 64 * low as i32 + LEAST_EXPONENT + scale;
        let value = top as f64 * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
        if negative { -value } else { value }
    }
}
