//! Reads parts of a file at given offsets.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, Bytes};
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

use crate::input::Handle;
use crate::table::{PARTS_AHEAD, Reading};

/// Small pages are read several at a time, up to what stays in the L2 cache.
const READ_AHEAD: u64 = 128 << 10;
/// Enough for nearly any page header.
const HEADER_BYTES: u64 = 512;

#[derive(Clone, Debug)]
pub(super) struct Source {
    handle: Handle,
    len: u64,
    /// What may be fetched ahead for each column, and the most that a page may declare.
    ahead_bytes: usize,
    most_page_bytes: Option<usize>,
    /// Nothing is read ahead outside these bytes.
    wanted: Range<u64>,
    /// The bytes last read, and their offset.
    window: Arc<Mutex<(u64, Bytes)>>,
    last_header: Arc<AtomicU64>,
}

impl Source {
    pub fn for_footer(handle: &Handle) -> io::Result<Self> {
        Ok(Self {
            len: handle.len()?,
            handle: handle.clone(),
            ahead_bytes: 0,
            most_page_bytes: None,
            wanted: 0..0,
            window: Arc::default(),
            last_header: Arc::default(),
        })
    }

    pub fn new(handle: Handle, reading: &Reading) -> io::Result<Self> {
        let ahead_bytes = reading.surroundings().ahead_bytes() / PARTS_AHEAD / reading.wanted.len().max(1);
        Ok(Self {
            ahead_bytes,
            most_page_bytes: Some(reading.surroundings().memory_limit),
            ..Self::for_footer(&handle)?
        })
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.handle, Handle::Remote(_))
    }

    /// A source for reading `wanted` from start to end.
    pub fn for_range(&self, wanted: Range<u64>) -> Self {
        let handle = self.handle.ahead(wanted.clone(), self.ahead_bytes);
        Self { handle, wanted, window: Arc::default(), last_header: Arc::default(), ..*self }
    }

    /// The Parquet crate takes the memory that a header declares before it looks at the page.
    fn check_page(&self, offset: u64, most: usize) -> io::Result<()> {
        // In Thrift's compact form, a header starts with the page's type and then its full size.
        let header = self.read(offset, self.len.saturating_sub(offset).min(8))?;
        match header[..] {
            [0x15, _, 0x15, ref size @ ..]
                if crate::codecs::varint(size).is_some_and(|(size, _)| size / 2 > most as u64) =>
            {
                Err(io::Error::other("a page declares a size above the memory limit"))
            }
            _ => Ok(()),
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
        let ahead = if length > 8 && self.wanted.contains(&offset) {
            READ_AHEAD.min(self.wanted.end - offset)
        } else {
            0
        };
        let size = (length + HEADER_BYTES).max(ahead).min(self.len - offset);
        let mut bytes = Vec::with_capacity(size as usize);
        bytes.extend_from_slice(&known);
        let missing = length as usize - known.len();
        if self.handle.read_at(offset + known.len() as u64, missing, &mut bytes)? < missing {
            return Err(cut_short());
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
        self.most_page_bytes.map_or(Ok(()), |most| self.check_page(offset, most))?;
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
