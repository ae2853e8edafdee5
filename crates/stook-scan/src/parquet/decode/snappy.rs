//! Decompresses Snappy's raw format.
//!
//! A stream is its decompressed length, then elements: literal bytes, or copies of earlier output.
//! In columns of short strings the two kinds alternate at random, every few bytes, and a decoder
//! that branches on the kind is mostly recovering from wrong guesses. [`Stream::step_quickly`]
//! treats both as one move of a fixed size, and takes half to two thirds of the `snap` crate's time.

use std::hint::{cold_path, select_unpredictable};

use fearless_simd::{Level, dispatch};

/// The longest copy. It takes three bytes, which bounds how far a stream can expand.
const LONGEST_COPY: usize = 64;
const BLOCK: usize = LONGEST_COPY / 2;

/// What an element's first byte says.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Tag {
    /// Past `LONGEST_COPY` for the rare elements that are longer or have a wide offset.
    length: u16,
    /// The bits of a copy's offset that are in the tag.
    offset: u16,
    /// The bits of the next two bytes that belong to the offset. None for a literal.
    offset_mask: u16,
}

static TAGS: [Tag; 256] = {
    let mut tags = [Tag { length: u16::MAX, offset: 0, offset_mask: 0 }; 256];
    let mut byte = 0_u16;
    while byte < 256 {
        let high = byte >> 2;
        match byte & 3 {
            0 if high < 60 => tags[byte as usize].length = high + 1,
            1 => {
                tags[byte as usize] =
                    Tag { length: 4 + (high & 7), offset: high >> 3 << 8, offset_mask: 0xff }
            }
            2 => tags[byte as usize] = Tag { length: high + 1, offset: 0, offset_mask: 0xffff },
            _ => {}
        }
        byte += 1;
    }
    tags
};

/// Replaces `output` by the decompressed bytes. Returns nothing if the stream is damaged.
pub(super) fn decompress(input: &[u8], output: &mut Vec<u8>, simd: Level) -> Option<()> {
    let (length, read) = super::varint(input)?;
    let length = u32::try_from(length).ok().filter(|_| read <= 5)? as usize;
    if length / LONGEST_COPY > input.len() / 3 {
        return None;
    }
    output.resize(length, 0);
    let stream = Stream { input, read, output, written: 0 };
    // Where vectors are wide enough, a block is one load and one store.
    dispatch!(simd, _ => stream.finish())
}

struct Stream<'a> {
    input: &'a [u8],
    read: usize,
    output: &'a mut [u8],
    written: usize,
}

impl Stream<'_> {
    #[inline(always)]
    fn finish(mut self) -> Option<()> {
        // Each element waits for the size of the one before. So every byte is sized in advance, as
        // if it began one, which vector instructions do at little cost. Data that did not shrink
        // is a few long literals, and needs none of this.
        let sized = if self.input.len() < self.output.len() { self.input } else { &[] };
        let sizes: Vec<u8> =
            sized.iter().map(|&byte| if byte & 3 == 0 { (byte >> 2) + 2 } else { (byte & 3) + 1 }).collect();
        let sizes = &sizes[..sizes.len().saturating_sub(LONGEST_COPY)];
        while self.read < self.input.len() {
            if sizes.get(self.read).and_then(|&size| self.step_quickly(size)).is_none() {
                cold_path();
                (self.read, self.written) = step(self.input, self.read, self.output, self.written)?;
            }
        }
        (self.written == self.output.len()).then_some(())
    }

    /// Decodes the next element if it is short, far from both ends, and does not overlap itself.
    /// Whole blocks are written; later elements overwrite the excess.
    #[inline(always)]
    fn step_quickly(&mut self, size: u8) -> Option<()> {
        let element: &[u8; 1 + LONGEST_COPY] = self.input.get(self.read..)?.first_chunk()?;
        let tag = TAGS[usize::from(element[0])];
        let (length, is_literal) = (usize::from(tag.length), tag.offset_mask == 0);
        let offset = usize::from(u16::from_le_bytes([element[1], element[2]]) & tag.offset_mask | tag.offset);
        if length > select_unpredictable(is_literal, LONGEST_COPY, offset) {
            return None;
        }
        let window = self.output.get_mut(self.written.checked_sub(offset)?..self.written + LONGEST_COPY)?;
        let mut copy = |at: usize| {
            let (literal, earlier) = (element[1 + at..].first_chunk::<BLOCK>()?, window[at..].first_chunk()?);
            *window[offset + at..].first_chunk_mut()? = *select_unpredictable(is_literal, literal, earlier);
            Some(())
        };
        copy(0)?;
        if length > BLOCK {
            copy(BLOCK)?;
        }
        self.written += length;
        self.read += usize::from(size);
        Some(())
    }
}

/// Decodes any one element. Returns the new positions in the input and the output.
#[inline(never)]
fn step(input: &[u8], read: usize, output: &mut [u8], mut written: usize) -> Option<(usize, usize)> {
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
    let (from, end) = (written.checked_sub(offset)?, written + length);
    if offset == 0 || end > output.len() {
        return None;
    }
    // A copy may run into its own output, and so repeat a pattern, which doubles each time.
    while written < end {
        let count = (end - written).min(written - from);
        output.copy_within(from..from + count, written);
        written += count;
    }
    Some((input.len() - rest.len(), written))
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
