//! A temporary file of blocks, each followed by its checksum.
//!
//! The file never has a name where the system allows that, and loses it at once elsewhere. So no
//! other user can open it, and it is gone when the process is, however that ends.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::buffer::spare_capacity;

use super::Budget;
use crate::{Error, Result};

const CHECKSUM: usize = size_of::<u32>();
/// Small blocks are gathered into writes of this size, which stays in cache.
const BUFFER_BYTES: usize = 512 << 10;

/// Where a block lies in a [`SpillFile`].
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Extent {
    offset: u64,
    len: u64,
}

impl Extent {
    /// The block of `len` bytes that was pushed right after this one.
    pub(crate) fn next(self, len: usize) -> Self {
        Self { offset: self.offset + self.len + CHECKSUM as u64, len: len as u64 }
    }

    pub(crate) fn len(self) -> usize {
        self.len as usize
    }
}

/// Blocks of bytes on disk. The file is made when the first are written.
#[derive(Debug)]
pub struct SpillFile {
    folder: PathBuf,
    end: Mutex<End>,
}

#[derive(Debug, Default)]
struct End {
    file: Option<Arc<File>>,
    written: u64,
    buffer: Vec<u8>,
}

fn private_file(folder: &Path) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
}

impl SpillFile {
    /// A file in the budget's folder.
    pub fn new(budget: &Budget) -> Self {
        Self { folder: budget.folder.clone(), end: Mutex::default() }
    }

    fn end(&self) -> MutexGuard<'_, End> {
        self.end.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn failed(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Spill { action, folder: self.folder.clone(), cause }
    }

    /// The bytes pushed so far.
    pub fn bytes(&self) -> u64 {
        let end = self.end();
        end.written + end.buffer.len() as u64
    }

    /// Adds one block, made of `parts`.
    pub fn push<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> Result<Extent> {
        let mut end = self.end();
        let mut extent = Extent { offset: end.written + end.buffer.len() as u64, len: 0 };
        let mut checksum = crc32fast::Hasher::new();
        for part in parts.into_iter().flat_map(|part| part.chunks(BUFFER_BYTES)) {
            if end.buffer.len() + part.len() > BUFFER_BYTES {
                self.write_out(&mut end)?;
            }
            end.buffer.extend_from_slice(part);
            checksum.update(part);
            extent.len += part.len() as u64;
        }
        end.buffer.extend(checksum.finalize().to_le_bytes());
        Ok(extent)
    }

    fn write_out(&self, end: &mut End) -> Result<Arc<File>> {
        let file = match &mut end.file {
            Some(file) => file,
            none => none.insert(Arc::new(private_file(&self.folder).map_err(self.failed("create"))?)),
        };
        file.write_all_at(&end.buffer, end.written).map_err(self.failed("write"))?;
        end.written += end.buffer.len() as u64;
        end.buffer.clear();
        Ok(Arc::clone(file))
    }

    /// Writes out all that was pushed, and frees the buffer.
    pub fn finish(&self) -> Result<()> {
        self.whole_file().map(drop)
    }

    fn whole_file(&self) -> Result<Arc<File>> {
        let mut end = self.end();
        self.write_out(&mut end).inspect(|_| end.buffer = Vec::new())
    }

    /// Replaces `block` by one that was pushed.
    pub fn read(&self, extent: Extent, block: &mut Vec<u8>) -> Result<()> {
        let file = self.whole_file()?;
        let (len, damaged) = (extent.len(), || self.failed("read")(io::Error::other("it is damaged")));
        block.clear();
        block.reserve_exact(len + CHECKSUM);
        while block.len() < len + CHECKSUM {
            let offset = extent.offset + block.len() as u64;
            let count = rustix::io::retry_on_intr(|| rustix::io::pread(&file, spare_capacity(block), offset));
            if count.map_err(io::Error::from).map_err(self.failed("read"))? == 0 {
                return Err(damaged());
            }
        }
        if block[len..][..CHECKSUM] != crc32fast::hash(&block[..len]).to_le_bytes() {
            return Err(damaged());
        }
        block.truncate(len);
        Ok(())
    }
}
