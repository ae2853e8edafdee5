//! Cuts a text file into blocks of whole records, which threads read and parse side by side.
//!
//! A line end may lie inside quotes, so where a block's records start is known only from the block
//! before it. Each thread reads its bytes and guesses their last record's end on its own. Then, in
//! turn, it takes the unfinished record that the thread before it left, and confirms its guess.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use memchr::{memchr, memchr_iter, memrchr};

use super::decoded;
use crate::error::Cause;
use crate::format::{Batch, Part, Parts};
use crate::input::Handle;

pub(crate) const MAX_RECORD_BYTES: usize = 16 << 20;
/// A block has at least this many bytes before and after its records, so that they can be read in words.
pub(crate) const PADDING: usize = 64;
/// Room for the unfinished record, so that a block is seldom moved.
const ROOM: usize = 2048;

/// What decides where records end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Framing {
    pub newline: u8,
    /// The same as `newline` if a record is one field.
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether a space follows each delimiter.
    pub is_spaced: bool,
}

impl Framing {
    /// The end of the last whole record in `bytes`, which start a record.
    pub fn last_end(self, bytes: &[u8]) -> Option<usize> {
        let (mut quoted, mut open): (Vec<Range<usize>>, _) = (Vec::new(), None);
        for at in self.quote.into_iter().flat_map(|quote| memchr_iter(quote, bytes)) {
            match open.take() {
                Some(start) => quoted.push(start..at + 1),
                // A doubled quote closes a field and opens it again.
                None if quoted.last().is_some_and(|last| last.end == at)
                    || self.starts_field(&bytes[..at]) =>
                {
                    open = Some(at)
                }
                None => {}
            }
        }
        let mut end = open.unwrap_or(bytes.len());
        for inside in quoted.iter().rev().chain([&(0..0)]) {
            if let Some(at) = memrchr(self.newline, &bytes[inside.end..end]) {
                return Some(inside.end + at + 1);
            }
            end = inside.start;
        }
        None
    }

    fn starts_field(self, before: &[u8]) -> bool {
        match *before {
            [.., delimiter, b' '] if self.is_spaced && delimiter == self.delimiter => true,
            [.., last] => last == self.delimiter || last == self.newline,
            [] => true,
        }
    }

    /// The length of `records` without the rows at their end that hold only delimiters.
    fn without_bare_rows(self, records: &[u8]) -> usize {
        let is_bare = |byte: &u8| [self.newline, self.delimiter, b'\r'].contains(byte);
        let last = records.iter().rposition(|byte| !is_bare(byte));
        last.and_then(|last| Some(last + 1 + memchr(self.newline, &records[last..])?)).unwrap_or(0)
    }
}

pub(crate) fn count_lines(bytes: &[u8], newline: u8) -> usize {
    memchr_iter(newline, bytes).count()
}

/// Whole records, the last of which has its line end.
pub(crate) struct Block {
    pub bytes: Vec<u8>,
    pub records: Range<usize>,
    /// The number of the first line, and how many there are.
    pub first_line: usize,
    pub lines: usize,
}

impl Block {
    pub fn of(records: &[u8], first_line: usize, newline: u8) -> Self {
        let bytes = [&[0; PADDING], records, &[0; PADDING]].concat();
        Self {
            bytes,
            records: PADDING..PADDING + records.len(),
            first_line,
            lines: count_lines(records, newline),
        }
    }
}

pub(crate) struct Blocks {
    feed: Feed,
    block_bytes: usize,
    framing: Framing,
    /// Whether the rows of bare delimiters that spreadsheets leave at the end are dropped.
    drops_bare_end: bool,
    turn: Mutex<Turn>,
    turn_ended: Condvar,
}

enum Feed {
    /// Threads read a plain file at once, each at its own offset.
    Offsets {
        handle: Handle,
        range: Range<u64>,
        next: AtomicUsize,
    },
    Stream(Mutex<(Option<Box<dyn Read + Send>>, usize)>),
}

struct Turn {
    number: usize,
    unfinished: Vec<u8>,
    /// The number of the line on which `unfinished` starts.
    line: usize,
    failure: Option<String>,
}

/// Where a file's records start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Start {
    /// The offset of its text, if that lies in the file as it is.
    pub offset: Option<u64>,
    /// The bytes and the lines of text before the records.
    pub bytes: usize,
    pub lines: usize,
}

impl Blocks {
    pub fn new(
        handle: Handle,
        encoding: Option<&str>,
        start: Start,
        framing: Framing,
        block_bytes: usize,
    ) -> Result<Self, Cause> {
        let feed = match (start.offset, handle.known_len()) {
            (Some(offset), Some(len)) => {
                Feed::Offsets { handle, range: len.min(offset + start.bytes as u64)..len, next: 0.into() }
            }
            _ => {
                let mut text = decoded(&handle, encoding)?;
                io::copy(&mut text.by_ref().take(start.bytes as u64), &mut io::sink())?;
                Feed::Stream(Mutex::new((Some(text), 0)))
            }
        };
        let turn =
            Mutex::new(Turn { number: 0, unfinished: Vec::new(), line: start.lines + 1, failure: None });
        Ok(Self {
            feed,
            block_bytes: block_bytes.max(1),
            framing,
            drops_bare_end: false,
            turn,
            turn_ended: Condvar::new(),
        })
    }

    pub fn dropping_bare_end(self, drops_bare_end: bool) -> Self {
        Self { drops_bare_end, ..self }
    }

    /// A part for each block, which `read` turns into a batch.
    pub fn into_parts(
        self,
        read: impl Fn(&Block) -> Result<Option<Batch>, Cause> + Send + Sync + 'static,
    ) -> Box<dyn Parts> {
        struct Read<F>(Blocks, Arc<F>);
        impl<F: Fn(&Block) -> Result<Option<Batch>, Cause> + Send + Sync + 'static> Parts for Read<F> {
            fn take(&self) -> Result<Option<Part>, Cause> {
                let (block, read) = (self.0.next()?, Arc::clone(&self.1));
                let batch = move |block: Block| {
                    if block.records.is_empty() { None } else { read(&block).transpose() }
                };
                Ok(block.map(|block| Box::new(std::iter::once(block).filter_map(batch)) as Part))
            }
        }
        Box::new(Read(self, Arc::new(read)))
    }

    /// The number of the next piece of the file, and its bytes after `ROOM`. The last is short.
    fn read(&self) -> Option<(usize, io::Result<Vec<u8>>)> {
        let buffer = |size: usize| {
            let mut bytes = Vec::with_capacity(ROOM + size + 1 + PADDING);
            bytes.resize(ROOM, 0);
            bytes
        };
        match &self.feed {
            Feed::Offsets { handle, range, next } => {
                let number = next.fetch_add(1, Relaxed);
                let start = range.start + (number * self.block_bytes) as u64;
                let size = range.end.checked_sub(start)?.min(self.block_bytes as u64) as usize;
                let mut bytes = buffer(size);
                let read = handle.read_at(start, size, &mut bytes);
                bytes.truncate(ROOM + size);
                Some((number, read.map(|_| bytes)))
            }
            Feed::Stream(stream) => {
                let (text, number) = &mut *stream.lock().unwrap_or_else(PoisonError::into_inner);
                let (mut reader, mut bytes) = (text.take()?, buffer(self.block_bytes));
                let read = reader.by_ref().take(self.block_bytes as u64).read_to_end(&mut bytes);
                *text = read.as_ref().is_ok_and(|&count| count == self.block_bytes).then_some(reader);
                *number += 1;
                Some((*number - 1, read.map(|_| bytes)))
            }
        }
    }

    /// The next block, which may hold no record.
    fn next(&self) -> Result<Option<Block>, Cause> {
        let Some((number, bytes)) = self.read() else { return Ok(None) };
        let guessed = bytes.map(|bytes| {
            let second = memchr(self.framing.newline, &bytes[ROOM..]).map(|at| at + 1);
            let guess = second
                .map(|start| (start, start + self.framing.last_end(&bytes[ROOM + start..]).unwrap_or(0)));
            (count_lines(&bytes[ROOM..], self.framing.newline), guess, bytes)
        });
        let turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut turn = self
            .turn_ended
            .wait_while(turn, |turn| turn.number != number)
            .unwrap_or_else(PoisonError::into_inner);
        turn.number += 1;
        self.turn_ended.notify_all();
        let block = match turn.failure.take() {
            Some(failure) => Err(failure),
            None => guessed
                .map_err(|it| it.to_string())
                .and_then(|(lines, guess, bytes)| self.cut(&mut turn, bytes, lines, guess)),
        };
        Ok(Some(block.inspect_err(|failure| turn.failure = Some(failure.clone()))?))
    }

    /// `guess` is where the second line starts and, if a record does too, where the last one ends.
    fn cut(
        &self,
        turn: &mut Turn,
        mut bytes: Vec<u8>,
        mut lines: usize,
        guess: Option<(usize, usize)>,
    ) -> Result<Block, String> {
        let (is_last, carried, framing) =
            (bytes.len() - ROOM < self.block_bytes, turn.unfinished.len(), self.framing);
        let start = match (ROOM - PADDING).checked_sub(carried) {
            Some(spare) => PADDING + spare,
            None => {
                bytes.splice(..0, std::iter::repeat_n(0, carried + PADDING - ROOM));
                PADDING
            }
        };
        bytes[start..][..carried].copy_from_slice(&turn.unfinished);
        lines += count_lines(&turn.unfinished, framing.newline);
        if is_last && bytes.len() > start && bytes.last() != Some(&framing.newline) {
            bytes.push(framing.newline);
            lines += 1;
        }
        let text = &bytes[start..];
        let mut end = match guess {
            _ if is_last => text.len(),
            Some((second, end)) if framing.last_end(&text[..carried + second]) == Some(carried + second) => {
                carried + end
            }
            _ => framing.last_end(text).unwrap_or(0),
        };
        if carried + guess.map_or(0, |(second, _)| second) > MAX_RECORD_BYTES {
            end = 0;
        }
        if text.len() - end > MAX_RECORD_BYTES {
            let (line, most) =
                (turn.line + count_lines(&text[..end], framing.newline), MAX_RECORD_BYTES >> 20);
            return Err(format!(
                "line {line} is longer than the limit of {most} MiB, or opens a quote that is never closed"
            ));
        }
        if self.drops_bare_end && end < MAX_RECORD_BYTES / 2 {
            end = framing.without_bare_rows(&text[..end]);
        }
        turn.unfinished = text[end..].into();
        lines -= count_lines(&turn.unfinished, framing.newline);
        turn.line += lines;
        bytes.resize(bytes.len() + PADDING, 0);
        Ok(Block { bytes, records: start..start + end, first_line: turn.line - lines, lines })
    }
}
