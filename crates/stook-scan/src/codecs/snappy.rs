//! Decompresses Snappy's raw format.
//!
//! A stream is its decompressed length, then elements: literal bytes, or copies of earlier output.
//! In columns of short strings the two kinds alternate at random, every few bytes. A decoder that branches
//! on the kind is mostly recovering from wrong guesses, and one that does not still waits at each element
//! for the size of the one before. So vector instructions first read every byte of a window as if it began
//! an element. One loop then goes two elements at a time, and moves a block of a fixed size for each.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32, u8x64};

/// The longest copy. It takes three bytes, which bounds how far a stream can expand.
const LONGEST_COPY: usize = 64;
/// A short element reads and writes no more than this.
const BLOCK: usize = 32;
/// The bytes of input that are read in advance.
const WINDOW: usize = 2048;
/// The second element of a pair may start a block after the window, and end a block later.
const SEEN: usize = WINDOW + 2 * BLOCK;

/// Replaces `output` by the decompressed bytes. Returns nothing if the stream is damaged.
pub(crate) fn decompress(input: &[u8], output: &mut Vec<u8>, simd: Level) -> Option<()> {
    let (length, mut read) = super::varint(input)?;
    let length = u32::try_from(length).ok().filter(|_| read <= 5)? as usize;
    if length / LONGEST_COPY > input.len() / 3 {
        return None;
    }
    output.resize(length, 0);
    let (mut elements, mut last, mut written) = (Elements::EMPTY, [0; SEEN + 2], 0);
    dispatch!(simd, simd => {
        while read < input.len() {
            (read, written) = step(simd, input, read, output, written)?;
            let start = read;
            let window = match input[read..].first_chunk() {
                // Data that did not shrink is a few long literals, and needs no window.
                _ if input.get(read).is_none_or(|&byte| byte & 3 == 0 && byte >> 2 >= 60) => continue,
                Some(window) => window,
                None => {
                    last[..input.len() - read].copy_from_slice(&input[read..]);
                    &last
                }
            };
            elements.read(simd, window);
            // The last elements are left to `step`, which sees where the input ends.
            let end = WINDOW.min((input.len() - start).saturating_sub(2 * BLOCK));
            while read - start < end {
                let at;
                (at, written) = elements.copy(window, read - start, end, output, written)?;
                read = start + at;
                if at < end {
                    (read, written) = step(simd, input, read, output, written)?;
                }
            }
            while end < WINDOW && read < input.len() {
                (read, written) = step(simd, input, read, output, written)?;
            }
        }
        (written == length).then_some(())
    })
}

/// What would start at each byte of a window. All is zero unless it is short and does not overlap itself.
#[repr(align(64))]
struct Elements {
    /// The bytes of input that it takes, alone and with the next.
    sizes: [u8; SEEN],
    pair_sizes: [u8; WINDOW],
    /// The bytes that it writes.
    lengths: [u8; SEEN],
    /// How far back a copy reads. Zero for a literal.
    offsets: [u16; SEEN],
}

impl Elements {
    const EMPTY: Self =
        Self { sizes: [0; SEEN], pair_sizes: [0; WINDOW], lengths: [0; SEEN], offsets: [0; SEEN] };

    #[inline(always)]
    fn read<S: Simd>(&mut self, simd: S, window: &[u8; SEEN + 2]) {
        let (none, offsets) = (u8x64::splat(simd, 0), bytemuck::cast_slice_mut::<_, u8>(&mut self.offsets));
        for at in (0..SEEN).step_by(64) {
            let bytes = &window[at..at + 66];
            let (tag, low) = (u8x64::from_slice(simd, &bytes[..64]), u8x64::from_slice(simd, &bytes[1..65]));
            let next = u8x64::from_slice(simd, &bytes[2..]);
            let (kind, high) = (tag & 3, tag >> 2);
            let (is_literal, is_near) = (kind.simd_eq(0), kind.simd_eq(1));
            let (length, far) = (is_near.select((high & 7) + 4, high + 1), is_near.select(tag >> 5, next));
            let size = is_literal.select(length, kind) + 1;
            let is_apart = !kind.simd_eq(3) & (far.simd_gt(0) | low.simd_ge(length));
            let is_short = size.max(length).simd_le(BLOCK as u8) & (is_literal | is_apart);
            is_short.select(size, none).store_slice(&mut self.sizes[at..][..64]);
            is_short.select(length, none).store_slice(&mut self.lengths[at..][..64]);
            let is_copy = is_short & !is_literal;
            let (first, second) = is_copy.select(low, none).interleave(is_copy.select(far, none));
            first.store_slice(&mut offsets[2 * at..][..64]);
            second.store_slice(&mut offsets[2 * at + 64..][..64]);
        }
        let (lanes, sizes) = (u8x32::from_fn(simd, |lane| lane as u8), self.sizes.as_chunks().0);
        for (pairs, sizes) in self.pair_sizes.as_chunks_mut().0.iter_mut().zip(sizes.windows(2)) {
            let (here, after) =
                (u8x32::load_array_ref(simd, &sizes[0]), u8x32::load_array_ref(simd, &sizes[1]));
            (here + here.concat_swizzle_dyn(after, lanes + here)).store_array(pairs);
        }
    }

    /// Decodes from `at` on, until `end`, an element that is not short, or the last blocks of the output.
    /// Returns the new positions in the window and the output.
    #[inline(always)]
    fn copy(
        &self,
        window: &[u8; SEEN + 2],
        mut at: usize,
        end: usize,
        output: &mut [u8],
        mut written: usize,
    ) -> Option<(usize, usize)> {
        let (room, output) = (output.len().saturating_sub(2 * BLOCK), output.as_mut_ptr());
        while at < end.min(WINDOW) && written < room && self.pair_sizes[at] > 0 {
            for at in [at, at + usize::from(self.sizes[at])] {
                // SAFETY: `read` keeps sizes and lengths within a block. So both elements start before
                // `WINDOW + BLOCK`, and write before the end of the output. A copy reads from no further on.
                unsafe {
                    let offset = usize::from(*self.offsets.get_unchecked(at));
                    let earlier = output.add(written.checked_sub(offset)?).cast_const();
                    let from = select_unpredictable(offset == 0, window.as_ptr().add(at + 1), earlier);
                    std::ptr::copy(from, output.add(written), BLOCK);
                    written += usize::from(*self.lengths.get_unchecked(at));
                }
            }
            at += usize::from(self.pair_sizes[at]);
        }
        Some((at, written))
    }
}

/// For each offset below a block: where each byte of a copy lies in the pattern that it repeats.
static PATTERNS: [[[u8; BLOCK]; 2]; BLOCK] = {
    let (mut patterns, mut place) = ([[[0; BLOCK]; 2]; BLOCK], LONGEST_COPY);
    while place < BLOCK * LONGEST_COPY {
        let (offset, byte) = (place / LONGEST_COPY, place % LONGEST_COPY);
        patterns[offset][byte / BLOCK][byte % BLOCK] = (byte % offset) as u8;
        place += 1;
    }
    patterns
};

/// Decodes any one element. Returns the new positions in the input and the output.
#[inline(always)]
fn step<S: Simd>(
    simd: S,
    input: &[u8],
    read: usize,
    output: &mut [u8],
    written: usize,
) -> Option<(usize, usize)> {
    let (byte, mut rest) = (usize::from(input[read]), &input[read + 1..]);
    let mut integer =
        |bytes| Some(rest.split_off(..bytes)?.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)));
    let high = byte >> 2;
    let (length, offset) = match byte & 3 {
        0 => {
            let length = 1 + if high < 60 { high } else { integer(high - 59)? };
            output.get_mut(written..written + length)?.copy_from_slice(rest.split_off(..length)?);
            return Some((input.len() - rest.len(), written + length));
        }
        1 => (4 + (high & 7), high >> 3 << 8 | integer(1)?),
        2 => (high + 1, integer(2)?),
        _ => (high + 1, integer(4)?),
    };
    let span = &mut output[written.checked_sub(offset).filter(|_| offset > 0)?..];
    // A copy may run into its own output, and so repeat a pattern.
    if span.len() < offset + LONGEST_COPY {
        let span = span.get_mut(..offset + length)?;
        (0..length).for_each(|at| span[offset + at] = span[at]);
    } else if let Some(patterns) = PATTERNS.get(offset) {
        let block = u8x32::from_slice(simd, &span[..BLOCK]);
        for (pattern, at) in patterns.iter().zip([0, BLOCK]) {
            block
                .swizzle_dyn(u8x32::load_array_ref(simd, pattern))
                .store_slice(&mut span[offset + at..][..BLOCK]);
        }
    } else {
        [0, BLOCK].into_iter().for_each(|at| span.copy_within(at..at + BLOCK, offset + at));
    }
    Some((input.len() - rest.len(), written + length))
}

#[cfg(test)]
mod tests {
    fn decompress(input: &[u8]) -> Option<Vec<u8>> {
        let mut output = vec![7; 100];
        super::decompress(input, &mut output, super::Level::new()).map(|()| output)
    }

    /// Runs, repeats at every distance and noise, so that every kind of element occurs.
    fn sample(rng: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = Vec::new();
        for _ in 0..rng.usize(..300) {
            let length = rng.choice([4, 20, 90, 400]).map_or(0, |most| rng.usize(..most));
            let distance = rng.choice([4, 70, 5000]).map_or(0, |most| rng.usize(..most)).min(bytes.len());
            for _ in 0..length {
                bytes.push(if distance == 0 { rng.u8(..) } else { bytes[bytes.len() - distance] });
            }
        }
        bytes
    }

    #[test]
    fn agrees_with_snap_on_whole_and_damaged_streams() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let bytes = sample(&mut rng);
            let whole = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            assert_eq!(decompress(&whole), Some(bytes));
            for _ in 0..30 {
                let mut damaged = whole.clone();
                damaged[rng.usize(..whole.len())] = rng.u8(..);
                damaged.truncate(if rng.u8(..8) == 0 { rng.usize(..whole.len()) } else { whole.len() });
                assert_eq!(
                    decompress(&damaged),
                    snap::raw::Decoder::new().decompress_vec(&damaged).ok().filter(|_| !damaged.is_empty())
                );
            }
        }
    }
}
