//! Input that comes once, and is copied so that a query can start again.
//!
//! If the copy cannot be written, it is given up: most queries never need it.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{fill, read_file};

/// So many of the first bytes stay in memory.
const HEAD_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 256 << 10;

pub(crate) struct Pipe(Mutex<State>);

struct State {
    source: Option<Box<dyn Read + Send>>,
    len: u64,
    head: Vec<u8>,
    folder: PathBuf,
    /// The bytes after the head.
    rest: io::Result<Option<File>>,
    buffer: Vec<u8>,
}

impl Pipe {
    pub fn new(source: Box<dyn Read + Send>, folder: &Path) -> Arc<Self> {
        let (head, buffer) = (Vec::new(), vec![0; READ_BYTES]);
        Arc::new(Self(Mutex::new(State {
            source: Some(source),
            len: 0,
            head,
            folder: folder.into(),
            rest: Ok(None),
            buffer,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_copy(&self) -> bool {
        self.state().rest.is_ok()
    }

    /// Copies all of it, and returns its size.
    pub fn drain(&self) -> io::Result<u64> {
        let mut state = self.state();
        while !state.pull(READ_BYTES)?.is_empty() {}
        Ok(state.len)
    }

    pub fn read(&self, offset: u64, out: &mut Vec<u8>) -> io::Result<usize> {
        let mut state = self.state();
        while state.len < offset && !state.pull(READ_BYTES)?.is_empty() {}
        if offset >= state.len {
            let room = out.capacity() - out.len();
            return Ok(fill(out, state.pull(room)?));
        }
        match (offset.checked_sub(state.head.len() as u64), &state.rest) {
            (Some(offset), Ok(Some(rest))) => read_file(rest, offset, out),
            (Some(_), Err(cause)) => Err(io::Error::other(format!(
                "it must be read twice, and could not be copied to '{}': {cause}",
                state.folder.display()
            ))),
            _ => Ok(fill(out, &state.head[offset as usize..])),
        }
    }
}

impl State {
    /// The next bytes of the source, which are none at its end.
    fn pull(&mut self, most: usize) -> io::Result<&[u8]> {
        let Some(source) = &mut self.source else { return Ok(&[]) };
        let count = loop {
            match source.read(&mut self.buffer[..most.min(READ_BYTES)]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => break read?,
            }
        };
        let bytes = &self.buffer[..count];
        self.len += count as u64;
        if count == 0 {
            self.source = None;
        } else if self.head.len() < HEAD_BYTES {
            self.head.extend_from_slice(bytes);
        } else if let Ok(rest) = &mut self.rest {
            let file = rest.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok);
            self.rest = file.and_then(|mut file| file.write_all(bytes).map(|()| Some(file)));
        }
        Ok(bytes)
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Pipe")
    }
}
