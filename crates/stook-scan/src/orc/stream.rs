//! The bytes of one stream of a stripe, read and decompressed as they are needed.

use std::io::Read;
use std::ops::Range;

use fearless_simd::Level;
use orc_rust::compression::{Compression, CompressionType, Decompressor};

use crate::codecs::snappy;
use crate::error::Cause;
use crate::input::Handle;

/// So much is read at once, and stays in the L2 cache.
const READ_BYTES: u64 = 64 << 10;
/// A compressed stream is chunks, each after its size and whether it was left as it is.
const HEADER_BYTES: usize = 3;

pub(super) fn cut_short() -> Cause {
    "a stream ends before its values do".into()
}

pub(super) struct Stream {
    handle: Handle,
    unread: Range<u64>,
    compression: Option<Compression>,
    /// What has been read and not decompressed, and room for a chunk that has been.
    stored: Vec<u8>,
    chunk: Vec<u8>,
    bytes: Vec<u8>,
    taken: usize,
}

impl Stream {
    pub fn new(handle: Handle, unread: Range<u64>, compression: Option<Compression>) -> Self {
        Self {
            handle,
            unread,
            compression,
            stored: Vec::new(),
            chunk: Vec::new(),
            bytes: Vec::new(),
            taken: 0,
        }
    }

    /// At least the next `count` bytes, or all that are left.
    #[inline]
    pub fn peek(&mut self, count: usize) -> Result<&[u8], Cause> {
        if self.bytes.len() - self.taken < count {
            self.bytes.drain(..std::mem::take(&mut self.taken));
            while self.bytes.len() < count && !(self.unread.is_empty() && self.stored.is_empty()) {
                self.extend()?;
            }
        }
        Ok(&self.bytes[self.taken..])
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&[u8], Cause> {
        if self.peek(count)?.len() < count {
            return Err(cut_short());
        }
        self.taken += count;
        Ok(&self.bytes[self.taken - count..self.taken])
    }

    #[inline(never)]
    fn extend(&mut self) -> Result<(), Cause> {
        let Some(compression) = self.compression else {
            return append(&self.handle, &mut self.unread, READ_BYTES, &mut self.bytes);
        };
        self.store(HEADER_BYTES)?;
        let header = u32::from_le_bytes([self.stored[0], self.stored[1], self.stored[2], 0]) as usize;
        let end = HEADER_BYTES + header / 2;
        self.store(end)?;
        let body = &self.stored[HEADER_BYTES..end];
        match compression.compression_type() {
            _ if header % 2 == 1 => self.bytes.extend_from_slice(body),
            CompressionType::Snappy => {
                snappy::decompress(body, &mut self.chunk, Level::new())
                    .ok_or("its Snappy data is damaged")?;
                self.bytes.extend_from_slice(&self.chunk);
            }
            _ => {
                let chunk = self.stored[..end].to_vec().into();
                Decompressor::new(chunk, self.compression, Vec::new()).read_to_end(&mut self.bytes)?;
            }
        }
        self.stored.drain(..end);
        Ok(())
    }

    /// Makes `stored` hold `count` bytes. The next header is read with them.
    fn store(&mut self, count: usize) -> Result<(), Cause> {
        if let Some(missing @ 1..) = count.checked_sub(self.stored.len()) {
            append(&self.handle, &mut self.unread, (missing + HEADER_BYTES) as u64, &mut self.stored)?;
        }
        if self.stored.len() < count { Err(cut_short()) } else { Ok(()) }
    }
}

/// Moves up to `most` bytes from the front of `unread` to `out`.
fn append(handle: &Handle, unread: &mut Range<u64>, most: u64, out: &mut Vec<u8>) -> Result<(), Cause> {
    let count = most.min(unread.end - unread.start) as usize;
    // A read fills all the room that it is given.
    let mut exact = Vec::with_capacity(count);
    handle.read_at(unread.start, count, &mut exact)?;
    out.extend_from_slice(exact.get(..count).ok_or_else(cut_short)?);
    unread.start += count as u64;
    Ok(())
}
