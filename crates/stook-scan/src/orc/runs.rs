//! ORC's run-length encodings: of the bits that mark NULLs, and version 2 of that of integers.

use arrow::buffer::{BooleanBuffer, NullBuffer};
use fearless_simd::{Level, dispatch};

use super::stream::{Stream, cut_short};
use crate::codecs::{padded, unzigzag, varint};
use crate::error::Cause;

/// The bits of a value, for each code of five bits.
const WIDTHS: [u8; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32,
    40, 48, 56, 64,
];
/// No run of integers is longer: 512 values and 31 patches of eight bytes each, and a header.
const LONGEST_RUN: usize = 8 * (512 + 31) + 32;

/// Whether each row has a value. A byte holds eight rows, the first in its highest bit.
pub(super) struct Presence {
    stream: Stream,
    bytes: Vec<u8>,
    taken_bits: usize,
}

impl Presence {
    pub fn new(stream: Stream) -> Self {
        Self { stream, bytes: Vec::new(), taken_bits: 0 }
    }

    pub fn read(&mut self, rows: usize) -> Result<Option<NullBuffer>, Cause> {
        self.bytes.drain(..self.taken_bits / 8);
        let first = self.taken_bits % 8;
        self.taken_bits = first + rows;
        while 8 * self.bytes.len() < self.taken_bits {
            match usize::from(self.stream.take(1)?[0]) {
                repeats @ ..128 => {
                    self.bytes.extend(std::iter::repeat_n(self.stream.take(1)?[0], repeats + 3))
                }
                literals => self.bytes.extend_from_slice(self.stream.take(256 - literals)?),
            }
        }
        let bytes: Vec<_> = self.bytes.iter().map(|byte| byte.reverse_bits()).collect();
        Ok(Some(NullBuffer::new(BooleanBuffer::new(bytes.into(), first, rows)))
            .filter(|it| it.null_count() > 0))
    }
}

pub(super) struct Integers {
    stream: Stream,
    is_signed: bool,
    values: Vec<u64>,
    taken: usize,
}

impl Integers {
    pub fn new(stream: Stream, is_signed: bool) -> Self {
        Self { stream, is_signed, values: Vec::new(), taken: 0 }
    }

    /// The bits of the next `count` values.
    pub fn read(&mut self, count: usize) -> Result<&[u64], Cause> {
        self.values.drain(..std::mem::replace(&mut self.taken, count).min(self.values.len()));
        dispatch!(Level::new(), _ => {
            while self.values.len() < count {
                let bytes = self.stream.peek(LONGEST_RUN)?;
                let rest = run(bytes, self.is_signed, &mut self.values).ok_or_else(cut_short)?;
                let used = bytes.len() - rest.len();
                self.stream.take(used)?;
            }
            Ok::<_, Cause>(())
        })?;
        Ok(&self.values[..count])
    }
}

/// Appends the run at the front of `bytes`, and returns what follows it.
#[inline(always)]
fn run<'a>(mut bytes: &'a [u8], is_signed: bool, values: &mut Vec<u64>) -> Option<&'a [u8]> {
    let (header, start) = (usize::from(*bytes.split_off_first()?), values.len());
    let signed = |value| if is_signed { unzigzag(value) } else { value };
    if header >> 6 == 0 {
        let value = signed(big_endian(bytes.split_off(..1 + (header >> 3))?));
        values.resize(start + 3 + (header & 7), value);
        return Some(bytes);
    }
    let (code, count) = (header >> 1 & 31, 1 + ((header & 1) << 8 | usize::from(*bytes.split_off_first()?)));
    let width = usize::from(WIDTHS[code]);
    match header >> 6 {
        1 => {
            unpack(&mut bytes, width, count, values)?;
            values[start..].iter_mut().for_each(|value| *value = signed(*value));
        }
        2 => patched(&mut bytes, width, count, values)?,
        _ => {
            let mut next = || varint(bytes).map(|(value, length)| (bytes = &bytes[length..], value).1);
            let (mut value, step) = (signed(next()?), unzigzag(next()?));
            // With no width, all differences are the first. Otherwise they have its sign.
            let steps = if code == 0 { count } else { count.min(2) };
            values.extend((0..steps as u64).map(|index| value.wrapping_add(index.wrapping_mul(step))));
            unpack(&mut bytes, width, count - steps, values)?;
            value = value.wrapping_add(step);
            for difference in &mut values[start + steps..] {
                value = if (step as i64) < 0 {
                    value.wrapping_sub(*difference)
                } else {
                    value.wrapping_add(*difference)
                };
                *difference = value;
            }
        }
    }
    Some(bytes)
}

/// Distances from a base. The few that need more bits have those in a list, each with its gap from the last.
fn patched(bytes: &mut &[u8], width: usize, count: usize, values: &mut Vec<u64>) -> Option<()> {
    let [third, fourth] = [*bytes.split_off_first()?, *bytes.split_off_first()?].map(usize::from);
    let (base_bytes, patch_width, start) = (1 + (third >> 5), WIDTHS[third & 31], values.len());
    let (base, sign) = (big_endian(bytes.split_off(..base_bytes)?), 1 << (8 * base_bytes - 1));
    let base = if base & sign == 0 { base } else { (base ^ sign).wrapping_neg() };
    let entry_width = WIDTHS.into_iter().find(|&it| it > patch_width + (fourth >> 5) as u8)?;
    let (mut patches, mut place) = (Vec::new(), start);
    unpack(bytes, width, count, values)?;
    unpack(bytes, entry_width.into(), fourth & 31, &mut patches)?;
    for patch in patches {
        place = place.checked_add((patch >> patch_width) as usize)?;
        *values.get_mut(place)? |= (patch & ((1 << patch_width) - 1)).checked_shl(width as u32)?;
    }
    values[start..].iter_mut().for_each(|value| *value = value.wrapping_add(base));
    Some(())
}

#[inline(always)]
fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Appends `count` values of `width` bits, highest bit first.
#[inline(always)]
fn unpack(bytes: &mut &[u8], width: usize, count: usize, values: &mut Vec<u64>) -> Option<()> {
    let all = *bytes;
    let packed = bytes.split_off(..(count * width).div_ceil(8))?;
    match width {
        8 => values.extend(packed.iter().map(|&byte| u64::from(byte))),
        16 => values.extend(packed.as_chunks().0.iter().map(|&bytes| u64::from(u16::from_be_bytes(bytes)))),
        32 => values.extend(packed.as_chunks().0.iter().map(|&bytes| u64::from(u32::from_be_bytes(bytes)))),
        64 => values.extend(packed.as_chunks().0.iter().map(|&bytes| u64::from_be_bytes(bytes))),
        _ => values.extend((0..count).map(|index| {
            u64::from_be_bytes(padded(&all[index * width / 8..])) << (index * width % 8) >> (64 - width)
        })),
    }
    Some(())
}
