//! Where bytes come from: local files, pipes and object stores.

mod local;
mod piece;
mod pipe;
mod remote;
mod stores;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rustix::buffer::spare_capacity;

pub(crate) use piece::Piece;
pub use stores::{is_url, without_secrets};

use crate::{Error, Result};
use pipe::Pipe;
use remote::{Object, Stretch};

/// What the tables of one program share.
#[derive(Debug)]
pub struct Surroundings {
    /// The threads that may read at once.
    pub(crate) threads: usize,
    pub(crate) memory_limit: usize,
    temp_dir: PathBuf,
    /// A pipe can be opened only once.
    pipes: Mutex<HashMap<PathBuf, Arc<Pipe>>>,
}

impl Surroundings {
    /// What comes through a pipe is copied to `temp_dir`, so that it can be read again.
    pub fn new(threads: usize, memory_limit: usize, temp_dir: PathBuf) -> Arc<Self> {
        Arc::new(Self { threads: threads.max(1), memory_limit, temp_dir, pipes: Mutex::default() })
    }

    /// The bytes that one thread may fetch ahead of their use.
    pub(crate) fn ahead_bytes(&self) -> usize {
        (self.memory_limit / self.threads / 6).min(128 << 20)
    }

    fn pipe(&self, path: &Path) -> io::Result<Arc<Pipe>> {
        let mut pipes = self.pipes.lock().unwrap_or_else(PoisonError::into_inner);
        if !pipes.contains_key(path) {
            // Standard input may be a socket, which cannot be opened by name.
            let source: Box<dyn Read + Send> = if path == Path::new("/dev/stdin") {
                Box::new(io::stdin())
            } else {
                Box::new(File::open(path)?)
            };
            pipes.insert(path.into(), Pipe::new(source, &self.temp_dir));
        }
        Ok(Arc::clone(&pipes[path]))
    }
}

/// A file that has not been opened.
#[derive(Debug)]
pub(crate) struct Input {
    /// Its path or address, with no secret.
    pub name: String,
    place: Place,
    /// Present if others read the rest of it.
    pub piece: Option<Piece>,
}

#[derive(Debug)]
enum Place {
    Local(PathBuf),
    Pipe(Arc<Pipe>),
    Remote(Arc<Object>),
}

impl Input {
    fn new(name: String, place: Place) -> Self {
        Self { name, place, piece: None }
    }

    /// The data files of a file, a folder or a glob, here or in an object store, in order of name.
    pub fn find(path: &str, surroundings: &Surroundings) -> Result<Vec<Self>> {
        if is_url(path) {
            return stores::find(path, &surroundings.temp_dir);
        }
        if std::fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            let pipe = surroundings.pipe(Path::new(path)).map_err(|error| Error::unreadable(path, error))?;
            return Ok(vec![Self::new(path.into(), Place::Pipe(pipe))]);
        }
        let input = |found: PathBuf| {
            let shown =
                if path.starts_with("./") { &found } else { found.strip_prefix(".").unwrap_or(&found) };
            Self::new(shown.to_string_lossy().into(), Place::Local(found))
        };
        Ok(local::find_files(path)?.into_iter().map(input).collect())
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.place, Place::Remote(_))
    }

    pub fn can_be_read_again(&self) -> bool {
        !matches!(&self.place, Place::Pipe(pipe) if !pipe.has_copy())
    }

    /// Does not wait for a remote file, but starts to fetch its start or its end.
    pub fn open(&self, starts_at_end: bool) -> io::Result<Handle> {
        Ok(match &self.place {
            Place::Local(path) => {
                let file = File::open(path)?;
                let metadata = file.metadata()?;
                self.piece.iter().try_for_each(|piece| piece.check(&metadata))?;
                Handle::File { len: metadata.len(), file: Arc::new(file) }
            }
            Place::Pipe(pipe) => Handle::Pipe(Arc::clone(pipe)),
            Place::Remote(object) => Handle::Remote(Stretch::first(object, starts_at_end)),
        })
    }
}

/// A file's size and, if it is local, its inode and the time of its last change.
pub(crate) type Version = (Option<u64>, Option<(u64, SystemTime)>);

/// An open file, which threads may read at any offset.
///
/// A memory map would save a copy, but a file cut short under one kills the process.
#[derive(Clone, Debug)]
pub(crate) enum Handle {
    File { file: Arc<File>, len: u64 },
    Pipe(Arc<Pipe>),
    Remote(Arc<Stretch>),
}

impl Handle {
    /// Its size, unless that is known only once it has been read.
    pub fn known_len(&self) -> Option<u64> {
        match self {
            Self::File { len, .. } => Some(*len),
            Self::Pipe(_) => None,
            Self::Remote(stretch) => Some(stretch.object_len()),
        }
    }

    /// What tells it from the same file after a change.
    pub fn version(&self) -> Version {
        let Self::File { file, len } = self else { return (self.known_len(), None) };
        (Some(*len), file.metadata().ok().and_then(|it| Some((it.ino(), it.modified().ok()?))))
    }

    pub fn len(&self) -> io::Result<u64> {
        if let Self::Pipe(pipe) = self { pipe.drain() } else { Ok(self.known_len().unwrap_or(0)) }
    }

    /// A handle for reading `range` in order, which may fetch up to `bytes` of it ahead.
    pub fn ahead(&self, range: Range<u64>, bytes: usize) -> Self {
        if let Self::Remote(stretch) = self { Self::Remote(stretch.over(range, bytes)) } else { self.clone() }
    }

    /// Appends at least `least` bytes from `offset` on, and at most what `out` has room for. The file
    /// may end first only if its size is not known. Returns their number.
    pub fn read_at(&self, offset: u64, least: usize, out: &mut Vec<u8>) -> io::Result<usize> {
        let before = out.len();
        out.reserve_exact(least);
        while out.len() - before < least {
            let position = offset + (out.len() - before) as u64;
            let count = match self {
                Self::File { file, .. } => read_file(file, position, out)?,
                Self::Pipe(pipe) => pipe.read(position, out)?,
                Self::Remote(stretch) => stretch.read(position, out)?,
            };
            match count {
                0 if self.known_len().is_none() => break,
                0 => return Err(io::Error::other(format!("the file ends before byte {position}"))),
                _ => {}
            }
        }
        Ok(out.len() - before)
    }

    /// Reads from `offset` to the end.
    pub fn reader(&self, offset: u64) -> Reader {
        Reader { handle: self.clone(), offset, bytes: io::Cursor::default() }
    }
}

fn read_file(file: &File, offset: u64, out: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::pread(file, spare_capacity(out), offset))?)
}

/// Appends what `out` has room for.
fn fill(out: &mut Vec<u8>, bytes: &[u8]) -> usize {
    let count = bytes.len().min(out.capacity() - out.len());
    out.extend_from_slice(&bytes[..count]);
    count
}

pub(crate) struct Reader {
    handle: Handle,
    /// The offset after `bytes`.
    offset: u64,
    bytes: io::Cursor<Vec<u8>>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.handle.known_len().map_or(u64::MAX, |len| len.saturating_sub(self.offset));
        if self.bytes.position() == self.bytes.get_ref().len() as u64 && left > 0 {
            let mut bytes =
                Vec::with_capacity((buffer.len().clamp(8 << 10, 1 << 20) as u64).min(left) as usize);
            self.offset += self.handle.read_at(self.offset, 1, &mut bytes)? as u64;
            self.bytes = io::Cursor::new(bytes);
        }
        self.bytes.read(buffer)
    }
}

impl io::Seek for Reader {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let unread = self.bytes.get_ref().len() as u64 - self.bytes.position();
        let offset = match to {
            io::SeekFrom::Start(offset) => Some(offset),
            io::SeekFrom::End(distance) => self.handle.len()?.checked_add_signed(distance),
            io::SeekFrom::Current(distance) => (self.offset - unread).checked_add_signed(distance),
        };
        *self = self.handle.reader(offset.ok_or_else(|| io::Error::other("the file is too short"))?);
        Ok(self.offset)
    }
}
