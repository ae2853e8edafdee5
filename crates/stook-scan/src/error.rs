//! What can go wrong while reading.

use std::path::{Path, PathBuf};

use arrow::datatypes::DataType;

/// The result of a step of a scan.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a scan failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A path or a glob leads to no file.
    #[error("no file matches '{0}'")]
    NoFiles(String),
    /// A file or a folder cannot be read, or is not what its format demands.
    #[error("cannot read '{}': {reason}", path.display())]
    Unreadable {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// Files disagree about a column.
    #[error("column '{column}' is {found} in '{}' and {before} in the files before it; no type holds both", path.display())]
    TypeConflict {
        /// The column's name.
        column: String,
        /// The first file that disagrees.
        path: PathBuf,
        /// The type in that file.
        found: DataType,
        /// The type in the files before it.
        before: DataType,
    },
}

impl Error {
    pub(crate) fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Self {
        Self::Unreadable { path: path.to_owned(), reason: reason.to_string() }
    }
}
