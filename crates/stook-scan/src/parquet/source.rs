//! Reads parts of a file at given offsets.
//!
//! A memory map would save a copy, but a file cut short under one kills the process.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, Bytes};
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};
use rustix::buffer::spare_capacity;

/// Small pages are read several at a time, up to what stays in the L2 cache.
const READ_AHEAD: u64 = 128 << 10;
/// Enough for nearly any page header.
const HEADER_BYTES: u64 = 512;

#[derive(Clone, Debug)]
pub(super) struct Source {
    file: Arc<File>,
    len: u64,
    /// Nothing is read ahead outside these bytes.
    wanted: Range<u64>,
    /// The bytes last read, and their offset.
    window: Arc<Mutex<(u64, Bytes)>>,
    last_header: Arc<AtomicU64>,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self {
            len: file.metadata()?.len(),
            file: Arc::new(file),
            wanted: 0..0,
            window: Arc::default(),
            last_header: Arc::default(),
        })
    }

    /// A source for reading `wanted` from start to end.
    pub fn for_range(&self, wanted: Range<u64>) -> Self {
        Self {
            file: Arc::clone(&self.file),
            len: self.len,
            wanted,
            window: Arc::default(),
            last_header: Arc::default(),
        }
    }

    /// The offset of the page header that was read last, which the Parquet crate does not tell.
    pub fn last_header(&self) -> u64 {
        self.last_header.load(Ordering::Relaxed)
    }

    /// At least `length` bytes from `offset` on.
    fn read(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, bytes) = &*window;
        let known = match offset.checked_sub(*start) {
            Some(skip) if skip <= bytes.len() as u64 => bytes.slice(skip as usize..),
            _ => Bytes::new(),
        };
        if known.len() as u64 >= length {
            return Ok(known);
        }
        let cut_short = || io::Error::other(format!("the file ends before byte {offset} + {length}"));
        if offset.saturating_add(length) > self.len {
            return Err(cut_short());
        }
        // A header is read alone, as its page may be skipped. A page is read with the next header.
        let ahead = if length > 1 && self.wanted.contains(&offset) {
            READ_AHEAD.min(self.wanted.end - offset)
        } else {
            0
        };
        let size = (length + HEADER_BYTES).max(ahead).min(self.len - offset);
        let mut bytes = Vec::with_capacity(size as usize);
        bytes.extend_from_slice(&known);
        while (bytes.len() as u64) < length {
            let position = offset + bytes.len() as u64;
            if rustix::io::retry_on_intr(|| {
                rustix::io::pread(&self.file, spare_capacity(&mut bytes), position)
            })? == 0
            {
                return Err(cut_short());
            }
        }
        *window = (offset, bytes.into());
        Ok(window.1.clone())
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for Source {
    type T = Cursor;

    fn get_read(&self, offset: u64) -> Result<Cursor> {
        self.last_header.store(offset, Ordering::Relaxed);
        Ok(Cursor { source: self.clone(), bytes: Bytes::new(), next: offset })
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        Ok(self.read(offset, length as u64)?.slice(..length))
    }
}

pub(super) struct Cursor {
    source: Source,
    bytes: Bytes,
    /// The offset after `bytes`.
    next: u64,
}

impl Read for Cursor {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_empty() && self.next < self.source.len {
            self.bytes = self.source.read(self.next, 1)?;
            self.next += self.bytes.len() as u64;
        }
        let count = buffer.len().min(self.bytes.len());
        self.bytes.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
