//! Parquet's hybrid of run-length encoding and bit packing, used for codes and for levels.
//!
//! Each run starts with a varint. If its low bit is set, the rest counts groups of eight packed
//! values; if not, it counts the repeats of the one value that follows.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use fearless_simd::{Level, Simd, SimdBase, dispatch, u32x8};

use super::cut_short;
use super::unpack::Unpacker;
use crate::error::Cause;

pub(super) struct Hybrid {
    bytes: Bytes,
    width: usize,
    /// Where the next run's header is.
    next_run: usize,
    run: Run,
    /// The values left in the run.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// With the position of its next value, in bits.
    Packed(usize),
}

impl Hybrid {
    pub fn new(bytes: Bytes, width: u8) -> Result<Self, Cause> {
        if width > 32 {
            return Err(format!("codes cannot be {width} bits wide").into());
        }
        Ok(Self { bytes, width: width.into(), next_run: 0, run: Run::Repeated(0), left: 0 })
    }

    /// Takes up to `most` values, all from one run.
    #[inline(always)]
    fn take(&mut self, most: usize) -> Result<(Run, usize), Cause> {
        while self.left == 0 {
            self.start_run().ok_or_else(cut_short)?;
        }
        let (run, count) = (self.run, self.left.min(most));
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
        Ok((run, count))
    }

    #[inline(always)]
    fn start_run(&mut self) -> Option<()> {
        let (header, length) = super::varint(&self.bytes[self.next_run..])?;
        self.next_run += length;
        let (count, rest) = (u32::try_from(header).ok()? as usize >> 1, &self.bytes[self.next_run..]);
        if header & 1 == 1 {
            // Some writers end the last run where its values do, not at a whole group.
            let length = (count * self.width).min(rest.len());
            self.left = (8 * length).checked_div(self.width).unwrap_or(8 * count);
            self.run = Run::Packed(8 * self.next_run);
            self.next_run += length;
        } else {
            let value = rest.get(..self.width.div_ceil(8))?;
            self.left = count;
            self.run = Run::Repeated(value.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)));
            self.next_run += value.len();
        }
        Some(())
    }

    /// The next `count` values, and the highest of them.
    pub fn read(&mut self, count: usize, level: Level) -> Result<(Vec<u32>, u32), Cause> {
        dispatch!(level, simd => self.read_with(simd, count))
    }

    #[inline(always)]
    fn read_with<S: Simd>(&mut self, simd: S, count: usize) -> Result<(Vec<u32>, u32), Cause> {
        let unpacker = Unpacker::new(simd, self.width);
        let (mut values, mut highest) =
            (Vec::with_capacity(count + super::spread::WORD), u32x8::splat(simd, 0));
        while values.len() < count {
            let done = values.len();
            highest = match self.take(count - done)? {
                (Run::Repeated(value), count) => {
                    values.resize(done + count, value);
                    highest.max(value)
                }
                (Run::Packed(bit), count) => {
                    values.resize(done + count, 0);
                    highest.max(unpacker.unpack(&self.bytes, bit, &mut values[done..]))
                }
            };
        }
        Ok((values, highest.reduce_max()))
    }

    /// Reads levels of one bit, which are already Arrow's validity bits.
    pub fn read_nulls(&mut self, rows: usize) -> Result<Option<NullBuffer>, Cause> {
        let mut valid = BooleanBufferBuilder::new(0);
        while valid.len() < rows {
            match self.take(rows - valid.len())? {
                (Run::Repeated(1), count) if count == rows => return Ok(None),
                (Run::Repeated(level @ 0..=1), count) => valid.append_n(count, level == 1),
                (Run::Repeated(level), _) => {
                    return Err(format!("a flat column has the level {level}").into());
                }
                (Run::Packed(bit), count) => valid.append_packed_range(bit..bit + count, &self.bytes),
            }
        }
        Ok(Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0))
    }
}
