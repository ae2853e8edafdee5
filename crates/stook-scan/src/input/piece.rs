//! Some bytes of a file, named so that another machine can find them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::remote::Store;
use super::{Input, Place, stores};
use crate::error::Cause;

#[derive(Clone, Debug)]
pub(crate) struct Piece {
    /// The absolute path of a local file. Empty for an object, whose name is its address.
    pub path: Vec<u8>,
    /// The time of a file's last change, or an object's tag. All pieces must be of the same version.
    pub version: String,
    pub len: u64,
    pub bytes: Range<u64>,
}

fn version(file: &Metadata) -> String {
    format!("{}.{}", file.mtime(), file.mtime_nsec())
}

impl Piece {
    /// The same part of `rows` rows as it is of the file's bytes.
    pub fn of_rows(&self, rows: usize) -> Range<usize> {
        let row = |byte: u64| (rows as u128 * u128::from(byte) / u128::from(self.len.max(1))) as usize;
        row(self.bytes.start)..row(self.bytes.end)
    }

    pub(super) fn check(&self, file: &Metadata) -> io::Result<()> {
        let is_same = file.len() == self.len && version(file) == self.version;
        let changed =
            || io::Error::other("it changed after the query was planned, or is not the client's file");
        is_same.then_some(()).ok_or_else(changed)
    }
}

impl Input {
    /// All of it.
    pub fn as_piece(&self) -> Result<Piece, Cause> {
        let (path, version, len) = match &self.place {
            Place::Local(path) => {
                let file = path.metadata()?;
                (std::path::absolute(path)?.into_os_string().into_vec(), version(&file), file.len())
            }
            Place::Remote(object) if !self.name.starts_with("http") => {
                (Vec::new(), object.meta.e_tag.clone().unwrap_or_default(), object.meta.size)
            }
            _ => {
                return Err(
                    "a cluster reads shared folders and object stores, not pipes or web addresses".into()
                );
            }
        };
        Ok(Piece { path, version, len, bytes: 0..len })
    }

    /// The inverse of [`Self::as_piece`]. `connected` keeps the stores for later calls.
    pub fn of_piece(
        name: &str,
        piece: Piece,
        connected: &mut HashMap<String, Arc<Store>>,
    ) -> Result<Self, Cause> {
        let place = match piece.path.is_empty() {
            true => Place::Remote(stores::object_named(name, &piece, connected)?),
            false => Place::Local(OsStr::from_bytes(&piece.path).into()),
        };
        Ok(Self { name: name.into(), place, piece: Some(piece) })
    }
}
