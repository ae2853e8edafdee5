//! Parquet's hybrid of run-length encoding and bit packing, used for codes and for levels.
//!
//! Each run starts with a varint. If its low bit is set, the rest counts groups of eight packed
//! values; if not, it counts the repeats of the one value that follows.

use arrow::buffer::{BooleanBuffer, NullBuffer};
use bytes::Bytes;
use fearless_simd::{Level, Simd, SimdBase, dispatch, u32x8};

use super::cut_short;
use super::unpack::Unpacker;
use crate::codecs::{padded, spread, varint};
use crate::error::Cause;

/// Room after the values, for whole vectors here and when they are spread.
const SLACK: usize = spread::WORD;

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
        let (header, length) = varint(&self.bytes[self.next_run..])?;
        self.next_run += length;
        let (count, rest) = (u32::try_from(header).ok()? as usize >> 1, &self.bytes[self.next_run..]);
        if header & 1 == 1 {
            // Some writers end the last run where its values do, not at a whole group.
            let length = (count * self.width).min(rest.len());
            self.left = (8 * length).checked_div(self.width).unwrap_or(8 * count);
            self.run = Run::Packed(8 * self.next_run);
            self.next_run += length;
        } else {
            let length = rest.get(..self.width.div_ceil(8))?.len();
            self.left = count;
            self.run = Run::Repeated((u64::from_le_bytes(padded(rest)) & ((1 << (8 * length)) - 1)) as u32);
            self.next_run += length;
        }
        Some(())
    }

    /// Replaces `values` by the next `count`, and returns the highest of them.
    pub fn read(&mut self, count: usize, values: &mut Vec<u32>, level: Level) -> Result<u32, Cause> {
        values.resize(count + SLACK, 0);
        let highest = dispatch!(level, simd => self.read_with(simd, count, values));
        values.truncate(count);
        highest
    }

    #[inline(always)]
    fn read_with<S: Simd>(&mut self, simd: S, count: usize, values: &mut [u32]) -> Result<u32, Cause> {
        let unpacker = Unpacker::new(simd, self.width);
        let (mut highest, mut done) = (u32x8::splat(simd, 0), 0);
        while done < count {
            let (run, length) = self.take(count - done)?;
            highest = match run {
                Run::Repeated(value) => {
                    // Whole vectors are written; the next run overwrites the excess.
                    for lanes in values[done..][..length.next_multiple_of(32)].as_chunks_mut::<32>().0 {
                        *lanes = [value; 32];
                    }
                    highest.max(value)
                }
                Run::Packed(bit) => {
                    highest.max(unpacker.unpack(&self.bytes, bit, &mut values[done..][..length]))
                }
            };
            done += length;
        }
        Ok(highest.reduce_max())
    }

    /// Reads levels of one bit, which are already Arrow's validity bits.
    pub fn read_nulls(&mut self, rows: usize) -> Result<Option<NullBuffer>, Cause> {
        // So many bits fit in a word at any shift.
        const STEP: usize = 56;
        let (mut valid, mut done) = (Vec::new(), 0);
        while done < rows {
            let (run, count) = self.take(rows - done)?;
            match run {
                Run::Repeated(1) => {}
                Run::Repeated(level @ 2..) => {
                    return Err(format!("a flat column has the level {level}").into());
                }
                _ => {
                    valid.resize(rows / 8 + 8, u8::MAX);
                    for start in (0..count).step_by(STEP) {
                        let levels = match run {
                            Run::Packed(bit) => {
                                u64::from_le_bytes(padded(&self.bytes[(bit + start) / 8..])) >> (bit % 8)
                            }
                            Run::Repeated(_) => 0,
                        };
                        let missing = !levels & ((1 << STEP.min(count - start)) - 1);
                        let word = valid[(done + start) / 8..].first_chunk_mut().expect("a word to spare");
                        *word = (u64::from_le_bytes(*word) & !(missing << (done % 8))).to_le_bytes();
                    }
                }
            }
            done += count;
        }
        let nulls = (!valid.is_empty()).then(|| NullBuffer::new(BooleanBuffer::new(valid.into(), 0, rows)));
        Ok(nulls.filter(|nulls| nulls.null_count() > 0))
    }
}
